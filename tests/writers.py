"""Seeded files from the libraries that users write them with, over their ordinary options.

Each writer takes a folder and a generator, and returns the file with the array that its library reads from it.
"""

from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import tifffile
import xarray as xr
from PIL import Image, ImageSequence

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
REALS = ["f4", "f8", *INTEGERS]


@dataclass
class Written:
    path: Path
    options: dict
    """What was chosen, for the message of a failure."""
    values: np.ndarray
    key: str | None = None
    refusal: str | None = None
    """If polyad does not support the file, what its message must name."""
    tolerance: float = 0
    modes: list = field(default_factory=list)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def sizes(rng, order, most=9):
    return tuple(int(size) for size in rng.integers(1, most, order))


def noise(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        native = dtype.newbyteorder("=")
        return rng.integers(np.iinfo(native).min, np.iinfo(native).max, shape, native, endpoint=True).astype(dtype)
    # Values that repeat give a compressor something to do.
    return np.asarray(np.round(100 * rng.standard_normal(shape), pick(rng, -2, 3)), dtype)


def _could_gain_chunks(dataset):
    """Whether its size is bounded, and leaves room for more chunks along a mode after the first."""
    if not dataset.chunks or None in dataset.maxshape:
        return False
    return (np.ceil(np.divide(dataset.shape, dataset.chunks)) < np.divide(dataset.maxshape, dataset.chunks))[1:].any()


def with_h5py(folder, rng):
    dtype = pick(rng, *REALS, *REALS, "f2", "?", ">f8", ">f4", ">i2", "c8")
    x = noise(rng, sizes(rng, rng.integers(1, 5), 14), dtype)
    options = {"compression": pick(rng, None, None, "gzip", "gzip", "lzf", "szip")}
    options |= {name: True for name in ("shuffle", "fletcher32", "track_order") if rng.random() < 0.25}
    if szip := options["compression"] == "szip":
        x = noise(rng, (8, 16), pick(rng, *REALS))
    elif rng.random() < 0.5:
        options["chunks"] = tuple(int(rng.integers(1, size + 1)) for size in x.shape)
        options["maxshape"] = tuple(pick(rng, size, size, size + 3, None) for size in x.shape)
    if x.dtype.kind in "iuf" and rng.random() < 0.3:
        options["fillvalue"] = 7
    if x.dtype in ("i2", "u2", "i4", "f4", "f8") and not (options.get("fletcher32") or szip) and rng.random() < 0.15:
        options["scaleoffset"] = 2 if x.dtype.kind == "f" else 0
    about = {"libver": pick(rng, None, "latest", "v108", "v110"), "userblock_size": pick(rng, None, None, 512)}
    path, name = folder / "x.h5", pick(rng, "x", "run/x", "a/b/c/x")
    key = pick(rng, None, name, f"/{name}", "soft", "hard")
    with h5py.File(path, "w", track_order=pick(rng, True, False), **about) as file:
        dataset = file.create_dataset(name, x.shape, x.dtype, **options)
        written = slice(pick(rng, None, None, len(x) // 2))
        dataset[written] = x[written]
        if "chunks" in options and rng.random() < 0.3:
            dataset.resize([int(rng.integers(1, (most or 20) + 1)) for most in dataset.maxshape])
        dataset.attrs.update({f"note{number}": pick(rng, "text", 1.5, [1, 2]) for number in range(pick(rng, 0, 12))})
        file["about"] = "text"
        if key:
            file["soft"], file["hard"], file["dangling"] = h5py.SoftLink(f"/{name}"), dataset, h5py.SoftLink("/none")
            file.update({f"other{number}": [1, 2] for number in range(pick(rng, 0, 20))})
    with h5py.File(path) as file:
        values, refusal = file[name][()], "complex" if x.dtype.kind == "c" else None
        if not refusal and about["libver"] in ("latest", "v110") and _could_gain_chunks(file[name]):
            refusal = "finite maxshape"
    tolerance = 1e-6 * np.abs(values).max() if "scaleoffset" in options and x.dtype.kind == "f" else 0
    chosen = options | about | {"dtype": x.dtype, "shape": x.shape}
    return Written(path, chosen, values, key, refusal, tolerance)


def _coordinate(rng, size):
    start = pd.Timestamp("2021-02-26") + pd.Timedelta(hours=pick(rng, 0, 0, 7))
    times = pd.date_range(start, periods=size, freq=pick(rng, "D", "6h", "MS", "10min", "250ms"))
    numbers = rng.permutation(size) * pick(rng, 1, 5) - 3
    return pick(rng, None, times, times, numbers, numbers / 7, np.float32(numbers / 7), [f"Sé{k}" for k in numbers])


def with_xarray(folder, rng):
    engine, form = pick(
        rng,
        *[("netcdf4", "NETCDF4")] * 3,
        *[("netcdf4", form) for form in ("NETCDF4_CLASSIC", "NETCDF3_64BIT", "NETCDF3_CLASSIC")],
        ("scipy", "NETCDF3_64BIT"),
    )
    shape = sizes(rng, rng.integers(1, 5))
    dims = ["t", "y", "x", "z"][: len(shape)]
    x = noise(rng, shape, pick(rng, "f4", "f8", "f4", "f8", "i1", "i2", "i4", "?", *["u2", "i8"] * (form == "NETCDF4")))
    encoding = {}
    if x.dtype.kind == "f":
        x[rng.random(shape) < 0.2] = np.nan
        real = pick(rng, np.float32, np.float64)
        packed = {"dtype": "i2", "scale_factor": real(0.05), "_FillValue": -32768}
        shifted = packed | {"add_offset": real(3.5)}
        unsigned = {
            "dtype": "i1",
            "_Unsigned": "true",
            "scale_factor": real(5),
            "add_offset": real(-600),
            "_FillValue": -1,
        }
        holes = [{"_FillValue": -9999.0}, {"missing_value": 1e20, "_FillValue": None}, {"_FillValue": None}]
        encoding = dict(pick(rng, {}, packed, shifted, unsigned, *holes))
    if form.startswith("NETCDF4") and rng.random() < 0.5:
        chunks = tuple(int(rng.integers(1, size + 1)) for size in shape)
        encoding |= {"zlib": True, "shuffle": pick(rng, True, False), "fletcher32": pick(rng, True, False)}
        encoding["chunksizes"] = chunks
    coords = {dim: own for dim, size in zip(dims, shape, strict=True) if (own := _coordinate(rng, size)) is not None}
    if len(dims) > 1 and rng.random() < 0.4:
        coords |= {"height": (dims[:2], rng.random(shape[:2])), "member": 3}
    attributes = {"units": "K", "levels": [1.5, 2.5]} | {f"note{number}": "é" for number in range(pick(rng, 0, 10))}
    data = xr.Dataset({"v": (dims, x, attributes)}, coords, {"title": "a test"})
    group = pick(rng, None, None, "run") if form == "NETCDF4" else None
    options = {"engine": engine, "format": form, "group": group, "unlimited_dims": pick(rng, [], ["t"])}
    if engine == "scipy" and "member" in coords:
        # SciPy writes a broken file if it has both a scalar and records.
        options["unlimited_dims"] = []
    data.to_netcdf(path := folder / "x.nc", encoding={"v": encoding}, **options)
    read = xr.load_dataset(path, group=group)["v"]
    modes = [(dim, read.get_index(dim)) for dim in dims]
    key = pick(rng, None, f"{group or ''}/v")
    return Written(path, options | encoding, read.values, key, None, 1e-4 * ("scale_factor" in encoding), modes)


def with_tifffile(folder, rng):
    kind = pick(rng, "plain", "shaped", "shaped", "imagej", "ome")
    dtype = pick(rng, "u1", "u2", "f4", "i2") if kind in ("imagej", "ome") else pick(rng, *REALS, "f2", "?", "c8")
    options = {
        "byteorder": pick(rng, "<", ">"),
        "photometric": pick(rng, "minisblack", "minisblack", "rgb", "miniswhite"),
    }
    if dtype in ("?", "c8") or (kind == "imagej" and dtype != "u1"):
        options["photometric"] = "minisblack"
    outer = tuple(size + 1 for size in sizes(rng, rng.integers(0, 2 if kind == "plain" else 4), 4))
    page, channels = tuple(size + 4 for size in sizes(rng, 2, 40)), ()
    if options["photometric"] == "rgb":
        channels = (3 if kind in ("imagej", "ome") else pick(rng, 3, 4, 6),)
        options["planarconfig"] = "contig" if kind == "imagej" else pick(rng, "contig", "separate")
        options["extrasamples"] = [pick(rng, "unspecified", "unassalpha")] * (channels[0] - 3)
    elif dtype == "u1" and kind != "imagej" and rng.random() < 0.3:
        options |= {"photometric": "palette", "colormap": noise(rng, (3, 256), "u2")}
    options["compression"] = pick(rng, *[None, "zlib"] * 6, "lzma")
    options["predictor"] = options["compression"] == "zlib" and dtype in INTEGERS[:6] and pick(rng, True, False)
    options |= pick(rng, {}, {"rowsperstrip": 3}, {"tile": (16, 32)})
    if kind != "imagej":
        options["bigtiff"] = pick(rng, True, False)
    if kind in ("imagej", "shaped") and not options["compression"] and "tile" not in options and dtype != "?":
        options["truncate"] = pick(rng, True, False)
    planar = options.get("planarconfig") == "separate"
    axes = "".join(rng.permutation(list("TZC"))[: len(outer)]) + ("SYX" if planar else "YX" + "S" * len(channels))
    options |= {
        "plain": {"metadata": None},
        "shaped": {},
        "imagej": {"imagej": True},
        "ome": {"ome": True, "metadata": {"axes": axes}},
    }[kind]
    x = noise(rng, outer + (channels + page if planar else page + channels), dtype)
    tifffile.imwrite(path := folder / "x.tif", x, **options)
    values = tifffile.imread(path)
    # The channels come last in polyad, however they are stored.
    values = np.moveaxis(values, -3, -1) if planar else values
    refusal = "sample format" if dtype == "c8" else "compression" if options["compression"] == "lzma" else None
    return Written(path, options | {"dtype": dtype, "shape": x.shape}, values, refusal=refusal)


PILLOW = {
    "png": (["1", "L", "LA", "P", "RGB", "RGBA", "I;16"], [{}, {"optimize": True}, {"compress_level": 0}]),
    "jpg": (["L", "RGB"], [{}, {"quality": 95, "subsampling": 0}, {"progressive": True}]),
    "bmp": (["1", "L", "P", "RGB"], [{}]),
    "gif": (["L", "P", "RGB"], [{}, {"interlace": False}]),
    "webp": (["RGB", "RGBA"], [{"lossless": True, "exact": True}, {"quality": 90}]),
    "ppm": (["1", "L", "RGB", "I;16"], [{}]),
    "tif": (
        ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16", "I", "F"],
        [{"compression": name} for name in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "zstd")],
    ),
}


def smooth_picture(rng, size, mode):
    """A picture that a lossy format keeps well, so that decoders differ only in their rounding."""
    if mode in ("I;16", "I", "F"):
        return Image.fromarray(noise(rng, size[::-1], {"I;16": "u2", "I": "i4", "F": "f4"}[mode]))
    coarse = Image.fromarray(rng.integers(60, 200, (2, 2, 4), np.uint8)).resize(size, Image.Resampling.BILINEAR)
    return coarse.convert(mode if mode.endswith("A") else "RGB").convert(mode)


def with_pillow(folder, rng):
    extension = pick(rng, *PILLOW, "png", "tif")
    mode, options = (pick(rng, *choices) for choices in PILLOW[extension])
    if extension == "tif" and rng.random() < 0.25:
        mode, compression = pick(rng, ("RGB", "jpeg"), ("L", "jpeg"), ("YCbCr", "jpeg"), ("1", "group4"))
        options = {"compression": compression}
    size = tuple(side + 16 for side in sizes(rng, 2, 30))
    moves = extension in ("gif", "tif") or (extension in ("png", "webp") and mode in ("L", "RGB", "RGBA"))
    first, *others = (smooth_picture(rng, size, mode) for _ in range(pick(rng, 1, 3) if moves else 1))
    first.save(
        path := folder / f"x.{extension}", **options, **{"save_all": True, "append_images": others} if others else {}
    )
    with Image.open(path) as image:
        # A TIFF file is an array of what it stores, and any other has the colours that it shows.
        shown = {"1": "L", "P": "RGB"} if extension != "tif" else {"YCbCr": "RGB"}
        shown = "RGBA" if extension == "gif" else "RGB" if extension == "bmp" else shown.get(image.mode, image.mode)
        frames = [np.asarray(frame.convert(shown)) for frame in ImageSequence.Iterator(image)]
    lossy = extension == "jpg" or "quality" in options or options.get("compression") == "jpeg"
    refusal = "compression" if options.get("compression") == "group4" else None
    values = np.array(frames) if len(frames) > 1 else frames[0]
    return Written(path, options | {"mode": mode}, values, refusal=refusal, tolerance=4 * lossy)


def with_scipy(folder, rng):
    kind = pick(rng, "array", "array", "field", "cell", "cells", "object", "structs", "sparse", "complex")
    x = noise(rng, sizes(rng, rng.integers(1, 5)), pick(rng, *REALS, "?", ">f8"))
    options = {"do_compression": pick(rng, True, False), "oned_as": pick(rng, "row", "column")}
    options["long_field_names"] = pick(rng, True, False)
    cells = np.empty(3, object)
    cells[:] = [None] * 3
    for number in range(3):
        cells[number] = noise(rng, x.shape, x.dtype)
    records = np.array([[(own, "text") for own in cells]], [("data", object), ("name", object)])
    variable, key, find = {
        "array": (x, "v", lambda v: v),
        "field": ({"a": "text", "b": {"c": x}, "d": []}, "v.b.c", lambda v: v["b"][0, 0]["c"][0, 0]),
        "cell": (cells, "v{2}", lambda v: v.flat[1]),
        "cells": (cells, "v", lambda v: np.squeeze(list(v.flat))),
        "object": (scipy.io.matlab.MatlabObject(records[:, :1], "own"), "v.data", lambda v: v["data"][0, 0]),
        "structs": (records, "v.data", lambda v: np.squeeze(list(v["data"].flat))),
        "sparse": (scipy.sparse.eye(3), "v", lambda v: v.toarray()),
        "complex": (1j * x, "v", lambda v: v),
    }[kind]
    refusal = kind if kind in ("sparse", "complex") else None
    if kind == "array" and x.ndim < 3 and rng.random() < 0.3:
        options, refusal = {"format": "4"}, "version 4"
    scipy.io.savemat(path := folder / "x.mat", {"about": "text", "v": variable, "z": "more"}, **options)
    values = np.asarray(find(scipy.io.loadmat(path)["v"]))
    return Written(
        path, options | {"kind": kind}, values, key if kind == "cell" or x.size == 1 else pick(rng, key, None), refusal
    )
