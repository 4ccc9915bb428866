"""The canals' centre lines as 3D Slicer's markups, and back from a file that a person has edited."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy import Side, Structure, Structures, canonical_name
from jawseg.errors import JawsegError
from jawseg.outputs.estimates import ESTIMATED_COLOUR, canal_structure
from jawseg.outputs.placement import from_viewer, to_viewer
from jawseg.pipeline.canals import Canal, Canals
from jawseg.pipeline.canals.findings import estimates
from jawseg.pipeline.canals.lines import STEP_MM, lengths_along
from jawseg.scans.scan import Scan

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
#: 3D Slicer's own name for a curve's radii.
_RADIUS, _CONFIDENCE, _SEEN = "Radius", "Confidence", "Seen"
_LPS_SIGNS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
_MM_IN = {"mm": 1.0, "um": 0.001}
#: A point or radius that has changed less than this has only been rounded.
_ROUNDING_MM = 0.005
#: A point this close to the earlier centre line is no correction of it. Its points are `STEP_MM` apart.
_ON_THE_LINE_MM = 0.3
#: For a canal that a person has drawn from nothing.
_USUAL_RADIUS_MM = 1.4
#: No canal is longer than this, or runs further out of its scan.
_LONGEST_MM, _BEYOND_SCAN_MM = 250.0, 10.0


def write_canals(path: Path, canals: Canals, structures: Structures, scan: Scan) -> None:
    """One curve for each unbroken run. A point that is estimated is not "selected", and so has another colour."""
    curves = []
    for side, canal in canals.items():
        structure = canal_structure(structures, side)
        title = structure.title if structure.side else f"{side} {structure.title}"
        for number, run in enumerate(canal.runs, 1):
            name = title if len(canal.runs) == 1 else f"{title} {number}"
            curves.append(_curve(name, canal, run, structure, scan))
    path.write_text(json.dumps({"@schema": _SCHEMA, "markups": curves}, indent=1) + "\n", encoding="ascii")


def _curve(name: str, canal: Canal, run: slice, structure: Structure, scan: Scan) -> dict[str, Any]:
    positions = to_viewer(canal.points_mm, scan).round(4).tolist()
    middles = {(stretch.start + stretch.stop) // 2 for stretch in canal.estimated}
    points = [
        {
            "id": str(index + 1),
            "label": "estimated" if index in middles else "",
            "description": f"{'seen' if canal.seen[index] else 'estimated'}, confidence {canal.confidence[index]:.2f}, "
            f"radius {canal.radii_mm[index]:.2f} mm",
            "position": positions[index],
            "selected": bool(canal.seen[index]),
            "positionStatus": "defined",
        }
        for index in range(run.start, run.stop)
    ]
    measured = {(_RADIUS, "mm"): canal.radii_mm, (_CONFIDENCE, ""): canal.confidence, (_SEEN, ""): canal.seen}
    return {
        "type": "Curve",
        "name": name,
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "locked": False,
        "controlPoints": points,
        # 3D Slicer takes these only as numbers with a decimal point.
        "measurements": [
            {"name": what, "enabled": True, "units": unit, "controlPointValues": values[run].astype(float).tolist()}
            for (what, unit), values in measured.items()
        ],
        "display": {
            "selectedColor": [round(part / 255, 4) for part in structure.colour],
            "color": [round(part / 255, 4) for part in ESTIMATED_COLOUR],
            "pointLabelsVisibility": True,
            "propertiesLabelVisibility": False,
            "useGlyphScale": False,
            "glyphSize": 0.8,
            "snapMode": "unconstrained",
        },
    }


@dataclass(frozen=True, eq=False)
class _Curve:
    side: Side
    points_mm: np.ndarray
    #: By name. 3D Slicer does not renew them when points are added or removed, so only those that still fit.
    measurements: Mapping[str, np.ndarray]


def read_canals(path: Path, scan: Scan, *, earlier: Canals | None = None) -> Canals:
    """The curves of a markups file, each with "right" or "left" in its name and with points at any spacing.

    A stretch that lies on the `earlier` canal keeps that one's confidence, and stays estimated if it was. One that a
    person has moved counts as seen. If nothing has changed, `earlier` itself is given back.
    """
    try:
        markups = json.loads(path.read_bytes())["markups"]
        curves = [_parsed(markup, scan) for markup in markups if markup["type"] == "Curve" and _placed(markup)]
        canals = {
            side.value: _canal(own, earlier.get(side) if earlier else None)
            for side in Side
            if (own := [curve for curve in curves if curve.side is side])
        }
        _check_sides(canals)
    except JawsegError as error:
        raise JawsegError(f"{path} cannot be used. {error}", code="invalid_canal") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise JawsegError(f"{path} is no markups file of 3D Slicer's, or is damaged.", code="invalid_canal") from error
    return earlier if earlier is not None and canals == dict(earlier) else Canals(canals, list(estimates(canals)))


def _placed(markup: Mapping[str, Any]) -> list[list[float]]:
    points = markup.get("controlPoints", ())
    return [point["position"] for point in points if point.get("positionStatus", "defined") == "defined"]


def _parsed(markup: Mapping[str, Any], scan: Scan) -> _Curve:
    name, unit = markup.get("name", ""), markup.get("coordinateUnits", "mm")
    sides = [side for side in Side if side in canonical_name(name).split("_")]
    if len(sides) != 1:
        raise JawsegError(f'Expected "right" or "left" in the name of each curve, got {name!r}.')
    to_mm = _MM_IN[unit if isinstance(unit, str) else unit[0]]
    stated = np.array(_placed(markup), float) * _LPS_SIGNS[markup.get("coordinateSystem", "LPS")]
    points_mm = from_viewer(stated * to_mm, scan)
    grid = scan.volume.grid
    at = grid.to_index(points_mm)
    beyond_mm = np.maximum(-at, at - grid.shape) * grid.spacing_mm
    if not np.all(beyond_mm <= _BEYOND_SCAN_MM):
        raise JawsegError(f"The curve {name!r} runs outside the scan.")
    length_mm = lengths_along(points_mm)[-1]
    if length_mm < STEP_MM / 2 or length_mm > _LONGEST_MM:
        raise JawsegError(f"Expected a curve of up to {_LONGEST_MM:g} mm, but {name!r} is {length_mm:.0f} mm long.")
    measurements = {
        measurement["name"]: np.array(values, float)
        for measurement in markup.get("measurements", ())
        if len(values := measurement.get("controlPointValues", ())) == len(points_mm)
    }
    return _Curve(sides[0], points_mm, measurements)


def _canal(curves: list[_Curve], earlier: Canal | None) -> Canal:
    if earlier is not None and _is_unchanged(curves, earlier):
        return earlier
    runs = [_run(curve, earlier or _as_written(curve)) for curve in curves]
    return Canal.joined(sorted(runs, key=lambda run: -_towards_ramus(run.points_mm.mean(axis=0))))


def _is_unchanged(curves: list[_Curve], earlier: Canal) -> bool:
    if [len(curve.points_mm) for curve in curves] != [run.stop - run.start for run in earlier.runs]:
        return False
    return all(
        np.abs(curve.points_mm - earlier.points_mm[run]).max() < _ROUNDING_MM
        and np.abs(curve.measurements.get(_RADIUS, earlier.radii_mm[run]) - earlier.radii_mm[run]).max() < _ROUNDING_MM
        for curve, run in zip(curves, earlier.runs, strict=True)
    )


def _as_written(curve: _Curve) -> Canal | None:
    stored = curve.measurements
    if not {_RADIUS, _CONFIDENCE, _SEEN} <= set(stored):
        return None
    return Canal(curve.points_mm, stored[_RADIUS], stored[_CONFIDENCE], stored[_SEEN])


def _run(curve: _Curve, earlier: Canal | None) -> Canal:
    """The spline through the curve's points, from the ramus forwards."""
    from scipy.interpolate import CubicSpline

    lengths, distinct = np.unique(lengths_along(curve.points_mm), return_index=True)
    along = np.linspace(0, lengths[-1], max(round(lengths[-1] / STEP_MM), 1) + 1)
    if _towards_ramus(curve.points_mm[0]) < _towards_ramus(curve.points_mm[-1]):
        along = along[::-1]
    points_mm = CubicSpline(lengths, curve.points_mm[distinct], bc_type="natural")(along)
    radii_mm, confidence, seen = np.full(len(along), _USUAL_RADIUS_MM), np.ones(len(along)), np.ones(len(along), bool)
    if earlier is not None:
        apart_mm = np.linalg.norm(points_mm[:, None] - earlier.points_mm, axis=2)
        nearest, is_kept = apart_mm.argmin(axis=1), apart_mm.min(axis=1) <= _ON_THE_LINE_MM
        radii_mm = earlier.radii_mm[nearest]
        confidence[is_kept], seen[is_kept] = earlier.confidence[nearest[is_kept]], earlier.seen[nearest[is_kept]]
    if _RADIUS in curve.measurements:
        radii_mm = np.interp(along, lengths, curve.measurements[_RADIUS][distinct])
    return Canal(points_mm, radii_mm, confidence, seen)


def _towards_ramus(point_mm: np.ndarray) -> float:
    """A canal begins behind and above its end."""
    return float(point_mm[1] + point_mm[2])


def _check_sides(canals: Mapping[str, Canal]) -> None:
    if (
        len(canals) == len(Side)
        and canals[Side.RIGHT].points_mm[:, 0].mean() > canals[Side.LEFT].points_mm[:, 0].mean()
    ):
        raise JawsegError('The curve named "right" lies to the patient\'s left of the one named "left".')
