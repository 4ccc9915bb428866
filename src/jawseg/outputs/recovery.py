"""A segmentation from a folder's outputs alone: one of format 1, or one whose hidden files are lost."""

import base64
import json
import re
import zlib
from collections.abc import Callable
from copy import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Structures, structures_of
from jawseg.errors import JawsegError
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.voxelizing import probability_of
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.outputs.edits import read_edit
from jawseg.outputs.folder import ResultFolder
from jawseg.outputs.formats import FILE_OF, LABEL_MAP_FILES, TEETH_FILE
from jawseg.outputs.saved_meshes import saved_meshes
from jawseg.pipeline.canals import Canals
from jawseg.pipeline.correcting import Edit
from jawseg.pipeline.correcting.repainting import repainted
from jawseg.pipeline.labelling import label_map
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.pipeline.teeth import Teeth
from jawseg.resample import resample_labels
from jawseg.scans.scan import Scan
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume

#: That of the probabilities from which the shipped models of format 1 made their surfaces.
_LATTICE_MM = 0.5


def recovered(
    folder: ResultFolder, scan: Scan, pool: Pool, edited: Callable[[Segmentation], Edit]
) -> tuple[Segmentation, dict[str, Mesh]]:
    """The result before any edit of its files, and the meshes of its STLs, from which it gets its probabilities.

    Where no file has its labels any more, they are those of `edited`, but for where the STLs plainly differ.
    """
    summary, is_meshed = folder.summary, bool(folder.summary["meshed_from"])
    structures = structures_of(summary["model_labels"]) if is_meshed else Structures.from_json(summary["structures"])
    meshes = saved_meshes(folder, structures)
    drawn = _of_meshes(meshes, structures, folder, scan)
    labels, is_guess = _labels_as_written(folder, drawn), False
    if labels is None:
        hint = edited(drawn)
        if hint.labels is None and not meshes:
            message = f"{folder.path} holds neither labels nor STLs, so it cannot be opened. Segment the scan again."
            raise JawsegError(message, code="not_a_result")
        labels, is_guess = _labels_by_meshes(drawn, hint.labels, list(meshes), pool), hint.labels is not None
    complete = repainted(replace(drawn, labels=_within_meshes(labels, structures, meshes)), labels, structures, pool)
    corrected = is_guess or (summary["corrected"] and not is_meshed)
    segmentation = replace(complete, from_meshes=True, corrected=corrected)
    if not is_meshed:
        segmentation = _with_derived(segmentation, folder)
    return segmentation, {} if is_guess else meshes


def _of_meshes(meshes: dict[str, Mesh], structures: Structures, folder: ResultFolder, scan: Scan) -> Segmentation:
    """One whose probabilities are those of the meshes, and that has no labels yet."""
    lattice = scan.volume.grid.upright_cover(_LATTICE_MM)
    points_mm = np.vstack([mesh.vertices for mesh in meshes.values()] or [lattice.corners_mm.mean(axis=0)])
    around = Grid.upright(
        (1, 1, 1), np.ptp(points_mm, axis=0)[::-1] + 2 * _LATTICE_MM, (points_mm.min(0) + points_mm.max(0)) / 2
    )
    lattice = lattice.crop(lattice.box_around(around) or np.s_[:, :, :])
    empty = Volume(np.zeros(lattice.shape, np.uint8), lattice.affine)
    probabilities = {
        name: probability_of(meshes[name], lattice) if name in meshes else empty for name in structures.labels
    }
    for whole, *parts in structures.solids():
        left = probabilities[whole.name].array
        for part in parts:
            if whole.name in meshes:
                probabilities[part.name] = empty.with_array(np.minimum(probabilities[part.name].array, left))
                left = left - probabilities[part.name].array
        probabilities[whole.name] = empty.with_array(left)
    summary = folder.summary
    return Segmentation(
        scan=scan,
        labels=scan.volume.with_array(np.zeros(scan.volume.array.shape, np.uint8)),
        structures=structures,
        probabilities=probabilities,
        model_name=summary["model"]["name"],
        model_sha256=summary["model"]["sha256"],
        findings=tuple(map(Finding.from_json, summary["findings"])),
    )


def _labels_as_written(folder: ResultFolder, blank: Segmentation) -> Volume | None:
    for name in LABEL_MAP_FILES:
        if folder.is_as_written(name) and (labels := read_edit(folder.path / name, blank).labels) is not None:
            return blank.labels.with_array(labels)
    if folder.summary["format_version"] == 1 and folder.is_as_written(FILE_OF["report"]):
        return _labels_in_report(folder.path / FILE_OF["report"], blank.labels.grid)
    return None


def _labels_in_report(path: Path, scan: Grid) -> Volume | None:
    """The page of format 1 holds the labels without loss, unless the scan was too large for it."""
    (data,) = re.findall(r'<script id="data" type="application/json">([^<]*)', path.read_text(encoding="utf-8"))
    shown = json.loads(data)["volume"]
    array = np.frombuffer(zlib.decompress(base64.b64decode(shown["labels"])), np.uint8).reshape(shown["shape"])
    labels = Volume(array, np.vstack([shown["toMm"], (0, 0, 0, 1)]))
    if not np.isclose(labels.grid.voxel_ml, scan.voxel_ml, rtol=1e-3, atol=0):
        return None
    return Volume(resample_labels(labels, scan).array.copy(), scan.affine)


def _labels_by_meshes(drawn: Segmentation, edited: np.ndarray | None, meshed: list[str], pool: Pool) -> Volume:
    """Voxels beside a surface may fall to either side of it, so only a difference beyond them is an edit."""
    channels = list(drawn.probabilities.values())
    probabilities = Probabilities(np.stack([channel.array for channel in channels]), channels[0].grid)
    labels = label_map(probabilities, drawn.structures.values, drawn.labels.grid, Runtime("cpu", pool))
    if edited is None:
        return labels
    known = np.zeros(256, np.uint8)
    known[drawn.structures.values] = drawn.structures.values
    if not meshed:
        return labels.with_array(known[edited])
    is_inner = ndimage.minimum_filter(labels.array, 3) == ndimage.maximum_filter(labels.array, 3)
    is_edit = ndimage.maximum_filter(is_inner & (labels.array != edited), 5) | (known[edited] != edited)
    return labels.with_array(np.where(is_edit, labels.array, edited))


def _within_meshes(labels: Volume, structures: Structures, meshes: dict[str, Mesh]) -> Volume:
    """The labels that the meshes account for. A part without one is in its jaw's, if that has one."""
    table = np.zeros(256, np.uint8)
    for solid in structures.solids():
        whole = solid.members[0]
        for member in solid:
            table[member.value] = member.value if member.name in meshes else whole.value if whole.name in meshes else 0
    return labels.with_array(table[labels.array])


def _with_derived(segmentation: Segmentation, folder: ResultFolder) -> Segmentation:
    """The teeth and canals of report.json. Which of them a person corrected is lost, so all count as theirs."""
    summary, is_corrected = folder.summary, folder.summary["corrected"]
    canals = summary["canals"] and Canals.from_json(summary["canals"])
    segmentation = replace(segmentation, canals=canals, teeth_corrected=is_corrected, canals_corrected=is_corrected)
    if not summary["teeth"] or not folder.is_as_written(TEETH_FILE):
        return segmentation
    numbers = read_edit(folder.path / TEETH_FILE, segmentation).tooth_numbers
    assert numbers is not None
    return replace(segmentation, teeth=Teeth.from_json(summary["teeth"], segmentation.labels.with_array(numbers)))
