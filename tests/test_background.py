"""Background subtraction."""

import json
import os
import pickle
import shutil
import subprocess

import numpy as np
import polyad as pa
import pytest
from command import peak_memory, polyad
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

DOWN, ACROSS = np.indices((64, 96))
SCENE = 120 + 150 * gaussian_filter(np.random.default_rng(0).standard_normal((64, 96)), 1.5)


def clip(count=60, light=0.0, sway=0.0, shake=0.0, noise=2.0):
    """A pale square crosses a textured scene. Returns the frames, their backgrounds and their masks."""
    rng, made = np.random.default_rng(1), []
    for frame in range(count):
        down, across = np.array([DOWN, ACROSS]) + shake * rng.uniform(-1, 1, (2, 1, 1))
        bent = across + sway * np.sin(frame / 2 + DOWN / 9) * (DOWN < 30)
        behind = map_coordinates(SCENE, [down, bent], order=1, mode="reflect") * (
            1 - light * frame / count * ACROSS / 96
        )
        square = (abs(down - 22 - frame % 50 / 3) < 8) & (abs(across - 12 - 1.5 * (frame % 50)) < 8)
        made.append((np.where(square, 235, behind) + rng.normal(0, noise, behind.shape), behind, square))
    return map(np.array, zip(*made, strict=True))


@pytest.mark.parametrize("trouble", [{}, {"noise": 0}, {"light": 0.5}, {"sway": 1.5}, {"shake": 3}], ids=str)
def test_the_square_is_found_and_the_scene_recovered(trouble):
    frames, behind, truth = clip(**trouble)
    result = pa.background(frames)
    assert pa.f_measure(truth, result.foreground) > 0.93
    assert np.median(np.abs(result.background - behind)[truth]) < 3


def test_colour_counts_and_units_do_not():
    _, behind, truth = clip(30)
    frames = (
        behind[..., None] + truth[..., None] * [40, -20, -20] + np.random.default_rng(2).normal(0, 1, (*truth.shape, 3))
    )
    result = pa.background(np.uint8(np.clip(frames, 0, 255)))
    assert result.background.shape == frames.shape
    assert pa.f_measure(truth, result.foreground) > 0.93
    for unit in (1e-150, 1e150):
        assert pa.f_measure(pa.background(frames).foreground, pa.background(frames * unit).foreground) > 0.99


def test_holes_are_filled_and_a_dead_pixel_stays_unknown():
    frames, behind, truth = clip()
    frames[np.random.default_rng(3).random(frames.shape) < 0.1] = frames[:, 2, 3] = np.nan
    result = pa.background(frames)
    assert pa.f_measure(truth, result.foreground) > 0.9
    assert np.argwhere(np.isnan(result.background).any(axis=0)).tolist() == [[2, 3]]
    assert np.nanmean(np.abs(result.background - behind)) < 1.5


@pytest.mark.parametrize("frames", [np.zeros((5, 8, 8)), np.full((2, 1, 1), 3.0), np.ones((9, 3, 40, 2))], ids=np.shape)
def test_a_still_scene_has_no_foreground(frames):
    result = pa.background(frames)
    assert not result.foreground.any()
    assert_allclose(result.background, frames, atol=1e-4)


def test_a_small_object_on_a_flat_ground():
    frames = np.zeros((20, 24, 24))
    for frame in range(20):
        frames[frame, 10:14, frame : frame + 4] = 1
    assert pa.f_measure(frames > 0, pa.background(frames).foreground) > 0.95


def test_windows_stream_and_the_model_serves_later_frames(tmp_path):
    frames, _, truth = clip(161, light=0.5)
    whole, parts = pa.background(frames, window=40), list(pa.stream_background(iter(frames), window=40))
    assert [len(part.foreground) for part in parts] == [40, 40, 40, 40, 1]
    assert pa.f_measure(whole.foreground, np.concatenate([part.foreground for part in parts])) > 0.999
    assert pa.f_measure(truth, whole.foreground) > 0.93
    model = pa.background(frames[:100]).model
    model.save(tmp_path / "model")
    later = pa.load(tmp_path / "model").separate(frames[100:]).foreground
    assert_array_equal(later, pickle.loads(pickle.dumps(model)).separate(frames[100:]).foreground)
    assert pa.f_measure(truth[100:], later) > 0.93


def test_bad_clips_are_named():
    with pytest.raises(ValueError, match="one frame"):
        pa.background(SCENE[None])
    with pytest.raises(ValueError, match="frames × height × width"):
        pa.background(SCENE)
    with pytest.raises(ValueError, match=r"\[63, 96\], but \[64, 96\]"):
        list(pa.stream_background([SCENE, SCENE, SCENE[1:], SCENE[1:]], window=2))


def saved(folder, count=30):
    frames, _, truth = clip(count)
    folder.mkdir()
    for number, frame in enumerate(np.uint8(np.clip(frames, 0, 255))):
        Image.fromarray(frame).save(folder / f"in{number}.png")
    return truth


def test_the_command_on_a_folder_and_with_its_model(tmp_path):
    truth = saved(tmp_path / "in")
    polyad("background", "in", "-o", "out", cwd=tmp_path)
    polyad("background", "in", "-o", "again", "--model", "out/model.safetensors", "--masks-only", cwd=tmp_path)
    for folder in ("out", "again"):
        assert pa.f_measure(truth, [Image.open(tmp_path / folder / f"foreground/in{k}.png") for k in range(30)]) > 0.93
    assert np.abs(np.asarray(Image.open(tmp_path / "out/background/in7.png")) - SCENE).mean() < 1.5
    assert "would overwrite" in polyad("background", "out/background", "-o", "out", cwd=tmp_path, status=1).stderr
    Image.new("L", (5, 4)).save(tmp_path / "in/in30.png")
    assert (
        "in30.png: is 5x4 pixels, but the first frame is 96x64"
        in polyad("background", "in", "-o", "out", cwd=tmp_path, status=1).stderr
    )


def test_a_video_file_needs_ffmpeg(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"no video")
    said = polyad("background", "clip.mp4", "-o", "out", cwd=tmp_path, status=1, env=os.environ | {"PATH": ""}).stderr
    assert "needs the program ffmpeg" in said


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("coding", [["-c:v", "ffv1"], ["-c:v", "mpeg4", "-q:v", "2"]], ids=str)
def test_a_video_file(tmp_path, coding):
    # ffmpeg could take the name for an option or a protocol. Windows allows no colon in it.
    truth, video = saved(tmp_path / "in"), tmp_path / ("-a:b.avi" if os.name == "posix" else "-a.avi")
    subprocess.run(["ffmpeg", "-v", "error", "-i", tmp_path / "in/in%d.png", *coding, video], check=True)
    assert (
        json.loads(polyad("background", f"./{video.name}", "-o", "out", "--json", cwd=tmp_path).stdout)["frames"] == 30
    )
    assert pa.f_measure(truth, pa.background(video).foreground) > 0.9
    video.write_bytes(b"no video")
    assert "cannot be read as a video" in polyad("background", video, "-o", tmp_path / "out", status=1).stderr


def test_memory_does_not_grow_with_the_clip(tmp_path):
    frames, peaks = np.uint8(np.clip(next(clip(50)), 0, 255)), []
    for repeats in (12, 60):
        np.save(tmp_path / "clip.npy", np.tile(frames, (repeats, 1, 1)))
        peaks.append(peak_memory("background", tmp_path / "clip.npy", "-o", tmp_path / "out", "--masks-only"))
    assert peaks[1] < peaks[0] + 12e6


def crowded(cover):
    """Flat discs of all colours, which cover about this share of the scene in most frames."""
    rng, scene = np.random.default_rng(4), SCENE[..., None] * [1, 0.9, 0.7]
    frames, truth = np.tile(scene, (90, 1, 1, 1)), np.zeros((90, *SCENE.shape), bool)
    for frame, mask in zip(frames, truth, strict=True):
        while mask.mean() < cover * rng.uniform(0.8, 1.1):
            disc = np.hypot(DOWN - rng.uniform(0, 64), ACROSS - rng.uniform(0, 96)) < 22
            frame[disc] = rng.normal([40, 120, 20], 12)
            mask |= disc
    return frames + rng.normal(0, 2, frames.shape), scene, truth


def test_a_scene_that_is_mostly_covered():
    frames, scene, truth = crowded(0.8)
    result = pa.background(frames)
    assert truth.mean() > 0.7
    assert pa.f_measure(truth, result.foreground) > 0.95
    assert np.quantile(np.abs(np.median(result.background, axis=0) - scene), 0.98) < 8


def test_someone_who_lingers_does_not_become_background():
    rng, scene = np.random.default_rng(5), SCENE[..., None] * [1, 0.9, 0.7]
    coat = 128 + 300 * gaussian_filter(rng.standard_normal((30, 16, 3)), (1, 1, 0))
    frames, truth = np.tile(scene, (60, 1, 1, 1)), np.zeros((60, *SCENE.shape), bool)
    for number in range(60):
        top, left = 16 + rng.integers(3), 10 + rng.integers(3) + 3 * max(number - 38, 0)
        frames[number, top : top + 30, left : left + 16], truth[number, top : top + 30, left : left + 16] = coat, True
    result = pa.background(frames + rng.normal(0, 1.5, frames.shape))
    assert pa.f_measure(truth, result.foreground) > 0.93
    assert np.median(np.abs(result.background[0] - scene)[truth[0]]) < 3


@pytest.mark.parametrize("is_shadow", [True, False])
def test_a_shadow_is_left_out_and_a_grey_object_as_dark_is_not(is_shadow):
    frames, behind, square = clip(noise=1)
    dark = np.roll(square, 18, axis=1)
    frames = np.where(dark, 0.55 * (frames if is_shadow else behind.mean()), frames)
    assert pa.f_measure(square if is_shadow else square | dark, pa.background(frames).foreground) > 0.9
