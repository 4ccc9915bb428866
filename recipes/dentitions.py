"""Make the simulator's heads with real teeth: thirteen real dentitions, each set into a drawn head.

    python recipes/dentitions.py DATA OUT

OUT holds the atlases of `anatomy.py`. Files that exist are left alone. The three heads in OUT/held-out are for scoring.
"""

import sys
from functools import cache
from pathlib import Path

from anatomy import NAMES
from dentitions_grafting import Host
from dentitions_mending import CHARTS, mended

from jawseg.outputs.label_files import write_nifti_labels
from jawseg.scans import read_labels

HELD_OUT = (7, 15, 25)


def main(data, out):
    @cache
    def host(release):
        return Host(read_labels(out / f"atlas{release}.nii.gz").volume.upright())

    (out / "held-out").mkdir(exist_ok=True)
    for n, patient in enumerate(CHARTS):
        path = (out / "held-out" if patient in HELD_OUT else out) / f"dentition-{patient:02}.nii.gz"
        if not path.exists():
            source = read_labels(data / "anatomy" / "dentitions" / f"patient-{patient:02}.nii.gz").volume
            write_nifti_labels(path, host(3 + n % 2).with_jaws(mended(source, patient)), NAMES)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
