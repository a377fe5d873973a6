"""Tensor algebra. Results are float32 if all arguments are, else float64. Masked entries count as NaN."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import aligned, along
from polyad._arguments import Floats, count, floats, mode_of


def alike(arrays: Iterable[ArrayLike]) -> list[Floats]:
    """The arrays in one precision."""
    plain = [floats(array) for array in arrays]
    if not plain:
        raise ValueError("at least one array is needed")
    dtype = np.result_type(*plain)
    return [array.astype(dtype, copy=False) for array in plain]


def matching(arrays: Iterable[ArrayLike]) -> list[Any]:
    """The arrays, each aligned with the first by name and label."""
    given = list(arrays)
    return given[:1] + [aligned(other, given[0], "the other array") for other in given[1:]]


def _matrices(arrays: list[Floats]) -> list[Floats]:
    for array in arrays:
        if array.ndim != 2:
            raise ValueError(f"a matrix is needed, not an array of shape {array.shape}")
    return arrays


def unfold(x: ArrayLike, mode: int) -> Floats:
    """The matrix whose columns are the fibres of ``mode``, in C order as in TensorLy. It is a view where it can be."""
    tensor = floats(x)
    mode = mode_of(mode, tensor.ndim)
    if mode == 0 and tensor.size and tensor.flags.c_contiguous:
        return tensor.reshape(len(tensor), -1)
    return _core.unfold(tensor, mode)


def fold(matrix: ArrayLike, mode: int, shape: Sequence[int]) -> Floats:
    """The tensor of this shape whose unfolding along ``mode`` is ``matrix``. It is a view where it can be."""
    unfolding, others = floats(matrix), [count(size, "a size", 0) for size in shape]
    mode = mode_of(mode, len(others))
    size = others.pop(mode)
    if unfolding.shape != (expected := (size, math.prod(others))):
        raise ValueError(f"the unfolding has shape {unfolding.shape}, but should have shape {expected}")
    return unfolding.reshape(size, *others).transpose(*range(1, mode + 1), 0, *range(mode + 1, len(shape)))


def fibre(x: ArrayLike, mode: int, indices: Sequence[int]) -> Floats:
    """The vector along ``mode`` that has the other modes, in order, fixed at ``indices``."""
    tensor = floats(x)
    return _core.fibre(tensor, mode_of(mode, tensor.ndim), [count(index, "an index", 0) for index in indices])


def tensor_slice(x: ArrayLike, mode: int, index: int) -> Floats:
    """The tensor of one order less that has ``mode`` fixed at ``index``."""
    tensor = floats(x)
    return _core.slice(tensor, mode_of(mode, tensor.ndim), count(index, "the index", 0))


def mode_product(x: ArrayLike, matrix: ArrayLike, mode: int) -> Floats:
    """``x`` with every fibre of ``mode`` multiplied by ``matrix``. A vector contracts the mode away."""
    order = np.ndim(x)
    mode = mode_of(mode, order)
    factor = floats(along(matrix, x, mode, "the matrix"))
    product = multi_mode_product(x, [np.atleast_2d(factor) if other == mode else None for other in range(order)])
    return product.squeeze(mode) if factor.ndim == 1 else product


def multi_mode_product(x: ArrayLike, matrices: Sequence[ArrayLike | None]) -> Floats:
    """The product with one matrix in each mode, in the cheapest order. ``None`` leaves a mode as it is."""
    ordered = (along(matrix, x, mode, "a matrix") for mode, matrix in enumerate(matrices) if matrix is not None)
    tensor, *given = alike([x, *ordered])
    remaining = iter(_matrices(given))
    return _core.multi_mode_product(tensor, [None if matrix is None else next(remaining) for matrix in matrices])


def inner(a: ArrayLike, b: ArrayLike) -> float:
    """The sum of the products of matching entries."""
    return _core.inner(*alike(matching([a, b])))


def norm(x: ArrayLike) -> float:
    """The Frobenius norm, without overflow or underflow on the way."""
    return _core.norm(floats(x))


def kronecker(matrices: Iterable[ArrayLike]) -> Floats:
    """A ⊗ B ⊗ …"""
    return _core.kronecker(_matrices(alike(matrices)))


def khatri_rao(matrices: Iterable[ArrayLike]) -> Floats:
    """The Kronecker products of matching columns. The last matrix's rows vary fastest."""
    return _core.khatri_rao(_matrices(alike(matrices)))


def hadamard(tensors: Iterable[ArrayLike]) -> Floats:
    """The products of matching entries."""
    return _core.hadamard(alike(matching(tensors)))
