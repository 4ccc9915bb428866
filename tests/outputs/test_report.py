"""What the review page holds. test_report_browser.py tests what it shows."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from outputs.dentate import IN_DOUBT, METAL, MISSING, OUTSIDE, dentate
from outputs.shapes import run_tool
from pydicom import Dataset
from tube_jaws import CONDYLES_MM, X, Y, Z, ball, from_arch_mm, scan_of, segmentation, sound_labels

from jawseg.anatomy import JAWS, Jaw, Role
from jawseg.outputs import Result
from jawseg.outputs.report import chart, packing, places, render
from jawseg.outputs.report.arch import dental_arch, panorama
from jawseg.outputs.report.parts import labels_with_parts
from jawseg.pipeline.findings.samples import Samples
from jawseg.pipeline.teeth import Teeth
from jawseg.scans.scan import Scan
from jawseg.volume import Grid

PARTS = {"whole": X < 99, "half": X > 0, "molars": (X < 0) & (Y > 15) & (Y < 50), "with a gap": np.abs(X - 20) > 10}


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


@pytest.mark.parametrize("with_teeth", [True, False])
@pytest.mark.parametrize("part", PARTS)
def test_the_arch_follows_whatever_there_is_from_right_to_left(part, with_teeth):
    labels = sound_labels() * PARTS[part]
    samples = Samples(segmentation(labels * (with_teeth | (labels < 3))))
    arch, bone = dental_arch(samples), samples.points_mm(JAWS.select(Role.BONE, jaw=Jaw.LOWER))[::50, :2]
    assert arch[0, 0] < arch[-1, 0]
    assert from_arch_mm(*arch[40:-40].T).max() < 4
    assert np.linalg.norm(bone[:, None] - arch, axis=2).min(axis=1).max() < 10


def close_ups(result):
    samples = Samples(result)
    right, left = places.joints(samples)
    return {view["title"]: view["centre"] for view in (*right, *places.bite(samples, dental_arch(samples)), *left)}


@pytest.mark.parametrize(
    ("box", "titles", "has_arch"),
    [
        (np.s_[:65, :, :], {"Bite, front", "Bite, back"}, True),
        (np.s_[:65, :30, 45:85], {"Bite, front"}, True),
        (np.s_[:65, 40:60, :50], {"Bite, back"}, True),
        (np.s_[:30, :, :], set(), True),
        (np.s_[62:, :, :], set(), False),
        (np.s_[88:, :, :], set(), False),
    ],
    ids=["no joints", "incisors", "molars", "lower jaw", "rami and skull", "skull"],
)
def test_a_scan_gets_only_the_views_of_what_it_shows(box, titles, has_arch):
    result = segmentation(box=box)
    assert {title for title in close_ups(result) if "joint" not in title or has_arch} == titles
    assert bool(len(dental_arch(Samples(result)))) == has_arch


def test_a_ramus_that_is_cut_under_bone_is_no_joint():
    labels = sound_labels()
    labels[(Z > 40) & (Y > 50) & (labels == 0)] = 1
    scan = np.where(Z > 48, -1000, scan_of(labels))
    assert set(close_ups(segmentation(labels * (Z <= 48), scan))) == {"Bite, front", "Bite, back"}


def test_the_slab_follows_a_receding_chin():
    labels = sound_labels()
    for index in np.flatnonzero(Z[:, 0, 0] < 10):
        labels[index] = np.roll(labels[index], 10 - int(Z[index, 0, 0]), axis=0)
    samples = Samples(segmentation(labels))
    arch = dental_arch(samples)
    view = panorama(samples, arch)
    column, every = np.abs(arch[:, 0]).argmin(), view["trough"]["every"]
    for height_mm, behind_mm in (30, 0), (-6, 16):
        offset_mm = view["trough"]["offsets"][round((view["top"] - height_mm) / view["step"] / every), column // every]
        assert arch[column, 1] + offset_mm == pytest.approx(behind_mm, abs=4)


def test_close_ups_are_at_the_joints_and_the_bite():
    labels = sound_labels()
    labels[ball((-30, 92, 66), 2)] = 2  # A crumb behind the joint.
    centres = close_ups(segmentation(labels))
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


def page_of(result):
    return render(Result(result).content())


def test_the_title_tells_scans_apart_and_the_page_says_who_drew_the_labels():
    first, second = (segmentation(box=np.s_[20:30, :20, start:70]) for start in (50, 51))
    pages = [page_of(result) for result in (first, second, replace(first, corrected=True))]
    titles = [re.search("<title>(.*)</title>", page)[1] for page in pages]
    assert len(set(titles)) == 3
    assert titles[0][:8] == titles[2][:8]
    assert ["Corrected by a person" in page for page in pages] == [False, False, True]


def test_the_chart_tells_missing_from_outside_and_gives_doubt_and_distances():
    result = dentate()
    html = chart.tooth_chart(result)
    told = {int(text[:2]): text for text in re.findall(r'title="(.*?)"', html)}
    assert list(told)[:9] == [18, 17, 16, 15, 14, 13, 12, 11, 21]
    assert list(told)[16:25] == [48, 47, 46, 45, 44, 43, 42, 41, 31]
    assert (told[MISSING], told[OUTSIDE[0]]) == ("35: missing", "18: outside the scan")
    assert [number for number, text in told.items() if "doubt" in text] == [IN_DOUBT]
    assert [number for number, text in told.items() if "metal" in text] == [METAL]
    assert told[46].endswith(f"{result.teeth[46].canal_distance_mm} mm from an estimated stretch of canal")
    assert told[36].endswith(f"{result.teeth[36].canal_distance_mm} mm from the canal")
    assert "61 mm, 16 mm estimated" in chart.canal_list(result)


def test_milk_teeth_get_a_row_of_their_own():
    result = dentate()
    teeth = Teeth([*result.teeth.values(), replace(result.teeth[34], number=75)], result.teeth.labels)
    rows = re.findall('<th scope="row">(.*?)</th>', chart.tooth_chart(replace(result, teeth=teeth)))
    assert rows == ["Upper", "Lower", "To canal, mm", "Milk", "To canal, mm"]


def test_each_tooth_and_what_is_estimated_has_a_value_of_its_own_within_its_label():
    result = dentate()
    labels, parts = labels_with_parts(result, result.labels.grid)
    label_of = np.arange(256)
    for part in parts:
        label_of[part["value"]] = part["of"]
        voxels = labels.array == part["value"]
        if "tooth" in part:
            np.testing.assert_array_equal(voxels, result.teeth.labels.array == part["tooth"])
        else:
            assert (X[voxels].max() < 0, Y[voxels].min(), Y[voxels].max()) == (
                True,
                pytest.approx(30, abs=1),
                pytest.approx(45, abs=1),
            )
    np.testing.assert_array_equal(label_of[labels.array], result.labels.array)


def test_the_viewers_modules_load_without_a_page():
    folder = Path(packing.__file__).with_name("page")
    imports = [f'import "{path.as_uri()}";' for path in folder.glob("*.js") if path.name != "main.js"]
    assert "loaded" in run_tool(
        "node", "nodejs", "--input-type=module", "-e", f"{''.join(imports)} console.log('loaded')"
    )


def test_a_large_noisy_scan_stays_within_the_limits(monkeypatch):
    monkeypatch.setattr(packing, "MAX_VOXELS", 150_000)
    monkeypatch.setattr(packing, "MAX_JPEG_BYTES", 50_000)
    noise = np.random.default_rng(0).integers(-1000, 3000, X.shape)
    result = segmentation(scan=noise, affine=Grid.upright(X.shape, (2, 0.3, 0.3)).affine)
    grid = packing.shown_grid(Samples(result))
    assert 120_000 < np.prod(grid.shape) <= 150_000
    assert grid.spacing_mm[0] == 2
    assert sum(map(len, packing.pack_volume(result, labels_with_parts(result, grid)[0])["grey"])) * 3 / 4 <= 50_000


@pytest.mark.parametrize("voxels", [0, 1, 2, 30])
def test_next_to_nothing_still_gives_a_page(voxels):
    labels = np.zeros((1, 6, 5), np.uint8)
    labels.flat[:voxels] = 2
    data = data_of(render(Result(segmentation(labels)).content()))
    assert data["volume"]["shape"] == [1, 6, 5]
    assert (data["panorama"] is None) == (voxels == 0)
