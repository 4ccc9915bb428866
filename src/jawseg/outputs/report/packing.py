"""Voxels and surfaces, small enough for one page. page/unpack.js reads them."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jawseg.anatomy import Role
from jawseg.meshing.mesh import Mesh
from jawseg.models.grey import AIR, METAL, GreyScale
from jawseg.pipeline.findings.samples import Samples
from jawseg.pipeline.segmentation import Segmentation
from jawseg.resample import resample
from jawseg.volume import Grid, Volume, bounding_box

#: Past these, voxels are joined, JPEG quality is lowered, and surfaces are decimated further.
MAX_VOXELS = 48_000_000
MAX_JPEG_BYTES = 5_500_000
MAX_TRIANGLES = 900_000
#: The page shows this much around the labels, so that bone which the model missed is in view.
_MARGIN_MM = 40.0
_JPEG_QUALITIES = (88, 80, 70, 55, 40, 25, 10)
#: The rows of one JPEG image, which every browser's canvas can hold.
_JPEG_ROWS = 4096
_COARSER_TOLERANCES_MM = (0.4, 0.8, 1.6)


def shown_grid(samples: Samples) -> Grid:
    """The scan's own lattice around the labels; past `MAX_VOXELS`, its finest axes are coarsened."""
    grid = samples.segmentation.labels.upright().grid
    if box := bounding_box(samples.labels.array, np.ceil(_MARGIN_MM / samples.labels.spacing_mm)):
        grid = grid.crop(tuple(slice(at.start * n, at.stop * n) for at, n in zip(box, samples.steps, strict=True)))
    shown, finest_mm = grid, grid.spacing_mm.min()
    while np.prod(shown.shape) > MAX_VOXELS:
        finest_mm *= 1.05
        shown = grid.coarsened(np.maximum(finest_mm / grid.spacing_mm, 1))
    return shown


def pack_volume(segmentation: Segmentation, labels: Volume) -> dict[str, Any]:
    """Grey values from air to metal in 8 bits, as JPEG images of the rows; and the labels, without loss."""
    grid, scale = labels.grid, GreyScale(*segmentation.grey_levels)
    rows = _grey_bytes(segmentation.scan.volume.upright(), grid, scale).reshape(-1, grid.shape[2])
    return {
        "shape": grid.shape,
        "toMm": grid.affine[:3].tolist(),
        "toIndex": np.linalg.inv(grid.affine)[:3].tolist(),
        "greyRange": [scale.soft + end * (scale.soft - scale.air) for end in (AIR, METAL)],
        "grey": _jpegs([rows[first : first + _JPEG_ROWS] for first in range(0, len(rows), _JPEG_ROWS)]),
        "labels": _deflated(labels.array),
    }


def pack_surfaces(meshes: Mapping[str, Mesh], segmentation: Segmentation) -> dict[str, dict[str, Any]]:
    """Each surface that is not empty. A jaw leaves its crowns to the teeth's own surface, which coincides there."""
    from jawseg.meshing.decimate import decimate

    for tolerance_mm in _COARSER_TOLERANCES_MM:
        if sum(len(mesh.faces) for mesh in meshes.values()) > MAX_TRIANGLES:
            meshes = {name: decimate(mesh, tolerance_mm) for name, mesh in meshes.items()}
    packed, structures, probabilities = {}, segmentation.structures, segmentation.probabilities
    for structure in (member for member in structures if member.name in meshes):
        name, mesh = structure.name, meshes[structure.name]
        faces = mesh.faces
        for teeth in (set(structures.solid(structure).select(Role.TEETH).labels) - {name}) & set(meshes):
            on_tooth = _at(probabilities[teeth], mesh.vertices) > _at(probabilities[name], mesh.vertices)
            faces = faces[~on_tooth[faces].all(axis=1)]
        low = mesh.vertices.min(axis=0).astype(float)
        step_mm = float(np.ptp(mesh.vertices, axis=0).max()) / 2**14
        packed[name] = {
            "low": low,
            "step": step_mm,
            "vertices": _integers(np.rint((mesh.vertices - low) / step_mm).T),
            "faces": _integers(faces),
        }
    return packed


def _grey_bytes(scan: Volume, grid: Grid, scale: GreyScale) -> np.ndarray:
    out = np.empty(grid.shape, np.uint8)
    for first in range(0, len(out), 8):
        slab = grid.crop(np.s_[first : first + 8, :, :])
        values = scale.normalise(resample(scan, slab).array)
        values *= 255 / (METAL - AIR)
        values += 0.5 - AIR * 255 / (METAL - AIR)
        out[first : first + 8] = values
    return out


def _jpegs(images: list[np.ndarray]) -> list[str]:
    from imagecodecs import jpeg8_encode

    sample = images[:: max(len(images) // 4, 1)]
    allowed = MAX_JPEG_BYTES * sum(map(len, sample)) / sum(map(len, images))
    for quality in _JPEG_QUALITIES:
        if sum(len(jpeg8_encode(image, quality)) for image in sample) <= allowed:
            break
    return [base64.b64encode(jpeg8_encode(image, quality)).decode() for image in images]


def _integers(array: np.ndarray) -> str:
    """Differences with the sign in the lowest bit, as four planes of bytes: that way they compress well."""
    steps = np.diff(array.astype(np.int32).ravel(), prepend=np.int32(0))
    return _deflated(((steps << 1) ^ (steps >> 31)).astype("<i4").view(np.uint8).reshape(-1, 4).T)


def _deflated(array: np.ndarray) -> str:
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return base64.b64encode(packer.compress(np.ascontiguousarray(array).data) + packer.flush()).decode()


def _at(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    indices = np.rint(volume.grid.to_index(points_mm)).astype(int)
    return volume.array[*np.clip(indices, 0, np.subtract(volume.array.shape, 1)).T]
