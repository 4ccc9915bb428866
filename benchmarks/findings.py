"""Degrade the validation scans, and show whether bad results are flagged and good ones are not.

    python benchmarks/findings.py DATA [--model unet] [--scans cbct,pddca] [--only NAME,NAME]

DATA holds the folder `validation`. The lower jaw is scored against the reference. A result is bad if it is clearly
worse than that of the untouched scan, and flagged if it is refused or has a kind of finding which that one has not.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

import jawseg
from jawseg.anatomy import Jaw, Role
from jawseg.evaluation import score_masks
from jawseg.models.grey import GreyScale, measure_grey_scale
from jawseg.resample import resample, resample_labels
from jawseg.scans import read_labels
from jawseg.training.simulation.streaks import with_streaks
from jawseg.volume import Grid, Volume, bounding_box

#: The scan, its reference, the reference's values that are lower jaw, and where the reference holds.
CASES = {
    "cbct": ("cbct/dicom", "cbct/reference.nii.gz", {"mandible": 2, "lower_teeth": 4}, "cbct/regions.nii.gz"),
    "pddca": ("pddca/ct.nii.gz", "pddca/mandible.nii.gz", {"mandible": 1}, None),
}
#: A result is bad if Dice falls, or the 95th percentile of the surface distance grows, by this much.
WORSE_DICE, WORSE_DISTANCE_MM = 0.05, 2.0


def degradations(scan: Volume, jaw: np.ndarray) -> dict[str, Callable[[], Volume]]:
    """`scan` is upright, and `jaw` is the reference's mask on its grid."""
    grey, scale, spacing_mm = scan.array.astype(np.float32), measure_grey_scale(scan), scan.spacing_mm
    unit, (height, depth, width) = scale.soft - scale.air, bounding_box(jaw)
    per_cm = np.round(10 / spacing_mm).astype(int)

    def noisy(share: float) -> Volume:
        return scan.with_array(grey + share * unit * np.random.default_rng(0).standard_normal(grey.shape, np.float32))

    def coarse(*step_mm: float) -> Volume:
        return resample(scan, scan.grid.coarsened(np.maximum(np.divide(step_mm, spacing_mm), 1)))

    def round_field() -> Volume:
        y, x = np.ogrid[: grey.shape[1], : grey.shape[2]]
        from_chin_mm = np.hypot(
            (y - depth.start) * spacing_mm[1] - 30, (x - (width.start + width.stop) / 2) * spacing_mm[2]
        )
        return scan.with_array(np.where(from_chin_mm < 45, grey, np.float32(scale.air - unit)))

    def erased() -> Volume:
        out, band = grey.copy(), np.s_[: height.start + 4 * per_cm[0], :, width.start + 4 * per_cm[2] :]
        out[band][:, :, : 2 * per_cm[2]] = np.minimum(out[band][:, :, : 2 * per_cm[2]], scale.soft)
        return scan.with_array(out)

    def with_chin_rest() -> Volume:
        out = grey.copy()
        block = np.s_[max(height.start - per_cm[0], 0) : max(height.start - per_cm[0] // 2, 0), depth.start :, width]
        out[block][:, : 4 * per_cm[1]] = scale.soft + 1.1 * unit
        return scan.with_array(out)

    def with_bright_top() -> Volume:
        low = scan.with_array(grey).crop(np.s_[: height.stop + 2 * per_cm[0], :, :])
        ramp = np.clip(1 - np.arange(len(low.array))[::-1, None, None] * spacing_mm[0] / 15, 0, 1)
        return low.with_array(low.array + np.float32(0.5 * ramp) * np.clip(low.array - scale.air, 0, unit))

    def with_plate() -> Volume:
        outside = ndimage.distance_transform_edt(~jaw, spacing_mm) <= 2.5
        outside &= ~np.logical_or.accumulate(jaw[..., ::-1], 2)[..., ::-1]
        band = np.s_[height.start + per_cm[0] : height.start + 2 * per_cm[0], :, (width.start + width.stop) // 2 :]
        out = grey.copy()
        out[band][outside[band]] = scale.soft + 6 * unit
        return scan.with_array(out)

    return {
        "untouched": lambda: scan,
        "other grey scale": lambda: scan.with_array(1.7 * grey + 300),
        "light noise": lambda: noisy(0.04),
        "1 mm voxels": lambda: coarse(1, 1, 1),
        "forehead cut": lambda: scan.crop(np.s_[: height.stop + 2 * per_cm[0], :, :]),
        "chin cut": lambda: scan.crop(np.s_[height.start + 2 * per_cm[0] :, :, :]),
        "condyles cut": lambda: scan.crop(np.s_[: height.stop - 2 * per_cm[0], :, :]),
        "round field": round_field,
        "low-dose noise": lambda: noisy(0.15),
        "dry mandible": lambda: scan.with_array(np.where(ndimage.binary_dilation(jaw), grey, np.float32(scale.air))),
        "chin rest": with_chin_rest,
        "bright top": with_bright_top,
        "plate": with_plate,
        "6 mm slices": lambda: coarse(6, 0, 0),
        "heavy noise": lambda: noisy(1.0),
        "blur": lambda: scan.with_array(ndimage.gaussian_filter(grey, 3 / spacing_mm)),
        "movement": lambda: scan.with_array((grey + np.roll(grey, per_cm[2], axis=2)) / 2),
        "metal": lambda: with_metal(scan, jaw, scale),
        "bone erased": erased,
        "upside down": lambda: scan.with_array(grey[::-1].copy()),
    }


def with_metal(scan: Volume, jaw: np.ndarray, scale: GreyScale) -> Volume:
    """Ten balls of 8 mm in the front half of the jaw, with the streaks that they cause."""
    values, voxels = scale.normalise(scan.array), np.argwhere(jaw)
    voxels = voxels[voxels[:, 1] < np.median(voxels[:, 1])]
    for centre in np.random.default_rng(0).choice(voxels, 10):
        axes = np.ogrid[tuple(map(slice, values.shape))]
        offsets = (
            np.float32((at - middle) * step) for at, middle, step in zip(axes, centre, scan.spacing_mm, strict=True)
        )
        values[sum(offset**2 for offset in offsets) < 4**2] = 15
    values = with_streaks(values, float(scan.spacing_mm[1]), np.random.default_rng(0))
    return scan.with_array(scale.soft + values.clip(-1, 8) * (scale.soft - scale.air))


def mask_on(grid: Grid, labels: Volume, values: list[int] | None = None) -> np.ndarray:
    array = resample_labels(labels, grid).array
    return array > 0 if values is None else np.isin(array, values)


def run_case(folder: Path, case: str, model: jawseg.Model, only: list[str]) -> Counter[tuple[bool, bool]]:
    """Prints a row for each degradation, and counts them by whether they are bad and whether they are flagged."""
    scan_path, reference_path, parts, region_path = CASES[case]
    scan = jawseg.read_scan(folder / scan_path).volume.upright()
    jaw = mask_on(scan.grid, read_labels(folder / reference_path).volume, list(parts.values()))
    region = mask_on(scan.grid, read_labels(folder / region_path).volume) if region_path else None
    counts, baseline = Counter[tuple[bool, bool]](), None
    for name, degrade in degradations(scan, jaw).items():
        if baseline and only and name not in only:
            continue
        try:
            result = jawseg.segment(degrade(), model)
            solid = result.segmentation.structures.select(jaw=Jaw.LOWER)
            values = [member.value for member in solid if member.name in parts or member.role == Role.CANAL]
            found = mask_on(scan.grid, result.labels, values)
            codes = {finding.code for finding in result.findings}
        except jawseg.JawsegError:
            found, codes = np.zeros_like(jaw), {"refused"}
        scores = score_masks(found[::-1] if name == "upside down" else found, jaw, scan.grid, region=region)
        dice, distance_mm = scores.dice, scores.hausdorff95_mm
        baseline = baseline or (dice, distance_mm, codes)
        is_bad = dice <= baseline[0] - WORSE_DICE or distance_mm >= baseline[1] + WORSE_DISTANCE_MM
        is_flagged = bool(codes - baseline[2])
        counts[is_bad, is_flagged] += name != "untouched"
        cells = (case, name, f"{dice:.3f}", f"{distance_mm:.1f}", "bad" if is_bad else "good", ", ".join(sorted(codes)))
        print("|", " | ".join(cells), "|", flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="unet")
    parser.add_argument("--scans", type=lambda text: text.split(","), default=list(CASES))
    parser.add_argument("--only", type=lambda text: text.split(","), default=[])
    args = parser.parse_args()

    model = jawseg.load_model(args.model)
    print("| Scan | Change | Dice | HD95 mm | Result | Findings |\n|---|---|---|---|---|---|")
    counts = sum((run_case(args.data / "validation", case, model, args.only) for case in args.scans), Counter())
    print()
    for name, is_bad in (("Bad", True), ("Good", False)):
        print(f"{name} results flagged: {counts[is_bad, True]} of {counts[is_bad, True] + counts[is_bad, False]}")


if __name__ == "__main__":
    main()
