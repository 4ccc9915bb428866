"""Teeth, root tips and thin walls, on dental simulations of the three dentitions that are kept out of training.

    python benchmarks/held_out.py HEADS [--model MODEL] [--count 5]

HEADS is the folder `held-out` that recipes/dentitions.py writes. The scans are kept in HEADS/simulated.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
from accuracy import LOWER_TEETH, MAXILLA, UPPER_TEETH, dice, show
from scipy import ndimage
from scipy.spatial import KDTree

import jawseg
from jawseg.scans import read_labels
from jawseg.training.simulation import Anatomy, View, simulate_case
from jawseg.volume import where

VIEW = View(80, 0.4)
TIP_MM = 1.0
#: A root ends in the last so much of its tooth, which must be at least this long to have one.
APEX_MM, ROOTED_MM = 3.0, 14.0
#: A wall is thin if it is nowhere nearby deeper than this, and open if no skull lies this far along its normal.
THIN_DEPTH_MM, ACROSS_MM = 1.0, 1.5
#: What lies this near to the edge of the field, or to a tooth, is no thin wall.
CLEAR_MM = 2.0


def cases(heads, count):
    """Each case's scan, labels and tooth numbers."""
    for path in sorted(heads.glob("*.nii.gz")):
        anatomy = None
        for seed in range(count):
            kept = heads / "simulated" / f"{path.name}-{seed}.pkl"
            if not kept.exists():
                labels = None if anatomy else read_labels(path)
                anatomy = anatomy or Anatomy.from_labels(labels.volume, labels.names)
                case = simulate_case(
                    anatomy, np.random.default_rng([seed, *path.name.encode()]), view=VIEW, new_teeth_share=0
                )
                kept.parent.mkdir(exist_ok=True)
                kept.write_bytes(pickle.dumps((case.scan, case.labels.array, case.teeth.array, case.is_cone_beam)))
            yield pickle.loads(kept.read_bytes())


def in_field(scan):
    """The voxels that are clear of the array's edge and of its padding."""
    is_padding = ndimage.maximum_filter(scan.array, 3) == scan.array.min()
    spaces, _ = ndimage.label(is_padding)
    is_padding &= np.isin(spaces, spaces[:: len(spaces) - 1, :: spaces.shape[1] - 1, :: spaces.shape[2] - 1])
    return ndimage.minimum_filter(~is_padding, 2 * round(CLEAR_MM / VIEW.spacing_mm) + 1, mode="constant")


def root_tips(numbers):
    """The voxel at the end of each root. The first axis points up."""
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        if box is None:
            continue
        points = where(numbers[box] == number)
        axis = np.linalg.svd(points - points.mean(0), full_matrices=False)[2][0]
        along_mm = points @ axis * np.sign(axis[0]) * (1 if number < 30 else -1) * VIEW.spacing_mm
        if np.ptp(along_mm) < ROOTED_MM:
            continue
        ends = np.zeros(numbers[box].shape, bool)
        ends[*points[along_mm > along_mm.max() - APEX_MM].T] = True
        root_of = ndimage.label(ends, np.ones((3, 3, 3)))[0][*points.T]
        for root in range(1, root_of.max() + 1):
            yield points[root_of == root][along_mm[root_of == root].argmax()] + [part.start for part in box]


def tips_found(found, numbers, clear):
    """For each root, whether the surface of the teeth that were found passes within `TIP_MM` of its tip."""
    teeth = np.isin(found, (UPPER_TEETH, LOWER_TEETH))
    surface, tips = where(teeth & ~ndimage.binary_erosion(teeth)), [tip for tip in root_tips(numbers) if clear[*tip]]
    if not tips or not len(surface):
        return np.zeros(len(tips), bool)
    return KDTree(surface).query(tips)[0] * VIEW.spacing_mm <= TIP_MM


def walls_open(found, truth, clear):
    """For points in the middle of the skull's thin walls, whether a ray across the wall meets no skull."""
    step, skull = VIEW.spacing_mm, truth == MAXILLA
    depth_mm = ndimage.distance_transform_edt(skull | (truth == UPPER_TEETH), step)
    is_stout = ndimage.maximum_filter((depth_mm > THIN_DEPTH_MM) | (truth > MAXILLA), 2 * round(CLEAR_MM / step) + 1)
    points = where(skull & clear & ~is_stout & (depth_mm >= ndimage.maximum_filter(depth_mm, 3) - 0.1))[::5]
    if not len(points):
        return np.zeros(0, bool)
    # A wall's normal is the direction in which the bone around a point spreads least. A strut or crumb has none.
    around = where(np.ones((9, 9, 9))) - 4
    weights = skull[*np.moveaxis(points[:, None] + around, 2, 0)] * (np.linalg.norm(around, axis=1) <= 4)
    spreads, axes = np.linalg.eigh(np.einsum("pn,ni,nj->pij", weights.astype(float), around, around, optimize=True))
    is_wall = spreads[:, 0] < 0.5 * spreads[:, 1]
    rays = points[is_wall, None] + axes[is_wall, None, :, 0] * np.arange(-ACROSS_MM, ACROSS_MM, 0.2)[:, None] / step
    return ~(found[*np.moveaxis(np.rint(rays).astype(int), 2, 0)] == MAXILLA).any(axis=1)


def measure(scan, truth, numbers, model):
    try:
        found = jawseg.segment(scan, model).labels.array
    except jawseg.JawsegError:
        found = np.zeros_like(truth)
    clear = in_field(scan)
    rows = [dice(found, truth, row) for row in (UPPER_TEETH, LOWER_TEETH) if (truth == row).any()]
    return rows, tips_found(found, numbers, clear), walls_open(found, truth, clear)


def summary(results):
    rows, tips, walls = (np.concatenate(part) for part in zip(*results, strict=True))
    return {
        "scans": len(results),
        "Dice of the teeth": rows.mean(),
        "root tips": tips.mean(),
        "open wall": walls.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("heads", type=Path)
    parser.add_argument("--model", default="unet")
    parser.add_argument("--count", type=int, default=5, help="scans of each dentition")
    args = parser.parse_args()
    model, results, cone_beam = jawseg.load_model(args.model), [], []
    for scan, truth, numbers, is_cone_beam in cases(args.heads, args.count):
        results.append(measure(scan, truth, numbers, model))
        cone_beam += results[-1:] * is_cone_beam
    show("All", summary(results))
    show("Cone beam alone", summary(cone_beam))


if __name__ == "__main__":
    main()
