"""The nerve canals of a result, as centre lines."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np

from jawseg.anatomy import Jaw, Role, Side, Structures, main_canals
from jawseg.errors import JawsegError
from jawseg.models.stage import CERTAIN
from jawseg.pipeline.canals.lines import lengths_along, stretches
from jawseg.pipeline.canals.tubes import tube_depth
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import Box, Grid, Volume

#: Values are rounded to this when a canal is made, so that one read from a file is the one that was written.
_DECIMALS = 3
#: The probability falls from certain to nothing over this many voxels across a canal's wall.
_RAMP_VOXELS = 3.0


@dataclass(frozen=True, eq=False)
class Canal:
    """One side's canal. Its arrays have a row for each point, and are read-only."""

    #: `(n, 3)` in LPS, about 0.5 mm apart, from the mandibular foramen to the mental foramen.
    points_mm: np.ndarray
    radii_mm: np.ndarray
    #: The chance, 0 to 1, that the true centre line passes within 1 mm of the point.
    confidence: np.ndarray
    #: Whether the image shows the canal at the point. Elsewhere its course is an estimate.
    seen: np.ndarray
    #: The points of each unbroken tube; a resection gives two. By default all points form one.
    runs: list[slice] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name in ("points_mm", "radii_mm", "confidence", "seen"):
            given = getattr(self, name)
            array = np.array(given, bool) if name == "seen" else np.round(np.asarray(given, float), _DECIMALS)
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        count = len(self.points_mm)
        object.__setattr__(self, "runs", list(self.runs) or [slice(0, count)])
        if fault := self._fault(count):
            raise JawsegError(f"Expected a canal with {fault}.", code="invalid_canal")

    def _fault(self, count: int) -> str | None:
        if self.points_mm.shape != (count, 3) or not np.isfinite(self.points_mm).all():
            return "points of three finite coordinates"
        if any(array.shape != (count,) for array in (self.radii_mm, self.confidence, self.seen)):
            return "a radius, a confidence and a seen mark for each point"
        if not np.all(np.isfinite(self.radii_mm) & (self.radii_mm > 0)):
            return "radii above 0"
        if not np.all((self.confidence >= 0) & (self.confidence <= 1)):
            return "confidences from 0 to 1"
        starts, stops = [run.start for run in self.runs], [run.stop for run in self.runs]
        if [*starts, count] != [0, *stops] or any(run.stop - run.start < 2 for run in self.runs):
            return "runs of two points or more that hold each point once, in order"
        return None

    def __repr__(self) -> str:
        return f"Canal(length_mm={self.length_mm:.1f}, seen_mm={self.seen_mm:.1f}, runs={len(self.runs)})"

    @classmethod
    def joined(cls, parts: Sequence[Canal]) -> Self:
        """One canal of which each part is a run."""
        ends = np.cumsum([0, *(len(part.points_mm) for part in parts)]).tolist()
        return cls(
            points_mm=np.concatenate([part.points_mm for part in parts]),
            radii_mm=np.concatenate([part.radii_mm for part in parts]),
            confidence=np.concatenate([part.confidence for part in parts]),
            seen=np.concatenate([part.seen for part in parts]),
            runs=[slice(start, stop) for start, stop in pairwise(ends)],
        )

    @property
    def shares_mm(self) -> np.ndarray:
        """The length that each point stands for."""
        shares = []
        for run in self.runs:
            steps = np.diff(lengths_along(self.points_mm[run]))
            shares.append((np.r_[0, steps] + np.r_[steps, 0]) / 2)
        return np.concatenate(shares)

    @property
    def length_mm(self) -> float:
        return float(self.shares_mm.sum())

    @property
    def seen_mm(self) -> float:
        return float(self.shares_mm[self.seen].sum())

    @property
    def estimated(self) -> list[slice]:
        """The points of each stretch that the image does not show."""
        return [
            slice(run.start + part.start, run.start + part.stop)
            for run in self.runs
            for part in stretches(~self.seen[run])
        ]

    def depths(self, grid: Grid, margin_mm: float) -> Iterator[tuple[Box, np.ndarray]]:
        """For each run, the part of `grid` around it and each voxel's depth in it, at least `-margin_mm`."""
        for run in self.runs:
            yield tube_depth(self.points_mm[run], self.radii_mm[run], grid, margin_mm)

    def to_json(self) -> dict[str, Any]:
        return {
            "length_mm": round(self.length_mm, 1),
            "seen_mm": round(self.seen_mm, 1),
            "points_mm": self.points_mm.tolist(),
            "radii_mm": self.radii_mm.tolist(),
            "confidence": self.confidence.tolist(),
            "seen": self.seen.tolist(),
            "runs": [[run.start, run.stop] for run in self.runs],
        }

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        runs = [slice(start, stop) for start, stop in entry["runs"]]
        return cls(entry["points_mm"], entry["radii_mm"], entry["confidence"], entry["seen"], runs)


class Canals(Mapping[str, Canal]):
    """The canals that were drawn, by the patient's side: "right" and "left".

    Args:
        canals: Each canal by its side.
        findings: What is estimated, and why a canal is not drawn.
    """

    def __init__(self, canals: Mapping[str, Canal] | None = None, findings: Iterable[Finding] = ()) -> None:
        canals = canals or {}
        if unknown := set(canals) - set(Side):
            message = f"Expected canals of the sides {' and '.join(Side)}, got {', '.join(sorted(unknown))}."
            raise JawsegError(message, code="invalid_canal")
        self._canals = {side.value: canals[side] for side in Side if side in canals}
        self.findings = tuple(findings)

    def __getitem__(self, side: str) -> Canal:
        return self._canals[side]

    def __iter__(self) -> Iterator[str]:
        return iter(self._canals)

    def __len__(self) -> int:
        return len(self._canals)

    def __repr__(self) -> str:
        return f"Canals({self._canals})"

    def drawn_into(self, labels: Volume, structures: Structures) -> Volume:
        """A copy of `labels` in which each canal's label takes the voxels of the lower jaw's bone that lie in it."""
        array, bone = labels.array.copy(), structures.select(Role.BONE, jaw=Jaw.LOWER).values
        for side, canal in self.items():
            fitting = [member for member in main_canals(structures) if member.side in (side, None)]
            if not fitting:
                raise JawsegError(f"Expected a label for the {side} canal among {', '.join(structures.labels)}.")
            value = max(fitting, key=lambda member: member.side == side).value
            for box, depth in canal.depths(labels.grid, margin_mm=0):
                inside = np.nonzero(depth > 0)
                found = array[box][inside]
                array[box][inside] = np.where(np.isin(found, bone), value, found)
        return labels.with_array(array)

    def probability(self, grid: Grid) -> Volume:
        """0 to 255 in uint8, falling evenly across the wall, so that the surface at one half is a smooth tube."""
        array, ramp_mm = np.zeros(grid.shape, np.uint8), _RAMP_VOXELS * float(grid.spacing_mm.max())
        for canal in self.values():
            for box, depth in canal.depths(grid, margin_mm=ramp_mm / 2):
                near = np.nonzero(depth > -ramp_mm / 2)
                share = np.clip(0.5 + depth[near] / ramp_mm, 0, 1)
                array[box][near] = np.maximum(array[box][near], np.rint(CERTAIN * share))
        return Volume(array, grid.affine)

    def to_json(self) -> dict[str, Any]:
        """Each drawn side, and `findings`."""
        sides = {side: canal.to_json() for side, canal in self.items()}
        return sides | {"findings": [asdict(finding) for finding in self.findings]}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        canals = {side.value: Canal.from_json(entry[side]) for side in Side if side in entry}
        findings = [
            Finding(found["code"], found["message"], found["position_mm"] and tuple(found["position_mm"]))
            for found in entry.get("findings", ())
        ]
        return cls(canals, findings)
