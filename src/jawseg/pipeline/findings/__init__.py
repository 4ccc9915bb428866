"""Reasons to look at a result twice. docs/review.md lists them."""

from jawseg.pipeline.findings import acquisition, doubt, shape
from jawseg.pipeline.findings.anatomy import Anatomy
from jawseg.pipeline.segmentation import Finding, Segmentation


def find(segmentation: Segmentation) -> tuple[Finding, ...]:
    """Those about the result first, then those about the scan."""
    anatomy = Anatomy(segmentation)
    cuts = tuple(acquisition.jaw_cut(anatomy))
    return (
        *cuts,
        *shape.mandible_in_pieces(anatomy),
        *shape.stray_teeth(anatomy),
        *shape.mandible_touches_skull(anatomy),
        *(() if cuts else shape.condyle_missing(anatomy)),
        *shape.implausible_volume(anatomy, is_whole=not cuts),
        *doubt.low_confidence(anatomy),
        *doubt.planes_disagree(anatomy),
        *acquisition.heavy_metal(anatomy),
        *acquisition.thick_slices(anatomy),
    )
