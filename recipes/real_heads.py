"""Label the four real heads with a model, and mend the result. The maps are model-labelled.

    python recipes/real_heads.py DATA OUT MODEL

The mending answers what the slices showed: parts of the first vertebra taken for skull, holes in marrow and pulp,
thin bright bone left out, sinus walls too thin to show, filled joint spaces, and stray teeth.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import jawseg
from jawseg.anatomy import JAWS
from jawseg.models.grey import Image
from jawseg.outputs.label_files import write_nifti_labels
from jawseg.volume import bounding_box

SKULL, MANDIBLE, UPPER_TEETH, LOWER_TEETH = JAWS.labels.values()
#: For each scan: x and y of the dens, and z of the joints between skull and atlas, in LPS millimetres.
JOINTS = {
    "visible-human-male": (251, 249, 1104),
    "vtk-fullhead": (117, 143, 85),
    "visible-human-female": (247, 240, 1579),
    "cptac-lscc": (-3, 4, -965),
}


def large_pieces(mask, least_ml):
    pieces, _ = ndimage.label(mask)
    return mask & (np.bincount(pieces.ravel()) >= least_ml * 8000)[pieces]


def closed(mask, voxels):
    return ndimage.minimum_filter(ndimage.maximum_filter(mask, voxels), voxels)


def smoothed(mask):
    return ndimage.gaussian_filter(mask * np.uint8(255), 1.0, truncate=2) > 120


def sinus_walls(skull, grey):
    """A wall around each sinus, wherever the skull has none. A sinus is air that bone already half surrounds."""
    air = grey < -0.5
    cavities, count = ndimage.label(ndimage.minimum_filter(air, 5))
    to_core, nearest = ndimage.distance_transform_edt(cavities == 0, 0.5, return_indices=True)
    cavities = cavities[tuple(nearest)]
    lining = ~air & (to_core < 2.4)
    walled = np.bincount(cavities[lining], ndimage.maximum_filter(skull, 5)[lining], count + 1)
    is_sinus = walled > 0.55 * np.bincount(cavities[lining], minlength=count + 1)
    to_air = ndimage.distance_transform_edt(~(air & is_sinus[cavities] & (to_core < 2.2)), 0.5)
    to_skull, nearest = ndimage.distance_transform_edt(~skull, 0.5, return_indices=True)
    # Where the nearest bone stands back from the air, what lines the sinus is mucosa.
    is_wall = (to_air[tuple(nearest)] < 1.6) | (to_skull > 3)
    return is_wall & (to_air > 0) & (to_air < 1.3) & (grey > -0.8)


def mend(labels, grey, joint):
    out, origin = labels.array, labels.affine[:3, 3]
    z, y, x = np.ix_(*(np.arange(n) * 0.5 + origin[a] - joint[a] for n, a in zip(out.shape, (2, 1, 0), strict=True)))
    neck = (np.abs(x) < 43) & (y > -14) & (y < 60) & (z < 6 * np.exp(-((x / 10) ** 2)) * (y < 12))
    out[(out > MANDIBLE) & (y > -30)] = SKULL
    box = bounding_box(large_pieces(out > SKULL, 1), margin=8)
    near, jaw, rows = out[box], out[box] == MANDIBLE, []
    for row in (UPPER_TEETH, LOWER_TEETH):
        rows.append(large_pieces(smoothed(ndimage.binary_fill_holes(closed(near == row, 2))), 0.06))
    jaw = large_pieces(smoothed(ndimage.binary_fill_holes(closed(jaw | rows[1], 3))), 3)
    # Near the joints, whatever hangs on the condyle by a thin bridge is the skull's.
    at_joints = np.broadcast_to((z > -2) & (y > -32), out.shape)[box]
    core = large_pieces(ndimage.binary_erosion(jaw, iterations=2), 0.3)
    dropped = jaw & at_joints & ~ndimage.binary_dilation(core, iterations=3)
    jaw &= ~dropped
    near[dropped] = SKULL * (grey[box][dropped] > 0.3)
    skull = (out == SKULL) | (out == UPPER_TEETH)
    skull |= closed(skull, 7) & (grey > 0.1)
    skull |= ndimage.maximum_filter(skull, 5) & (grey > 0.45) & ((y > -10) | (z > 0))
    face = bounding_box(skull & (np.abs(x) < 50) & (y < -8) & (z > -25) & (z < 75), margin=4)
    skull[face] |= sinus_walls(skull[face], grey[face])
    skull[box] &= ~ndimage.maximum_filter(jaw, 5) & ~(ndimage.binary_dilation(jaw, iterations=4) & (grey[box] < 0.3))
    skull = large_pieces(skull & ~neck, 0.6)
    skull[box] &= ~(ndimage.maximum_filter(rows[0], 3) & (near != SKULL))
    mended = skull * np.uint8(SKULL)
    mended[box][jaw & ~(ndimage.maximum_filter(rows[1], 3) & (near == 0))] = MANDIBLE
    mended[box][rows[0]], mended[box][rows[1]] = UPPER_TEETH, LOWER_TEETH
    return labels.with_array(mended)


def label(scan, model):
    found = jawseg.segment(scan, model).segmentation.probabilities
    shares = np.stack([volume.array for volume in found.values()])
    labels = (shares.argmax(axis=0) + 1).astype(np.uint8) * (shares.sum(axis=0, dtype=np.uint16) > 127)
    return found["mandible"].with_array(labels)


def main(data, out, model):
    out.mkdir(parents=True, exist_ok=True)
    for name, joint in JOINTS.items():
        if (out / f"{name}.nii.gz").exists():
            continue
        scan = jawseg.read_scan(data / "scans" / f"{name}.nii.gz").volume
        labels = label(scan, model)
        mended = mend(labels, Image.of(scan).on(labels.grid), joint)
        write_nifti_labels(out / f"{name}.nii.gz", mended, JAWS.labels)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
