"""What each preset trains, and how."""

from dataclasses import dataclass

from jawseg.errors import JawsegError
from jawseg.models.closeup import CloseUpSettings
from jawseg.models.locator import LocatorSettings
from jawseg.models.triplanar import TriplanarSettings


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    #: The edge of a patch in voxels: one for a 3D network, or one for each of the axial, coronal and sagittal plane.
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
    closeup: CloseUpSettings
    closeup_schedule: Schedule


_LOCATING = LocatorSettings(), Schedule(steps=4000, batch=3, patch=(56,))
_CLOSING_IN = CloseUpSettings(), Schedule(steps=6000, batch=4, patch=(48,))
_PLANS = {
    "default": Plan(
        *_LOCATING, TriplanarSettings(), Schedule(steps=12_000, batch=16, patch=(96, 96, 96)), *_CLOSING_IN
    ),
    "paper": Plan(
        *_LOCATING,
        TriplanarSettings(architecture="paper", widths=(32, 64, 128, 256, 512), slices=(3, 9, 7), context=96),
        Schedule(steps=30_000, batch=4, patch=(512, 400, 400), optimiser="adam", rate=1e-5),
        *_CLOSING_IN,
    ),
}


def plan_for(preset: str) -> Plan:
    if preset not in _PLANS:
        raise JawsegError(f"Expected a preset among {', '.join(_PLANS)}, got {preset!r}.")
    return _PLANS[preset]


def check_plan(plan: Plan) -> None:
    """Refuse settings that do not fit together, which would otherwise fail hours in, or only when segmenting."""
    fine, patch = plan.triplanar, plan.triplanar_schedule.patch
    optimisers = {s.optimiser for s in (plan.locator_schedule, plan.triplanar_schedule, plan.closeup_schedule)}
    cubes = {
        "locator": (plan.locator.multiple, plan.locator_schedule.patch),
        "closeup": (plan.closeup.multiple, plan.closeup_schedule.patch),
    }

    def suit_the_planes(values: tuple[int, ...]) -> bool:
        return len(values) == 3 and (fine.architecture == "paper" or len(set(values)) == 1)

    edge, three = fine.multiple * fine.cell, "three" if fine.architecture == "paper" else "three equal"
    for expected, holds in {
        "the optimiser muon or adam": optimisers <= {"muon", "adam"},
        "the triplanar.architecture cells or paper": fine.architecture in ("cells", "paper"),
        f"{three} {'odd' if fine.cell == 1 else 'even'} numbers for triplanar.slices": suit_the_planes(fine.slices)
        and all((n - fine.cell) % 2 == 0 for n in fine.slices),
        f"{three} multiples of {edge} for triplanar_schedule.patch": suit_the_planes(patch)
        and all(n % edge == 0 for n in patch),
        **{
            f"one multiple of {multiple} for {kind}_schedule.patch": len(cube) == 1 and cube[0] % multiple == 0
            for kind, (multiple, cube) in cubes.items()
        },
    }.items():
        if not holds:
            raise JawsegError(f"Expected {expected}.")
