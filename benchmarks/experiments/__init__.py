"""Every experiment. Each takes the data folder and a folder for figures, and yields a header and then rows."""

from . import classification, large, multifactor, newcomers, pictures

EXPERIMENTS = {
    "table-6.1": multifactor.missing_values,
    "table-6.2": multifactor.noise,
    "figure-6.3": multifactor.compression,
    "figure-6.4": multifactor.curves,
    "parts": multifactor.damage,
    "other-sets": multifactor.other_sets,
    "one-picture": newcomers.one_picture,
    "strangers": newcomers.strangers,
    "relighting": newcomers.relighting,
    "table-6.3": pictures.facade,
    "holes": pictures.holes,
    "clips": pictures.clips,
    "table-6.4": classification.yale_once,
    "table-6.5": classification.yale_repeated,
    "yale-pictures": classification.yale_pictures,
    "table-6.6": classification.ar_accuracy,
    "table-6.7": classification.yale_time,
    "table-6.8": classification.ar_time,
    "table-6.9": classification.caltech,
    "disk": large.from_disk,
    "dask": large.on_dask,
}
