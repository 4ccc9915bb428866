"""Make surfaces from a label map, such as one that you have corrected."""

import argparse
from pathlib import Path

from jawseg.cli.options import add_tolerance_option
from jawseg.outputs.formats import MESH_OUTPUTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="LABELS", help="NIfTI, NRRD, .seg.nrrd, MetaImage or GIPL")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder to write to; LABELS may be in it")
    add("--outputs", default="stl", metavar="LIST", help=f"any of {','.join(MESH_OUTPUTS)} (default: %(default)s)")
    add("--labels", metavar="NAME=N,...", help="what the values mean, as in mandible=1 (default: the file's names)")
    add_tolerance_option(parser)
    add("--threads", type=int, metavar="N", help="the most cores to use (default: all)")


def run(args: argparse.Namespace) -> None:
    from jawseg.outputs import mesh_labels
    from jawseg.outputs.folder import read_summary

    paths = mesh_labels(
        args.path, args.output, args.outputs, labels=args.labels, tolerance_mm=args.tolerance, threads=args.threads
    )
    summary = read_summary(args.output)
    for correction in summary["labels_corrections"]:
        print(correction)
    for name, mesh in summary["meshes"].items():
        outcome = mesh.get("note") or f"{mesh['volume_ml']:.1f} ml, {mesh['triangles']:,} triangles"
        print(f"{summary['labels'][name]:3} {name}: {outcome}")
    print(f"Wrote {', '.join(path.name for path in paths)} to {args.output}")
    if summary["not_updated"]:
        print(f"These still show the model's own labels: {', '.join(summary['not_updated'])}")
