"""Segment a synthetic head, to see jawseg work without a scan of your own."""

import argparse
from pathlib import Path

from jawseg.cli.options import add_set_aside_option
from jawseg.cli.segment import add_segment_options, segment_and_show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("jawseg-demo"), metavar="OUT", help="(%(default)s)")
    add_segment_options(parser)
    add_set_aside_option(parser)


def run(args: argparse.Namespace) -> None:
    from jawseg.scans import Scan
    from jawseg.training.simulation.synthetic import synthetic_labels, synthetic_scan

    note = "This scan is synthetic: jawseg generated it, and it shows no patient."
    print("Generating a synthetic head and segmenting it. The first run also compiles for about 15 s.", flush=True)
    segment_and_show(Scan(synthetic_scan(synthetic_labels()), corrections=(note,)), args)
