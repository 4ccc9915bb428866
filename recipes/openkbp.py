"""Make OpenKBP's training cases fit to train four labels on.

    python recipes/openkbp.py DATA OUT [MODEL]

The radiotherapy staff's contours often stop below the condyles and sometimes take in teeth, so those places are
ignored. Without MODEL, the skull and teeth stay unlabelled. With it, they are model-labelled by its locator.
OUT/whole holds the scans for the locator, and OUT/contours holds them cut to the jaws, with the contours alone.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from jawseg import load_model, open_dataset
from jawseg.anatomy import JAWS
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.resample import resample, resample_labels
from jawseg.volume import bounding_box

SKULL, MANDIBLE, UPPER_TEETH, LOWER_TEETH = JAWS.labels.values()
IGNORE = 5
BONE_HU, ENAMEL_HU = 130, 1900


def contour_labels(image, contour):
    hu, labels = image.array, contour * np.uint8(MANDIBLE)
    z, y, x = np.ix_(*(np.arange(n) * step for n, step in zip(hu.shape, image.spacing_mm, strict=True)))
    (bottom, top), (front, back), (right, left) = (
        np.array([part.start, part.stop]) * step
        for part, step in zip(bounding_box(contour), image.spacing_mm, strict=True)
    )
    above = (z > top - 8) & (z < max(top + 12, bottom + 105)) & (y > front + 35) & (y < back + 22)
    aside = (np.abs(x - (right + left) / 2) > 32) & (x > right - 15) & (x < left + 15)
    labels[above & aside & ~contour & ndimage.binary_dilation(hu > BONE_HU)] = IGNORE
    labels[contour & (hu > ENAMEL_HU)] = IGNORE
    return labels


def with_model_labels(image, labels, locator):
    """The model's skull and teeth on a grid fine enough for thin bone, beside the contour's mandible."""
    rough = locator(Image.of(image), None, Runtime())
    grid = rough.grid
    shares, given = rough.array / np.float32(255), resample_labels(image.with_array(labels), grid).array
    height = np.arange(grid.shape[0])[:, None, None]
    jaw = bounding_box(given == MANDIBLE)[0]
    pieces, _ = ndimage.label(shares[0] > 0.25)
    skull = (pieces == np.bincount(pieces[pieces > 0], minlength=2).argmax()) & (pieces > 0) & (height > jaw.start)
    near_jaw = ndimage.binary_dilation(given == MANDIBLE, iterations=5)
    out = np.where(given == MANDIBLE, MANDIBLE, 0).astype(np.uint8)
    # A thin wall fills little of a voxel: it is neither skull nor background here.
    out[(out == 0) & ndimage.binary_dilation(skull, iterations=3) & (shares[0] > 0.04)] = IGNORE
    out[(given != MANDIBLE) & near_jaw & (shares[1:].sum(0) > 0.15) | (given == IGNORE) & (shares[1] > 0.1)] = IGNORE
    out[(given != MANDIBLE) & skull & (shares[0] > 0.6)] = SKULL
    out[(given == IGNORE) & (shares[1] > 0.6)] = MANDIBLE
    out[(given != MANDIBLE) & near_jaw & (shares[2] > 0.6)] = UPPER_TEETH
    out[near_jaw & (shares[3] > 0.6)] = LOWER_TEETH
    return rough.channel(0).with_array(out)


def ignore_rest_of_face(hu, labels):
    """Bone above the mandible that the model left out is not known to be background."""
    heights, depths, _ = bounding_box(labels == MANDIBLE)
    face = np.s_[heights.start + 8 :, : depths.start + 26]
    labels[face][(labels[face] == 0) & ndimage.maximum_filter(hu[face] > BONE_HU, 3)] = IGNORE


def write(folder, name, image, labels, unlabelled):
    for volume, path in ((image, f"imagesTr/{name}_0000.nii"), (labels, f"labelsTr/{name}.nii")):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        volume.to_nibabel().to_filename(folder / path)
    names = {"background": 0, **{k: v for k, v in JAWS.labels.items() if k not in unlabelled}, "ignore": IGNORE}
    (folder / "dataset.json").write_text(json.dumps({"labels": names, "unlabelled": unlabelled, "file_ending": ".nii"}))


def main(data, out, model=None):
    others = [name for name in JAWS.labels if name != "mandible"]
    locator = model and load_model(model).stages[0]
    for case in open_dataset(data / "openkbp", check=False).cases:
        image, contour = (volume.upright() for volume in case.load())
        box = bounding_box(image.array > -500, margin=3)
        image, contour = image.crop(box), contour.array[box] > 0
        labels = image.with_array(contour_labels(image, contour))
        if model:
            found = with_model_labels(image, labels.array, locator)
            finer = resample(image, found.grid)
            ignore_rest_of_face(finer.array, found.array)
            write(out / "whole", case.name, finer, found, [])
        else:
            write(out / "whole", case.name, image, labels, others)
        box = bounding_box(contour, margin=np.ceil(45 / image.spacing_mm))
        write(out / "contours", case.name, image.crop(box), labels.crop(box), others)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
