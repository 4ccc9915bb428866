"""A structure drawn on parallel planes, which need not be a scan's, as DICOM SEG and RTSTRUCT both draw it."""

import itertools
from dataclasses import dataclass

import numpy as np

from jawseg.volume import Grid, bounding_box

#: Planes further apart than this, and than the scan's slices, have nothing between them.
THICKEST_SLICE_MM = 5.0
#: Planes up to this many steps apart are neighbours.
NEIGHBOUR_STEPS = 1.5


@dataclass(frozen=True, eq=False)
class Planes:
    #: Shape (planes, rows, columns), in any order.
    masks: np.ndarray
    #: The first pixel of each plane.
    origins_mm: np.ndarray
    #: The unit normal, the step to the next row and the step to the next column, one in each row.
    axes_mm: np.ndarray
    #: Between slices, drawn or not; 0 if it is to be taken from the planes.
    step_mm: float = 0

    def mask_on(self, grid: Grid, acquired_step_mm: float | None = None) -> np.ndarray:
        """Gives each voxel the value of the nearest plane that reaches it.

        `acquired_step_mm` is the largest step between the scan's slices, where that is not the grid's.
        """
        to_lattice, result = np.linalg.inv(self.axes_mm), np.zeros(grid.shape, bool)
        if (box := bounding_box(self.masks)) is None:
            return result
        offsets = self.origins_mm @ to_lattice + (0, box[1].start, box[2].start)
        order = offsets[:, 0].argsort()
        offsets, masks = offsets[order], self.masks[order, box[1], box[2]]
        index_map = to_lattice.T @ grid.affine[:3]
        bottoms, tops = self._reach(offsets[:, 0], np.abs(index_map[0, :3]).max(), acquired_step_mm or 0)

        low, high = offsets.min(0) - 1, offsets.max(0) + masks.shape
        corners = itertools.product((bottoms[0], tops[-1]), *zip(low[1:], high[1:], strict=True))
        extent = grid.to_index(list(corners) @ self.axes_mm)
        first, end = np.clip([np.floor(extent.min(0)), np.ceil(extent.max(0)) + 1], 0, grid.shape).astype(int)
        in_slice = np.moveaxis(np.mgrid[first[1] : end[1], first[2] : end[2]], 0, -1) @ index_map[:, 1:3].T
        padded = np.pad(masks, ((0, 0), (1, 1), (1, 1)))
        for index in range(first[0], end[0]):
            points = in_slice + index_map[:, 0] * index + index_map[:, 3]
            height = points[..., 0]
            plane = np.searchsorted(tops, height, side="right").clip(max=len(tops) - 1)
            row, column = (
                (points[..., axis] - offsets[plane, axis] + 1.5).clip(0, padded.shape[axis] - 1).astype(np.intp)
                for axis in (1, 2)
            )
            reached = (bottoms[plane] <= height) & (height < tops[plane])
            result[index, first[1] : end[1], first[2] : end[2]] = padded[plane, row, column] & reached
        return result

    def _reach(self, heights_mm: np.ndarray, grid_step_mm: float, acquired_step_mm: float) -> tuple[np.ndarray, ...]:
        """Where each plane's slab begins and ends: half way to a neighbouring slice, else half a step."""
        gaps = np.diff(heights_mm)
        usual = np.sort(gaps[gaps <= max(THICKEST_SLICE_MM, NEIGHBOUR_STEPS * grid_step_mm)])
        step_mm = self.step_mm or (usual[(usual.size - 1) // 2] if usual.size else grid_step_mm)
        gaps = np.where(gaps <= NEIGHBOUR_STEPS * max(step_mm, acquired_step_mm), gaps, step_mm)
        halves = np.pad(gaps, 1, constant_values=step_mm) / 2
        return np.round(heights_mm - halves[:-1], 6), np.round(heights_mm + halves[1:], 6)
