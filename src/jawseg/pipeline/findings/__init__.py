"""Reasons to look at a result twice. docs/review.md lists them."""

from jawseg.pipeline.findings import acquisition, doubt, extent, shape
from jawseg.pipeline.findings.samples import Samples
from jawseg.pipeline.segmentation import Finding, Segmentation


def find(segmentation: Segmentation) -> tuple[Finding, ...]:
    """Those about the result first, then those about the scan."""
    samples = Samples(segmentation)
    cuts = extent.cuts(samples)
    return (
        *extent.jaw_cut(samples, cuts),
        *shape.jaw_in_pieces(samples, cuts),
        *shape.stray_teeth(samples),
        *shape.jaw_touches_skull(samples),
        *extent.condyle_missing(samples, cuts),
        *shape.implausible_volume(samples, is_whole=not cuts and not extent.misses_jaw(samples)),
        *doubt.low_confidence(samples),
        *doubt.planes_disagree(samples),
        *acquisition.heavy_metal(samples),
        *acquisition.thick_slices(samples),
    )
