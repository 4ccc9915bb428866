"""report.html: one offline page on which to check a result."""

from jawseg.outputs.report.document import render

__all__ = ["render"]
