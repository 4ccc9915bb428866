"""The labels of a result as points in the patient, and the landmarks among them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jawseg.anatomy import STANDARD, Role, canonical_name
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.volume import Box, Grid, Volume

TEETH_OF = {row.part_of or "": row.name for row in STANDARD.select(Role.TEETH)}

TEETH = tuple(TEETH_OF.values())
#: Labels are sampled about this far apart, whatever the scan's resolution.
_SAMPLE_MM = 1.0
#: The two ends of a mandible are at least this far apart from side to side, and this far behind its front.
_ENDS_APART_MM, _ENDS_BEHIND_MM = 50.0, 30.0
_CONDYLE_RADIUS_MM = 10.0
#: Less than this is a stray crumb and no end of the jaw. Only so many are passed over.
_CRUMB_ML, _MOST_CRUMBS = 0.1, 20
#: A condyle comes at least this close to the skull.
JOINT_SPACE_MM = 8.0
#: The two condyles are equally far from the middle of the mandible, within this.
ASYMMETRY_MM = 12.0
#: No tooth is this far outside the box around the mandible.
STRAY_MM = 60.0


@dataclass(frozen=True, eq=False)
class JawEnd:
    """The upper, hinder end of one side of the mandible: its condyle, unless that is missing."""

    #: "right" or "left"; None for the only end of half a jaw.
    side: str | None
    position_mm: np.ndarray
    is_condyle: bool


class Anatomy:
    """Takes labels by their canonical names. A label that the model does not have is empty."""

    def __init__(self, segmentation: Segmentation) -> None:
        self.segmentation = segmentation
        #: The model's own spelling of each name.
        self.names = {canonical_name(name): name for name in segmentation.label_values}
        labels = segmentation.labels.upright()
        #: The scan's voxels from one sample to the next, along each upright axis.
        self.steps = np.maximum(np.round(_SAMPLE_MM / labels.spacing_mm), 1).astype(int)
        samples = tuple(slice(None, None, step) for step in self.steps)
        sampled, self.scan = labels.crop(samples), segmentation.scan.volume.upright().crop(samples)
        self.labels = sampled.with_array(np.ascontiguousarray(sampled.array))
        self._labelled = np.flatnonzero(self.labels.array != 0)
        self._values = self.labels.array.ravel()[self._labelled]
        self._indices: dict[tuple[str, ...], np.ndarray] = {}
        #: What is labelled as teeth but too far from the mandible. `indices` and `points_mm` leave it out.
        self.stray_teeth_mm = self._set_stray_teeth_aside()

    def _set_stray_teeth_aside(self) -> np.ndarray:
        jaw, teeth = self.points_mm("mandible"), self.points_mm(*TEETH)
        if not len(jaw):
            return teeth[:0]
        is_stray = ((teeth < jaw.min(axis=0) - STRAY_MM) | (teeth > jaw.max(axis=0) + STRAY_MM)).any(axis=1)
        strays = np.ravel_multi_index(tuple(self._indices.pop(TEETH)[is_stray].T), self.labels.array.shape)
        self._values[np.searchsorted(self._labelled, strays)] = 0
        return teeth[is_stray]

    def indices(self, *names: str) -> np.ndarray:
        """The samples of any of these labels, as `(n, 3)` indices into `labels`."""
        if names not in self._indices:
            values = [self.segmentation.label_values[self.names[name]] for name in names if name in self.names]
            chosen = self._labelled[np.isin(self._values, values, kind="sort")]
            self._indices[names] = np.transpose(np.unravel_index(chosen, self.labels.array.shape))
        return self._indices[names]

    def points_mm(self, *names: str) -> np.ndarray:
        return self.labels.grid.to_mm(self.indices(*names))

    @cached_property
    def lower_jaw(self) -> dict[str, Volume]:
        """The probabilities of the mandible, its teeth and the skull, around the first two; or none."""
        if not len(self.indices("mandible")):
            return {}
        wanted = [name for name in ("mandible", "lower_teeth", "maxilla") if name in self.names]
        parts = {name: self.segmentation.probabilities[self.names[name]] for name in wanted}
        margin_mm = 2 * self.labels.spacing_mm.max()
        box = box_around(parts["mandible"].grid, self.points_mm("mandible", "lower_teeth"), margin_mm)
        return {name: part.crop(box) for name, part in parts.items()}

    @cached_property
    def jaw_ends(self) -> tuple[JawEnd, ...]:
        """Right, then left; fewer for part of a mandible."""
        jaw, heads = self.points_mm("mandible"), list[np.ndarray]()
        rest = jaw[jaw[:, 1] > jaw[:, 1].min(initial=np.inf) + _ENDS_BEHIND_MM]
        for _ in range(_MOST_CRUMBS):
            if len(heads) == 2 or not len(rest):
                break
            tip = rest[(rest[:, 1] + rest[:, 2]).argmax()]
            is_near = np.linalg.norm(rest - tip, axis=1) <= _CONDYLE_RADIUS_MM
            if is_near.sum() * self.labels.grid.voxel_ml >= _CRUMB_ML:
                heads.append(rest[is_near])
                is_near = np.abs(rest[:, 0] - tip[0]) <= _ENDS_APART_MM
            rest = rest[~is_near]
        heads.sort(key=lambda head: head[:, 0].mean())
        lengths = [np.linalg.norm(head.mean(0) - jaw.mean(0)) for head in heads]
        skull = self.points_mm("maxilla")
        return tuple(
            JawEnd(
                side if len(heads) == 2 else None,
                head.mean(0),
                bool(length >= max(lengths) - ASYMMETRY_MM) and ("maxilla" not in self.names or _in_joint(head, skull)),
            )
            for side, head, length in zip(("right", "left"), heads, lengths, strict=False)
        )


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


def _in_joint(head_mm: np.ndarray, skull_mm: np.ndarray) -> bool:
    top = head_mm[head_mm[:, 2].argmax()]
    beside = skull_mm[np.abs(skull_mm[:, 0] - top[0]) <= JOINT_SPACE_MM]
    return bool((np.linalg.norm(beside - top, axis=1) <= JOINT_SPACE_MM).any())
