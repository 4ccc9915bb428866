"""A closed triangle surface."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """A watertight, manifold surface. That of an empty label has no faces.

    Attributes:
        vertices: `(n, 3)` float32, in LPS millimetres: exactly what the files hold.
        faces: `(m, 3)` int32 indices into `vertices`, anticlockwise as seen from outside.
        deviation_mm: No point of this surface is further than this from the undecimated one, nor the other way round.
    """

    vertices: np.ndarray
    faces: np.ndarray
    deviation_mm: float = 0.0

    def __repr__(self) -> str:
        return f"<Mesh of {len(self.faces):,} triangles, {self.volume_ml:.2f} ml>"

    @classmethod
    def empty(cls) -> Mesh:
        return cls(np.empty((0, 3), np.float32), np.empty((0, 3), np.int32))

    @property
    def is_empty(self) -> bool:
        return not len(self.faces)

    @cached_property
    def volume_ml(self) -> float:
        return float(np.einsum("ij,ij->", self.vertices[self.faces[:, 0]], self._area_vectors)) / 3000

    @property
    def area_mm2(self) -> float:
        return float(np.linalg.norm(self._area_vectors, axis=1).sum())

    @property
    def face_normals(self) -> np.ndarray:
        return _unit(self._area_vectors)

    @property
    def vertex_normals(self) -> np.ndarray:
        sums = [np.bincount(self.faces.ravel(), part.repeat(3), len(self.vertices)) for part in self._area_vectors.T]
        return _unit(np.stack(sums, axis=1))

    @cached_property
    def _area_vectors(self) -> np.ndarray:
        a, b, c = (self.vertices[corner].astype(np.float64) for corner in self.faces.T)
        return np.cross(b - a, c - a) / 2


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(lengths > 0, vectors / np.maximum(lengths, 1e-30), (0, 0, 1)).astype(np.float32)
