"""Who one simulated scan shows, and what has been done to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.arches import with_new_teeth
from jawseg.training.simulation.canals import SimulatedCanals, random_canals
from jawseg.training.simulation.posture import CHILD_SIZE, Posture, random_posture
from jawseg.training.simulation.site import Site
from jawseg.training.simulation.surgery import Cut

#: The share of drawn scans that show a dry specimen.
_DRY_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Patient:
    """Each pair holds the upper jaw's entry, then the lower's."""

    anatomy: Anatomy
    posture: Posture
    sites: tuple[Site, Site]
    cuts: tuple[Cut | None, Cut | None]
    canals: SimulatedCanals
    #: Whether the jaw is there at all. A specimen can be a mandible alone, or a skull without one.
    has: tuple[bool, bool]
    #: Bone and teeth are the real scan's, and not drawn.
    is_real: bool
    is_dry: bool
    #: A voxel of the scan, in the anatomy's millimetres.
    voxel_mm: float

    @property
    def is_child(self) -> bool:
        return self.posture.size < CHILD_SIZE and not self.is_real

    @classmethod
    def random(
        cls,
        anatomy: Anatomy,
        rng: np.random.Generator,
        *,
        centre_mm: np.ndarray,
        size_mm: float,
        spacing_mm: float,
        shapes: Sequence[np.ndarray],
        real_share: float,
        new_teeth_share: float,
    ) -> Self:
        """The scan is a cube of `size_mm` around the anatomy's point `centre_mm`."""
        is_real = anatomy.scan is not None and rng.random() < real_share
        if not is_real and rng.random() < new_teeth_share:
            anatomy = with_new_teeth(anatomy, rng)
        target = shapes[int(rng.integers(len(shapes)))] if shapes and rng.random() < 0.8 else None
        posture = random_posture(anatomy, centre_mm, target, rng, hinged=not is_real)
        upper, lower = (Site(anatomy, jaw, centre_mm, 0.55 * size_mm) for jaw in (anatomy.upper, anatomy.lower))
        is_dry = not is_real and rng.random() < _DRY_SHARE
        lacks = rng.choice(["upper", "lower", "neither"], p=[0.5, 0.15, 0.35]) if is_dry else "neither"
        return cls(
            anatomy=anatomy,
            posture=posture,
            sites=(upper, lower),
            cuts=(Cut.random(upper, rng, movable=not is_real), Cut.random(lower, rng, movable=not is_real)),
            canals=SimulatedCanals(()) if is_real else random_canals(anatomy, rng),
            has=(lacks != "upper" or not len(lower.surface_mm), lacks != "lower" or not len(upper.surface_mm)),
            is_real=is_real,
            is_dry=is_dry,
            voxel_mm=spacing_mm / posture.size,
        )

    def is_near_bone(self, in_head: np.ndarray, in_jaw: np.ndarray) -> np.ndarray:
        near = self.anatomy.other_bone(in_head) > -2.5
        for site, cut, placed in zip(self.sites, self.cuts, (in_head, in_jaw), strict=True):
            points = cut.moved(placed) if cut else placed
            near |= (site.jaw.bone(points) > -3.6) | (site.jaw.teeth(points) > -5)
        return near
