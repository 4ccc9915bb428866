"""The part of a jaw that a simulated scan shows, where lesions and surgery are placed so that they are seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jawseg.training.simulation.anatomy import Anatomy, JawShape
from jawseg.training.simulation.fields import distance, unit

#: The upper jaw ends this far from the mouth; the rest of its label is the cranium.
_FACE_MM = 48.0


@dataclass(frozen=True, eq=False)
class Site:
    anatomy: Anatomy
    jaw: JawShape
    centre_mm: np.ndarray
    radius_mm: float

    @property
    def is_lower(self) -> bool:
        return self.jaw is self.anatomy.lower

    @cached_property
    def surface_mm(self) -> np.ndarray:
        surface = self.jaw.surface_mm
        if not self.is_lower:
            surface = surface[distance(surface, self.anatomy.mouth_mm) < _FACE_MM]
        return surface[distance(surface, self.centre_mm) < self.radius_mm]

    def places(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random points on the bone; none if the scan misses the jaw."""
        return rng.choice(self.surface_mm, count) if len(self.surface_mm) else np.zeros((0, 3), np.float32)

    def outward(self, points: np.ndarray) -> np.ndarray:
        """Level unit vectors from the back of the mouth to the points."""
        away = (points - self.anatomy.mouth_mm - np.array([0, 20, 0], np.float32)) * np.array([1, 1, 0], np.float32)
        return unit(away).astype(np.float32)
