"""A person's changes to a segmentation, and all that follows from them. docs/correcting.md gives the rules."""

from jawseg.pipeline.correcting.edit import Edit, merged
from jawseg.pipeline.correcting.run import changes_rows, correct, redrawn

__all__ = ["Edit", "changes_rows", "correct", "merged", "redrawn"]
