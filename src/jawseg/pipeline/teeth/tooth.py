"""The numbered teeth of a result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jawseg.anatomy import Jaw
from jawseg.anatomy.teeth import NUMBERS, PERMANENT, jaw_of, side_of
from jawseg.errors import JawsegError
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import Grid, Volume, where

if TYPE_CHECKING:
    from jawseg.pipeline.canals import Canal

Point = tuple[float, float, float]

PRESENT, MISSING, OUTSIDE = "present", "missing", "outside"
#: Values are rounded to this when a tooth is made, so that one read from a file is the one that was written.
_DECIMALS = 3
#: No part of a tooth, or of a bridge that it carries, lies further than this from its centre along any axis.
_REACH_MM = 24.0


@dataclass(frozen=True, kw_only=True)
class Tooth:
    """One tooth, implant or false tooth of a bridge. Positions are in LPS millimetres."""

    #: In FDI notation.
    number: int
    volume_ml: float
    centre_mm: Point
    #: The unit vector from the crown towards the roots.
    axis: Point
    #: One for each root that ends apart from the others. Empty if the field cuts the roots off, or there are none.
    root_tips_mm: tuple[Point, ...] = ()
    has_metal: bool = False
    #: Whether it may well have another number.
    in_doubt: bool = False
    #: The least distance from a lower tooth to the wall of its own side's canal; None where none is drawn.
    canal_distance_mm: float | None = None
    #: Whether the image shows the canal there. If not, the distance is to an estimate.
    canal_seen: bool | None = None

    def __post_init__(self) -> None:
        if self.number not in NUMBERS:
            message = f"Expected an FDI number, 11 to 48 or 51 to 85, got {self.number}."
            raise JawsegError(message, code="invalid_tooth_number")
        plain = {
            "number": int(self.number),
            "volume_ml": round(float(self.volume_ml), _DECIMALS),
            "centre_mm": as_point(self.centre_mm),
            "axis": as_point(self.axis),
            "root_tips_mm": tuple(map(as_point, self.root_tips_mm)),
            "has_metal": bool(self.has_metal),
            "in_doubt": bool(self.in_doubt),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)


class Teeth(Mapping[int, Tooth]):
    """The teeth by FDI number, in rising order.

    Args:
        teeth: Each tooth.
        labels: uint8 FDI numbers on the scan's grid; non-zero exactly where the rows of teeth are.
        outside: The permanent places that the scan does not show.
        findings: Which numbers are in doubt, and which teeth have none of their own.
    """

    def __init__(
        self, teeth: Iterable[Tooth], labels: Volume, *, outside: Iterable[int] = (), findings: Sequence[Finding] = ()
    ) -> None:
        self._teeth = {tooth.number: tooth for tooth in sorted(teeth, key=lambda tooth: tooth.number)}
        self._outside = frozenset(outside)
        self.labels = labels
        self.findings = tuple(findings)

    def __getitem__(self, number: int) -> Tooth:
        return self._teeth[number]

    def __iter__(self) -> Iterator[int]:
        return iter(self._teeth)

    def __len__(self) -> int:
        return len(self._teeth)

    def __repr__(self) -> str:
        return f"Teeth({', '.join(map(str, self))})"

    @property
    def chart(self) -> dict[int, str]:
        """For each of the 32 permanent places: "present", "missing", or "outside" the scan's field."""
        return {n: PRESENT if n in self else OUTSIDE if n in self._outside else MISSING for n in PERMANENT}

    def with_canals(self, canals: Mapping[str, Canal] | None) -> Self:
        """The same teeth, with each lower tooth's distance to the canal of its side."""
        teeth = []
        for tooth in self.values():
            canal = (canals or {}).get(side_of(tooth.number)) if jaw_of(tooth.number) is Jaw.LOWER else None
            distance_mm, seen = (None, None) if canal is None else _nearest_wall(self._points_mm(tooth), canal)
            teeth.append(replace(tooth, canal_distance_mm=distance_mm, canal_seen=seen))
        return type(self)(teeth, self.labels, outside=self._outside, findings=self.findings)

    def _points_mm(self, tooth: Tooth) -> np.ndarray:
        box = self.labels.grid.box_around(Grid.upright((1, 1, 1), 2 * _REACH_MM, tooth.centre_mm))
        near = self.labels if box is None else self.labels.crop(box)
        return near.grid.to_mm(where(near.array == tooth.number))

    def to_json(self) -> dict[str, Any]:
        """`teeth`, `chart` and `findings`."""
        return {
            "teeth": [asdict(tooth) for tooth in self.values()],
            "chart": {str(number): state for number, state in self.chart.items()},
            "findings": [asdict(finding) for finding in self.findings],
        }

    @classmethod
    def from_json(cls, entry: Mapping[str, Any], labels: Volume) -> Self:
        findings = [
            Finding(found["code"], found["message"], found["position_mm"] and tuple(found["position_mm"]))
            for found in entry["findings"]
        ]
        outside = [int(number) for number, state in entry["chart"].items() if state == OUTSIDE]
        return cls([Tooth(**tooth) for tooth in entry["teeth"]], labels, outside=outside, findings=findings)


def as_point(values: Iterable[float]) -> Point:
    x, y, z = (round(float(value), _DECIMALS) for value in values)
    return x, y, z


def _nearest_wall(points_mm: np.ndarray, canal: Canal) -> tuple[float | None, bool | None]:
    """How near these points come to the canal's wall, and whether the canal is seen there."""
    from scipy.spatial import KDTree

    if not len(points_mm):
        return None, None
    tree = KDTree(points_mm, balanced_tree=False, compact_nodes=False, leafsize=64)
    to_wall_mm = tree.query(canal.points_mm)[0] - canal.radii_mm
    nearest = int(to_wall_mm.argmin())
    return round(max(float(to_wall_mm[nearest]), 0.0), 1), bool(canal.seen[nearest])
