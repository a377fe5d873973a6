"""TIFF's many kinds, deep and moving pictures, and video, against the programs that write them."""

import shutil
import subprocess

import numpy as np
import polyad as pa
import pytest
import tifffile
import writers
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 60000, (2, 3, 4, 21, 37), np.uint16)
PLANE = STACK[0, 0, 0]
COLOUR = writers.smooth_picture(RNG, (37, 21), "RGB")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "class").mkdir()
    return tmp_path / "class"


def shown(folder, **options):
    return pa.read_pictures(folder.parent, **options).x[0]


@pytest.mark.parametrize(
    "options",
    [{"imagej": True}, {"imagej": True, "truncate": True}, {"truncate": True}, {"ome": True, "compression": "zlib"}],
    ids=str,
)
def test_a_hyperstack_keeps_its_modes_and_a_cut_one_is_refused(folder, options):
    tifffile.imwrite(path := folder / "x.tif", STACK, photometric="minisblack", **options)
    assert_array_equal(pa.read(path).values, STACK, strict=False)
    with pytest.raises(ValueError, match="has 24 pages, which is not supported where one picture is needed"):
        shown(folder)
    path.write_bytes(path.read_bytes()[: STACK.nbytes // 2])
    with pytest.raises(ValueError, match="cut short"):
        pa.read(path)


def test_ome_planes_are_put_where_the_description_says(tmp_path):
    runs = "".join(f'<TiffData IFD="{page}" FirstZ="{z}" PlaneCount="1"/>' for page, z in enumerate([2, 0, 3, 1]))
    sizes = 'SizeX="37" SizeY="21" SizeZ="4" SizeC="1" SizeT="1" DimensionOrder="XYZCT" Type="uint16"'
    xml = f'<?xml version="1.0"?><OME><Image ID="Image:0"><Pixels {sizes}>{runs}</Pixels></Image></OME>'
    tifffile.imwrite(path := tmp_path / "x.tif", STACK[0, 0], description=xml, metadata=None, photometric="minisblack")
    assert_array_equal(tifffile.imread(path), STACK[0, 0, [1, 3, 0, 2]])
    assert_array_equal(pa.read(path), tifffile.imread(path))


def test_extra_bands_in_planar_tiles_that_overhang(tmp_path):
    bands = STACK[0].reshape(12, 21, 37)[:5]
    options = {"photometric": "rgb", "extrasamples": [0, 0], "planarconfig": "separate", "tile": (16, 16)}
    tifffile.imwrite(tmp_path / "x.tif", bands, **options)
    assert_array_equal(pa.read(tmp_path / "x.tif"), np.moveaxis(bands, 0, 2))


@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "rowsperstrip": 7}, {"tile": (64, 48)}], ids=str)
def test_pages_that_are_read_in_several_bands(tmp_path, options):
    x = RNG.random((2, 301, 403))
    tifffile.imwrite(tmp_path / "x.tif", x, **options)
    assert_array_equal(pa.read(tmp_path / "x.tif"), x)
    tifffile.imwrite(tmp_path / "x.tif", x, photometric="minisblack", planarconfig="separate", **options)
    assert_array_equal(pa.read(tmp_path / "x.tif"), np.moveaxis(x, 0, 2))


@pytest.mark.parametrize(("dtype", "hole"), [("i2", "-9999"), ("f4", "-3.4028234663852886e+38"), ("u1", "0")])
def test_gdal_no_data_is_a_hole(folder, dtype, hole):
    x = np.where(PLANE < 9000, float(hole), PLANE % 100 + 1).astype(dtype)
    tifffile.imwrite(folder / "x.tif", x, extratags=[(42113, "s", 0, hole, True)])
    assert_array_equal(pa.read(folder / "x.tif"), np.where(PLANE < 9000, np.nan, x))
    assert_array_equal(np.isnan(shown(folder)), PLANE < 9000)


def test_tiff_pictures_of_every_kind_in_a_folder(folder):
    path, grey = folder / "x.tif", np.uint8(PLANE >> 8)
    signed = np.int16(PLANE // 2) - 9000
    for x, white in [(np.float32(signed / 7), 1), (signed, 32767), (PLANE, 65535), (PLANE > 9000, 1)]:
        tifffile.imwrite(path, x, photometric="minisblack")
        assert_allclose(shown(folder), x / white, rtol=1e-6)
    tifffile.imwrite(path, np.moveaxis(np.asarray(COLOUR), 2, 0), photometric="rgb", planarconfig="separate")
    assert_allclose(255 * shown(folder), COLOUR, atol=1e-3)
    tifffile.imwrite(path, grey, photometric="miniswhite")
    assert_array_equal(pa.read(path), tifffile.imread(path))
    assert_allclose(255 * shown(folder), Image.open(path), atol=1e-3)
    for picture, options in [
        (COLOUR.quantize(9), {}),
        (COLOUR.convert("CMYK"), {}),
        (COLOUR.convert("YCbCr"), {"compression": "jpeg"}),
        (COLOUR.convert("1"), {"compression": "group4"}),
    ]:
        picture.save(path, **options)
        assert_allclose(255 * shown(folder), Image.open(path).convert("L" if picture.mode == "1" else "RGB"), atol=3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_picture_is_upright(folder, orientation):
    tifffile.imwrite(folder / "x.tif", np.asarray(COLOUR), extratags=[(274, "H", 1, orientation, True)])
    turned = COLOUR.copy()
    turned.getexif()[274] = orientation
    assert_allclose(255 * shown(folder), ImageOps.exif_transpose(turned), atol=1e-3)


def test_floats_are_resized_and_inpainted_without_clamping(folder):
    x = np.float32(PLANE / 7 - 3000)
    Image.fromarray(x).save(path := folder / "x.tif")
    assert_allclose(
        shown(folder, resize=(15, 9)), Image.fromarray(x).resize((15, 9), Image.Resampling.BILINEAR), atol=0.01
    )
    polyad("inpaint", path, "-o", folder / "y.tif")
    assert_array_equal(tifffile.imread(folder / "y.tif"), x)


@pytest.mark.parametrize("white", [15, 200, 4095])
def test_a_pgm_as_an_array_has_its_own_values(folder, white):
    x = PLANE % (white + 1)
    binary = b"P5\n# a comment\n37 21\n%d\n" % white + x.astype(">u2" if white > 255 else "u1").tobytes()
    for content in (binary, f"P2 37 21 {white}\n{' '.join(map(str, x.flat))}\n".encode()):
        (folder / "x.pgm").write_bytes(content)
        assert_array_equal(pa.read(folder / "x.pgm"), x)
        assert_allclose(shown(folder), x / white, atol=0.002)


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_an_animation_has_all_its_frames(folder, extension):
    frames = np.uint8(60 * (np.moveaxis(STACK[0], 0, 3) % 4))
    first, *others = map(Image.fromarray, frames)
    first.save(path := folder / f"x.{extension}", save_all=True, append_images=others, lossless=True)
    assert_array_equal(pa.read(path).values[..., :3], frames)
    with pytest.raises(ValueError, match="has several frames"):
        shown(folder)


def encode(path, frames, *options, source="gray"):
    size = ["-f", "rawvideo", "-pix_fmt", source, "-s", f"{frames.shape[2]}x{frames.shape[1]}", "-r", "25"]
    subprocess.run(["ffmpeg", "-v", "error", *size, "-i", "-", *options, path], input=frames.tobytes(), check=True)
    return path


def frames_of(path):
    return np.array([np.atleast_3d(frame) for frame in pa.read_frames(path)])


@needs_ffmpeg
@pytest.mark.parametrize(("source", "white"), [("gray", 255), ("gray16le", 65535), ("rgb48le", 65535)])
def test_video_of_a_variable_rate_has_each_frame_once_at_its_depth(tmp_path, source, white):
    frames = RNG.integers(0, white, (12, 16, 24, 3 if "rgb" in source else 1), np.min_scalar_type(white))
    # Bursts that are faster than the nominal rate, with pauses between them.
    times = ["-vf", "settb=1/1000,setpts=500+N*5+floor(N/4)*900", "-vsync", "passthrough", "-enc_time_base", "1/1000"]
    path = encode(tmp_path / "x.mkv", frames, *times, "-c:v", "ffv1", source=source)
    assert_array_equal(np.rint(white * frames_of(path)), frames)


@needs_ffmpeg
def test_a_cut_video_is_refused(tmp_path):
    path = encode(tmp_path / "x.mkv", RNG.integers(0, 255, (12, 16, 24), np.uint8), "-c:v", "ffv1")
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(ValueError, match="ended prematurely"):
        frames_of(path)


@needs_ffmpeg
@pytest.mark.parametrize("codec", ["mpeg2video", "mpeg4", "libx264"])
def test_video_that_starts_between_key_frames(tmp_path, codec):
    if codec not in subprocess.check_output(["ffmpeg", "-v", "error", "-encoders"], text=True):
        pytest.skip(f"this ffmpeg lacks {codec}")
    levels = 20 + 7 * np.arange(30)
    frames = np.uint8(levels[:, None, None] + np.zeros((48, 64)))
    coding = ["-c:v", codec, "-g", "10", "-bf", "0", "-sc_threshold", "1000000000" if "mpeg" in codec else "0"]
    whole = encode(tmp_path / "whole.mp4", frames, *coding, "-q:v", "2", "-pix_fmt", "yuv420p")
    # A cut by copying starts at the next key frame, or hides the frames from the one before.
    for name, cut, first in [
        ("late.mkv", ["-i", whole, "-ss", "0.19"], 10),
        ("hidden.mp4", ["-ss", "0.2", "-i", whole], 5),
        ("broken.ts", ["-i", whole, "-ss", "0.19", "-copyinkf"], 10),
    ]:
        if codec == "mpeg4" and name == "broken.ts":
            continue
        subprocess.run(["ffmpeg", "-v", "error", *cut, "-c", "copy", tmp_path / name], check=True)
        assert_allclose(255 * frames_of(tmp_path / name).mean(axis=(1, 2, 3)), levels[first:], atol=3, err_msg=name)
