"""Every experiment. Each takes the data folder and a folder for figures, and yields a header and then rows."""

from . import multifactor

EXPERIMENTS = {
    "table-6.1": multifactor.missing_values,
    "table-6.2": multifactor.noise,
    "figure-6.3": multifactor.compression,
    "figure-6.4": multifactor.curves,
    "parts": multifactor.parts,
    "other-sets": multifactor.other_sets,
}
