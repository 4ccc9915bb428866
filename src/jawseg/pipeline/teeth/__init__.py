"""Each tooth apart, with its FDI number, from the two rows of a label map. docs/teeth.md gives the method."""

from jawseg.pipeline.teeth.run import number_teeth
from jawseg.pipeline.teeth.tooth import Teeth, Tooth

__all__ = ["Teeth", "Tooth", "number_teeth"]
