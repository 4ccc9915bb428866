"""Time jawseg's metrics beside the `surface-distance` package on the same two label maps, and compare the figures.

    python benchmarks/evaluate.py OUT/labels.nii.gz REFERENCE.nii.gz

Both files must be on one grid and use the standard label numbers. jawseg is timed as the whole command in a fresh
process, imports and reading included; the peer from masks that are already in memory.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import surface_distance as peer

from jawseg.anatomy import JAWS
from jawseg.evaluation import METRICS, evaluate
from jawseg.resample import resample_labels
from jawseg.scans import read_labels

NAMES = ",".join(f"{name}={value}" for name, value in JAWS.labels.items())


def peer_scores(predicted: np.ndarray, reference: np.ndarray, spacing_mm: np.ndarray) -> list[float]:
    distances = peer.compute_surface_distances(reference, predicted, spacing_mm)
    return [
        peer.compute_dice_coefficient(reference, predicted),
        np.mean(peer.compute_average_surface_distance(distances)),
        peer.compute_robust_hausdorff(distances, 100),
        peer.compute_robust_hausdorff(distances, 95),
        peer.compute_surface_dice_at_tolerance(distances, 1.0),
    ]


def clocks() -> np.ndarray:
    """Wall time, and the CPU time of this process and its finished children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("predicted", type=Path)
    parser.add_argument("reference", type=Path)
    args = parser.parse_args()

    command = [sys.executable, "-m", "jawseg", "evaluate", args.predicted, args.reference]
    start = clocks()
    subprocess.run([*command, "--predicted-labels", NAMES, "--reference-labels", NAMES], check=True)
    ours_s = clocks() - start

    reference = read_labels(args.reference).volume
    predicted = resample_labels(read_labels(args.predicted).volume, reference.grid)
    masks = [(predicted.array == value, reference.array == value) for value in JAWS.labels.values()]
    start = clocks()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        theirs = [peer_scores(*pair, reference.spacing_mm) for pair in masks]
    theirs_s = clocks() - start

    (scores,) = evaluate(args.predicted, args.reference, predicted_labels=NAMES, reference_labels=NAMES).scores.values()
    ours = [[getattr(scores[name], metric) for metric in METRICS] for name in JAWS.labels]
    print(f"\n{platform.processor() or platform.machine()}, {os.cpu_count()} cores\n")
    print("| | Wall s | CPU s |\n|---|---|---|")
    for name, (wall, cpu) in {"jawseg": ours_s, "surface-distance": theirs_s, "Ratio": theirs_s / ours_s}.items():
        print(f"| {name} | {wall:.1f} | {cpu:.1f} |")
    print(f"\nLargest difference between their {np.size(ours)} figures: {np.abs(np.subtract(ours, theirs)).max():.1e}")


if __name__ == "__main__":
    main()
