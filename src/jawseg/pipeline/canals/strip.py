"""The scan straightened along one side of the jaw: square sections across a guide, stacked from the ramus forwards.

A strip's axes run along the guide, upwards and outwards, so the right one is a mirror image that looks like a left one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from jawseg.kernels import kernel
from jawseg.pipeline.canals.lines import at_lengths, lengths_along, smoothed, tangents
from jawseg.volume import Volume, unit

VOXEL_MM = 0.5
#: The voxels across a section.
WIDTH = 48
#: The count of sections is a multiple of this, which the network halves four times.
BLOCK = 16
#: A strip goes on at least this far beyond both ends of its guide.
_OVERHANG_MM = 14.0
#: The network sees values from this far below soft tissue to this far above it, where the cortex is 1.
_DARKEST, _BRIGHTEST = -0.3, 1.7
_CORTEX_PERCENTILE = 90


@dataclass(frozen=True, eq=False)
class Strip:
    #: For each section: its middle, and unit vectors upwards and outwards in it.
    centres_mm: np.ndarray
    up: np.ndarray
    out: np.ndarray
    #: For each section: how far it lies before the guide's start, and before its end. Negative behind them.
    ahead_mm: np.ndarray

    @classmethod
    def along(cls, guide_mm: np.ndarray, outwards: np.ndarray, upwards: np.ndarray) -> Self:
        """`outwards` is roughly that direction at each point of the guide, and `upwards` at its front."""
        guide_mm = smoothed(guide_mm, 8.0)
        lengths = lengths_along(guide_mm)
        count = BLOCK * int(np.ceil((lengths[-1] + 2 * _OVERHANG_MM) / VOXEL_MM / BLOCK))
        wanted = (np.arange(count) - (count - 1) / 2) * VOXEL_MM + lengths[-1] / 2
        forwards = ndimage.gaussian_filter1d(tangents(guide_mm), 4, axis=0, mode="nearest")
        forwards = unit(at_lengths(forwards, lengths, wanted))
        beyond_mm = wanted - np.clip(wanted, 0, lengths[-1])
        centres = at_lengths(guide_mm, lengths, wanted) + beyond_mm[:, None] * forwards
        outwards = at_lengths(outwards, lengths, wanted)
        out = unit(outwards - np.vecdot(outwards, forwards)[:, None] * forwards)
        up = np.cross(forwards, out)
        return cls(centres, up * np.sign(up[-1] @ upwards), out, np.c_[wanted, wanted - lengths[-1]])

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.centres_mm), WIDTH, WIDTH

    def part(self, sections: slice) -> Strip:
        return Strip(self.centres_mm[sections], self.up[sections], self.out[sections], self.ahead_mm[sections])

    def to_mm(self, indices: np.ndarray) -> np.ndarray:
        """Fractional indices `(n, 3)` as LPS points."""
        centres, up, out = self._frames(indices[:, 0])
        across_mm = (indices[:, 1:] - (WIDTH - 1) / 2) * VOXEL_MM
        return centres + across_mm[:, :1] * up + across_mm[:, 1:] * out

    def to_index(self, points_mm: np.ndarray) -> np.ndarray:
        """The inverse of `to_mm`, near the guide."""
        normals, rows = np.cross(self.up, self.out), np.arange(len(points_mm))
        off_plane_mm = points_mm @ normals.T - np.vecdot(self.centres_mm, normals)
        nearest = np.abs(off_plane_mm[:, :-1] + off_plane_mm[:, 1:]).argmin(axis=1)
        here, next_ = off_plane_mm[rows, nearest], off_plane_mm[rows, nearest + 1]
        along = nearest + here / (here - next_)
        centres, up, out = self._frames(along)
        across = np.c_[np.vecdot(points_mm - centres, up), np.vecdot(points_mm - centres, out)]
        return np.c_[along, across / VOXEL_MM + (WIDTH - 1) / 2]

    def _frames(self, along: np.ndarray) -> list[np.ndarray]:
        return [at_lengths(rows, np.arange(len(rows)), along) for rows in (self.centres_mm, self.up, self.out)]

    def lattice_mm(self, step: int = 1) -> np.ndarray:
        """`(along, up, out, 3)`: the middle of each cell of `step` voxels a side."""
        across_mm = ((np.arange(0, WIDTH, step) + (step - WIDTH) / 2) * VOXEL_MM).astype(np.float32)
        frames = (self.centres_mm, self.up, self.out)
        centres, up, out = (rows.reshape(-1, 1, 1, step, 3).mean(axis=3, dtype=np.float32) for rows in frames)
        return centres + across_mm[:, None, None] * up + across_mm[:, None] * out

    def places(self) -> np.ndarray:
        """`(4, along, up, out)` for cells of two voxels a side: where each lies, for the network."""
        ends = np.clip(self.ahead_mm.reshape(-1, 2, 2).mean(axis=1) / 15, -2, 2)
        across = np.linspace(-2, 2, WIDTH // 2)
        channels = np.broadcast_arrays(ends[:, 0, None, None], ends[:, 1, None, None], across[:, None], across)
        return np.array(channels, np.float32)

    def read(self, volume: Volume) -> np.ndarray:
        """The scan's values, averaged where its voxels are smaller than the strip's. NaN outside the scan."""
        to_index = np.linalg.inv(volume.affine[:3, :3]).T * VOXEL_MM
        up, out = self.up @ to_index, self.out @ to_index
        corners = volume.grid.to_index(self.centres_mm) - (WIDTH - 1) / 2 * (up + out)
        values = np.full(self.shape, np.nan, np.float32)
        _average(volume.array, corners, up, out, np.maximum(VOXEL_MM / volume.spacing_mm, 1), values)
        return values


def normalised(values: np.ndarray, is_bone: np.ndarray, is_beside: np.ndarray) -> np.ndarray:
    """0 for what lies beside the bone, be it flesh or air, and 1 for cortex. The masks are for cells of two voxels."""
    cells = values[::2, ::2, ::2]
    bone, beside = (cells[mask & np.isfinite(cells)] for mask in (is_bone, is_beside))
    if not bone.size:
        return np.zeros_like(values)
    floor = np.median(beside) if beside.size else bone.min()
    contrast = float(np.percentile(bone, _CORTEX_PERCENTILE) - floor)
    if contrast <= 0:
        return np.zeros_like(values)
    return np.nan_to_num(np.clip((values - floor) / contrast, _DARKEST, _BRIGHTEST), copy=False)


@kernel(fastmath=True)
def _average(
    array: np.ndarray, corners: np.ndarray, up: np.ndarray, out: np.ndarray, widths: np.ndarray, values: np.ndarray
) -> None:
    """The mean under a box of `widths` voxels around each point: linear interpolation, where those are 1."""
    ha, hb, hc = (widths[0] + 1) / 2, (widths[1] + 1) / 2, (widths[2] + 1) / 2
    na, nb, nc = array.shape
    for n in range(values.shape[0]):
        for row in range(values.shape[1]):
            for column in range(values.shape[2]):
                a = corners[n, 0] + row * up[n, 0] + column * out[n, 0]
                b = corners[n, 1] + row * up[n, 1] + column * out[n, 1]
                c = corners[n, 2] + row * up[n, 2] + column * out[n, 2]
                if min(a, b, c) < -0.5 or max(a - na, b - nb, c - nc) > -0.5:
                    continue
                total = weights = 0.0
                for i in range(max(int(a - ha + 1), 0), min(int(a + ha) + 1, na)):
                    for j in range(max(int(b - hb + 1), 0), min(int(b + hb) + 1, nb)):
                        across = min(ha - abs(i - a), 1.0) * min(hb - abs(j - b), 1.0)
                        for k in range(max(int(c - hc + 1), 0), min(int(c + hc) + 1, nc)):
                            weight = across * min(hc - abs(k - c), 1.0)
                            total += weight * array[i, j, k]
                            weights += weight
                values[n, row, column] = total / weights
