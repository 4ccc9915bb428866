"""Measure the first step on scans that nothing was trained on.

    python benchmarks/first_step.py DATA [--fields 6] [--model unet] [--only orientation|jawless]

Round fields of several sizes are cut at random places along the jaws of the validation scans, and stored rightly,
tilted, or with wrong axes. OpenKBP's test cases are taken whole. Then scans without jaws are cut from the same scans.
"""

import argparse
import copy
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import jawseg
from jawseg.anatomy import Jaw, Role
from jawseg.models.compass import POSES, UPRIGHT, Pose, sight_jaw
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.pipeline.cleanup import SURE
from jawseg.pipeline.first_step import first_step
from jawseg.pipeline.locating import MIN_SURE_JAW_ML, volume_ml
from jawseg.pipeline.orientation import SURE_JAW_ML, orient
from jawseg.resample import resample
from jawseg.scans import Scan, read_labels, read_scan
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume, where

#: Across and high.
FIELDS_MM = ((40, 40), (50, 50), (80, 50), (100, 90))
VOXEL_MM = 0.75
RUNTIME = Runtime("cpu", Pool(1))
UPSIDE_DOWN, BACK_TO_FRONT = Pose("I", "P"), Pose("S", "A")


@dataclass(frozen=True)
class Head:
    scan: Volume
    #: Points of the teeth or of the mandible's body.
    points_mm: np.ndarray


def dental_head(scan: Path, points: Path) -> Head:
    volume = read_scan(scan).volume
    finer = resample(volume, volume.grid.upright_cover(VOXEL_MM))
    return Head(finer, np.array(list(json.loads(points.read_bytes())["teeth"].values())))


def contoured_head(scan: Path, contour: Path) -> Head:
    mandible = read_labels(contour).volume
    return Head(read_scan(scan).volume.upright(), mandible.grid.to_mm(where(mandible.array)))


def front_of(head: Head) -> Head:
    """With the points moved to about where the teeth meet."""
    front = head.points_mm[:, 1] < head.points_mm[:, 1].min() + 50
    return copy.replace(head, points_mm=np.add(head.points_mm[front], (0, 0, 15)))


def tilted(grid: Grid, degrees: float, rng: np.random.Generator) -> Grid:
    axis, centre_mm = rng.normal(0, (2, 1, 1)), grid.corners_mm.mean(axis=0)
    move = np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(axis / np.linalg.norm(axis) * degrees, degrees=True).as_matrix()
    move[:3, 3] = centre_mm - move[:3, :3] @ centre_mm
    return Grid(grid.shape, move @ grid.affine)


def field(head: Head, size_mm: tuple[int, int] | None, degrees: float, rng: np.random.Generator) -> Volume:
    """What a scanner would have stored of the head, tilted by `degrees`. Without a size, it sees the whole head."""
    air = Image.of(head.scan).scale.air
    if size_mm is None:
        grid = Grid.upright((110, 110, 110), 2, head.points_mm.mean(axis=0) - 110)
        return Volume(resample(head.scan, tilted(grid, degrees, rng), fill=air).array, grid.affine)
    across_mm, high_mm = size_mm
    # A wider field is set more nearly on the middle of the arch.
    inwards = min(across_mm / 100, 1) ** 2
    centre_mm = (1 - inwards) * rng.choice(head.points_mm) + inwards * head.points_mm.mean(axis=0)
    extent_mm = np.array([across_mm, across_mm, high_mm])
    origin_mm = centre_mm + rng.uniform(-1, 1, 3) * (5, 5, 10) - extent_mm / 2
    grid = Grid.upright(np.rint(extent_mm[::-1] / VOXEL_MM), VOXEL_MM, origin_mm)
    turned = tilted(grid, degrees, rng)
    values = resample(head.scan.crop(head.scan.grid.box_around(turned)), turned, fill=air).array
    y, x = np.ix_(*(np.linspace(-1, 1, n) for n in grid.shape[1:]))
    return Volume(np.where(np.hypot(y, x) <= 1, values, air), grid.affine)


def turned_over(volume: Volume, pose: Pose) -> Scan:
    """With the voxels reordered as for setting `pose` upright, under the same header."""
    return Scan(volume.with_array(pose.set_upright(volume.array)))


def outcome(scan: Scan) -> str:
    try:
        oriented = orient(scan, RUNTIME)
    except jawseg.JawsegError:
        return "refused"
    if oriented.findings or not oriented.is_checked:
        return "flagged"
    return "passed" if oriented.scan.volume is scan.volume else "restacked"


def orientation_table(groups: list[tuple[str, list[Head], tuple[int, int] | None]], count: int) -> None:
    others = [pose for pose in POSES if pose not in (UPRIGHT, UPSIDE_DOWN, BACK_TO_FRONT)]
    columns = ("Right", "Tilted 30 to 40°", "Upside down", "Back to front", "Other axes", "Open, reversed")
    print("| Field |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for number, (name, heads, size_mm) in enumerate(groups):
        outcomes = defaultdict(Counter)
        for index in range(count):
            rng, head = np.random.default_rng([1, number, index]), heads[index % len(heads)]
            level = field(head, size_mm, rng.uniform(0, 10), rng)
            scans = (
                Scan(level),
                Scan(field(head, size_mm, rng.uniform(30, 40), rng)),
                turned_over(level, UPSIDE_DOWN),
                turned_over(level, BACK_TO_FRONT),
                turned_over(level, others[rng.integers(len(others))]),
                copy.replace(turned_over(level, UPSIDE_DOWN), open_stacking=True),
            )
            for column, scan in zip(columns, scans, strict=True):
                outcomes[column][outcome(scan)] += 1
        cells = (", ".join(f"{n} {what}" for what, n in outcomes[column].most_common()) for column in columns)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def jawless_parts(head: Head) -> Iterator[tuple[str, Volume]]:
    """`head` has the points of its whole mandible."""
    (_, _, low_mm), (_, back_mm, high_mm) = head.points_mm.min(axis=0), head.points_mm.max(axis=0)
    below, behind, _ = head.scan.grid.to_index((0, back_mm + 25, low_mm - 12)).astype(int)
    above = int(head.scan.grid.to_index((0, 0, max(high_mm + 20, low_mm + 115)))[0])
    parts = {
        "Neck and chest": np.s_[: max(below, 0), :, :],
        "Spine and occiput": np.s_[:, behind:, :],
        "Vault and orbits": np.s_[above:, :, :],
    }
    for name, box in parts.items():
        if np.count_nonzero(head.scan.array[box] > -500) * head.scan.grid.voxel_ml > 100:
            yield name, head.scan.crop(box)


def jawless_table(scans: list[tuple[str, Volume]], model: jawseg.Model) -> None:
    skull = model.structures.channels(model.structures.select(Role.BONE, jaw=Jaw.UPPER))
    channels = [channel for channel in range(len(model.structures)) if channel not in skull]
    rows = defaultdict(list)
    for name, volume in scans:
        image, is_refused = Image.of(volume), False
        try:
            first_step(Scan(volume), model, RUNTIME)
        except jawseg.NoJawError:
            is_refused = True
        except jawseg.JawsegError:
            pass
        sure_ml = volume_ml(model.stages[0](image, None, RUNTIME), channels, SURE)
        rows[name].append((is_refused, sight_jaw(image, RUNTIME).sure_ml, sure_ml))
    print(
        f"| Scan | Refused | Compass, most ml (limit {SURE_JAW_ML:g}) | Locator, most ml (limit {MIN_SURE_JAW_ML:g}) |"
    )
    print("|---|---|---|---|")
    for name, row in rows.items():
        refused, compass_ml, locator_ml = np.transpose(row)
        print(f"| {name} | {refused.sum():.0f} of {len(row)} | {compass_ml.max():.1f} | {locator_ml.max():.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fields", type=int, default=6, help="of each size")
    parser.add_argument("--model", default="unet")
    parser.add_argument("--only", choices=("orientation", "jawless"))
    args = parser.parse_args()
    validation, openkbp = args.data / "validation", args.data / "openkbp"
    pddca = contoured_head(validation / "pddca/ct.nii.gz", validation / "pddca/mandible.nii.gz")
    contours = sorted((openkbp / "labelsTs").iterdir())[: args.fields]
    tests = [contoured_head(openkbp / "imagesTs" / path.name.replace(".nii", "_0000.nii"), path) for path in contours]
    if args.only != "jawless":
        heads = [
            dental_head(validation / "cbct/dicom", validation / "cbct/points.json"),
            dental_head(validation / "dental/scan.nii.gz", validation / "dental/points.json"),
            front_of(pddca),
        ]
        groups = [(f"{size[0]} x {size[1]} mm", heads, size) for size in FIELDS_MM]
        orientation_table([*groups, ("Whole heads", heads + tests, None)], args.fields)
    if args.only != "orientation":
        scans = [part for head in (pddca, *tests) for part in jawless_parts(head)]
        scans.append(("Brain CT, tilted gantry", read_scan(args.data / "dicom/ge-tilt").volume))
        jawless_table(scans, jawseg.load_model(args.model))


if __name__ == "__main__":
    main()
