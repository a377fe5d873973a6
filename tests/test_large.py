"""Tensors that are not in memory: streamed from files, and on a Dask cluster."""

import os
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import polyad as pa
import psutil
import pytest
import zarr
from command import peak_memory, polyad
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, tucker_tensor

TRUTH = tucker_tensor((70, 50, 44), (3, 4, 2))
NOISY = damaged(TRUTH, noise=0.1)[0]
SPOILED, WILD = damaged(TRUTH, missing=0.3, outliers=0.1)
SMALL = pa.Large("1M")
FITS = {
    "tucker": (NOISY, lambda x, **more: pa.tucker(x, (3, 4, 2), **more)),
    "glram": (NOISY, lambda x, **more: pa.tucker(x, (None, 4, 2), **more)),
    "one mode": (NOISY, lambda x, **more: pa.tucker(x, (None, 4, None), **more)),
    "hosvd": (NOISY, lambda x, **more: pa.hosvd(x, (3, 4, 2), **more)),
    "target error": (NOISY, lambda x, **more: pa.hosvd(x, error=0.11, **more)),
    "rank left out": (NOISY, pa.tucker),
    "long": (damaged(tucker_tensor((3000, 9, 8), (3, 3, 3)), noise=0.1)[0], lambda x, **more: pa.tucker(x, 3, **more)),
    "holes": (damaged(TRUTH, noise=0.1, missing=0.5)[0], lambda x, **more: pa.tucker(x, (3, 4, 2), **more)),
    "sparse": (damaged(TRUTH, noise=0.1, missing=0.9)[0], lambda x, **more: pa.tucker(x, (3, 4, 2), **more)),
    "robust": (SPOILED, lambda x, **more: pa.tucker(x, (3, 4, 2), robust=True, **more)),
    "svd_l1": (
        damaged(cp_tensor((500, 300), 4), missing=0.3, outliers=0.1)[0],
        lambda x, **more: pa.svd_l1(x, 4, **more),
    ),
    "cp": (damaged(cp_tensor((70, 50, 44), 3), noise=0.1)[0], lambda x, **more: pa.cp(x, 3, **more)),
    "poisson": (
        np.random.default_rng(0).poisson(3 * cp_tensor((50, 40, 30), 2, positive=True)).astype(float),
        lambda x, **more: pa.cp(x, 2, loss="poisson", smooth={0: 1e-3}, **more),
    ),
    "huber": (
        damaged(cp_tensor((50, 40, 30), 2), noise=0.05, outliers=0.05)[0],
        lambda x, **more: pa.cp(x, 2, loss="huber", **more),
    ),
    "non-negative": (NOISY**2, lambda x, **more: pa.tucker(x, 2, nonnegative=True, **more)),
    "robust cp": (
        damaged(cp_tensor((70, 50, 44), 2, positive=True), missing=0.3, outliers=0.05)[0].clip(0),
        lambda x, **more: pa.cp(x, 2, robust=True, nonnegative=True, **more),
    ),
}


def mapped(folder, x):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


def assert_alike(result, reference):
    assert result.rank == reference.rank
    assert_allclose(result.report.relative_error, reference.report.relative_error, rtol=1e-3)
    assert error(np.asarray(result.to_tensor()), reference.to_tensor()) < (
        1e-4 if reference.outliers is not None else 0.01
    )
    assert reference.outliers is None or np.mean(np.asarray(result.outliers) != reference.outliers) < 1e-4


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("name", FITS)
def test_a_streamed_fit_is_the_one_in_memory(tmp_path, name, order):
    x, fit = FITS[name]
    assert_alike(fit(mapped(tmp_path, np.asarray(x, order=order)), large=SMALL), fit(x))


@pytest.mark.parametrize("form", ["zarr", "slice", "dask", "big-endian integers", "tiny"])
def test_other_arrays_stream_and_results_go_back_to_disk(tmp_path, form):
    given = {
        "zarr": lambda: zarr.create_array(tmp_path / "x.zarr", data=SPOILED.astype("f4"), chunks=(30, 16, 44)),
        "slice": lambda: mapped(tmp_path, np.concatenate([SPOILED, SPOILED]))[70:],
        "dask": lambda: da.from_array(SPOILED, chunks=(35, 25, 30)),
        "big-endian integers": lambda: mapped(tmp_path, np.rint(np.where(WILD, SPOILED, TRUTH) * 1e6).astype(">i8")),
        "tiny": lambda: mapped(tmp_path, SPOILED * 1e-150),
    }[form]()
    result, unit = (
        pa.tucker(given, (3, 4, 2), robust=True, large=SMALL),
        {"tiny": 1e-150, "big-endian integers": 1e6}.get(form, 1),
    )
    out = zarr.create_array(tmp_path / "y.zarr", shape=TRUTH.shape, dtype="f8")
    assert error(result.to_tensor(out)[:] / unit, TRUTH) < 1e-4
    result.save(tmp_path / "model")
    assert_array_equal(pa.load(tmp_path / "model").flag(given), WILD)


class Counted:
    """An array that counts the entries that are read of it, and can fail."""

    chunks = None

    def __init__(self, x, limit=np.inf):
        self.x, self.shape, self.dtype, self.read, self.limit = x, x.shape, x.dtype, [], limit

    def __getitem__(self, where):
        self.read.append(self.x[where].size / self.x.size)
        if sum(self.read) > self.limit:
            raise OSError("the disk is gone")
        return self.x[where]


@pytest.mark.parametrize("shape", [(260, 256, 256), (12_000, 40, 36), (40, 36, 12_000)])
def test_tucker_reads_its_data_three_times(shape):
    x = damaged(tucker_tensor(shape, (5, 5, 5)), noise=0.02)[0].astype("f4")
    result = pa.tucker(counted := Counted(x), 5, large=pa.Large("24M"))
    assert sum(counted.read) < 3.001
    assert_allclose(result.report.relative_error, error(result.to_tensor().astype(float), x), rtol=1e-3)
    assert_allclose(result.report.relative_error, pa.tucker(x, 5).report.relative_error, rtol=1e-3)


@pytest.mark.parametrize("name", ["robust", "robust cp", "cp", "rank left out"])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_stopped_fit_resumes_from_its_checkpoint(tmp_path, name, share):
    (x, fit), large = FITS[name], pa.Large("4M", checkpoint=tmp_path / "fit")
    reference = fit(whole := Counted(x), large=large)
    with pytest.raises(OSError, match="the disk is gone"):
        fit(Counted(x, share * sum(whole.read)), large=large)
    with open(tmp_path / "fit", "ab") as file:
        file.write(b"torn")
    assert_alike(fit(rest := Counted(x), large=large), reference)
    assert sum(rest.read) < (1.25 - share) * sum(whole.read) + 2
    assert not (tmp_path / "fit").exists()


def test_a_checkpoint_of_another_fit_is_not_used_and_another_file_is_kept(tmp_path):
    large = pa.Large("4M", checkpoint=tmp_path / "fit")
    for x, rank in ((NOISY[::-1], 3), (NOISY, 2)):
        with pytest.raises(OSError, match="gone"):
            pa.cp(Counted(x, 4), rank, large=large)
        assert_alike(pa.tucker(NOISY, (3, 4, 2), large=large), pa.tucker(NOISY, (3, 4, 2)))
    (tmp_path / "fit").write_text("my notes")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        pa.tucker(NOISY, 3, large=large)
    assert (tmp_path / "fit").read_text() == "my notes"


@pytest.mark.parametrize("change", ["five slices", "two slices swapped"])
def test_a_checkpoint_is_not_used_once_the_data_has_changed(tmp_path, change):
    large, x = pa.Large("4M", checkpoint=tmp_path / "fit"), FITS["cp"][0].copy()
    pa.cp(whole := Counted(x), 3, large=large)
    with pytest.raises(OSError, match="gone"):
        pa.cp(Counted(x, sum(whole.read) - 1), 3, large=large)
    x[5:10] = -3 * x[5:10] if change == "five slices" else x[[6, 5, 7, 8, 9]]
    assert_array_equal(pa.cp(Counted(x), 3, large=large).to_tensor(), pa.cp(Counted(x), 3, large=large).to_tensor())


@pytest.mark.skipif(os.name == "nt", reason="a mapped file cannot be replaced")
def test_a_memory_map_is_fitted_even_if_its_file_was_replaced(tmp_path):
    held = mapped(tmp_path, np.asfortranarray(NOISY))
    np.save(tmp_path / "other.npy", -NOISY)
    os.replace(tmp_path / "other.npy", tmp_path / "x.npy")
    assert_alike(pa.tucker(held, (3, 4, 2), large=SMALL), pa.tucker(NOISY, (3, 4, 2)))


def test_bad_values_in_a_stream_are_named(tmp_path):
    x = NOISY.copy()
    x[60, 2, 3] = np.nan
    with pytest.raises(ValueError, match=r"\[60, 2, 3\] is missing"):
        pa.hosvd(mapped(tmp_path, x), 2, large=SMALL)
    x[61, 0, 1] = np.inf
    with pytest.raises(ValueError, match=r"\[61, 0, 1\] is infinite"):
        pa.tucker(mapped(tmp_path, x), 2, large=SMALL)


ROBUST = ["decompose", "x.npy", "--rank", "3,4,2", "--robust", "--memory", "1M", "-o", "model"]


def running(folder):
    """The command, once it is well into a fit that takes a while."""
    np.save(folder / "x.npy", np.asfortranarray(np.tile(SPOILED, (12, 1, 1))))
    arguments = [sys.executable, "-m", "polyad", *ROBUST, "--restored", "y.npy", "--outliers", "z.npy"]
    process = subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, text=True)
    while process.poll() is None and sum(own.stat().st_size for own in folder.glob("*.checkpoint")) < 1.2e6:
        time.sleep(0.005)
    return process


def test_the_command_is_killed_and_resumed(tmp_path):
    process = running(tmp_path)
    process.kill()
    assert process.wait() != 0
    assert "resuming" in polyad(*process.args[3:], cwd=tmp_path).stderr
    assert error(np.load(tmp_path / "y.npy")[:70], TRUTH) < 1e-4
    assert_array_equal(np.load(tmp_path / "z.npy")[-70:], WILD)
    assert sorted(own.name for own in tmp_path.iterdir()) == ["model", "x.npy", "y.npy", "z.npy"]


def test_a_file_that_is_cut_during_a_run_and_a_full_disk(tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "model").write_text("earlier")
    process = running(tmp_path)
    os.truncate(tmp_path / "x.npy", 10**6)
    assert "x.npy: is cut short" in process.communicate()[1]
    assert process.returncode == 1
    np.save(tmp_path / "x.npy", SPOILED)
    full = polyad(
        *ROBUST, cwd=tmp_path, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000,) * 2)
    )
    assert "too large" in full.stderr
    assert (tmp_path / "model").read_text() == "earlier"


def test_streaming_is_sized_within_the_limit_of_the_own_cgroup():
    own = Path("/proc/self/cgroup")
    groups = dict(line.split(":")[1:3] for line in own.read_text().splitlines()) if own.exists() else {}
    places = [
        f"/sys/fs/cgroup{groups.get('')}/memory.max",
        f"/sys/fs/cgroup/memory{groups.get('memory')}/memory.limit_in_bytes",
    ]
    limits = [text for place in map(Path, places) if place.exists() and (text := place.read_text().strip()).isdigit()]
    if not limits:
        pytest.skip("this process has no cgroup with a limit")
    assert 0 < pa._core.streaming_memory(2**62, None) <= int(limits[0]) / 2


def test_the_command_stays_within_its_memory(tmp_path):
    np.save(tmp_path / "x.npy", np.tile(NOISY.astype("f4"), (6, 6, 7)))
    arguments = ["decompose", tmp_path / "x.npy", "--rank", "4", "--memory", "32M", "--restored", tmp_path / "y.npy"]
    # A tiny fit pages in the same code, which is large in a development build.
    np.save(tmp_path / "tiny.npy", NOISY.astype("f4"))
    code = peak_memory("decompose", tmp_path / "tiny.npy", "--rank", "4", "--memory", "1M")
    assert peak_memory(*arguments) < code + 40e6 < (tmp_path / "x.npy").stat().st_size


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", ["tucker", "hosvd", "glram", "long", "holes", "robust", "cp", "robust cp"])
def test_a_fit_on_a_cluster_is_the_one_in_memory(client, name):
    x, fit = FITS[name]
    array = da.from_array(x, chunks=((1, 0, len(x) // 2 - 1, len(x) - len(x) // 2), 30, 27))
    result = fit(array)
    assert result.to_tensor().chunks == array.chunks
    assert_alike(result, fit(x))
    assert not any(client.run(lambda: len(sys.modules["polyad._cluster"]._KEPT)).values())


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_only_factors_travel(client, monkeypatch):
    from polyad._cluster import Cluster

    run, sent = Cluster.run, {}

    def counted(self, job, state):
        answers = run(self, job, state)
        sent[length] = sent.get(length, 0) + sum(len(job) + len(answer) for answer in answers)
        return answers

    monkeypatch.setattr(Cluster, "run", counted)
    for length in (2000, 8000):
        x = damaged(tucker_tensor((length, 40, 40), (4, 4, 4)), noise=0.1)[0]
        pa.tucker(da.from_array(x, chunks=(500, 40, 40)), 4)
    # For each index of the long mode, each of two workers: a sketch of 32, a power step as wide, and the factor of 4.
    assert sent[8000] - sent[2000] <= 1.01 * 6000 * 2 * 8 * (32 + 32 + 4)


def test_a_busy_worker_keeps_the_tasks_that_hold_its_state(client, monkeypatch):
    from polyad._cluster import Cluster

    run, answers, naps = Cluster.run, [], []

    def while_busy(self, job, state):
        if self.steps.get(state, 0) in (2, 3):
            busy = min(self.homes)
            naps.extend(client.submit(time.sleep, 0.5, workers=[busy], pure=False, priority=1) for _ in range(3))
            time.sleep(0.1)
        answers.append(run(self, job, state))
        return answers[-1]

    monkeypatch.setattr(Cluster, "run", while_busy)
    pa.tucker(da.from_array(SPOILED, chunks=(18, 50, 44)), (3, 4, 2), robust=True)
    assert naps
    assert None not in answers


def test_a_worker_is_killed_in_mid_fit(client):
    victims, x = [next(iter(client.run(os.getpid).values()))], da.from_array(SPOILED, chunks=(18, 50, 44))

    def kill(stage, done, _):
        if stage == "fitting" and done > 8 and victims:
            psutil.Process(victims.pop()).kill()

    with pa.progress(kill):
        result = pa.tucker(x, (3, 4, 2), robust=True)
    assert not victims
    assert error(result.to_tensor().compute(), TRUTH) < 1e-4
