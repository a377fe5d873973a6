"""Progress on request."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from polyad import _core


class _Line:
    """One line of standard error, written over as the work goes on."""

    def __init__(self) -> None:
        self.stage, self.start, self.first, self.width = "", 0.0, 0, 0

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if stage != self.stage or done < self.first:
            self.stage, self.start, self.first = stage, time.monotonic(), done
        elapsed = time.monotonic() - self.start
        text = f"{stage}: step {done}, {elapsed:.0f} s" if total is None else f"{stage}: {done} of {total}"
        if total is not None and done > self.first:
            text += f", {elapsed * (total - done) / (done - self.first):.0f} s left"
        print(f"\r{text:{self.width}}", end="", file=sys.stderr, flush=True)
        self.width = len(text)


@contextmanager
def progress(watcher: Callable[[str, int, int | None], object] | None = None) -> Iterator[None]:
    """Show the progress of this thread's calls within a ``with`` block, on standard error.

    ``watcher(stage, done, total)`` is told instead, up to ten times a second. ``total`` is ``None`` if it is not known.
    What it raises stops the call.
    """
    line = _Line()
    before = _core.watch(watcher or line)
    try:
        yield
    finally:
        _core.watch(before)
        if line.width:
            print(file=sys.stderr)
