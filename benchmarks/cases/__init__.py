"""Every benchmark. A new area adds a module with its own ``CASES``."""

from . import recognition, robust, tucker

CASES = [*tucker.CASES, *robust.CASES, *recognition.CASES]
