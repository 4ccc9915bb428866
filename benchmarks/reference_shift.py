"""How much of the teeth's disagreement with the CBCT's reference lies in where the reference puts them.

    python benchmarks/reference_shift.py DATA [--model MODEL]

The reference comes from a later scan, after the teeth had moved. Here each neighbourhood of it is shifted, by at most
1.5 mm, to fit the result best. That fit flatters the result, so it explains the model card's figures and does not
replace them. The last figure is what a result of exactly the reference's shapes, in the fitted places, would score.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from accuracy import LOWER_TEETH, UPPER_TEETH, dice, read_on, show
from scipy import ndimage

import jawseg
from jawseg.volume import bounding_box

#: In voxels of 0.5 mm: the shifts tried, and the sigma of a neighbourhood, which is about one tooth.
SHIFTS = [shift for shift in itertools.product(range(-3, 4), repeat=3) if np.linalg.norm(shift) <= 3]
SIGMA = 8


def fitted(reference, found):
    """The moved mask, and its mean shift in millimetres."""
    misfits = ((np.roll(reference, shift, (0, 1, 2)) != found)[::2, ::2, ::2] for shift in SHIFTS)
    best = np.argmin([ndimage.gaussian_filter(np.float32(misfit), SIGMA / 2) for misfit in misfits], axis=0)
    at = np.indices(reference.shape)
    shifts = np.moveaxis(np.array(SHIFTS)[best[*(at // 2)]], -1, 0)
    moved = ndimage.map_coordinates(reference, at - shifts, order=0)
    return moved, np.linalg.norm(shifts, axis=0)[moved].mean() / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="unet")
    args = parser.parse_args()
    folder = args.data / "validation/cbct"
    labels = jawseg.segment(folder / "dicom", args.model).labels
    reference, regions = (read_on(folder / f"{name}.nii.gz", labels) for name in ("reference", "regions"))
    box = bounding_box(reference >= UPPER_TEETH, margin=10)
    holds = regions[box] > 0
    for title, row in (("Lower teeth", LOWER_TEETH), ("Upper teeth", UPPER_TEETH)):
        found, given = labels.array[box] == row, reference[box] == row
        moved, shift_mm = fitted(given, found & holds)
        pairs = {"Dice": (found, given), "after moving": (found, moved), "moved against unmoved": (moved, given)}
        scores = {name: dice(a[holds], b[holds], True) for name, (a, b) in pairs.items()}
        show(title, {"mean shift in mm": shift_mm} | scores)


if __name__ == "__main__":
    main()
