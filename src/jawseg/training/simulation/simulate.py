"""Simulated scans, one at a time or as a data set."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from jawseg.anatomy import JAWS
from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.models.grey import AIR
from jawseg.progress import Progress
from jawseg.resample import resample, resample_labels
from jawseg.training.simulation import scanner
from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.fields import Field, points_of
from jawseg.training.simulation.patient import Patient
from jawseg.training.simulation.props import with_props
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
NEW_TEETH_SHARE = 0.8
#: Each FDI number on the other side: quadrants 1 and 2 change places, as do 3 and 4.
_MIRRORED = np.array([n and n + (10 if n // 10 % 2 else -10) * (n > 10) for n in range(100)], np.uint8)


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


@dataclass(frozen=True, eq=False)
class Simulated:
    """A simulated scan and what is true of it, on one grid."""

    scan: Volume
    #: The jaws and the rows of teeth, with their standard values.
    labels: Volume
    #: FDI numbers, where the anatomy names its teeth or grows new ones.
    teeth: Volume
    #: True inside the mandibular canals, unless the bone is a real scan's.
    canals: Volume
    patient: Patient
    is_cone_beam: bool


def simulate_scan(anatomy: Anatomy, rng: np.random.Generator, **options: Any) -> tuple[Volume, Volume]:
    """A scan and its standard labels. The options are those of `simulate_case`."""
    case = simulate_case(anatomy, rng, **options)
    return case.scan, case.labels


def simulate_case(
    anatomy: Anatomy,
    rng: np.random.Generator,
    *,
    view: View = View(),
    shapes: Sequence[np.ndarray] = (),
    real_share: float = 0.5,
    new_teeth_share: float = NEW_TEETH_SHARE,
) -> Simulated:
    """One scan of another person who resembles `anatomy`.

    Args:
        anatomy: The labelled head.
        rng: Decides all that varies.
        view: The scan's grid.
        shapes: The surfaces of other mandibles, as `surface_points` gives them, for the head to grow towards.
        real_share: If the anatomy has a real scan, the chance that its texture is kept; otherwise all bone is drawn.
        new_teeth_share: The chance that drawn jaws get newly grown teeth in place of the anatomy's own.
    """
    grid = view.grid
    patient = Patient.random(
        anatomy,
        rng,
        centre_mm=_centre(anatomy, view, rng),
        size_mm=view.size_mm,
        spacing_mm=view.spacing_mm,
        shapes=shapes,
        real_share=real_share,
        new_teeth_share=new_teeth_share,
    )
    posture = patient.posture
    lattice = grid.coarsened(max(_WARP_STEP_MM, view.size_mm / 32) / view.spacing_mm).grown(1)
    head = posture.head(points_of(lattice))
    head_map, jaw_map, tissue_map = (
        [Volume(axis.reshape(lattice.shape), lattice.affine) for axis in np.ascontiguousarray(points.T)]
        for points in (head, posture.jaw(head), posture.tissue(head))
    )

    def through(warp: list[Volume], on: Grid, where: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.column_stack([resample(axis, on).array.ravel()[where] for axis in warp])

    values = np.full(grid.shape, AIR, np.float32)
    if not patient.is_dry:
        soft_grid = grid if patient.is_real else grid.coarsened(max(1 / view.spacing_mm, 1))
        soft = soft_tissue(anatomy, through(tissue_map, soft_grid), rng, real=patient.is_real)
        values = resample(Volume(soft.reshape(soft_grid.shape), soft_grid.affine), grid).array
    probe = grid.coarsened(max(1.5 / view.spacing_mm, 1))
    close = patient.is_near_bone(through(head_map, probe), through(jaw_map, probe)).reshape(probe.shape)
    near_bone = resample_labels(Volume(close, probe.affine), grid).array
    near = np.flatnonzero(near_bone)
    matter = hard_tissue(patient, through(head_map, grid, near), through(jaw_map, grid, near), values.take(near), rng)
    values.put(near, matter.values)
    is_cone_beam = rng.random() < (0.8 if view.size_mm <= _DENTAL_MM else 0.55)
    inside_mm = scanner.field_of_view(grid, rng, is_cone_beam=is_cone_beam)

    def truth(found: np.ndarray) -> Volume:
        array = np.zeros(grid.shape, found.dtype)
        array.put(near, found)
        array[inside_mm < 0] = 0
        return Volume(array, grid.affine)

    labels = truth(matter.labels)
    held = with_props(Volume(values, grid.affine), labels.array, near_bone, rng)
    return Simulated(
        scan=scanner.scan(held, inside_mm, rng, is_cone_beam=is_cone_beam, blurred=patient.is_real),
        labels=labels,
        teeth=truth(_MIRRORED[matter.teeth] if posture.is_mirrored else matter.teeth),
        canals=truth(matter.in_canal),
        patient=patient,
        is_cone_beam=is_cone_beam,
    )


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
    shapes: Sequence[Volume | np.ndarray] = (),
    real_share: float = 0.5,
    new_teeth_share: float = NEW_TEETH_SHARE,
    seed: int = 0,
    progress: Progress | None = None,
) -> None:
    """Add `count` scans to a data set in nnU-Net's layout, all of the one patient `name`. Existing cases are kept.

    `shapes` are masks of mandibles, or their `surface_points`. The other options are those of `simulate_case`.
    """
    folder = Path(folder)
    targets = [surface_points(shape) if isinstance(shape, Volume) else shape for shape in shapes]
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
            pair = simulate_scan(
                anatomy, rng, view=view, shapes=targets, real_share=real_share, new_teeth_share=new_teeth_share
            )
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
    mouth = anatomy.mouth_mm
    if view.size_mm <= _DENTAL_MM:
        return mouth + rng.normal(0, 3 + (_DENTAL_MM - view.size_mm) / 4, 3)
    if view.size_mm >= _FACE_MM:
        return (mouth + anatomy.condyles_mm.mean(0)) / 2 + [0, -10, -5] + rng.normal(0, 4, 3)
    condyle = anatomy.condyles_mm[rng.integers(2)]
    chin, face, neck = (mouth + offset for offset in ([0, 0, -22], [0, 15, 42], [0, 65, 20]))
    places = [chin, (2 * condyle + jaw) / 3, face, neck, rng.choice(anatomy.upper.surface_mm)]
    return places[rng.choice(len(places), p=[0.22, 0.33, 0.3, 0.09, 0.06])] + rng.normal(0, view.size_mm / 14, 3)
