"""How many threads polyad uses."""

from polyad import _core
from polyad._arguments import count


def set_threads(threads: int | None) -> None:
    """Use this many threads from now on. ``None`` means ``RAYON_NUM_THREADS`` or, without it, every core."""
    _core.set_threads(0 if threads is None else count(threads, "threads"))


def get_threads() -> int:
    """The number of threads in use."""
    return _core.get_threads()
