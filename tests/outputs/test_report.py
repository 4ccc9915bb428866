"""What the review page holds. test_report_browser.py tests what it shows."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from pydicom import Dataset
from tube_jaws import CONDYLES_MM, X, Y, ball, from_arch_mm, segmentation, sound_labels

from jawseg.outputs import Result
from jawseg.outputs.report import packing, places, render
from jawseg.pipeline.findings.anatomy import Anatomy
from jawseg.scans.scan import Scan
from jawseg.volume import Grid

PARTS = {"whole": X < 99, "half": X > 0, "molars": (X < 0) & (Y > 15) & (Y < 50), "with a gap": np.abs(X - 20) > 10}


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


@pytest.mark.parametrize("with_teeth", [True, False])
@pytest.mark.parametrize("part", PARTS)
def test_the_arch_follows_whatever_there_is_from_right_to_left(part, with_teeth):
    labels = sound_labels() * PARTS[part]
    anatomy = Anatomy(segmentation(labels * (with_teeth | (labels < 3))))
    arch, bone = places.dental_arch(anatomy), anatomy.points_mm("mandible")[::50, :2]
    assert arch[0, 0] < arch[-1, 0]
    assert from_arch_mm(*arch[40:-40].T).max() < 4
    assert np.linalg.norm(bone[:, None] - arch, axis=2).min(axis=1).max() < 10


def test_close_ups_are_at_the_joints_and_the_bite():
    labels = sound_labels()
    labels[ball((-30, 92, 66), 2)] = 2  # A crumb behind the joint.
    anatomy = Anatomy(segmentation(labels))
    centres = {view["title"]: view["centre"] for view in places.close_ups(anatomy, places.dental_arch(anatomy))}
    assert centres["Right joint"] == pytest.approx(CONDYLES_MM["right"], abs=3)
    assert centres["Left joint"] == pytest.approx(CONDYLES_MM["left"], abs=3)
    assert centres["Bite, front"] == pytest.approx((-3, 0, 25.5), abs=2.5)
    assert centres["Bite, back"] == pytest.approx((0, 28, 25.5), abs=3)


def test_the_page_holds_no_header_and_no_address():
    header, result = Dataset(), segmentation(box=np.s_[20:50, :40, 50:80])
    header.PatientName, header.PatientID = "Roe^Jane", "ID-31415926"
    page = render(Result(replace(result, scan=Scan(result.scan.volume, headers=(header,)))).content())
    assert not re.search(r"Roe\^|ID-31415926|://", page)
    assert "default-src 'none'" in page


def test_a_large_noisy_scan_stays_within_the_limits(monkeypatch):
    monkeypatch.setattr(packing, "MAX_VOXELS", 150_000)
    monkeypatch.setattr(packing, "MAX_JPEG_BYTES", 50_000)
    noise = np.random.default_rng(0).integers(-1000, 3000, X.shape)
    result = segmentation(scan=noise, affine=Grid.upright(X.shape, (2, 0.3, 0.3)).affine)
    grid = packing.shown_grid(Anatomy(result))
    assert 120_000 < np.prod(grid.shape) <= 150_000
    assert grid.spacing_mm[0] == 2
    assert sum(map(len, packing.pack_volume(result, grid)["grey"])) * 3 / 4 <= 50_000


@pytest.mark.parametrize("voxels", [0, 1, 2, 30])
def test_next_to_nothing_still_gives_a_page(voxels):
    labels = np.zeros((1, 6, 5), np.uint8)
    labels.flat[:voxels] = 2
    data = data_of(render(Result(segmentation(labels)).content()))
    assert data["volume"]["shape"] == [1, 6, 5]
    assert (data["panorama"] is None) == (voxels == 0)
