"""What the pipeline finds in one scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jawseg.anatomy import Structures
from jawseg.errors import JawsegError
from jawseg.models.grey import GreyScale, Image
from jawseg.scans.scan import Scan
from jawseg.volume import Volume

if TYPE_CHECKING:
    from jawseg.pipeline.canals import Canals
    from jawseg.pipeline.teeth import Teeth


@dataclass(frozen=True)
class Finding:
    """A reason to look at a result twice.

    Attributes:
        code: Its kind, for programs.
        message: A sentence for the user.
        position_mm: Where to look, in LPS millimetres.
    """

    code: str
    message: str
    position_mm: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        if self.position_mm is not None:
            object.__setattr__(self, "position_mm", tuple(map(float, self.position_mm)))

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        """A finding as it was saved.

        Args:
            entry: One of the `findings` in report.json.
        """
        return cls(entry["code"], entry["message"], entry["position_mm"])


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """A scan, its labels, and what follows from them."""

    scan: Scan
    #: uint8, on the grid of `scan.volume`.
    labels: Volume
    #: What the values of `labels` mean; the background is left out.
    structures: Structures
    #: Each label's probability, 0 to 255 in uint8, after clean-up. All share one upright, isotropic grid.
    probabilities: Mapping[str, Volume]
    model_name: str
    model_sha256: str
    #: The scan's own grey values for air and for soft tissue.
    grey_levels: tuple[float, float] = (-1000.0, 0.0)
    #: Non-zero where the planes of a tri-planar stage chose different labels; on the grid of `probabilities`.
    disagreement: Volume | None = None
    #: None if the structures include no row of teeth.
    teeth: Teeth | None = None
    #: None if the structures include no canal.
    canals: Canals | None = None
    #: Whether a person has changed the labels, the tooth numbers or the canals.
    corrected: bool = False
    #: Whether a person has changed the tooth numbers, or the canals. They are then never derived anew.
    teeth_corrected: bool = False
    canals_corrected: bool = False
    #: Non-zero where `probabilities` follow a person's voxels and not the model; on their grid.
    edited: Volume | None = None
    #: Non-zero where the program's canal was cut because a person cut the bone; on the grid of `labels`.
    cut_canal: Volume | None = None
    #: Whether the probabilities outside `edited` were rebuilt from finished surfaces, and so are smooth.
    from_meshes: bool = False
    #: All of them, `orientation_findings` first.
    findings: tuple[Finding, ...] = ()
    #: Doubts about which way up the scan is, which no correction of its labels settles.
    orientation_findings: tuple[Finding, ...] = ()
    timings_s: Mapping[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Segmentation of {', '.join(self.label_values)} by {self.model_name}>"

    @property
    def label_values(self) -> dict[str, int]:
        """The value of each label, by name."""
        return self.structures.labels

    @property
    def image(self) -> Image:
        return Image(self.scan.volume, GreyScale(*self.grey_levels))

    @cached_property
    def volumes_ml(self) -> dict[str, float]:
        """The volume of each label's voxels. A jaw's is without its teeth and canals."""
        return label_volumes_ml(self.labels, self.structures)

    def probability(self, *names: str) -> Volume:
        """The probability of any of these labels, 0 to 255 in uint8."""
        if unknown := set(names) - set(self.probabilities):
            raise JawsegError(
                f"Expected labels among {', '.join(self.probabilities)}, got {', '.join(unknown)}.",
                code="unknown_label",
            )
        first, *others = (self.probabilities[name] for name in names)
        total = first.array
        for other in others:
            total = total + np.minimum(other.array, 255 - total)
        return first.with_array(total)


def label_volumes_ml(labels: Volume, structures: Structures) -> dict[str, float]:
    voxel_ml, values = labels.grid.voxel_ml, labels.array[labels.array != 0]
    return {structure.name: int(np.count_nonzero(values == structure.value)) * voxel_ml for structure in structures}
