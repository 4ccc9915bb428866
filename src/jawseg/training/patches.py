"""Random, augmented patches of the training examples."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jawseg.models.grey import AIR, METAL
from jawseg.models.stage import CERTAIN
from jawseg.training.examples import GREY_STEPS, Example
from jawseg.training.field_edges import distance_inside_mm, with_shaded_edge
from jawseg.training.interpolation import sample_classes, sample_values
from jawseg.volume import Grid

#: The chances that a patch is centred on a label, on unlabelled bone, and anywhere.
_CENTRES = (0.76, 0.18, 0.06)
#: A part of a tooth that is slimmer than about this counts up to this much more.
_TIP_MM, _TIP_WEIGHT = 3.5, 8.0
_NOISE_VALUES = 1 << 22


@dataclass(frozen=True)
class Sampler:
    """Draws examples and places patches in them."""

    #: The examples of each data set, and the chance that each set is drawn from.
    sets: Sequence[Sequence[Example]]
    shares: Sequence[float]
    #: Whether left and right may be swapped, which they may not where a label names a side.
    mirror: bool
    #: The channels of the labels that are teeth.
    teeth: Sequence[int] = ()

    def example(self, rng: np.random.Generator) -> Example:
        examples = self.sets[rng.choice(len(self.sets), p=np.divide(self.shares, sum(self.shares)))]
        return examples[int(rng.integers(len(examples)))]

    def place(
        self,
        example: Example,
        rng: np.random.Generator,
        *,
        shape: Sequence[int],
        spacing_mm: float,
        axes: Sequence[int] = (0, 1, 2),
        turn_deg: float,
        straight: float,
    ) -> Grid:
        """A grid whose array axes are the upright `axes`, turned and scaled except with the chance `straight`."""
        upright = Grid.upright((1, 1, 1), spacing_mm).affine[:3, list(axes)]
        if self.mirror and rng.random() < 0.5:
            upright[0] *= -1
        is_straight = rng.random() < straight
        if not is_straight:
            turn = Rotation.from_rotvec(rng.normal(0, [turn_deg, turn_deg / 2, turn_deg / 1.5]), degrees=True)
            upright = turn.as_matrix() @ np.diag(np.exp(rng.normal(0.02, 0.07) + rng.normal(0, 0.04, 3))) @ upright
        at = np.array(shape) * rng.uniform(0.25, 0.75, 3)
        if shape[0] < shape[1]:
            at[0] = shape[0] / 2
        affine = np.eye(4)
        affine[:3, :3] = upright
        affine[:3, 3] = _centre(example, rng) - upright @ at
        if is_straight:  # On the voxels themselves, as sharp as a scan is when it is segmented.
            grid = example.image.grid
            affine[:3, 3] = grid.to_mm(grid.to_index(affine[:3, 3]).round())
        return Grid(tuple(shape), affine)


def _centre(example: Example, rng: np.random.Generator) -> np.ndarray:
    labels = len(example.points_mm) - 2
    # Each label has the same number of points, unless it is too small for them.
    sizes = np.array([len(points) for points in example.points_mm[:labels]])
    chances = np.r_[_CENTRES[0] * sizes / max(sizes.sum(), 1), _CENTRES[1:]]
    chances *= [len(points) > 0 for points in example.points_mm]
    if not chances.any():
        return example.image.grid.corners_mm.mean(0)
    points = example.points_mm[rng.choice(len(chances), p=chances / chances.sum())]
    return points[rng.integers(len(points))]


def image_patch(example: Example, grid: Grid) -> np.ndarray:
    out = np.empty(grid.shape, np.float32)
    sample_values(example.image.array, np.linalg.inv(example.image.affine) @ grid.affine, AIR * GREY_STEPS, out)
    return np.divide(out, GREY_STEPS, out=out)


def target_patch(example: Example, grid: Grid) -> np.ndarray:
    """The share of the background and of each label. They sum to less than 1 where voxels are ignored."""
    out = np.zeros((len(example.unlabelled) + 1, *grid.shape), np.float32)
    sample_classes(example.classes, np.linalg.inv(example.image.affine) @ grid.affine, out)
    return out


def prior_patch(example: Example, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """The prior, made worse: it comes from a stage that has trained on this scan, and is less exact on a new one."""
    assert example.prior is not None
    labels = len(example.prior.array)
    out, error_mm = np.empty((labels, *grid.shape), np.float32), rng.uniform(0, 1.6)
    shift = rng.normal(0, error_mm, 3)
    for channel, part in zip(example.prior.array, out, strict=True):
        affine = grid.affine.copy()
        affine[:3, 3] += shift + rng.normal(0, error_mm / 2, 3)
        sample_values(channel, np.linalg.inv(example.prior.grid.affine) @ affine, 0.0, part)
    out /= CERTAIN
    if rng.random() < 0.5:
        out = ndimage.gaussian_filter(
            out, rng.uniform(0.5, 2.5) / grid.spacing_mm[1:].mean(), axes=(1, 2, 3), truncate=2
        )
    if rng.random() < 0.5:
        out = out ** rng.uniform(0.6, 1.5) * np.exp(rng.normal(-0.1, 0.3, (labels, 1, 1, 1))).astype(np.float32)
    return np.minimum(out, 1)


def tip_weights(target: np.ndarray, teeth: Sequence[int], spacing_mm: float) -> np.ndarray:
    """How much each voxel counts. The tip of a root is a few voxels, and would otherwise be given up for nothing."""
    share = target[[channel + 1 for channel in teeth]].sum(axis=0)
    width = 2 * round(_TIP_MM / spacing_mm / 2) + 1
    around = ndimage.uniform_filter(share, [width if length > width else 1 for length in share.shape], mode="nearest")
    return 1 + np.float32(_TIP_WEIGHT) * share * np.maximum(1 - 2 * around, 0)


def saturated(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As from a scanner whose scale ends below compact bone, so that cortex and teeth are as white as metal."""
    return np.minimum(
        values + np.maximum(values, 0) * np.float32(rng.uniform(0.4, 1.6)), np.float32(rng.uniform(2.8, 5))
    )


def vary_grey(values: np.ndarray, rng: np.random.Generator, *, noise: float) -> np.ndarray:
    """Other contrast, shading, sharpness and noise; the grey scale of a new scan is only ever estimated."""
    if rng.random() < 0.2:
        return np.clip(values, AIR, METAL)
    if rng.random() < 0.08:
        values = ndimage.gaussian_filter(values, rng.uniform(0.3, 0.8), truncate=2)
    was_air = values <= AIR
    values = values * np.float32(np.exp(rng.normal(0, 0.1)))
    values += np.maximum(values, 0) * np.float32(np.expm1(rng.normal(0.04, 0.22)))
    ramps = (np.linspace(-1, 1, n, dtype=np.float32) * np.float32(rng.normal(0, 0.03)) for n in values.shape[1:])
    values += sum(np.ix_(*ramps)) + np.float32(rng.normal(0, 0.04))
    if rng.random() < 0.45:
        bank = _noise(max(_NOISE_VALUES, 2 * values.size))
        start = rng.integers(bank.size - values.size)
        values += bank[start : start + values.size].reshape(values.shape) * np.float32(noise * rng.random() ** 2)
    if rng.random() < 0.7:
        values[was_air] = AIR
    return np.clip(values, AIR, METAL if rng.random() < 0.85 else rng.uniform(2, METAL), out=values)


@dataclass(frozen=True)
class FieldOfView:
    """A scanner's field of view, laid over a patch."""

    centre_mm: np.ndarray
    radius_mm: float
    half_height_mm: float
    slope: float

    @classmethod
    def around(cls, grid: Grid, rng: np.random.Generator) -> Self:
        """From a dental field of 4 cm to one that nearly fills the patch."""
        size_mm = grid.shape[0] * grid.spacing_mm[0]
        radius_mm = np.exp(rng.uniform(np.log(18), np.log(max(0.55 * size_mm, 20))))
        centre_mm = grid.corners_mm.mean(0) + rng.normal(0, size_mm / 12, 3)
        return cls(centre_mm, radius_mm, max(radius_mm * np.exp(rng.normal(-0.1, 0.25)), 17), _slope(rng))

    @classmethod
    def across(cls, grid: Grid, rng: np.random.Generator) -> Self:
        """A large field whose top, bottom or side runs through the patch, or just past it."""
        angle, size_mm = rng.uniform(0, 2 * np.pi), rng.uniform(40, 80)
        inwards = np.array([[0, 0, -1], [0, 0, 1], [np.cos(angle), np.sin(angle), 0]])[rng.choice(3, p=[0.5, 0.2, 0.3])]
        return cls(grid.corners_mm.mean(0) + inwards * (size_mm - rng.uniform(2, 16)), size_mm, size_mm, _slope(rng))

    def image(self, values: np.ndarray, grid: Grid, rng: np.random.Generator) -> np.ndarray:
        """The values with air outside the field, and often too bright or dark near its edge."""
        inside_mm = distance_inside_mm(grid, **asdict(self))
        shaded = with_shaded_edge(values, inside_mm, rng) if rng.random() < 0.75 else values
        return np.where(inside_mm < 0, np.float32(AIR), shaded)

    def target(self, shares: np.ndarray, grid: Grid) -> np.ndarray:
        """The shares with background outside the field."""
        background = np.eye(len(shares), 1, dtype=np.float32)[..., None, None]
        return np.where(distance_inside_mm(grid, **asdict(self)) < 0, background, shares)


def _slope(rng: np.random.Generator) -> float:
    return float(rng.choice([0, rng.uniform(0, 0.2)]))


@cache
def _noise(size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(size, np.float32)
