"""Monitoring: limits that hold for new samples, faults that are found, and the variables at fault."""

import json
import pickle

import matplotlib
import numpy as np
import pandas as pd
import polyad as pa
import pytest
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal

UNITS = np.array([1, 1e3, 1e-2, 10, 1e4, 1])


def batches(count, seed=0):
    """Runs of 16 to 20 rows, in mixed units, with two components and heavy tails. The last variable is constant."""
    rng, shared = np.random.default_rng(seed), np.random.default_rng(99)
    times, loadings = shared.standard_normal((20, 2)), shared.standard_normal((6, 2))
    x = np.einsum("ir,jr,kr->ijk", rng.standard_normal((count, 2)), times, loadings) + 0.3 * rng.standard_t(
        5, (count, 20, 6)
    )
    x[:, :, 5] = 0
    return [own[:rows] for own, rows in zip((x + 50) * UNITS, rng.integers(16, 21, count), strict=True)]


@pytest.mark.parametrize("method", ["cp", "tucker", "parafac2"])
def test_the_limits_hold_for_new_normal_samples(method):
    monitor = pa.monitor(batches(150), 2, method=method, level=0.9)
    checked = monitor.check(batches(1000, seed=1))
    limits = checked.limits
    for rate in (checked.alarm.mean(), np.mean(checked.t2 > limits.t2), np.mean(checked.q > limits.q)):
        assert 0.04 < rate < 0.16
    assert_array_equal(checked.alarm, checked.p_value <= 0.1)
    assert monitor.limits(0.99).score > limits.score


def test_a_small_fault_is_found_and_laid_on_its_variable(tmp_path):
    pa.monitor(batches(60)).save(tmp_path / "monitor.safetensors")
    monitor, new = pickle.loads(pickle.dumps(pa.load(tmp_path / "monitor.safetensors"))), batches(4, seed=1)
    assert monitor.model.rank == 2
    new[0][:, 2] += 0.6 * UNITS[2]
    new[1][::2, 3] += UNITS[3] * np.resize([2, -2], len(new[1][::2]))
    new[2][4, 5] += 0.1
    new[3][:] = np.nan
    checked = monitor.check(new)
    assert checked.to_pandas().alarm.tolist() == [True, True, True, False]
    assert checked.contributions[:3].argmax(axis=1).tolist() == [2, 3, 5]
    assert np.isnan([checked.score[3], checked.t2[3], checked.q[3], checked.p_value[3]]).all()
    matplotlib.use("Agg")
    assert_array_equal([bar.get_height() for bar in checked.plot(1).axes[3].patches], checked.contributions[1])


def test_t2_and_q_are_those_of_their_definitions():
    x, new = (pa.slices(batches(count, seed)).values[:, :16, :5] for count, seed in ((30, 0), (5, 1)))
    fit = pa.cp(x, 2, center=0, scale=2)
    checked = fit.monitor(x).check(new)
    offsets = fit.transform(new) - fit.factors[0].mean(axis=0)
    assert_allclose(checked.t2, np.sum(offsets @ np.linalg.inv(np.cov(fit.factors[0].T)) * offsets, axis=1), rtol=1e-6)
    residual = (new - fit.center[0]) / fit.scale[2] - np.einsum(
        "r,ir,jr,kr->ijk", fit.weights, checked.scores, *fit.factors[1:]
    )
    assert_allclose(checked.q_contributions, np.mean(residual**2, axis=1) / 5)
    assert_allclose(checked.contributions.sum(axis=1), checked.score)
    turned = pa.monitor(x.transpose(2, 0, 1), 2, mode=1, variables=0).check(new.transpose(2, 0, 1))
    assert_allclose(turned.contributions, checked.contributions, atol=0.05)


def test_a_table_of_samples_is_monitored_by_its_names():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.standard_normal((101, 2)) @ rng.standard_normal((2, 8)) + rng.normal(0, 0.1, (101, 8)),
        columns=[*"abcdefgh"],
    )
    table.loc[100, "c"] += 1.5
    found = pa.monitor(table[:100], 2).check(table.iloc[100:, ::-1]).to_pandas()
    assert found.loc[100, ["alarm", "variable"]].tolist() == [True, "c"]


def test_what_cannot_be_promised_is_refused_or_said():
    with pytest.raises(ValueError, match=r"level 0\.95 needs 19 normal samples, and there are 18"):
        pa.monitor(batches(18), 1)
    monitor = pa.monitor(batches(19), 1)
    with pytest.raises(ValueError, match="needs 99"):
        monitor.limits(0.99)
    with pytest.raises(ValueError, match=r"has shape \[1, 20, 5\], but \[1, 20, 6\]"):
        monitor.check(batches(1)[0][:, :5])
    with pytest.warns(pa.PolyadWarning, match="were not judged"):
        monitor.check(np.vstack(batches(2)))


def test_the_commands_monitor_folders_of_runs(tmp_path):
    new = batches(3, seed=1)
    new[1][:, 1] += UNITS[1]
    for folder, runs in (("normal", batches(40)), ("new", new)):
        (tmp_path / folder).mkdir()
        for number, run in enumerate(runs):
            pd.DataFrame(run, columns=[*"abcdef"]).to_csv(tmp_path / folder / f"={number}.csv", index=False)
    polyad("monitor", "normal", "--rank", 2, "-o", "m.safetensors", cwd=tmp_path)
    arguments = ["--json", "--contributions", "c.csv", "--report", "page.html"]
    rows = json.loads(polyad("apply", "m.safetensors", "new", *arguments, cwd=tmp_path).stdout)
    assert [rows[1][name] for name in ("sample", "alarm", "variable")] == ["=1", True, "b"]
    expected = pa.load(tmp_path / "m.safetensors").check(new)
    assert_allclose(pd.read_csv(tmp_path / "c.csv", index_col=0), expected.contributions, atol=1e-6)
    assert "Contributions" in (tmp_path / "page.html").read_text()
    assert "\n=" not in polyad("apply", "m.safetensors", "new", cwd=tmp_path).stdout
