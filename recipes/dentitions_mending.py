"""Mend the real dentitions: number the teeth, part those that are merged, and part the upper bone from the lower.

The numbers are model-labelled, from unrolled pictures of the teeth.
"""

import numpy as np
from anatomy import MANDIBLE, SKULL
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage import segmentation

from jawseg.volume import Volume, bounding_box

#: The places of a chart as a dentist reads it: the upper row from the patient's right to left, then the lower.
PLACES = [*range(18, 10, -1), *range(21, 29), *range(48, 40, -1), *range(31, 39)]
#: For each patient, the source's value at each place. A value that stands twice holds two teeth; `+` joins pieces.
CHARTS = {
    1: (" . 25  . 24 23 20 18 16 13 11  9  7  5  5  3  .", " . 22 22 21 19 17 15  . 14 12 10  8  6  4  2  ."),
    3: (" .  2  5  7  8 10 12 14 17 19 22 23 25 26 27  .", " 4  3  6  6  9 11 13 15 16 18 20 21 24 24 28  ."),
    4: (" .  2  4  7  8 10 12 14 17 20 23 24 26 28 30  .", ". 3+5  6  9 11 13 15 16 18 19 21 22 25 27 29  ."),
    5: (" .  2  4  6  7 10 12 14 17 19 21 23 26 27 28  .", " .  3  5  8  9 11 13 15 16 18 20 22 24 25 29  ."),
    6: (" . 29 27 26 24 22 20 17 14 12 10  7  6  4  2  .", " . 28 25 23 21 19 18 16 15 13 11  9  8  5  3  ."),
    7: (" .  . 25 27 22 20 18 15 13 11  8  6  5  4  2  .", " . 26 23 24 21 19 17 16 14 12 10  9  7  3  .  ."),
    11: (" . 29 27 26 23 22 20 17 14 12 10  8  7  6  3  2", " . 30 28 25 24 21 19 18 16 15 13 11  9  .  5  4"),
    12: ("26 26 26 27 24 21 19 16 15 13 10  8  7  .  4  2", "29 28 25 23 22 20 18 17 14 14 12 11  9  6  5  3"),
    13: ("27 28  . 26 23 21 19 17 14 12  9  8  .  6  4  3", " . 29 25 24 22 20 18 16 15 13 11 10  7  7  5  2"),
    14: (" . 27  . 25 24 22 19 16 14 12 10  8  6  4  3  .", " . 26 23 21 20 18 17 15 15 13 11  9  7  5  2  ."),
    15: (" . 29 24 25 22 21 19  . 15 13 11  9  8  6  4  3", "30 28 27 26 23 20 18 17 16 16 14 12 10  7  5  2"),
    25: (" . 30 27 25 23 21 19 17 14 12  9  8  7  5  2  .", "29 28  . 26 24 22 20 18 16 15 13 11 10  6  3  4"),
    26: ("27 26 25 24 22 21 19 16 14 11 10  8  6  3  5  .", "29 28 25 24 23 20 18 17 15 13 12  9  7  4  3  2"),
}
#: The false teeth of bridges, of which the source has only a shell.
PONTICS = {1: [26]}
BONE = 1


def mended(source, patient):
    """An upright map of SKULL, MANDIBLE and FDI numbers, on the source's voxels."""
    source = source.upright()
    teeth = numbered(source, " ".join(CHARTS[patient]).split())
    teeth[np.isin(teeth, PONTICS.get(patient, []))] = 0
    bone = source.array == BONE
    # The source leaves a gap around each root, which the simulator draws itself.
    bone |= ndimage.binary_dilation(bone, iterations=2) & ndimage.binary_dilation(teeth, iterations=2)
    bone = ndimage.binary_fill_holes(bone | (teeth > 0)) & (teeth == 0)
    return source.with_array(np.where(teeth > 0, teeth, jaws_of(bone, teeth)).astype(np.uint8))


def numbered(source, chart):
    teeth = np.zeros_like(source.array, np.uint8)
    for entry in sorted(set(chart) - {"."}):
        numbers = [place for place, other in zip(PLACES, chart, strict=True) if other == entry]
        mask = np.isin(source.array, [int(value) for value in entry.split("+")], kind="table")
        box = bounding_box(mask, 3)
        joined = ndimage.binary_closing(mask[box]) if "+" in entry else mask[box]
        pieces = in_chart_order(parted(joined, len(numbers)), numbers)
        for number, piece in zip(numbers, pieces, strict=True):
            teeth[box][ndimage.binary_fill_holes(piece)] = number
    return teeth


def parted(mask, count):
    """`count` masks, grown from the cores that are left when `mask` is peeled until it falls apart most evenly."""
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 0.7)
    best, smallest = None, 0
    for level in np.arange(0.4, depth.max(), 0.3) if count > 1 else [0.4]:
        cores, _ = ndimage.label(depth > level)
        sizes = np.bincount(cores.ravel())[1:]
        largest = np.argsort(-sizes)[:count]
        if len(largest) == count and sizes[largest[-1]] > smallest:
            best, smallest = sum((cores == core + 1) * (n + 1) for n, core in enumerate(largest)), sizes[largest[-1]]
    pieces = segmentation.watershed(-depth, best, mask=mask)
    return [pieces == n + 1 for n in range(count)]


def in_chart_order(pieces, numbers):
    def centre(piece):
        return np.argwhere(piece).mean(0)

    if len({number < 30 for number in numbers}) == 2:
        return sorted(pieces, key=lambda piece: -centre(piece)[0])
    if all(number % 10 <= 2 for number in numbers):
        return sorted(pieces, key=lambda piece: centre(piece)[2])
    return sorted(pieces, key=lambda piece: centre(piece)[1], reverse=numbers[0] // 10 in (1, 4))


def jaws_of(bone, teeth):
    """Each part of the bone goes to the row that it reaches through the thickest bone; loose crumbs go."""
    solid, rows = bone | (teeth > 0), np.select([teeth > 30, teeth > 0], [MANDIBLE, SKULL]).astype(np.uint8)
    coarse = ndimage.maximum_filter(solid, 2)[::2, ::2, ::2]
    thickness = ndimage.gaussian_filter(solid[::2, ::2, ::2].astype(np.float32), 2)
    jaws = segmentation.watershed(-thickness, rows[::2, ::2, ::2], mask=coarse).astype(np.uint8)
    jaws = np.where(jaws > 0, jaws, ndimage.maximum_filter(jaws, 3))
    return jaws[np.ix_(*(np.arange(n) // 2 for n in bone.shape))] * bone


def field_depth(dentition):
    """Millimetres inside the field of view: the labels' box, less what their hull cuts off above and behind."""
    points = dentition.grid.to_mm(2 * np.argwhere(dentition.array[::2, ::2, ::2]))
    low, high = points.min(0), points.max(0)
    low[1] -= 20  # In front, the jaws end before the field does.
    planes = ConvexHull(points[::7]).equations
    planes = planes[(planes[:, 2] > 0.8) | ((planes[:, 1] > 0.2) & (planes[:, 2] > -0.6))]
    grid = dentition.grid.coarsened(6).grown(6)
    at = grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1))
    depth = np.minimum(np.minimum(at - low, high - at).min(-1), -(at @ planes[:, :3].T + planes[:, 3]).max(-1))
    return Volume(depth.astype(np.float32), grid.affine)
