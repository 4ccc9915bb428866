"""The lower jaw's nerve canals, as centre lines. docs/canals.md tells how they are found."""

from jawseg.pipeline.canals.canal import Canal, Canals

__all__ = ["Canal", "Canals"]
