"""What the commands print of a result."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jawseg.outputs import Result

#: A volume that has changed less than this is not shown as changed.
_SAME_ML = 0.005
_MOST_FILES_SHOWN = 8


def show_result(result: Result, earlier_ml: Mapping[str, float] | None = None) -> None:
    """With `earlier_ml`, each volume's change too."""
    width = max(map(len, result.volumes_ml))
    for name, volume_ml in result.volumes_ml.items():
        change_ml = 0 if earlier_ml is None else volume_ml - earlier_ml.get(name, 0)
        change = f" ({change_ml:+.2f})" if abs(change_ml) >= _SAME_ML else ""
        print(f"{name:{width}} {volume_ml:7.1f} ml{change}")
    if result.teeth is not None:
        missing = [str(number) for number, state in result.teeth.chart.items() if state == "missing"]
        shown = f"; missing: {' '.join(missing)}" if missing and result.teeth else ""
        print(f"Teeth: {len(result.teeth)}{shown}")
    if result.canals is not None:
        sides = [f"{side} {one.length_mm:.0f} mm ({one.seen_mm:.0f} mm seen)" for side, one in result.canals.items()]
        print(f"Canals: {', '.join(sides) or 'none drawn'}")
    for finding in result.findings:
        print(f"Check: {finding.message}")


def show_set_aside(folder: Path) -> None:
    from jawseg.anatomy.naming import listed
    from jawseg.outputs.summary import read_summary

    if moved := [PurePosixPath(path).parts for path in read_summary(folder)["set_aside"]]:
        names = dict.fromkeys(parts[2] for parts in moved if not parts[2].startswith("."))
        print(f"Set aside in {folder.joinpath(*moved[0][:2])}: {listed(names, _MOST_FILES_SHOWN)}")
