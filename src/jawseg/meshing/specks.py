"""Dropping the tiny shells that a surface gets where a probability just passes one half."""

import numpy as np

from jawseg.meshing.mesh import Mesh
from jawseg.volume import Volume

#: A loose piece or a closed bubble smaller than this is a speck.
SPECK_MM3 = 10.0


def without_specks(mesh: Mesh, drawn: Volume | None = None) -> Mesh:
    """The largest shell always stays, and so does any that touches a non-zero voxel of `drawn`, a person's edits."""
    from scipy import sparse

    if mesh.is_empty:
        return mesh
    first, second, third = mesh.faces.T
    edges = np.ones(2 * len(first), bool), (np.r_[first, first], np.r_[second, third])
    count, shell_of = sparse.csgraph.connected_components(
        sparse.csr_array(edges, shape=(len(mesh.vertices),) * 2), directed=False
    )
    a, b, c = (mesh.vertices[corner] - mesh.vertices[0].astype(float) for corner in mesh.faces.T)
    volumes_mm3 = np.bincount(shell_of[first], np.vecdot(a, np.cross(b, c)), count) / 6
    is_kept = np.abs(volumes_mm3) >= SPECK_MM3
    is_kept[volumes_mm3.argmax()] = True
    if drawn is not None:
        at = np.clip(np.rint(drawn.grid.to_index(mesh.vertices)), 0, np.subtract(drawn.array.shape, 1)).astype(int)
        is_kept[shell_of[drawn.array[*at.T] != 0]] = True
    if is_kept.all():
        return mesh
    stays = is_kept[shell_of]
    faces = (np.cumsum(stays, dtype=np.int32) - 1)[mesh.faces[stays[first]]]
    return Mesh(mesh.vertices[stays], faces, mesh.deviation_mm)
