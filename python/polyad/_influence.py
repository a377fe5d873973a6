"""Which samples shape a model, and which it does not fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyad._arguments import Flags, Floats
from polyad._labelled import Data, is_a
from polyad._plot import BLUE, GREY, RED, shortened, subplots

# The most samples that a plot names.
MOST_NAMED = 15


@dataclass(frozen=True, eq=False)
class Influence:
    """How each fitted sample bears on a model, from `Decomposition.influence`. NaN for one with nothing observed."""

    leverage: Floats = field(repr=False)
    """How much each sample shapes the model, from 0 to 1."""
    residual: Floats = field(repr=False)
    """The root mean square of what the model leaves of each, after centring and scaling."""
    leverage_limit: float
    """A half, or three times the mean leverage if that is more."""
    residual_limit: float
    """3.5 robust deviations above the median on a logarithmic scale, and at least twice the median."""
    outlying: NDArray[np.intp]
    """The positions of the samples that exceed either limit."""
    labels: list[Any]
    """Their labels, or their positions if they have none."""
    mode: int = field(repr=False)
    """The mode of the samples."""

    @property
    def kept(self) -> Flags:
        """True for each sample that is not outlying."""
        return ~np.isin(np.arange(len(self.leverage)), self.outlying)

    def drop(self, x: Any) -> Any:
        """``x``, an array or a list of slices, without the outlying samples. It keeps its labels."""
        kept = np.flatnonzero(self.kept)
        if isinstance(x, list | tuple) and self.mode == 0:
            return [x[sample] for sample in kept]
        if isinstance(x, Data):
            modes = [
                (name, [levels[sample] for sample in kept] if mode == self.mode else levels)
                for mode, (name, levels) in enumerate(x.modes)
            ]
            return Data(x.values.take(kept, self.mode), modes)
        return x.isel({x.dims[self.mode]: kept}) if is_a(x, "xarray", "DataArray") else np.take(x, kept, self.mode)

    def plot(self) -> Any:
        """A matplotlib figure of the residuals against the leverages, with the limits and the outliers' names."""
        figure, axes = subplots(1, 1, (4.2, 2.8))
        axis = axes[0, 0]
        axis.scatter(self.leverage, self.residual, 16, np.where(self.kept, BLUE, RED))
        for sample, label in list(zip(self.outlying, self.labels, strict=True))[:MOST_NAMED]:
            point = (self.leverage[sample], self.residual[sample])
            axis.annotate(shortened(label), point, (4, 3), textcoords="offset points", fontsize=8, parse_math=False)
        # A limit that is far beyond all samples would squeeze them into a corner.
        for draw, limit, values in (
            (axis.axvline, self.leverage_limit, self.leverage),
            (axis.axhline, self.residual_limit, self.residual),
        ):
            if limit < 2 * np.nanmax(values):
                draw(limit, color=GREY, linestyle="--", linewidth=0.9)
        axis.margins(0.1)
        axis.set(xlabel="leverage", ylabel="root mean square residual", xlim=(0, None), ylim=(0, None))
        return figure
