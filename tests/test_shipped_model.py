"""The default model, end to end: on the synthetic head always, and on real scans if they are at hand."""

import json

import accuracy
import numpy as np
import pytest
import trimesh
from commands import jawseg as command
from scipy import ndimage

import jawseg
from jawseg.anatomy import JAWS
from jawseg.models.model import SHIPPED
from jawseg.scans import read_labels
from jawseg.training.simulation.synthetic import synthetic_labels


@pytest.fixture(scope="module")
def cbct(data):
    return jawseg.segment(data / "validation/cbct/dicom")


def test_the_shipped_models_are_small_and_credit_their_sources():
    assert sum(path.stat().st_size for path in SHIPPED.glob("*.jawseg")) < 30e6
    model = jawseg.load_model()
    assert model.labels == JAWS.labels and any("OpenKBP" in source for source in model.about["sources"])


def test_the_demo_finds_the_jaws_that_it_drew_and_calls_them_synthetic(tmp_path, capsys):
    assert command("demo", "-o", tmp_path) == 0
    assert "synthetic" in capsys.readouterr().out
    assert "synthetic" in json.loads((tmp_path / "report.json").read_text())["corrections"][0]
    found, drawn = read_labels(tmp_path / "labels.nii.gz").volume.array, synthetic_labels().array
    drawn = np.where(np.isin(drawn, JAWS.values), drawn, 0)
    assert accuracy.dice(found, drawn, accuracy.LOWER) > 0.9 and accuracy.dice(found, drawn, accuracy.UPPER) > 0.85
    for name in JAWS.labels:
        assert trimesh.load(tmp_path / f"{name}.stl").is_volume
    assert (tmp_path / "report.html").exists()


def test_the_cbct_agrees_with_its_reference(data, cbct):
    scores = accuracy.cbct_scores(data, cbct.labels)
    assert scores["lower jaw"] >= 0.92 and scores["upper jaw"] >= 0.86 and scores["condyles"] >= 0.86
    assert scores["lower teeth"] >= 0.825 and scores["upper teeth"] >= 0.8
    assert scores["teeth in the wrong jaw"] <= 0.005 and scores["ml in the neck"] <= 0.1


def test_the_cbcts_mandible_is_one_solid(cbct):
    assert ndimage.label(np.isin(cbct.labels.array, accuracy.LOWER), np.ones((3, 3, 3)))[1] == 1
    mesh = cbct.mesh("mandible")
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).is_volume and 35 < mesh.volume_ml < 85


@pytest.mark.parametrize("edge_mm", [80, 50])
def test_a_dental_field_of_view_gives_what_the_whole_head_does(cbct, edge_mm):
    scores = accuracy.narrow_view_scores(cbct.segmentation.scan.volume, cbct.labels, "unet", edge_mm)
    assert scores["lower jaw"] >= 0.95 and scores["upper jaw"] >= 0.9


def test_a_resected_mandible_keeps_both_parts_and_its_gap(cbct):
    scores = accuracy.resection_scores(cbct.segmentation.scan.volume, cbct.labels, "unet")
    assert scores["pieces above 1 ml"] == 2 and scores["ml in the gap"] < 0.02 and scores["Dice of the rest"] > 0.97


def test_a_ct_agrees_with_its_raters(data):
    assert accuracy.pddca_scores(data, "unet")["mandible"] >= 0.92


def test_a_chin_rest_is_no_jaw_and_both_cut_condyles_are_named(data):
    result = jawseg.segment(data / "validation/dental/scan.nii.gz")
    heights_mm = result.labels.grid.to_mm(np.argwhere(result.labels.array))[:, 2]
    assert np.count_nonzero(heights_mm < 7.5) * result.labels.grid.voxel_ml <= 0.02
    cuts = " ".join(finding.message for finding in result.findings if finding.code == "jaw_cut")
    assert "right condyle is cut off" in cuts and "left condyle is cut off" in cuts and "bottom" not in cuts


def test_a_head_rest_is_not_skull(data):
    labels = jawseg.segment(data / "scans/cptac-lscc.nii.gz").labels
    # In slices of 3 mm, thin walls hang together only by their voxels' edges.
    sizes = np.bincount(ndimage.label(np.isin(labels.array, accuracy.UPPER), np.ones((3, 3, 3)))[0].ravel())[1:]
    assert np.sort(sizes)[:-1].sum() * labels.grid.voxel_ml < 0.5


def test_a_sound_scan_raises_no_finding_but_that_its_canals_are_faint(cbct):
    assert [finding.code for finding in cbct.findings] == ["canal_estimated"] * 2


@pytest.mark.parametrize(
    ("path", "slices"),
    [
        ("dicom/ge-tilt", slice(None)),
        ("validation/pddca/ct.nii.gz", slice(14)),
        ("scans/visible-human-male.nii.gz", slice(150, None)),
    ],
    ids=["brain", "neck", "vault"],
)
def test_a_scan_without_jaws_is_refused(data, path, slices):
    scan = jawseg.read_scan(data / path).volume.upright()
    with pytest.raises(jawseg.NoJawError):
        jawseg.segment(scan.crop((slices, slice(None), slice(None))))


@pytest.mark.parametrize(("axes", "how"), [((0,), "upside down"), ((1, 2), "back to front")])
def test_a_head_whose_orientation_was_lost_is_refused(data, axes, how):
    scan = jawseg.read_scan(data / "validation/pddca/ct.nii.gz").volume.upright()
    with pytest.raises(jawseg.JawsegError, match=f"lies {how} in"):
        jawseg.segment(scan.with_array(np.flip(scan.array, axes)))
