"""Make surfaces from a label map, without its scan."""

import argparse
from pathlib import Path

from jawseg.cli.options import add_set_aside_option, add_threads_option, add_tolerance_option
from jawseg.cli.showing import show_set_aside
from jawseg.outputs.formats import MESH_OUTPUTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="LABELS", help="NIfTI, NRRD, .seg.nrrd, MetaImage or GIPL")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder to write to; LABELS may be in it")
    add("--outputs", default="stl", metavar="LIST", help=f"any of {','.join(MESH_OUTPUTS)} (default: %(default)s)")
    add("--labels", metavar="NAME=N,...", help="what the values mean, as in plate=6 (default: the file's names)")
    add_tolerance_option(parser, keeps=True)
    add_set_aside_option(parser)
    add_threads_option(parser)


def run(args: argparse.Namespace) -> None:
    from jawseg.outputs import mesh_labels
    from jawseg.outputs.summary import read_summary

    paths = mesh_labels(
        args.path,
        args.output,
        args.outputs,
        labels=args.labels,
        tolerance_mm=args.tolerance,
        set_aside=args.set_aside,
        threads=args.threads,
    )
    summary = read_summary(args.output)
    for correction in summary["labels_corrections"]:
        print(correction)
    for name, mesh in summary["meshes"].items():
        outcome = mesh.get("note") or f"{mesh['volume_ml']:.1f} ml, {mesh['triangles']:,} triangles"
        print(f"{summary['labels'][name]:3} {name}: {outcome}")
    names = dict.fromkeys(path.relative_to(args.output).parts[0] for path in paths)
    print(f"Wrote {', '.join(names)} to {args.output}")
    show_set_aside(args.output)
    if summary.get("meshed_from"):
        print(f"To renew the files that need the scan: jawseg update {args.output} --scan SCAN")
