"""What each preset trains, and how."""

from dataclasses import dataclass

from jawseg.errors import JawsegError
from jawseg.models.locator import LocatorSettings
from jawseg.models.triplanar import TriplanarSettings


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    #: The edge of a patch in voxels: one for the locator, and one for each of the axial, coronal and sagittal plane.
    patch: tuple[int, ...]
    #: `muon`, with a rate that warms up and decays, on Dice and cross-entropy; or `adam`, at one rate, on Dice alone.
    optimiser: str = "muon"
    rate: float = 0.006


@dataclass(frozen=True)
class Plan:
    locator: LocatorSettings
    locator_schedule: Schedule
    triplanar: TriplanarSettings
    triplanar_schedule: Schedule


_LOCATING = LocatorSettings(), Schedule(steps=4000, batch=3, patch=(56,))
_PLANS = {
    "default": Plan(*_LOCATING, TriplanarSettings(), Schedule(steps=12_000, batch=16, patch=(96, 96, 96))),
    "paper": Plan(
        *_LOCATING,
        TriplanarSettings(architecture="paper", widths=(32, 64, 128, 256, 512), slices=(3, 9, 7), context=96),
        Schedule(steps=30_000, batch=4, patch=(512, 400, 400), optimiser="adam", rate=1e-5),
    ),
}


def plan_for(preset: str) -> Plan:
    if preset not in _PLANS:
        raise JawsegError(f"Expected a preset among {', '.join(_PLANS)}, got {preset!r}.")
    return _PLANS[preset]
