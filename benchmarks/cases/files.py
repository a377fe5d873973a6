"""Reading files."""

from pathlib import Path

import numpy as np
import pandas as pd
import polyad as pa
from harness import Case
from PIL import Image


def table(days):
    def make(_, scratch):
        levels = [[f"S{k}" for k in range(500)], pd.date_range("2020-01-01", periods=days), range(100)]
        index = pd.MultiIndex.from_product(levels, names=["station", "day", "slot"])
        values = np.random.default_rng(0).gamma(2, 50, len(index)).round(2)
        pd.Series(values, index, name="count").to_csv(scratch / "long.csv")
        return {"path": np.array(str(scratch / "long.csv"))}

    def pivot(problem):
        return (
            pd.read_csv(str(problem["path"])).pivot(index="station", columns=["day", "slot"], values="count").to_numpy()
        )

    case = Case(f"Reading a long table of {500 * days * 100:,} rows", make, "mean")
    case.add("polyad", lambda p: pa.read(str(p["path"])).values, lambda x, _: x.mean())
    return case.add("pandas read_csv, pivot", pivot, lambda x, _: x.mean())


def pillow(problem):
    return (
        np.array(
            [np.asarray(Image.open(file), np.float32) for file in sorted(Path(str(problem["path"])).glob("*/*.png"))]
        )
        / 255
    )


CASES = [
    table(10),
    table(100),
    Case(
        "Reading the folder of Yale B", lambda data, _: {"path": np.array(str(data / "yaleb"))}, "mean", needs_data=True
    )
    .add("polyad", lambda p: pa.read_pictures(str(p["path"])).x, lambda x, _: float(x.mean()))
    .add("Pillow", pillow, lambda x, _: float(x.mean())),
]
