"""One forest of the sequence: the probabilities of the stage before are its context."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import ndimage

from jawseg.errors import JawsegError
from jawseg.models.forest.arrays import require
from jawseg.models.forest.features import Tile
from jawseg.models.forest.trees import Trees
from jawseg.models.forest.view import ForestView
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import CERTAIN, Probabilities

#: A forest on much finer voxels first tries one voxel in each such step, and looks closer only where those are unclear.
_PROBE_MM, _CLEAR = 1.2, int(0.6 * CERTAIN)


@dataclass(frozen=True)
class ForestSettings:
    spacing_mm: float
    #: Voxels along the edge of the patch that features lie in.
    patch: int
    #: How far beyond the band of the stage before this forest looks.
    margin_mm: float

    def __post_init__(self) -> None:
        require(0.1 <= self.spacing_mm <= 20 and 0 <= self.margin_mm <= 50, "a forest's spacing or margin")
        require(type(self.patch) is int, "the patch size")

    def view(self, image: Image, prior: Probabilities | None, labels: int) -> ForestView:
        return ForestView.of(image, prior, labels=labels, **asdict(self))


@dataclass(frozen=True, eq=False)
class Forest:
    kind: ClassVar[str] = "forest"
    settings: ForestSettings
    blobs: Mapping[str, bytes]
    trees: Trees

    @classmethod
    def of(cls, settings: ForestSettings, trees: Trees) -> Self:
        return cls(settings, {"trees.npz": trees.to_blob()}, trees)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], blobs: Mapping[str, bytes]) -> Self:
        checked = ForestSettings(**settings)
        return cls(checked, blobs, Trees.from_blob(blobs["trees.npz"], checked.patch))

    def __call__(self, image: Image, prior: Probabilities | None, runtime: Runtime) -> Probabilities:
        if prior is not None and len(prior.array) != self.trees.labels:
            raise JawsegError("The model is damaged: its stages differ in their number of labels.")
        view = self.settings.view(image, prior, self.trees.labels)
        out = view.probabilities[1:].copy()

        def classify(tile: Tile, voxels: np.ndarray) -> None:
            out[:, *voxels.T] = self.trees.predict(tile).T

        doubt, stride = view.doubt, round(_PROBE_MM / self.settings.spacing_mm)
        if 1 < stride < min(doubt.shape):
            probes, lattice = np.zeros_like(doubt), (slice(None, None, stride),) * 3
            probes[lattice] = doubt[lattice]
            view.each_tile(classify, probes, runtime)
            doubt = _fill_where_clear(out, out[:, *lattice], stride, doubt & ~probes)
        view.each_tile(classify, doubt, runtime)
        return Probabilities(out, view.grid)


def _fill_where_clear(out: np.ndarray, probed: np.ndarray, stride: int, doubt: np.ndarray) -> np.ndarray:
    """Where the eight probes around a voxel are clearly one class, give it the first's result. Returns the others."""
    classes = [CERTAIN - np.minimum(probed.sum(axis=0, dtype=np.uint16), CERTAIN), *probed]
    clear = np.any([ndimage.minimum_filter(share > _CLEAR, 2, origin=-1) for share in classes], axis=0)

    def on_voxels(array: np.ndarray) -> np.ndarray:
        for axis in (2, 1, 0):
            array = array.take(np.arange(doubt.shape[axis]) // stride, axis, mode="clip")
        return array

    filled = doubt & on_voxels(clear)
    for channel, values in zip(out, probed, strict=True):
        np.copyto(channel, on_voxels(values), where=filled)
    return doubt & ~filled
