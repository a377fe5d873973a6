"""The pages of --report, in a real browser where there is one; help, completions and progress."""

import html
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from command import PATTERN, gallery, polyad
from PIL import Image
from problems import cp_tensor, damaged

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LABEL = "<b>x<script>alert(1)"
# Windows allows no angle bracket in the name of a folder.
FOLDER = LABEL if os.name == "posix" else "a&b"
RUNS = {
    "fit": (
        ["faces", "--pattern", PATTERN, "-o", "model"],
        ["held-out", "Basis pictures", "Before and after", "Loadings"],
    ),
    "evaluate": (["faces", "--pattern", PATTERN, "--hold-out", "light"], ["did best", "ROC", "Confusion of person"]),
    "decompose": (
        ["x.csv", "--method", "cp", "--robust"],
        ["converged", "Loadings", "Influence", "Rank", "Convergence", "Outliers"],
    ),
    "repair": (
        ["x.csv", "-o", "y.csv"],
        ["On held-out values", "nothing is observed for day 9", "Before and after", "Outliers"],
    ),
    "inpaint": (["x.png", "-o", "y.png"], ["holes were filled", "Before and after"]),
    "background": (["clip.npy", "-o", "out"], ["In 12 frames", "The busiest frame", "Over time"]),
    "demo": (["demo"], ["never saw", "Before and after", "Basis pictures"]),
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    gallery(folder / "faces", [FOLDER, "b", "c"])
    x = damaged(cp_tensor((8, 10, 12), 2, positive=True), noise=0.01, missing=0.1, outliers=0.02)[0]
    x[:, 9] = np.nan
    index = pd.MultiIndex.from_product(
        [[f"{LABEL}{k}" for k in range(8)], range(10), range(12)], names=[LABEL, "day", "hour"]
    )
    pd.Series(x.ravel(), index, name="count").to_csv(folder / "x.csv")
    Image.fromarray(np.uint8(np.dstack([np.indices((30, 40)).sum(axis=0), 255 * (rng.random((30, 40)) < 0.8)]))).save(
        folder / "x.png"
    )
    np.save(folder / "clip.npy", rng.random((12, 20, 20)))
    for command, (arguments, _) in RUNS.items():
        polyad(command, *arguments, "--report", f"{command}.html", cwd=folder)
    return folder


@pytest.mark.parametrize("command", RUNS)
def test_a_page_opens_with_its_verdict_and_needs_no_other_file(pages, command):
    page = (pages / f"{command}.html").read_text()
    assert page.index('class="verdict') < page.index("<h2>")
    assert [words for words in RUNS[command][1] if words not in page] == []
    assert all(source.startswith("data:image/png") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert not re.search("NaN|<script|<b>", re.sub('base64,[^"]*', "", page))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_pictures_load_labels_stay_text_and_nothing_overflows(pages):
    (pages / "all.html").write_text(
        "".join(f'<iframe src="{command}.html" width=420></iframe>' for command in RUNS)
        + """<script>onload = () => document.title = Array.from(frames, ({document: page}) => [
            page.images.length > 0 && [...page.images].every(image => image.naturalWidth > 0),
            !page.querySelector("b, script"), page.documentElement.scrollWidth <= 420].join()).join(" ")</script>"""
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={pages / 'profile'}", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    shown = subprocess.run(
        [CHROMIUM, *flags, (pages / "all.html").as_uri()], capture_output=True, text=True, timeout=90
    )
    assert re.search("<title>(.*)</title>", shown.stdout)[1].split() == ["true,true,true"] * len(RUNS)
    assert html.escape(LABEL) in (pages / "repair.html").read_text()


def test_every_command_has_an_example_and_is_completed():
    commands = set(re.findall(r"^  (\w+) ", polyad("--help").stdout, re.MULTILINE)) - {"help"}
    assert commands > set(RUNS)
    for command in commands:
        assert re.search(rf"Examples?:\n.*polyad {command} ", polyad(command, "--help").stdout)
    for shell in ("bash", "zsh", "fish"):
        assert all(command in script for script in [polyad("completions", shell).stdout] for command in commands)


def test_progress_is_shown_only_on_request_and_can_stop_a_call(capsys):
    x = damaged(cp_tensor((20, 20, 20), 2), missing=0.2)[0]
    pa.cp(x, 2)
    assert not capsys.readouterr().err
    with pa.progress():
        pa.cp(x, 2)
    assert "step" in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError), pa.progress(lambda *_: 1 / 0):
        pa.cp(x, 2)
