"""Tooth numbers on simulated scans of dentitions that nothing was fitted to: teeth.py HEAD.nii.gz...

Each head is a label map with numbered teeth, as `recipes/dentitions.py` writes them. The simulator takes teeth out at
random, and adds implants, bridges, braces, buried teeth and surgery. Each scan is numbered twice: from the simulation's
own labels, which measures the numbering alone, and from the model's. Children are left out, since the simulator gives
their unerupted teeth the numbers of erupted ones.
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jawseg
from jawseg.anatomy import STANDARD
from jawseg.anatomy.teeth import side_of
from jawseg.errors import NoJawError
from jawseg.models.grey import Image
from jawseg.pipeline.teeth import Teeth, number_teeth
from jawseg.scans import read_labels
from jawseg.threads import Pool
from jawseg.training.simulation import Anatomy, Simulated, View, simulate_case
from jawseg.volume import Volume

VIEWS = {"8 cm": View(80, 0.5), "5 cm": View(50, 0.4)}
#: A tooth counts if the field holds this much of it, which is about half a lower incisor.
LEAST_ML = 0.08


def tally(truth: Volume, found: Teeth | None) -> Counter[str]:
    """A tooth is right if more than half of its voxels have its number. One on no true tooth is invented."""
    numbers = found.labels.array if found else np.zeros_like(truth.array)
    at = np.flatnonzero(truth.array | numbers)
    table = np.zeros((100, 100), int)
    np.add.at(table, (truth.array.take(at), numbers.take(at)), 1)
    counts = Counter(scans=1, invented=sum(table[0, n] > 0.9 * table[:, n].sum() for n in found or ()))
    for number in 1 + np.flatnonzero(table[1:].sum(axis=1) * truth.grid.voxel_ml >= LEAST_ML):
        given = int(table[number].argmax())
        is_right = table[number, number] > table[number].sum() / 2
        outcome = "right" if is_right else "unlabelled" if table[number, 0] >= table[number].sum() / 2 else "wrong"
        counts.update(["teeth", outcome])
        if found and given and found[given].in_doubt:
            counts[f"{outcome} in doubt"] += 1
        if given and given % 10 > 2 and side_of(given) != side_of(number):
            counts["other side"] += 1
    return counts


def simulations(anatomy: Anatomy, view: View, seed: list[int]) -> Iterator[Simulated]:
    for number in itertools.count():
        case = simulate_case(anatomy, np.random.default_rng([*seed, number]), view=view, new_teeth_share=0)
        if not case.patient.is_child and case.teeth.array.any():
            yield case


def numbered(case: Simulated, model: jawseg.Model) -> dict[str, Teeth | None]:
    try:
        segmented = jawseg.segment(case.scan, model).teeth
    except NoJawError:
        segmented = None
    return {"true": number_teeth(Image.of(case.scan), case.labels, STANDARD, Pool()), "model's": segmented}


def report(results: dict[tuple[str, str], Counter[str]]) -> None:
    print("| Field | Labels | Scans | Teeth | Right | Wrong | Not labelled | Wrong and in doubt |", end="")
    print(" Right but in doubt | Invented | On the other side |\n|" + "---|" * 11)
    for (view, labels), counts in results.items():
        cells = [view, labels, counts["scans"], counts["teeth"], f"{counts['right'] / counts['teeth']:.1%}"]
        cells += [counts[key] for key in ("wrong", "unlabelled", "wrong in doubt", "right in doubt")]
        print(f"| {' | '.join(map(str, [*cells, counts['invented'], counts['other side']]))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heads", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=6, help="scans of each head in each field")
    parser.add_argument("--model", default="unet")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    model, results = jawseg.load_model(options.model), dict[tuple[str, str], Counter[str]]()
    for number, path in enumerate(options.heads):
        head = read_labels(path)
        anatomy = Anatomy.from_labels(head.volume, head.names)
        for name, view in VIEWS.items():
            cases = simulations(anatomy, view, [options.seed, number, round(view.size_mm)])
            for case in itertools.islice(cases, options.count):
                for labels, found in numbered(case, model).items():
                    results.setdefault((name, labels), Counter()).update(tally(case.teeth, found))
    report(results)


if __name__ == "__main__":
    main()
