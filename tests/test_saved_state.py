"""A loaded model behaves as the saved one did, a damaged one is refused, and outputs respect what was there."""

import datetime
import json
import os
import signal
import struct
import subprocess
import sys
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from command import polyad
from numpy.testing import assert_array_equal

RNG = np.random.default_rng(0)
CLASSES = np.arange(30) % 3
X = pd.DataFrame(5 * RNG.random((3, 6))[CLASSES] + 0.1 * RNG.random((30, 6)), columns=list("uvwxyz")).astype("f4")
DAYS = pd.date_range("2024-03-30", periods=3)
LABELS = {
    "datetime64": DAYS.to_numpy(),
    "nanoseconds": np.array([1, 2, 3], "M8[ns]"),
    "durations": np.array([-1, 2, 3], "m8[h]"),
    "dates": DAYS.date,
    "zoned": DAYS.tz_localize("Europe/Berlin").to_numpy(),
    "periods": DAYS.to_period().to_numpy(),
    "intervals": pd.interval_range(0, 3).to_numpy(),
    "times": np.array([datetime.time(9, 0, 0, k) for k in range(3)]),
    "decimals": np.array([Decimal(k) / 10 for k in range(3)]),
    "bytes": np.array([b"\xff", b"\\xff", "é".encode()]),
    "bytes objects": np.array([b"\xff", b"\\xff", b"a\0"], object),
    "int8": np.array([1, 2, 3], "i1"),
    "above 2**53": 2**53 + np.arange(3),
    "across 2**63": np.array([1, 2**63, 2**63 + 1], "u8"),
    "above 2**64": np.array([-1, 2**70, 2**70 + 1]),
}
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs owners, links and signals")


def reloaded(model, folder):
    model.save(folder / "model")
    return pa.load(folder / "model")


@pytest.mark.filterwarnings("ignore::polyad.PolyadWarning")
@pytest.mark.parametrize("kind", [pa.PCA, pa.LDA, pa.NMF, pa.ICA, pa.LPP, pa.KSVD])
def test_a_loaded_transformer_has_its_names_and_its_precision(tmp_path, kind):
    model = kind(2).fit(X, CLASSES)
    loaded = reloaded(reloaded(model, tmp_path), tmp_path)
    for name in (name for name in vars(model) if name.endswith("_") and name != "report_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    assert_array_equal(loaded.transform(X), model.transform(X), strict=True)
    with pytest.raises(ValueError, match="feature names"):
        loaded.transform(X[X.columns[::-1]])


@pytest.mark.parametrize("kind", [pa.LDA, pa.Nearest])
@pytest.mark.parametrize("name", LABELS)
def test_labels_keep_their_type_and_stay_distinct(tmp_path, kind, name):
    y = LABELS[name][CLASSES]
    loaded = reloaded(kind().fit(X, y), tmp_path)
    assert_array_equal(loaded.predict(X), y, strict=True)
    assert [type(label) for label in loaded.predict(X)] == [type(label) for label in y]
    if kind is pa.Nearest:
        (factor,) = json.loads(loaded._model.describe())["factors"]
        assert len(set(factor["levels"])) == 3


def test_large_whole_numbers_stay_distinct_in_a_list_a_mode_and_a_file(tmp_path):
    y = [[-1, 2**63, 2**63 + 1][own] for own in CLASSES]
    assert pa.LDA().fit(X, y).predict(X).tolist() == y
    model = reloaded(pa.tucker(X.set_axis(2**63 + np.arange(30, dtype="u8")), 2), tmp_path)
    assert len(set(model.modes[0][1])) == 30
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", 2**53 + CLASSES)
    polyad("fit", "x.npy", "--labels", "y.npy", "--method", "lda", "-o", "model", cwd=tmp_path)
    assert_array_equal(pa.load(tmp_path / "model").predict(X.values), 2**53 + CLASSES)


@pytest.mark.parametrize("columns", [["class"], [7, "day"]])
def test_a_loaded_model_answers_with_a_frame_if_y_was_one(tmp_path, columns):
    y = pd.DataFrame(dict(zip(columns, [np.array(["a", "b", "c"])[CLASSES], DAYS[CLASSES]], strict=False)))
    loaded = reloaded(pa.Nearest().fit(X, y), tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(X), y)
    assert loaded.score(X, y[columns[::-1]]) == 1


@pytest.mark.parametrize("hole", [np.nan, None, pd.NA, pd.NaT])
@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda y: pd.DataFrame({"who": y}, dtype="category")])
def test_a_missing_label_is_named_and_is_no_class(hole, form):
    y = list("abc" * 10)
    y[7] = hole
    for call in (pa.Nearest().fit, pa.LPP().fit, pa.evaluate, pa.Nearest().fit(X, list("abc" * 10)).score):
        with pytest.raises(ValueError, match=r"missing.*row 7"):
            call(X, form(y))


def test_every_flipped_bit_is_refused(tmp_path):
    pa.LDA().fit(X, CLASSES).save(tmp_path / "model")
    whole = (tmp_path / "model").read_bytes()
    for position in range(len(whole)):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << position % 8
        (tmp_path / "flipped").write_bytes(flipped)
        with pytest.raises(ValueError, match="flipped: is damaged" if position > len(whole) - 200 else "flipped"):
            pa.load(tmp_path / "flipped")


def test_labels_may_be_longer_than_a_header_can_be(tmp_path):
    labels = [f"{k:0>25000}" for k in range(4100)]
    model = pa.hosvd(pd.DataFrame(RNG.random((len(labels), 2)), labels), 1)
    assert reloaded(model, tmp_path).modes[0][1] == labels
    with open(tmp_path / "model", "rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    assert json.loads(header["__metadata__"]["polyad"])["method"]["name"] == "hosvd"
    assert (tmp_path / "model").stat().st_size > 100e6


def test_a_read_only_output_is_refused(tmp_path):
    (tmp_path / "x.npy").write_text("earlier")
    (tmp_path / "x.npy").chmod(0o444)
    with pytest.raises(OSError, match=r"read-only|denied"):
        pa.write(tmp_path / "x.npy", X)
    assert (tmp_path / "x.npy").read_text() == "earlier"


@on_posix
def test_a_dangling_link_is_followed(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "latest.npy").symlink_to("runs/7.npy")
    pa.write(tmp_path / "latest.npy", X)
    assert (tmp_path / "latest.npy").is_symlink()
    assert_array_equal(np.load(tmp_path / "runs/7.npy"), X)


@on_posix
def test_a_file_keeps_its_owner_and_its_mode(tmp_path):
    path = tmp_path / "x.npy"
    path.touch()
    path.chmod(0o640)
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), max([os.getgid(), *os.getgroups()]))
    os.chown(path, *owner)
    pa.write(path, X)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (*owner, 0o640)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the open output in /proc")
@pytest.mark.parametrize("caller", ["python", "command"])
def test_sigterm_during_a_write_leaves_nothing(tmp_path, caller):
    np.save(tmp_path / "x.npy", RNG.random((200, 100, 100)))
    out = tmp_path.resolve() / "out"
    out.mkdir()
    arguments = {
        "python": ["-c", "import polyad as pa; pa.write('out/y.csv', pa.read('x.npy'))"],
        "command": ["-m", "polyad", "decompose", "x.npy", "--method=hosvd", "--rank=1", "--restored=out/y.csv"],
    }
    process = subprocess.Popen([sys.executable, *arguments[caller]], cwd=tmp_path)
    handles = f"/proc/{process.pid}/fd"
    while not any(os.path.realpath(f"{handles}/{own}").startswith(f"{out}/") for own in os.listdir(handles)):
        assert process.poll() is None
        time.sleep(0.01)
    process.terminate()
    assert process.wait() in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert not list(out.iterdir())
