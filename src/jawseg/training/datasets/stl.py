"""A closed surface as a mask."""

from pathlib import Path

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans import Scan
from jawseg.training.datasets.outlines import whole_numbers_between, winding_numbers


def fill_stl(path: Path, scan: Scan) -> np.ndarray:
    """The voxels whose centres the surface encloses. Shells may overlap, and enclose cavities."""
    grid = scan.volume.grid
    triangles = grid.to_index(_triangles_mm(path))
    index, plane = whole_numbers_between(triangles[..., 0].min(1), triangles[..., 0].max(1), grid.shape[0])
    corners = triangles[index]
    following = np.roll(corners, -1, axis=1)
    above, following_above = (points[..., 0] > plane[:, None] for points in (corners, following))

    def cut(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        # Always from below, so that two triangles find the very same point on the edge that they share.
        return (low + (high - low) * ((plane - low[:, 0]) / (high - low)[:, 0])[:, None])[:, 1:]

    up, down = ~above & following_above, above & ~following_above
    winding = winding_numbers(plane, cut(corners[up], following[up]), cut(following[down], corners[down]), grid.shape)
    if winding[..., -1].any():
        raise JawsegError(f"{path.name} is not a closed surface: it has holes or flipped triangles. Repair it first.")
    return winding[..., :-1] != 0


def _triangles_mm(path: Path) -> np.ndarray:
    """In LPS, as Mimics writes them, unless 3D Slicer's header says RAS."""
    import trimesh

    with path.open("rb") as file:
        is_ras = b"SPACE=RAS" in file.read(80)
        file.seek(0)
        try:
            triangles = np.asarray(trimesh.load_mesh(file, "stl", process=False).triangles)
        except (ValueError, ImportError) as error:  # trimesh imports an optional text decoder for damaged files
            raise JawsegError(f"Cannot read {path.name} as an STL file; it may be cut short.") from error
    if not triangles.size or not np.isfinite(triangles).all():
        raise JawsegError(f"{path.name} holds no valid triangles; it may be cut short.")
    return triangles * (-1, -1, 1) if is_ras else triangles
