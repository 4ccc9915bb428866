"""List the series of a scan and say which would be segmented, or describe a model."""

import argparse
import contextlib
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from jawseg.cli.hints import HINTS
from jawseg.errors import JawsegError

if TYPE_CHECKING:
    from jawseg.scans.dicom.disc import Disc


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SCAN_OR_MODEL", help="a scan, a model file, unet or forest")


def run(args: argparse.Namespace) -> None:
    if _is_model(args.source):
        from jawseg.models import load_model

        print(load_model(args.source).describe())
        return

    from jawseg.scans.locate import locate

    with locate(Path(args.source)) as found:
        if isinstance(found, Path):
            _show_volume(found)
        else:
            _show_disc(found)


def _is_model(source: str) -> bool:
    """By name or, since `train -o` takes any name, by what it holds."""
    if source in ("unet", "forest") or source.lower().endswith(".jawseg"):
        return True
    if Path(source).is_file():
        with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(source) as archive:
            names = archive.namelist()
            return "manifest.json" in names and any(name.endswith((".onnx", ".npz")) for name in names)
    return False


def _show_volume(path: Path) -> None:
    from jawseg.scans import axes_of, read_scan

    scan = read_scan(path)
    grid, array = scan.volume.grid, scan.volume.array
    print("Voxels       " + " x ".join(map(str, grid.shape[::-1])))
    print("Spacing      " + " x ".join(f"{step:.3g}" for step in grid.spacing_mm[::-1]) + " mm")
    print(f"Axes         {axes_of(grid)}")
    print(f"Grey values  {array.min():g} to {array.max():g}")
    for correction in scan.corrections:
        print(correction)


def _show_disc(disc: Disc) -> None:
    from jawseg.scans.dicom.listing import series_table

    try:
        chosen, notes = disc.choose()
        verdict = [f"* Series {chosen.number} is the one segmented; --series N chooses another.", *notes]
        verdict.append(f"Its header gives the axes {chosen.axes}.")
    except JawsegError as error:
        if not disc.series:
            raise
        chosen, verdict = None, [f"{error} {HINTS.get(error.code, '')}".rstrip()]
    rows = series_table(disc, chosen)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print("", *verdict, sep="\n")
