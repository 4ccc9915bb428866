"""Voxels and where they are: the one place that knows about LPS, RAS and axis order."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jawseg.errors import JawsegError

if TYPE_CHECKING:
    import nibabel
    import SimpleITK as sitk

Box = tuple[slice, ...]

#: Two grids whose voxels lie this close, in voxels, are the same grid.
SAME_PLACE_VOXELS = 0.01
#: Axes whose cosine is below this are at right angles.
RIGHT_ANGLE_COSINE = 1e-4

_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = [2, 1, 0, 3]


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres. `affine` takes an array index `(a, b, c, 1)` to LPS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "affine", np.array(self.affine, dtype=np.float64))
        if len(self.shape) != 3:
            raise JawsegError(f"Expected a volume with 3 axes, got shape {self.shape}.")
        if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all() or self.voxel_ml == 0:
            raise JawsegError(f"Expected voxels of finite, non-zero size, got the affine {self.affine.tolist()}.")

    @classmethod
    def upright(cls, shape: ArrayLike, spacing_mm: ArrayLike, origin_mm: ArrayLike = (0, 0, 0)) -> Self:
        """A grid whose array axes run to superior, posterior and left. `spacing_mm` is in that order too."""
        affine = np.eye(4)
        affine[:3, :3] = np.diag(np.broadcast_to(np.asarray(spacing_mm, float), 3))[::-1]
        affine[:3, 3] = origin_mm
        return cls(tuple(np.asarray(shape)), affine)

    @property
    def spacing_mm(self) -> np.ndarray:
        """The step along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def is_orthogonal(self) -> bool:
        axes = self.affine[:3, :3] / self.spacing_mm
        return bool(np.abs(axes.T @ axes - np.eye(3)).max() < RIGHT_ANGLE_COSINE)

    @property
    def corners_mm(self) -> np.ndarray:
        """The centres of the eight corner voxels."""
        return self.to_mm(list(itertools.product(*((0, n - 1) for n in self.shape))))

    def to_mm(self, indices: ArrayLike) -> np.ndarray:
        """Array indices `(..., 3)` as LPS points."""
        return np.asarray(indices, float) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, points_mm: ArrayLike) -> np.ndarray:
        """LPS points `(..., 3)` as fractional array indices."""
        return (np.asarray(points_mm, float) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def matches(self, other: Grid) -> bool:
        """Whether both put the same array index in the same place."""
        apart = np.abs(self.to_index(other.corners_mm) - self.to_index(self.corners_mm)).max()
        return self.shape == other.shape and bool(apart < SAME_PLACE_VOXELS)

    def window(self, start: ArrayLike, shape: ArrayLike) -> Grid:
        """`shape` voxels of the same lattice from index `start`; they may lie outside this grid."""
        affine = self.affine.copy()
        affine[:3, 3] = self.to_mm(start)
        return Grid(tuple(np.asarray(shape)), affine)

    def crop(self, box: Box) -> Grid:
        spans = [range(n)[part] for part, n in zip(box, self.shape, strict=True)]
        window = self.window([span.start for span in spans], [len(span) for span in spans])
        return Grid(window.shape, window.affine * [*(span.step for span in spans), 1])

    def box_around(self, other: Grid) -> Box | None:
        """The part of this grid that `other`'s voxels touch, with a voxel to spare; None if they touch none."""
        corners = self.to_index(other.to_mm(list(itertools.product(*((-0.5, n - 0.5) for n in other.shape)))))
        start = np.maximum(np.floor(corners.min(0)) - 1, 0).astype(int)
        stop = np.minimum(np.ceil(corners.max(0)) + 2, self.shape).astype(int)
        return tuple(map(slice, start.tolist(), stop.tolist())) if (start < stop).all() else None

    def grown(self, voxels: int) -> Grid:
        """The same lattice with more voxels on every side."""
        return self.window([-voxels] * 3, np.add(self.shape, 2 * voxels))

    def coarsened(self, factor: ArrayLike) -> Grid:
        """The grid whose voxels each join `factor` of these along each axis."""
        factors = np.broadcast_to(np.asarray(factor, float), 3)
        scale = np.diag([*factors, 1])
        scale[:3, 3] = (factors - 1) / 2
        return Grid(tuple(np.ceil(np.round(self.shape / factors, 6))), self.affine @ scale)

    def upright_cover(self, spacing_mm: ArrayLike) -> Grid:
        """The upright grid of this spacing that has the same centre and spans the same voxel centres."""
        step = np.broadcast_to(np.asarray(spacing_mm, float), 3)
        low, high = self.corners_mm.min(0), self.corners_mm.max(0)
        steps = np.ceil((high - low)[::-1] / step - SAME_PLACE_VOXELS).astype(int)
        return Grid.upright(steps + 1, step, (low + high - (steps * step)[::-1]) / 2)


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """A 3D array in patient space.

    Any axis order and handedness is valid. Conversions keep the slowest axis first, as SimpleITK's arrays do.

    Attributes:
        array: The voxels.
        affine: The 4 x 4 matrix that takes an array index `(a, b, c, 1)` to LPS millimetres.
    """

    array: np.ndarray
    affine: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "affine", self.grid.affine)

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.array.shape[::-1]))
        spacing = " x ".join(f"{step:.3g}" for step in self.spacing_mm[::-1])
        return f"<Volume of {size} {self.array.dtype} voxels of {spacing} mm>"

    @property
    def grid(self) -> Grid:
        return Grid(self.array.shape, self.affine)

    @property
    def spacing_mm(self) -> np.ndarray:
        return self.grid.spacing_mm

    def with_array(self, array: np.ndarray) -> Volume:
        """Other values for the same voxels.

        Args:
            array: The values, indexed as this volume's are.
        """
        return Volume(array, self.affine)

    def crop(self, box: Box) -> Volume:
        """A view of part of the array, in the same place.

        Args:
            box: A slice for each array axis.
        """
        return Volume(self.array[box], self.grid.crop(box).affine)

    def aligned_with(self, grid: Grid) -> Volume:
        """A view whose axes are swapped and flipped to run as nearly as they can like those of `grid`.

        Args:
            grid: The grid whose axes to follow. Its place and spacing do not matter.
        """
        cosines = (grid.affine[:3, :3] / grid.spacing_mm).T @ (self.affine[:3, :3] / self.spacing_mm)
        order = max(itertools.permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        array, affine = self.array.transpose(order), self.affine[:, [*order, 3]]
        for axis in np.flatnonzero(cosines[range(3), order] < 0).tolist():
            array = np.flip(array, axis)
            affine[:, 3] += affine[:, axis] * (array.shape[axis] - 1)
            affine[:, axis] *= -1
        return Volume(array, affine)

    def upright(self) -> Volume:
        """A view whose axes run as nearly as they can to superior, posterior and left."""
        return self.aligned_with(Grid.upright((1, 1, 1), 1))

    @classmethod
    def from_sitk(cls, image: sitk.Image) -> Self:
        """A copy of a SimpleITK image.

        Args:
            image: An image with three axes.
        """
        import SimpleITK as sitk

        if image.GetDimension() != 3:
            raise JawsegError(f"Expected a volume with 3 axes, got size {image.GetSize()}.")
        affine = np.eye(4)
        affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        affine[:3, 3] = image.GetOrigin()
        return cls(sitk.GetArrayFromImage(image), affine[:, _REVERSED_AXES])

    def to_sitk(self) -> sitk.Image:
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(self.array)
        image.SetSpacing(self.spacing_mm[::-1].tolist())
        image.SetDirection((self.affine[:3, :3] / self.spacing_mm)[:, ::-1].ravel().tolist())
        image.SetOrigin(self.affine[:3, 3].tolist())
        return image

    @classmethod
    def from_ras(cls, array: np.ndarray, affine_ras_mm: Any) -> Self:
        """From an array and affine as nibabel gives them: the fastest axis first, and RAS.

        Args:
            array: The voxels.
            affine_ras_mm: The 4 x 4 matrix from their indices to RAS millimetres.
        """
        return cls(array.T, (_RAS_LPS @ affine_ras_mm)[:, _REVERSED_AXES])

    def to_nibabel(self) -> nibabel.Nifti1Image:
        import nibabel

        affine = _RAS_LPS @ self.affine[:, _REVERSED_AXES]
        image = nibabel.Nifti1Image(self.array.T, affine, dtype=self.array.dtype)
        image.set_sform(affine, code="scanner")
        image.set_qform(affine, code="scanner" if self.grid.is_orthogonal else "unknown")
        image.header.set_xyzt_units("mm")
        return image


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box | None:
    """The smallest box around the non-zero voxels, grown by `margin` within the array; None if there are none."""
    flat = np.asarray(mask.any(axis=0))
    used = [np.flatnonzero(line) for line in (mask.any(axis=(1, 2)), flat.any(axis=1), flat.any(axis=0))]
    if not used[0].size:
        return None
    return tuple(
        slice(max(int(line[0] - grow), 0), min(int(line[-1] + 1 + grow), n))
        for line, grow, n in zip(used, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )


def where(mask: np.ndarray) -> np.ndarray:
    """As `np.argwhere`, and several times as fast for a sparse mask."""
    return np.transpose(np.unravel_index(np.flatnonzero(mask), mask.shape))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors of length 1 along the last axis. One of length 0 stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
