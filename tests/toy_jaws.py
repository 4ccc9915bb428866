"""Coarse scans of a toy head with an arch for a mandible, and a spine of the same density that is no jaw."""

import numpy as np
from labelled_head import describe, write
from scipy.spatial.transform import Rotation

from jawseg.volume import Grid, Volume

LABELS = {"maxilla": 1, "mandible": 2}
#: Settings that fit these scans in a fraction of a second.
QUICK = {"spacings_mm": "4", "forests": 2, "voxels": 400, "features": 120, "patch": 7, "trees": 6, "candidates": 24}


def toy_head(seed, *, nod_degrees=None, spacing_mm=4.0):
    """A scan in Hounsfield units and its labels. Each seed has its own size, pose, place and noise."""
    rng = np.random.default_rng(seed)
    grid = Grid.upright([round(136 / spacing_mm)] * 3, spacing_mm, rng.uniform(-300, 300, 3))
    points = grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1)) - grid.corners_mm.mean(0) - rng.uniform(-5, 5, 3)
    angles = [rng.uniform(-6, 6) if nod_degrees is None else nod_degrees, *rng.uniform(-5, 5, 2)]
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    x, y, z = np.moveaxis(points @ turn / rng.uniform(0.93, 1.07, 3), -1, 0)
    arch = np.hypot(x, np.minimum(y, 0))
    body = (np.abs(arch - 33) < 6) & (y < 14) & (np.abs(z + 25) < 10)
    rami = (np.abs(arch - 33) < 6) & (np.abs(y - 8) < 7) & (np.abs(z + 8) < 20)
    labels = 2 * (body | rami) + ((arch < 22) & (y < 0) & (np.abs(z - 14) < 6))
    image = np.where((x / 52) ** 2 + (y / 58) ** 2 + (z / 60) ** 2 < 1, 0.0, -1000)
    image[(np.hypot(x, y - 12) < 8) & (z < 20)] = -1000
    image[(labels > 0) | ((np.hypot(x, y - 36) < 9) & (np.abs(z) < 35))] = 900
    image += rng.normal(0, 30, grid.shape)
    return Volume(image.astype(np.int16), grid.affine), Volume(labels.astype(np.uint8), grid.affine)


def write_dataset(folder, seeds, **description):
    for seed in seeds:
        image, labels = toy_head(seed)
        write(folder / "imagesTr" / f"p{seed}_0000.nii", image)
        write(folder / "labelsTr" / f"p{seed}.nii", labels)
    describe(folder, **{"labels": {"background": 0, **LABELS}} | description)
    return folder


def dice(found, wanted):
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum())
