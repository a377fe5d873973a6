"""Decompositions."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import alongside, modes_json, observed
from polyad._arguments import Rank, Seed, floats, options, rank_option, seed_of, to_json
from polyad._coordinates import Absent
from polyad._labelled import unlabel
from polyad._large import Large, fit_out_of_core, fit_sparse
from polyad._report import warn
from polyad._results import CpResult, Decomposition, SvdResult, TuckerResult, result_of
from polyad._slices import refuse_ragged
from polyad._tables import as_sparse

Tensor: TypeAlias = Any
Modes: TypeAlias = bool | Sequence[int | str] | Sequence[bool]
Penalty: TypeAlias = Modes | float | Mapping[Any, float | None]
Init: TypeAlias = Decomposition | tuple[ArrayLike | None, Sequence[ArrayLike | None]] | None
Fixed: TypeAlias = Sequence[int | str] | Mapping[Any, Sequence[int] | None]
Steps: TypeAlias = bool | int | str | Sequence[int | str] | None

# The options that may be a dict from modes to values.
BY_MODE = ("smooth", "l1", "ridge", "fixed")


def _start(init: Any) -> Any:
    """``init`` as the core or weights and the factors, in double precision."""
    if init is None:
        return None
    if isinstance(init, Decomposition):
        return init._model.parts()
    if isinstance(init, str) or len(init) != 2 or not isinstance(init[1], Sequence):
        raise TypeError("init must be a result, or a pair of the weights or core and a list of factors")
    middle, factors = init
    columns = [None if factor is None else floats(factor, np.float64) for factor in factors]
    if any(own is not None and own.ndim not in (1, 2) for own in columns):
        raise ValueError("each factor of init must be a matrix of size × components, one column, or None")
    matrices = [None if own is None else own.reshape(len(own), -1) for own in columns]
    return None if middle is None else floats(middle, np.float64), matrices


def _decompose(
    x: Tensor,
    mask: ArrayLike | None,
    weights: ArrayLike | None,
    large: Large | None,
    absent: Absent | None,
    chosen: dict[str, Any],
    init: Init = None,
    fixed: Fixed = (),
) -> Decomposition:
    refuse_ragged(x)
    if not isinstance(fixed, Mapping | list | tuple | range | np.ndarray):
        raise TypeError(f"fixed must be a list of modes, or a dict from modes to their components, not {fixed!r}")
    chosen["fixed"] = fixed if isinstance(fixed, Mapping) else dict.fromkeys(fixed)
    if isinstance(init, Decomposition):
        chosen["init_modes"] = init._description["modes"]
    covered = mask is not None or weights is not None
    # For PARAFAC2, the absent rows of a table are where its slices end.
    sparse = None if chosen["method"] == "parafac2" else as_sparse(x, absent, covered=covered)
    if sparse is not None and sparse._counts_events and chosen["method"] == "cp":
        chosen.setdefault("loss", "poisson")
    by_mode = {name: list(own.items()) for name, own in chosen.items() if isinstance(own, Mapping) and name in BY_MODE}
    request, start = to_json(chosen | by_mode), _start(init)
    if sparse is None:
        result = _fit_dense(request, start, x, mask, weights, large)
    elif covered:
        result = _fit_dense(request, start, sparse._labelling()(sparse.to_dense()), mask, weights, large)
    else:
        model = fit_sparse(request, start, sparse, modes_json(list(sparse.modes)), large)
        result = result_of(model, sparse._labelling(), sparse)
    warn(result._description, stacklevel=3)
    return result


def _fit_dense(request: str, start: Any, x: Any, mask: Any, weights: Any, large: Large | None) -> Decomposition:
    plain = unlabel(x)
    modes = modes_json(plain.modes)
    if model := fit_out_of_core(request, start, plain.array, modes, large, mask is not None or weights is not None):
        return result_of(model, plain.like, plain.array)
    values, seen = observed(plain.array, alongside(mask, x, "the mask"))
    sizes = None if weights is None else floats(alongside(weights, x, "the weights"), values.dtype)
    return result_of(_core.decompose(request, start, values, seen, sizes, modes), plain.like)


def tucker(
    x: Tensor,
    rank: Rank = None,
    *,
    mask: ArrayLike | None = None,
    robust: bool = False,
    weights: ArrayLike | None = None,
    nonnegative: Modes = False,
    init: Init = None,
    fixed: Fixed = (),
    error: float | None = None,
    absent: Absent | None = None,
    center: Steps = None,
    scale: Steps = None,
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
        The data. NaN is missing. The labels of `Data`, pandas and xarray are kept. It may be sparse: a `Sparse`, an
        array of SciPy, of pydata's ``sparse`` or of pyttb, or a long table.
    rank
        One rank for all modes, or one for each. ``None`` in the list leaves that mode whole; leaving the samples
        whole gives GLRAM. Left out, the ranks are chosen by the error on held-out entries.
    mask
        True where a value is observed.
    robust
        Minimise absolute residuals, which ignores outliers, and flag those in ``outliers``.
    weights
        What each entry's loss is multiplied by. Zero is missing.
    nonnegative
        ``True`` keeps all factors and the core non-negative. A list of modes, by number or name, keeps only those
        factors so.
    init
        A result, or ``(core, factors)``, to start from. The core and any factor may be ``None``.
    fixed
        The modes whose factors stay exactly as ``init`` has them.
    error
        In place of ``rank``: use ranks that keep the relative error within this. For complete data.
    absent
        What the cells stand for that a long table or a sparse array lacks: ``"zero"`` or ``"missing"``. By default
        they are missing in a table and zero in an array. A table that may hold counts or ratings must be told.
    center, scale
        The modes to centre across, and then those to scale within: one or a list, by number or name. ``True`` centres
        across the first mode and scales within the last. They are kept with the model, applied by ``transform`` and
        undone by ``to_tensor``. They need a dense array in memory.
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
    given = {"rank": rank_option(rank, error), "robust": robust, "nonnegative": nonnegative, "max_rank": max_rank}
    chosen = options(seed_of(random_state), tol, max_iter, method="tucker", center=center, scale=scale, **given)
    return cast(TuckerResult, _decompose(x, mask, weights, large, absent, chosen, init, fixed))


def cp(
    x: Tensor,
    rank: int | None = None,
    *,
    mask: ArrayLike | None = None,
    loss: Literal["squares", "huber", "poisson", "bernoulli", "gamma"] | None = None,
    robust: bool = False,
    weights: ArrayLike | None = None,
    nonnegative: Modes = False,
    unimodal: Modes = False,
    simplex: Modes = False,
    smooth: Penalty = False,
    l1: Penalty = False,
    ridge: Penalty = False,
    init: Init = None,
    fixed: Fixed = (),
    variant: Literal["accelerated", "als"] | None = None,
    restarts: int | None = None,
    absent: Absent | None = None,
    center: Steps = None,
    scale: Steps = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> CpResult:
    """The sum of ``rank`` outer products that fits the observed entries best (PARAFAC).

    Parameters
    ----------
    rank
        The number of components. Left out, it is the highest that both predicts held-out entries and replicates in
        halves of the samples, which lie along the first mode. ``report.rank_choice`` has the figures for each rank.
    loss
        By default ``"squares"``, or ``"poisson"`` for the counts of `events`.
        ``"poisson"`` is for counts, ``"bernoulli"`` for zeros and ones, ``"gamma"`` for positive data whose noise is in
        proportion, and ``"huber"`` for noise with heavy tails. ``to_tensor()`` is always the mean of the data. The
        factors give the log-odds under ``"bernoulli"``, and are non-negative under ``"poisson"`` and ``"gamma"``.
    robust
        Give outliers next to no weight, and flag them in ``outliers``.
    nonnegative, unimodal, simplex
        The modes whose columns are non-negative; have one peak; or are non-negative and sum to 1. Each is ``True``
        for all modes, or a list of modes by number or name.
    smooth, l1, ridge
        The modes whose columns are penalised for their second differences, their absolute values or their squares.
        The strengths are chosen on held-out entries and listed in ``report.strengths``, unless they are given: as one
        number for all modes, or as a dict from modes to numbers.
    init
        A result, or ``(weights, factors)``, to start from. The weights and any factor may be ``None``, and a factor
        may hold only the first components.
    fixed
        The modes whose columns stay exactly as ``init`` has them, or a dict from modes to such components. The
        components then keep their order.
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
    >>> counts = np.random.default_rng(0).poisson(10 * np.einsum("ir,jr,kr->ijk", a, b, c))
    >>> pa.cp(counts, 2, loss="poisson", simplex=[1]).factors[1].sum(axis=0).round(6)
    array([1., 1.])
    """
    chosen = options(
        seed_of(random_state),
        tol,
        max_iter,
        method="cp",
        rank=rank_option(rank),
        loss=loss,
        robust=robust,
        nonnegative=nonnegative,
        unimodal=unimodal,
        simplex=simplex,
        smooth=smooth,
        l1=l1,
        ridge=ridge,
        variant=variant,
        restarts=restarts,
        center=center,
        scale=scale,
        max_rank=max_rank,
    )
    return cast(CpResult, _decompose(x, mask, weights, large, absent, chosen, init, fixed))


def hosvd(
    x: Tensor,
    rank: Rank = None,
    *,
    error: float | None = None,
    variant: Literal["sequential", "classical", "randomized"] | None = None,
    absent: Absent | None = None,
    center: Steps = None,
    scale: Steps = None,
    max_rank: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> TuckerResult:
    """The truncated higher-order SVD of complete data. ``report.error_bound`` is the truncation bound.

    ``variant`` is ``"sequential"`` (the default: each mode is cut before the next is looked at), ``"classical"`` or
    ``"randomized"`` (fastest on large modes). The other parameters are those of `tucker`.
    """
    chosen = options(
        seed_of(random_state),
        rank=rank_option(rank, error),
        variant=variant,
        center=center,
        scale=scale,
        max_rank=max_rank,
        method="hosvd",
    )
    return cast(TuckerResult, _decompose(x, None, None, large, absent, chosen))


def svd_l1(
    x: Tensor,
    rank: int | None = None,
    *,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    variant: Literal["adaptive", "thesis"] | None = None,
    absent: Absent | None = None,
    center: Steps = None,
    scale: Steps = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> SvdResult:
    """Low-rank fit of a matrix that ignores outliers: minimises ``sum(weights * abs(x - u * s @ vt))``.

    ``variant="thesis"`` steers the ADMM as Luu (2013) does. The other parameters are those of `tucker`.
    """
    chosen = options(
        seed_of(random_state),
        tol,
        max_iter,
        rank=rank_option(rank),
        variant=variant,
        center=center,
        scale=scale,
        max_rank=max_rank,
        method="svd_l1",
    )
    return cast(SvdResult, _decompose(x, mask, weights, large, absent, chosen))


def hosvd_l1(
    x: Tensor,
    rank: Rank = None,
    *,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    variant: Literal["adaptive", "thesis"] | None = None,
    absent: Absent | None = None,
    center: Steps = None,
    scale: Steps = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    large: Large | None = None,
    random_state: Seed = 0,
) -> TuckerResult:
    """The robust HOSVD of Luu (2013): each factor comes from `svd_l1` on one unfolding.

    ``tucker(robust=True)`` fits the modes jointly; it is faster and survives more damage.
    """
    chosen = options(
        seed_of(random_state),
        tol,
        max_iter,
        rank=rank_option(rank),
        variant=variant,
        center=center,
        scale=scale,
        max_rank=max_rank,
        method="hosvd_l1",
    )
    return cast(TuckerResult, _decompose(x, mask, weights, large, absent, chosen))
