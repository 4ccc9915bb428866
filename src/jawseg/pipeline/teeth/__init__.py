"""Each tooth apart, with its FDI number, from the two rows of a label map. docs/teeth.md gives the method."""

from jawseg.pipeline.teeth.tooth import Teeth, Tooth

__all__ = ["Teeth", "Tooth"]
