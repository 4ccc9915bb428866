"""Simulate CT and CBCT scans with exact labels from one labelled head."""

import argparse
from pathlib import Path

from jawseg.cli.progress import ProgressBars
from jawseg.errors import JawsegError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="LABELS", help="a label map; without names of its own, the standard values")
    add("-o", "--output", type=Path, required=True, metavar="DATASET", help="the data set to make or add to")
    add("--scan", type=Path, help="the scan of these labels, for its soft tissue and texture")
    add("--shapes", type=Path, metavar="FOLDER", help="masks of other mandibles to grow towards")
    add("--name", help="the patient's name in the data set (default: the label map's)")
    add("--count", type=int, default=20, metavar="N", help="default: %(default)s")
    add("--size", type=float, default=90, metavar="MM", help="the edge of the view; 240 shows a whole head (90)")
    add("--spacing", type=float, default=0.5, metavar="MM", help="default: %(default)s")
    add("--real-share", type=float, default=0.5, metavar="SHARE", help="scans that keep the real texture (0.5)")
    add("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    from jawseg.anatomy import STANDARD
    from jawseg.scans import case_name, is_volume_file, read_labels, read_scan
    from jawseg.training.simulation import Anatomy, View, simulate_dataset

    if args.count < 1 or args.seed < 0:
        raise JawsegError(f"Expected a count from 1 and a seed from 0, got {args.count} and {args.seed}.")
    view, labels = View(args.size, args.spacing), read_labels(args.path)
    shapes = [read_labels(p).volume for p in sorted(args.shapes.iterdir()) if is_volume_file(p)] if args.shapes else []
    scan = read_scan(args.scan).volume if args.scan else None
    with ProgressBars() as progress:
        simulate_dataset(
            Anatomy.from_labels(labels.volume, labels.names or STANDARD.labels, scan),
            args.output,
            name=args.name or case_name(args.path),
            count=args.count,
            view=view,
            shapes=shapes,
            real_share=args.real_share,
            seed=args.seed,
            progress=progress,
        )
    print(f"Wrote {args.count} simulated scans to {args.output}")
