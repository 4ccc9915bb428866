"""The surfaces of a set of labels, each made once."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jawseg.anatomy import STANDARD, Role, canonical_name
from jawseg.errors import JawsegError
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.tolerance import check_tolerance
from jawseg.volume import Volume

TEETH_OF = {row.part_of or "": row.name for row in STANDARD.select(Role.TEETH)}

#: A closed cavity in these is marrow or pulp, and would be a hidden shell in a print. In the skull it is a sinus.
SOLID_LABELS = ("mandible", *TEETH_OF.values())


@dataclass(frozen=True, eq=False)
class Surfaces:
    #: The volume of each label's voxels, by name.
    volumes_ml: Mapping[str, float]
    #: Gives the probability, 0 to 255 in uint8, of any of the labels that it is called with.
    probability: Callable[..., Volume]
    threads: int | None = None
    _made: dict[tuple[str, float], Mesh] = field(default_factory=dict, init=False)

    def mesh(self, name: str, tolerance_mm: float) -> Mesh:
        check_tolerance(tolerance_mm)
        if not (matches := [name] if name in self.volumes_ml else self._named(canonical_name(name))):
            raise JawsegError(f"Expected a label among {', '.join(self.volumes_ml)}; got {name}.")
        key = matches[0], tolerance_mm
        if key not in self._made:
            self._made[key] = self._make(*key)
        return self._made[key]

    def meshes(self, tolerance_mm: float) -> dict[str, Mesh]:
        """Those that are not empty, made side by side."""
        with ThreadPoolExecutor(max(self.threads or os.cpu_count() or 1, 1)) as pool:
            largest_first = sorted(self.volumes_ml, key=lambda name: -self.volumes_ml[name])
            list(pool.map(lambda name: self.mesh(name, tolerance_mm), largest_first))
        return {name: mesh for name in self.volumes_ml if not (mesh := self.mesh(name, tolerance_mm)).is_empty}

    def summary(self, tolerance_mm: float) -> dict[str, Any]:
        """The entry for each label in report.json."""
        entries: dict[str, Any] = {name: {"note": "The label is empty, so it has no file."} for name in self.volumes_ml}
        for name, mesh in self.meshes(tolerance_mm).items():
            entries[name] = {
                "triangles": len(mesh.faces),
                "volume_ml": round(mesh.volume_ml, 3),
                "tolerance_mm": tolerance_mm,
                "deviation_bound_mm": round(mesh.deviation_mm, 4),
            }
        return entries

    def _named(self, canonical: str | None) -> list[str]:
        return [name for name in self.volumes_ml if canonical_name(name) == canonical]

    def _make(self, name: str, tolerance_mm: float) -> Mesh:
        from jawseg.meshing.decimate import decimate
        from jawseg.meshing.isosurface import isosurface

        if not self.volumes_ml[name]:
            return Mesh.empty()
        kind = canonical_name(name)
        mesh = isosurface(self.probability(name, *self._named(TEETH_OF.get(kind))), solid=kind in SOLID_LABELS)
        return part_coincident_vertices(decimate(mesh, tolerance_mm))


def part_coincident_vertices(mesh: Mesh) -> Mesh:
    """STL knows a vertex only by its place, so of two in one place, one moves by the least that float32 can."""
    vertices = mesh.vertices.copy()
    while True:
        order = np.lexsort(vertices.T)
        repeats = order[1:][(vertices[order[1:]] == vertices[order[:-1]]).all(axis=1)]
        if not repeats.size:
            return replace(mesh, vertices=vertices)
        vertices[repeats] += np.spacing(np.maximum(np.abs(vertices[repeats]), 1))


def label_volumes_ml(labels: Volume, label_values: Mapping[str, int]) -> dict[str, float]:
    voxel_ml, values = labels.grid.voxel_ml, labels.array[labels.array != 0]
    return {name: int(np.count_nonzero(values == value)) * voxel_ml for name, value in label_values.items()}
