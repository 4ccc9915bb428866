"""The rules, with scores that are given; then the shipped compass on a synthetic head and on real scans."""

import copy
import re
from dataclasses import dataclass

import numpy as np
import pytest
from geometry import AXIS_ORDERS, reordered, turned
from phantoms import head_scan

from jawseg.errors import JawsegError, NoJawError
from jawseg.models.compass import POSES, UPRIGHT, Pose
from jawseg.models.runtime import Runtime
from jawseg.pipeline import orientation
from jawseg.pipeline.orientation import orient
from jawseg.resample import resample
from jawseg.scans import Scan, axes_of, read_scan
from jawseg.training.simulation.synthetic import synthetic_labels, synthetic_scan
from jawseg.volume import Grid, Volume

RUNTIME, PHANTOM = Runtime(), Scan(head_scan())
UPSIDE_DOWN = Pose("I", "P")


@dataclass
class Told:
    """A sighting whose scores are given. Other poses are most unlikely."""

    given: dict
    if_tilted: float = -8.0
    jaw_ml: float = 20.0
    sure_ml: float = 20.0
    patches: tuple = (None,)

    def scores(self, poses):
        return {pose: self.given.get(pose, -8.0) for pose in poses}

    def score_if_tilted(self):
        return self.if_tilted


def told(monkeypatch, *scores):
    sightings = iter(map(Told, scores))
    monkeypatch.setattr(orientation, "sight_jaw", lambda image, runtime: next(sightings))


def refusal(scan):
    with pytest.raises(JawsegError) as raised:
        orient(scan, RUNTIME)
    return raised.value.code, str(raised.value), re.findall(r"\b[LRPASI]{3}\b", str(raised.value))


def test_setting_a_pose_upright_brings_its_top_and_back_to_the_ends_of_the_first_axes():
    ends = {"S": (2, 1, 1), "I": (0, 1, 1), "P": (1, 2, 1), "A": (1, 0, 1), "L": (1, 1, 2), "R": (1, 1, 0)}
    array = np.full((3, 3, 3), "")
    for side, index in ends.items():
        array[index] = side
    assert len(POSES) == 24
    for pose in POSES:
        assert (pose.set_upright(array)[ends["S"]], pose.set_upright(array)[ends["P"]]) == pose


def test_a_close_call_is_reported_and_not_refused(monkeypatch):
    told(monkeypatch, {UPRIGHT: -0.5, UPSIDE_DOWN: 1.0})
    (finding,) = orient(PHANTOM, RUNTIME).findings
    assert finding.code == "orientation_in_doubt" and "upside down" in finding.message


def test_what_has_no_pose_is_no_sure_jaw_and_may_be_refused_as_none(monkeypatch):
    def refuse(image):
        raise NoJawError("No jaw was found.")

    told(monkeypatch, {UPSIDE_DOWN: 1.0}, {UPRIGHT: 1.0}, {UPRIGHT: 5.0})
    with pytest.raises(NoJawError):
        orient(PHANTOM, RUNTIME, refuse)
    assert not orient(PHANTOM, RUNTIME).shows_jaw
    assert orient(PHANTOM, RUNTIME, refuse).shows_jaw


def test_a_steep_tilt_is_not_taken_for_a_quarter_turn(monkeypatch):
    scores = {UPRIGHT: -3.0, Pose("P", "I"): 3.0}
    monkeypatch.setattr(orientation, "sight_jaw", lambda image, runtime: Told(scores, if_tilted=4.0))
    assert not orient(PHANTOM, RUNTIME).findings
    told(monkeypatch, scores)
    assert "with its top to the back" in refusal(PHANTOM)[1]


def test_stacking_that_the_jaw_does_not_decide_is_refused(monkeypatch):
    told(monkeypatch, {UPRIGHT: 1.0, UPSIDE_DOWN: 0.5})
    code, _, axes = refusal(copy.replace(PHANTOM, open_stacking=True))
    assert (code, axes) == ("open_stacking", ["LPS", "LPI"])


def test_open_sagittal_stacking_is_refused_however_clear_the_jaw(monkeypatch):
    told(monkeypatch, {UPRIGHT: 9.0})
    code, message, axes = refusal(Scan(reordered(PHANTOM.volume, (2, 0, 1), (1, 1, 1)), open_stacking=True))
    assert (code, axes) == ("open_stacking", ["PSL", "PSR"]) and "left and right" in message


def test_a_restacked_scan_is_judged_again(monkeypatch):
    told(monkeypatch, {UPSIDE_DOWN: -3.0}, {UPRIGHT: -3.0, Pose("S", "A"): 5.0})
    code, message, axes = refusal(copy.replace(PHANTOM, open_stacking=True))
    assert (code, axes) == ("wrong_orientation", ["LAI", "RAI"]) and "back to front" in message


def test_a_phantom_passes_unchecked_in_any_pose():
    for pose in POSES[::5]:
        scan = Scan(PHANTOM.volume.with_array(pose.set_upright(PHANTOM.volume.array)))
        oriented = orient(scan, RUNTIME)
        assert oriented.scan is scan and not oriented.is_checked and not oriented.findings


def test_open_stacking_without_a_jaw_is_reported():
    assert [f.code for f in orient(copy.replace(PHANTOM, open_stacking=True), RUNTIME).findings] == ["stacking_unknown"]


@pytest.fixture(scope="module")
def head():
    return synthetic_scan(synthetic_labels(1.5)).upright()


@pytest.mark.parametrize(("degrees", "order"), [((0, 0, 0), 0), ((35, 0, 0), 9), ((-35, 0, 0), 22), ((10, 25, 25), 47)])
def test_a_rightly_stored_head_passes_however_it_is_tilted(head, degrees, order):
    tilted = head.with_array(resample(head, turned(head.grid, degrees)).array)
    oriented = orient(Scan(reordered(tilted, *AXIS_ORDERS[order])), RUNTIME)
    assert oriented.is_checked and not oriented.findings


@pytest.mark.parametrize("seed", range(6))
def test_a_refusal_offers_the_true_axes_and_those_pass(head, seed):
    rng = np.random.default_rng(seed)
    truth = reordered(head, *AXIS_ORDERS[rng.integers(2, len(AXIS_ORDERS))])
    scan = Scan(Volume(truth.array, head.affine))
    code, _, axes = refusal(scan)
    assert code == "wrong_orientation" and axes_of(truth.grid) in axes
    assert not orient(scan.with_axes(axes_of(truth.grid)), RUNTIME).findings


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)], ids=["axial", "coronal"])
@pytest.mark.parametrize("step", [1, -1])
def test_the_anatomy_decides_open_stacking(head, order, step):
    truth = reordered(head, order, (step, 1, 1))
    scan = Scan(reordered(head, order, (1, 1, 1)).with_array(truth.array), open_stacking=True)
    oriented = orient(scan, RUNTIME)
    assert axes_of(oriented.scan.volume.grid) == axes_of(truth.grid) and not oriented.scan.open_stacking
    assert oriented.image.volume is oriented.scan.volume
    assert ("confirms" if step == 1 else "other direction") in oriented.scan.corrections[-1]


@pytest.fixture(scope="module")
def cbct(data):
    return read_scan(data / "validation/cbct/dicom").volume


@pytest.mark.parametrize("centre_mm", [(90, 58, 62), (69, 76, 52), (108, 66, 44)], ids=["incisors", "right", "left"])
def test_a_real_small_field_passes_and_reversed_is_refused(cbct, centre_mm):
    field = resample(cbct, Grid.upright((80, 80, 80), 0.5, np.subtract(centre_mm, 20)))
    assert orient(Scan(field), RUNTIME).shows_jaw
    assert "lies upside down in" in refusal(Scan(field.with_array(field.array[::-1])))[1]
