"""The lower jaw's nerve canals, as centre lines. docs/canals.md tells how they are found."""

from jawseg.pipeline.canals.canal import Canal, Canals
from jawseg.pipeline.canals.labelled import canals_of_label
from jawseg.pipeline.canals.tracing import trace_canals

__all__ = ["Canal", "Canals", "canals_of_label", "trace_canals"]
