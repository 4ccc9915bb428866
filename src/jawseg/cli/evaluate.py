"""Score label maps against references: Dice, surface distances, canals' centre lines and each tooth."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from jawseg.cli.options import whole_numbers
from jawseg.cli.progress import ProgressBars


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "predicted",
        type=Path,
        metavar="PREDICTED",
        help="a label map, or a folder of CASE.nii.gz or CASE/labels.nii.gz",
    )
    add("reference", type=Path, metavar="REFERENCE", help="likewise")
    add("-o", "--output", type=Path, metavar="OUT", help="a folder for the scores as CSV, JSON and plots")
    add(
        "--labels",
        metavar="LIST",
        help="the names to score (default: those on both sides); NAME+NAME joins two",
    )
    add("--predicted-labels", metavar="NAME=N,...", help="what the predicted values mean")
    add("--reference-labels", metavar="NAME=N,...", help="what the reference's values mean")
    add("--region", type=Path, metavar="MASK", help="score only where this mask, or each of a folder, is not 0")
    add("--region-values", type=whole_numbers, default=(), metavar="N,...", help="use only these values of the mask")
    add("--tolerance", type=float, default=1.0, metavar="MM", help="for surface Dice (default: %(default)s)")
    add(
        "--missing",
        choices=("error", "skip", "empty"),
        default="error",
        help="what to do with a reference that has no prediction (default: %(default)s)",
    )
    add("--against", type=Path, metavar="OTHER", help="a second method's label maps or scores.json, for a paired test")


def run(args: argparse.Namespace) -> None:
    from dataclasses import astuple, fields

    from jawseg.evaluation import Comparison, Evaluation, compare, comparison_table, evaluate
    from jawseg.files import write_csv

    def scored(path: Path) -> Evaluation:
        if path.suffix.lower() == ".json":
            return Evaluation.read_json(path)
        with ProgressBars() if sys.stderr.isatty() else nullcontext() as progress:
            evaluation = evaluate(
                path,
                args.reference,
                labels=args.labels,
                predicted_labels=args.predicted_labels,
                reference_labels=args.reference_labels,
                region=args.region,
                region_values=args.region_values,
                tolerance_mm=args.tolerance,
                missing=args.missing,
                progress=progress,
            )
        for note in evaluation.notes:
            print(f"jawseg: note: {note}", file=sys.stderr)
        return evaluation

    evaluation = scored(args.predicted)
    print(evaluation.table())
    comparisons = compare(evaluation, scored(args.against)) if args.against else []
    if comparisons:
        print(f"\nWilcoxon signed-rank test; first: {args.predicted}, second: {args.against}")
        print(comparison_table(comparisons))
    if args.output:
        evaluation.save(args.output)
        if comparisons:
            header = [field.name for field in fields(Comparison)]
            write_csv(args.output / "comparison.csv", header, map(astuple, comparisons))
