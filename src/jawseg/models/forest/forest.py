"""One forest of the sequence: the probabilities of the stage before are its context."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from jawseg.errors import JawsegError
from jawseg.models.forest.arrays import require
from jawseg.models.forest.features import Tile
from jawseg.models.forest.trees import Trees
from jawseg.models.forest.view import View
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities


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

    def view(self, image: Image, prior: Probabilities | None, labels: int) -> View:
        return View.of(image, prior, labels=labels, **asdict(self))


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

        view.each_tile(classify, view.doubt, runtime)
        return Probabilities(out, view.grid)
