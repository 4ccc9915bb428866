"""As much of a correction as needs no scan: enough for surfaces that stay where they were."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jawseg.anatomy.naming import LabelSpec, values_in
from jawseg.errors import JawsegError
from jawseg.meshing.mesher import Mesher, still_valid
from jawseg.outputs.edits import read_edit
from jawseg.outputs.folder import saved_folder
from jawseg.outputs.formats import FILE_OF, LABELS_FILE
from jawseg.outputs.loading import stored_segmentation
from jawseg.outputs.placing_edits import misplaced
from jawseg.outputs.state import CORRECTED_FILE, MODEL_FILE, pack
from jawseg.outputs.summary import Summary, bounds_mm
from jawseg.pipeline.correcting import changes_rows, merged, redrawn
from jawseg.scans import LabelMap, read_labels
from jawseg.scans.scan import Scan
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume

#: NIfTI's codes for the scanner's coordinates and for another's. Programs built on ITK prefer the first.
_SCANNER, _ALIGNED = 1, 2


@dataclass(frozen=True)
class Redrawn:
    mesher: Mesher
    #: Whether the file differs from the result.
    is_changed: bool
    #: The hidden files, for a folder that had none.
    state: dict[str, bytes] | None


def redrawn_result(
    path: Path, found: LabelMap, scan: Scan, names: LabelSpec | None, pool: Pool, *, is_correction: bool
) -> Redrawn | None:
    """The result beside `path`, following that file. None if it is no correction, and not a whole map of that scan."""
    if not is_correction and len(values_in(found.volume.array)) < 2:
        return None
    try:
        saved = saved_folder(path.parent)
        before, made = stored_segmentation(saved, scan, pool, lambda blank: read_edit(path, blank, names))
        read = read_edit(path, before, names)
        edit = merged([read], before)
    except JawsegError:
        if is_correction:
            raise
        return None
    if not is_correction and read.labels is None:
        return None
    after = before if edit.is_empty else redrawn(before, edit, pool)
    if edit.tooth_numbers is not None or changes_rows(after, before):
        after = replace(after, teeth=None)
    is_recovered = is_correction and not any(map(saved.state, saved.summary["state"]))
    state = {CORRECTED_FILE if before.corrected else MODEL_FILE: pack(before, pool)} if is_recovered else None
    is_changed = not edit.is_empty or before.corrected != saved.summary["corrected"]
    return Redrawn(Mesher.of(after, pool, still_valid(made, before, after)), is_changed, state)


def stand_in_scan(path: Path, summary: Summary) -> Scan | None:
    """A blank scan in the place of the one that report.json records; None if its place cannot be told."""
    recorded = summary["scan"]
    if "affine" not in recorded:
        grid = _grid_of_format_1(path, recorded)
        return None if grid is None else Scan(Volume(np.broadcast_to(np.int16(0), grid.shape), grid.affine))
    blank = np.broadcast_to(np.int16(0), recorded["size"][::-1])
    patient, file, viewer = (
        Volume(blank, np.array(recorded[key])) for key in ("affine", "file_affine", "viewer_affine")
    )
    header = None
    if not viewer.grid.matches(file.grid):
        header = file.to_nibabel().header
        header["sform_code"] = _ALIGNED
        header.set_qform(viewer.to_nibabel().affine, _SCANNER)
    file_from_patient = file.affine @ np.linalg.inv(patient.affine)
    return Scan(patient, axes=recorded["axes"], file_from_patient=file_from_patient, nifti_header=header)


def _grid_of_format_1(path: Path, recorded: Summary) -> Grid | None:
    """It recorded the scan's size and bounds alone, so the grid is that of a label file that has both."""
    is_lost = False
    for candidate in (path.with_name(LABELS_FILE), path.with_name(FILE_OF["seg-nrrd"]), path):
        with contextlib.suppress(JawsegError):
            volume = read_labels(candidate).volume
            if sorted(volume.array.shape) == sorted(recorded["size"]):
                if np.abs(bounds_mm(volume) - recorded["bounds_mm"]).max() < volume.spacing_mm.min() / 2:
                    return volume.grid
                is_lost = candidate == path
    if is_lost:
        raise misplaced(path.name, "has the size of this result's scan but not its place")
    return None
