"""What a few labelled scans gain, when fine-tuning the shipped U-Net and when starting from nothing.

    python experiments/fine_tuning.py DATA -o OUT

Trains on OpenKBP's first training patients and scores the mandible on its test patients. Their scans have no other
label, so the validation CBCT shows what is left of the skull and teeth. Models and scores in OUT are reused.
"""

import argparse
from pathlib import Path

from study import cropped, mean_and_sd, print_table

import jawseg
from jawseg.evaluation import Evaluation, score_labels
from jawseg.models.runtime import Runtime
from jawseg.progress import silent
from jawseg.resample import resample_labels
from jawseg.scans import read_labels
from jawseg.threads import Pool
from jawseg.training.validation import validate

#: The patients trained on, and the options.
RUNS = {
    "From nothing, 5": (5, {}),
    "From nothing, 20": (20, {}),
    "Shipped": (0, {}),
    "Fine-tuned, 5": (5, {"start_from": "unet"}),
    "Fine-tuned, 20": (20, {"start_from": "unet"}),
    "Fine-tuned, 5, without inheriting": (5, {"start_from": "unet", "inherit": False}),
}


def agreement(data, model, threads):
    """Dice of the skull and the upper teeth with the CBCT's reference, where that holds."""
    if "maxilla" not in model.labels:
        return ["", ""]
    found = jawseg.segment(data / "validation/cbct/dicom", model, threads=threads).labels
    reference, regions = (
        resample_labels(read_labels(data / f"validation/cbct/{name}.nii.gz").volume, found.grid)
        for name in ("reference", "regions")
    )
    reference.array[regions.array == 0] = 255
    scores = score_labels(found, model.labels, reference, model.labels, ignore_value=255)
    return [f"{scores[name].dice:.2f}" for name in ("maxilla", "upper_teeth")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--crop", type=float, metavar="MM", help="keep only this much around each mandible")
    parser.add_argument("--runs", type=int, default=len(RUNS), help="only the first so many")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    training, test = (jawseg.open_dataset(args.data / "openkbp", subset=s, check=False) for s in ("train", "test"))
    training = cropped(training.with_cases(training.cases[:20]), args.crop, args.output / "training")
    test, rows = cropped(test, args.crop, args.output / "test"), []
    for number, (title, (patients, options)) in enumerate(list(RUNS.items())[: args.runs]):
        path, scores = args.output / f"{number}.jawseg", args.output / f"{number}.json"
        if patients and not path.exists():
            few = training.with_cases(training.cases[:patients])
            jawseg.train(few, path, minutes=args.minutes, validation=0, threads=args.threads, **options)
        model = jawseg.load_model(path if patients else "unet")
        if not scores.exists():
            validate(model, [test], Runtime("cpu", Pool(args.threads)), silent).after.write_json(scores)
        summary = Evaluation.read_json(scores).summary("mandible")
        rows.append([title, mean_and_sd(summary, "dice", 3), *agreement(args.data, model, args.threads)])
    print_table(["Model, patients", "OpenKBP: mandible", "CBCT: maxilla", "CBCT: upper teeth"], rows)


if __name__ == "__main__":
    main()
