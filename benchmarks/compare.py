"""Times each contender of each case in a process of its own, and prints one table."""

import argparse
import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from cases import CASES

# Repeats stop after this many seconds; the median counts.
PATIENCE = 3.0


def resident(field):
    """Bytes of memory, from Linux's account of this process; NaN elsewhere."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith(field):
                return 1024 * int(line.split()[1])
    return float("nan")


def timed(run, problem):
    start = time.perf_counter()
    result = run(problem)
    return time.perf_counter() - start, result


def measure(case, contender, path):
    run, score, also, _ = CASES[case].contenders[contender]
    problem = dict(np.load(path))
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
        first, result = timed(run, problem)
        peak = resident("VmHWM") - before
        # The first call also pays for compiling and warming up, so it counts only if it is too slow to repeat.
        times = []
        while first < 20 and sum(times) < PATIENCE and len(times) < 15:
            times.append(timed(run, problem)[0])
        scores = {"score": score(result, problem), "also": {name: own(result, problem) for name, own in also.items()}}
        return {"time": statistics.median(times or [first]), "memory": peak, **scores}


def compare(number, options, path):
    case = CASES[number]
    problem = case.make(options.data, Path(path).parent)
    np.savez(path, **problem)
    size = problem["x"].nbytes if "x" in problem else None
    del problem
    print(f"\n{case.name}\n  {'':34}{'time':>11}{'peak memory':>22}{case.measure:>14}{'ratio':>9}")
    # These two slow a current OpenBLAS, which the peers use.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    ours = None
    for name, (*_, slow) in case.contenders.items():
        if slow and options.quick:
            continue
        command = [sys.executable, __file__, "--worker", str(number), name, path]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            print(f"  {name:34}failed: {done.stderr.strip().splitlines()[-1:] or done.returncode}")
            continue
        row = json.loads(done.stdout.splitlines()[-1])
        ours = ours or row["time"]
        memory = f"{row['memory'] / 1e6:.0f} MB ({row['memory'] / size:.2f}×)" if size else ""
        print(
            f"  {name:34}{row['time']:>9.4f} s{memory:>22}{row['score']:>14.8g}{row['time'] / ours:>8.1f}×", flush=True
        )
        for label, value in row["also"].items():
            print(f"    {label:65}{value:>14.5g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name holds one of these")
    parser.add_argument("--data", type=Path, help="folder of the real data sets; without it those cases are skipped")
    parser.add_argument("--quick", action="store_true", help="leave out the peers that take minutes")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure(int(options.worker[0]), *options.worker[1:])))
        return
    print(f"{os.cpu_count()} cores. Memory is the peak beyond the input. Ratio is the time over polyad's.")
    for number, case in enumerate(CASES):
        if options.words and not any(word.lower() in case.name.lower() for word in options.words):
            continue
        if case.needs_data and not options.data:
            print(f"\n{case.name}\n  skipped: needs --data")
            continue
        with tempfile.TemporaryDirectory() as folder:
            compare(number, options, str(Path(folder, "problem.npz")))


if __name__ == "__main__":
    main()
