"""Make the shipped U-Net, as WORK/unet.jawseg.

    python recipes/unet.py DATA WORK

It trains on from the weights of release 0.2.0, which that release's recipe made and which this clone's history
holds. Those also label the real heads. After an interruption, the same command goes on where it stopped.
"""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anatomy
import credit
import dentitions
import openkbp
import real_heads
import simulations
from sources import training_data

import jawseg
from jawseg.cli.progress import ProgressBars
from jawseg.files import replacing

FIRST_WEIGHTS = "8ce3580:src/jawseg/models/shipped/unet.jawseg"

#: How often each kind of data set is drawn for the locator.
ROUGH = {"jaws": 25, "real-jaws": 22, "heads": 12, "whole": 17, "teeth": 10, "face": 7, "real-face": 7}


@dataclass(frozen=True)
class Fit:
    name: str
    #: The steps of each stage that is fitted.
    steps: dict[str, int]
    rate: float
    shares: dict[str, int]
    #: The seeds of the simulations that it draws from.
    seeds: tuple[int, ...]


FITS = [Fit("locator-1", {"locator": 1800}, 0.004, ROUGH, (1,))]


def once(work, name, step):
    """Run the step, unless an earlier run has finished it."""
    done = work / "done" / name
    if not done.exists():
        print(name, flush=True)
        step()
        done.parent.mkdir(exist_ok=True)
        done.touch()


def first_weights(path):
    weights = subprocess.check_output(["git", "show", FIRST_WEIGHTS], cwd=Path(__file__).parent)
    with replacing(path) as temporary:
        temporary.write_bytes(weights)


def fit(plan, number, data, work, start, output):
    shares = {}
    for kind, share in plan.shares.items():
        if kind not in simulations.SETS:
            shares[work / "openkbp" / kind] = share
            continue
        for seed in plan.seeds:
            once(work, f"{kind}-{seed}", partial(simulate, data, work, seed, kind))
            shares[work / f"{kind}-{seed}"] = share / len(plan.seeds)
    settings = {f"{stage}_schedule.steps": steps for stage, steps in plan.steps.items()}
    settings |= {f"{stage}_schedule.rate": plan.rate for stage in plan.steps}
    with ProgressBars() as progress:
        jawseg.train(
            [jawseg.open_dataset(folder, check=False) for folder in shares],
            output,
            start_from=start,
            stages=tuple(plan.steps),
            shares=tuple(shares.values()),
            settings=settings,
            validation=0,
            inherit=False,
            seed=number,
            progress=progress,
        )


def simulate(data, work, seed, kind):
    for head in sorted((work / "anatomy").glob("*.nii.gz")):
        simulations.simulate(head, data, work, seed, kind)


def main(all_data, work):
    data, heads, model = training_data(all_data, work / "data"), work / "anatomy", work / "models" / "first.jawseg"
    once(work, "first-weights", partial(first_weights, model))
    once(work, "atlases", partial(anatomy.main, data, heads))
    once(work, "dentitions", partial(dentitions.main, data, heads))
    once(work, "real-heads", partial(real_heads.main, data, heads, model))
    once(work, "openkbp", partial(openkbp.main, data, work / "openkbp", model))
    for number, plan in enumerate(FITS):
        start, model = model, model.with_stem(plan.name)
        once(work, plan.name, partial(fit, plan, number, data, work, start, model))
    credit.main(model, work / "unet.jawseg")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
