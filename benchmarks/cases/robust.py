"""Fits under the L1 norm. The error is against the undamaged truth."""

import numpy as np
import polyad as pa
import tensorly.decomposition
from harness import Case, damage, relative_error
from rpca import RobustPCA

from .tucker import planted


def ours(result, problem):
    return relative_error(result.to_tensor(), problem["truth"])


def matrix(rows, columns, rank, outliers):
    def make(*_):
        rng = np.random.default_rng(0)
        truth = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))
        return {"x": damage(truth, rng, outliers=outliers), "truth": truth}

    case = Case(f"svd_l1, {rows}×{columns}, rank {rank}, {outliers:.0%} outliers", make)
    case.add("polyad svd_l1", lambda p: pa.svd_l1(p["x"], rank), ours)
    # rpca centres the columns, which adds one to the rank; both readings of the rank are run.
    for told in (rank, rank + 1):
        case.add(
            f"rpca, rank {told}",
            lambda p, told=told: RobustPCA(n_components=told, verbose=False).fit(p["x"]),
            lambda r, p: relative_error(r.low_rank_ + r.mean_, p["truth"]),
        )
    return case


def tensor(missing, outliers, *, peer=False):
    name = f"Robust Tucker, 100³, rank 5, {missing:.0%} missing, {outliers:.0%} outliers"
    case = Case(name, planted((100,) * 3, 5, missing=missing, outliers=outliers))
    case.add("polyad tucker, robust", lambda p: pa.tucker(p["x"], 5, robust=True), ours)
    case.add("polyad hosvd_l1", lambda p: pa.hosvd_l1(p["x"], 5), ours)
    if peer:
        case.add("polyad, not told the rank", lambda p: pa.tucker(p["x"], robust=True), ours)
        case.add(
            "TensorLy robust_pca, not told it",
            lambda p: tensorly.decomposition.robust_pca(
                np.nan_to_num(p["x"]), ~np.isnan(p["x"]), reg_E=0.04, verbose=0
            ),
            lambda r, p: relative_error(r[0], p["truth"]),
            slow=True,
        )
    return case


CASES = [
    matrix(2000, 1000, 10, 0.1),
    matrix(30011, 97, 4, 0.05),
    tensor(0.3, 0.1, peer=True),
    tensor(0.9, 0.1),
    tensor(0.3, 0.4),
]
