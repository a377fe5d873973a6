"""Multi-way data analysis that survives holes and outliers.

NaN is missing everywhere, a ``mask`` is true where a value is observed, samples are rows, and modes count from 0.
"""

from typing import TYPE_CHECKING, Any

from polyad import _core
from polyad._algebra import (
    fibre,
    fold,
    hadamard,
    inner,
    khatri_rao,
    kronecker,
    mode_product,
    multi_mode_product,
    norm,
    tensor_slice,
    unfold,
)
from polyad._decompose import cp, hosvd, hosvd_l1, svd_l1, tucker
from polyad._files import Pictures, load, read_pictures
from polyad._report import ConvergenceWarning, PolyadWarning, RepairReport, Report
from polyad._restore import Completed, Repaired, complete, repair
from polyad._results import CpResult, Decomposition, Diagnostics, SvdResult, TuckerResult
from polyad._threads import get_threads, set_threads

if TYPE_CHECKING:
    from polyad._multifactor import TensorFaces

__version__ = _core.VERSION

__all__ = [
    "Completed",
    "ConvergenceWarning",
    "CpResult",
    "Decomposition",
    "Diagnostics",
    "Pictures",
    "PolyadWarning",
    "RepairReport",
    "Repaired",
    "Report",
    "SvdResult",
    "TensorFaces",
    "TuckerResult",
    "complete",
    "cp",
    "fibre",
    "fold",
    "get_threads",
    "hadamard",
    "hosvd",
    "hosvd_l1",
    "inner",
    "khatri_rao",
    "kronecker",
    "load",
    "mode_product",
    "multi_mode_product",
    "norm",
    "read_pictures",
    "repair",
    "set_threads",
    "svd_l1",
    "tensor_slice",
    "tucker",
    "unfold",
]


def __getattr__(name: str) -> Any:
    # Estimators need scikit-learn, which takes a second to import.
    if name == "TensorFaces":
        from polyad import _multifactor

        return getattr(_multifactor, name)
    raise AttributeError(f"module 'polyad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
