"""The command line, and small folders of pictures for it."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

PATTERN = "{person}/*_{light}.png"


def polyad(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, "-m", "polyad", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    return done


def face(person, light):
    texture = gaussian_filter(np.random.default_rng(person).standard_normal((20, 16)), 1)
    return np.uint8(np.clip((120 + 100 * texture) * np.linspace(1 - 0.2 * light, 1, 16), 0, 255))


def gallery(folder, people=("S2", "S10", "007", "7")):
    for person, name in enumerate(people):
        (folder / name).mkdir(parents=True)
        for light in range(3):
            Image.fromarray(face(person, light)).save(folder / name / f"shot_a_{light}.png")
    return folder


def peak_memory(*arguments):
    """The command's peak resident bytes. A small parent starts it, since a child's count begins at its parent's."""
    pytest.importorskip("resource")
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", script, sys.executable, "-m", "polyad", *map(str, arguments)]
    return int(subprocess.check_output(command).split()[-1]) * (1 if sys.platform == "darwin" else 1024)
