"""Inpainting, and the measures of pictures."""

import json

import numpy as np
import polyad as pa
import pytest
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from skimage.restoration import inpaint_biharmonic

RNG = np.random.default_rng(0)
DOWN, ACROSS = np.indices((72, 88))
# Soft shading, a disc with a sharp edge, and stripes.
GREY = 0.5 + gaussian_filter(RNG.standard_normal(DOWN.shape), 6) + 0.2 * (np.hypot(DOWN - 30, ACROSS - 30) < 18)
GREY += 0.1 * np.sin(ACROSS * 0.9 + DOWN * 0.4) * (ACROSS > 50)
PICTURE = np.uint8(np.clip(GREY[..., None] * [255, 210, 160] + [0, 0, 30], 0, 255))
HOLES = {
    "values": RNG.random(PICTURE.shape) < 0.7,
    "pixels": RNG.random(DOWN.shape) < 0.5,
    "scratches": ((DOWN + 2 * ACROSS) % 41 < 4) | (DOWN == 40) | (ACROSS == 0),
    "blocks": (DOWN % 36 > 23) & (ACROSS % 44 > 25) & (ACROSS % 44 < 38),
}


def holed(missing, picture=PICTURE):
    return np.where(np.atleast_3d(missing), 0, picture)


@pytest.mark.parametrize("kind", HOLES)
def test_it_beats_biharmonic_and_keeps_sound_values(kind):
    missing = np.broadcast_to(np.atleast_3d(HOLES[kind]), PICTURE.shape)
    filled = pa.inpaint(holed(missing), HOLES[kind])
    peer = np.dstack([inpaint_biharmonic(PICTURE[..., k] / 255, missing[..., k].copy()) for k in range(3)])
    assert filled.dtype == np.uint8
    assert_array_equal(filled[~missing], PICTURE[~missing])
    assert pa.psnr(PICTURE, filled) > pa.psnr(PICTURE, 255 * peer) + 1


@pytest.mark.parametrize(
    "method", ["smooth", "l1", "halrtc", "lrtc", "silrtc", "silrtc_exact", "falrtc", "falrtc_exact"]
)
def test_every_method_fills_even_a_whole_row(method):
    missing = (RNG.random(PICTURE.shape) < 0.3) | (DOWN == 60)[..., None]
    assert pa.psnr(PICTURE, pa.inpaint(holed(missing), missing, method=method)) > 29


def test_a_hole_is_one_however_it_is_marked_and_units_do_not_matter():
    missing, x = HOLES["values"], PICTURE.astype(float)
    filled = pa.inpaint(np.where(missing, np.nan, x))
    assert_array_equal(pa.inpaint(np.where(missing, -999, x), 255 * missing), filled)
    assert_array_equal(pa.inpaint(np.ma.array(np.where(missing, np.inf, x), mask=missing)), filled)
    assert_array_equal(pa.inpaint(np.asfortranarray(x), missing), filled)
    for unit in (1e-150, 1 / 255, 1e150):
        assert pa.psnr(filled, pa.inpaint(x * unit, missing) / unit, 255) > 55
    deep = pa.inpaint(PICTURE * np.uint16(257), missing)
    assert deep.dtype == np.uint16
    assert pa.psnr(filled, deep / 257, 255) > 55


def test_many_channels_help_each_other():
    cube = np.dstack([GREY, GREY[::-1]]) @ RNG.random((2, 12))
    missing = RNG.random(cube.shape) < 0.6
    alone = np.dstack([pa.inpaint(cube[..., k], missing[..., k], method="smooth") for k in range(12)])
    assert np.abs(pa.inpaint(cube, missing) - cube).mean() < 0.3 * np.abs(alone - cube).mean()


def test_tiles_leave_no_seams_even_in_a_hole_larger_than_one():
    down, across = np.indices((700, 1000))
    ramp = (down + across) / 1700
    missing = (abs(down - 350) < 200) & (abs(across - 500) < 250) | ((down + across) % 97 == 0)
    filled = pa.inpaint(ramp, missing)
    assert np.abs(filled - ramp).max() < 0.05
    assert max(np.abs(np.diff(filled, axis=axis)).max() for axis in (0, 1)) < 0.006


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 9), (9, 1), (2, 2), (5, 40, 2), (21, 20), (33, 17, 4)])
def test_small_and_thin_pictures(shape):
    x = np.full(shape, 7.0)
    x.flat[1::3] = np.nan
    assert_allclose(pa.inpaint(x), 7)
    x += RNG.random(shape)
    assert ((pa.inpaint(x, impulses=True) >= 7) & (pa.inpaint(x) <= 8)).all()


@pytest.mark.parametrize(("kind", "share", "gain"), [("salt", 0.05, 18), ("salt", 0.3, 18), ("random", 0.1, 12)])
def test_impulses_are_found_on_request(kind, share, gain):
    rng = np.random.default_rng(1)
    hit = rng.random(PICTURE.shape) < share
    noisy = np.where(hit, rng.choice([0, 255] if kind == "salt" else 256, hit.shape), PICTURE).astype(np.uint8)
    assert_array_equal(pa.inpaint(noisy), noisy)
    cleaned = pa.inpaint(noisy, impulses=True)
    assert pa.psnr(PICTURE, cleaned) > pa.psnr(PICTURE, noisy) + gain
    assert (cleaned != PICTURE)[~hit].mean() < 0.01


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"\(3, 3\).*\(72, 88, 3\)"):
        pa.inpaint(PICTURE, np.zeros((3, 3)))
    with pytest.raises(ValueError, match="nothing is observed"):
        pa.inpaint(PICTURE, np.ones((72, 88)))
    with pytest.raises(ValueError, match="height × width"):
        pa.inpaint(np.ones(5))
    with pytest.raises(ValueError, match=r"index \[0, 1\] is infinite"):
        pa.inpaint([[1, np.inf]])


def test_the_measures_are_scikit_images():
    noisy = np.uint8(np.clip(PICTURE + RNG.normal(0, 9, PICTURE.shape), 0, 255))
    assert_allclose(pa.psnr(PICTURE, noisy), peak_signal_noise_ratio(PICTURE, noisy))
    assert_allclose(pa.ssim(PICTURE, noisy), structural_similarity(PICTURE, noisy, channel_axis=2))
    assert_allclose(pa.ssim(GREY, GREY**2, 2), structural_similarity(GREY, GREY**2, data_range=2))
    assert pa.f_measure([1, 1, 0, 0, 1], [1, 0, 1, 0, 0], mask=[1, 1, 1, 1, 0]) == 0.5
    with pytest.raises(ValueError, match="data_range"):
        pa.psnr(PICTURE / 1, noisy)


@pytest.mark.parametrize("form", ["grey", "one bit", "zero and one", "red", "layer", "alpha", "array"])
def test_the_command_takes_the_mask_in_any_form(tmp_path, form):
    missing, arguments = HOLES["scratches"], ["--missing", "mask.png"]
    marks = np.uint8(255 * missing)
    Image.fromarray(np.dstack([holed(missing), ~marks]) if form == "alpha" else holed(missing)).save(tmp_path / "x.png")
    masks = {
        "one bit": missing,
        "zero and one": marks // 255,
        "red": np.dstack([marks, 0 * marks, 0 * marks]),
        "layer": np.dstack([0 * PICTURE, marks]),
    }
    Image.fromarray(masks.get(form, marks)).save(tmp_path / "mask.png")
    np.save(tmp_path / "mask.npy", missing)
    arguments = {"alpha": [], "array": ["--missing", "mask.npy"]}.get(form, arguments)
    report = json.loads(polyad("inpaint", "x.png", *arguments, "-o", "y.png", "--json", cwd=tmp_path).stdout)["report"]
    filled = np.asarray(Image.open(tmp_path / "y.png").convert("RGBA"))
    assert report["holes"] == 3 * missing.sum()
    assert np.abs(filled[..., :3] - pa.inpaint(PICTURE, missing).astype(int)).max() <= 1
    assert (filled[..., 3] == 255).all()


def test_the_command_keeps_depth_and_refuses_loss(tmp_path):
    deep, missing = np.uint16(GREY * 40_000), HOLES["blocks"]
    Image.fromarray(deep).save(tmp_path / "x.png")
    Image.fromarray(missing).save(tmp_path / "mask.png")
    Image.fromarray(missing[1:]).save(tmp_path / "small.png")
    polyad("inpaint", "x.png", "--missing", "mask.png", "-o", "y.tif", cwd=tmp_path)
    assert_array_equal(np.asarray(Image.open(tmp_path / "y.tif"))[~missing], deep[~missing])
    assert "must end in .png" in polyad("inpaint", "x.png", "-o", "y.jpg", cwd=tmp_path, status=1).stderr
    said = polyad("inpaint", "x.png", "--missing", "small.png", "-o", "y.png", cwd=tmp_path, status=1).stderr
    assert "small.png: is 71 × 88, but the picture is 72 × 88" in said
    np.save(tmp_path / "x.npy", np.where(missing, np.nan, GREY))
    polyad("inpaint", "x.npy", "-o", "y.npy", cwd=tmp_path)
    assert_allclose(np.load(tmp_path / "y.npy"), pa.inpaint(GREY, missing))


def gradients(picture, where):
    return np.hypot(*np.gradient(picture.astype(float)))[where].mean()


@pytest.mark.parametrize("name", ["grass", "brick"])
def test_a_wide_hole_gets_the_texture_round_it_and_an_honest_error(name, tmp_path):
    picture, missing = getattr(data, name)()[:200, :220], np.zeros((200, 220), bool)
    missing[80:120, 85:135] = True
    Image.fromarray(picture * ~missing).save(tmp_path / "photo.png")
    Image.fromarray(missing).save(tmp_path / "hole.png")
    said = polyad("inpaint", "photo.png", "--missing", "hole.png", "-o", "out.png", "--json", cwd=tmp_path).stdout
    filled = np.asarray(Image.open(tmp_path / "out.png"))
    assert_array_equal(filled[~missing], picture[~missing])
    assert 0.7 < gradients(filled, missing) / gradients(picture, missing) < 1.3
    error = np.sqrt(np.mean((filled - picture.astype(float))[missing] ** 2))
    assert 0.5 < json.loads(said)["report"]["held_out_rmse"] / error < 2


def test_an_edge_and_a_ramp_run_on_through_a_wide_hole():
    down, across = np.indices((160, 160))
    picture, missing = 0.3 * across + 100 * (down > 80), (abs(down - 80) < 20) & (abs(across - 70) < 25)
    assert np.mean(np.abs(pa.inpaint(picture * ~missing, missing) - picture)[missing]) < 3


def test_the_ringing_round_a_scratch_is_cleaned_only_in_a_jpeg(tmp_path):
    picture = data.coffee()[50:250, 150:350]
    down, across = np.indices(picture.shape[:2])
    missing = ((down + 2 * across) % 131 < 5) | ((3 * down - across) % 227 < 6)
    Image.fromarray(np.where(missing[..., None], np.uint8(255), picture)).save(tmp_path / "scratched.jpg", quality=80)
    saved = np.asarray(Image.open(tmp_path / "scratched.jpg"))
    plain = pa.inpaint(saved, missing, ringing=False)
    assert_array_equal(plain[~missing], saved[~missing])
    assert pa.psnr(picture, pa.inpaint(saved, missing)) > pa.psnr(picture, plain) + 1
    assert_array_equal(pa.inpaint(picture, missing)[~missing], picture[~missing])
