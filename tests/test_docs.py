"""The manual's `sh` and `python` blocks run, each page's in order, in a folder that holds the files they name."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import jawseg

from jawseg.anatomy import JAWS
from jawseg.outputs.label_files import write_nifti_labels
from jawseg.training.simulation.synthetic import synthetic_labels, synthetic_scan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: Training and simulation are cut short.
BRIEF = {r"--minutes \d+": "--steps 1", r"minutes=\d+": "steps=1", r"--count \d+": "--count 1 --size 60 --spacing 1"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, drawn = tmp_path_factory.mktemp("manual"), synthetic_labels(1.0).crop(np.s_[8:88, 12:84, 42:122])
    labels = drawn.with_array(drawn.array * (drawn.array <= 4))

    def made(path):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        return folder / path

    scans = ["scan/ct.nii", "scans/case-01.nii.gz", "my-scans/images/a.nii", "my-scans/images/b.nii"]
    for seed, path in enumerate(scans):
        synthetic_scan(drawn, seed).to_nibabel().to_filename(made(path))
    maps = ["my-scans/labels/a", "my-scans/labels/b", "reference", "references/a", "unet-results/a", "forest-results/a"]
    for path in maps:
        write_nifti_labels(made(f"{path}.nii.gz"), labels, JAWS.labels)
    made("cases.csv").write_text("case,scan\nA-01,scans/case-01.nii.gz\n")
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if {"sh", "python"} & dict(blocks(p)).keys()], ids=lambda p: p.stem)
def test_a_pages_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    names = {}
    for language, code in blocks(page):
        for pattern, brief in BRIEF.items():
            code = re.sub(pattern, brief, code)
        if language == "python":
            exec(code, names)
        elif language == "sh":
            for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                assert program == "jawseg" and jawseg(*arguments) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
