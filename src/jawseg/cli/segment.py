"""Segment one scan."""

import argparse
import time
from pathlib import Path
from typing import Any

from jawseg.cli.options import add_runtime_options, add_set_aside_option, add_tolerance_option
from jawseg.cli.showing import show_result, show_set_aside
from jawseg.outputs.formats import DEFAULT_OUTPUTS, OUTPUTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scan", type=Path, metavar="SCAN", help="a DICOM folder, zip or slice; NIfTI, NRRD, MetaImage or GIPL")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder to write to")
    add("--series", type=int, metavar="N", help="the DICOM series, as jawseg info lists them")
    add_segment_options(parser)
    add_set_aside_option(parser)


def add_segment_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--axes",
        metavar="LPS",
        help="for a wrong header: the sides towards which the file's columns, rows and slices truly count up",
    )
    add("--model", default="unet", metavar="MODEL", help="a shipped model's name or a model file (default: unet)")
    add(
        "--outputs",
        default=",".join(DEFAULT_OUTPUTS),
        metavar="LIST",
        help=f"any of {', '.join(OUTPUTS)} (%(default)s)",
    )
    add_tolerance_option(parser)
    add_runtime_options(parser)


def run(args: argparse.Namespace) -> None:
    segment_and_show(args.scan, args, series=args.series)


def segment_and_show(scan: Any, args: argparse.Namespace, *, series: int | None = None) -> None:
    started = time.perf_counter()
    from jawseg.api import segment_to_folder

    result = segment_to_folder(
        scan,
        args.output,
        args.model,
        outputs=args.outputs,
        tolerance_mm=args.tolerance,
        set_aside=args.set_aside,
        series=series,
        axes=args.axes,
        device=args.device,
        threads=args.threads,
    )
    for correction in result.scan.corrections:
        print(correction)
    show_result(result)
    show_set_aside(args.output)
    print(f"Wrote {args.output} in {time.perf_counter() - started:.1f} s.")
