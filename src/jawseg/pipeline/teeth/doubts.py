"""Findings about the teeth's numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jawseg.pipeline.segmentation import Finding
from jawseg.pipeline.teeth.numbering import NumberedRow
from jawseg.pipeline.teeth.rows import Row
from jawseg.pipeline.teeth.tooth import Tooth, as_point

#: A number is in doubt if its probability is less than this.
_SURE = 0.85
#: Another number is named if its probability is at least this.
_WORTH_NAMING = 0.05
#: An extra tooth that is this share of its number's voxels has been given that number for itself.
_OWN_SHARE = 0.8

Chances = Mapping[int, Mapping[int, float]]


def chances_of(numbers: np.ndarray, readings: Sequence[NumberedRow], shares: np.ndarray) -> Chances:
    """For the tooth that got each number, the probability of every number, over the readings of all poses."""
    chances: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    sizes = np.bincount(numbers)
    for reading, share in zip(readings, shares, strict=True):
        for found in reading.teeth:
            held = np.bincount(numbers[found.voxels])
            if held.max() > sizes[held.argmax()] / 2:
                for number, chance in found.chances.items():
                    chances[int(held.argmax())][number] += share * chance
    return chances


def is_unsure(number: int, chances: Chances) -> bool:
    return chances.get(number, {}).get(number, 0) < _SURE


def in_doubt(teeth: Sequence[Tooth], chances: Chances) -> Iterator[Finding]:
    """One finding for a row."""
    unsure = [tooth for tooth in teeth if tooth.in_doubt]
    if not unsure:
        return
    names = []
    for tooth in unsure:
        others = Counter({n: chance for n, chance in chances.get(tooth.number, {}).items() if n != tooth.number})
        rivals = [number for number, chance in others.most_common(1) if chance >= _WORTH_NAMING]
        names.append(f"{tooth.number} (perhaps {rivals[0]})" if rivals else str(tooth.number))
    subject = "The number of tooth {} is" if len(names) == 1 else "The numbers of teeth {} are"
    message = subject.format(", ".join(names)) + " in doubt. Check against the scan before you rely on a number."
    yield Finding("tooth_number_in_doubt", message, unsure[len(unsure) // 2].centre_mm)


def extra_teeth(row: Row, numbers: np.ndarray, numbered: NumberedRow) -> Iterator[Finding]:
    """`numbers` are those of the row's cubic voxels."""
    for found in numbered.teeth:
        host = np.bincount(numbers[found.voxels]).argmax()
        if not found.number and len(found.voxels) < _OWN_SHARE * np.count_nonzero(numbers == host):
            message = f"Tooth {host} includes what may be an extra tooth, for which no FDI number is free."
            yield Finding("extra_tooth", message, as_point(row.cubes.points_mm[found.voxels].mean(axis=0)))
