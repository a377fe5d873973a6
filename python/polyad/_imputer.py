"""`repair` as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from polyad import _core
from polyad._alignment import modes_json
from polyad._arguments import Floats, Seed, floats, to_json
from polyad._estimator import Estimator
from polyad._labelled import is_a, position_of
from polyad._report import RepairReport, report_of
from polyad._restore import Repaired, repair_options, repaired_of
from polyad._times import Gridded, on_time_grid


class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """`repair`, fitted once and applied to new samples or new days.

    Rows of a table are independent samples, unless they have timestamps or follow each other smoothly.

    Parameters
    ----------
    mode
        The mode along which new data will come, by number or by name.
    ordered, replace, max_rank, random_state
        As for `repair`.

    Attributes
    ----------
    report_ : RepairReport
        What the fit chose, and the error to expect.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> rng = np.random.default_rng(0)
    >>> imputer = pa.Imputer().fit(rng.random((200, 1)) * [1, 2, 3, 4])
    >>> imputer.transform([[0.5, np.nan, 1.5, 2.0]]).round(2).tolist()
    [[0.5, 1.0, 1.5, 2.0]]
    """

    def __init__(
        self,
        *,
        mode: int | str = 0,
        ordered: bool | int | str | Sequence[int | str] | None = None,
        replace: bool = True,
        max_rank: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.mode = mode
        self.ordered = ordered
        self.replace = replace
        self.max_rank = max_rank
        self.random_state = random_state

    def _read(self, x: Any, *, fitting: bool) -> tuple[Gridded, Floats, str]:
        """The input on its grid, its values with NaN in the holes, and its labels as JSON."""
        gridded = on_time_grid(x)
        plain = gridded.labelled
        is_matrix = is_a(x, "pandas", "DataFrame") and [len(levels) for _, levels in plain.modes][1:] == [x.shape[1]]
        mode = self.mode if fitting else self._mode
        if (is_matrix and mode in (0, plain.modes[0][0])) or (not plain.modes and (fitting or mode == 0)):
            self._samples(x, fitting=fitting)
        return gridded, floats(plain.array), modes_json(plain.modes)

    def fit(self, X: ArrayLike, y: Any = None) -> "Imputer":
        """Learn from ``X``, which may have holes and errors itself. ``y`` is not used."""
        gridded, values, modes = self._read(X, fitting=True)
        if values.ndim and len(values) == 1 and self.mode == 0:
            raise ValueError("an imputer cannot learn from 1 sample")
        mode = position_of(self.mode, gridded.labelled.modes, values.ndim)
        chosen = repair_options(gridded, values.ndim, self.ordered, self.replace, self.max_rank, self.random_state)
        return self._fitted(_core.fit_imputer(to_json({"mode": mode, "repair": chosen}), values, modes))

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self._mode = self._description["method"]["mode"]
        self.report_ = report_of(RepairReport, self._description)

    def repair(self, X: ArrayLike) -> Repaired:
        """All that `polyad.repair` returns, for new data: its intervals, its outliers and its missing times too."""
        check_is_fitted(self)
        gridded, values, modes = self._read(X, fitting=False)
        return repaired_of(self._model.impute(values, modes), gridded.labelled)

    def transform(self, X: ArrayLike) -> Floats:
        """``X`` as an array, with its holes filled and its errors replaced."""
        check_is_fitted(self)
        gridded, values, modes = self._read(X, fitting=False)
        return np.asarray(gridded.gathered(self._model.impute(values, modes)[0][0]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
