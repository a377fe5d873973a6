"""The examples run, and show what they say."""

import runpy
from pathlib import Path

import polyad as pa

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_denoising_gains_ten_decibels(tmp_path, capsys):
    runpy.run_path(EXAMPLES / "denoise.py")["main"](tmp_path / "out.png")
    noisy, denoised = (float(line.split()[1]) for line in capsys.readouterr().out.splitlines())
    assert denoised > noisy + 10


def test_recovery_stops_at_the_phase_transition(tmp_path):
    example = runpy.run_path(EXAMPLES / "phase_transition.py")
    assert example["recovered"](pa.basis_pursuit, 50, 12) > 0.9 > 0.1 > example["recovered"](pa.basis_pursuit, 50, 28)
    example["main"](tmp_path / "out.png")
    assert (tmp_path / "out.png").stat().st_size > 10_000
