"""A result as label maps that overlap: its structures, and over their rows the single teeth."""

from collections.abc import Iterable
from dataclasses import dataclass

from jawseg.anatomy import Structures
from jawseg.anatomy.teeth import tooth_structure
from jawseg.pipeline.segmentation import Segmentation
from jawseg.volume import Volume


@dataclass(frozen=True, eq=False)
class Layer:
    labels: Volume
    structures: Structures
    is_teeth: bool = False


def layers_of(segmentation: Segmentation) -> list[Layer]:
    """The structures; then the teeth, if any are numbered."""
    layers = [Layer(segmentation.labels, segmentation.structures)]
    if teeth := segmentation.teeth:
        layers.append(Layer(teeth.labels, tooth_structures(teeth), is_teeth=True))
    return layers


def tooth_structures(numbers: Iterable[int]) -> Structures:
    return Structures(tuple(map(tooth_structure, sorted(numbers))))
