"""The named segments of a 3D Slicer segmentation, as one label map."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from jawseg.anatomy import canonical_name

#: Says by a segment's canonical name whether it is read.
type Wanted = Callable[[str], bool]


def merge_segments(
    layers: np.ndarray, fields: Mapping[str, str], only: Wanted | None = None
) -> tuple[np.ndarray, dict[str, int]]:
    """The labels and their values by name, from voxels of shape (..., layers) and the file's `Segment` fields.

    A segment keeps its value unless one in an earlier layer has it. Segments of one name become one label. Where
    segments overlap the smaller wins, so teeth drawn over a jaw stay teeth.
    """
    listed = []
    for n in itertools.takewhile(lambda n: f"Segment{n}_Name" in fields, itertools.count()):
        # Before Slicer 4.11 each segment had a layer to itself.
        layer = int(fields.get(f"Segment{n}_Layer", n if layers.shape[-1] > 1 else 0))
        value = int(fields.get(f"Segment{n}_LabelValue", 1))
        if layer not in range(layers.shape[-1]) or value not in range(1, 2**31):
            raise ValueError(f"segment {n + 1} has the value {value} in layer {layer}")
        listed.append((layer, value, canonical_name(fields[f"Segment{n}_Name"]) or f"segment_{n + 1}"))
    segments = [segment for segment in listed if only is None or only(segment[2])]
    names: dict[str, int] = {}
    taken = {value for _, value, _ in segments}
    for _, value, name in sorted(segments):
        names.setdefault(name, max(taken | set(names.values())) + 1 if value in names.values() else value)
    if layers.shape[-1] == 1 and len(names) == len(listed):
        return layers[..., 0], names
    labels = np.zeros(layers.shape[:-1], np.min_scalar_type(max(names.values(), default=0)))
    for layer, value, name in sorted(segments, key=lambda one: -np.count_nonzero(layers[..., one[0]] == one[1])):
        labels[layers[..., layer] == value] = names[name]
    return labels, names
