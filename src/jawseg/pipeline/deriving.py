"""Tooth numbers and canals, which follow from the labels of any model."""

from collections.abc import Collection
from copy import replace

import numpy as np

from jawseg.anatomy import CANAL, Role, Structures, main_canals, with_labels_added
from jawseg.anatomy.teeth import number_of
from jawseg.pipeline.canal_label import lower_bone, with_canals_drawn
from jawseg.pipeline.canals import Canals, canals_of_label, trace_canals
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.pipeline.teeth import Teeth, number_teeth
from jawseg.threads import Pool
from jawseg.volume import Volume


def derived_structures(structures: Structures) -> Structures:
    """A model's structures, and the canal if it has a lower jaw to trace one in and draws none itself."""
    is_traced = lower_bone(structures) and not main_canals(structures)
    return with_labels_added(structures, [CANAL.name]) if is_traced else structures


def with_teeth_and_canals(segmentation: Segmentation, pool: Pool) -> Segmentation:
    """A model's own labels, with what is derived from them and the findings about that."""
    teeth, canals = pool.each(lambda: numbered_teeth(segmentation, pool), lambda: _canals(segmentation, pool))
    if canals is not None and not main_canals(segmentation.structures):
        segmentation = with_canals_drawn(with_canal_label(segmentation), canals)
    return concluded(replace(segmentation, teeth=teeth, canals=canals), segmentation.findings)


def concluded(segmentation: Segmentation, findings: tuple[Finding, ...]) -> Segmentation:
    """With each tooth's distance to its canal, and with the findings of canals and teeth after `findings`."""
    teeth, canals = segmentation.teeth, segmentation.canals
    if teeth is not None:
        teeth = teeth.with_canals(canals)
    derived = [finding for part in (canals, teeth) if part is not None for finding in part.findings]
    return replace(segmentation, teeth=teeth, findings=(*findings, *derived))


def numbered_teeth(
    segmentation: Segmentation, pool: Pool, *, given: Volume | None = None, doubtful: Collection[int] = ()
) -> Teeth | None:
    """A label that is one tooth, such as `lower_left_canine`, keeps its number whatever is `given`."""
    labels, structures = segmentation.labels, segmentation.structures
    if not structures.select(Role.TEETH):
        return None
    table = np.zeros(256, np.uint8)
    for structure in structures.select(Role.TEETH):
        table[structure.value] = number_of(structure.name) or 0
    if table.any():
        named = table[labels.array]
        given = labels.with_array(named if given is None else np.where(named, named, given.array))
    return number_teeth(segmentation.image, labels, structures, pool, given=given, doubtful=doubtful)


def traced_canals(segmentation: Segmentation, pool: Pool) -> Canals:
    """Those that the image shows in the lower jaw, whatever is labelled as a canal."""
    structures, step_mm = derived_structures(segmentation.structures), segmentation.scan.slice_step_mm
    return trace_canals(segmentation.image, segmentation.labels, structures, pool, slice_step_mm=step_mm)


def with_canal_label(segmentation: Segmentation) -> Segmentation:
    """With the structures of `derived_structures`. A new one is empty."""
    structures, some = derived_structures(segmentation.structures), next(iter(segmentation.probabilities.values()))
    empty = some.with_array(np.zeros(some.array.shape, np.uint8))
    probabilities = {name: segmentation.probabilities.get(name, empty) for name in structures.labels}
    return replace(segmentation, structures=structures, probabilities=probabilities)


def _canals(segmentation: Segmentation, pool: Pool) -> Canals | None:
    if main_canals(segmentation.structures):
        return canals_of_label(segmentation.image, segmentation.labels, segmentation.structures, pool)
    return traced_canals(segmentation, pool) if lower_bone(segmentation.structures) else None
