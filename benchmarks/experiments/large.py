"""Tensors that are not in memory."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polyad as pa
from harness import damage, expand, relative_error

# A parent of its own reports on the command, since a child's peak begins at its parent's. This needs Linux.
WATCH = """import os, resource, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
read = open(f"/proc/{child.pid}/io").read().split()[1]
child.wait()
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, read, file=sys.stderr)"""


def planted(shape, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal([rank] * len(shape)), [rng.standard_normal((size, rank)) for size in shape], rng


def from_disk(*_):
    """Tucker at rank 10 of a float32 file of 8 GB with 10% noise, by the command with `--memory 512M`."""
    yield ["Shape", "Time", "Peak memory", "Reads of the file", "Error", "Error in memory"]
    for shape in ((1260, 1260, 1260), (200_000, 100, 100)):
        with tempfile.TemporaryDirectory() as folder:
            (core, factors, rng), path, step = planted(shape, 10), Path(folder, "x.npy"), shape[0] // 100
            x = np.lib.format.open_memmap(path, "w+", np.float32, shape)
            rest = expand(core, [np.eye(10), *factors[1:]]).reshape(10, -1).astype(np.float32)
            noise = 0.1 * 10**1.5 * rng.standard_normal((step + 1) * len(rest.T), np.float32)
            for start in range(0, shape[0], step):
                part, skip = factors[0][start : start + step].astype(np.float32) @ rest, rng.integers(len(rest.T))
                x[start : start + step] = (part.ravel() + noise[skip : skip + part.size]).reshape(-1, *shape[1:])
            command = [
                sys.executable,
                "-m",
                "polyad",
                "decompose",
                path,
                "--rank",
                "10",
                "--memory",
                "512M",
                "--json",
                "-q",
            ]
            x.flush()
            start = time.perf_counter()
            done = subprocess.run([sys.executable, "-c", WATCH, *command], capture_output=True, text=True, check=True)
            taken, (peak, read) = time.perf_counter() - start, map(int, done.stderr.split()[-2:])
            errors = json.loads(done.stdout)["relative_error"], pa.tucker(np.asarray(x), 10).report.relative_error
            sizes = " × ".join(map(str, shape))
            yield [
                sizes,
                f"{taken:.0f} s",
                f"{peak / 1e6:.0f} MB",
                f"{read / x.nbytes:.2f}",
                *(f"{own:.6f}" for own in errors),
            ]


def dask_hosvd(x, rank):
    """The sequential HOSVD: a randomized SVD of the long mode, which leaves little for the others."""
    import dask.array as da

    rows = x.reshape(len(x), -1)
    basis = da.linalg.svd_compressed(rows, rank, n_power_iter=1, seed=0)[0].compute()
    core, factors = (basis.T @ rows).compute().reshape(rank, *x.shape[1:]), [basis]
    for mode in range(1, x.ndim):
        factors.append(
            np.linalg.svd(np.moveaxis(core, mode, 0).reshape(x.shape[mode], -1), full_matrices=False)[0][:, :rank]
        )
        core = np.moveaxis(np.tensordot(factors[-1].T, core, (1, mode)), 0, mode)
    return core, factors


def on_dask(*_):
    """Two workers of one thread, with the array already on them. Bytes are those of the loopback device, on Linux."""
    import dask.array as da
    from distributed import Client, wait

    def traffic():
        return int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])

    def measured(fit):
        fit()
        before, start = traffic(), time.perf_counter()
        result = fit()
        return time.perf_counter() - start, (traffic() - before) / 1e6, result

    yield ["Case", "Time", "MB between processes", "Error against the truth"]
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        for length, spoiled in ((2500, False), (10_000, False), (1000, True)):
            core, factors, rng = planted((length, 100, 100), 10)
            truth = expand(core, factors)
            x = damage(truth, rng, missing=0.3, outliers=0.1) if spoiled else damage(truth, rng, noise=0.1)
            chunks = client.scatter(np.split(x, length // 250))
            wait(array := da.concatenate([da.from_delayed(own, (250, 100, 100), float) for own in chunks]).persist())
            del chunks
            fits = {
                "`tucker`": lambda x=array: pa.tucker(x, 10),
                "`dask.array.linalg`": lambda x=array: dask_hosvd(x, 10),
            }
            for name, fit in (
                {"robust `tucker`": lambda x=array: pa.tucker(x, 10, robust=True)} if spoiled else fits
            ).items():
                taken, sent, result = measured(fit)
                yield [
                    f"{length} × 100 × 100, {name}",
                    f"{taken:.2f} s",
                    f"{sent:.1f}",
                    f"{relative_error(expand(*result), truth):.2e}",
                ]
