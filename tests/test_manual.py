"""Every sample of the manual runs, beside files of the names that it uses. `cargo test` runs the one in Rust."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import gallery, polyad
from PIL import Image
from problems import cp_tensor, damaged

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(samples(page, "sh")).splitlines()
    return [shlex.split(line.split(" > ")[0])[1:] for line in lines if line.startswith("polyad ")]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gallery(tmp_path / "faces"), gallery(tmp_path / "new", ["e", "f"])
    x = damaged(cp_tensor((12, 12, 12), 3), noise=0.01)[0]
    np.save("x.npy", x), np.save("embeddings.npy", x.reshape(12, -1))
    pd.Series(x.ravel(), pd.MultiIndex.from_product([range(12)] * 3, names=[*"abc"]), name="n").to_csv("counts.csv")
    species = pd.DataFrame({"species": [*"ab" * 6]})
    species.to_csv("labels.csv", index=False)
    species.join(pd.DataFrame(x[0]).add_prefix("f")).to_csv("features.csv", index=False)
    times = pd.date_range("2024-01-01", periods=300, freq="37min")
    pd.DataFrame({"start": times, "station": times.hour // 6}).to_csv("trips.csv", index=False)
    shutil.copy("faces/7/shot_a_0.png", "photo.png")
    Image.fromarray(np.eye(20, 16, dtype=bool)).save("scratches.png")
    for clip in ("clip.mp4", "later.mp4") if shutil.which("ffmpeg") else ():
        subprocess.run(["ffmpeg", "-v", "error", "-i", "faces/7/shot_a_%d.png", clip], check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")], ids=lambda page: page.stem)
@pytest.mark.filterwarnings("ignore")
def test_the_python_runs(page):
    code = "\n".join(samples(page, "python"))
    if "polyad-demo" in code:
        polyad("demo")
    exec(code, {})


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_the_commands_run(page):
    for arguments in commands(page):
        if ".mp4" in arguments[1] and not shutil.which("ffmpeg"):
            pytest.skip("needs ffmpeg")
        polyad(*arguments)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.is_file(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings], (page, anchor)
