"""Renew every file of a result after a correction, or add outputs to it."""

import argparse
import time
from pathlib import Path

from jawseg.cli.options import add_set_aside_option, add_threads_option, add_tolerance_option
from jawseg.cli.showing import show_result, show_set_aside
from jawseg.outputs.formats import OUTPUTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="OUT", help="the result's folder; label files edited in it are taken in")
    add("--scan", type=Path, required=True, metavar="SCAN", help="the scan that it was made from")
    add("--labels", type=Path, metavar="FILE", help="a corrected label file under another name or elsewhere")
    add("--names", metavar="NAME=N,...", help="what new values mean, as in plate=6")
    add("--outputs", default="", metavar="LIST", help=f"outputs to add: any of {', '.join(OUTPUTS)}")
    add("--revert", action="store_true", help="go back to the model's labels; the correction moves to OUT/earlier")
    add("--series", type=int, metavar="N", help="the DICOM series (default: as when it was segmented)")
    add_tolerance_option(parser, keeps=True)
    add_set_aside_option(parser)
    add_threads_option(parser)


def run(args: argparse.Namespace) -> None:
    started = time.perf_counter()
    from jawseg.outputs import update_result
    from jawseg.outputs.summary import read_summary
    from jawseg.scans import is_volume_file

    before = read_summary(args.folder)
    result = update_result(
        args.folder,
        args.scan,
        labels=args.labels,
        names=args.names,
        outputs=args.outputs,
        tolerance_mm=args.tolerance,
        revert=args.revert,
        set_aside=args.set_aside,
        series=args.series,
        threads=args.threads,
    )
    after = read_summary(args.folder)
    show_result(result, before["volumes_ml"])
    show_set_aside(args.folder)
    if after["result_sha256"] == before["result_sha256"] and not args.revert:
        print("The labels have not changed.")
        others = [path for path in args.folder.iterdir() if is_volume_file(path) and path.name not in after["files"]]
        if others and args.labels is None:
            print(f"To use {' or '.join(sorted(path.name for path in others))}, give it with --labels.")
    print(f"Updated {args.folder} in {time.perf_counter() - started:.1f} s.")
