"""What comes before any fine stage: the grey scale, which way up the head lies, and where the jaws are."""

from dataclasses import dataclass
from functools import cache

from jawseg.anatomy import Jaw, Role, Structures
from jawseg.models import Model
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.pipeline.locating import locate, require_jaw
from jawseg.pipeline.orientation import orient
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
    #: Whether the compass is sure of a jaw.
    shows_jaw: bool

    def require_jaw(self, fine: Probabilities) -> None:
        """Raise `NoJawError` if the later stages have left no jaw."""
        require_jaw(fine, self.structures, shows_jaw=self.shows_jaw)


def first_step(scan: Scan, model: Model, runtime: Runtime) -> Located:
    """Measure, orient and locate. Raises `JawsegError` if the scan shows no jaw or is wrongly oriented."""

    @cache
    def located(image: Image, shows_jaw: bool) -> Probabilities:
        return locate(model.stages[0], image, model.structures, runtime, shows_jaw=shows_jaw)

    oriented = orient(scan, runtime, lambda image: located(image, False))
    rough = located(oriented.image, oriented.shows_jaw)
    findings = oriented.findings
    could_swap_jaws = all(model.structures.select(Role.BONE, jaw=jaw) for jaw in Jaw)
    if could_swap_jaws and not oriented.is_checked and not findings:
        message = (
            "Too little of a jaw was recognised to check the scan's orientation. Check that the upper jaw is on top "
            "and the face in front."
        )
        findings = (Finding("orientation_in_doubt", message),)
    return Located(oriented.scan, oriented.image, rough, findings, model.structures, oriented.shows_jaw)
