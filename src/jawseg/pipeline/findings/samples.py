"""The labels of a result as points in the patient."""

from functools import cached_property

import numpy as np

from jawseg.anatomy import Jaw, Role, Structures
from jawseg.pipeline.findings.jaw_ends import JawEnd, jaw_ends
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.volume import Box, Grid, Volume

#: Labels are sampled about this far apart, whatever the scan's resolution.
_SAMPLE_MM = 1.0
#: No tooth is this far outside the box around the lower jaw's bone.
STRAY_MM = 60.0


class Samples:
    """A structure that the result does not have is empty."""

    def __init__(self, segmentation: Segmentation) -> None:
        self.segmentation = segmentation
        structures = segmentation.structures
        self.upper_bone = structures.select(Role.BONE, jaw=Jaw.UPPER)
        self.lower_bone = structures.select(Role.BONE, jaw=Jaw.LOWER)
        self.lower_jaw = structures.select(jaw=Jaw.LOWER)
        self.teeth = structures.select(Role.TEETH)
        labels = segmentation.labels.upright()
        #: The scan's voxels from one sample to the next, along each upright axis.
        self.steps = np.maximum(np.round(_SAMPLE_MM / labels.spacing_mm), 1).astype(int)
        samples = tuple(slice(None, None, step) for step in self.steps)
        sampled, self.scan = labels.crop(samples), segmentation.scan.volume.upright().crop(samples)
        self.labels = sampled.with_array(np.ascontiguousarray(sampled.array))
        self._labelled = np.flatnonzero(self.labels.array != 0)
        self._values = self.labels.array.ravel()[self._labelled]
        self._indices: dict[Structures, np.ndarray] = {}
        #: What is labelled as teeth but too far from the jaw. `indices` and `points_mm` leave it out.
        self.stray_teeth_mm = self._set_stray_teeth_aside()

    def _set_stray_teeth_aside(self) -> np.ndarray:
        jaw, teeth = self.points_mm(self.lower_bone), self.points_mm(self.teeth)
        if not len(jaw):
            return teeth[:0]
        is_stray = ((teeth < jaw.min(axis=0) - STRAY_MM) | (teeth > jaw.max(axis=0) + STRAY_MM)).any(axis=1)
        strays = np.ravel_multi_index(tuple(self._indices.pop(self.teeth)[is_stray].T), self.labels.array.shape)
        self._values[np.searchsorted(self._labelled, strays)] = 0
        return teeth[is_stray]

    def indices(self, structures: Structures) -> np.ndarray:
        """The samples of any of these structures, as `(n, 3)` indices into `labels`."""
        if structures not in self._indices:
            chosen = self._labelled[np.isin(self._values, structures.values, kind="sort")]
            self._indices[structures] = np.transpose(np.unravel_index(chosen, self.labels.array.shape))
        return self._indices[structures]

    def points_mm(self, structures: Structures) -> np.ndarray:
        return self.labels.grid.to_mm(self.indices(structures))

    @property
    def lower_title(self) -> str:
        """What the result calls the lower jaw's bone."""
        return self.lower_bone.members[0].title

    def near_lower_jaw(self, structures: Structures) -> Volume | None:
        """The probability of any of these, in a box around the lower jaw. None if either is lacking."""
        known = self.segmentation.probabilities
        parts = [known[member.name] for member in structures if member.name in known]
        if not parts or not len(self.indices(self.lower_bone)):
            return None
        box = box_around(parts[0].grid, self.points_mm(self.lower_jaw), 2 * self.labels.spacing_mm.max())
        total = parts[0].array[box].astype(np.uint16)
        for part in parts[1:]:
            total += part.array[box]
        return parts[0].crop(box).with_array(total)

    @cached_property
    def jaw_ends(self) -> tuple[JawEnd, ...]:
        """Right, then left; fewer for part of a jaw."""
        skull = self.points_mm(self.upper_bone) if self.upper_bone else None
        return jaw_ends(self.points_mm(self.lower_bone), skull, self.labels.grid.voxel_ml)


def finding(code: str, message: str, place_mm: np.ndarray) -> Finding:
    x, y, z = place_mm.round(2).tolist()
    return Finding(code, message, (x, y, z))


def box_around(upright: Grid, points_mm: np.ndarray, margin_mm: float) -> Box:
    low, high = upright.to_index([points_mm.min(axis=0) - margin_mm, points_mm.max(axis=0) + margin_mm]).clip(0)
    return tuple(map(slice, low.astype(int), high.astype(int) + 2))


def nearest(points_mm: np.ndarray, target_mm: np.ndarray) -> np.ndarray:
    return points_mm[np.linalg.norm(points_mm - target_mm, axis=1).argmin()]


def typical(points_mm: np.ndarray) -> np.ndarray:
    """A central one of the points. Their mean may lie in the air between two groups."""
    return nearest(points_mm, np.median(points_mm, axis=0))
