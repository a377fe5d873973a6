"""MATLAB's files, HDF5, TIFF and the picture formats, against the libraries that write them."""

import errno
import json

import h5py
import numpy as np
import polyad as pa
import pytest
import scipy.io
import scipy.sparse
import tifffile
from command import polyad
from numpy.testing import assert_array_equal
from PIL import Image

X = np.random.default_rng(0).integers(0, 120, (4, 5, 3))
TYPES = ["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


def save_v73(path, **arrays):
    """As MATLAB does: HDF5 behind a header, with the modes reversed and the class in an attribute."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, (values, kind) in arrays.items():
            file.create_dataset(name, data=values.T, compression="gzip").attrs["MATLAB_class"] = np.bytes_(kind)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_in_every_container(tmp_path, dtype):
    x = (X - 60 * (dtype[0] != "u")).astype(dtype)
    scipy.io.savemat(tmp_path / "6.mat", {"x": x, "rate": 2.5, "about": "text"})
    scipy.io.savemat(tmp_path / "7.mat", {"x": x}, do_compression=True)
    save_v73(tmp_path / "73.mat", x=(x, {"f8": "double", "f4": "single"}.get(dtype, x.dtype.name)))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["run/x"] = x
    tifffile.imwrite(tmp_path / "x.tif", x, photometric="minisblack", byteorder=">", compression="zlib")
    for path in tmp_path.iterdir():
        assert_array_equal(pa.read(path), x, path.name)
        assert pa.read(path).values.dtype == (np.float32 if dtype == "f4" else np.float64)


def test_what_is_not_a_real_array_is_named(tmp_path):
    held = {
        "a": X,
        "s": {"b": X[0], "c": "text"},
        "cells": np.array([1, "x"], object),
        "z": 1j * X,
        "few": scipy.sparse.eye(3),
    }
    scipy.io.savemat(path := tmp_path / "x.mat", held, do_compression=True)
    with pytest.raises(ValueError, match=r"a \(4 × 5 × 3\), s.b \(5 × 3\), s.c \(text\), cells\{1\} \(1 × 1\).*--key"):
        pa.read(path)
    assert_array_equal(pa.read(path, "s.b"), X[0])
    with pytest.raises(ValueError, match="z is complex numbers"):
        pa.read(path, "z")
    assert json.loads(polyad("info", path, "--json").stdout)["others"]["few"] == "a sparse matrix"
    save_v73(path, t=(np.uint16([[104, 105]]), "char"))
    with pytest.raises(ValueError, match=r"no array of real numbers, only t \(text\)"):
        pa.read(path)


@pytest.mark.parametrize("name", ["6.mat", "7.mat", "73.mat", "x.tif", "x.xlsx"])
def test_a_cut_or_damaged_file_never_gives_other_numbers_or_a_crash(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name == "73.mat":
        save_v73(path, x=(X / 1, "double"))
    elif name == "7.mat":
        scipy.io.savemat(path, {"x": X}, do_compression=True)
    else:
        pa.write(path, X)
    whole = path.read_bytes()
    assert_array_equal(pa.read(path), X)
    for length in (0, 100, 140, len(whole) // 2, len(whole) - 40):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=name):
            pa.read(path)
    for place in rng.integers(0, len(whole), 150):
        path.write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        try:
            assert pa.read(path).values.size < 10**6
        except ValueError as error:
            assert name in str(error)  # noqa: PT017


def test_info_calls_an_unknown_kind_unknown(tmp_path):
    (tmp_path / "x.parquet").write_bytes(b"PAR1" + bytes(99))
    message = polyad("info", tmp_path / "x.parquet", status=1).stderr
    assert "x.parquet: is of an unknown kind" in message
    assert "cut" not in message


@pytest.mark.parametrize("extension", ["npy", "mat", "h5", "nc", "tif", "png", "csv", "other"])
def test_a_file_that_cannot_be_opened_raises_the_system_s_error(tmp_path, extension):
    """In an absent folder, Windows gives the code 3, which as an errno is that of a missing process."""
    with pytest.raises(FileNotFoundError) as raised:
        pa.read(path := tmp_path / "absent" / f"x.{extension}")
    assert (raised.value.errno, raised.value.filename) == (errno.ENOENT, str(path))


def test_written_arrays_open_elsewhere(tmp_path):
    x = np.where(X > 9, X / 7, np.nan)
    for name, read in {
        "x.mat": lambda path: scipy.io.loadmat(path)["x"],
        "x.tif": tifffile.imread,
        "x.npy": np.load,
    }.items():
        pa.write(tmp_path / name, x)
        assert_array_equal(read(tmp_path / name), x)


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_pages_of_colour(tmp_path, planes):
    pages = np.uint16([X * 500, X])
    stored = pages if planes == "contig" else np.moveaxis(pages, 3, 1)
    tifffile.imwrite(tmp_path / "x.tif", stored, photometric="rgb", planarconfig=planes)
    assert_array_equal(pa.read(tmp_path / "x.tif"), pages)
    with tifffile.TiffWriter(tmp_path / "x.tif") as file:
        file.write(X[..., 0])
        file.write(X[1:, :, 0])
    with pytest.raises(ValueError, match="page 2 differs"):
        pa.read(tmp_path / "x.tif")


@pytest.mark.parametrize("extension", ["png", "bmp", "gif", "webp", "TIFF", "ppm"])
def test_the_common_picture_formats(tmp_path, extension):
    (tmp_path / "a").mkdir()
    Image.fromarray(np.uint8(X)).save(path := tmp_path / "a" / f"x.{extension}", lossless=True)
    assert_array_equal(pa.read(path).values[..., :3], X)
    assert_array_equal(np.rint(255 * pa.read_pictures(tmp_path).x[0]), X)
