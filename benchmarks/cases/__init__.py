"""Every benchmark. A new area adds a module with its own ``CASES``."""

from . import (
    classification,
    components,
    constrained,
    cp,
    events,
    files,
    gaps,
    linear,
    pictures,
    recognition,
    restore,
    robust,
    sparse,
    tucker,
)

AREAS = (
    tucker,
    robust,
    recognition,
    classification,
    linear,
    cp,
    constrained,
    components,
    events,
    restore,
    gaps,
    sparse,
    pictures,
    files,
)
CASES = [case for area in AREAS for case in area.CASES]
