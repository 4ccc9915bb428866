"""Cross-validate a method on labelled scans, by patient."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from jawseg.cli.options import whole_numbers
from jawseg.cli.progress import ProgressBars
from jawseg.cli.train import add_training_options, checked_dataset, collect_garbage_at_exit, training_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="an nnU-Net folder, or images/ and labels/")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="the folder for the scores and the models")
    add("--folds", default="5", metavar="N|loo", help="loo holds out one patient at a time (default: 5)")
    add("--only", type=whole_numbers, default=(), metavar="N,...", help="run only these folds")
    add("--patients", type=int, metavar="N", help="train each model on only this many, to see what more would bring")
    add("--against", type=Path, metavar="OTHER", help="the OUT of another run, for a paired test")
    add("--scheduler", metavar="ADDRESS", help="run the folds on this Dask cluster, such as tcp://HOST:8786")
    add_training_options(parser)


def run(args: argparse.Namespace) -> None:
    from jawseg.batch.cluster import cluster_executor
    from jawseg.evaluation import Evaluation, compare, comparison_table
    from jawseg.training.crossval import SCORES_FILE, cross_validate

    other = args.against and Evaluation.read_json(args.against / SCORES_FILE if args.against.is_dir() else args.against)
    collect_garbage_at_exit()
    dataset = checked_dataset(args.dataset, args)
    with cluster_executor(args.scheduler) if args.scheduler else nullcontext() as executor, ProgressBars() as progress:
        evaluation = cross_validate(
            dataset,
            args.output,
            folds=args.folds,
            only=args.only,
            patients=args.patients,
            executor=executor,
            progress=progress,
            **training_options(args),
        ).evaluation
    print(evaluation.table(), *evaluation.notes, sep="\n")
    if other:
        print(f"\nWilcoxon signed-rank test; first: {args.output}, second: {args.against}")
        print(comparison_table(compare(evaluation, other)))
    print(f"Wrote the scores and each fold's model to {args.output}")
