"""Decompositions."""

from typing import Any, Literal, cast

from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import alongside, modes_json, observed
from polyad._arguments import Rank, Seed, floats, options, rank_option, seed_of, to_json
from polyad._labelled import unlabel
from polyad._large import Large, fit_away
from polyad._report import warn
from polyad._results import CpResult, Decomposition, SvdResult, TuckerResult, result_of


def _decompose(
    name: str, x: ArrayLike, mask: ArrayLike | None, weights: ArrayLike | None, large: Large | None, chosen: Any
) -> Decomposition:
    if weights is not None and chosen.get("robust") is False:
        raise ValueError("weights need robust=True; to leave entries out, use a mask")
    plain, method = unlabel(x), to_json({"name": name, "options": chosen})
    modes = modes_json(plain.modes)
    if model := fit_away(method, plain.array, modes, large, covered=mask is not None or weights is not None):
        result = result_of(model, plain.like, plain.array)
    else:
        values, seen = observed(plain.array, alongside(mask, x, "the mask"))
        sizes = None if weights is None else floats(alongside(weights, x, "the weights"), values.dtype)
        result = result_of(_core.decompose(method, values, seen, sizes, modes), plain.like)
    warn(result._description, stacklevel=3)
    return result


def tucker(
    x: ArrayLike,
    rank: Rank = None,
    *,
    mask: ArrayLike | None = None,
    robust: bool = False,
    weights: ArrayLike | None = None,
    error: float | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> TuckerResult:
    """The tensor of given multilinear rank that is nearest to the observed entries.

    Parameters
    ----------
    x
        The data. NaN is missing. The labels of `Data`, pandas and xarray are kept.
    rank
        One rank for all modes, or one for each. ``None`` in the list leaves that mode whole; leaving the samples
        whole gives GLRAM. Left out, the ranks are chosen by the error on held-out entries.
    mask
        True where a value is observed.
    robust
        Minimise absolute residuals, which ignores gross errors, and flag those in ``outliers``.
    weights
        How much each entry counts in a robust fit. Zero is missing.
    error
        In place of ``rank``: use ranks that keep the relative error within this. For complete data.
    max_rank
        The ceiling of the search for a rank; 64 by default.
    tol, max_iter
        When to stop. Reaching ``max_iter`` gives a `ConvergenceWarning`.
    large
        The memory, the checkpoint and the scratch folder for an array that is not in memory; see `Large`.
    random_state
        Seeds the start and the choice of held-out entries. ``None`` or a generator gives another seed each time.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> x = np.einsum("i,j,k->ijk", *[np.arange(1.0, 9.0)] * 3)
    >>> x[0, 0, 0], x[1, 2, 3] = np.nan, 1e4
    >>> result = pa.tucker(x, 1, robust=True)
    >>> round(float(result.to_tensor()[1, 2, 3]), 2), np.argwhere(result.outliers).tolist()
    (24.0, [[1, 2, 3]])
    """
    chosen = options(
        seed_of(random_state), tol, max_iter, rank=rank_option(rank, error), robust=bool(robust), max_rank=max_rank
    )
    return cast(TuckerResult, _decompose("tucker", x, mask, weights, large, chosen))


def cp(
    x: ArrayLike,
    rank: int | None = None,
    *,
    mask: ArrayLike | None = None,
    robust: bool = False,
    nonnegative: bool = False,
    variant: Literal["accelerated", "als"] | None = None,
    restarts: int | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> CpResult:
    """The sum of ``rank`` outer products that is nearest to the observed entries (PARAFAC).

    Parameters
    ----------
    rank
        The number of components. Left out, it is chosen by the error on held-out entries, and
        ``report.rank_choice`` has the core consistency and the agreement between restarts at each rank.
    robust
        Give gross errors next to no weight, and flag them in ``outliers``.
    nonnegative
        Keep the factors non-negative.
    variant
        ``"als"`` is plain alternating least squares from one random start.
    restarts
        The number of random starts. By default up to 8 are tried, until two agree.

    The other parameters are those of `tucker`.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> a, b, c = np.random.default_rng(0).random((3, 20, 2))
    >>> pa.cp(np.einsum("ir,jr,kr->ijk", a, b, c), nonnegative=True).rank
    2
    """
    switches = {"robust": bool(robust), "nonnegative": bool(nonnegative)}
    chosen = options(
        seed_of(random_state),
        tol,
        max_iter,
        rank=rank_option(rank),
        variant=variant,
        restarts=restarts,
        max_rank=max_rank,
        **switches,
    )
    return cast(CpResult, _decompose("cp", x, mask, None, large, chosen))


def hosvd(
    x: ArrayLike,
    rank: Rank = None,
    *,
    error: float | None = None,
    variant: Literal["sequential", "classical", "randomized"] | None = None,
    max_rank: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> TuckerResult:
    """The truncated higher-order SVD of complete data. ``report.error_bound`` is the truncation bound.

    ``variant`` is ``"sequential"`` (the default: each mode is cut before the next is looked at), ``"classical"`` or
    ``"randomized"`` (fastest on large modes). The other parameters are those of `tucker`.
    """
    chosen = options(seed_of(random_state), rank=rank_option(rank, error), variant=variant, max_rank=max_rank)
    return cast(TuckerResult, _decompose("hosvd", x, None, None, large, chosen))


def svd_l1(
    x: ArrayLike,
    rank: int | None = None,
    *,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    variant: Literal["adaptive", "thesis"] | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> SvdResult:
    """Low-rank fit of a matrix that ignores gross errors: minimises ``sum(weights * abs(x - u * s @ vt))``.

    ``variant="thesis"`` steers the ADMM as Luu (2013) does. The other parameters are those of `tucker`.
    """
    chosen = options(seed_of(random_state), tol, max_iter, rank=rank_option(rank), variant=variant, max_rank=max_rank)
    return cast(SvdResult, _decompose("svd_l1", x, mask, weights, large, chosen))


def hosvd_l1(
    x: ArrayLike,
    rank: Rank = None,
    *,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    variant: Literal["adaptive", "thesis"] | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> TuckerResult:
    """The robust HOSVD of Luu (2013): each factor comes from `svd_l1` on one unfolding.

    ``tucker(robust=True)`` fits the modes jointly; it is faster and survives more damage.
    """
    chosen = options(seed_of(random_state), tol, max_iter, rank=rank_option(rank), variant=variant, max_rank=max_rank)
    return cast(TuckerResult, _decompose("hosvd_l1", x, mask, weights, large, chosen))
