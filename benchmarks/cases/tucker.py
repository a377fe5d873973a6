"""Least-squares Tucker and HOSVD."""

import numpy as np
import polyad as pa
import pytensorlab
import pyttb
import tensorly.decomposition
from harness import Case, damage, expand, relative_error


def planted(shape, rank, *, decay=0.0, dtype=np.float64, order="C", **harm):
    """A Tucker tensor with normal core and factors; with ``decay``, component k of each mode is scaled by k^−decay."""

    def make(*_):
        rng = np.random.default_rng(0)
        factors = [rng.standard_normal((size, rank)) * np.arange(1, rank + 1) ** -decay for size in shape]
        truth = expand(rng.standard_normal([rank] * len(shape)), factors)
        x = np.asarray(damage(truth, rng, **harm), dtype, order)
        return {"x": x, "truth": x if set(harm) == {"noise"} else truth}

    return make


def gram_hosvd(x, ranks):
    """The sequentially truncated HOSVD as one writes it in NumPy, with no copy of the data."""
    factors = []
    for size, rank in zip(x.shape, ranks, strict=True):
        unfolding = x.reshape(size, -1)
        factors.append(np.linalg.eigh(unfolding @ unfolding.T)[1][:, : -rank - 1 : -1].copy())
        x = unfolding.T @ factors[-1]
    return x.reshape(ranks), factors


def of_parts(result, problem):
    return relative_error(expand(*result), problem["truth"])


def dense(name, make, ranks, *, gram=True):
    case = Case(name, make)
    case.add("polyad tucker", lambda p: pa.tucker(p["x"], ranks), of_parts)
    case.add("polyad hosvd", lambda p: pa.hosvd(p["x"], ranks), of_parts)
    case.add("polyad hosvd, randomized", lambda p: pa.hosvd(p["x"], ranks, variant="randomized"), of_parts)
    if gram:
        case.add("NumPy Gram HOSVD", lambda p: gram_hosvd(p["x"], ranks), of_parts)
    case.add(
        "pyTensorlab mlsvd_rsi",
        lambda p: pytensorlab.mlsvd_rsi(p["x"], tuple(ranks))[0],
        lambda r, p: of_parts((r.core, r.factors), p),
    )
    case.add(
        "pyttb tucker_als",
        lambda p: pyttb.tucker_als(pyttb.tensor(p["x"]), ranks, printitn=0)[0],
        lambda r, p: of_parts((r.core.data, r.factor_matrices), p),
        slow=True,
    )
    return case.add("TensorLy tucker", lambda p: tensorly.decomposition.tucker(p["x"], ranks), of_parts, slow=True)


CASES = [
    dense("Tucker, 300³, rank 20, 10% noise", planted((300,) * 3, 20, noise=0.1), [20] * 3),
    dense("Tucker, 300³ as float32", planted((300,) * 3, 20, noise=0.1, dtype=np.float32), [20] * 3),
    dense("Tucker, 300³ in Fortran order", planted((300,) * 3, 20, noise=0.1, order="F"), [20] * 3),
    dense("Tucker, 47×61×53×59, rank 6", planted((47, 61, 53, 59), 6, noise=0.1), [6] * 4),
    dense("Tucker, 401×257×131, slow decay, rank 12", planted((401, 257, 131), 60, decay=0.7, noise=0.05), [12] * 3),
    dense("Tucker, 30×30×30, rank 4", planted((30,) * 3, 4, noise=0.1), [4] * 3),
]
