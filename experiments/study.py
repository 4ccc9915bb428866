"""What the studies share: their options, cropping the data, and cross-validating one variant."""

import argparse
import json
import time
from pathlib import Path

from jawseg import cross_validate, open_dataset
from jawseg.files import replacing
from jawseg.volume import bounding_box

#: The paper's settings, cut down so that a study takes minutes. `--full` leaves them as they are.
SCALED_DOWN = {"voxels": 2000, "features": 1000, "trees": 12, "candidates": 50}


def study_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--folds", default="3", metavar="N|loo")
    parser.add_argument("--full", action="store_true", help="the paper's numbers of voxels, features and trees")
    parser.add_argument("--crop", type=float, metavar="MM", help="keep only this much around each mandible")
    parser.add_argument("--threads", type=int)
    return parser


def study_data(args):
    return cropped(open_dataset(args.dataset), args.crop, args.output / f"cropped-{args.crop}")


def cropped(dataset, margin_mm, folder):
    """Only this much around each mandible; all of each scan, if it is None."""
    if margin_mm is None:
        return dataset
    if not (folder / "dataset.json").exists():
        for case in dataset.cases:
            image, labels = case.load()
            box = bounding_box(labels.array == dataset.labels["mandible"], margin_mm / labels.spacing_mm)
            for volume, name in ((image, f"imagesTr/{case.name}_0000.nii"), (labels, f"labelsTr/{case.name}.nii")):
                with replacing(folder / name) as path:
                    volume.crop(box).to_nibabel().to_filename(path)
        labels = {"background": 0, **dataset.labels} | (
            {"ignore": dataset.ignore_value} if dataset.ignore_value else {}
        )
        patients = {case.name: case.patient for case in dataset.cases}
        (folder / "dataset.json").write_text(json.dumps({"labels": labels, "patients": patients}))
    return open_dataset(folder)


def paper_forests(args, **settings):
    """The options for the paper's preset with a fixed number of forests."""
    settings = {"stop_early": False} | ({} if args.full else SCALED_DOWN) | settings
    return {"method": "forest", "preset": "paper", "settings": settings}


def run_variant(args, dataset, name, **options):
    started = time.process_time()
    run = cross_validate(dataset, args.output / name, folds=args.folds, threads=args.threads, **options)
    print(f"{name}: {time.process_time() - started:.0f} s of CPU", flush=True)
    return run


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def mean_and_sd(summary, metric, digits):
    mean, sd = summary.mean[metric], summary.sd[metric]
    return "-" if mean is None else f"{mean:.{digits}f} ± {sd or 0:.{digits}f}"
