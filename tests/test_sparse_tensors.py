"""Decompositions of sparse tensors, on grids just large enough to be fitted as lists and small enough to check."""

import pickle
import warnings

import numpy as np
import polyad as pa
import pytest
import scipy.sparse
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF, PCA

SHAPE = (70, 60, 40)


def planted(shape=SHAPE, rank=3, seed=0):
    """The means of a model of events, and its factors."""
    random = np.random.default_rng(seed)
    factors = [random.dirichlet(np.full(size, 0.2), rank).T for size in shape]
    return np.einsum("ir,jr,kr->ijk", *factors) / rank, factors


def listed(x, absent="zero"):
    cells = np.nonzero(x if absent == "zero" else ~np.isnan(x))
    return pa.Sparse(cells, x[cells], x.shape, absent)


def likeness(a, b):
    """The least congruence of matched components."""
    unit = [[factor / np.linalg.norm(factor, axis=0) for factor in own] for own in (a, b)]
    congruences = np.abs(np.prod([x.T @ y for x, y in zip(*unit, strict=True)], axis=0))
    return congruences[linear_sum_assignment(-congruences)].min()


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.fixture(scope="module")
def counts():
    return np.random.default_rng(1).poisson(10_000 * planted()[0]).astype(float)


@pytest.fixture(scope="module")
def ratings():
    random = np.random.default_rng(2)
    truth = np.einsum("ir,jr,kr->ijk", *(random.standard_normal((size, 2)) + 1 for size in (110, 100, 100)))
    return truth, np.where(
        random.random(truth.shape) < 0.02, truth + 0.05 * random.standard_normal(truth.shape), np.nan
    )


@pytest.mark.parametrize("method", [pa.cp, pa.tucker, pa.hosvd, pa.hosvd_l1])
@pytest.mark.parametrize("rank", [2, None])
def test_a_small_tensor_gives_the_answer_of_its_dense_form(method, rank):
    x = np.random.default_rng(0).poisson(2000 * planted((12, 10, 8))[0]).astype(float)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert np.array_equal(method(listed(x), rank).to_tensor(), method(x, rank).to_tensor())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nonnegative": True},
        {"loss": "poisson"},
        {"loss": "poisson", "simplex": [1], "smooth": {2: 0.01}},
        {"l1": {0: 0.5}, "ridge": 0.01},
    ],
    ids=str,
)
@pytest.mark.parametrize("has_holes", [False, True])
def test_cp_of_a_list_reaches_the_minimum_of_the_dense_form(counts, options, has_holes):
    x = counts.copy()
    if has_holes:
        x[::3, ::4, ::2] = np.nan
    fit = pa.cp(listed(x), 3, **options)
    model = fit.to_tensor()
    assert distance(pa.cp(x, 3, init=fit, **options).to_tensor(), model) < 5e-3
    assert likeness(fit.factors, planted()[1]) > 0.95
    assert fit.report.relative_error == pytest.approx(distance(model[~np.isnan(x)], x[~np.isnan(x)]), rel=1e-6)


@pytest.mark.parametrize("rank", [3, (3, None, 2), (4, 3, 40)], ids=str)
def test_tucker_and_hosvd_of_a_list_are_as_near_as_those_of_the_dense_form(counts, rank):
    for method in (pa.tucker, pa.hosvd):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fit, dense = method(listed(counts), rank), method(counts, rank)
        assert fit.report.relative_error == pytest.approx(distance(fit.to_tensor(), counts), rel=1e-6)
        assert fit.report.relative_error < 1.002 * dense.report.relative_error


def test_a_non_negative_tucker_of_a_list(counts):
    fit = pa.tucker(listed(counts), 3, nonnegative=True)
    assert min(part.min() for part in [fit.core, *fit.factors]) >= 0
    assert fit.report.relative_error < 1.02 * pa.tucker(counts, 3).report.relative_error


def test_ranks_are_chosen_among_absent_zeros(counts):
    x = listed(counts)
    assert (pa.cp(x).rank, pa.cp(x, loss="poisson").rank, pa.tucker(x).rank) == (3, 3, (3, 3, 3))


def test_scattered_noise_has_no_components():
    coords = np.random.default_rng(0).integers(0, 200, (5000, 3))
    with pytest.warns(pa.PolyadWarning, match="pure noise"):
        assert pa.cp(pa.Sparse(coords, np.arange(5000) % 3 + 1), loss="poisson").rank == 1


@pytest.mark.parametrize("method", [pa.cp, pa.tucker])
@pytest.mark.parametrize("robust", [False, True])
def test_absent_cells_that_are_missing_are_filled(ratings, method, robust):
    truth, x = ratings[0], ratings[1].copy()
    spikes = np.argwhere(~np.isnan(x))[::100] if robust else np.zeros((0, 3), int)
    x[tuple(spikes.T)] += 50
    fit = method(listed(x, "missing"), robust=robust)
    assert np.all(np.equal(fit.rank, 2))
    assert distance(fit.to_tensor(), truth) < 0.01
    if robust:
        assert set(map(tuple, fit.outliers.coords)) == set(map(tuple, spikes))


@pytest.mark.parametrize("options", [{"robust": True}, {"loss": "huber"}, {"loss": "poisson", "robust": True}], ids=str)
def test_a_burst_among_counts_does_not_capture_a_component(counts, options):
    x = counts.copy()
    x[3, 4, 5] += 3000
    fit = pa.cp(listed(x), 3, **options)
    assert likeness(fit.factors, planted()[1]) > 0.9
    assert fit.anomalies().coords[0].tolist() == [3, 4, 5]


def test_a_grid_with_more_cells_than_an_integer_counts():
    shape, random = (20_000,) * 5, np.random.default_rng(0)
    blocks = [
        np.array(np.meshgrid(*[random.choice(20_000, 3, False) for _ in shape])).reshape(5, -1).T for _ in range(2)
    ]
    coords, values = np.concatenate(blocks), np.repeat([2.0, 5.0], 3**5)
    x = pa.Sparse(coords, values, shape)
    for fit in (pa.cp(x, 2), pa.cp(x, 2, loss="poisson"), pa.tucker(x, 2)):
        assert np.allclose(fit.at(coords), values, rtol=1e-4)
        assert fit.report.relative_error < 1e-4
    for dense in (fit.to_tensor, x.to_dense):
        with pytest.raises(ValueError, match="does not fit in memory"):
            dense()
    with pytest.raises(ValueError, match="poisson"):
        pa.cp(pa.Sparse(coords, 1, shape), 2, loss="bernoulli")
    with pytest.raises(ValueError, match="robust cp"):
        pa.tucker(x, 2, robust=True)


@pytest.mark.parametrize("factor", [1e-150, 1e150])
def test_units_do_not_matter(counts, factor):
    for method in (pa.cp, pa.tucker):
        fit = method(listed(counts * factor), 3)
        assert distance(fit.to_tensor() / factor, method(listed(counts), 3).to_tensor()) < 1e-3


def test_no_entries_give_the_zero_model_and_single_precision_stays():
    x = pa.Sparse([], [], (100, 100, 100))
    for fit in (pa.cp(x, 2), pa.cp(x, loss="poisson"), pa.tucker(x, 2), pa.hosvd(x)):
        assert not fit.at([[1, 2, 3]]).any()
    assert pa.cp(pa.Sparse([[0, 1]], np.float32([2]), (900, 900)), 1).weights.dtype == np.float32


@pytest.mark.parametrize(("method", "options"), [(pa.cp, {}), (pa.cp, {"loss": "poisson"}), (pa.tucker, {})])
def test_sparse_samples_are_diagnosed_as_dense_ones(counts, method, options):
    fit = method(listed(counts), 3, **options)
    new = np.random.default_rng(5).poisson(10_000 * planted()[0]).astype(float)
    sparse, dense = fit.diagnose(listed(new), 1), fit.diagnose(new, 1)
    for name in ("scores", "residual", "leverage"):
        assert distance(getattr(sparse, name), getattr(dense, name)) < 1e-3


@pytest.mark.parametrize("method", [pa.cp, pa.tucker])
def test_samples_whose_absent_cells_are_missing(ratings, method):
    x = ratings[1].copy()
    fit = method(listed(x, "missing"), 2)
    x[7] = np.nan
    sparse, dense = fit.diagnose(listed(x, "missing")), fit.diagnose(x)
    assert np.allclose(sparse.scores, dense.scores, atol=1e-6, equal_nan=True)
    assert np.allclose(sparse.residual, dense.residual, atol=1e-5, equal_nan=True)


@pytest.mark.parametrize("form", [listed, np.asarray])
def test_bursts_and_silences_are_the_most_surprising_cells(counts, form):
    x, busiest = counts.copy(), np.unravel_index(counts.argmax(), SHAPE)
    x[busiest] = 0
    x[1, 1, 1] += 15
    found = pa.cp(listed(x), 3, loss="poisson").anomalies(form(x), count=3)
    assert set(map(tuple, found.coords[:2])) == {busiest, (1, 1, 1)}
    assert found["surprise"][1] > 2 * found["surprise"][2]


@pytest.mark.parametrize("loss", ["poisson", "squares"])
def test_a_slice_is_surprising_if_it_is_fitted_badly_or_has_unusual_scores(loss):
    random = np.random.default_rng(3)
    days = random.uniform(0.8, 1.2, (70, 3))
    days[20] *= [3, 1, 0.2]
    x = random.poisson(np.einsum("ir,jr,kr->ijk", 100 * days, *planted()[1][1:])).astype(float)
    x[50] = x[50, ::-1]
    found = pa.cp(listed(x), 3, loss=loss).anomalies(mode=0)
    assert set(found.coords[:2, 0]) == {20, 50}
    assert found["total"][0] == x[found.coords[0, 0]].sum()


def test_at_is_the_tensor_at_those_cells(counts):
    coords = np.random.default_rng(0).integers(0, 8, (50, 3))
    x = counts[:8, :8, :8] + 1
    for fit in (
        pa.cp(x, 2),
        pa.tucker(x, (2, None, 3)),
        pa.cp(x > 1, 1, loss="bernoulli"),
        pa.cp(x, 1, center=True, scale=True),
    ):
        assert np.allclose(fit.at(coords), fit.to_tensor()[tuple(coords.T)])
    with pytest.raises(ValueError, match="coordinate 8 of entry 1 in mode 2 is out of range"):
        fit.at([[0, 0, 0], [1, 1, 8]])


@pytest.mark.parametrize(
    ("coords", "message"),
    [
        ([[0, 1], [2, -1]], "coordinate -1 of entry 1 in mode 1 is negative"),
        ([[0.5, 1], [2, 1]], "coordinate 0.5 of entry 0 in mode 0 is not a whole number"),
        ([[0, 1], [np.nan, 1]], "NaN of entry 1 in mode 0 is not a whole number"),
        ([[0, 1], [3, 1]], "coordinate 3 of entry 1 in mode 0 is out of range"),
        ([[0, 1], [2**40, 1]], "entry 1 in mode 0 is out of range"),
        ([[0, 1], [0, 1]], r"entries 0 and 1 both have the coordinates \[0, 1\]"),
        ([[0, 1, 2], [0, 1, 2]], "entries × 2 modes"),
        ([[0, 1]], "1 rows of coords"),
    ],
)
def test_bad_coordinates_are_named(coords, message):
    with pytest.raises(ValueError, match=message):
        pa.Sparse(coords, [1, 2], (3, 3), absent="missing")


def test_repeated_coordinates_are_added_and_a_tensor_can_be_pickled():
    x = pickle.loads(pickle.dumps(pa.Sparse([[0, 1], [1, 0], [0, 1]], [1, 5, 2])))
    assert x.to_dense().tolist() == [[0, 3], [5, 0]]


def test_the_arrays_of_other_libraries(counts):
    import sparse

    wanted = pa.cp(listed(counts), 2).weights
    for x in (scipy.sparse.coo_array(counts), sparse.COO(counts), sparse.GCXS(counts)):
        assert np.array_equal(pa.cp(x, 2).weights, wanted)
    matrix = counts[0]
    for kind in (scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.lil_array, scipy.sparse.dia_array):
        assert np.array_equal(pa.hosvd(kind(matrix), 1).to_tensor(), pa.hosvd(matrix, 1).to_tensor())
    holes = np.where(counts[:9, :9, :9] > 0, np.nan, 1.0)
    assert np.allclose(pa.cp(sparse.COO.from_numpy(holes, fill_value=np.nan), 1).to_tensor(), 1)


@pytest.mark.parametrize("shape", [(900, 400), (400, 900), (4000, 60)])
def test_pca_and_nmf_of_a_sparse_matrix(shape):
    random = np.random.default_rng(0)
    dense = random.poisson(random.gamma(0.1, 1, (shape[0], 4)) @ random.gamma(0.1, 2, (4, shape[1]))).astype(float)
    x = scipy.sparse.csr_array(dense)
    ours, theirs = pa.PCA(4).fit(x), PCA(4, svd_solver="full").fit(dense)
    assert np.allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert np.allclose(np.abs(ours.transform(x)), np.abs(theirs.transform(dense)), atol=1e-3)
    assert pa.PCA(0.9).fit(x).n_components_ == pa.PCA(0.9).fit(dense).n_components_
    nmf = pa.NMF(4).fit(x)
    error = np.linalg.norm(nmf.inverse_transform(nmf.transform(x)) - dense)
    assert error < 1.001 * NMF(4, max_iter=1000).fit(x).reconstruction_err_
    assert nmf.report_.relative_error == pytest.approx(error / np.linalg.norm(dense))


def test_a_dask_frame_is_fitted_on_its_cluster(counts):
    import dask.dataframe
    import pandas as pd
    from distributed import Client

    # A row for each event, so that one cell's rows lie in several partitions.
    coords = np.random.default_rng(0).permutation(
        np.repeat(np.argwhere(counts), counts[counts > 0].astype(int), axis=0)
    )
    frame = dask.dataframe.from_pandas(pd.DataFrame(coords, columns=list("ijk")).assign(n=1), npartitions=3)
    x = pa.Sparse(frame[list("ijk")], frame["n"], SHAPE)
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None):
        with pytest.raises(ValueError, match='absent="zero"'):
            pa.cp(frame, 3)
        fit = pa.cp(x, 3, loss="poisson", restarts=1, tol=1e-5)
        other = pa.tucker(frame, 2, absent="zero", tol=1e-3)
    assert "_entries" not in vars(x)
    assert distance(fit.to_tensor(), pa.cp(listed(counts), 3, loss="poisson", restarts=1, tol=1e-5).to_tensor()) < 1e-6
    assert other.report.relative_error == pytest.approx(pa.tucker(counts, 2).report.relative_error, rel=0.01)
