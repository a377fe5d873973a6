"""Arrays that are not in memory: memory maps, Zarr, HDF5 and Dask."""

import itertools
import math
import mmap
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polyad import _core
from polyad._arguments import floats, in_memory, to_json
from polyad._coordinates import Sparse
from polyad._labelled import is_a

Bounds: TypeAlias = Sequence[tuple[int, int]]
PathLike: TypeAlias = str | os.PathLike[str]

BLOCK = 1 << 20


@dataclass(frozen=True)
class Large:
    """How a decomposition treats an array that is too large for memory.

    A memory-mapped, Zarr or HDF5 array that is too large streams without this. A Dask array stays on its cluster.
    """

    memory: int | str | None = None
    """The bytes to stay within, such as ``"512M"``. By default, half of what is free."""
    checkpoint: PathLike | None = None
    """A file that records the fit, so that the same call goes on where it was stopped. It is deleted at the end."""
    scratch: PathLike | None = None
    """The folder for a streamed robust fit's temporary file, of four bytes an entry. By default the system's."""


def is_dask(x: Any) -> bool:
    return is_a(x, "dask.array", "Array")


def _is_lazy(x: Any) -> bool:
    return isinstance(x, np.memmap) or (hasattr(x, "chunks") and hasattr(x, "dtype"))


def _slices(bounds: Bounds) -> tuple[slice, ...]:
    return tuple(slice(*own) for own in bounds)


def _read(x: Any, bounds: Bounds) -> NDArray[Any]:
    block = x[_slices(bounds)].compute(scheduler="synchronous") if is_dask(x) else x[_slices(bounds)]
    return floats(block, _precision(x))


def _precision(x: Any) -> Any:
    return floats(np.empty(0, x.dtype)).dtype


def _chunks(x: Any) -> list[list[int]]:
    """Lengths of blocks in each mode, that are whole chunks of ``x`` if it has chunks."""
    if is_dask(x):
        return [[length for length in own if length] for own in x.chunks]
    sides = list(getattr(x, "chunks", None) or [1] * len(x.shape))
    for mode in reversed(range(len(sides))):
        sides[mode] = max(1, min(x.shape[mode], sides[mode] * max(1, BLOCK // math.prod(sides))))
    return [
        [min(side, size - start) for start in range(0, size, side)] for side, size in zip(sides, x.shape, strict=True)
    ]


def _blocks(x: Any) -> Iterator[Bounds]:
    return itertools.product(*(itertools.pairwise([0, *itertools.accumulate(own)]) for own in _chunks(x)))


def _mapped_file(x: Any) -> str | None:
    """The file that a whole memory map shows, if its name is known to stand for that file still.

    Reading it is faster than reading the map. Linux lists the present name of each mapped file, and on Windows such a
    file cannot be replaced.
    """
    if not isinstance(x, np.memmap) or not isinstance(x.base, mmap.mmap) or x.mode == "c" or not x.filename:
        return None
    path, maps = os.path.realpath(x.filename), Path("/proc/self/maps")
    if os.name == "nt":
        return path if os.path.isfile(path) else None
    for line in maps.read_bytes().splitlines() if maps.is_file() else []:
        addresses, *_, name = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in addresses.split(b"-"))
        if start <= x.ctypes.data < end and name == os.fsencode(path):
            return path
    return None


def fit_out_of_core(
    request: str, start: Any, x: Any, modes: str, large: Large | None, covered: bool
) -> _core.Model | None:
    """The model, unless ``x`` is better fitted in memory. ``covered`` says that it has a mask or weights."""
    if large is None and not _is_lazy(x):
        return None
    large, x = large or Large(), x if _is_lazy(x) else in_memory(x)
    size, limit = math.prod(x.shape), None if large.memory is None else str(large.memory)
    if math.isnan(size):
        raise ValueError("the sizes of the Dask array's chunks are not known; call x.compute_chunk_sizes()")
    forced = is_dask(x) or large.checkpoint is not None
    memory = _core.streaming_memory(2**62 if forced else size * _precision(x).itemsize, limit)
    if memory is None or not size or not x.shape:
        return None
    if covered:
        raise ValueError("an array that is not in memory takes no mask and no weights; put NaN in its holes")
    file = _mapped_file(x)
    about = {
        "shape": x.shape,
        "single": _precision(x) == np.float32,
        "memory": memory,
        "chunks": _chunks(x) if getattr(x, "chunks", None) else None,
        "fortran": isinstance(x, np.ndarray) and x.flags.fnc,
        "file": file and (file, x.offset, x.dtype.str),
        "scratch": os.fspath(large.scratch or tempfile.gettempdir()),
        "checkpoint": large.checkpoint and os.fspath(large.checkpoint),
    }
    helper: Any = partial(_read, x)
    if is_dask(x):
        from polyad._cluster import Cluster, present_client

        if client := present_client():
            helper, about["memory"] = Cluster.of_array(client, x.astype(_precision(x))), None
    return _core.decompose_out_of_core(request, start, to_json(about), helper, modes)


def fit_sparse(request: str, start: Any, x: Sparse, modes: str, large: Large | None) -> _core.Model:
    """The model of a sparse tensor. That of a Dask ``DataFrame`` is fitted on its cluster, if there is one."""
    if large is not None:
        raise ValueError("large is for dense arrays; a sparse tensor is held in memory, or by a Dask cluster")
    if x._frame is not None:
        from polyad._cluster import Cluster, present_client
        from polyad._partitions import partitions_of

        if client := present_client():
            cluster = Cluster.of_partitions(client, partitions_of(x._frame, x.shape, x.absent))
            about = to_json({"shape": x.shape, "absent": x.absent})
            return _core.decompose_out_of_core(request, start, about, cluster, modes)
    return x._entries.decompose(request, start, modes, x._dtype == np.float32)


def _of_chunk(model: _core.Model, values: Any = None, block_info: Any = None) -> NDArray[Any]:
    return model.block(block_info[None]["array-location"], None if values is None else floats(values, float))


def lazily(model: _core.Model, like: Any, dtype: Any) -> Any:
    """A Dask array with the chunks of ``like``: the model's tensor or, if ``dtype`` is bool, its outliers."""
    import dask.array
    from dask.delayed import delayed

    given = [delayed(model), *([like] if dtype is bool else [])]
    return dask.array.map_blocks(_of_chunk, *given, chunks=like.chunks, meta=np.empty((0,) * like.ndim, dtype))


def fill(out: Any, shape: tuple[int, ...], block: Callable[[Bounds], NDArray[Any]]) -> Any:
    """Writes into an array of any kind, block by block."""
    if tuple(out.shape) != shape:
        raise ValueError(f"out has shape {out.shape}, but the model has shape {shape}")
    for bounds in _blocks(out):
        out[_slices(bounds)] = block(bounds)
    return out


def copy_into(out: Any, array: NDArray[Any]) -> Any:
    return fill(out, array.shape, lambda bounds: array[_slices(bounds)])


def outliers_of(model: _core.Model, x: Any, shape: tuple[int, ...], out: Any) -> Any:
    if tuple(x.shape) != shape:
        raise ValueError(f"x has shape {x.shape}, but the model has shape {shape}")
    if is_dask(x) and out is None:
        return lazily(model, x, bool)
    return fill(
        np.empty(shape, bool) if out is None else out,
        shape,
        lambda bounds: model.block(bounds, floats(_read(x, bounds), float)),
    )
