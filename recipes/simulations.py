"""The simulated data sets that the shipped U-Net trains on."""

import pickle
from dataclasses import dataclass
from functools import cache

from jawseg.files import replacing
from jawseg.scans import read_labels, read_scan
from jawseg.training.simulation import Anatomy, View, simulate_dataset
from jawseg.training.simulation.simulate import surface_points

#: The kinds of head, by how their names start.
KINDS = {
    "dentition": "dentition",
    "grafted": "atlas",
    "atlas": "atlas",
    "synthetic": "synthetic",
    "visible-human-male": "toothed",
    "vtk-fullhead": "toothed",
    "visible-human-female": "toothless",
    "cptac-lscc": "toothless",
}
#: The share of a head's drawn scans that get newly grown teeth. Real dentitions are worth keeping.
NEW_TEETH = {"dentition": 0.1, "atlas": 0.6, "synthetic": 0.5, "toothed": 1.0, "toothless": 0.0}


@dataclass(frozen=True)
class Simulations:
    view: View
    #: The scans made from each head of a kind, for each seed.
    counts: dict[str, int]
    real_share: float = 0.0


SETS = {
    "teeth": Simulations(View(58, 0.5), {"dentition": 18, "atlas": 5, "toothed": 6, "synthetic": 2}),
    "face": Simulations(View(82, 0.5), {"dentition": 6, "atlas": 3, "toothed": 12, "toothless": 6, "synthetic": 4}),
    "real-face": Simulations(View(82, 0.5), {"toothed": 22, "toothless": 12}, real_share=1),
    "real-teeth": Simulations(View(64, 0.5), {"toothed": 8, "toothless": 3}, real_share=1),
    "jaws": Simulations(View(160, 1.6), {"dentition": 6, "atlas": 2, "toothed": 5, "toothless": 3, "synthetic": 4}),
    "real-jaws": Simulations(View(160, 1.6), {"toothed": 14, "toothless": 10}, real_share=1),
    "heads": Simulations(View(240, 2), {"dentition": 1, "toothed": 5, "toothless": 4, "synthetic": 3}, real_share=0.7),
}


def head(path, data, folder):
    """The simulator's form of a labelled head, which takes a while to make."""
    name = path.name.removesuffix(".nii.gz")
    kept, scan = folder / f"{name}.pkl", data / "scans" / path.name
    if not kept.exists():
        labels = read_labels(path)
        anatomy = Anatomy.from_labels(labels.volume, labels.names, read_scan(scan).volume if scan.exists() else None)
        with replacing(kept) as temporary:
            temporary.write_bytes(pickle.dumps(anatomy))
    return pickle.loads(kept.read_bytes())


@cache
def mandibles(data):
    return [surface_points(read_labels(path).volume) for path in sorted(data.glob("anatomy/mandibles/*.nii.gz"))]


def simulate(path, data, work, seed, title):
    """Add one head's scans to the data set WORK/TITLE-SEED."""
    name, wanted = path.name.removesuffix(".nii.gz"), SETS[title]
    kind = next(kind for start, kind in KINDS.items() if name.startswith(start))
    if kind in wanted.counts:
        simulate_dataset(
            head(path, data, work / "heads"),
            work / f"{title}-{seed}",
            name=name,
            count=wanted.counts[kind],
            view=wanted.view,
            shapes=mandibles(data),
            real_share=wanted.real_share,
            new_teeth_share=NEW_TEETH[kind],
            seed=100 * seed + list(SETS).index(title),
        )
