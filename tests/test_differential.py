"""Each seeded file is read as its writer reads it, or refused by name. With -s, the test prints the counts."""

import os
from collections import Counter

import numpy as np
import pandas as pd
import polyad as pa
import pytest
import writers
from numpy.testing import assert_allclose

FILES = int(os.environ.get("POLYAD_DIFFERENTIAL_FILES", "300"))


def assert_same_labels(modes, wanted):
    for (name, labels), (dim, index) in zip(modes, wanted, strict=True):
        assert name == dim
        assert list(pd.to_datetime(labels) if isinstance(index, pd.DatetimeIndex) else labels) == list(index)


def outcome(written):
    if written.refusal:
        with pytest.raises(ValueError, match="not supported") as refusal:
            pa.read(written.path, written.key)
        assert written.refusal in str(refusal.value)
        assert "damaged" not in str(refusal.value)
        return f"refused ({written.refusal})"
    data = pa.read(written.path, written.key)
    assert data.shape == written.values.shape
    assert_allclose(data.values, written.values.astype(np.float64), rtol=0, atol=written.tolerance)
    assert_same_labels(data.modes, written.modes)
    return "read"


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("library", ["h5py", "xarray", "tifffile", "pillow", "scipy"])
def test_a_file_is_read_as_its_writer_reads_it(tmp_path, library):
    counts, failures = Counter(), []
    for seed in range(FILES):
        written = getattr(writers, f"with_{library}")(tmp_path, np.random.default_rng(seed))
        try:
            counts[outcome(written)] += 1
        except (AssertionError, ValueError, pytest.fail.Exception) as error:
            failures.append(f"seed {seed}, {written.path.name}, key {written.key}, {written.options}: {error}")
    print(library, dict(counts))
    assert not failures, "\n".join(failures)


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("library", ["h5py", "xarray", "tifffile", "pillow", "scipy"])
def test_a_damaged_file_is_read_or_named_and_never_panics(tmp_path, library):
    for seed in range(FILES // 10):
        rng = np.random.default_rng(seed)
        written = getattr(writers, f"with_{library}")(tmp_path, rng)
        whole = np.fromfile(written.path, np.uint8)
        for _ in range(20):
            spoiled = whole.copy()
            # Most formats keep their sizes and offsets near the start.
            spoiled[rng.integers(0, min(len(whole), writers.pick(rng, 300, 2000, len(whole))))] ^= 1 << rng.integers(8)
            spoiled[: writers.pick(rng, None, None, None, rng.integers(len(whole)))].tofile(written.path)
            try:
                pa.read(written.path, written.key)
            except ValueError as error:
                assert written.path.name in str(error)  # noqa: PT017
