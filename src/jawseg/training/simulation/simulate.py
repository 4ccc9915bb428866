"""Simulated scans, one at a time or as a data set."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from jawseg.anatomy import JAWS
from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.progress import Progress
from jawseg.resample import resample, resample_labels
from jawseg.training.simulation import scanner
from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.arches import with_new_teeth
from jawseg.training.simulation.fields import Field, points_of
from jawseg.training.simulation.posture import random_posture
from jawseg.training.simulation.tissue import hard_tissue, soft_tissue
from jawseg.volume import Grid, Volume

MAX_VOXELS = 200_000_000
#: Warps are smooth, so they are computed at this step and interpolated.
_WARP_STEP_MM = 5.0
#: A view at least this wide shows a whole head.
_WHOLE_HEAD_MM = 200.0
#: And one at least this wide, both jaws and both joints.
_FACE_MM = 140.0
#: A view at most this wide is a dental field: on the teeth, and mostly from a cone beam.
_DENTAL_MM = 80.0
#: The share of drawn scans whose teeth are not the anatomy's own.
_NEW_TEETH_SHARE = 0.8


@dataclass(frozen=True)
class View:
    """The grid of a simulated scan: a cube around a random part of the skull and jaws, or around all of them."""

    size_mm: float = 90.0
    spacing_mm: float = 0.5

    def __post_init__(self) -> None:
        if not (self.spacing_mm > 0 and 16**3 <= (self.size_mm / self.spacing_mm) ** 3 <= MAX_VOXELS):
            raise JawsegError(
                f"Expected a view of 16 to {int(MAX_VOXELS ** (1 / 3))} voxels a side, "
                f"got {self.size_mm:g} mm at {self.spacing_mm:g} mm."
            )

    @property
    def grid(self) -> Grid:
        count = round(self.size_mm / self.spacing_mm)
        return Grid.upright([count] * 3, self.spacing_mm, [-(count - 1) * self.spacing_mm / 2] * 3)


def simulate_scan(
    anatomy: Anatomy,
    rng: np.random.Generator,
    *,
    view: View = View(),
    shapes: Sequence[np.ndarray] = (),
    real_share: float = 0.5,
) -> tuple[Volume, Volume]:
    """A scan and its standard labels.

    `shapes` are the surfaces of other mandibles, as `surface_points` gives them, for the head to grow towards. If
    the anatomy has a real scan, its texture is kept with the chance `real_share`; otherwise all bone is drawn.
    """
    grid, real = view.grid, anatomy.scan is not None and rng.random() < real_share
    if not real and rng.random() < _NEW_TEETH_SHARE:
        anatomy = with_new_teeth(anatomy, rng)
    target = shapes[int(rng.integers(len(shapes)))] if shapes and rng.random() < 0.8 else None
    posture = random_posture(anatomy, _centre(anatomy, view, rng), target, rng, hinged=not real)
    lattice = grid.coarsened(max(_WARP_STEP_MM, view.size_mm / 32) / view.spacing_mm).grown(1)
    head = posture.head(points_of(lattice))
    head_map, jaw_map, tissue_map = (
        [Volume(axis.reshape(lattice.shape), lattice.affine) for axis in np.ascontiguousarray(points.T)]
        for points in (head, posture.jaw(head), posture.tissue(head))
    )

    def through(warp: list[Volume], on: Grid, where: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.column_stack([resample(axis, on).array.ravel()[where] for axis in warp])

    soft_grid = grid if real else grid.coarsened(max(1 / view.spacing_mm, 1))
    soft = soft_tissue(anatomy, through(tissue_map, soft_grid), rng, real=real).reshape(soft_grid.shape)
    values, labels = resample(Volume(soft, soft_grid.affine), grid).array, np.zeros(grid.shape, np.uint8)
    probe = grid.coarsened(max(1.5 / view.spacing_mm, 1))
    close = _is_near_bone(anatomy, through(head_map, probe), through(jaw_map, probe)).reshape(probe.shape)
    near = np.flatnonzero(resample_labels(Volume(close, probe.affine), grid).array)
    in_head, in_jaw, voxel_mm = (
        through(head_map, grid, near),
        through(jaw_map, grid, near),
        view.spacing_mm / posture.size,
    )
    values.ravel()[near], labels.ravel()[near] = hard_tissue(
        anatomy, posture, in_head, in_jaw, values.ravel()[near], voxel_mm, rng, real=real
    )
    is_cone_beam = rng.random() < (0.85 if view.size_mm <= _DENTAL_MM else 0.55)
    pair = (
        scanner.scan(Volume(values, grid.affine), rng, is_cone_beam=is_cone_beam, blurred=real),
        Volume(labels, grid.affine),
    )
    if rng.random() < 0.25:
        scanner.cut_to_cylinder(*pair, rng)
    return pair


def surface_points(mandible: Volume) -> np.ndarray:
    """Points on the surface of a mask, in a fixed random order."""
    smooth = resample(mandible.with_array(mandible.array > 0), mandible.grid.upright_cover(1.0).grown(2), fill=0)
    solid = smooth.array > 0.5
    if solid.sum() < 1000:
        raise JawsegError(f"Expected the mask of a mandible as a shape, got {solid.sum() / 1000:.1f} ml.")
    return Field(smooth.with_array(solid & ~ndimage.binary_erosion(solid))).points_between(1, 1, 1500)


def simulate_dataset(
    anatomy: Anatomy,
    folder: str | os.PathLike[str],
    *,
    name: str,
    count: int,
    view: View = View(),
    shapes: Sequence[Volume] = (),
    real_share: float = 0.5,
    seed: int = 0,
    progress: Progress | None = None,
) -> None:
    """Add `count` scans to a data set in nnU-Net's layout, all of the one patient `name`. Existing cases are kept."""
    folder, targets = Path(folder), [surface_points(shape) for shape in shapes]
    index = folder / "dataset.json"
    description = {"channel_names": {"0": "CT"}, "labels": {"background": 0, **JAWS.labels}, "file_ending": ".nii"}
    description |= {"description": "Simulated by jawseg"}
    if index.exists() and not json.loads(index.read_bytes()).items() >= description.items():
        raise JawsegError(f"{folder} holds a data set that was not simulated. Choose another folder.")
    for number in range(count):
        case = f"{name}-{seed}-{number:04d}"
        paths = folder / "imagesTr" / f"{case}_0000.nii", folder / "labelsTr" / f"{case}.nii"
        if not all(path.exists() for path in paths):
            rng = np.random.default_rng([seed, number, *name.encode()])
            pair = simulate_scan(anatomy, rng, view=view, shapes=targets, real_share=real_share)
            for volume, path in zip(pair, paths, strict=True):
                with replacing(path) as temporary:
                    volume.to_nibabel().to_filename(temporary)
        patients = {path.stem: path.stem.rsplit("-", 2)[0] for path in sorted(paths[1].parent.glob("*.nii"))}
        with replacing(index) as temporary:
            temporary.write_text(
                json.dumps(description | {"numTraining": len(patients), "patients": patients}, indent=1)
            )
        if progress:
            progress(f"Simulating {name}", (number + 1) / count, "")


def _centre(anatomy: Anatomy, view: View, rng: np.random.Generator) -> np.ndarray:
    jaw = anatomy.lower.surface_mm.mean(0)
    if view.size_mm >= _WHOLE_HEAD_MM:
        return (jaw + anatomy.upper.surface_mm.mean(0)) / 2 + [0, -5, -15] + rng.normal(0, 6, 3)
    tips = np.r_[anatomy.upper.tips_mm, anatomy.lower.tips_mm]
    mouth = tips.mean(0) if len(tips) > 8 else jaw + np.array([0, -15, 5])
    if view.size_mm <= _DENTAL_MM:
        return mouth + rng.normal(0, 3, 3)
    if view.size_mm >= _FACE_MM:
        return (mouth + anatomy.condyles_mm.mean(0)) / 2 + [0, -10, -5] + rng.normal(0, 4, 3)
    condyle = anatomy.condyles_mm[rng.integers(2)]
    places = [mouth, (2 * condyle + jaw) / 3, mouth + np.array([0, 15, 45]), rng.choice(anatomy.upper.surface_mm)]
    return places[rng.choice(4, p=[0.5, 0.27, 0.13, 0.1])] + rng.normal(0, view.size_mm / 14, 3)


def _is_near_bone(anatomy: Anatomy, in_head: np.ndarray, in_jaw: np.ndarray) -> np.ndarray:
    near = anatomy.other_bone(in_head) > -2.5
    for jaw, points in ((anatomy.upper, in_head), (anatomy.lower, in_jaw)):
        near |= (jaw.bone(points) > -3.2) | (jaw.teeth(points) > -6)
    return near
