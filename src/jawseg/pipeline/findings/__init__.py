"""Reasons to look at a result twice."""

from jawseg.pipeline.segmentation import Finding, Segmentation


def find(segmentation: Segmentation) -> tuple[Finding, ...]:
    return ()
