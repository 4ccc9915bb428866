"""canals.mrk.json, as written and as people edit it."""

import json

import nibabel
import numpy as np
import pytest
from outputs.dentate import canal
from scipy.spatial import KDTree
from tube_jaws import GRID

from jawseg.anatomy import STANDARD
from jawseg.errors import JawsegError
from jawseg.outputs.markups import read_canals, write_canals
from jawseg.pipeline.canals import Canal, Canals
from jawseg.scans import Scan, read_scan
from jawseg.volume import Volume

SCAN = Scan(Volume(np.zeros(GRID.shape, np.int16), GRID.affine))


CANALS = Canals({"right": canal(-1), "left": Canal.joined([canal(1, 1.45, 1.1), canal(1, 0.9, 0.6)])})


@pytest.fixture
def path(tmp_path):
    write_canals(tmp_path / "canals.mrk.json", CANALS, STANDARD, SCAN)
    return tmp_path / "canals.mrk.json"


def edited(path, change, earlier=CANALS):
    document = json.loads(path.read_text())
    change(document["markups"])
    path.write_text(json.dumps(document))
    return read_canals(path, SCAN, earlier=earlier)


def test_each_run_is_a_curve_with_its_radii_and_its_estimated_stretch_marked(path):
    document = json.loads(path.read_text())
    assert document["@schema"].endswith("/markups-schema-v1.0.3.json#")
    right, *left = document["markups"]
    assert [curve["name"] for curve in left] == ["left mandibular canal 1", "left mandibular canal 2"]
    assert (right["type"], right["coordinateSystem"], right["coordinateUnits"]) == ("Curve", "LPS", "mm")
    points, values = right["controlPoints"], {one["name"]: one["controlPointValues"] for one in right["measurements"]}
    assert [point["position"] for point in points] == CANALS["right"].points_mm.tolist()
    assert (values["Radius"], values["Confidence"]) == (
        list(CANALS["right"].radii_mm),
        list(CANALS["right"].confidence),
    )
    assert all(isinstance(value, float) for column in values.values() for value in column)
    assert [point["selected"] for point in points] == CANALS["right"].seen.tolist()
    assert all(point["description"].startswith("estimated") != point["selected"] for point in points)
    assert [point["selected"] for point in points if point["label"] == "estimated"] == [False]
    assert right["display"]["color"] != right["display"]["selectedColor"]


def test_an_unedited_file_gives_the_same_canals(path):
    assert read_canals(path, SCAN, earlier=CANALS) is CANALS
    for side, read in read_canals(path, SCAN).items():
        assert read.runs == CANALS[side].runs
        np.testing.assert_allclose(read.points_mm, CANALS[side].points_mm, atol=0.01)
        np.testing.assert_array_equal(read.seen, CANALS[side].seen)


def test_other_axes_and_units_are_no_edit(path):
    def convert(curves):
        for curve in curves:
            curve |= {"coordinateSystem": "RAS", "coordinateUnits": ["um", "UCUM", "micrometer"]}
            for point in curve["controlPoints"]:
                point["position"] = list(np.multiply(point["position"], (-1000, -1000, 1000)))

    assert edited(path, convert) is CANALS


def test_a_moved_stretch_is_the_persons_and_the_rest_stays_estimated(path):
    def thin_reverse_and_lift(curves):
        positions = np.array([point["position"] for point in curves[0]["controlPoints"]])
        positions = positions[np.linspace(len(positions) - 1, 0, 25).astype(int)]
        positions[np.abs(positions[:, 1] - 32) < 4, 2] += 2
        curves[0]["controlPoints"] = [{"position": position} for position in positions.tolist()]

    canals, before = edited(path, thin_reverse_and_lift), CANALS["right"]
    right = canals["right"]
    assert canals["left"] is CANALS["left"]
    assert "canal_estimated" in {finding.code for finding in canals.findings}
    np.testing.assert_allclose(right.points_mm[[0, -1]], before.points_mm[[0, -1]], atol=0.01)
    assert np.linalg.norm(np.diff(right.points_mm, axis=0), axis=1).max() < 0.6
    apart_mm, y = KDTree(before.points_mm).query(right.points_mm)[0], right.points_mm[:, 1]
    assert apart_mm.max() == pytest.approx(2, abs=0.4)
    assert right.seen[apart_mm > 1].all()
    assert not right.seen[np.abs(y - 42.5) < 1.5].any()
    np.testing.assert_allclose(right.radii_mm, 1.2 + y / 200, atol=0.01)


def test_a_canal_can_be_widened_or_deleted(path):
    def widen_and_delete(curves):
        curves[0]["measurements"][0]["controlPointValues"] = [2.0] * len(curves[0]["controlPoints"])
        curves[1:] = [{"type": "Fiducial", "name": "a landmark"}]

    canals = edited(path, widen_and_delete)
    assert list(canals) == ["right"]
    assert set(canals["right"].radii_mm) == {2}
    assert canals["right"].estimated == CANALS["right"].estimated


def swap_names(curves):
    for curve in curves:
        curve["name"] = "left" if "right" in curve["name"] else "right"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda curves: curves[0].update(name="OC_1"), "in the name of each curve"),
        (swap_names, "lies to the patient's left"),
        (lambda curves: curves[0]["controlPoints"][3].update(position=[1e9, 0, 0]), "outside the scan"),
        (lambda curves: curves[0]["controlPoints"][3].update(position=[float("nan"), 0, 0]), "outside the scan"),
        (lambda curves: curves[0].update(controlPoints=curves[0]["controlPoints"][:1]), "0 mm long"),
        (lambda curves: curves[0]["controlPoints"][3].update(position="here"), "damaged"),
        (lambda curves: curves.append(None), "damaged"),
    ],
)
def test_an_edit_that_cannot_be_meant_is_refused_with_its_cause(path, change, cause):
    with pytest.raises(JawsegError, match=cause):
        edited(path, change)


def test_the_curves_lie_where_3d_slicer_puts_the_scan(tmp_path):
    image = SCAN.volume.to_nibabel()
    image.set_qform(nibabel.affines.from_matvec(np.eye(3), (0, 0, 30)) @ image.affine, "scanner", update_affine=False)
    image.set_sform(image.affine, "aligned")
    image.to_filename(tmp_path / "scan.nii")
    scan, path = read_scan(tmp_path / "scan.nii"), tmp_path / "canals.mrk.json"
    write_canals(path, CANALS, STANDARD, scan)
    first = json.loads(path.read_text())["markups"][0]["controlPoints"][0]["position"]
    assert first == pytest.approx(CANALS["right"].points_mm[0] + (0, 0, 30))
    assert read_canals(path, scan, earlier=CANALS) is CANALS
