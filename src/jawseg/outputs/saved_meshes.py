"""The surfaces in a result's folder. Those that a correction does not touch need not be made again."""

from pathlib import Path

import numpy as np

from jawseg.anatomy import Structures
from jawseg.meshing.mesh import Mesh
from jawseg.outputs.folder import ResultFolder
from jawseg.outputs.formats import file_stems

_STL_HEADER_BYTES = 84
_STL_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def saved_meshes(folder: ResultFolder, structures: Structures) -> dict[str, Mesh]:
    """By name, those whose STL is as jawseg wrote it from the stored result."""
    if folder.summary["meshed_from"]:
        return {}
    files = {name: f"{stem}.stl" for name, stem in file_stems(structures.labels).items()}
    entries = folder.summary["meshes"]
    return {
        name: _read_stl(folder.path / file, entries[name]["deviation_bound_mm"])
        for name, file in files.items()
        if folder.is_as_written(file)
    }


def _read_stl(path: Path, deviation_mm: float) -> Mesh:
    corners = np.frombuffer(path.read_bytes(), _STL_RECORD, offset=_STL_HEADER_BYTES)["corners"].reshape(-1, 3)
    order = np.lexsort(corners.T)
    is_first = np.r_[True, (corners[order[1:]] != corners[order[:-1]]).any(axis=1)]
    faces = np.empty(len(corners), np.int32)
    faces[order] = np.cumsum(is_first) - 1
    return Mesh(corners[order[is_first]], faces.reshape(-1, 3), deviation_mm)
