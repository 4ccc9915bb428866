"""The fine pass: 2D networks on axial, coronal and sagittal slices, fused in 3D.

After Qiu et al., "3D segmentation of mandible from multisectional CT scans by convolutional neural networks" (2018).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jawseg.errors import JawsegError, NoJawError
from jawseg.models.fusion import FUSIONS, agreed, fuse, settle, still_open
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.models.tiles import cover
from jawseg.resample import resample_labels
from jawseg.volume import Grid, bounding_box

#: For each plane, the axes of an upright array as (across the slices, rows, columns).
PLANE_AXES = {"axial": (0, 1, 2), "coronal": (1, 0, 2), "sagittal": (2, 0, 1)}

#: Slices that share their rectangles and go through the network together.
_SLAB = 4
#: The most voxels that the fine pass works on; a whole head at 0.5 mm has 100 million.
MAX_VOXELS = 1_000_000_000


@dataclass(frozen=True)
class TriplanarSettings:
    spacing_mm: float = 0.5
    #: `cells`: one network for all planes, working on cells of 2 x 2 x 2 voxels. `paper`: the paper's, one a plane.
    architecture: str = "cells"
    widths: tuple[int, ...] = (32, 48, 64, 96)
    #: The slices that the axial, coronal and sagittal network take as channels.
    slices: tuple[int, ...] = (12, 12, 12)
    planes: tuple[str, ...] = tuple(PLANE_AXES)
    fusion: str = "mean"
    #: Cells of context on each side of a rectangle.
    context: int = 2

    def __post_init__(self) -> None:
        if self.fusion not in FUSIONS:
            raise JawsegError(f"Expected a fusion among {', '.join(FUSIONS)}, got {self.fusion!r}.")
        if not self.planes or not set(self.planes) <= set(PLANE_AXES):
            raise JawsegError(f"Expected planes among {', '.join(PLANE_AXES)}, got {', '.join(self.planes)}.")

    @property
    def cell(self) -> int:
        """Voxels along the edge of a cell. The network predicts this many middle slices at once."""
        return 2 if self.architecture == "cells" else 1

    @property
    def multiple(self) -> int:
        """The network takes heights and widths that are multiples of this, in cells."""
        return 2 ** (len(self.widths) - 1)

    @property
    def block(self) -> int:
        """Rectangles are cut from squares of this many cells."""
        return max(self.multiple // 2, 1)

    def network_name(self, plane: str) -> str:
        return "planes" if self.architecture == "cells" else plane

    def slices_of(self, plane: str) -> int:
        return self.slices[PLANE_AXES[plane][0]]


@dataclass(frozen=True, eq=False)
class Triplanar:
    kind: ClassVar[str] = "triplanar"
    settings: TriplanarSettings
    blobs: Mapping[str, bytes]

    @classmethod
    def restore(cls, settings: Mapping[str, Any], blobs: Mapping[str, bytes]) -> Self:
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in settings.items()}
        return cls(TriplanarSettings(**fields), blobs)

    def __call__(self, image: Image, prior: Probabilities | None, runtime: Runtime) -> Probabilities:
        assert prior is not None
        settings, cell = self.settings, self.settings.cell
        band = prior.band()
        box = bounding_box(band.array)
        if box is None:
            raise NoJawError("No jaw was found in the scan.")
        grid = self._grid_over(image.volume.grid, band.grid.crop(box))
        cells = grid.coarsened(cell)
        margin = max(settings.context + settings.multiple - settings.block, -(-max(settings.slices) // (2 * cell)))
        values, rough, wanted = runtime.pool.each(
            lambda: image.on(grid.grown(margin * cell)),
            lambda: prior.on(cells.grown(margin)),
            lambda: resample_labels(band, cells).array,
        )
        fused = np.zeros((len(rough), *grid.shape), np.uint8)
        chosen = np.zeros((len(settings.planes), *grid.shape), np.uint8)
        for number, (plane, labels) in enumerate(zip(settings.planes, chosen, strict=True), 1):
            axes = PLANE_AXES[plane]
            with_channels = (0, *(axis + 1 for axis in axes))
            run_slab = partial(
                self._run_slab,
                network=runtime.network(self.blobs[f"{settings.network_name(plane)}.onnx"]),
                plane=plane,
                margin=margin,
                inputs=(values.transpose(axes), rough.transpose(with_channels), wanted.transpose(axes)),
                outputs=(fused.transpose(with_channels), labels.transpose(axes)),
            )
            runtime.pool.map(run_slab, range(0, cells.shape[axes[0]], _SLAB))
            if settings.fusion == "mean" and number == 1 < len(chosen):
                wanted &= still_open(fused, rough[:, *(slice(margin, -margin),) * 3], cell)
            elif settings.fusion == "mean" and number == 2 < len(chosen):
                settled = wanted & agreed(chosen[0], chosen[1], cell)
                settle(settled, cell, fused, chosen)
                wanted &= ~settled
        return Probabilities(fused, grid, (chosen[0] != chosen[1:]).any(axis=0))

    def _grid_over(self, scan: Grid, wanted: Grid) -> Grid:
        """Part of the scan's own lattice at the stage's spacing, so that a scan of that spacing is not blurred."""
        lattice = scan.upright_cover(self.settings.spacing_mm)
        corners, reach = lattice.to_index(wanted.corners_mm).round(3), wanted.spacing_mm / lattice.spacing_mm / 2
        start = np.maximum(np.floor(corners.min(0) - reach), 0).astype(int)
        stop = np.minimum(np.ceil(corners.max(0) + reach) + 1, lattice.shape).astype(int)
        block = self.settings.block * self.settings.cell
        shape = -(-(stop - start) // block) * block
        if shape.prod() > MAX_VOXELS:
            size = " x ".join(f"{n * self.settings.spacing_mm:.0f}" for n in shape)
            raise JawsegError(f"Bone was found over {size} mm, too much for a head. Is the voxel size right?")
        return lattice.window(start, shape)

    def _run_slab(
        self,
        first: int,
        *,
        network: Callable[..., np.ndarray],
        plane: str,
        margin: int,
        inputs: tuple[np.ndarray, ...],
        outputs: tuple[np.ndarray, ...],
    ) -> None:
        """Predict `_SLAB` slices of cells from `first`. All arrays have the plane's axis order."""
        (values, rough, wanted), (fused, labels) = inputs, outputs
        settings = self.settings
        cell, block, context = settings.cell, settings.block, settings.context
        wanted = np.ascontiguousarray(wanted[first : first + _SLAB])
        count, slices = len(wanted), settings.slices_of(plane)
        blocks = np.asarray(wanted.reshape(count, wanted.shape[1] // block, block, -1, block).any(axis=(0, 2, 4)))
        start = (first + margin) * cell - (slices - cell) // 2
        # Besides its context, a rectangle costs its padding and a call.
        for rectangle in cover(blocks, 2 * context / block + 1.5):
            top, bottom, left, right = (edge * block for edge in rectangle)
            y0, x0 = top + margin - context, left + margin - context
            height, width = bottom - top + 2 * context, right - left + 2 * context
            y1, x1 = y0 + height + -height % settings.multiple, x0 + width + -width % settings.multiple
            stack = values[start : start + (count - 1) * cell + slices, y0 * cell : y1 * cell, x0 * cell : x1 * cell]
            stacks = sliding_window_view(np.ascontiguousarray(stack), slices, axis=0)[::cell].transpose(0, 3, 1, 2)
            near = rough[:, first + margin : first + margin + count, y0:y1, x0:x1].swapaxes(0, 1)
            logits = network(image=np.ascontiguousarray(stacks), guide=guide(near, PLANE_AXES[plane][0]))
            fuse(
                logits,
                np.ascontiguousarray(wanted[:, top:bottom, left:right]),
                (first, top, left),
                (cell, context, FUSIONS.index(settings.fusion), len(settings.planes)),
                fused,
                labels,
            )


def guide(prior: np.ndarray, axis: int) -> np.ndarray:
    """The network's second input: the prior `(slices, labels, rows, columns)`, then three flags for the plane."""
    count, labels, *size = prior.shape
    out = np.zeros((count, guide_channels(labels), *size), np.float32)
    out[:, :labels] = prior
    out[:, labels + axis] = 1
    return out


def guide_channels(labels: int) -> int:
    """Rounded up to the multiple of 8 that the runtime's fast convolutions need."""
    return -(-(labels + 3) // 8) * 8
