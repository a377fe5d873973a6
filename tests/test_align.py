"""Procrustes on planted shapes, against SciPy; pictures with landmarks."""

import numpy as np
import polyad as pa
import pytest
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from scipy.stats import special_ortho_group

MOTIONS = ["rigid", "similarity", "affine"]


def planted(motion, points=12, dimensions=3, missing=0.3, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    matrices = special_ortho_group.rvs(dimensions, 9, random_state=seed)
    if motion != "rigid":
        matrices *= rng.uniform(0.5, 2, (9, 1, 1))
    if motion == "affine":
        matrices += 0.3 * rng.standard_normal(matrices.shape)
    shapes = rng.standard_normal((points, dimensions)) @ matrices + 10 * rng.standard_normal((9, 1, dimensions))
    x = shapes + noise * rng.standard_normal(shapes.shape)
    x[rng.random((9, points)).argsort(axis=1) < missing * points] = np.nan
    return x, shapes


def rebuilt(aligned):
    return aligned.reference @ aligned.matrices + aligned.offsets[:, None]


@pytest.mark.parametrize("motion", MOTIONS)
@pytest.mark.parametrize("method", ["stratified", "alternating"])
@pytest.mark.parametrize("seed", range(3))
def test_missing_points_are_recovered(motion, method, seed):
    x, truth = planted(motion, dimensions=2 + seed % 2, seed=seed)
    aligned = pa.procrustes(x, motion, method=method)
    assert_allclose(rebuilt(aligned), truth, atol=1e-8)
    assert_allclose(aligned.shapes, np.where(np.isnan(x), np.nan, aligned.reference), atol=1e-8)
    assert_allclose(aligned.reference.mean(axis=0), 0, atol=1e-10)
    if motion == "rigid":
        assert_allclose(np.linalg.det(aligned.matrices), 1)


@pytest.mark.parametrize("motion", MOTIONS)
def test_a_general_solver_cannot_lower_the_cost(motion):
    x = planted(motion, noise=0.2)[0]
    aligned, seen = pa.procrustes(x, motion), ~np.isnan(x)

    def residuals(step):
        points, change, offsets = np.split(step, [36, 117])
        change = change.reshape(9, 9)
        turns = Rotation.from_rotvec(change[:, :3]).as_matrix() * (1 + change[:, 3:4, None] * (motion != "rigid"))
        matrices = aligned.matrices @ (np.eye(3) + change.reshape(9, 3, 3) if motion == "affine" else turns)
        shapes = (aligned.reference + points.reshape(12, 3)) @ matrices + aligned.offsets[:, None]
        return (shapes + offsets.reshape(9, 1, 3) - x)[seen]

    cost = 0.5 * np.sum(residuals(np.zeros(144)) ** 2)
    assert least_squares(residuals, np.zeros(144)).cost == pytest.approx(cost, rel=1e-7)
    spread = np.nansum((x - np.nanmean(x, axis=1, keepdims=True)) ** 2)
    assert aligned.report.relative_error == pytest.approx(np.sqrt(2 * cost / spread))


def test_a_mirror_image_fits_only_if_allowed():
    x = planted("rigid", missing=0)[0]
    x[0] *= [-1, 1, 1]
    assert pa.procrustes(x, reflect=True).report.relative_error < 1e-10 < 0.05 < pa.procrustes(x).report.relative_error


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_masks_do_not_matter(unit):
    x = planted("similarity", noise=0.1)[0]
    expected = pa.procrustes(x).reference
    assert_allclose(pa.procrustes(x * unit).reference / unit, expected, atol=1e-4)
    assert_array_equal(pa.procrustes(np.nan_to_num(x, nan=-999), mask=~np.isnan(x)).reference, expected)


def test_what_cannot_be_placed_is_named():
    x, truth = planted("similarity", missing=0)
    x[:, 4], x[2, 1:] = np.nan, np.nan
    with pytest.warns(pa.PolyadWarning, match="slice 4"), pytest.warns(pa.PolyadWarning, match="shape 2"):
        found = rebuilt(pa.procrustes(x))
    truth[:, 4] = truth[2] = np.nan
    assert_allclose(found, truth, atol=1e-8)
    x = planted("similarity", missing=0)[0]
    x[:4, :6] = x[4:, 6:] = np.nan
    with pytest.raises(ValueError, match="cannot be placed"):
        pa.procrustes(x)


@pytest.mark.filterwarnings("ignore")
def test_degenerate_shapes_never_crash():
    rng = np.random.default_rng(0)
    for _ in range(300):
        x = rng.choice([0.0, 1.0, rng.random(), np.nan], rng.integers(1, [5, 7, 4]), p=[0.4, 0.3, 0.25, 0.05])
        try:
            assert 0 <= pa.procrustes(x, rng.choice(MOTIONS)).report.relative_error < np.inf
        except ValueError as refusal:
            if not any(cause in str(refusal) for cause in ("nothing is observed", "no shape")):
                raise


POINTS = np.array([[-8.0, -6], [8, -6], [0, 9]])


def photograph(angle, zoom, centre, side):
    """A smooth scene, turned and sized, and where its three landmarks then are."""
    turn = zoom * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    x, y = np.moveaxis(
        (np.stack(np.meshgrid(np.arange(side), np.arange(side)), -1) - centre) @ np.linalg.inv(turn), -1, 0
    )
    return 0.5 + 0.4 * np.sin(x / 7) * np.cos(y / 5 + 1), POINTS @ turn + centre


SHOTS = [(0.3, 1, (30, 28), 60), (-0.3, 2, (45, 50), 100), (0.0, 1.2, (18, 30), 60)]


def test_pictures_meet_at_their_landmarks():
    pictures, landmarks = zip(*(photograph(*shot) for shot in SHOTS), strict=True)
    aligned = pa.align_pictures(pictures, landmarks, size=(40, 50))
    expected = photograph(0, 1.5, (19.5, 24.5 - 1.5 * 1.5), 50)[0][:, :40]
    assert np.nanmax(np.abs(aligned - expected)) < 0.02
    kept = pa.align_pictures(pictures, landmarks)
    assert kept.shape == (3, 60, 60)
    assert np.isnan(kept[2, :, 0]).all()
    assert np.nanmax(np.abs(kept - photograph(0, 1.4, (31, 36), 60)[0])) < 0.03


def test_the_command_reads_landmarks_as_spreadsheets_save_them(tmp_path):
    (tmp_path / "photos/zoë").mkdir(parents=True)
    rows = []
    for number, shot in enumerate(SHOTS):
        picture, landmarks = photograph(*shot)
        Image.fromarray(np.uint8(255 * picture)).save(tmp_path / f"photos/zoë/{number}.png")
        rows.append([f"zoë/{number}.png", *(f"{value:.2f}" for value in landmarks.ravel())])

    def align(text, encoding="utf-8", status=0):
        (tmp_path / "points.csv").write_bytes(text.encode(encoding))
        arguments = ["--landmarks", tmp_path / "points.csv", "--size", "40x50", "-o", tmp_path / "out"]
        done = polyad("align", tmp_path / "photos", *arguments, status=status)
        return done.stderr if status else pa.read_pictures(tmp_path / "out").x

    plain = "\n".join(map(",".join, rows))
    expected = align(plain)
    assert np.nanmax(np.abs(expected - expected[0])) < 0.03
    german = "\r\n".join(";".join([row[0], *(cell.replace(".", ",") for cell in row[1:])]) for row in rows)
    assert_array_equal(align("Datei;x1;y1;x2;y2;x3;y3\r\n\r\n" + german, "utf-16"), expected)
    by_axis = [["file", "x0", "x1", "x2", "y0", "y1", "y2"], *([row[0], *row[1::2], *row[2::2]] for row in rows)]
    assert_array_equal(align("\n".join(map("\t".join, by_axis))), expected)
    assert "line 4: zoë/0.png is also on line 1" in align(plain + "\n" + ",".join(rows[0]), status=1)
    assert "line 2: the folder has no picture ../1.png" in align(plain.replace("zoë/1", "../1"), status=1)
    assert "line 1: left is not a number" in align(plain.replace(rows[0][1], "left"), status=1)
