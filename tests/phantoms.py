"""A small head that has no symmetry, defined at every point, so that it can be sampled on any grid."""

import numpy as np
from geometry import points_mm
from labelled_head import describe

from jawseg.volume import Grid, Volume

CENTRE = np.array([12.0, -40.0, 300.0])
GRID = Grid.upright((37, 43, 47), (1.5, 1.25, 1.25), CENTRE - (28.5, 26.0, 27.0))
#: The mandible is a bent rod that rises on the patient's left only. From `CENTRE`, in LPS.
ROD = np.array([[-14.0, 8, -8], [-6, -11, -9], [9, -10, -8], [14, 6, -6], [13, 9, 12]])
ROD_MM, TOOTH, TOOTH_MM = 4.5, np.array([-5.0, -10, -3]), 4.0
LABELS = {"mandible": 2, "lower_teeth": 4}


def tooth_distance_mm(points):
    return np.linalg.norm(points - CENTRE - TOOTH, axis=-1) - TOOTH_MM


def jaw_distance_mm(points):
    """From the surface of the mandible with its tooth; negative inside."""
    distances = [tooth_distance_mm(points)]
    for start, along in zip(ROD + CENTRE, np.diff(ROD, axis=0), strict=False):
        share = np.clip((points - start) @ along / (along @ along), 0, 1)
        distances.append(np.linalg.norm(points - start - share[..., None] * along, axis=-1) - ROD_MM)
    return np.min(distances, axis=0)


def head_scan(grid=GRID, *, seed=0, jaw=True):
    """Air at -1000, soft tissue at 0, bone at 1000 and the tooth's core at 2500, with noise."""
    points = points_mm(grid)

    def inside(distance_mm):
        return np.clip(0.5 - distance_mm / 2.5, 0, 1)

    values = 1000 * inside(np.linalg.norm(points - CENTRE, axis=-1) - 27) - 1000
    if jaw:
        values += 1000 * inside(jaw_distance_mm(points)) + 1500 * inside(tooth_distance_mm(points) + 1.25)
    return Volume(np.rint(values + np.random.default_rng(seed).normal(0, 15, grid.shape)).astype(np.int16), grid.affine)


def head_labels(grid=GRID, labels=LABELS):
    """The first label is the jaw. A second is the tooth; without one, the tooth is part of the jaw."""
    points, array = points_mm(grid), np.zeros(grid.shape, np.uint8)
    for value, distance in zip(labels.values(), (jaw_distance_mm, tooth_distance_mm), strict=False):
        array[distance(points) < 0] = value
    return Volume(array, grid.affine)


def write(path, volume):
    path.parent.mkdir(parents=True, exist_ok=True)
    volume.to_nibabel().to_filename(path)
    return path


def write_dataset(folder, labels=LABELS, cases=3):
    """In nnU-Net's layout."""
    describe(folder, labels={"background": 0, **labels}, channel_names={"0": "CT"}, file_ending=".nii")
    for seed in range(cases):
        write(folder / "imagesTr" / f"head{seed}_0000.nii", head_scan(seed=seed))
        write(folder / "labelsTr" / f"head{seed}.nii", head_labels(labels=labels))
    return folder
