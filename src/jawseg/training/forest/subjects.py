"""A training scan as the forests' training passes it around."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np

from jawseg.anatomy import Jaw, Role, Structures
from jawseg.models.grey import GreyScale, Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.threads import Pool
from jawseg.training.examples import GREY_STEPS, Example
from jawseg.volume import Grid

#: The voxels of all the scans that are worked on at once, at about 20 bytes each.
_VOXELS_AT_ONCE = 150_000_000


@dataclass(frozen=True, eq=False)
class Subject:
    example: Example
    patient: str
    #: The model's.
    structures: Structures
    #: How many voxels are drawn from this scan, as a multiple of the plan's.
    weight: float
    #: Probabilities wait here, not in memory: those of 30 CBCTs take gigabytes.
    folder: Path

    @property
    def image(self) -> Image:
        return Image(self.example.image, GreyScale(air=-GREY_STEPS, soft=0))

    def points_mm(self, *, jaw_only: bool) -> np.ndarray:
        """Labelled points. The upper jaw's bone is the whole skull, so it says little of where the jaws are."""
        skull = self.structures.select(Role.BONE, jaw=Jaw.UPPER)
        skipped = skull.members if jaw_only and len(skull) < len(self.structures) else ()
        labelled = zip(self.structures, self.example.points_mm, strict=False)
        return np.concatenate([points for structure, points in labelled if structure not in skipped])

    def keep(self, step: int, probabilities: Probabilities) -> None:
        np.savez(self._path(step), array=probabilities.array, affine=probabilities.grid.affine)

    def kept(self, step: int) -> Probabilities:
        with np.load(self._path(step)) as stored:
            array = stored["array"]
            return Probabilities(array, Grid(array.shape[1:], stored["affine"]))

    def forget(self, step: int) -> None:
        self._path(step).unlink(missing_ok=True)

    def _path(self, step: int) -> Path:
        return self.folder / f"probabilities-{step}.npz"


def for_each[Value](
    subjects: Sequence[Subject],
    work: Callable[[int, Runtime], Value],
    runtime: Runtime,
    report: Callable[[float], None],
) -> list[Value]:
    """Call `work` with each subject's index and its share of the threads, on as many at once as memory allows."""
    threads, largest = runtime.pool.size, max(subject.example.classes.size for subject in subjects)
    at_once, lock, done = min(threads, max(_VOXELS_AT_ONCE // largest, 1)), Lock(), list[int]()

    def run(index: int) -> Value:
        result = work(index, Runtime("cpu", Pool(threads // at_once)))
        subjects[index].example.release()
        with lock:
            done.append(index)
            report(len(done) / len(subjects))
        return result

    return Pool(at_once).map(run, range(len(subjects)))
