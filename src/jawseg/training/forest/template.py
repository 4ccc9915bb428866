"""Bringing the training scans into one space, and making atlases of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import ndimage

from jawseg.errors import JawsegError
from jawseg.models.forest.prior import VOTES_MM, Atlas, is_registered
from jawseg.models.forest.registration import Target
from jawseg.models.forest.tissue import SPACING_MM, USUAL_SHARES, Tissue
from jawseg.models.runtime import Runtime
from jawseg.models.stage import CERTAIN
from jawseg.resample import resample
from jawseg.training.examples import IGNORE
from jawseg.training.forest.subjects import Subject
from jawseg.volume import Grid, Volume, bounding_box

_ROUNDS = 3
#: A voxel this far from the jaws counts 0.6 in registration.
_FOCUS_MM = 18.0
#: What the surroundings of the other labels count.
_SKULL_FOCUS = 0.2
#: A scan that correlates less with the template may have started too far off, and is searched afresh.
_DOUBTFUL_CORRELATION = 0.6


@dataclass(frozen=True, eq=False)
class Posed:
    subject: Subject
    tissue: Tissue
    #: From the scan's millimetres to the template's.
    pose: np.ndarray

    def points_mm(self, *, jaw_only: bool) -> np.ndarray:
        """Labelled points in the template's space."""
        return self.subject.points_mm(jaw_only=jaw_only) @ self.pose[:3, :3].T + self.pose[:3, 3]

    def shares_on(self, grid: Grid) -> np.ndarray:
        """Air, soft tissue and bone, from 0 to 255; all 0 outside the scan."""
        affine = self.pose @ self.tissue.grid.affine
        shares = np.stack([resample(Volume(part, affine), grid, fill=0).array for part in self.tissue.shares])
        shares[0] = np.maximum(255 * self._covers(grid) - shares[1] - shares[2], 0)
        return shares

    def votes_on(self, grid: Grid, smoothing_mm: float) -> np.ndarray:
        """uint8 `(2, label, *grid.shape)`: the `votes` and `known` of this scan's atlas."""
        example = self.subject.example
        classes = Volume(example.classes, self.pose @ example.image.affine)

        def share_of(value: int) -> np.ndarray:
            out, mask = np.zeros(grid.shape, np.float32), classes.with_array(classes.array == value)
            used = bounding_box(mask.array, margin=2)
            if box := used and grid.box_around(mask.grid.crop(used)):
                out[box] = resample(mask.crop(used), grid.crop(box), fill=0).array
            return out

        def smoothed(share: np.ndarray) -> np.ndarray:
            return np.rint(CERTAIN * ndimage.gaussian_filter(share, smoothing_mm / VOTES_MM, truncate=3).clip(0, 1))

        out = np.zeros((2, len(example.unlabelled), *grid.shape), np.uint8)
        covered = self._covers(grid)
        out[1, ~example.unlabelled] = smoothed(covered - share_of(IGNORE))
        for label in np.flatnonzero(~example.unlabelled).tolist():
            out[0, label] = smoothed(covered * share_of(label + 1))
        return out

    def _covers(self, grid: Grid) -> np.ndarray:
        scan = self.subject.example.image.grid
        index_map = np.linalg.solve(self.pose @ scan.affine, grid.affine).astype(np.float32)
        axes, covered = [axis.astype(np.float32) for axis in np.indices(grid.shape, sparse=True)], True
        for row, length in zip(index_map, scan.shape, strict=False):
            at = row[3] + row[0] * axes[0] + row[1] * axes[1] + row[2] * axes[2]
            covered = covered & (at >= -0.5) & (at <= length - 0.5)
        return np.asarray(covered, np.float32)


@dataclass(frozen=True, eq=False)
class Population:
    """The scans that could be registered, and their average."""

    scans: Sequence[Posed]
    target: Target
    #: The grid of the votes.
    grid: Grid

    @classmethod
    def align(cls, subjects: Sequence[Subject], runtime: Runtime, report: Callable[[float], None]) -> Self:
        """Centre the scans on their labelled jaws, then register each to the average, again and again."""
        scans = runtime.pool.map(_centred, [s for s in subjects if len(s.points_mm(jaw_only=True))])
        for done in range(_ROUNDS):
            target = _average(_require_patients(scans))
            scans = runtime.pool.map(partial(_registered, target=target, may_search=done > 0), scans)
            report((done + 1) / _ROUNDS)
            if done < _ROUNDS - 1:
                scans = _without_drift(scans)
        scans = list(_require_patients([scan for scan in scans if is_registered(target, scan.tissue, scan.pose)]))
        points = np.concatenate([scan.points_mm(jaw_only=False) for scan in scans])
        return cls(scans, _average(scans), _grid_around(points, VOTES_MM, margin_mm=10))

    def atlas_of(self, scan: Posed, votes: np.ndarray) -> Atlas:
        shares = scan.shares_on(self.target.grid)
        return Atlas(replace(self.target, tissue=_probabilities(shares, 255)), self.grid, *votes.astype(np.uint8))

    def template(self, sums: np.ndarray) -> Atlas:
        """`sums` is that of the voters' `votes_on`."""
        votes, known = sums
        shares = np.minimum(votes * (np.float32(CERTAIN) / np.maximum(known, CERTAIN)), CERTAIN)
        return Atlas(self.target, self.grid, np.rint(shares).astype(np.uint8), np.minimum(known, 255).astype(np.uint8))


def _centred(subject: Subject) -> Posed:
    pose = np.eye(4)
    pose[:3, 3] = -subject.points_mm(jaw_only=True).mean(axis=0)
    tissue = Tissue.of(subject.image)
    subject.example.release()
    return Posed(subject, tissue, pose)


def _registered(scan: Posed, *, target: Target, may_search: bool) -> Posed:
    poses = [target.refine(scan.tissue, scan.pose)]
    if may_search and target.agreement(scan.tissue, poses[0])[0] < _DOUBTFUL_CORRELATION:
        poses.append(target.find(scan.tissue))

    def on_jaws(pose: np.ndarray) -> float:
        indices = target.grid.to_index(replace(scan, pose=pose).points_mm(jaw_only=True))
        return float(ndimage.map_coordinates(target.focus, indices.T, order=0).mean())

    return replace(scan, pose=max(poses, key=on_jaws))


def _without_drift(scans: Sequence[Posed]) -> list[Posed]:
    """Keep the template at the scans' mean size and orientation."""
    mean = np.eye(4)
    mean[:3, :3] = np.median([scan.pose[:3, :3] for scan in scans], axis=0)
    return [replace(scan, pose=np.linalg.solve(mean, scan.pose)) for scan in scans]


def _average(scans: Sequence[Posed]) -> Target:
    jaws, labelled = ([scan.points_mm(jaw_only=jaw_only) for scan in scans] for jaw_only in (True, False))
    grid = _grid_around(np.concatenate(labelled), SPACING_MM, margin_mm=2 * _FOCUS_MM)
    focus = np.maximum(_nearness(jaws, grid), _SKULL_FOCUS * _nearness(labelled, grid))
    total = np.zeros((3, *grid.shape), np.float32)
    for scan in scans:
        total += scan.shares_on(grid)
    # Where one scan alone reaches, the average would be that patient's image.
    total *= total.sum(axis=0) > 1.5 * 255
    return Target(grid, _probabilities(total, total.sum(axis=0) + 127), np.rint(255 * focus).astype(np.uint8))


def _probabilities(shares: np.ndarray, whole: np.ndarray | float) -> np.ndarray:
    """What is missing from the whole is the usual mix of tissues, which is no evidence."""
    missing = np.maximum(whole - shares.sum(axis=0), 0)
    return np.rint(255 * (shares + missing * USUAL_SHARES[:, None, None, None]) / whole).clip(0, 255).astype(np.uint8)


def _nearness(points_mm: Iterable[np.ndarray], grid: Grid) -> np.ndarray:
    """1 where the points are dense, falling to 0 with the distance from there."""
    edges = [np.arange(n + 1) - 0.5 for n in grid.shape]
    density = ndimage.gaussian_filter(np.histogramdd(grid.to_index(np.concatenate(list(points_mm))), edges)[0], 1)
    distance_mm = ndimage.distance_transform_edt(density < 0.15 * density.max(), grid.spacing_mm)
    return np.exp(-0.5 * (distance_mm / _FOCUS_MM) ** 2)


def _grid_around(points_mm: np.ndarray, spacing_mm: float, *, margin_mm: float) -> Grid:
    low, high = np.percentile(points_mm, [0.02, 99.98], axis=0) + margin_mm * np.array([[-1], [1]])
    return Grid.upright(np.ceil((high - low)[::-1] / spacing_mm) + 1, spacing_mm, low)


def _require_patients(scans: Sequence[Posed]) -> Sequence[Posed]:
    if (count := len({scan.subject.patient for scan in scans})) < 2:
        raise JawsegError(
            f"Expected at least 2 patients whose scans show a labelled jaw and register to each other, got {count}."
        )
    return scans
