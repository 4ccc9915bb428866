"""What the compass learns from: heads with their jaws marked, objects that are no head, and patches of both."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jawseg.anatomy import JAWS
from jawseg.models.compass import CELL, PATCH, SPACING_MM
from jawseg.models.grey import AIR, METAL, Image
from jawseg.resample import resample, resample_labels
from jawseg.training.interpolation import sample_values
from jawseg.volume import Grid, Volume, bounding_box, where

SKULL, MANDIBLE, UPPER_TEETH, LOWER_TEETH = JAWS.labels.values()
BONE = 0.2
#: The maxilla counts as jaw this near to the front of the mandible, or this near to its own teeth. In a further band
#: it is neither jaw nor not jaw.
FROM_MANDIBLE_MM, FROM_TEETH_MM, BAND_MM = 33.0, 15.0, 13.0
#: Jaws without teeth lie this much further apart.
RESORBED_MM = 8.0
MARK_MM = 3.0
#: Each way to store the axes wrongly, as a matrix on superior, posterior and left. The first four only reverse them.
POSES = [
    np.eye(3)[list(order)] * [*signs, 1]
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=2)
]
POSE_CHANCES = np.r_[0.40, 0.17, 0.11, 0.08, [0.24 / 20] * 20]


@dataclass(frozen=True, eq=False)
class Example:
    image: Volume
    #: On a coarse grid: the share of jaw, and of what may be jaw, around each point.
    jaw: Volume
    doubt: Volume
    #: Points of the upper jaw, the lower jaw, and any other bone.
    points_mm: tuple[np.ndarray, ...]


def distance_mm(mask):
    return ndimage.distance_transform_edt(~mask, MARK_MM) if mask.any() else np.full(mask.shape, np.inf)


def example_of(scan, labels, *, skull_is_labelled=True):
    image = Image.of(scan)
    grid = scan.grid.upright_cover(np.maximum(scan.upright().spacing_mm, SPACING_MM))
    values = Volume(image.on(grid), grid.affine)
    values = values.crop(bounding_box(values.array > AIR / 2, margin=4))
    coarse = values.grid.upright_cover(MARK_MM)

    def marked(*wanted):
        return resample(labels.with_array(np.isin(labels.array, wanted)), coarse, fill=0).array > 0.2

    if labels.spacing_mm.max() < 1:
        labels = resample_labels(labels, labels.grid.upright_cover(1.0))
    bone = resample(values, coarse).array > BONE
    lower, teeth = marked(MANDIBLE, LOWER_TEETH), marked(UPPER_TEETH)
    skull = marked(SKULL) if skull_is_labelled else bone & ~lower
    beyond_mm = distance_mm(teeth) - FROM_TEETH_MM
    box = bounding_box(lower)
    if box and (box[2].stop - box[2].start) * MARK_MM > 84 and min(coarse.shape[1:]) * MARK_MM > 100:
        front = lower.copy()
        front[:, box[1].start + round(40 / MARK_MM) :] = False
        is_toothless = skull_is_labelled and teeth.sum() * coarse.voxel_ml < 4
        from_front_mm = distance_mm(front) - FROM_MANDIBLE_MM - RESORBED_MM * is_toothless
        from_front_mm[: int(np.median(where(front)[:, 0]))] = np.inf
        beyond_mm = np.minimum(beyond_mm, from_front_mm)
        doubt = skull & (beyond_mm < BAND_MM)
    else:
        doubt = skull.copy()
    if not skull_is_labelled:  # Contours often stop below the condyles.
        doubt |= skull & (distance_mm(lower) < 27) & (np.arange(len(lower)) > box[0].stop - 4)[:, None, None]
    upper = teeth | skull & (beyond_mm < 0)
    jaw = upper | lower
    return Example(
        values,
        *(Volume(ndimage.uniform_filter(np.float32(mask), 3), coarse.affine) for mask in (jaw, doubt & ~jaw)),
        tuple(np.float32(coarse.to_mm(where(mask))) for mask in (upper, lower, bone & ~jaw & ~doubt)),
    )


def random_shape(points, rng):
    """Which points lie in a ball, a box, an arch or a bent rod."""
    turn = Rotation.random(rng=rng).as_matrix() if rng.random() < 0.4 else np.eye(3)
    local = np.float32(turn) @ (points - np.float32(rng.normal(0, 7, (3, 1))))
    size = np.float32(np.exp(rng.uniform(1, 2.9, (3, 1))))
    match rng.choice(["ball", "box", "arch", "rod"]):
        case "ball":
            return np.square(local / size).sum(axis=0) < 1
        case "box":
            return np.abs(local / size).max(axis=0) < 1
        case "arch":
            radius_mm = rng.uniform(10, 40)
            aside_mm = np.hypot(local[1] - radius_mm / 2, local[2]) - radius_mm
            inside = np.hypot(aside_mm, local[0] * rng.uniform(0.4, 1)) < rng.uniform(3, 7)
            return inside & (local[1] < radius_mm * rng.uniform(0.5, 1.2))
    inside, radius_mm = np.zeros(local.shape[1], bool), rng.uniform(2.5, 7)
    for start, end in itertools.pairwise(np.float32(rng.uniform(-17, 17, (rng.integers(2, 6), 3, 1)))):
        along = end - start
        share = np.clip(along.T @ (local - start) / (along.T @ along), 0, 1)
        inside |= np.square(local - start - share * along).sum(axis=0) < radius_mm**2
    return inside


def random_objects(rng):
    """A phantom: a few plain shapes, in air or in a ball of water."""
    grid = Grid.upright((44, 44, 44), SPACING_MM)
    points = (np.indices(grid.shape, np.float32).reshape(3, -1) - 22) * SPACING_MM
    water_mm = rng.choice([0, rng.uniform(22, 36), 100], p=[0.15, 0.55, 0.3])
    values = np.where(np.linalg.norm(points, axis=0) < water_mm, 0, AIR)
    for _ in range(rng.integers(1, 5)):
        values[random_shape(points, rng)] = rng.choice([rng.uniform(0.6, 1.4), rng.uniform(1.4, 2.8)], p=[0.7, 0.3])
    values = ndimage.gaussian_filter(np.float32(values.reshape(grid.shape)), rng.uniform(0.3, 0.9))
    nothing, nowhere = Volume(np.zeros((2, 2, 2), np.float32), grid.affine), np.empty((0, 3))
    return Example(Volume(values, grid.affine), nothing, nothing, (nowhere, nowhere, grid.to_mm(where(values > BONE))))


def random_point(example, rng, chances):
    """A point of the upper jaw, the lower jaw or other bone, with these chances."""
    chances = np.multiply(chances, [len(points) > 0 for points in example.points_mm])
    points = example.points_mm[rng.choice(3, p=chances / chances.sum())]
    return points[rng.integers(len(points))].tolist()


def random_patch(example, point_mm, rng, noise):
    """A patch in a random pose; for each cell its jaw and its doubt; and which of the pose's axes are right."""
    centre_mm = point_mm + rng.normal(0, 6, 3)
    tilt_deg = rng.normal(0, [11, 6, 9]) if rng.random() < 0.8 else rng.uniform(-1, 1, 3) * [38, 28, 32]
    stretch = np.exp(rng.normal(0.03, 0.09) + rng.normal(0, 0.05, 3)) * [rng.choice([-1, 1]), 1, 1]
    affine = np.eye(4)
    affine[:3, :3] = (stretch[:, None] * Rotation.from_rotvec(tilt_deg, degrees=True).as_matrix())[:, ::-1] * SPACING_MM
    affine[:3, 3] = centre_mm - affine[:3, :3].sum(axis=1) * (PATCH - 1) / 2
    cells = Grid((PATCH,) * 3, affine).coarsened(CELL)

    def sampled(volume, onto, size, fill):
        out = np.empty((size,) * 3, np.float32)
        sample_values(volume.array, np.linalg.inv(volume.affine) @ onto, fill, out)
        return out

    values = varied(sampled(example.image, affine, PATCH, AIR), rng, noise)
    jaw, doubt = (sampled(volume, cells.affine, PATCH // CELL, 0.0) for volume in (example.jaw, example.doubt))
    if rng.random() < 0.6:
        outside = outside_small_field(rng)
        values[outside] = AIR if rng.random() < 0.85 else rng.uniform(AIR, 0.1)
        jaw *= ~outside[CELL // 2 :: CELL, CELL // 2 :: CELL, CELL // 2 :: CELL]

    pose = POSES[rng.choice(len(POSES), p=POSE_CHANCES)]
    order, reversed_axes = np.abs(pose).argmax(axis=1), tuple(np.flatnonzero(pose.sum(axis=1) < 0))
    values, jaw, doubt = (np.flip(array.transpose(order), reversed_axes) for array in (values, jaw, doubt))
    is_right = np.diag(pose)[:2] > 0
    return values, jaw, doubt, np.r_[is_right.all(), is_right]


def outside_small_field(rng):
    radius_mm, half_height_mm = 18 + rng.exponential(5), 17 + rng.exponential(4)
    offsets_mm = rng.uniform(-1, 1, 3) * (np.array([half_height_mm, radius_mm, radius_mm]) - 16)
    z, y, x = np.ix_(*(np.abs((np.arange(PATCH) - (PATCH - 1) / 2) * SPACING_MM - mm) for mm in offsets_mm))
    return (z > half_height_mm) | ((np.hypot(y, x) if rng.random() < 0.75 else np.maximum(y, x)) > radius_mm)


def varied(values, rng, noise):
    """Another scanner, specimen and estimate of the grey scale. `noise` is a long row of normal values."""
    kind = rng.random()
    if kind < 0.07:  # Dry bone.
        values = np.minimum(values, (values - rng.uniform(0.1, 0.2)) * 5 + AIR).clip(AIR)
    elif kind < 0.17:
        values = ndimage.gaussian_filter1d(values, rng.uniform(0.6, 1.4), axis=0)
    elif kind < 0.35:
        values = values + (values - ndimage.uniform_filter(values, 3)) * np.float32(rng.uniform(0.3, 1.2))
    values = values + np.maximum(values, 0) * np.float32(np.expm1(rng.normal(0, 0.25)))
    values = values * np.float32(np.exp(rng.normal(0, 0.15))) + np.float32(rng.normal(0, 0.07))
    values += sum(np.ix_(*(np.linspace(-1, 1, PATCH, dtype=np.float32) * slope for slope in rng.normal(0, 0.05, 3))))
    start = rng.integers(noise.size - values.size)
    values += noise[start : start + values.size].reshape(values.shape) * np.float32(rng.exponential(0.035))
    darkest = AIR if rng.random() < 0.85 else rng.uniform(AIR, 0)
    return values.clip(darkest, METAL if rng.random() < 0.8 else rng.uniform(1.1, METAL))
