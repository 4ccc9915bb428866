"""The canals on simulated scans of anatomy that nothing was trained on: canals.py HEAD.nii.gz...

Each head is a label map as `jawseg simulate` reads it. The jaw's labels are the simulation's own, so this measures the
canals alone. Each scan is also cut down to a field 5 cm wide around a random point of a canal.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from jawseg.anatomy import STANDARD
from jawseg.models.grey import Image
from jawseg.pipeline.canals import Canals, trace_canals
from jawseg.pipeline.canals.lines import evenly
from jawseg.scans import read_labels
from jawseg.threads import Pool
from jawseg.training.simulation import Anatomy, Simulated, View, simulate_case
from jawseg.volume import Volume, where

VIEWS = {"dental": View(80, 0.4), "face": View(140, 0.6)}
SMALL_FIELD_MM = 50.0
#: A canal is missed where no line is drawn this close to it.
MISSED_MM = 5.0


@dataclass(frozen=True)
class Measured:
    """For each drawn point: the length that it stands for, its distance from the true line, and its marks."""

    lengths_mm: np.ndarray
    errors_mm: np.ndarray
    confidence: np.ndarray
    seen: np.ndarray
    #: For each voxel of the true canals.
    is_missed: np.ndarray
    wrong_sides: int


def measure(case: Simulated, found: Canals, truth: Volume) -> Measured:
    """Distances are taken where the true lines are known, in the anatomy, and scaled to the patient."""
    posture, cut = case.patient.posture, case.patient.cuts[1]
    lines = [KDTree(evenly(side.course.canal.points_mm, 0.1)) for side in case.patient.canals.sides]
    columns, wrong_sides = [np.zeros((4, 0))], 0
    for side, canal in found.items():
        points = posture.jaw(posture.head(canal.points_mm.astype(np.float32)))
        points = cut.moved(points) if cut else points
        right, left = (line.query(points)[0] * posture.size for line in lines)
        is_left = (left.mean() < right.mean()) != posture.is_mirrored
        wrong_sides += is_left != (side == "left")
        columns.append([canal.shares_mm, np.minimum(right, left), canal.confidence, canal.seen])
    lengths, errors, confidence, seen = np.hstack(columns)
    drawn = KDTree(np.vstack([np.zeros((0, 3)), *(canal.points_mm for canal in found.values())]))
    is_missed = drawn.query(truth.grid.to_mm(where(truth.array)))[0] > MISSED_MM
    return Measured(lengths, errors, confidence, seen > 0, is_missed, int(wrong_sides))


def fields(case: Simulated, name: str, rng: np.random.Generator) -> Iterator[tuple[str, tuple[slice, ...]]]:
    yield name, (slice(None),) * 3
    if case.canals.array.any():
        half = SMALL_FIELD_MM / 2 / case.scan.spacing_mm
        centre = rng.choice(where(case.canals.array)) + rng.normal([0.25, 0, 0], 0.15) * half
        yield "5 cm", tuple(slice(max(int(c - h), 0), int(c + h)) for c, h in zip(centre, half, strict=True))


def trace(case: Simulated, box: tuple[slice, ...]) -> Canals:
    return trace_canals(Image.of(case.scan.crop(box)), case.labels.crop(box), STANDARD, Pool())


def report(results: dict[str, list[Measured]]) -> None:
    print("| Field | Scans | Seen | Seen within 1 mm | within 2 mm | Estimated: mean error | within 2 mm |", end="")
    print(" Missed | Wrong sides |\n|" + "---|" * 9)
    everything = [result for group in results.values() for result in group]
    for name, group in (results | {"all": everything}).items():
        lengths, errors, seen, missed = _pooled(group, "lengths_mm", "errors_mm", "seen", "is_missed")
        sure, unsure = np.where(seen, lengths, 0), np.where(seen, 0, lengths)
        cells = [
            f"{np.average(seen, weights=lengths):.0%}",
            *(f"{np.average(errors <= mm, weights=sure):.1%}" for mm in (1, 2)),
            f"{np.average(errors, weights=unsure):.1f} mm",
            f"{np.average(errors <= 2, weights=unsure):.0%}",
            f"{missed.mean():.1%}",
        ]
        print(f"| {name} | {len(group)} | {' | '.join(cells)} | {sum(result.wrong_sides for result in group)} |")
    errors, confidence = _pooled(everything, "errors_mm", "confidence")
    print("\n| Confidence | Share of the length | Within 1 mm |\n|---|---|---|")
    for fifth in range(5):
        chosen = np.minimum(confidence // 0.2, 4) == fifth
        print(
            f"| {fifth / 5:.1f} to {(fifth + 1) / 5:.1f} | {chosen.mean():.0%} | {np.mean(errors[chosen] <= 1):.0%} |"
        )


def _pooled(group: list[Measured], *names: str) -> list[np.ndarray]:
    return [np.concatenate([getattr(result, name) for result in group]) for name in names]


def simulations(anatomy: Anatomy, count: int, seed: list[int]) -> Iterator[tuple[str, Simulated]]:
    """One in four shows the whole face."""
    for number in range(count):
        name = "face" if number % 4 == 3 else "dental"
        yield name, simulate_case(anatomy, np.random.default_rng([*seed, number]), view=VIEWS[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heads", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=8, help="scans of each head")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    results, rng = dict[str, list[Measured]](), np.random.default_rng(options.seed)
    for number, path in enumerate(options.heads):
        head = read_labels(path)
        anatomy = Anatomy.from_labels(head.volume, head.names or STANDARD.labels)
        for view, case in simulations(anatomy, options.count, [options.seed, number]):
            for name, box in fields(case, view, rng):
                results.setdefault(name, []).append(measure(case, trace(case, box), case.canals.crop(box)))
    report(results)


if __name__ == "__main__":
    main()
