"""Copy 30 OpenKBP training patients with whole mandibles to a data set of their own.

    python experiments/openkbp30.py OPENKBP -o OUT

OPENKBP is in nnU-Net's layout, with a `cases.csv` of each mandible's size. Its contours often stop below the
condyles, and many scans are blanked above the jaw; these are the first 30 with neither fault.
"""

import argparse
import csv
import json
import shutil
from pathlib import Path

LEAST = {"mandible_ml": 50, "mandible_height_mm": 72, "scan_above_mandible_mm": 25}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("openkbp", type=Path)
parser.add_argument("-o", "--output", type=Path, required=True)
args = parser.parse_args()

rows = csv.DictReader((args.openkbp / "cases.csv").read_text().splitlines())
whole = [row["case"] for row in rows if row["split"] == "train" and all(float(row[k]) >= v for k, v in LEAST.items())]
for folder, ending in (("imagesTr", "_0000.nii.gz"), ("labelsTr", ".nii.gz")):
    (args.output / folder).mkdir(parents=True)
    for case in whole[:30]:
        shutil.copyfile(args.openkbp / folder / (case + ending), args.output / folder / (case + ending))
(args.output / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "mandible": 1}}))
