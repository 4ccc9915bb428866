"""The mandibular canals of one simulated patient."""

from dataclasses import dataclass

import numpy as np

from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.fields import FAR_MM, mix, step, tubes


@dataclass(frozen=True, eq=False)
class SimulatedCanals:
    """Points are those of the anatomy's mandible."""

    def depth(self, points: np.ndarray) -> np.ndarray:
        """Positive inside a canal."""
        return np.full(len(points), FAR_MM, np.float32)

    def drawn(
        self,
        points: np.ndarray,
        density: np.ndarray,
        *,
        bone_depth: np.ndarray,
        cortex: float,
        voxel_mm: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The bone's `density` with the canals and their walls in it. `cortex` is the density of compact bone."""
        return mix(density, 0.03, tubes(points, 22, 0.25, rng) * step(bone_depth - 2.5, 1))


def random_canals(anatomy: Anatomy, rng: np.random.Generator) -> SimulatedCanals:
    return SimulatedCanals()
