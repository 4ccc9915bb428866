"""From what the network sees along each side of the jaw to one smooth centre line."""

from functools import partial

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Side, Structures
from jawseg.models.grey import Image
from jawseg.pipeline.canals import findings
from jawseg.pipeline.canals.canal import Canal, Canals
from jawseg.pipeline.canals.jaw import LowerJaw
from jawseg.pipeline.canals.lines import STEP_MM, evenly, smoothed, stretches, tangents
from jawseg.pipeline.canals.network import COARSEST_MM, END_MM, Evidence, is_too_coarse, seen_where, values_at
from jawseg.pipeline.canals.paths import VoxelGraph
from jawseg.pipeline.canals.strip import VOXEL_MM
from jawseg.threads import Pool
from jawseg.volume import Volume, unit, where

#: No probability counts as less than this, so that a path can cross any stretch.
_LEAST_PROBABILITY = 1e-3
#: A path's costs for each millimetre, in the units of a log of odds: anywhere, outside the bone, and in a tooth.
_STEP_COST, _OUTSIDE_COST, _TOOTH_COST = 0.4, 0.2, 1000.0
#: A foramen's evidence counts as much as that of this length of canal.
_END_WEIGHT_MM = 20.0
#: It is sought this far from where the atlas has it, among the places with this share of the best one's chance.
_END_REACH_MM, _RIVAL = 18.0, 0.2
#: A section's best place counts as if it were certain, unless its probability is below this.
_FAINT = 0.1
#: A line is smoothed over this length where it is certain, where it is not, and where it turns to its exit.
_SURE_SMOOTHING_MM, _UNSURE_SMOOTHING_MM, _TURN_SMOOTHING_MM, _TURN_MM = 2.2, 5.0, 1.2, 12.0
_THINNEST_MM, _USUAL_RADIUS_MM, _THICKEST_MM = 0.7, 1.35, 2.3
#: A point is in the jaw if this share of the ball around it is. The labels may leave the canal itself out.
_BONE_SHARE = 0.2
#: A gap in the bone up to this wide does not break a canal, and a piece must be this long to be drawn.
_WIDEST_CRACK_MM, _SHORTEST_MM = 2.0, 4.0
#: A point is amid a round bar if the bone ends between these distances all around it, and is then at most this sure.
_BAR_MM, _BAR_CONFIDENCE = (3.0, 9.0), 0.5
#: Below this log of odds for the side, it is in doubt.
_SURE_OF_SIDE = 3.0

_BALL_MM = (where(np.ones((11, 11, 11), bool)) - 5) * 0.45
_BALL_MM = _BALL_MM[np.linalg.norm(_BALL_MM, axis=1) <= _THICKEST_MM]
_DISC = where(np.ones((1, 11, 11), bool))[:, 1:] - 5


def trace_canals(
    image: Image, labels: Volume, structures: Structures, pool: Pool, *, slice_step_mm: float | None = None
) -> Canals:
    """Find the canals in the lower jaw of a label map.

    Args:
        image: The scan.
        labels: uint8, on the scan's grid. What is labelled as a canal counts as bone, and is not looked at.
        structures: What the values of `labels` mean.
        pool: The sides are traced side by side.
        slice_step_mm: The distance between the slices as they were scanned, if the grid is finer than that.
    """
    jaw = LowerJaw(labels, structures)
    if jaw.surface is None or not len(jaw.surface.points_mm):
        return Canals()
    step_mm = max(slice_step_mm or 0, float(image.volume.spacing_mm.max()))
    if is_too_coarse(step_mm):
        return Canals(findings=[findings.too_coarse(step_mm, COARSEST_MM)])
    if jaw.fit is None:
        return Canals(findings=[findings.unknown_shape(jaw.surface.points_mm)])
    traced = zip(Side, pool.map(partial(_trace_side, image, jaw), Side), strict=True)
    canals = {side.value: canal for side, canal in traced if canal}
    doubts = [findings.side_in_doubt(*entry) for entry in canals.items() if jaw.fit.side_margin < _SURE_OF_SIDE]
    expected = {side.value: _guide_in_bone(jaw, side) for side in Side if side not in canals}
    lost = [findings.not_found(side, line) for side, line in expected.items() if len(line) * VOXEL_MM >= _SHORTEST_MM]
    return Canals(canals, [*doubts, *lost, *findings.estimates(canals)])


def _guide_in_bone(jaw: LowerJaw, side: Side) -> np.ndarray:
    """The points at which the atlas's canal runs through the labelled bone."""
    strip = jaw.strip(side)
    if strip is None:
        return np.zeros((0, 3))
    line = strip.centres_mm[(strip.ahead_mm[:, 0] > 0) & (strip.ahead_mm[:, 1] < 0)]
    return line[jaw.is_bone[jaw.labels_at(line)]]


def _trace_side(image: Image, jaw: LowerJaw, side: Side) -> Canal | None:
    evidence = Evidence.of(image, jaw, side)
    if evidence is None:
        return None
    path = _cheapest_path(evidence, jaw)
    if len(path) * 2 * VOXEL_MM < _SHORTEST_MM:
        return None
    points = _clear_of_teeth(evenly(evidence.strip.to_mm(_centred(path, evidence))), jaw)
    around = jaw.labels_at(points[:, None] + _BALL_MM)
    confidence = np.minimum(evidence.confidence(points), np.where(_in_round_bar(points, jaw), _BAR_CONFIDENCE, 1))
    radii = np.minimum(_radii(evidence.strip.to_index(points), confidence, evidence), _room(jaw.is_tooth[around]))
    runs = _runs(points, jaw.is_bone[around].mean(axis=1) > _BONE_SHARE, jaw)
    parts = [Canal(points[run], radii[run], confidence[run], seen_where(confidence[run])) for run in runs]
    return Canal.joined(parts) if parts else None


def _cheapest_path(evidence: Evidence, jaw: LowerJaw) -> np.ndarray:
    """From foramen to foramen, or to where the strip was cut; searched in cells, and given in the strip's indices."""
    on_line, is_bone = _in_cells(evidence.on_line), jaw.is_bone[evidence.labels]
    best = np.maximum(on_line.max(axis=(1, 2), keepdims=True), _FAINT)
    costs = _STEP_COST + np.log((best + _LEAST_PROBABILITY) / (on_line + _LEAST_PROBABILITY))
    costs += np.where(is_bone, 0, _OUTSIDE_COST) + np.where(jaw.is_tooth[evidence.labels], _TOOTH_COST, 0)
    ends = zip((evidence.at_entrance, evidence.at_exit), evidence.strip.ahead_mm.T, strict=True)
    to_start, to_end = (_end_costs(at_end, ahead_mm) for at_end, ahead_mm in ends)
    is_open = is_bone | (on_line > _LEAST_PROBABILITY)
    # So that there is always a way: along the strip's middle, and across the sections where the ends are best.
    middle = is_open.shape[1] // 2
    is_open[:, middle - 2 : middle + 2, middle - 2 : middle + 2] = True
    is_open[[end.min(axis=(1, 2)).argmin() for end in (to_start, to_end)]] = True
    return 2 * VoxelGraph.of(is_open).cheapest_path(costs[is_open], to_start[is_open], to_end[is_open]) + 0.5


def _end_costs(at_end: np.ndarray, ahead_mm: np.ndarray) -> np.ndarray:
    """For each cell. A foramen that the strip does not hold lies beyond the face nearer to where it is expected."""
    in_reach = np.exp(-((ahead_mm / _END_REACH_MM) ** 4)).astype(np.float32)[:, None, None]
    chance = _in_cells(at_end * in_reach)
    held = chance.sum() * (2 * VOXEL_MM) ** 3 / (4 / 3 * np.pi * END_MM**3)
    face = 0 if abs(ahead_mm[0]) < abs(ahead_mm[-1]) else -1
    is_cut_short = ahead_mm[0] > -_TURN_MM or ahead_mm[-1] < _TURN_MM
    if is_cut_short:
        chance[face] = np.maximum(chance[face], 1 - held)
    # The middle of a patch of equal chances is the best.
    chance = ndimage.gaussian_filter(chance, 0.8, mode="nearest") + 1e-12
    return np.where(chance >= _RIVAL * chance.max(), -_END_WEIGHT_MM * np.log(chance / chance.max()), np.inf)


def _in_cells(values: np.ndarray) -> np.ndarray:
    values = values[::2] + values[1::2]
    values = values[:, ::2] + values[:, 1::2]
    return (values[..., ::2] + values[..., 1::2]) / 8


def _centred(path: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The path moved to the middle of the evidence around it, and smoothed the more the less there is."""
    line = smoothed(evenly(path, 1), _TURN_SMOOTHING_MM / VOXEL_MM)
    disc = _DISC[np.linalg.norm(_DISC, axis=1) <= 3.2]
    for _ in range(2):
        sections = _sections(line, disc)
        weights = values_at(evidence.on_line, sections) ** 2 + 1e-6
        line = evenly(np.vecmat(weights, sections) / weights.sum(axis=1, keepdims=True), 1)
        line = smoothed(line, _TURN_SMOOTHING_MM / VOXEL_MM)
    sure = ndimage.gaussian_filter1d(values_at(evidence.on_line, line), 4, mode="nearest")
    smoothing_mm = np.interp(sure, [0.3, 0.9], [_UNSURE_SMOOTHING_MM, _SURE_SMOOTHING_MM])
    to_exit_mm = np.arange(len(line))[::-1] * VOXEL_MM
    turning = np.interp(to_exit_mm, [_TURN_MM / 2, 1.5 * _TURN_MM], [1, 0])
    return smoothed(line, (smoothing_mm + turning * (_TURN_SMOOTHING_MM - smoothing_mm)) / VOXEL_MM)


def _sections(line: np.ndarray, disc: np.ndarray) -> np.ndarray:
    """`(point, offset, 3)`: a disc across the line at each point."""
    along = tangents(line)
    first = unit(np.cross(along, np.eye(3)[np.abs(along).argmin(axis=1)]))
    return line[:, None] + disc @ np.stack([first, np.cross(along, first)], axis=1)


def _radii(line: np.ndarray, confidence: np.ndarray, evidence: Evidence) -> np.ndarray:
    """From the area of each section. Where that is in doubt, the neighbours' radius holds, or the usual one."""
    disc = _DISC[np.linalg.norm(_DISC, axis=1) <= 5.5]
    measured = np.sqrt(values_at(evidence.inside, _sections(line, disc)).sum(axis=1) / np.pi) * VOXEL_MM
    weights = confidence**4
    overall = (weights @ measured + _USUAL_RADIUS_MM) / (weights.sum() + 1)
    total, share = ndimage.gaussian_filter1d([weights * (measured - overall), weights], 2.5 / STEP_MM, mode="nearest")
    return np.clip(overall + total / (share + 0.05), _THINNEST_MM, _THICKEST_MM)


def _in_round_bar(points: np.ndarray, jaw: LowerJaw) -> np.ndarray:
    """The marrow of a grafted fibula looks like a canal. A jaw resorbed to that shape gets the same doubt."""
    angles, reach_mm = np.linspace(0, 2 * np.pi, 12, endpoint=False), np.arange(_BAR_MM[0], _BAR_MM[1] + 0.1, 1.0)
    rays = np.c_[np.cos(angles), np.sin(angles)][:, None] * reach_mm[:, None]
    is_bone = jaw.is_bone[jaw.labels_at(_sections(points, rays.reshape(-1, 2)))].reshape(len(points), len(angles), -1)
    is_amid = is_bone[..., 0].all(axis=1) & ~is_bone.all(axis=2).any(axis=1)
    return ndimage.maximum_filter1d(is_amid, round(_BAR_MM[1] / STEP_MM))


def _clear_of_teeth(points: np.ndarray, jaw: LowerJaw) -> np.ndarray:
    """Smoothing can cut a corner of a root. This bends the line until the thinnest canal would pass."""
    ball = _BALL_MM[np.linalg.norm(_BALL_MM, axis=1) <= _THINNEST_MM + 0.25]
    for _ in range(20):
        touches = jaw.is_tooth[jaw.labels_at(points[:, None] + ball)].any(axis=1)
        if not touches.any():
            break
        # Deep in a tooth no way out is in sight, and the canal goes below it.
        towards = jaw.is_tooth[jaw.labels_at(points[touches, None] + _BALL_MM)] @ _BALL_MM + [0, 0, 1]
        along, push = tangents(points)[touches], np.zeros_like(points)
        push[touches] = -0.5 * unit(towards - np.vecdot(towards, along)[:, None] * along)
        points = points + ndimage.gaussian_filter1d(push, 1.5 / STEP_MM, axis=0, mode="nearest")
    return evenly(points)


def _room(is_tooth: np.ndarray) -> np.ndarray:
    """The largest radius that keeps out of the teeth, changing gently. `is_tooth` is for `_BALL_MM` at each point."""
    room_mm = np.where(is_tooth, np.linalg.norm(_BALL_MM, axis=1), np.inf).min(axis=1)
    apart_mm = STEP_MM * np.abs(np.arange(len(room_mm)) - np.arange(len(room_mm))[:, None])
    return np.maximum((room_mm + 0.05 * apart_mm**2).min(axis=1), _THINNEST_MM)


def _runs(points: np.ndarray, in_jaw: np.ndarray, jaw: LowerJaw) -> list[slice]:
    """The stretches that lie in the jaw. One that the field or a cut ends does so at its last point in the bone."""
    here, is_drawn = jaw.labels_at(points), in_jaw.copy()
    for gap in stretches(~in_jaw):
        is_between = gap.start > 0 and gap.stop < len(points)
        is_drawn[gap] = is_between and (gap.stop - gap.start) * STEP_MM <= _WIDEST_CRACK_MM
    runs = []
    for run in stretches(is_drawn & ~jaw.is_tooth[here] & jaw.is_scanned(points)):
        in_bone = run.start + np.flatnonzero(jaw.is_bone[here[run]])
        if in_bone.size:
            start = run.start and int(in_bone[0])
            stop = run.stop if run.stop == len(points) else int(in_bone[-1]) + 1
            runs.append(slice(start, stop))
    return [run for run in runs if (run.stop - run.start) * STEP_MM >= _SHORTEST_MM]
