"""What comes before any fine stage: the grey scale, which way up the head lies, and where the jaws are."""

from dataclasses import dataclass

from jawseg.anatomy import Structures
from jawseg.models import Model
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.pipeline.locating import locate, require_jaw
from jawseg.pipeline.segmentation import Finding
from jawseg.scans.scan import Scan


@dataclass(frozen=True, eq=False)
class Located:
    """A scan that shows a jaw, the right way up."""

    #: The scan as given, or restacked as its anatomy requires.
    scan: Scan
    image: Image
    #: The result of the model's first stage, without what lies far from the head.
    rough: Probabilities
    #: Doubts about the orientation.
    findings: tuple[Finding, ...]
    structures: Structures

    def require_jaw(self, fine: Probabilities) -> None:
        """Raise `NoJawError` if the later stages have left no jaw."""
        require_jaw(fine, list(self.structures.labels))


def first_step(scan: Scan, model: Model, runtime: Runtime) -> Located:
    """Measure, orient and locate. Raises `JawsegError` if the scan shows no jaw or is wrongly oriented."""
    image = Image.of(scan.volume)
    return Located(scan, image, locate(model.stages[0], image, list(model.labels), runtime), (), model.structures)
