"""Time segmenting with the shipped forest, or training at the paper's scale, as a whole command in a fresh process.

    python benchmarks/forest.py segment SCAN
    python benchmarks/forest.py train DATASET

For training, each scan is first resampled to the paper's 0.4 mm, and each jaw is joined with its teeth. Further
arguments go to the command. Run it twice: the first run compiles the kernels. Linux and macOS.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from jawseg import open_dataset
from jawseg.anatomy import JAWS, Role
from jawseg.files import replacing
from jawseg.resample import resample, resample_labels

OPTIONS = {
    "segment": "--model forest --outputs labels",
    "train": "--method forest --preset paper --validation 0 --set forests=3 --set stop_early=false",
}


def at_the_papers_scale(source, folder):
    dataset, table = open_dataset(source), np.zeros(256, np.uint8)
    labels = {"background": 0} | JAWS.select(Role.BONE).labels
    for jaw in JAWS.select(Role.BONE):
        table[[dataset.labels[part.name] for part in JAWS.solid(jaw)]] = jaw.value
    for case in dataset.cases:
        image, drawn = case.load()
        image = resample(image, image.grid.coarsened(0.4 / image.spacing_mm))
        for volume, name in (
            (image.with_array(image.array.astype(np.int16)), f"imagesTr/{case.name}_0000.nii"),
            (resample_labels(drawn.with_array(table[drawn.array]), image.grid), f"labelsTr/{case.name}.nii"),
        ):
            with replacing(folder / name) as path:
                volume.to_nibabel().to_filename(path)
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=OPTIONS)
    parser.add_argument("source")
    args, further = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        source = at_the_papers_scale(args.source, Path(folder, "data")) if args.command == "train" else args.source
        arguments = [args.command, source, "-o", Path(folder, "out"), *OPTIONS[args.command].split(), *further]
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "jawseg", *arguments], check=True)
        wall_s = time.perf_counter() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{wall_s:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {peak_gb:.2f} GB at most")


if __name__ == "__main__":
    main()
