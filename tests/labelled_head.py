"""A tiny head of boxes with the four standard labels, and ways to store it."""

import json

import numpy as np
import SimpleITK as sitk

from jawseg.anatomy import JAWS
from jawseg.volume import Grid, Volume

GRID = Grid.upright((20, 22, 24), (2.0, 1.0, 1.0), (-10, 30, 100))
BOXES = {
    "maxilla": np.s_[13:17, 5:14, 6:17],
    "mandible": np.s_[3:7, 4:12, 5:19],
    "upper_teeth": np.s_[11:13, 5:8, 8:15],
    "lower_teeth": np.s_[7:9, 6:9, 7:13],
}


def head(values=JAWS.labels):
    array = np.zeros(GRID.shape, np.uint8 if max(values.values(), default=0) < 256 else np.uint16)
    for name, value in values.items():
        array[BOXES[name]] = value
    return Volume(array, GRID.affine)


def head_scan(seed=0):
    noise = np.random.default_rng(seed).integers(-40, 40, GRID.shape)
    return Volume((noise + 1000 * (head().array > 0)).astype(np.int16), GRID.affine)


def write(path, volume, names=None):
    """With `names`, as the segments of a `.seg.nrrd`."""
    image = volume.to_sitk()
    for index, (name, value) in enumerate((names or {}).items()):
        for key, text in {"ID": index, "Name": name, "LabelValue": value, "Layer": 0}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path)
    return path


def describe(folder, **content):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dataset.json").write_text(json.dumps(content))
