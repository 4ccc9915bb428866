"""What a forest sees of a scan, in training and in use: its maps, and the voxels whose label is in doubt."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from jawseg.errors import JawsegError, NoJawError
from jawseg.models.forest.features import TILE, Tile
from jawseg.models.grey import AIR, METAL, Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import CERTAIN, Probabilities
from jawseg.resample import resample, resample_labels
from jawseg.volume import Grid, Volume, bounding_box

#: A label that is likelier than this is not looked at again.
SETTLED = int(0.98 * CERTAIN)
#: The most voxels that a forest works on; a whole head at 0.4 mm has 170 million.
MAX_VOXELS = 500_000_000


@dataclass(frozen=True, eq=False)
class ForestView:
    grid: Grid
    patch: int
    #: uint8: the scan, the background's probability and each label's, on `grid` grown by half a patch.
    maps: np.ndarray
    #: On `grid`.
    doubt: np.ndarray

    @classmethod
    def of(
        cls, image: Image, prior: Probabilities | None, *, labels: int, spacing_mm: float, patch: int, margin_mm: float
    ) -> Self:
        """In doubt is the prior's band and `margin_mm` around it, but for what is settled; without one, the body."""
        lattice = image.volume.grid.upright_cover(spacing_mm)
        band = _body(image, lattice) if prior is None else prior.band()
        if reach := round(margin_mm / band.spacing_mm[0]):
            band = band.with_array(ndimage.maximum_filter(np.pad(band.array, reach), 2 * reach + 1))
            band = Volume(band.array, band.grid.window([-reach] * 3, band.array.shape).affine)
        box = bounding_box(band.array)
        box = box and lattice.box_around(band.grid.crop(box))
        if box is None:
            raise NoJawError("No jaw was found in the scan.")
        grid = require_size(lattice.crop(box))
        wide = grid.grown(patch // 2)
        maps = np.zeros((2 + labels, *wide.shape), np.uint8)
        maps[0] = (image.on(wide) - AIR) * np.float32(255 / (METAL - AIR)) + 0.5
        maps[1] = CERTAIN
        for index, out in enumerate(maps[2:] if prior else ()):
            assert prior is not None
            _paint(prior.channel(index), wide, out)
            maps[1] -= np.minimum(out, maps[1])
        view = cls(grid, patch, maps, np.array(resample_labels(band, grid).array))
        view.doubt[view.probabilities[1:].max(axis=0) > SETTLED] = False
        return view

    @property
    def probabilities(self) -> np.ndarray:
        """The background's and each label's, on `grid`."""
        rim = self.patch // 2
        return self.maps[1:, rim:-rim, rim:-rim, rim:-rim]

    def each_tile(self, work: Callable[[Tile, np.ndarray], None], wanted: np.ndarray, runtime: Runtime) -> None:
        """Call `work`, in threads, with each tile of the `wanted` voxels and their indices `(n, 3)` in `grid`."""

        def run(corner: tuple[int, ...]) -> None:
            voxels = np.argwhere(wanted[tuple(slice(start, start + TILE) for start in corner)])
            if len(voxels):
                work(Tile.of(self.maps, np.array(corner), voxels, self.patch), voxels + corner)

        runtime.pool.map(run, itertools.product(*(range(0, n, TILE) for n in wanted.shape)))


def require_size(grid: Grid) -> Grid:
    if np.prod(grid.shape, dtype=float) > MAX_VOXELS:
        size = " x ".join(f"{length:.0f}" for length in grid.spacing_mm * grid.shape)
        raise JawsegError(f"The scan spans {size} mm, too much for this model. Is the voxel size right?")
    return grid


def _body(image: Image, lattice: Grid) -> Volume:
    return Volume(ndimage.minimum_filter(image.on(require_size(lattice)) > AIR / 2, 3), lattice.affine)


def _paint(channel: Volume, grid: Grid, out: np.ndarray) -> None:
    """Resample only where the channel is not 0, which for teeth is a small part of a head."""
    used = bounding_box(channel.array, margin=1)
    if box := used and grid.box_around(channel.grid.crop(used)):
        out[box] = resample(channel.crop(used), grid.crop(box), fill=0).array + 0.5
