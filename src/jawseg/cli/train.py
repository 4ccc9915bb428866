"""Train a model on labelled scans."""

import argparse
import atexit
import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jawseg.cli.options import add_runtime_options, comma_list
from jawseg.cli.progress import ProgressBars

if TYPE_CHECKING:
    from jawseg.training.datasets import Dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("datasets", nargs="+", metavar="DATASET", help="an nnU-Net folder, or images/ and labels/")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="MODEL", help="the model file to write")
    add_training_options(parser)
    parser.add_argument("--validation", type=float, default=0.2, metavar="SHARE", help="patients held out (0.2)")
    parser.add_argument("--shares", type=_numbers, default=(), metavar="LIST", help="how often each data set is drawn")
    parser.add_argument(
        "--stages", type=comma_list, default=(), metavar="LIST", help="fit only some of locator,triplanar,closeup"
    )


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--method", choices=("unet", "forest"), default="unet")
    parser.add_argument("--preset", choices=("default", "paper"), default="default")
    parser.add_argument("--from", dest="start_from", metavar="MODEL", help="fine-tune this model, such as unet")
    parser.add_argument(
        "--no-inherit", dest="inherit", action="store_false", help="do not keep up labels that the scans lack"
    )
    parser.add_argument(
        "--labels", metavar="NAME[=VALUE],...", help="the labels to train, and values that have no name"
    )
    parser.add_argument("--minutes", type=float, help="the time for fitting")
    parser.add_argument("--steps", type=int, help="the steps for each network")
    parser.add_argument(
        "--set", type=_pair, action="append", default=[], metavar="NAME=VALUE", help="change the preset"
    )
    parser.add_argument("--seed", type=int, default=0)
    add_runtime_options(parser)


def training_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `jawseg.train` that `add_training_options` stands for."""
    names = ("method", "preset", "start_from", "inherit", "minutes", "steps", "seed", "device", "threads")
    return {name: getattr(args, name) for name in names} | {"settings": dict(args.set)}


def checked_dataset(path: str, args: argparse.Namespace) -> Dataset:
    from jawseg.training.datasets import open_dataset

    with ProgressBars() as progress:
        dataset = open_dataset(path, labels=args.labels, threads=args.threads, progress=progress)
    for note in dataset.notes:
        print(note)
    return dataset


def collect_garbage_at_exit() -> None:
    """The program skips the last collection. Without it Triton, which PyTorch imports, prints that it has leaked."""
    atexit.register(gc.unfreeze)


def run(args: argparse.Namespace) -> None:
    from jawseg.training.curves import plot_curves
    from jawseg.training.train import train

    collect_garbage_at_exit()
    datasets = [checked_dataset(path, args) for path in args.datasets]
    with ProgressBars() as progress:
        finished = train(
            datasets,
            args.output,
            validation=args.validation,
            shares=args.shares,
            stages=args.stages,
            progress=progress,
            **training_options(args),
        )
    if os.environ.get("RANK", "0") != "0":
        return
    report = args.output.with_name(f"{args.output.name}.report")
    plot_curves(finished.curves, report / "curves.png")
    if finished.validation.scores:
        finished.validation.save(report)
        print(finished.validation.table())
    if finished.before.scores:
        finished.before.write_json(report / "scores-before.json")
        print(f"\n{finished.gains_table()}")
    elif args.start_from:
        print("No scan was scored, so there are no scores before and after. Hold some out with --validation.")
    for note in (*finished.validation.notes, *finished.model.about.get("notes", ())):
        print(note)
    print(f"Wrote {args.output}, and its curves and scores to {report}")


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, comma_list(text)))


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name.strip(), value.strip()
