"""Make the average jaws and teeth by which teeth are numbered, and write them into the package.

    python recipes/dentitions_average.py HEADS

HEADS is the folder that `anatomy.py` and `dentitions.py` wrote. The heads in HEADS/held-out are not read.
"""

import sys
from pathlib import Path

import numpy as np
from anatomy import MANDIBLE, SKULL
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jawseg.anatomy import Jaw
from jawseg.anatomy.teeth import row_numbers
from jawseg.pipeline.teeth import average
from jawseg.pipeline.teeth.shapes import measure
from jawseg.scans import read_labels
from jawseg.training.simulation.fields import Field, points_of
from jawseg.volume import Grid, Volume, bounding_box, unit, where

MIRROR = np.array([-1, 1, 1])
#: No surface is known better than this, and a tooth's voxels lie about this far from the middle of the row.
LEAST_SPREAD_MM, ROW_SPREAD_MM = 1.3, 2.8


class Row:
    """One jaw of one head. Arrays run from the right wisdom tooth to the left, with NaN where a tooth is missing."""

    def __init__(self, head, jaw):
        numbers, up = row_numbers(jaw), np.array([0, 0, 1 if jaw is Jaw.UPPER else -1])
        at = where(np.isin(head.array, numbers, kind="table"))
        teeth = {n: head.grid.to_mm(at[head.array[*at.T] == number]) for n, number in enumerate(numbers)}
        teeth = {n: points for n, points in teeth.items() if len(points)}
        centres = np.array([points.mean(0) for points in teeth.values()])
        self.crowns, self.axes, self.shapes = (
            np.full((16, 3), np.nan),
            np.full((16, 3), np.nan),
            np.full((16, 7), np.nan),
        )
        for (n, points), along in zip(teeth.items(), np.gradient(centres, axis=0), strict=True):
            rootward, volume_mm3 = up, len(points) * head.grid.voxel_ml * 1000
            for _ in range(3 if abs(n - 7.5) < 5 else 0):  # A molar has no long axis to find.
                rootward = measure(points, volume_mm3, rootward, along, 1).axis
            shape = measure(points, volume_mm3, rootward, along, 1)
            self.crowns[n], self.axes[n], self.shapes[n] = shape.crown_mm, shape.axis, shape.measures_mm
        solid = np.isin(head.array[::2, ::2, ::2], [SKULL if jaw is Jaw.UPPER else MANDIBLE, *numbers], kind="table")
        coarse = head.crop((slice(None, None, 2),) * 3)
        self.depth = Field.depth_of(coarse.with_array(solid))

    def onto(self, crowns):
        """The turn and shift that lay this row's crowns, but for the wisdom teeth, over `crowns`."""
        shared = 1 + np.flatnonzero(np.isfinite(self.crowns[1:-1, 0]))
        here, there = self.crowns[shared], crowns[shared]
        turn = Rotation.align_vectors(there - there.mean(0), here - here.mean(0))[0].as_matrix()
        return turn, there.mean(0) - turn @ here.mean(0)


def symmetric(points):
    return (points + points[::-1] * MIRROR) / 2


def by_place(values):
    """`(heads, 16, ...)` as `(2 * heads, 8, ...)`, from the midline back."""
    return np.concatenate([values[:, 8:], values[:, 7::-1]])


def average_of(rows):
    crowns = np.nanmean([row.crowns for row in rows], axis=0)
    crowns = symmetric(crowns - [crowns[1:-1, 0].mean(), 0, 0])
    for _ in range(3):
        motions = [row.onto(crowns) for row in rows]
        laid = [
            (row.crowns @ turn.T + shift, row.axes @ turn.T) for row, (turn, shift) in zip(rows, motions, strict=True)
        ]
        crowns, axes = map(symmetric, np.nanmean(laid, axis=0))
    for last, step in ((0, 1), (15, -1)):  # Wisdom teeth lie anyhow, so theirs is the place of an erupted one.
        crowns[last] = crowns[last + step] + 10 * unit(crowns[last + step] - crowns[last + 2 * step])
        axes[last] = axes[last + step]
    logs = np.log([row.shapes for row in rows])
    usual = np.nanmedian(by_place(logs), axis=0)
    off = logs - np.r_[usual[::-1], usual]
    off = (off - np.nanmean(off, axis=(1, 2), keepdims=True))[:, 1:-1].reshape(-1, 7)
    grid = Grid.upright((50, 60, 66), 2.0, (-65, crowns[7, 1] - 22, crowns[7, 2] - 50))
    return {
        "crowns_mm": crowns,
        "axes": unit(axes),
        "widths_mm": widths(rows, np.exp(usual[:, 0])),
        "shapes_mm": np.exp(usual),
        "shape_covariance": np.cov(off[np.isfinite(off[:, 0])].T),
        "misfits": misfits(rows, motions, crowns, unit(axes), grid),
        "to_index": np.linalg.inv(grid.affine),
    }


def widths(rows, crown_widths):
    """The widths whose halves add up to the distances between neighbours, and that are like the crowns' own."""
    apart = np.linalg.norm(np.diff([row.crowns for row in rows], axis=1), axis=2)
    apart = np.nanmedian(np.concatenate([apart[:, 7:], apart[:, 7::-1]]), axis=0)
    halves = (np.eye(8) + np.eye(8, k=-1)) / 2
    halves[0, 0] = 1
    like = crown_widths * apart.sum() / (halves @ crown_widths).sum()
    return np.linalg.lstsq(np.r_[halves, 0.3 * np.eye(8)], np.r_[apart, 0.3 * like])[0]


def misfits(rows, motions, crowns, axes, grid):
    points, depths = points_of(grid), []
    for row, (turn, shift) in zip(rows, motions, strict=True):
        depth = row.depth(((points - shift) @ turn).astype(np.float32)).reshape(grid.shape)
        depths += [depth, depth[:, :, ::-1]]
    bone = np.mean(depths, axis=0) / np.sqrt(ndimage.gaussian_filter(np.var(depths, axis=0), 2) + LEAST_SPREAD_MM**2)
    along = np.linspace(0, 15, 200)
    line, down = (np.column_stack([np.interp(along, range(16), column) for column in v.T]) for v in (crowns, axes))
    sheet = np.concatenate([line + height * down for height in np.linspace(0, 7, 8)])
    teeth = KDTree(sheet).query(points)[0].reshape(grid.shape) / ROW_SPREAD_MM
    return np.clip(np.rint(np.array([bone, teeth]) / average.MISFIT_STEP), -127, 127).astype(np.int8)


def jaws_of(path):
    head = read_labels(path).volume.upright()
    cropped = head.crop(bounding_box(head.array > 10, np.rint(np.array([32, 45, 36]) / head.spacing_mm)))
    return Volume(cropped.array.copy(), cropped.affine)


def write(heads):
    rows = [[Row(head, jaw) for jaw in Jaw] for head in heads]
    jaws = zip(Jaw, map(average_of, zip(*rows, strict=True)), strict=True)
    np.savez_compressed(average.PATH, **{f"{jaw}_{name}": part for jaw, parts in jaws for name, part in parts.items()})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write(
        map(jaws_of, [*sorted(folder.glob("dentition-*.nii.gz")), folder / "atlas3.nii.gz", folder / "grafted.nii.gz"])
    )
