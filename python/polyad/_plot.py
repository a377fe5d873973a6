"""Loading plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyad._arguments import Floats, count


def plot_loadings(
    factors: Sequence[Floats | None],
    names: Sequence[str] | None,
    coordinates: Sequence[ArrayLike | None] | None,
    components: int,
) -> Any:
    try:
        from matplotlib import pyplot, ticker
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install 'polyad[plot]'") from error
    for what, given in (("names", names), ("coordinates", coordinates)):
        if given is not None and len(given) != len(factors):
            raise ValueError(f"{what} needs one entry for each of the {len(factors)} modes, not {len(given)}")
    drawn = [
        (mode, factor[:, : count(components, "components")])
        for mode, factor in enumerate(factors)
        if factor is not None
    ]
    if not drawn:
        raise ValueError("every mode was left whole, so there are no loadings")
    figure, axes = pyplot.subplots(
        1, len(drawn), figsize=(3.6 * len(drawn) + 1.2, 3.2), squeeze=False, layout="constrained"
    )
    for (mode, factor), axis in zip(drawn, axes[0], strict=True):
        places = (
            np.arange(len(factor))
            if coordinates is None or coordinates[mode] is None
            else np.asarray(coordinates[mode])
        )
        if places.shape != (len(factor),):
            raise ValueError(f"mode {mode} needs {len(factor)} coordinates, not shape {places.shape}")
        if places.dtype.kind in "OSU":
            shown = np.arange(0, len(places), -(-len(places) // 12))
            axis.set_xticks(shown, places[shown].astype(str), rotation=45, ha="right", parse_math=False)
            places = np.arange(len(places))
        elif places.dtype.kind in "iu":
            axis.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
        axis.axhline(0, color="0.8", linewidth=0.8)
        axis.plot(places, factor, marker="o" if len(factor) <= 30 else None, markersize=4)
        axis.set_title(f"mode {mode}" if names is None else names[mode], parse_math=False)
    axes[0, 0].set_ylabel("loading")
    lines = max((axis.lines[1:] for axis in axes[0]), key=len)
    figure.legend(lines, [str(k) for k in range(len(lines))], title="component", loc="outside right upper")
    return figure
