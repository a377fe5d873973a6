"""Every benchmark. A new area adds a module with its own ``CASES``."""

from . import cp, linear, recognition, restore, robust, sparse, tucker

CASES = [*tucker.CASES, *robust.CASES, *recognition.CASES, *linear.CASES, *cp.CASES, *restore.CASES, *sparse.CASES]
