"""What lies within HDF5 files, and within MATLAB's cell arrays and objects."""

import json
from pathlib import Path

import h5py
import numpy as np
import polyad as pa
import pytest
import scipy.io
from command import polyad
from numpy.testing import assert_array_equal
from problems import cp_tensor
from scipy.io.matlab import MatlabObject

X = cp_tensor((4, 5, 3), 2)
SCIPY_FILES = Path(scipy.io.__file__).parent / "matlab/tests/data"


@pytest.mark.parametrize("dtype", ["f8", "f2", "?"])
@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_the_latest_hdf5_with_a_filter_by_any_path(tmp_path, dtype, compression):
    x = np.tile(X > 0 if dtype == "?" else X, (9, 9, 9)).astype(dtype)
    with h5py.File(tmp_path / "x.h5", "w", libver="latest") as file:
        file.create_dataset("run/x", data=x, compression=compression)
        file["last"], file["run/top"] = h5py.SoftLink("/run/x"), h5py.SoftLink("/")
    for key in ("run/x", "/run/x", "last", "run/top/last"):
        assert_array_equal(pa.read(tmp_path / "x.h5", key), x)
    with pytest.raises(ValueError, match=r"holds no run, but last \(36 × 45 × 27\), run/x \(36 × 45 × 27\); pick"):
        pa.read(tmp_path / "x.h5", "run")


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [None, (None, 70), (90, None), (None, None)], ids=str)
def test_every_index_of_thousands_of_chunks(tmp_path, libver, maxshape):
    x = np.arange(90 * 70).reshape(90, 70)
    with h5py.File(tmp_path / "x.h5", "w", libver=libver) as file:
        dataset = file.create_dataset("x", x.shape, "i2", chunks=(1, 2), maxshape=maxshape, shuffle=True, fillvalue=-1)
        dataset[:20], dataset[70:] = x[:20], x[70:]
    x[20:70] = -1
    assert_array_equal(pa.read(tmp_path / "x.h5"), x)


def test_links_to_other_files_are_followed_and_virtual_datasets_are_named(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["x"] = X
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"], file["gone"] = h5py.ExternalLink("part.h5", "x"), h5py.ExternalLink("gone.h5", "x")
    assert_array_equal(pa.read(tmp_path / "x.h5"), X)
    layout = h5py.VirtualLayout(X.shape, "f8")
    layout[:] = h5py.VirtualSource("part.h5", "x", X.shape)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    with pytest.raises(ValueError, match="a virtual dataset, which is not supported"):
        pa.read(tmp_path / "x.h5")


def test_numbers_with_other_bits_are_never_taken_for_the_usual_ones(tmp_path):
    bfloat, twelve = h5py.h5t.IEEE_F32LE.copy(), h5py.h5t.STD_I16LE.copy()
    bfloat.set_fields(15, 7, 8, 0, 7)
    bfloat.set_size(2)
    twelve.set_precision(12)
    for kind in (bfloat, twelve):
        with h5py.File(tmp_path / "x.h5", "w") as file:
            h5py.h5d.create(file.id, b"x", kind, h5py.h5s.create_simple((3,)))
        with pytest.raises(ValueError, match="unusual layout of bits, which is not supported"):
            pa.read(tmp_path / "x.h5", "x")


def test_a_flipped_bit_in_a_header_with_a_checksum_and_a_claim_of_terabytes(tmp_path):
    with h5py.File(path := tmp_path / "x.h5", "w", libver="latest") as file:
        file["x"] = np.ones((77, 3))
    whole = bytearray(path.read_bytes())
    whole[whole.index((77).to_bytes(8, "little"))] ^= 1
    path.write_bytes(whole)
    with pytest.raises(ValueError, match=r"damaged \(checksum"):
        pa.read(path)
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (10**6, 10**6), "f8", chunks=(9, 9))
    with pytest.raises(ValueError, match="does not fit in memory"):
        pa.read(path)


@pytest.mark.skipif(not SCIPY_FILES.exists(), reason="this SciPy has no test files")
def test_files_that_matlab_wrote():
    theta = scipy.io.loadmat(SCIPY_FILES / "testdouble_7.4_GLNX86.mat")["testdouble"]
    assert_array_equal(pa.read(SCIPY_FILES / "testhdf5_7.4_GLNX86.mat"), theta)
    for version in ("6.1_SOL2", "7.4_GLNX86"):
        assert_array_equal(pa.read(SCIPY_FILES / f"testcell_{version}.mat", "testcell{4}"), [[1, 2, 3]])
        assert_array_equal(pa.read(SCIPY_FILES / f"testobject_{version}.mat", "testobject.numArgs"), [[1]])


def cell(items, shape=None):
    cells = np.empty(len(items), object)
    for position, item in enumerate(items):
        cells[position] = item
    return cells.reshape(shape or (-1, 1), order="F")


def put_v73(group, name, value):
    """As MATLAB does: cells are references into a hidden group, and empty arrays are stored as their shape."""
    if isinstance(value, MatlabObject):
        node, kind = group.create_group(name), value.classname
        for field in value.dtype.names:
            put_v73(node, field, value[field].flat[0])
    elif np.asarray(value).dtype == object:
        hidden = group.file.require_group("#refs#")
        references = [put_v73(hidden, str(len(hidden)), item).ref for item in value.T.flat]
        node, kind = (
            group.create_dataset(name, data=np.array(references, h5py.ref_dtype).reshape(value.T.shape)),
            "cell",
        )
    else:
        value, kind = np.atleast_1d(value), "double"
        if value.dtype.kind == "U":
            value, kind = np.uint16(value.view("u4").reshape(len(value), -1)), "char"
        node = group.create_dataset(name, data=np.atleast_2d(value).T if value.size else np.uint64([0, 0]))
        node.attrs.update({} if value.size else {"MATLAB_empty": 1})
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


@pytest.fixture(params=["v6", "v7", "v7.3"])
def save(request, tmp_path):
    def save(**variables):
        path = tmp_path / "x.mat"
        if request.param != "v7.3":
            scipy.io.savemat(path, variables, do_compression=request.param == "v7")
            return path
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, value in variables.items():
                put_v73(file, name, value)
        with open(path, "r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
        return path

    return save


def test_a_cell_array_of_matrices_is_a_tensor(save):
    assert_array_equal(pa.read(save(runs=cell(X))), X)
    assert_array_equal(pa.read(save(runs=cell(X, (2, 2)))), [[X[0], X[2]], [X[1], X[3]]])
    path = save(runs=cell([X[0], X[1, :2], np.zeros((0, 0)), X[3]]), mixed=cell(["text", X[0], X]))
    padded = X.copy()
    padded[1, 2:] = padded[2] = np.nan
    assert_array_equal(pa.read(path, "runs"), padded)
    assert_array_equal(pa.read(path, "runs{2}"), X[1, :2])
    assert_array_equal(pa.read(path, "mixed{3}"), X)
    with pytest.raises(ValueError, match=r"mixed\{1\} \(text\), mixed\{2\} \(5 × 3\), mixed\{3\} \(4 × 5 × 3\)"):
        pa.read(path, "mixed")


def test_a_dataset_object_has_its_labels_and_axes(save):
    none, samples, emission = np.zeros((0, 0)), ["PAM", "QAB", "Qé2", "QAD"], [250, 252, 254, 256, 258]
    fields = {
        "name": "EEM",
        "data": X,
        "label": cell([np.array(samples), none, none, "Code", none, none], (3, 2)),
        "axisscale": cell([[4.0, 3, 2, 1], np.float64(emission), [0.5, 1, 1.5], "Number", "nm", "nm"], (3, 2)),
        "title": cell([none, "Emission", "Excitation", none, none, none], (3, 2)),
    }
    record = np.array([[tuple(fields.values())]], [(name, object) for name in fields])
    path = save(EEM=MatlabObject(record, "dataset"))
    data = pa.read(path)
    assert_array_equal(data, X)
    assert data.modes == [("Code", samples), ("Emission", emission), ("Excitation", [0.5, 1, 1.5])]
    assert_array_equal(pa.read(path, "EEM.data"), X)
    assert json.loads(polyad("decompose", path, "--rank", 2, "--json").stdout)["shape"] == [4, 5, 3]
