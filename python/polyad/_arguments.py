"""From what users pass to what the extension takes."""

import json
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Rank: TypeAlias = int | Sequence[int | None] | None
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None

MOST_MODES = 32


def in_memory(x: Any) -> NDArray[Any]:
    """``x`` as a NumPy array. It is a masked one if ``x`` is, or is made of such: a Dask array or a list of them."""
    if hasattr(x, "toarray") or hasattr(x, "nnz"):
        raise TypeError("only the decompositions, PCA and NMF take sparse input; pass the dense array here")
    if hasattr(x, "columns") and hasattr(x, "to_numpy") and np.asarray(x).dtype == object:
        x = x.to_numpy(dtype=np.float64, na_value=np.nan)
    elif hasattr(x, "__dask_graph__"):
        x = getattr(x, "data", x)
        x = x.compute() if hasattr(x, "compute") else x
    elif isinstance(x, list | tuple) and any(isinstance(part, np.ma.MaskedArray) for part in x):
        x = np.ma.stack(x)
    array = np.asanyarray(x)
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def floats(x: ArrayLike, dtype: Any = None) -> Floats:
    """``x`` as float32 if it is that or less, else as float64, with NaN under a mask. Only a change copies it."""
    array = in_memory(x)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: polyad takes real numbers")
    if array.dtype.kind not in "biufO":
        raise ValueError(f"polyad takes real numbers, not values of type {array.dtype}")
    if array.ndim > MOST_MODES:
        raise ValueError(f"an array may have at most {MOST_MODES} modes, not {array.ndim}")
    if dtype is None:
        dtype = np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64
    result: Floats = np.ma.filled(array.astype(dtype, copy=False), np.nan)
    return result if result.flags.aligned else result.copy()


def pixels(x: ArrayLike) -> ArrayLike:
    """A picture of 8 or 16 bits as float32, which holds it exactly in half the room."""
    array = in_memory(x)
    return array.astype(np.float32) if array.dtype.kind in "biu" and array.itemsize <= 2 else array


def flags(x: ArrayLike) -> Flags:
    """True where ``x`` is not zero. Pillow's booleans hold 255, which the extension must not see."""
    array = np.ma.filled(in_memory(x), 0)
    return np.asarray((array.view(np.uint8) if array.dtype == bool else array) != 0)


def count(value: SupportsIndex, name: str, least: int = 1) -> int:
    """A whole number that is at least ``least``."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {number}")
    return number


def mode_of(mode: SupportsIndex, order: int) -> int:
    """A mode counted from 0; a negative one counts from the end."""
    number = operator.index(mode)
    if not -order <= number < order:
        raise ValueError(f"there is no mode {number} in a tensor of order {order}; modes count from 0")
    return number % order


def rank_option(rank: Rank, error: float | None = None) -> Any:
    if error is not None:
        if rank is not None:
            raise ValueError("give a rank or a target error, not both")
        return {"error": float(error)}
    if rank is None:
        return None
    if np.ndim(rank) == 0:  # type: ignore[arg-type]
        return {"all": count(rank, "rank")}  # type: ignore[arg-type]
    return {"each": [None if each is None else count(each, "a rank") for each in rank]}  # type: ignore[union-attr]


def seed_of(random_state: Seed) -> int:
    """A seed. As in scikit-learn, a generator gives a new one each time, and ``None`` means NumPy's global one."""
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes((random_state or np.random).bytes(4), "little")
    return count(random_state, "random_state", 0)


def options(seed: int | None, tol: float | None = None, max_iter: int | None = None, **given: Any) -> Any:
    """The options that are set; the library has the defaults of the others."""
    given["seed"] = seed
    for name in ("max_rank", "restarts"):
        if given.get(name) is not None:
            given[name] = count(given[name], name)
    if tol is not None or max_iter is not None:
        given["stopping"] = {
            "tolerance": tol,
            "max_iterations": None if max_iter is None else count(max_iter, "max_iter"),
        }
    return {name: value for name, value in given.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"{value!r} cannot be an option or a label")


to_json = json.JSONEncoder(default=_plain).encode
