"""The command line on files as people save them, checked against NumPy and Pillow."""

import csv
import io
import json
import os
import struct
from pathlib import Path

import numpy as np
import polyad as pa
import pytest
from command import PATTERN, face, gallery, polyad
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from problems import cp_tensor, damaged, error


def test_fit_and_predict_with_strays_and_natural_order(tmp_path):
    folder, model = gallery(tmp_path / "faces"), tmp_path / "model.safetensors"
    (folder / "S2/shot_a_0.png").rename(folder / "S2/shot_a_0.PNG")
    for stray in ("log.txt", "S2/shot_a_9.png.bad", "S2/._shot_a_0.png", ".DS_Store"):
        (folder / stray).write_text("not a picture")
    done = polyad("fit", folder, "--pattern", PATTERN, "-o", model, "--json")
    assert done.stderr.count("\n") == 1
    assert "skipped 4 files" in done.stderr
    people, lights = (factor["levels"] for factor in json.loads(done.stdout)["factors"])
    assert (people, lights) == (["007", "7", "S2", "S10"], ["0", "1", "2"])

    rows = list(csv.DictReader(io.StringIO(polyad("predict", model, folder).stdout)))
    assert list(rows[0]) == ["file", "person", "light", "person_score", "light_score", "familiarity"]
    assert len(rows) == 12
    assert all(Path(row["file"]).with_suffix("").match(f"{row['person']}/shot_a_{row['light']}") for row in rows)
    with pytest.warns(pa.PolyadWarning, match="skipped 4"):
        pictures = pa.read_pictures(folder, PATTERN)
    assert_array_equal(pa.load(model).predict(pictures.x), pictures.y)


def test_a_model_from_python_names_files_and_labels_stay_text(tmp_path):
    labels = ["=1+1", "<b>x</b>", "../x", 'a,"b"']
    pa.TensorFaces().fit([face(k, light) for k in range(4) for light in range(3)], np.repeat(labels, 3)).save(
        tmp_path / "m"
    )
    folder = gallery(tmp_path / "faces", "abcd")
    table = polyad("predict", tmp_path / "m", folder, "--restored", tmp_path / "out").stdout
    assert [row["class"] for row in csv.DictReader(io.StringIO(table))][::3] == ["'=1+1", *labels[1:]]
    assert_array_equal(Image.open(tmp_path / "out/a/shot_a_1.png"), face(0, 1))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["faces", "m", "out"]
    assert (
        "would overwrite the input" in polyad("predict", tmp_path / "m", folder, "--restored", folder, status=1).stderr
    )


def test_a_picture_of_another_size_is_named_or_resized(tmp_path):
    folder, model = gallery(tmp_path / "faces"), tmp_path / "model"
    odd = folder / "007/shot_a_0.png"
    Image.open(odd).resize((32, 40)).save(odd)
    message = polyad("fit", folder, "-o", model, status=1).stderr
    assert all(part in message for part in (str(odd), "32x40", "16x20", "--resize"))
    assert not model.exists()
    polyad("fit", folder, "-o", model, "--resize", "16x20")
    assert json.loads(polyad("predict", model, odd, "--json").stdout)[0]["labels"] == {"class": "007"}


@pytest.mark.parametrize("extension", ["png", "pgm", "jpg"])
@pytest.mark.parametrize("share", [0, 0.3, 0.95])
def test_a_cut_picture_is_named(tmp_path, extension, share):
    path = tmp_path / f"cut.{extension}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (60, 60), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert str(path) in polyad("info", path, status=1).stderr


def read(tmp_path, name, save):
    folder = tmp_path / name.replace(".", "-") / "class"
    folder.mkdir(parents=True)
    save(folder / name)
    return pa.read_pictures(folder.parent).x[0]


def test_pictures_read_as_a_viewer_shows_them(tmp_path):
    rng = np.random.default_rng(0)
    deep = rng.integers(0, 65535, (5, 7), np.uint16)
    assert_allclose(read(tmp_path, "deep.png", Image.fromarray(deep).save), deep / 65535, rtol=1e-6)
    palette = Image.fromarray(rng.integers(0, 255, (5, 7, 3), np.uint8)).quantize(8)
    assert_allclose(read(tmp_path, "palette.png", palette.save), np.asarray(palette.convert("RGB")) / 255, rtol=1e-6)
    grey = Image.fromarray(face(0, 0))
    assert_allclose(read(tmp_path, "grey.png", grey.convert("RGB").save), face(0, 0) / 255, rtol=1e-6)
    clear = Image.fromarray(np.uint8([[[51, 255], [99, 0]]]))
    assert_allclose(read(tmp_path, "alpha.png", clear.save), [[0.2, np.nan]], rtol=1e-6)
    text = "P2\n# a comment\n2 1\n15\n3 15\n"
    assert_allclose(read(tmp_path, "ascii.pgm", lambda path: path.write_text(text)), [[0.2, 1]], rtol=1e-6)
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = read(tmp_path, "turned.JPG", lambda path: grey.save(path, exif=exif, quality=95))
    assert_allclose(
        turned * 255, ImageOps.exif_transpose(Image.open(tmp_path / "turned-JPG/class/turned.JPG")), atol=1.01
    )


@pytest.mark.parametrize("dtype", ["<f8", ">f8", ">f4", "<f2", "u1", "i1", ">i2", "<u4", ">i8", "?"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_of_any_dtype_and_order(tmp_path, dtype, order):
    x = np.asarray(np.random.default_rng(0).integers(0, 3, (3, 4, 5)), dtype, order)
    np.save(tmp_path / "x.npy", x)
    polyad("decompose", tmp_path / "x.npy", "--rank", "3,4,5", "--restored", tmp_path / "y.npy")
    assert_allclose(np.load(tmp_path / "y.npy"), x, atol=1e-5)


def test_an_archive_with_several_arrays_lists_them(tmp_path):
    path = tmp_path / "both.npz"
    np.savez_compressed(path, first=np.ones((3, 3)), second=np.eye(4), names=np.array(["a"]))
    message = polyad("decompose", path, status=1).stderr
    assert "first (3 × 3), second (4 × 4), names (text, <U1); pick one with --key" in message
    assert json.loads(polyad("decompose", path, "--key", "second", "--rank", 2, "--json").stdout)["shape"] == [4, 4]
    assert "names   text" in polyad("info", path).stdout


def test_broken_files_are_named_before_any_large_allocation(tmp_path):
    whole, huge = io.BytesIO(), io.BytesIO()
    np.save(whole, np.ones((9, 9)))
    np.lib.format.write_array_header_1_0(huge, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    pa.hosvd(np.eye(3), 2).save(tmp_path / "model")
    model = (tmp_path / "model").read_bytes()
    for name, content, cause in [
        ("cut.npy", whole.getvalue()[:-9], "cut short"),
        ("huge.npy", huge.getvalue(), "cut short"),
        ("foreign.npy", b"a,b\n1,2\n", "not a .npy"),
        ("foreign.npz", b"PK\x03\x04", "not a whole .npz"),
        ("huge.pgm", b"P5 900000 900000 255\n", "claims 900000x900000 pixels"),
        ("cut.safetensors", model[:-9], "cut short"),
        ("huge.safetensors", struct.pack("<Q", 10**12) + b"{}", "not a polyad model"),
        ("foreign.safetensors", struct.pack("<Q", 2) + b"{}", "another program"),
        ("newer.safetensors", model.replace(b'format_version\\":3', b'format_version\\":9'), "upgrade polyad"),
    ]:
        (tmp_path / name).write_bytes(content)
        message = polyad("info", tmp_path / name, status=1).stderr
        assert name in message
        assert cause in message
    with pytest.raises(FileNotFoundError):
        pa.load(tmp_path / "absent")


@pytest.mark.parametrize("method", [["tucker", "--robust"], ["hosvd-l1"], ["cp", "--robust"]])
def test_decompose_writes_a_model_that_python_reads(tmp_path, method):
    truth = cp_tensor((30, 30, 30), 2)
    x, wild = damaged(truth, missing=0.1, outliers=0.03)
    np.save(tmp_path / "x.npy", x)
    outputs = ["-o", tmp_path / "model", "--outliers", tmp_path / "wild.npy"]
    polyad("decompose", tmp_path / "x.npy", "--method", *method, "--rank", 2, *outputs)
    assert error(pa.load(tmp_path / "model").to_tensor(), truth) < 1e-5
    assert_array_equal(np.load(tmp_path / "wild.npy"), wild)


def test_repair_gives_pythons_numbers(tmp_path):
    x = damaged(cp_tensor((15, 15, 15), 2), noise=0.01, missing=0.2, outliers=0.03)[0]
    np.save(tmp_path / "x.npy", x)
    polyad("repair", tmp_path / "x.npy", "-o", tmp_path / "y.npy", "--outliers", tmp_path / "wild.npy")
    expected = pa.repair(x)
    assert_array_equal(np.load(tmp_path / "y.npy"), expected.tensor)
    assert_array_equal(np.load(tmp_path / "wild.npy"), expected.outliers)


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_an_input_is_never_an_output_and_a_full_disk_keeps_the_earlier_file(tmp_path):
    import resource

    np.save(tmp_path / "x.npy", cp_tensor((20, 20, 20), 2))
    (tmp_path / "link.npy").symlink_to("x.npy")
    for output in ("x.npy", "link.npy"):
        assert "is an input" in polyad("repair", tmp_path / "x.npy", "-o", tmp_path / output, status=1).stderr
    (tmp_path / "y.npy").write_text("earlier")
    command = ["decompose", tmp_path / "x.npy", "--rank", 2, "--restored", tmp_path / "y.npy"]
    done = polyad(*command, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert "y.npy" in done.stderr
    assert (tmp_path / "y.npy").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.npy", "x.npy", "y.npy"]
