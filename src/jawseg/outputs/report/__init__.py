"""report.html: one offline page on which to check a result."""

from jawseg.outputs.report.document import render, write_report

__all__ = ["render", "write_report"]
