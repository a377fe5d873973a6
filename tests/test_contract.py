"""What holds for every method that fits an array. A new method joins by adding a line to METHODS."""

import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polyad as pa
import pytest
from problems import cp_tensor, damaged, error


@dataclass
class Method:
    name: str
    call: Callable
    order: int = 3
    holes: bool = True
    iterative: bool = True
    decomposition: bool = True
    rounding: float = 1e-7
    """How far two runs that differ only by rounding may end apart."""

    def __call__(self, x, rank=2, **options):
        return self.call(x, rank, **options) if self.decomposition else self.call(x, **options)

    def tensor(self, *arguments, **options):
        result = self(*arguments, **options)
        return result.to_tensor() if self.decomposition else result.tensor

    def shape(self):
        return (14, 12, 10) if self.order == 3 else (40, 30)

    def data(self):
        truth = cp_tensor(self.shape(), 2, positive=True) + 0.1
        return damaged(truth, noise=0.01, missing=0.2 * self.holes)[0]


def given(function, **fixed):
    return lambda *arguments, **options: function(*arguments, **fixed, **options)


METHODS = [
    Method("hosvd", pa.hosvd, holes=False, iterative=False),
    Method("hosvd-classical", given(pa.hosvd, variant="classical"), holes=False, iterative=False),
    Method("hosvd-randomized", given(pa.hosvd, variant="randomized"), holes=False, iterative=False),
    Method("tucker", pa.tucker),
    Method("tucker-robust", given(pa.tucker, robust=True), rounding=1e-5),
    Method("svd_l1", pa.svd_l1, order=2, rounding=1e-5),
    Method("hosvd_l1", pa.hosvd_l1, rounding=1e-3),
    Method("cp", pa.cp),
    Method("cp-nonnegative", given(pa.cp, nonnegative=True)),
    Method("cp-robust", given(pa.cp, robust=True), rounding=1e-4),
    Method("cp-huber", given(pa.cp, loss="huber"), rounding=1e-3),
    Method("cp-scaled", given(pa.cp, scale=-1)),
    Method("complete", pa.complete, decomposition=False),
    Method("repair", pa.repair, decomposition=False, iterative=False, rounding=1e-3),
]


def over(condition=lambda _: True):
    return pytest.mark.parametrize("method", [m for m in METHODS if condition(m)], ids=lambda m: m.name)


@over(lambda m: m.holes)
def test_every_way_to_mark_holes_gives_the_same_bits(method):
    x = method.data()
    seen = ~np.isnan(x)
    expected = method.tensor(x)
    for filler in (-999.0, np.inf):
        filled = np.where(seen, x, filler)
        np.testing.assert_array_equal(method.tensor(filled, mask=seen), expected)
        np.testing.assert_array_equal(method.tensor(filled, mask=seen.astype(float)), expected)
        np.testing.assert_array_equal(method.tensor(filled, mask=np.uint8(254 * seen).view(bool)), expected)
        np.testing.assert_array_equal(method.tensor(np.ma.array(filled, mask=~seen)), expected)


@over(lambda m: not m.holes)
def test_a_method_without_holes_names_the_first_and_the_way_out(method):
    x = method.data()
    x[3, 4, 5] = x[9, 0, 0] = np.nan
    for holed in (x, np.asfortranarray(x), np.ma.masked_invalid(x)):
        with pytest.raises(ValueError, match=r"\[3, 4, 5\].*use tucker"):
            method(holed)


@over()
def test_unusable_input_is_named(method):
    x = method.data()
    x[(2,) * method.order] = -np.inf
    with pytest.raises(ValueError, match=r"index \[2, 2.*infinite"):
        method(x)
    with pytest.raises(ValueError, match=r"empty.*\[0, 4"):
        method(np.zeros((0, 4, 4)[: method.order]))
    with pytest.raises(ValueError, match="nothing is observed"):
        method(np.full(method.shape(), np.nan))
    with pytest.raises(ValueError, match="real numbers"):
        method(np.ones(method.shape(), complex))
    with pytest.raises(ValueError, match="real numbers"):
        method(np.full(method.shape(), "a"))
    if method.holes:
        with pytest.raises(ValueError, match=r"mask has shape \(3, 3\).*shape \(\d+, \d+"):
            method(method.data(), mask=np.ones((3, 3), bool))


@over(lambda m: m.decomposition)
@pytest.mark.parametrize("rank", [0, -1, 1.5, "2", [2] * 5])
def test_an_unusable_rank_is_refused(method, rank):
    with pytest.raises((ValueError, TypeError), match="rank"):
        method(method.data(), rank)


@over()
@pytest.mark.parametrize("unit", [255, 1e-9, 1e-150, 1e150])
def test_units_do_not_matter(method, unit):
    x = method.data()
    assert error(method.tensor(x * unit) / unit, method.tensor(x)) < method.rounding


@over()
def test_zeros_give_the_zero_model_and_a_constant_is_exact(method):
    x = np.where(np.isnan(method.data()), np.nan, 0.0)
    result = method(x)
    assert not np.any(result.to_tensor() if method.decomposition else result.tensor)
    assert result.report.relative_error == 0
    assert result.report.converged
    for rank in (1, 2):
        np.testing.assert_allclose(method.tensor(x + 7, rank), 7, rtol=1e-5)


@over(lambda m: m.order == 3)
def test_a_mode_of_size_one_is_as_if_squeezed(method):
    x = method.data()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "rank 2 of mode 1")
        assert error(method.tensor(x[:, None])[:, 0], method.tensor(x)) < max(method.rounding, 1e-4)


@over(lambda m: m.holes)
def test_a_slice_with_nothing_observed_is_nan_and_named(method):
    x = method.data()
    x[:, 3] = np.nan
    with pytest.warns(pa.PolyadWarning, match="slice 3 of mode 1"):
        tensor = method.tensor(x)
    assert np.isnan(tensor[:, 3]).all()
    rest = np.delete(tensor, 3, axis=1)
    assert error(rest, np.delete(cp_tensor(method.shape(), 2, positive=True) + 0.1, 3, axis=1)) < 0.05


@over(lambda m: m.decomposition)
def test_a_rank_above_the_size_stays_exact(method):
    x = np.random.default_rng(0).random((3, 4, 5)[: method.order])
    if method.name.startswith("cp"):
        result = method(x, 14)
        assert result.rank == 14
    else:
        with pytest.warns(pa.PolyadWarning, match="clamped"):
            result = method(x, 14)
    assert error(result.to_tensor(), x) < (1e-3 if method.name.startswith("cp") else 1e-6)


@over(lambda m: m.decomposition)
@pytest.mark.parametrize("noise", [0.1, 1e-6, 1e-11])
def test_the_reported_error_is_the_real_one(method, noise):
    x = damaged(cp_tensor(method.shape(), 2, positive=True) + 0.5, noise=noise, missing=0.2 * method.holes)[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pa.PolyadWarning)
        result = method(x, 3)
    seen = ~np.isnan(x)
    assert result.report.relative_error == pytest.approx(error(result.to_tensor()[seen], x[seen]), rel=1e-4, abs=1e-15)


@over(lambda m: m.iterative)
def test_the_cap_on_iterations_is_a_warning(method):
    with pytest.warns(pa.ConvergenceWarning, match="cap of 1 "):
        result = method(method.data(), max_iter=1)
    assert not result.report.converged


@over()
def test_dtype_and_layout_do_not_matter_and_the_input_is_untouched(method):
    x = np.round(np.nan_to_num(method.data(), nan=0.5) * 100)
    options = {"mask": ~np.isnan(method.data())} if method.holes else {}
    expected = method.tensor(x, **options)
    read_only = x.copy()
    read_only.flags.writeable = False
    strided = np.repeat(x, 2, axis=-1)[..., ::2]
    flipped = np.flip(np.flip(x).copy())
    for form in (x.astype(np.uint8), x.astype(">f8"), np.asfortranarray(x), strided, flipped, read_only, x.tolist()):
        before = np.array(form)
        assert error(method.tensor(form, **options), expected) < method.rounding
        np.testing.assert_array_equal(form, before)
    single = method.tensor(x.astype(np.float32), **options)
    assert single.dtype == np.float32
    assert error(single, expected) < max(2e-3, 10 * method.rounding)


@over()
def test_results_repeat_and_do_not_depend_on_the_threads(method):
    shape = (60, 50, 45) if method.order == 3 else (400, 350)
    x = damaged(cp_tensor(shape, 2, positive=True) + 0.5, noise=0.01, missing=0.2 * method.holes)[0]
    first = method.tensor(x)
    np.testing.assert_array_equal(method.tensor(x), first)
    try:
        pa.set_threads(3)
        assert error(method.tensor(x), first) < method.rounding
    finally:
        pa.set_threads(None)


@over(lambda m: m.decomposition)
def test_a_model_survives_saving_and_pickling(method, tmp_path):
    for dtype in (np.float64, np.float32):
        result = method(method.data().astype(dtype))
        result.save(tmp_path / "model.safetensors")
        for copy in (pa.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(result))):
            assert type(copy) is type(result)
            assert copy.report == result.report
            np.testing.assert_array_equal(copy.to_tensor(), result.to_tensor())
            np.testing.assert_array_equal(copy.outliers, result.outliers)


@over(lambda m: m.decomposition)
def test_a_rank_left_out_is_chosen_and_reported(method):
    shape = (20, 20, 20) if method.order == 3 else (60, 50)
    truth = cp_tensor(shape, 3, positive=method.name == "cp-nonnegative")
    result = method(damaged(truth, noise=0.01, missing=0.2 * method.holes)[0], None)
    assert set(np.ravel(result.rank)) == set(result.report.rank_choice["rank"]) == {3}


@over()
def test_odd_little_shapes_never_crash(method):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = rng.integers(1, 6, 2 if method.order == 2 else rng.integers(1, 5))
        x = rng.choice([0.0, 1.0, -3.0, 1e6, rng.random()], shape).astype(rng.choice([np.float32, np.float64]))
        if method.holes:
            x[rng.random(shape) < rng.choice([0, 0.5])] = np.nan
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pa.PolyadWarning)
            try:
                tensor = method.tensor(x, rng.choice([None, 1, 2, 7]))
            except ValueError as refusal:
                if not any(cause in str(refusal) for cause in ("nothing is observed", "no second mode", "too few")):
                    raise
                continue
        assert np.isfinite(tensor[~np.isnan(x)]).all()


def run_python(code, **options):
    return subprocess.Popen([sys.executable, "-c", "import numpy as np, polyad as pa\n" + code], text=True, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's account of memory")
@pytest.mark.parametrize("shape", [(512, 3, 3, 512), (1000, 400, 5), (10, 8, 32256), (100000, 25)])
def test_memory_is_of_the_order_of_the_input(shape):
    code = f"""
import resource, warnings
warnings.simplefilter("ignore")
x = np.random.default_rng(0).random({shape})
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
pa.hosvd(x, 3), pa.hosvd(x, 3, variant="classical"), pa.tucker(x, 3, max_iter=2), pa.cp(x, 2, variant="als", max_iter=2)
x.flat[::7] = np.nan
pa.tucker(x, 3, max_iter=2), pa.tucker(x, 3, robust=True, max_iter=2), pa.cp(x, 2, variant="als", max_iter=2)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / x.nbytes)
"""
    assert float(run_python(code, stdout=subprocess.PIPE).communicate()[0]) < 8


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize("call", ["pa.cp(x, 40, tol=0, max_iter=10**9)", "pa.complete(x, tol=0, max_iter=10**9)"])
def test_ctrl_c_ends_a_fit_that_would_not_end(call):
    code = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.random.default_rng(0).random((80, 80, 80)); x.flat[::7] = np.nan
try:
    print(flush=True)
    {call}
except KeyboardInterrupt:
    print("interrupted")
"""
    process = run_python(code, stdout=subprocess.PIPE)
    try:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "interrupted\n"
    finally:
        process.kill()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_fit():
    code = """
import os
x = np.random.default_rng(0).random((80, 80, 80))
expected = pa.hosvd(x, 3).report.relative_error
if os.fork() == 0:
    os._exit(pa.hosvd(x, 3).report.relative_error != expected)
raise SystemExit(os.wait()[1])
"""
    assert run_python(code).wait(timeout=60) == 0
