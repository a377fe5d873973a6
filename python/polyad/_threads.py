"""How many threads polyad uses. It follows joblib and threadpoolctl, as scikit-learn does."""

import os
from pathlib import Path

import threadpoolctl

from polyad import _core
from polyad._arguments import count


def _default_threads() -> int:
    """The first number in ``OMP_NUM_THREADS``, which joblib sets in its workers. Zero leaves the choice to Rayon."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and "RAYON_NUM_THREADS" not in os.environ else 0


def set_threads(threads: int | None) -> None:
    """Use this many threads from now on. ``None`` means ``RAYON_NUM_THREADS``, ``OMP_NUM_THREADS`` or every core."""
    _core.set_threads(_default_threads() if threads is None else count(threads, "threads"))


def get_threads() -> int:
    """The number of threads in use."""
    return _core.get_threads()


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets ``threadpool_limits`` bind the pool together with those of scikit-learn's own loops."""

    user_api = "openmp"
    internal_api = "polyad"
    filename_prefixes = (Path(_core.__file__).name.lower(),)
    check_symbols = ("PyInit__core",)

    def get_num_threads(self) -> int:
        return get_threads()

    def set_num_threads(self, num_threads: int) -> None:
        if num_threads != get_threads():
            set_threads(num_threads)

    def get_version(self) -> str:
        return _core.VERSION


set_threads(None)
threadpoolctl.register(_Controller)
