"""Label maps of mouths made to order: the simulator's textbook teeth, set along an arch in the average jaws."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from jawseg.anatomy import STANDARD, Jaw, Side
from jawseg.anatomy.teeth import PERMANENT, is_milk, jaw_of, side_of
from jawseg.models.grey import GreyScale, Image
from jawseg.pipeline.teeth import number_teeth
from jawseg.pipeline.teeth.arch import Arch
from jawseg.pipeline.teeth.average import average_jaw
from jawseg.pipeline.teeth.pose import Pose
from jawseg.resample import resample, resample_labels
from jawseg.threads import Pool
from jawseg.training.simulation.fields import points_of
from jawseg.training.simulation.tooth import LOWER_ROW, UPPER_ROW
from jawseg.volume import Grid, Volume, unit

ADULT = tuple(number for number in PERMANENT if number % 10 < 8)
MILK = tuple(10 * quadrant + place for quadrant in range(5, 9) for place in range(1, 6))
#: The values in `Mouth.numbers` that are not teeth of the chart.
UPPER_BONE, LOWER_BONE, EXTRA = 1, 2, 9
#: Each milk tooth's model among the permanent teeth, and its crown's height, root's length, width and depth.
_MILK_MM = {
    Jaw.UPPER: (
        (0, 6, 10, 6.5, 5),
        (1, 5.6, 11, 5.1, 4.4),
        (2, 6.5, 13, 7, 6.5),
        (5, 5.1, 10, 7.3, 8.5),
        (5, 5.7, 11.5, 8.6, 10),
    ),
    Jaw.LOWER: (
        (0, 5, 9, 4.2, 4),
        (1, 5.2, 10, 4.5, 4.2),
        (2, 6, 11.5, 5.4, 5),
        (5, 6, 9.8, 7.7, 7),
        (5, 5.5, 11.3, 9.9, 8.7),
    ),
}
_GRID = Grid.upright((116, 144, 150), 0.6, (-44.7, 18, 74))


def model_of(number):
    row = UPPER_ROW if jaw_of(number) is Jaw.UPPER else LOWER_ROW
    if not is_milk(number):
        return row[min(number % 10, 7) - 1]
    like, crown, root, width, depth = _MILK_MM[jaw_of(number)][number % 10 - 1]
    return replace(
        row[like], crown_mm=crown, root_mm=root, widths_mm=(width, 0.72 * width), depths_mm=(depth, 0.85 * depth)
    )


class Mouth:
    """`teeth` stand side by side from the midline; those in `lost` leave their gaps."""

    def __init__(self, teeth=ADULT, *, lost=(), jaw_size=1.0, seed=0):
        self.rng, self.sites = np.random.default_rng(seed), {}
        to_scan = np.diag([jaw_size] * 3 + [1])
        to_scan[:3, 3] = (1 - jaw_size) * np.array([0, 55, 110])
        self.numbers = Volume(np.zeros(_GRID.shape, np.uint8), _GRID.affine)
        self.arches = {jaw: Arch.posed(jaw, Pose({jaw: to_scan}, jaw_size, 0)) for jaw in Jaw}
        for jaw, value in zip(Jaw, (UPPER_BONE, LOWER_BONE), strict=True):
            depth = Volume(average_jaw(jaw).misfits[0], to_scan @ np.linalg.inv(average_jaw(jaw).to_index))
            self.numbers.array[resample(depth, _GRID, fill=-1).array > 9] = value
            for side, sign in ((Side.RIGHT, -1), (Side.LEFT, 1)):
                own = sorted((n for n in teeth if jaw_of(n) is jaw and side_of(n) is side), key=lambda n: n % 10)
                widths = np.array([model_of(number).widths_mm[0] for number in own])
                self.sites |= dict(zip(own, sign * (widths.cumsum() - widths / 2), strict=True))
        for number in teeth:
            if number not in lost:
                self.add(number, self.sites[number])

    def add(self, number, place_mm, *, model=None, value=None, sunk_mm=0, inward_mm=0, tipped_deg=0):
        """Draw a tooth, moved from its place towards its roots and the tongue, its crown tipped to the midline."""
        arch, model = self.arches[jaw_of(number)], model or model_of(number)
        at = arch.index_of(place_mm)
        down = arch.axes[at]
        outward = unit(np.cross(arch.tangents[at], down))
        outward *= np.sign(outward @ (arch.points_mm[at] - arch.points_mm.mean(0)))
        distal = np.cross(down, outward)
        distal *= np.sign(distal @ arch.tangents[at] * place_mm)
        crown = arch.points_mm[at] + sunk_mm * down - inward_mm * outward
        axes = Rotation.from_rotvec(np.cross(down, distal) * tipped_deg, degrees=True).apply([down, distal, outward])
        tip = crown - 4 * axes[0]
        ends = _GRID.to_index([tip, tip + axes[0] * (model.crown_mm + model.root_mm)])
        box = tuple(map(slice, np.maximum(ends.min(0) - 12, 0).astype(int), ends.max(0).astype(int) + 13))
        grid = _GRID.crop(box)
        inside = model.depths((points_of(grid) - tip) @ axes.T, self.rng)[0] > -0.1
        self.numbers.array[box][inside.reshape(grid.shape)] = value or number
        return axes[0]

    def scanned(self, *, turn_deg=(0, 0, 0), spacing_mm=None, around=None, width_mm=None):
        """Turned about its middle; in slices of `spacing_mm`; in a padded round field `around` a tooth."""
        numbers = self.numbers
        centre = (
            _GRID.corners_mm.mean(0) if around is None else _GRID.to_mm(np.argwhere(numbers.array == around).mean(0))
        )
        motion = np.eye(4)
        motion[:3, :3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
        motion[:3, 3] = -motion[:3, :3] @ centre
        numbers = Volume(numbers.array.copy(), motion @ numbers.affine)
        if spacing_mm:
            numbers = resample_labels(numbers, numbers.grid.upright_cover(spacing_mm))
        grey = np.where(numbers.array > LOWER_BONE, 1500, np.where(numbers.array, 1000, 0)).astype(np.int16)
        grey += np.arange(len(grey), dtype=np.int16)[:, None, None] % 7
        if width_mm:
            x, y, z = points_of(numbers.grid).T.reshape(3, *grey.shape)
            padding = np.maximum(np.hypot(x, y), np.abs(z)) > width_mm / 2
            numbers.array[padding], grey[padding] = 0, -3000
        return Scanned(numbers, numbers.with_array(grey))


@dataclass
class Scanned:
    numbers: Volume
    grey: Volume

    @property
    def labels(self):
        table = np.array([0, 1, 2, *[3] * 8, *(3 if jaw_of(n) is Jaw.UPPER else 4 for n in range(11, 90))], np.uint8)
        return self.numbers.with_array(table[self.numbers.array])

    def teeth(self, **options):
        return number_teeth(Image(self.grey, GreyScale(-1000, 0)), self.labels, STANDARD, Pool(1), **options)

    def mistakes(self, teeth, least_share=0.8):
        """Each true number of which too little was found, with the number that most of it got."""
        at = self.numbers.array > 10
        counts = np.zeros((90, 90), int)
        np.add.at(counts, (self.numbers.array[at], teeth.labels.array[at]), 1)
        return {n: int(row.argmax()) for n, row in enumerate(counts) if row[n] < least_share * row.sum()}
