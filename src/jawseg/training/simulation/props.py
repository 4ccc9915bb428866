"""What holds the head in a scanner, and other things that are dense and no bone: all background."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from jawseg.anatomy import JAWS, Jaw, Role
from jawseg.models.grey import AIR
from jawseg.resample import resample
from jawseg.training.simulation.fields import mix, points_of, step
from jawseg.volume import Grid, Volume, where


@dataclass(frozen=True, eq=False)
class _Prop:
    """A rounded block, perhaps bent into a cup, hollow or ribbed."""

    centre_mm: np.ndarray
    half_mm: np.ndarray
    turn_deg: float
    #: It may press into soft tissue; otherwise it lies in air alone.
    presses: bool = True
    #: It may touch the teeth; otherwise it keeps some millimetres from all that is labelled.
    is_bitten: bool = False

    def depth(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turn = Rotation.from_rotvec(rng.normal(0, self.turn_deg, 3), degrees=True).as_matrix()
        own = (points - np.float32(self.centre_mm)) @ np.float32(turn)
        if rng.random() < 0.5 and not self.is_bitten:
            own[:, 2] -= (own[:, 0] ** 2 + rng.random() * own[:, 1] ** 2) / np.float32(rng.uniform(70, 300))
        rounding = rng.random() * self.half_mm.min()
        past = np.abs(own) - np.float32(self.half_mm - rounding)
        depth = rounding - np.linalg.norm(np.maximum(past, 0), axis=1) - np.minimum(past.max(axis=1), 0)
        if rng.random() < 0.45:
            pitch_mm = rng.uniform(6, 25, 2)
            ribs = rng.uniform(0.4, 1.2) - np.abs(own[:, :2] % pitch_mm - pitch_mm / 2).min(axis=1)
            depth = np.minimum(depth, np.maximum(rng.uniform(1, 3) - depth, ribs))
        return depth.astype(np.float32)


def with_props(patient: Volume, labels: np.ndarray, near_bone: np.ndarray, rng: np.random.Generator) -> Volume:
    """The patient with a chin rest, a bite block, head posts and stones in soft tissue, of any density."""
    values, grid = patient.array.copy(), patient.grid
    for prop in _props(patient, labels, rng):
        reach_mm = prop.half_mm + np.minimum(prop.turn_deg / 30, 1) * prop.half_mm.max() + [1, 1, 6]
        box = grid.box_around(Grid.upright((2, 2, 2), 2 * reach_mm[::-1], prop.centre_mm - reach_mm).coarsened(2))
        if box is None:
            continue
        coarse = grid.crop(box).coarsened(np.maximum(1 / grid.spacing_mm, 1))
        depth = prop.depth(points_of(coarse), rng).reshape(coarse.shape)
        depth = resample(Volume(depth, coarse.affine), grid.crop(box)).array
        share = step(depth, float(grid.spacing_mm[0])) * (labels[box] == 0 if prop.is_bitten else ~near_bone[box])
        if not prop.presses:
            share *= step(AIR / 2 - values[box], 0.5)
        density = rng.uniform(-0.5, 0.4) if rng.random() < 0.25 else np.exp(rng.normal(0.3, 0.55))
        values[box] = mix(values[box], density, share)
    return patient.with_array(values)


def _props(patient: Volume, labels: np.ndarray, rng: np.random.Generator) -> Iterator[_Prop]:
    sampled = patient.crop(np.s_[::3, ::3, ::3])
    labels = labels[::3, ::3, ::3]

    def points(mask: np.ndarray) -> np.ndarray:
        return sampled.grid.to_mm(where(mask))

    jaw = points(np.isin(labels, JAWS.select(jaw=Jaw.LOWER).values))
    if len(jaw) and rng.random() < 0.45:
        chin, half = jaw[(jaw[:, 2] + 0.3 * jaw[:, 1]).argmin()], rng.uniform((15, 10, 1), (42, 30, 8))
        yield _Prop(chin + [0, rng.uniform(-8, 14), -half[2] - rng.uniform(3, 13)], half, turn_deg=5)
    upper, lower = (points(np.isin(labels, JAWS.select(Role.TEETH, jaw=row).values)) for row in Jaw)
    if len(upper) and len(lower) and rng.random() < 0.25:
        front = upper[upper[:, 1] < upper[:, 1].min() + 6]
        half = rng.uniform((3, 8, 1), (14, 25, 4))
        edge = [front[:, 0].mean(), front[:, 1].mean() - half[1] + rng.uniform(3, 9), front[:, 2].min() - half[2] / 2]
        yield _Prop(np.array(edge), half, turn_deg=5, is_bitten=True)
    skin = points(np.abs(sampled.array - AIR / 2) < 0.3)
    for _ in range(rng.poisson(0.7) if len(skin) else 0):
        half = rng.permutation(rng.uniform((1, 3, 10), (6, 15, 40)))
        yield _Prop(rng.choice(skin) + rng.normal(0, 4, 3), half, turn_deg=25, presses=False)
    flesh = points((np.abs(sampled.array) < 0.15) & (labels == 0))
    for _ in range(rng.poisson(1.2) if len(flesh) else 0):
        yield _Prop(rng.choice(flesh), rng.uniform(0.7, (3, 3, 9)), turn_deg=40)
