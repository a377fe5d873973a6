"""Times every feature on a tiny input, a usual one and one ten times larger, in both precisions, beside its peers."""

import argparse
import contextlib
import io
import os
import statistics
import tempfile
import time
import warnings
from pathlib import Path

# These two slow a current OpenBLAS, which the peers use.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

SIZES = {"tiny": 256, "usual": 2_000_000, "large": 20_000_000}


def seconds(call):
    """The median after a first call, unless that is slow. The pause lets the threads of the call before fall asleep."""
    time.sleep(0.12)
    times = []
    while sum(times) < (0.15 if len(times) > 3 else 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def cell(calls):
    """polyad's time and, in brackets, that of the fastest peer that takes the input, over it."""
    ours, peers = seconds(calls.pop("polyad")), []
    for call in calls.values():
        with contextlib.suppress(ValueError, TypeError), contextlib.redirect_stdout(io.StringIO()):
            peers.append(seconds(call))
    return f"{1e3 * ours:.3g} ms" + (f" ({min(peers) / ours:.1f}×)" if peers else "")


def main():
    from features import FEATURES, Size

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the features whose name holds one of these")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    columns = [(size, dtype) for size in options.sizes for dtype in ("float64", "float32")[: 1 + (size != "tiny")]]
    print("| |", " | ".join(map(", ".join, columns)), "|\n|" + "---|" * (len(columns) + 1))
    for name, feature in FEATURES.items():
        if not options.words or any(word in name for word in options.words):
            with tempfile.TemporaryDirectory() as folder:
                cells = [cell(feature(Size(SIZES[size], dtype, Path(folder)))) for size, dtype in columns]
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
