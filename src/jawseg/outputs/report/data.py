"""All that the viewer shows, as JSON. page/state.js takes it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from jawseg.outputs.content import Content
from jawseg.outputs.estimates import ESTIMATED_COLOUR, canal_structure
from jawseg.outputs.report import packing, places
from jawseg.outputs.report.arch import dental_arch, panorama
from jawseg.outputs.report.parts import labels_with_parts
from jawseg.outputs.report.words import heading
from jawseg.pipeline.findings.samples import Samples
from jawseg.pipeline.segmentation import Segmentation
from jawseg.volume import Grid


def viewer_data(content: Content, samples: Samples, grid: Grid) -> dict[str, Any]:
    """The voxels are those of `grid`. Arrays are left for `words.as_json`."""
    segmentation = content.segmentation
    arch = dental_arch(samples)
    bite = places.bite(samples, arch)
    right, left = places.joints(samples)
    labels, parts = labels_with_parts(segmentation, grid)
    surfaces = packing.pack_surfaces(content.meshes, segmentation)
    return {
        "volume": packing.pack_volume(segmentation, labels),
        "labels": [
            {
                "name": heading(structure),
                "value": structure.value,
                "role": structure.role,
                "colour": structure.colour,
                "ml": segmentation.volumes_ml[structure.name],
                "surface": surfaces.get(structure.name),
            }
            for structure in content.structures
        ],
        "parts": parts,
        "teeth": list(_teeth(segmentation, parts)),
        "stretches": list(_stretches(segmentation)),
        "doubtColour": ESTIMATED_COLOUR,
        "panorama": panorama(samples, arch),
        "closeUps": [*right, *bite, *left[::-1]],
        "start": bite[-1]["centre"] if bite else None,
        # Inside the arch. The model is turned to a place from the side away from it.
        "middle": arch.mean(axis=0) if len(arch) else None,
    }


def _teeth(segmentation: Segmentation, parts: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    row_of = {part["tooth"]: part["of"] for part in parts if "tooth" in part}
    for number, tooth in (segmentation.teeth or {}).items():
        yield {"number": number, "of": row_of.get(number), "centre": tooth.centre_mm, "inDoubt": tooth.in_doubt}


def _stretches(segmentation: Segmentation) -> Iterator[dict[str, Any]]:
    """Each canal's centre line, cut wherever it changes between seen and estimated. The estimates overlap."""
    for side, canal in (segmentation.canals or {}).items():
        label = canal_structure(segmentation.structures, side)
        for run in canal.runs:
            changes = run.start + 1 + np.flatnonzero(np.diff(canal.seen[run]))
            for start, stop in pairwise([run.start, *changes, run.stop]):
                estimated = not canal.seen[start]
                points = slice(max(start - 1, run.start), min(stop + 1, run.stop)) if estimated else slice(start, stop)
                yield {
                    "of": label.value,
                    "estimated": estimated,
                    "points": canal.points_mm[points],
                    "radii": canal.radii_mm[points],
                }
