"""Ranks that replicate, the factor match score, split halves, the study of ranks, influence, and their plots."""

import json

import matplotlib
import numpy as np
import pandas as pd
import polyad as pa
import pytest
import xarray as xr
from command import polyad
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, peaks
from scipy.optimize import linear_sum_assignment

matplotlib.use("Agg")


def contaminated():
    """Three components in all samples, and one more in sample 5 alone."""
    x = cp_tensor((24, 16, 14), 3)
    x[5] += 1.5 * cp_tensor((16, 14), 1, seed=7)
    return damaged(x, noise=0.03)[0]


def test_a_component_of_one_sample_predicts_but_is_not_taken():
    x = contaminated()
    fit = pa.cp(x)
    trials = fit.report.rank_choice.trials
    assert fit.rank == 3
    assert trials[3].held_out_error < 0.7 * trials[2].held_out_error
    assert trials[3].replication < 0.9 < trials[2].replication
    assert fit.influence(x).labels == pa.cp(x, 4).influence(x).labels == [5]
    assert pa.split_half(fit.influence(x).drop(x), 3).score > 0.999


def test_it_is_said_when_much_is_lost_with_components_that_do_not_replicate():
    x = cp_tensor((24, 16, 14), 2)
    x[5] += 6 * cp_tensor((16, 14), 1, seed=7)
    with pytest.warns(pa.PolyadWarning, match="rank 3 predicts far better"):
        assert pa.cp(damaged(x, noise=0.02)[0]).rank < 3


def test_few_samples_and_data_out_of_core_replicate_from_other_starts(tmp_path):
    x = damaged(cp_tensor((14, 15, 16), 3), noise=0.05)[0]
    for fit in (pa.cp(x[:5]), pa.cp(x, max_rank=4, large=pa.Large(checkpoint=tmp_path / "fit"))):
        assert fit.rank == 3
        assert fit.report.rank_choice.trials[2].replication > 0.99


def test_the_core_consistency_of_a_given_rank_is_that_of_its_definition():
    x = damaged(cp_tensor((12, 11, 10), 3), noise=0.3)[0]
    for rank in (2, 3):
        weights, factors = fit = pa.cp(x, rank)
        core = np.einsum("ijk,ai,bj,ck->abc", x, *(np.linalg.pinv(own * weights ** (1 / 3)) for own in factors))
        core[np.diag_indices(rank, 3)] -= 1
        assert fit.report.core_consistency == pytest.approx(1 - np.sum(core**2) / rank)


def test_the_factor_match_score_is_that_of_the_best_assignment():
    rng = np.random.default_rng(0)
    for ranks in ((7, 7), (3, 6), (6, 3)):
        a, b = ([rng.random((size, rank)) - 0.3 for size in (5, 6, 4)] for rank in ranks)
        units = [[own / np.linalg.norm(own, axis=0) for own in model] for model in (a, b)]
        congruences = np.prod([abs(own.T @ other) for own, other in zip(*units, strict=True)], axis=0)
        best = congruences[linear_sum_assignment(-congruences)].sum() / max(ranks)
        assert pa.factor_match(a, (None, b)) == pytest.approx(best)
    x = xr.DataArray(cp_tensor((6, 7, 8), 2), {"a": range(6), "b": list("pqrstuv"), "c": range(8)})
    assert pa.factor_match(pa.cp(x, 2), pa.cp(-3 * x[:4, ::-1], 2), skip="a") == pytest.approx(1)
    with pytest.raises(ValueError, match="mode 0 has 6 rows in one model and 4"):
        pa.factor_match(pa.cp(x, 2), pa.cp(x[:4], 2))
    with pytest.raises(ValueError, match="can be rotated"):
        pa.factor_match(pa.tucker(x, 2), pa.tucker(x, 2))


@pytest.mark.filterwarnings("ignore::polyad.PolyadWarning")
def test_split_halves_and_the_study_tell_the_right_rank():
    x = damaged(cp_tensor((12, 20, 14), 3), noise=0.1, missing=0.1)[0]
    split = pa.split_half(x, 3, mode=1)
    assert sorted(np.concatenate(split.halves)) == list(range(20))
    assert pa.factor_match(split.models[0], pa.cp(x[:, split.halves[0]], 3)) > 0.9999
    assert split.score == pa.factor_match(*split.models, skip=1) > 0.99
    study = pa.rank_study(x, [3, 4], restarts=3, mode=1)
    table = study.to_pandas().set_index(["rank", "restart"])
    assert table.split_half[3, 0] == split.score
    assert table.split_half[4, 0] < 0.9
    assert table.error[3, 0] == pytest.approx(pa.cp(x, 3).report.relative_error, rel=1e-4)
    assert table.similarity[3].min() > 0.99 > table.similarity[4].min()
    assert len(repr(study).splitlines()) == 3
    assert [len(own.plot().axes) for own in (study, split)] == [4, 6]
    pyplot.close("all")


def test_the_commands_name_outliers_leave_them_out_and_study_ranks(tmp_path):
    np.save(tmp_path / "x.npy", contaminated())
    arguments = ["decompose", "x.npy", "--method", "cp", "--rank", 3, "--split-half", "--json"]
    assert json.loads(polyad(*arguments, cwd=tmp_path).stdout)["outlying"] == ["5"]
    found = json.loads(polyad(*arguments, "--without-outlying", "-o", "m.safetensors", cwd=tmp_path).stdout)
    assert (found["left_out"], found["outlying"], found["shape"][0]) == (["5"], [], 23)
    assert found["split_half"]["score"] > 0.999
    polyad("apply", "m.safetensors", "x.npy", "-o", "scores.csv", cwd=tmp_path)
    scores = pd.read_csv(tmp_path / "scores.csv", index_col=0)
    assert scores.residual.idxmax() == 5
    assert_allclose(scores.filter(like="component").drop(5), pa.load(tmp_path / "m.safetensors").factors[0], atol=1e-4)
    polyad(
        "study",
        "x.npy",
        "--ranks",
        "2-4",
        "--exclude",
        5,
        "--restarts",
        2,
        "-o",
        "study.csv",
        "--report",
        "p.html",
        cwd=tmp_path,
    )
    assert len(pd.read_csv(tmp_path / "study.csv")) == 6
    assert "Rank 3 is the highest" in (tmp_path / "p.html").read_text()
    assert "has no sample 99" in polyad("study", "x.npy", "--exclude", 99, cwd=tmp_path, status=1).stderr


def test_a_plot_has_lines_along_ordered_modes_only():
    days = pd.date_range("2024-01-01", periods=40)
    coordinates = {"$site": ["$a", "b", "c"], "day": days, "nm": 300 + 5.0 * np.arange(10), "id": np.arange(50) ** 2}
    rng = np.random.default_rng(0)
    factors = [rng.random((3, 2)), *peaks((40, 10), 2), rng.random((50, 2))]
    x = xr.DataArray(damaged(np.einsum("ir,jr,kr,lr->ijkl", *factors), noise=0.01)[0], coordinates)
    fit = pa.cp(x, 2)
    figure = fit.plot()
    figure.canvas.draw()
    for component, (site, day, nm, code) in enumerate(np.reshape(figure.axes, (2, 4))):
        assert_array_equal([bar.get_height() for bar in site.patches], fit.factors[0][:, component])
        assert_array_equal(day.lines[1].get_xdata(), days)
        assert_array_equal(nm.lines[1].get_xydata().T, [x.nm, fit.factors[2][:, component]])
        assert [own.lines[1].get_linestyle() for own in (day, nm, code)] == ["-", "-", "None"]
    assert "Feb" in [label.get_text() for label in day.get_xticklabels()]
    assert fit.plot(ordered=["id"]).axes[3].lines[1].get_linestyle() == "-"
    maps = fit.plot_slice(x, 1, 7, modes=["day", "nm"])
    assert_array_equal(maps.axes[0].collections[0].get_array(), x[1, :, :, 7].T)
    assert [len(own.axes) for own in (maps, fit.plot_maps(["day", "nm"]), fit.influence(x, "id").plot())] == [6, 4, 1]
    pyplot.close("all")
