"""What each preset trains. Every field is a setting that a user can change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jawseg.errors import JawsegError
from jawseg.models.forest.features import MAX_PATCH
from jawseg.training.settings import changed

#: Each tree leaves out one of this many groups of patients, and is validated on it.
GROUPS = 3
_CHOICES = {"prior": ("template", "atlases", "none"), "sampling": ("doubt", "classes")}


@dataclass(frozen=True)
class Plan:
    #: `template`: register one average of the scans. `atlases`: register every scan. `none`: start from the image.
    prior: str = "template"
    #: The sigma of the Gaussian that smooths the votes.
    smoothing_mm: float = 2.0
    #: The voxel size of each forest, the last for all later ones; but never finer than the finest training scan.
    spacings_mm: tuple[float, ...] = (2.0, 2.0, 1.0)
    #: The most forests.
    forests: int = 4
    #: Drop a forest that does not raise the validation score, and try no more at its voxel size.
    stop_early: bool = True
    #: Voxels drawn for each class and scan.
    voxels: int = 2500
    #: `classes`: among the voxels that have the class. `doubt`: where the stage before is unsure of the class.
    sampling: str = "doubt"
    patch: int = 17
    features: int = 1500
    #: Whether features may also read grey values that are not normalised by their patch.
    absolute_grey: bool = True
    trees: int = 12
    depth: int = 100
    #: The fewest samples in a leaf.
    leaf: int = 8
    #: The features that a node tries, and the thresholds for each.
    candidates: int = 64
    thresholds: int = 4

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise JawsegError(f"Expected a {name} among {', '.join(choices)}, got {getattr(self, name)!r}.")
        if self.patch not in range(3, MAX_PATCH + 1, 2):
            raise JawsegError(f"Expected an odd patch from 3 to {MAX_PATCH}, got {self.patch}.")
        if self.trees < GROUPS:
            raise JawsegError(f"Expected at least {GROUPS} trees, got {self.trees}.")
        if not self.spacings_mm or not all(0.1 <= size <= 20 for size in (*self.spacings_mm, self.smoothing_mm)):
            raise JawsegError("Expected spacings_mm and smoothing_mm from 0.1 to 20.")


_PLANS = {
    "default": Plan(),
    "paper": Plan(
        prior="atlases",
        spacings_mm=(0.4,),
        forests=5,
        voxels=5000,
        sampling="classes",
        features=10_000,
        absolute_grey=False,
        trees=40,
        candidates=100,
    ),
}


def plan_for(preset: str, settings: Mapping[str, Any]) -> Plan:
    if preset not in _PLANS:
        raise JawsegError(f"Expected a preset among {', '.join(_PLANS)}, got {preset!r}.")
    return changed(_PLANS[preset], settings)
