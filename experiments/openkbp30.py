"""Copy 30 OpenKBP training patients with whole mandibles to a data set of their own.

    python experiments/openkbp30.py OPENKBP -o OUT [--crop MM]

OPENKBP is in nnU-Net's layout, with a `cases.csv` of each mandible's size. Its contours often stop below the
condyles, and many scans are blanked above the jaw; these are the first 30 with neither fault.
"""

import argparse
import csv
import json
from pathlib import Path

from jawseg import open_dataset
from jawseg.files import replacing
from jawseg.volume import bounding_box

LEAST = {"mandible_ml": 50, "mandible_height_mm": 72, "scan_above_mandible_mm": 25}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("openkbp", type=Path)
parser.add_argument("-o", "--output", type=Path, required=True)
parser.add_argument("--crop", type=float, default=1000, metavar="MM", help="keep only this much around the mandible")
args = parser.parse_args()

rows = csv.DictReader((args.openkbp / "cases.csv").read_text().splitlines())
whole = [row["case"] for row in rows if row["split"] == "train" and all(float(row[k]) >= v for k, v in LEAST.items())]
for case in open_dataset(args.openkbp, check=False).cases:
    if case.name in whole[:30]:
        image, labels = case.load()
        box = bounding_box(labels.array, args.crop / labels.spacing_mm)
        for volume, name in ((image, f"imagesTr/{case.name}_0000.nii"), (labels, f"labelsTr/{case.name}.nii")):
            with replacing(args.output / name) as path:
                volume.crop(box).to_nibabel().to_filename(path)
(args.output / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "mandible": 1}}))
