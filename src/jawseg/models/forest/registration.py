"""Affine registration of a scan to an atlas, whatever part of the head the scan shows.

The measure is the log-likelihood ratio of the scan's tissues under the atlas's probabilities, against knowing nothing.
It is a sum over what the scan shows, so any field of view will do, and it is linear in the scan, so Fourier transforms
try every position at once. A pose is the 4 x 4 matrix from the scan's millimetres to the atlas's. Nothing is random.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage, optimize
from scipy.spatial.transform import Rotation

from jawseg.kernels import kernel
from jawseg.models.forest.tissue import USUAL_SHARES, Tissue
from jawseg.resample import resample
from jawseg.volume import Grid, Volume, bounding_box

#: The blur of the atlas, and the points compared, in the rough and the exact fit.
_LEVELS = ((4.0, 2500), (1.5, 10_000))
#: The share of a scan that may be unlike any atlas: metal, a tumour, a resection.
_OUTLIERS = 0.05
#: The cost of stretch and shear, in the measure's units. It holds a small field of view to a head's true size.
_STIFFNESS = 0.05
#: A change of the matrix moves a point this far from the centre as much as the same change of the shift.
_LEVER_MM = 50.0
#: The optimiser's tolerance is relative only for costs above 1, so the cost is scaled up.
_SCALE, _STOPPING = 1000.0, {"maxfun": 60, "ftol": 1e-5}
_SEARCH_MM = 6.0
#: The heads searched for: nod, tilt and turn in degrees, and size.
_HEADS = (
    *((nod, 0, 0, 1.0) for nod in (0, -15, 15, -32, 32)),
    *((0, tilt, 0, 1.0) for tilt in (-20, 20)),
    *((0, 0, turn, 1.0) for turn in (-25, 25)),
    (0, 0, 0, 0.8),
    # A scan whose header is wrong fits one of these best and is refused, where it might else pass as a poor fit.
    *((*angles, 1.0) for angles in 180 * np.eye(3)),
)


@dataclass(frozen=True, eq=False)
class Target:
    """What a scan is registered to."""

    grid: Grid
    #: uint8 `(3, *grid.shape)`: the probability of air, soft tissue and bone.
    tissue: np.ndarray
    #: uint8: how much each voxel counts, 255 at the jaws.
    focus: np.ndarray

    def find(self, scan: Tissue) -> np.ndarray:
        """The best pose of all."""
        fits = [self._fit(scan, start, 0) for start in self._starts(scan)]
        return self.refine(scan, max(fits, key=lambda fit: fit[0])[1])

    def refine(self, scan: Tissue, pose: np.ndarray) -> np.ndarray:
        """The best pose near this one."""
        for level in range(len(_LEVELS)):
            pose = self._fit(scan, pose, level)[1]
        return pose

    def agreement(self, scan: Tissue, pose: np.ndarray) -> tuple[float, float]:
        """Around the jaws: the correlation of the scan's bone with the atlas's, and the share that the scan shows."""
        points = self._points[-1]
        points = points[self.focus[*points.T] > 127]
        _, shares, seen = self._sample(scan, pose, points)
        found, expected = shares[:, 2], self.tissue[2, *points[seen].T]
        if not len(found) or not found.std() or not expected.std():
            return 0.0, 0.0
        return float(np.corrcoef(found, expected)[0, 1]), float(seen.mean())

    @cached_property
    def _evidence(self) -> list[np.ndarray]:
        """For each level, `(*grid.shape, 3)`: what finding each tissue in a voxel adds to the measure."""
        levels = []
        for blur_mm, _ in _LEVELS:
            tissue = ndimage.gaussian_filter(self.tissue / np.float32(255), (0, *(blur_mm / self.grid.spacing_mm)))
            ratio = np.moveaxis(tissue, 0, -1) / USUAL_SHARES
            levels.append(np.ascontiguousarray(np.log(_OUTLIERS + (1 - _OUTLIERS) * ratio), np.float32))
        return levels

    @cached_property
    def _points(self) -> list[np.ndarray]:
        """For each level, voxels spread as densely as the focus says."""
        total = np.cumsum(self.focus, dtype=np.int64)
        chosen = (np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1]) for _, count in _LEVELS)
        return [np.column_stack(np.unravel_index(flat, self.grid.shape)) for flat in chosen]

    @cached_property
    def _patterns(self) -> list[tuple[np.ndarray, Grid, np.ndarray]]:
        """For each head searched for, its pose, and the evidence around its jaws on an upright grid."""
        box = bounding_box(self.focus > 80) or ()
        near, evidence = self.grid.crop(box), self._evidence[0][box] * (self.focus[box][..., None] / np.float32(255))
        patterns = []
        for *angles, size in _HEADS:
            placing = np.eye(4)
            placing[:3, :3] = size * Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
            grid = Grid(near.shape, placing @ near.affine).upright_cover(_SEARCH_MM)
            parts = (resample(Volume(evidence[..., n], placing @ near.affine), grid, fill=0).array for n in range(3))
            patterns.append((np.linalg.inv(placing), grid, np.stack(list(parts))))
        return patterns

    def _starts(self, scan: Tissue) -> list[np.ndarray]:
        """For each head searched for, the pose with its best position."""
        grid = scan.grid.upright_cover(_SEARCH_MM)
        shares = np.stack([resample(Volume(part, scan.grid.affine), grid).array for part in scan.shares])
        # Wrapping round puts a pattern's ends on both sides of a scan only where the jaws' middle is far outside it.
        reach = np.max([pattern.shape for _, pattern, _ in self._patterns], axis=0)
        size = [fft.next_fast_len(int(n), real=True) for n in np.maximum(grid.shape + reach * 2 // 3, reach)]
        spectrum, starts = fft.rfftn(shares, size, axes=(1, 2, 3)), []
        for pose, pattern, evidence in self._patterns:
            scores = fft.irfftn((spectrum * fft.rfftn(evidence, size, axes=(1, 2, 3)).conj()).sum(axis=0), size)
            best = np.array(np.unravel_index(scores.argmax(), size))
            outside = (size - np.array(grid.shape) + pattern.shape) // 2
            shift = np.eye(4)
            shift[:3, 3] = pattern.to_mm([0, 0, 0]) - grid.to_mm((best + outside) % size - outside)
            starts.append(pose @ shift)
        return starts

    def _sample(self, scan: Tissue, pose: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """The scan's voxels at the atlas's `points`: their indices, their shares, and which points have one."""
        posed = Grid(scan.grid.shape, pose @ scan.grid.affine)
        voxels = np.rint(posed.to_index(self.grid.to_mm(points))).astype(int)
        seen = ((voxels >= 0) & (voxels < posed.shape)).all(axis=1)
        seen[seen] = scan.shares[:, *voxels[seen].T].any(axis=0)
        return voxels[seen], np.ascontiguousarray(scan.shares[:, *voxels[seen].T].T / np.float32(255)), seen

    def _fit(self, scan: Tissue, pose: np.ndarray, level: int) -> tuple[float, np.ndarray]:
        voxels, shares, seen = self._sample(scan, pose, self._points[level])
        if not len(voxels):
            return -np.inf, pose
        points_mm = scan.grid.to_mm(voxels)
        centre = points_mm.mean(axis=0)
        arms = np.c_[(points_mm - centre) / _LEVER_MM, np.ones(len(voxels))]
        to_index = np.linalg.inv(self.grid.affine)[:3]

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            matrix = values.reshape(3, 4)
            index_map = to_index[:, :3] @ matrix
            index_map[:, 3] += to_index[:, 3]
            total, slope = _measure(self._evidence[level], index_map, arms, shares)
            slope = to_index[:, :3].T @ slope / -len(seen)
            linear = matrix[:, :3] / _LEVER_MM
            strain = linear.T @ linear - np.eye(3)
            slope[:, :3] += 4 * _STIFFNESS / _LEVER_MM * linear @ strain
            return _SCALE * (_STIFFNESS * (strain**2).sum() - total / len(seen)), _SCALE * slope.ravel()

        start = np.c_[pose[:3, :3] * _LEVER_MM, pose[:3, :3] @ centre + pose[:3, 3]]
        best = optimize.minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=_STOPPING)
        matrix, fitted = best.x.reshape(3, 4), np.eye(4)
        fitted[:3, :3] = matrix[:, :3] / _LEVER_MM
        fitted[:3, 3] = matrix[:, 3] - fitted[:3, :3] @ centre
        return -best.fun, fitted


@kernel(fastmath=True)
def _measure(
    evidence: np.ndarray, index_map: np.ndarray, points: np.ndarray, shares: np.ndarray
) -> tuple[float, np.ndarray]:
    """The trilinear evidence summed over the points, and its derivative by `index_map`."""
    total, slope = 0.0, np.zeros((3, 4))
    cell, part, along = np.empty(3, np.int64), np.empty(3), np.empty(3)
    inside = np.empty(3)
    for n in range(len(points)):
        for axis in range(3):
            at = index_map[axis, 3]
            for other in range(3):
                at += index_map[axis, other] * points[n, other]
            held = min(max(at, 0.0), evidence.shape[axis] - 1.0)
            cell[axis] = min(max(int(held), 0), evidence.shape[axis] - 2)
            part[axis], inside[axis], along[axis] = held - cell[axis], held == at, 0.0
        for corner in range(8):
            a, b, c = corner >> 2, corner >> 1 & 1, corner & 1
            u, v, w = part[0] if a else 1 - part[0], part[1] if b else 1 - part[1], part[2] if c else 1 - part[2]
            value = 0.0
            for tissue in range(3):
                value += shares[n, tissue] * evidence[cell[0] + a, cell[1] + b, cell[2] + c, tissue]
            total += value * u * v * w
            along[0] += value * (2 * a - 1) * v * w
            along[1] += value * (2 * b - 1) * u * w
            along[2] += value * (2 * c - 1) * u * v
        for axis in range(3):
            for other in range(4):
                slope[axis, other] += inside[axis] * along[axis] * points[n, other]
    return total, slope
