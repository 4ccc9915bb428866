#!/usr/bin/env bash
# Make the shipped forest: recipes/forest.sh DATA WORK
# DATA holds the public scans; WORK/forest.jawseg is the result. The real heads and OpenKBP's skulls and teeth are
# model-labelled by the shipped U-Net, so a new U-Net gives a slightly different forest.
set -euo pipefail
data=$1 work=$2 recipes=$(dirname "$0")

python "$recipes/anatomy.py" "$data" "$work/anatomy"
python "$recipes/real_heads.py" "$data" "$work/anatomy" unet
python "$recipes/openkbp.py" "$data" "$work/openkbp" unet

simulate() {
    jawseg simulate "$work/anatomy/$1.nii.gz" -o "$work/$2" --shapes "$data/anatomy/mandibles" "${@:3}"
}
for head in atlas4 grafted; do
    simulate $head drawn-heads --size 240 --spacing 1.5 --count 4 --seed 1
    simulate $head drawn-views --size 90 --spacing 0.5 --count 8 --seed 1
done
for head in visible-human-male visible-human-female vtk-fullhead cptac-lscc; do
    simulate $head real-heads --scan "$data/scans/$head.nii.gz" --size 240 --spacing 1.5 --count 4 --real-share 0.6
done
for head in visible-human-male vtk-fullhead; do
    simulate $head real-views --scan "$data/scans/$head.nii.gz" --count 8 --seed 2 --real-share 0.45
done

python - "$work" <<'PYTHON'
import sys
from pathlib import Path

import jawseg

work = Path(sys.argv[1])
simulated = [work / name for name in ("drawn-heads", "real-heads", "drawn-views", "real-views")]
openkbp = jawseg.open_dataset(work / "openkbp" / "whole")
jawseg.train(
    [*simulated, openkbp.with_cases(openkbp.cases[:14])],
    work / "forest.jawseg",
    method="forest",
    validation=0,
    settings={"spacings_mm": (3, 2, 1), "forests": 3},
)
PYTHON
python "$recipes/credit.py" "$work/forest.jawseg" "$work/forest.jawseg"
