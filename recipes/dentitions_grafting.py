"""Set real jaws into a drawn head.

The real jaws are only moved, so they keep their shape. The head is bent until its bones meet theirs, and takes
over where their scan's field ends. Shapes are blended as depths below their surfaces.
"""

import numpy as np
from anatomy import AIR, MANDIBLE, OTHER_BONE, SKULL, SOFT
from dentitions_mending import field_depth
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from jawseg.resample import resample, resample_labels
from jawseg.training.simulation.fields import Field, mix, points_of, step
from jawseg.volume import Volume, bounding_box, where

SPACING_MM = 0.4
SINUS_WALL_MM = 0.9
#: The real bone counts in full from this far inside its field, and not at all within the first.
BLEND_MM = (0.8, 7.0)
#: The head bends this far around the real jaws.
REACH_MM = 30.0
#: Stands for the maxillary sinuses among a map's labels.
SINUS = 8


class Host:
    """A drawn head, ready to take jaws."""

    def __init__(self, drawn):
        self.teeth_mm = tooth_centres(drawn)
        self.labels = drawn.with_array(without_teeth(drawn, self.teeth_mm))
        self.depths = {part: depth_in(self.labels, values) for part, values in PARTS.items()}
        self.other_bone = depth_in(self.labels, [OTHER_BONE])
        grid = drawn.grid.upright_cover(SPACING_MM)
        soft = np.array([0, SOFT, SOFT, 0, 0, SOFT, SOFT, AIR, AIR], np.uint8)
        self.soft = self.labels.with_array(soft[self.labels.array])
        self.head = Volume(resample_labels(self.soft, grid).array.copy(), grid.affine)
        for value, depth in (
            (OTHER_BONE, self.other_bone),
            (SKULL, self.depths[SKULL]),
            (MANDIBLE, self.depths[MANDIBLE]),
        ):
            box = grid.box_around(depth.volume.grid)
            self.head.array[box][resample(depth.volume, grid.crop(box)).array > 0] = value

    def with_jaws(self, dentition):
        """The whole head with the mended `dentition` in it."""
        real = self._laid_over(dentition.with_array(with_sinuses(dentition)))
        field = field_depth(dentition)
        inside = Field(Volume(field.array, real.affine @ np.linalg.inv(dentition.affine) @ field.affine))
        bare = real.with_array(healed(real.array, 8))
        depths = {part: depth_in(bare, values) for part, values in PARTS.items()}
        box = self.head.grid.box_around(real.crop(bounding_box(real.array)).grid.grown(round(REACH_MM / 0.3) - 20))
        grid = self.head.grid.crop(box)
        moves = self._bend(real, depths, inside, grid)
        out = np.empty(grid.shape, np.uint8)
        for start in range(0, grid.shape[0], 16):
            slab = grid.crop((slice(start, start + 16), slice(None), slice(None)))
            points = points_of(slab)
            in_host = points + np.column_stack([resample(move, slab).array.ravel() for move in moves])
            out[start : start + 16] = self._blend(points, in_host, depths, inside).reshape(slab.shape)
        draw_teeth(Volume(out, grid.affine), real)
        head = self.head.array.copy()
        head[box] = without_crumbs(out)
        return self.head.with_array(head)

    def _laid_over(self, real):
        own = tooth_centres(real)
        shared = sorted(own.keys() & self.teeth_mm.keys())
        here, there = (np.array([centres[number] for number in shared]) for centres in (own, self.teeth_mm))
        upper = np.array(shared) < 30
        turn = Rotation.align_vectors(there - there.mean(0), here - here.mean(0))[0].as_matrix()
        motion = np.eye(4)
        motion[:3, :3], motion[:3, 3] = turn, there[upper].mean(0) - turn @ here[upper].mean(0)
        return Volume(real.array, motion @ real.affine)

    def _bend(self, real, depths, inside, grid):
        """For each axis, the move from a point of `grid` to the point of the host that is to stand there."""
        own = tooth_centres(real)
        shared = sorted(own.keys() & self.teeth_mm.keys())
        points, goals, surfaces = [np.array([own[n] for n in shared])], np.array([self.teeth_mm[n] for n in shared]), []
        for bone in (SKULL, MANDIBLE):
            found = depths[bone].points_between(-0.15, 0.15, 4000)
            points.append(found[inside(found) > 1.5][:450])
            target = self.depths[bone].points_between(-0.2, 0.2, 10**7)
            target = target[inside(target) > -10][:30000]
            tree = KDTree(np.c_[target, 5 * normals(self.depths[bone], target)])
            surfaces.append((tree, 5 * normals(depths[bone], points[-1])))
        ends = np.cumsum([len(part) for part in points])[:-1]
        points = np.concatenate(points)
        gram, trust = (
            smoothness(points, points),
            np.r_[np.full(len(shared), 3.0), np.full(len(points) - len(shared), 1e-4)],
        )
        wanted = np.r_[goals, points[len(shared) :]]
        for stiffness in np.geomspace(3, 0.15, 8):
            weights = np.linalg.solve(gram + np.diag(stiffness / trust), wanted - points)
            moved = points + gram @ weights
            matches = [
                tree.data[tree.query(np.c_[part, facing], eps=0.3)[1], :3]
                for part, (tree, facing) in zip(np.split(moved, ends)[1:], surfaces, strict=True)
            ]
            wanted = np.concatenate([goals, *matches])
            trust = 1 / (1 + ((wanted - moved) ** 2).sum(1) / 16)
        lattice = grid.coarsened(10)
        at = points_of(lattice)
        to_edge = np.minimum(at - at.min(0), at.max(0) - at).min(1)
        fade = np.sin(np.pi / 2 * np.clip(to_edge / (REACH_MM - 6), 0, 1)) ** 2
        moves = np.concatenate([smoothness(part, points) @ weights for part in np.array_split(at, 20)]) * fade[:, None]
        return [Volume(move.reshape(lattice.shape), lattice.affine) for move in moves.T]

    def _blend(self, points, in_host, depths, inside):
        out = self.soft.array[nearest_voxels(self.soft, in_host)]
        out[self.other_bone(in_host) > 0] = OTHER_BONE
        share = step(inside(points) - np.mean(BLEND_MM), np.ptp(BLEND_MM))
        near = np.flatnonzero(share)
        share = np.sin(np.pi / 2 * share[near]) ** 2
        blended = {}
        for part in PARTS:
            blended[part] = self.depths[part](in_host)
            own, given = (np.clip(depth, -4, 4) for depth in (blended[part][near], depths[part](points[near])))
            blended[part][near] = mix(own, given, share)
        out[(out == AIR) & (np.maximum(blended[SKULL], blended[MANDIBLE]) > -1.2) & (inside(points) > 0)] = SOFT
        out[(self.depths[SINUS](in_host) > -0.6) & (out == AIR)] = SOFT
        out[(blended[SKULL] > 0) | (blended[SINUS] > -SINUS_WALL_MM)] = SKULL
        out[blended[SINUS] > 0] = AIR
        # Where the bending has brought the jaws together, they stay apart.
        out[(out == SKULL) & (blended[MANDIBLE] > -0.8) & (blended[SINUS] < -SINUS_WALL_MM)] = SOFT
        out[blended[MANDIBLE] > 0] = MANDIBLE
        return out


#: The shapes that are blended, and the labels in each. The skull is blended whole, since thin walls would cancel.
PARTS = {SKULL: [SKULL, SINUS], MANDIBLE: [MANDIBLE], SINUS: [SINUS]}
TEETH_OF = {SKULL: range(11, 29), MANDIBLE: range(31, 49)}


def depth_in(labels, values):
    return Field.depth_of(labels.with_array(np.isin(labels.array, values, kind="table")))


def nearest_voxels(volume, points):
    """For an upright volume."""
    origin, spacing = volume.affine[:3, 3], volume.spacing_mm
    return tuple(
        np.clip(
            (points[:, 2 - axis] - np.float32(origin[2 - axis])) / np.float32(spacing[axis]) + 0.5, 0, n - 1
        ).astype(np.int32)
        for axis, n in enumerate(volume.array.shape)
    )


def tooth_centres(labels):
    at = where(labels.array > 10)
    numbers = labels.array[tuple(at.T)]
    return {int(number): labels.grid.to_mm(at[numbers == number].mean(0)) for number in np.unique(numbers)}


def normals(depth, points):
    slope = np.column_stack([depth(points + by) - depth(points - by) for by in np.eye(3, dtype=np.float32) * 0.7])
    return slope / (np.linalg.norm(slope, axis=1, keepdims=True) + 1e-6)


def smoothness(points, centres):
    """How alike the moves of two points are."""
    squares = cdist(points, centres, "sqeuclidean").astype(np.float32)
    return np.exp(squares / -(2 * 40**2)) + 0.15 * np.exp(np.maximum(squares / -(2 * 12**2), -30))


def healed(labels, blur):
    """The labels without teeth. A root becomes bone where bone lies around it in its slice, within `blur` voxels."""
    out = labels.copy()
    for bone in (SKULL, MANDIBLE):
        view = out[bounding_box(np.isin(labels, TEETH_OF[bone], kind="table"), 12)]
        teeth = np.isin(view, TEETH_OF[bone], kind="table")
        votes = np.select([teeth, view == bone], [np.float32(0), np.float32(1)], np.float32(-0.5))
        sockets = ndimage.binary_dilation(teeth) & (
            ndimage.gaussian_filter(votes, (1, blur, blur), truncate=2.5) > 0.01
        )
        view[teeth] = SOFT
        view[sockets] = bone
    return out


def without_teeth(drawn, teeth_mm):
    """The head with its sockets healed, and its maxillary sinuses as SINUS."""
    out = healed(drawn.array, 5)
    cells, _ = ndimage.label(out == AIR)
    at = where(cells)[::20]
    for molar in (16, 26):
        nearest = np.linalg.norm(drawn.grid.to_mm(at) - teeth_mm[molar] - [0, 0, 16], axis=1).argmin()
        out[cells == cells[tuple(at[nearest])]] = SINUS
    return out


def with_sinuses(dentition):
    """The labels with SINUS in the largest hollow on each side that has skull below, before, behind and inside it."""
    out = dentition.array.copy()
    walls = ndimage.maximum_filter(np.isin(out, [SKULL, *TEETH_OF[SKULL]], kind="table"), 2)[::2, ::2, ::2]
    middle = round(where((out == 12) | (out == 22))[:, 2].mean() / 2)
    hollows = np.zeros_like(walls)
    for side in (np.s_[:, :, middle + 10 :], np.s_[:, :, middle - 10 :: -1]):
        wall = ndimage.binary_dilation(walls[side])
        held = ~wall & np.maximum.accumulate(wall[:, ::-1], 1)[:, ::-1]
        for axis in range(3):
            held &= np.maximum.accumulate(wall, axis)
        held = ndimage.gaussian_filter(held.astype(np.float32), 2.5) > 0.7
        cells, count = ndimage.label(held)
        if count:
            largest = cells == np.bincount(cells.ravel())[1:].argmax() + 1
            hollows[side] = ndimage.binary_dilation(largest, iterations=5, mask=~walls[side])
    smooth = ndimage.gaussian_filter(hollows.astype(np.float32), 1.2)
    coarse = dentition.crop((slice(None, None, 2),) * 3)
    out[(resample(coarse.with_array(smooth), dentition.grid).array > 0.33) & (out == 0)] = SINUS
    return out


def draw_teeth(head, real):
    """Each tooth smoothly on the head's voxels, with bone between it and a sinus, and gum between it and other air."""
    for number, box in enumerate(ndimage.find_objects(real.array), 1):
        if number > 10 and box:
            tooth = real.crop(box)
            tooth = Volume(np.pad(tooth.array == number, 6).astype(np.float32), tooth.grid.grown(6).affine)
            place = head.grid.box_around(tooth.grid)
            share = resample(tooth.with_array(ndimage.gaussian_filter(tooth.array, 0.7)), head.grid.crop(place), fill=0)
            view, own = head.array[place], share.array > 0.45
            gum = ndimage.binary_dilation(own, iterations=2)
            view[gum & (view == AIR)] = SKULL if number < 30 and (view == SKULL).any() else SOFT
            view[own] = number


def without_crumbs(labels):
    """Bone that hangs on nothing becomes soft tissue, and bubbles in the mandible become bone."""
    out = labels.copy()
    for bone in (SKULL, MANDIBLE):
        pieces, _ = ndimage.label(out == bone)
        loose = np.bincount(pieces.ravel()) < 1000 / SPACING_MM**3
        for axis in range(3):
            loose[pieces.take([0, -1], axis)] = False
        out[loose[pieces]] = SOFT
    box = bounding_box(out == MANDIBLE, 1)
    pieces, _ = ndimage.label((out[box] != MANDIBLE) & (out[box] < 30))
    out[box][(np.bincount(pieces.ravel()) < 300 / SPACING_MM**3)[pieces]] = MANDIBLE
    return out
