"""Multi-way data analysis that survives holes and outliers.

NaN is missing everywhere, a ``mask`` is true where a value is observed, samples are rows, and modes count from 0.
"""

from importlib import import_module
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
from polyad._align import Aligned, align_pictures, procrustes
from polyad._background import BackgroundModel, Separated, background, read_frames, stream_background
from polyad._cells import Anomalies
from polyad._coordinates import Sparse
from polyad._decompose import cp, hosvd, hosvd_l1, svd_l1, tucker
from polyad._files import Pictures, load, read, read_pictures, write
from polyad._influence import Influence
from polyad._labelled import Data
from polyad._large import Large
from polyad._monitor import Checked, Limits, Monitor, monitor
from polyad._parafac2 import Parafac2Result, parafac2
from polyad._pictures import f_measure, inpaint, psnr, ssim
from polyad._progress import progress
from polyad._report import ConvergenceWarning, PolyadWarning, RepairReport, Report
from polyad._restore import Completed, Repaired, complete, repair
from polyad._results import CpResult, Decomposition, Diagnostics, SvdResult, TuckerResult
from polyad._sensing import (
    Guarantees,
    best_term_error,
    coherence,
    guarantees,
    hadamard_transform,
    johnson_lindenstrauss,
    measurement_matrix,
    null_space_constant,
    rip_constant,
    sketch,
    spark,
    welch_bound,
)
from polyad._slices import hide_scatter, slices
from polyad._sparse import Dictionary, basis_pursuit, lasso, matching_pursuit, minimum_norm, omp, sparsest
from polyad._study import Match, RankStudy, SplitHalf, factor_match, match_components, rank_study, split_half
from polyad._tables import events
from polyad._threads import get_threads, set_threads

if TYPE_CHECKING:
    from polyad._classify import CFA, DKSVD, KCFA, LCKSVD, MACE, OTSDF, SCFA, SRC, KSVDClassifier
    from polyad._evaluate import Evaluation, evaluate
    from polyad._imputer import Imputer
    from polyad._ksvd import KSVD
    from polyad._linear import ICA, LDA, LPP, NMF, PCA
    from polyad._multifactor import CSMA, MICA, SPMA, TensorFaces
    from polyad._nearest import Nearest
    from polyad._pyramid import SpatialPyramid

# These need scikit-learn, which takes a second to import.
_LATER = {
    "_classify": ("CFA", "DKSVD", "KCFA", "KSVDClassifier", "LCKSVD", "MACE", "OTSDF", "SCFA", "SRC"),
    "_evaluate": ("Evaluation", "evaluate"),
    "_imputer": ("Imputer",),
    "_ksvd": ("KSVD",),
    "_linear": ("ICA", "LDA", "LPP", "NMF", "PCA"),
    "_multifactor": ("CSMA", "MICA", "SPMA", "TensorFaces"),
    "_nearest": ("Nearest",),
    "_pyramid": ("SpatialPyramid",),
}

__version__ = _core.VERSION

__all__ = [
    "CFA",
    "CSMA",
    "DKSVD",
    "ICA",
    "KCFA",
    "KSVD",
    "LCKSVD",
    "LDA",
    "LPP",
    "MACE",
    "MICA",
    "NMF",
    "OTSDF",
    "PCA",
    "SCFA",
    "SPMA",
    "SRC",
    "Aligned",
    "Anomalies",
    "BackgroundModel",
    "Checked",
    "Completed",
    "ConvergenceWarning",
    "CpResult",
    "Data",
    "Decomposition",
    "Diagnostics",
    "Dictionary",
    "Evaluation",
    "Guarantees",
    "Imputer",
    "Influence",
    "KSVDClassifier",
    "Large",
    "Limits",
    "Match",
    "Monitor",
    "Nearest",
    "Parafac2Result",
    "Pictures",
    "PolyadWarning",
    "RankStudy",
    "RepairReport",
    "Repaired",
    "Report",
    "Separated",
    "Sparse",
    "SpatialPyramid",
    "SplitHalf",
    "SvdResult",
    "TensorFaces",
    "TuckerResult",
    "align_pictures",
    "background",
    "basis_pursuit",
    "best_term_error",
    "coherence",
    "complete",
    "cp",
    "evaluate",
    "events",
    "f_measure",
    "factor_match",
    "fibre",
    "fold",
    "get_threads",
    "guarantees",
    "hadamard",
    "hadamard_transform",
    "hide_scatter",
    "hosvd",
    "hosvd_l1",
    "inner",
    "inpaint",
    "johnson_lindenstrauss",
    "khatri_rao",
    "kronecker",
    "lasso",
    "load",
    "match_components",
    "matching_pursuit",
    "measurement_matrix",
    "minimum_norm",
    "mode_product",
    "monitor",
    "multi_mode_product",
    "norm",
    "null_space_constant",
    "omp",
    "parafac2",
    "procrustes",
    "progress",
    "psnr",
    "rank_study",
    "read",
    "read_frames",
    "read_pictures",
    "repair",
    "rip_constant",
    "set_threads",
    "sketch",
    "slices",
    "spark",
    "sparsest",
    "split_half",
    "ssim",
    "stream_background",
    "svd_l1",
    "tensor_slice",
    "tucker",
    "unfold",
    "welch_bound",
    "write",
]


def __getattr__(name: str) -> Any:
    for module, names in _LATER.items():
        if name in names:
            return getattr(import_module(f"polyad.{module}"), name)
    raise AttributeError(f"module 'polyad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
