"""The surfaces of a set of structures and of single teeth, each made once."""

from collections.abc import Callable, Collection, Mapping
from copy import replace
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np

from jawseg.anatomy import Role, Structure, Structures
from jawseg.errors import JawsegError
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.specks import without_specks
from jawseg.meshing.tolerance import check_tolerance
from jawseg.pipeline.segmentation import Segmentation
from jawseg.threads import Pool
from jawseg.volume import Volume, bounding_box

#: Meshes that are made already, by the structure's name or the tooth's number, and the tolerance.
type Made = dict[tuple[str | int, float], Mesh]


@dataclass(frozen=True, eq=False)
class Mesher:
    structures: Structures
    #: The volume of each label's voxels, by name.
    volumes_ml: Mapping[str, float]
    #: Gives the probability, 0 to 255 in uint8, of any of the labels that it is called with.
    probability: Callable[..., Volume]
    pool: Pool
    #: FDI numbers on the rows of teeth.
    tooth_numbers: Volume | None = None
    #: Is given each surface of bone, teeth or canal, and gives it back without its specks.
    tidy: Callable[[Mesh], Mesh] = lambda mesh: mesh
    #: As in `isosurface`.
    rough: Volume | None = None
    made: Made = field(default_factory=dict)

    @classmethod
    def of(cls, segmentation: Segmentation, pool: Pool, made: Made) -> Self:
        """It takes meshes from `made`, and adds to it."""
        return cls(
            segmentation.structures,
            segmentation.volumes_ml,
            segmentation.probability,
            pool,
            None if segmentation.teeth is None else segmentation.teeth.labels,
            lambda mesh: without_specks(mesh, segmentation.edited),
            segmentation.edited if segmentation.from_meshes else None,
            made,
        )

    def mesh(self, name: str, tolerance_mm: float) -> Mesh:
        check_tolerance(tolerance_mm)
        structure = self.structures.named(name)
        if structure is None:
            raise JawsegError(f"Expected a label among {', '.join(self.volumes_ml)}; got {name}.", code="unknown_label")
        key = structure.name, tolerance_mm
        if key not in self.made:
            self.made[key] = self._make(structure, tolerance_mm)
        return self.made[key]

    def meshes(self, tolerance_mm: float) -> dict[str, Mesh]:
        """Those that are not empty, made side by side."""
        largest_first = sorted(self.volumes_ml, key=lambda name: -self.volumes_ml[name])
        self.pool.map(lambda name: self.mesh(name, tolerance_mm), largest_first)
        return {name: mesh for name in self.volumes_ml if not (mesh := self.mesh(name, tolerance_mm)).is_empty}

    def tooth_meshes(self, tolerance_mm: float) -> dict[int, Mesh]:
        """Each tooth's, by FDI number."""
        from jawseg.meshing.parts import part_probabilities

        check_tolerance(tolerance_mm)
        if self.tooth_numbers is not None and not self._teeth_made(tolerance_mm):
            rows = self.probability(*self.structures.select(Role.TEETH).labels)
            teeth = part_probabilities(rows, self.tooth_numbers, self.pool)
            meshes = self.pool.map(lambda tooth: self.tidy(_surface(tooth, tolerance_mm, solid=True)), teeth.values())
            self.made.update({(number, tolerance_mm): mesh for number, mesh in zip(teeth, meshes, strict=True)})
        return {number: mesh for number, mesh in self._teeth_made(tolerance_mm).items() if not mesh.is_empty}

    def _teeth_made(self, tolerance_mm: float) -> dict[int, Mesh]:
        made = list(self.made.items())
        return {key: mesh for (key, made_at), mesh in made if isinstance(key, int) and made_at == tolerance_mm}

    def _make(self, structure: Structure, tolerance_mm: float) -> Mesh:
        if not self.volumes_ml[structure.name]:
            return Mesh.empty()
        # A closed cavity in these is marrow or pulp, and would be a hidden shell in a print. The skull's is a sinus.
        solid = structure.limits.cavity_ml is None or structure.role in (Role.TEETH, Role.CANAL)
        probability = self.probability(*self.structures.solid(structure).labels)
        mesh = _surface(probability, tolerance_mm, solid=solid, rough=self.rough)
        return mesh if structure.role is Role.OTHER else self.tidy(mesh)


def still_valid(made: Made, before: Segmentation, after: Segmentation) -> Made:
    """Those of `before`'s meshes that a correction has left as they are."""

    rows = list(after.structures.select(Role.TEETH).labels)
    has_same_teeth = bool(before.teeth and after.teeth and before.teeth.labels is after.teeth.labels)

    @cache
    def is_valid(name: str | None) -> bool:
        """None stands for the single teeth."""
        if name is None:
            return has_same_teeth and _is_same_sum(before, rows, after, rows)
        old, new = before.structures.named(name), after.structures.named(name)
        if old is None or old != new or bool(before.volumes_ml[name]) != bool(after.volumes_ml[name]):
            return False
        return _is_same_sum(before, before.structures.solid(old).labels, after, after.structures.solid(old).labels)

    return {key: mesh for key, mesh in list(made.items()) if is_valid(key[0] if isinstance(key[0], str) else None)}


def _is_same_sum(before: Segmentation, old: Collection[str], after: Segmentation, new: Collection[str]) -> bool:
    if set(old) == set(new) and all(before.probabilities[name] is after.probabilities[name] for name in new):
        return True
    sums = before.probability(*old), after.probability(*new)
    one, other = (total.crop(bounding_box(total.array) or np.s_[:1, :1, :1]) for total in sums)
    return one.grid.matches(other.grid) and np.array_equal(one.array, other.array)


def _surface(probability: Volume, tolerance_mm: float, *, solid: bool, rough: Volume | None = None) -> Mesh:
    from jawseg.meshing.decimate import decimate
    from jawseg.meshing.isosurface import isosurface

    return part_coincident_vertices(decimate(isosurface(probability, solid=solid, rough=rough), tolerance_mm))


def part_coincident_vertices(mesh: Mesh) -> Mesh:
    """STL knows a vertex only by its place, so of two in one place, one moves by the least that float32 can."""
    vertices = mesh.vertices.copy()
    while True:
        order = np.lexsort(vertices.T)
        repeats = order[1:][(vertices[order[1:]] == vertices[order[:-1]]).all(axis=1)]
        if not repeats.size:
            return replace(mesh, vertices=vertices)
        vertices[repeats] += np.spacing(np.maximum(np.abs(vertices[repeats]), 1))
