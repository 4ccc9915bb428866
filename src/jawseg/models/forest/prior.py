"""The first stage: where each label is likely, from atlases registered to the scan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from jawseg.errors import NoJawError
from jawseg.models.forest.arrays import from_blob, require, to_blob
from jawseg.models.forest.registration import Target
from jawseg.models.forest.tissue import Tissue
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import CERTAIN, Probabilities
from jawseg.resample import resample
from jawseg.volume import Grid, Volume

VOTES_MM = 2.0
#: Shares of the jaws' surroundings that are in view, and the least correlation of bone for each. The less is in
#: view, the better a wrong pose can correlate; below the first share, as well as the right one.
_IN_VIEW, _MIN_CORRELATION = (0.15, 0.7), (0.6, 0.38)
#: Votes alone never settle a voxel: the bone that every atlas has may have been resected.
_MOST_LIKELY = 0.95
_NO_HEAD = (
    "No jaw was found: the scan does not match the forest's atlas of a head. Does it show both sides of the jaws, "
    "and is its orientation right? The unet model takes smaller fields of view."
)

_LAYOUT = {
    "tissue": (np.uint8, 4),
    "focus": (np.uint8, 3),
    "votes": (np.uint8, 4),
    "known": (np.uint8, 4),
    "origins_mm": (np.float64, 2),
    "spacings_mm": (np.float64, 1),
}


@dataclass(frozen=True, eq=False)
class Atlas:
    """One labelled scan, or the average of many. All atlases of a model share one space and its two grids."""

    target: Target
    grid: Grid
    #: uint8 `(label, *grid.shape)`: the smoothed share of each label.
    votes: np.ndarray
    #: Likewise: 255 where the atlas has a say on the label, and 0 outside its scan or where it is unlabelled.
    known: np.ndarray

    @classmethod
    def from_blob(cls, blob: bytes) -> Self:
        tissue, focus, votes, known, origins, spacings = from_blob(blob, _LAYOUT).values()
        require(tissue.shape == (3, *focus.shape) and min(focus.shape) > 1 and focus.max() == 255, "an atlas's image")
        require(votes.shape == known.shape, "an atlas's votes")
        require(origins.shape == (2, 3) and np.abs(origins).max() < 1e4, "an atlas's position")
        require(spacings.shape == (2,) and ((spacings >= 1) & (spacings <= 10)).all(), "an atlas's spacing")
        grids = [Grid.upright(*parts) for parts in zip((focus.shape, votes.shape[1:]), spacings, origins, strict=True)]
        return cls(Target(grids[0], tissue, focus), grids[1], votes, known)

    def to_blob(self) -> bytes:
        grids = self.target.grid, self.grid
        return to_blob(
            tissue=self.target.tissue,
            focus=self.target.focus,
            votes=self.votes,
            known=self.known,
            origins_mm=np.array([grid.affine[:3, 3] for grid in grids]),
            spacings_mm=np.array([grid.spacing_mm[0] for grid in grids]),
        )


@dataclass(frozen=True)
class PriorSettings:
    #: The scans averaged into the template, and the training scans that could not be registered to it.
    scans: int
    left_out: int
    #: The single atlases, each registered to the scan. With none, the template's votes are the prior.
    atlases: int


@dataclass(frozen=True, eq=False)
class Prior:
    kind: ClassVar[str] = "prior"
    settings: PriorSettings
    blobs: Mapping[str, bytes]
    template: Atlas
    atlases: Sequence[Atlas]

    @classmethod
    def of(cls, settings: PriorSettings, template: Atlas, atlases: Sequence[Atlas]) -> Self:
        blobs = {f"atlas-{number}.npz": atlas.to_blob() for number, atlas in enumerate(atlases)}
        return cls(settings, {"template.npz": template.to_blob()} | blobs, template, atlases)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], blobs: Mapping[str, bytes]) -> Self:
        checked, template = PriorSettings(**settings), Atlas.from_blob(blobs["template.npz"])
        atlases = [Atlas.from_blob(blobs[f"atlas-{number}.npz"]) for number in range(checked.atlases)]
        require(all(len(atlas.votes) == len(template.votes) for atlas in atlases), "an atlas's number of labels")
        return cls(checked, blobs, template, atlases)

    @property
    def notes(self) -> list[str]:
        """What whoever trains or shares the model must know."""
        atlases, left_out = self.settings.atlases, self.settings.left_out
        holds = (
            f"This file holds {atlases} patients' scans, coarsely, with their labels. Share it only as you may them."
        )
        skipped = f"{left_out} of the training scans showed no labelled jaw or did not register, and were left out."
        return [note for note, applies in ((holds, atlases), (skipped, left_out)) if applies]

    def __call__(self, image: Image, prior: Probabilities | None, runtime: Runtime) -> Probabilities:
        scan = Tissue.of(image)
        pose = self.template.target.find(scan)
        if not is_registered(self.template.target, scan, pose):
            raise NoJawError(_NO_HEAD)
        return self.vote(image.volume.grid, scan, pose, runtime)

    def vote(self, scan_grid: Grid, scan: Tissue, pose: np.ndarray, runtime: Runtime) -> Probabilities:
        """The majority vote on a scan whose pose in the template is known."""
        lattice = scan_grid.upright_cover(VOTES_MM)
        box = lattice.box_around(Grid(self.template.grid.shape, np.linalg.solve(pose, self.template.grid.affine)))
        if box is None:
            raise NoJawError(_NO_HEAD)
        grid = lattice.crop(box)
        if self.atlases:
            # An atlas is registered afresh each time, so that what it caches for that does not pile up.
            poses = runtime.pool.map(lambda atlas: replace(atlas.target).refine(scan, pose), self.atlases)
            votes, known = np.zeros((2, len(self.template.votes), *grid.shape), np.float32)
            for atlas, own in zip(self.atlases, poses, strict=True):
                votes += _moved(atlas.votes, atlas.grid, own, grid)
                known += _moved(atlas.known, atlas.grid, own, grid)
            votes /= np.maximum(known, CERTAIN)
        else:
            votes = _moved(self.template.votes, self.template.grid, pose, grid) / CERTAIN
        votes *= CERTAIN / np.maximum(votes.sum(axis=0) / _MOST_LIKELY, 1)
        return Probabilities(np.rint(votes).astype(np.uint8), grid)


def is_registered(target: Target, scan: Tissue, pose: np.ndarray) -> bool:
    """Whether the pose is that of a head, not overturned or squashed, and puts the scan's bone on the atlas's."""
    stretches = np.linalg.svd(pose[:3, :3], compute_uv=False)
    is_upright = (np.diag(pose)[:3] > 0.5 * np.linalg.norm(pose[:3, :3], axis=0)).all()
    if not is_upright or np.linalg.det(pose) <= 0 or stretches.min() < 0.65 or stretches.max() > 1.7:
        return False
    correlation, in_view = target.agreement(scan, pose)
    return in_view >= _IN_VIEW[0] and bool(correlation >= np.interp(in_view, _IN_VIEW, _MIN_CORRELATION))


def _moved(channels: Iterable[np.ndarray], source: Grid, pose: np.ndarray, grid: Grid) -> np.ndarray:
    affine = np.linalg.solve(pose, source.affine)
    return np.stack([resample(Volume(channel, affine), grid, fill=0).array for channel in channels])
