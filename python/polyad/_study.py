"""Whether components can be trusted: the factor match score, split-half analysis and the study of ranks."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from polyad import _core
from polyad._alignment import Alignment, alongside, modes_json, observed
from polyad._arguments import Floats, Seed, count, floats, options, rank_option, seed_of, to_json
from polyad._decompose import BY_MODE
from polyad._labelled import Mode, position_of, unlabel
from polyad._plot import BLUE, GREY, RED, plot_components, subplots
from polyad._report import typed, warn
from polyad._results import Decomposition, result_of
from polyad._slices import as_array, refuse_ragged

# Core consistencies can be hugely negative. A plot stops here.
LOWEST_DRAWN = -0.5


@dataclass(frozen=True)
class Match:
    """The best pairing of the components of two models, from `match_components`."""

    score: float
    """The mean congruence, from 0 to 1. A component that is left without a partner counts as 0."""
    pairs: list[list[int]]
    """Each pair: a component of the first model, and one of the second."""
    congruences: list[float]
    """For each pair, the product over the modes of the absolute cosines between their columns."""


def _components(model: Any) -> list[Floats]:
    if isinstance(model, Decomposition):
        return model._model.components()
    parts = list(model)
    if len(parts) == 3 and np.ndim(parts[1][0]) == 2:
        scores, root, loadings = parts[1]
        parts = [scores, np.vstack(parts[2]) @ root, loadings]
    elif len(parts) == 2 and np.ndim(parts[1][0]) == 2:
        if np.ndim(parts[0]) > 1:
            raise ValueError("only the components of CP and PARAFAC2 models can be compared, and this has a core")
        parts = parts[1]
    factors = [floats(factor, np.float64) for factor in parts]
    if any(factor.ndim != 2 for factor in factors):
        raise ValueError("a model must be a result, a pair of weights and factors, or a list of factors")
    return factors


def match_components(a: Any, b: Any, *, skip: int | str | Sequence[int | str] = ()) -> Match:
    """Which component of one model is which of another, and how alike they are.

    The parameters are those of `factor_match`.

    Returns
    -------
    Match
        The ``score``, the ``pairs`` and their ``congruences``.

    References
    ----------
    Lorenzo-Seva and ten Berge (2006), "Tucker's congruence coefficient as a meaningful index of factor similarity",
    Methodology 2.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> factors = list(np.random.default_rng(0).standard_normal((3, 10, 2)))
    >>> pa.match_components(factors, [factor[:, ::-1] for factor in factors]).pairs
    [[0, 1], [1, 0]]
    """
    first, second = _components(a), _components(b)
    modes, theirs = ([] if not isinstance(own, Decomposition) else own.modes for own in (a, b))
    listed = [skip] if isinstance(skip, int | str | np.integer) else skip
    skipped = [position_of(mode, modes or theirs, len(first)) for mode in listed]
    if len(modes) == len(theirs) == len(first):
        for mode, (own, other) in enumerate(zip(modes, theirs, strict=True)):
            if mode not in skipped and len(second[mode]) == len(other[1]) == len(own[1]):
                rows = Alignment.of([("row", []), other], [("row", []), own], "the second model", samples=0)
                second[mode] = rows.apply(second[mode].T).T
    result: Match = typed(Match, json.loads(_core.factor_match(first, second, skipped)))
    return result


def factor_match(a: Any, b: Any, *, skip: int | str | Sequence[int | str] = ()) -> float:
    """How alike the components of two CP or PARAFAC2 models are, whatever their order, signs and sizes.

    Parameters
    ----------
    a, b
        Results, TensorLy's tuples, or lists of factors. Labelled results are aligned by their labels.
    skip
        Modes to leave out, such as that of the samples if those differ.

    Returns
    -------
    float
        From 0 to 1: the mean, over the best pairing, of the product of the absolute cosines in all modes. If the ranks
        differ, each component without a partner counts as 0.

    References
    ----------
    Acar, Dunlavy, Kolda and Mørup (2011), "Scalable tensor factorizations for incomplete data", Chemometrics and
    Intelligent Laboratory Systems 106. The score here leaves out their term for the weights.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> truth = list(np.random.default_rng(0).standard_normal((3, 10, 2)))
    >>> round(pa.factor_match(pa.cp(np.einsum("ir,jr,kr->ijk", *truth), 2), truth), 6)
    1.0
    """
    return match_components(a, b, skip=skip).score


def request_of(method: str, rank: Any, random_state: Seed, given: dict[str, Any]) -> str:
    """The options of `cp` or `parafac2`, as the extension takes them."""
    chosen = options(seed_of(random_state), method=method, rank=rank_option(rank), **given)
    by_mode = {name: list(own.items()) for name, own in chosen.items() if isinstance(own, Mapping) and name in BY_MODE}
    return to_json(chosen | by_mode)


def _input(x: Any, method: str, mask: Any, weights: Any) -> tuple[tuple[Any, Any, Any], list[Mode]]:
    if method != "parafac2":
        refuse_ragged(x)
    x, mask = as_array(x, mask)
    plain = unlabel(x)
    values, seen = observed(plain.array, alongside(mask, x, "the mask"))
    sizes = None if weights is None else floats(alongside(weights, x, "the weights"), values.dtype)
    return (values, seen, sizes), plain.modes


@dataclass(frozen=True, eq=False)
class SplitHalf(Match):
    """The fits to two halves of the samples, from `split_half`, and how well they match in the other modes."""

    models: tuple[Decomposition, Decomposition] = field(repr=False)
    """The model of each half."""
    halves: tuple[NDArray[np.intp], NDArray[np.intp]] = field(repr=False)
    """The positions of the samples of each half."""
    mode: int = field(repr=False)
    """The mode of the samples."""

    def plot(self, components: int = 8) -> Any:
        """A matplotlib figure with the matched components of the two halves drawn over each other."""
        first = self.models[0]
        modes = [
            mode for mode in range(len(first.shape)) if mode != self.mode and not (mode == 1 and first._is_ragged())
        ]
        factors = []
        for mode in modes:
            own, other = (
                model._factor(mode)[:, order]
                for model, order in zip(self.models, np.transpose(self.pairs), strict=True)
            )
            factors.append([own, other * np.where(np.nansum(own * other, axis=0) < 0, -1, 1)])
        rulers = [first._ruler(mode) for mode in modes]
        return plot_components(factors, rulers, count(components, "components"), ["first half", "second half"])


def split_half(
    x: Any,
    rank: int | None = None,
    mode: int | str = 0,
    *,
    method: Literal["cp", "parafac2"] = "cp",
    mask: Any = None,
    weights: Any = None,
    random_state: Seed = 0,
    **options: Any,
) -> SplitHalf:
    """Fit two random halves of the samples, each on its own, and see whether they give the same components.

    Parameters
    ----------
    rank
        The number of components. Left out, it is chosen on all samples.
    mode
        The mode of the samples.
    random_state
        Seeds the split and the fits. Try a few where the samples are few.
    **options
        Those of the ``method``, such as ``nonnegative`` or ``scale``. Each half has its own means and scales.

    Returns
    -------
    SplitHalf
        With the ``score`` of `factor_match` in the other modes, both ``models``, and a ``plot``. From 0.95 on, the
        components are commonly taken as the same.

    References
    ----------
    Harshman and De Sarbo (1984), "An application of PARAFAC to a small sample problem", in Research Methods for
    Multimode Data Analysis.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> x = np.einsum("ir,jr,kr->ijk", *np.random.default_rng(0).random((3, 20, 2)))
    >>> round(pa.split_half(x, 2).score, 4)
    1.0
    """
    data, modes = _input(x, method, mask, weights)
    number = position_of(mode, modes, data[0].ndim)
    matched, halves, models = _core.split_half(
        request_of(method, rank, random_state, options), data, modes_json(modes), number
    )
    first, second = map(result_of, models)
    warn(first._description, stacklevel=2)
    warn(second._description, stacklevel=2)
    found = asdict(typed(Match, json.loads(matched)))
    return SplitHalf(**found, models=(first, second), halves=(np.array(halves[0]), np.array(halves[1])), mode=number)


@dataclass(frozen=True)
class Restart:
    """One start at one rank of a `RankStudy`."""

    rank: int
    restart: int
    """Its place among the starts of that rank, by their errors. 0 is the best."""
    error: float
    """The relative error, after any centring and scaling."""
    core_consistency: float | None
    similarity: float
    """The factor match score against the best start of that rank."""
    split_half: float | None
    """For the best start, the split-half score of that rank, if there are four samples."""
    converged: bool


@dataclass(frozen=True)
class RankStudy:
    """Every start at every rank, from `rank_study`. It prints as a table with a line for each rank."""

    rows: list[Restart]

    def to_pandas(self) -> Any:
        """The rows as a ``pandas.DataFrame``."""
        import pandas

        return pandas.DataFrame(map(asdict, self.rows)).astype({"core_consistency": float, "split_half": float})

    def __repr__(self) -> str:
        lines = [f"{'rank':>4}{'error':>10}{'core consistency':>18}{'split-half':>12}  similarity of the other starts"]
        for rank, group in itertools.groupby(self.rows, lambda row: row.rank):
            best, *others = group
            consistency, split = (
                "" if own is None else f"{own:.3g}" for own in (best.core_consistency, best.split_half)
            )
            similarities = " ".join(f"{row.similarity:.2f}" for row in others)
            lines.append(f"{rank:4}{best.error:10.4g}{consistency:>18}{split:>12}  {similarities}".rstrip())
        return "\n".join(lines)

    def plot(self) -> Any:
        """A matplotlib figure of each measure by rank: a dot for each start, and a line through the best."""
        from matplotlib import ticker

        titles = {"error": "relative error", "core_consistency": "core consistency"}
        titles |= {"similarity": "similarity to the best start", "split_half": "split-half score"}
        figure, axes = subplots(2, 2, (3.3, 2.0), sharex=True)
        ranks, is_best = np.array([(row.rank, row.restart == 0) for row in self.rows]).T
        for axis, (name, title) in zip(axes.flat, titles.items(), strict=True):
            values = np.array([getattr(row, name) for row in self.rows], float)
            drawn = np.maximum(values, LOWEST_DRAWN)
            axis.plot(ranks[is_best == 0], drawn[is_best == 0], "o", color=GREY, alpha=0.6, markersize=3.5)
            if name != "similarity":
                axis.plot(ranks[is_best == 1], drawn[is_best == 1], "o-", color=BLUE, markersize=4)
            axis.plot(ranks[values < drawn], drawn[values < drawn], "v", color=RED)
            axis.set_ylabel(title, fontsize=9)
            axis.set_ylim((0, None) if name == "error" else (min(0, *drawn[~np.isnan(drawn)], 0) - 0.05, 1.05))
            axis.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        for axis in axes[1]:
            axis.set_xlabel("rank")
        return figure


def rank_study(
    x: Any,
    ranks: Iterable[int] = range(1, 7),
    *,
    restarts: int = 5,
    mode: int | str = 0,
    method: Literal["cp", "parafac2"] = "cp",
    mask: Any = None,
    weights: Any = None,
    random_state: Seed = 0,
    **options: Any,
) -> RankStudy:
    """The error, the core consistency and the similarity of every start at each rank, and each rank's split-half score.

    Trust the highest rank at which the error has fallen and the other three are near 1.

    Parameters
    ----------
    ranks
        The ranks to fit.
    restarts
        The starts at each rank.

    The other parameters are those of `split_half`.

    Returns
    -------
    RankStudy
        With ``rows``, ``to_pandas`` and ``plot``.

    References
    ----------
    Bro and Kiers (2003), "A new efficient method for determining the number of components in PARAFAC models", Journal
    of Chemometrics 17.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> x = np.einsum("ir,jr,kr->ijk", *np.random.default_rng(0).standard_normal((3, 20, 2)))
    >>> [round(row.core_consistency, 3) for row in pa.rank_study(x, [2], restarts=2).rows]
    [1.0, 1.0]
    """
    if not isinstance(ranks, Iterable):
        raise TypeError(f"ranks must be a list or a range, such as range(1, 7), not {ranks!r}")
    data, modes = _input(x, method, mask, weights)
    request, number = request_of(method, None, random_state, options), position_of(mode, modes, data[0].ndim)
    listed = [count(rank, "a rank") for rank in ranks]
    rows = _core.rank_study(request, data, modes_json(modes), number, listed, count(restarts, "restarts"))
    return RankStudy(typed(list[Restart], json.loads(rows)))
