"""Segment a folder of scans or patient folders, or a CSV list of them."""

import argparse
import sys
from pathlib import Path

from jawseg.cli.progress import ProgressBars
from jawseg.cli.segment import add_segment_options

_IGNORED_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scans", type=Path, metavar="FOLDER_OR_CSV", help="a list has the column scan, and perhaps case and series")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder that gets a folder for each case")
    add_segment_options(parser)
    add("--jobs", type=int, metavar="N", help="cases at a time (default: by cores and memory; 1 with --threads)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://HOST:8786")


def run(args: argparse.Namespace) -> int:
    from jawseg.batch.run import INDEX_FILE, TABLE_FILE, segment_batch

    with ProgressBars() as progress:
        batch = segment_batch(
            args.scans,
            args.output,
            args.model,
            outputs=args.outputs,
            tolerance_mm=args.tolerance,
            axes=args.axes,
            device=args.device,
            threads=args.threads,
            jobs=args.jobs,
            scheduler=args.scheduler,
            progress=progress,
        )
    if batch.ignored:
        names = ", ".join(path.name for path in batch.ignored[:_IGNORED_SHOWN])
        print(f"Not taken for scans: {names}" + ", ..." * (len(batch.ignored) > _IGNORED_SHOWN))
    for case in batch.doubtful:
        print(f"Check {case.name}: {' '.join(case.findings)}")
    for case in batch.failed:
        print(f"jawseg: {case.name} failed: {case.error}", file=sys.stderr)
    counts = ", ".join(f"{status}: {count}" for status, count in batch.counts().items())
    reused = sum(case.reused for case in batch.cases)
    print(f"Cases: {len(batch.cases)} ({counts})." + f" Done by an earlier run: {reused}." * bool(reused))
    print(f"See {args.output / INDEX_FILE} and {args.output / TABLE_FILE}")
    return 1 if batch.failed else 0
