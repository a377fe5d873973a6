"""What all plots share: matplotlib, the axis of a mode, and heat maps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyad import _core
from polyad._arguments import Floats, to_json
from polyad._label_types import storable

# Okabe and Ito's colours, which most colour-blind people tell apart.
BLUE, RED, GREY = "#0072b2", "#d55e00", "0.55"
# The most categories that get a bar and a label each, and the most characters of a label.
MOST_BARS = 30
LONGEST_LABEL = 18


def subplots(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Any, Any]:
    """A figure and its grid of axes, each of about ``size`` inches."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install 'polyad[plot]'") from error
    inches = (size[0] * columns + 0.5, size[1] * rows + 0.9)
    figure, axes = pyplot.subplots(rows, columns, figsize=inches, squeeze=False, layout="constrained", **options)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=8)
    return figure, axes


def shortened(label: Any) -> str:
    text = str(label)
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"


@dataclass(frozen=True)
class Ruler:
    """The axis of one mode."""

    name: str
    positions: NDArray[Any]
    """Numbers or dates; or 0, 1, 2… if the ticks show `labels`."""
    labels: list[Any] | None
    is_ordered: bool

    @classmethod
    def of(cls, name: str, labels: ArrayLike | None, factor: Floats, ordered: bool | None = None) -> "Ruler":
        size = len(factor)
        if labels is not None and np.shape(labels) != (size,):
            raise ValueError(f"{name} needs {size} coordinates, not shape {np.shape(labels)}")
        levels = [] if labels is None else [storable(label) for label in labels]  # type: ignore[union-attr]
        found = json.loads(_core.placement(to_json(levels), np.asarray(factor, float)))
        is_ordered = found["is_ordered"] if ordered is None else ordered
        if not is_ordered or found["positions"] is None:
            return cls(name, np.arange(size), levels or None, is_ordered)
        positions = np.array(found["positions"])
        return cls(name, (1e3 * positions).astype("datetime64[ms]") if found["is_time"] else positions, None, True)

    def as_categories(self) -> "Ruler":
        return replace(self, is_ordered=False)

    def mark(self, axis: Any) -> None:
        """Gives the ticks and the name to the x or y axis of a plot."""
        dates, ticker = import_module("matplotlib.dates"), import_module("matplotlib.ticker")

        axis.set_label_text(self.name, parse_math=False)
        if self.labels is not None:
            most = 6 if self.is_ordered else MOST_BARS if len(self.labels) <= MOST_BARS else 12
            shown = self.positions[:: -(-len(self.labels) // most)]
            texts = [shortened(self.labels[place]) for place in shown]
            is_crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 30
            style = {"rotation": 90 if is_crowded else 0, "fontsize": 6.5 if len(texts) > 20 else 8}
            axis.set_ticks(shown, texts, parse_math=False, **style)
        elif self.positions.dtype.kind == "M":
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=not (self.positions % 1).any()))

    def draw(self, axis: Any, values: Floats, colour: str = BLUE, *, bars: bool = True, **style: Any) -> None:
        """A line along an ordered mode; for categories, bars if they are few, and else dots."""
        if self.is_ordered:
            axis.plot(self.positions[: len(values)], values, color=colour, **{"linewidth": 1.3, **style})
        elif bars and len(values) <= MOST_BARS:
            axis.bar(self.positions, values, color=colour, width=0.7, **style)
        else:
            axis.plot(self.positions, values, "o", color=colour, markersize=2.5, **style)


def zero_line(axis: Any) -> None:
    axis.axhline(0, color="0.8", linewidth=0.8, zorder=0)


def heat_map(axis: Any, values: Floats, rulers: Sequence[Ruler], title: str, like: Floats, signed: bool) -> Any:
    """Draws a matrix with its first mode across. The colours span the values of ``like``, and holes are grey."""
    from matplotlib import colormaps

    known = like[np.isfinite(like)]
    least, most = (known.min(), known.max()) if known.size else (0, 1)
    least, most = (-max(-least, most), max(-least, most)) if signed else (least, most)
    colours = colormaps["RdBu_r" if signed else "viridis"].with_extremes(bad="0.85")
    across, up = rulers
    mesh = axis.pcolormesh(
        across.positions,
        up.positions,
        values.T,
        cmap=colours,
        vmin=least,
        vmax=most,
        shading="nearest",
        rasterized=True,
    )
    across.mark(axis.xaxis)
    up.mark(axis.yaxis)
    axis.set_title(title, fontsize=10, parse_math=False)
    axis.figure.colorbar(mesh, ax=axis).ax.tick_params(labelsize=8)
    return mesh


def plot_components(
    factors: Sequence[Sequence[Floats]], rulers: Sequence[Ruler], components: int, names: Sequence[str] = ()
) -> Any:
    """One row a component and one column a mode. A mode has one factor, one for each name, or many."""
    rows = min(components, max(own[0].shape[1] for own in factors))
    figure, axes = subplots(rows, len(factors), (3.1, 1.25), sharex="col")
    for column, (own, ruler) in enumerate(zip(factors, rulers, strict=True)):
        drawn = min(rows, own[0].shape[1])
        for component, axis in enumerate(axes[:drawn, column]):
            zero_line(axis)
            for number, factor in enumerate(own):
                style: dict[str, Any] = {"linewidth": 0.7, "alpha": 0.4} if len(own) > 1 else {}
                if names:
                    style = {"label": names[number], "colour": (BLUE, RED)[number], "bars": False}
                    style |= {"linestyle": "--"} if number and ruler.is_ordered else {}
                ruler.draw(axis, factor[:, component], **style)
        for axis in axes[drawn:, column]:
            axis.set_axis_off()
        axes[drawn - 1, column].tick_params(labelbottom=True)
        ruler.mark(axes[drawn - 1, column].xaxis)
    for component, row in enumerate(axes):
        next(axis for axis in row if axis.axison).set_ylabel(f"component {component}", fontsize=9)
    figure.align_labels()
    if names:
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure


def plot_maps(factors: Sequence[Floats], rulers: Sequence[Ruler], components: int) -> Any:
    """The outer product of two modes' columns, for each component."""
    count = min(components, factors[0].shape[1])
    columns = count if count <= 3 else 2 if count == 4 else 3
    figure, axes = subplots(-(-count // columns), columns, (3.3, 2.4))
    for component, axis in enumerate(axes.flat):
        if component < count:
            values = np.outer(factors[0][:, component], factors[1][:, component])
            signed = -np.nanmin(values) > 0.2 * np.nanmax(values)
            heat_map(axis, values, rulers, f"component {component}", values, bool(signed))
        else:
            axis.set_axis_off()
    return figure


def plot_slice(data: Floats, fitted: Floats, rulers: Sequence[Ruler], title: str) -> Any:
    """One slice of the data, its model, and the difference."""
    figure, axes = subplots(1, 3, (3.6, 2.4))
    heat_map(axes[0, 0], data, rulers, f"{title}: data", data, False)
    heat_map(axes[0, 1], fitted, rulers, "model", data, False)
    heat_map(axes[0, 2], data - fitted, rulers, "residual", data - fitted, True)
    return figure
