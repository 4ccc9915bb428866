"""What the pipeline finds in one scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from jawseg.anatomy import Structures, structures_of
from jawseg.errors import JawsegError
from jawseg.scans.scan import Scan
from jawseg.volume import Volume


@dataclass(frozen=True)
class Finding:
    """A reason to look at a result twice."""

    code: str
    message: str
    #: Where to look, in LPS millimetres.
    position_mm: tuple[float, float, float] | None = None


@dataclass(frozen=True, eq=False)
class Segmentation:
    scan: Scan
    #: uint8, on the grid of `scan.volume`.
    labels: Volume
    #: The value of each label, by name; the background is left out.
    label_values: Mapping[str, int]
    #: Each label's probability, 0 to 255 in uint8, after clean-up. All share one upright, isotropic grid.
    probabilities: Mapping[str, Volume]
    model_name: str
    model_sha256: str
    #: The scan's own grey values for air and for soft tissue.
    grey_levels: tuple[float, float] = (-1000.0, 0.0)
    #: Non-zero where the planes of a tri-planar stage chose different labels; on the grid of `probabilities`.
    disagreement: Volume | None = None
    findings: tuple[Finding, ...] = ()
    timings_s: Mapping[str, float] = field(default_factory=dict)

    @property
    def structures(self) -> Structures:
        return structures_of(self.label_values)

    def probability(self, *names: str) -> Volume:
        """The probability of any of these labels, 0 to 255 in uint8."""
        if unknown := set(names) - set(self.probabilities):
            raise JawsegError(f"Expected labels among {', '.join(self.probabilities)}, got {', '.join(unknown)}.")
        first, *others = (self.probabilities[name] for name in names)
        total = first.array
        for other in others:
            total = total + np.minimum(other.array, 255 - total)
        return first.with_array(total)
