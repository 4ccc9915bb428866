import numpy as np
import pytest
from commands import jawseg, refusal
from scipy import ndimage

from jawseg.anatomy import JAWS
from jawseg.errors import JawsegError
from jawseg.models.grey import measure_grey_scale
from jawseg.outputs.label_files import write_nifti_labels
from jawseg.training.datasets import open_dataset
from jawseg.training.simulation import Anatomy, View, simulate_case, simulate_scan
from jawseg.training.simulation.fields import Field, noise, points_of
from jawseg.training.simulation.posture import _bite, _towards
from jawseg.training.simulation.props import with_props
from jawseg.training.simulation.site import Site
from jawseg.training.simulation.streaks import with_streaks
from jawseg.training.simulation.surgery import Cut, hardware
from jawseg.training.simulation.synthetic import SYNTHETIC_LABELS, synthetic_labels, synthetic_scan
from jawseg.volume import Grid, Volume

MAXILLA, MANDIBLE, UPPER, LOWER = JAWS.labels.values()
AROUND_JAWS = np.s_[:112, :125, 12:-12]
VIEW = View(120, 1.5)


@pytest.fixture(scope="module")
def labels():
    return synthetic_labels(1.0).crop(AROUND_JAWS)


@pytest.fixture(scope="module")
def anatomy(labels):
    return Anatomy.from_labels(labels, SYNTHETIC_LABELS)


def test_depth_is_the_distance_to_the_surface():
    grid = Grid.upright((50, 50, 50), 0.5, (-12, -12, -12))
    radii = np.linalg.norm(points_of(grid), axis=1)
    depth = Field.depth_of(Volume((radii < 8).reshape(grid.shape), grid.affine))
    points = np.random.default_rng(0).uniform(-7, 7, (500, 3)).astype(np.float32)
    assert np.abs(depth(points) - (8 - np.linalg.norm(points, axis=1))).max() < 0.75
    assert abs(depth(8 * points / np.linalg.norm(points, axis=1, keepdims=True)).mean()) < 0.1


def test_noise_is_standard_and_smooth():
    points = np.random.default_rng(0).uniform(-300, 300, (20_000, 3)).astype(np.float32)
    here, beside = (noise(points + shift, 10, np.random.default_rng(1)) for shift in (0, 0.3))
    assert abs(here.mean()) < 0.1 and 0.85 < here.std() < 1.1 and np.corrcoef(here, beside)[0, 1] > 0.98


def test_a_row_is_parted_into_teeth_in_order_along_the_arch(anatomy):
    assert 12 <= len(anatomy.lower.tips_mm) <= 16
    assert (np.diff(anatomy.lower.tips_mm[:, 0]) > -1).all()
    assert (anatomy.lower.roots_mm[:, 2] < anatomy.lower.tips_mm[:, 2]).all()
    assert (anatomy.upper.roots_mm[:, 2] > anatomy.upper.tips_mm[:, 2]).all()
    np.testing.assert_allclose(anatomy.condyles_mm, [[-51, 81, 39], [51, 81, 39]], atol=5)


def test_a_closed_bite_touches_an_open_one_does_not_and_the_joints_stay(anatomy):
    crowns, seen = anatomy.upper.teeth_surface_mm, set()
    for seed in range(25):
        jaw, opening_deg = _bite(anatomy, np.random.default_rng(seed))
        gap_mm = -np.maximum(anatomy.lower.teeth(jaw(crowns)), anatomy.lower.bone(jaw(crowns))).max()
        if opening_deg == 0:
            joints = anatomy.condyles_mm.astype(np.float32)
            assert gap_mm < 0.5 and np.abs(jaw(joints) - joints).max() < 4
        elif opening_deg > 8:
            assert gap_mm > 2
        seen.add(np.digitize(opening_deg, [0.1, 8]))
    assert seen == {0, 1, 2}


def test_the_head_grows_towards_another_mandible(anatomy):
    own = anatomy.lower.surface_mm
    wider = (own - own.mean(0)) * [1.2, 1, 1] + own.mean(0)
    shown = _towards(own, wider + [40, -7, 100], 1.0)(wider.astype(np.float32)).astype(np.float32)
    assert np.abs(anatomy.lower.bone(shown)).mean() < 0.4 * np.abs(anatomy.lower.bone(np.float32(wider))).mean()


def test_streaks_are_darkest_between_two_pieces_of_metal_and_keep_to_their_slice():
    values = np.zeros((3, 80, 80), np.float32)
    values[1, 36:44, 10:18] = values[1, 36:44, 60:68] = 20
    values = with_streaks(values, 0.5, np.random.default_rng(0))
    assert not values[[0, 2]].any()
    assert values[1, 37:43, 25:55].mean() < -0.2 and values[1, 37:43, 25:55].mean() < values[1, :25].mean() - 0.2


@pytest.mark.parametrize("seed", range(6))
def test_labels_lie_on_the_bone_that_the_scan_shows(anatomy, seed):
    image, labels = simulate_scan(anatomy, np.random.default_rng(seed), view=VIEW)
    assert image.grid.matches(labels.grid) and set(np.unique(labels.array)) <= {0, 1, 2, 3, 4}
    values = measure_grey_scale(image).normalise(image.array)
    jaw = np.isin(labels.array, (MANDIBLE, LOWER))
    brightness = {shift: values[np.roll(jaw, shift, (0, 1, 2))].mean() for shift in (-1, 0, 1)}
    assert brightness[0] > max(brightness[-1], brightness[1], 0.25)
    assert ndimage.center_of_mass(labels.array == MAXILLA)[0] > ndimage.center_of_mass(jaw)[0]


def test_teeth_carry_the_number_of_their_side_in_mirrored_heads_too(anatomy):
    mirrored = set()
    for seed in range(4):
        case = simulate_case(anatomy, np.random.default_rng(seed), view=View(80, 1.25), new_teeth_share=1)
        at = np.argwhere(case.teeth.array)
        quadrants, left_mm = case.teeth.array[*at.T] // 10, case.teeth.grid.to_mm(at)[:, 0]
        assert np.array_equal(case.labels.array[*at.T], np.where(quadrants < 3, UPPER, LOWER))
        if len(at):
            assert left_mm[np.isin(quadrants, (2, 3))].mean() > left_mm[np.isin(quadrants, (1, 4))].mean() + 10
            mirrored.add(case.patient.posture.is_mirrored)
    assert mirrored == {False, True}


def test_a_cut_moves_one_fragment_and_leaves_the_far_jaw_whole():
    cut = Cut(np.zeros(3), np.float32([1, 0, 0]), 1, 30, 0, np.float32([0, 0, 3]), seed=0)
    points = np.float32([[-2, 0, 0], [0.5, 0, 0], [2, 0, 0], [0.5, 80, 0]])
    assert (cut.gap(points) > 0).tolist() == [False, True, False, False]
    np.testing.assert_allclose((points - cut.moved(points))[:, 2], [0, 3, 3, 0])


def test_plates_lie_on_the_outside_of_the_bone_and_screws_enter_it(anatomy):
    points = points_of(Grid.upright((60, 90, 110), 1, (-55, -10, -45)))
    site, bone = Site(anatomy, anatomy.lower, anatomy.mouth_mm, 60), anatomy.lower.bone(points)
    near = bone > -3.6
    found = [hardware(site, None, points[near], bone[near], np.random.default_rng(seed)) for seed in range(20)]
    plates, screws = (np.any([getattr(one, part) > 0 for one in found], axis=0) for part in ("plates", "screws"))
    assert plates.sum() > 100 and (bone[near][plates] < 0).all() and (bone[near][screws] > 1).any()


def test_props_change_much_of_the_scan_but_none_of_its_anatomy(labels):
    jaws = labels.array * (labels.array <= LOWER)
    patient = labels.with_array(np.where(labels.array, np.float32(0), np.float32(-1)))
    near = ndimage.binary_dilation(jaws > 0, iterations=3)
    changed = [with_props(patient, jaws, near, np.random.default_rng(seed)).array != patient.array for seed in range(8)]
    assert np.sum(changed) > 5000 and not np.any(changed, axis=0)[jaws > 0].any()


def test_the_seed_decides_the_scan(anatomy):
    first, again, other = (simulate_scan(anatomy, np.random.default_rng(s), view=VIEW)[0].array for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_command_writes_a_data_set_of_one_patient_from_a_labelled_scan(labels, tmp_path, capsys):
    paths = tmp_path / "labels.nii.gz", tmp_path / "scan.nii"
    write_nifti_labels(paths[0], labels.with_array(labels.array * (labels.array <= LOWER)), JAWS.labels)
    synthetic_scan(labels).to_nibabel().to_filename(paths[1])
    options = "--scan", paths[1], "--name", "head-a", "--count", 3, "--size", 120, "--spacing", 2, "--real-share", 1
    assert jawseg("simulate", paths[0], "-o", tmp_path / "set", *options) == 0
    dataset = open_dataset(tmp_path / "set")
    assert dataset.labels == JAWS.labels and len(dataset.cases) == 3
    assert len({case.patient for case in dataset.cases}) == 1
    assert "voxels a side" in refusal(capsys, "simulate", paths[0], "-o", tmp_path / "set", "--spacing", 0.01)


def test_a_map_without_a_jaw_is_refused(labels):
    with pytest.raises(JawsegError, match="needs a label named maxilla"):
        Anatomy.from_labels(labels, {"mandible": MANDIBLE})
