"""The named segments of a 3D Slicer segmentation, as one label map."""

import itertools
from collections.abc import Mapping

import numpy as np

from jawseg.anatomy import canonical_name


def merge_segments(layers: np.ndarray, fields: Mapping[str, str]) -> tuple[np.ndarray, dict[str, int]]:
    """The labels and their values by name, from voxels of shape (..., layers) and the file's `Segment` fields.

    A segment keeps its value unless one in an earlier layer has it. Segments of one name become one label. Where
    segments overlap the smaller wins, so teeth drawn over a jaw stay teeth.
    """
    segments = []
    for n in itertools.takewhile(lambda n: f"Segment{n}_Name" in fields, itertools.count()):
        # Before Slicer 4.11 each segment had a layer to itself.
        layer = int(fields.get(f"Segment{n}_Layer", n if layers.shape[-1] > 1 else 0))
        name = canonical_name(fields[f"Segment{n}_Name"]) or f"segment_{n + 1}"
        segments.append((layer, int(fields.get(f"Segment{n}_LabelValue", 1)), name))
    names: dict[str, int] = {}
    taken = {value for _, value, _ in segments}
    for _, value, name in sorted(segments):
        names.setdefault(name, max(taken | set(names.values())) + 1 if value in names.values() else value)
    if layers.shape[-1] == 1 and len(names) == len(segments):
        return layers[..., 0], names
    labels = np.zeros(layers.shape[:-1], np.min_scalar_type(max(names.values())))
    for layer, value, name in sorted(segments, key=lambda one: -np.count_nonzero(layers[..., one[0]] == one[1])):
        labels[layers[..., layer] == value] = names[name]
    return labels, names
