"""Teeth that the simulator grows."""

import numpy as np
import pytest
from scipy import ndimage

from jawseg.training.simulation import Anatomy
from jawseg.training.simulation.arches import with_new_teeth
from jawseg.training.simulation.fields import points_of
from jawseg.training.simulation.synthetic import SYNTHETIC_LABELS, synthetic_labels
from jawseg.training.simulation.tooth import LOWER_ROW, UPPER_ROW
from jawseg.volume import Grid

STEP_MM = 0.25


def drawn(tooth, seed=0):
    """The tooth and its pulp as masks, with the axes height, distal and outward."""
    points = np.mgrid[-2:32:STEP_MM, -9:9:STEP_MM, -9:9:STEP_MM].astype(np.float32)
    depths = tooth.depths(points.reshape(3, -1).T, np.random.default_rng(seed))
    return [depth.reshape(points.shape[1:]) > 0 for depth in depths]


@pytest.mark.parametrize("tooth", [*UPPER_ROW, *LOWER_ROW])
def test_a_tooth_has_its_stated_sizes_and_its_pulp_inside(tooth):
    solid, pulp = drawn(tooth)
    crown = np.ptp(np.argwhere(solid[: int((tooth.crown_mm + 1) / STEP_MM)]), axis=0) + 1
    assert crown[1:] * STEP_MM == pytest.approx([tooth.widths_mm[0], tooth.depths_mm[0]], abs=0.6)
    assert solid.any(axis=(1, 2)).sum() * STEP_MM == pytest.approx(tooth.crown_mm + tooth.root_mm, abs=1.8)
    assert ndimage.label(solid)[1] == 1 and 0 < pulp.sum() < 0.15 * solid.sum() and solid[pulp].all()


@pytest.mark.parametrize(("tooth", "roots"), [(UPPER_ROW[0], 1), (LOWER_ROW[5], 2), (UPPER_ROW[5], 3)])
def test_molars_have_several_roots(tooth, roots):
    assert ndimage.label(drawn(tooth)[0][int((tooth.crown_mm + 11) / STEP_MM)])[1] == roots


def test_new_rows_stand_on_the_old_arches_with_roots_in_bone_and_crowns_free():
    labels = synthetic_labels(1.0)
    old = Anatomy.from_labels(labels.crop(np.s_[:100, :130, :]), SYNTHETIC_LABELS)
    new = with_new_teeth(old, np.random.default_rng(0))
    for before, jaw in ((old.upper, new.upper), (old.lower, new.lower)):
        tips, roots = np.float32(jaw.tips_mm), np.float32(jaw.roots_mm)
        assert 12 <= len(tips) <= 14 and jaw is not before
        assert np.linalg.norm(tips[:, None] - before.tips_mm, axis=2).min(axis=1).max() < 7
        assert (jaw.bone(roots) > 0).all() and (jaw.bone(tips) < 0).all()
        crowns = tips + 0.25 * (roots - tips)
        assert (jaw.teeth(crowns) > 0).all() and jaw.tooth_number.nearest(crowns).tolist() == list(range(len(tips)))
        grid = Grid.upright((100, 140, 160), 0.5, tips.mean(0) - [40, 35, 25])
        assert 4 < (jaw.teeth(points_of(grid)) > 0).sum() * grid.voxel_ml < 13
