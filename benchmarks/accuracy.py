"""The validation figures of the model card.

    python benchmarks/accuracy.py DATA [--model MODEL] [--only cbct,views,pddca,openkbp,planes]

DATA holds `validation` and `openkbp`. None of the scans used here is trained on.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

import jawseg
from jawseg.anatomy import STANDARD
from jawseg.models.grey import measure_grey_scale
from jawseg.resample import resample_labels
from jawseg.scans import read_labels

MAXILLA, MANDIBLE, UPPER_TEETH, LOWER_TEETH, CANAL = STANDARD.values
UPPER, LOWER = (MAXILLA, UPPER_TEETH), (MANDIBLE, LOWER_TEETH, CANAL)
CONDYLES, NECK = 4, 5
VARIANTS = {plane: {"planes": (plane,)} for plane in ("axial", "coronal", "sagittal")} | {
    fusion: {"fusion": fusion} for fusion in ("mean", "vote", "union")
}


def dice(found, reference, values):
    a, b = np.isin(found, values), np.isin(reference, values)
    return 2 * np.count_nonzero(a & b) / max(np.count_nonzero(a) + np.count_nonzero(b), 1)


def read_on(path, labels):
    return resample_labels(read_labels(path).volume, labels.grid).array


def cbct_scores(data, labels):
    """Agreement with another model's labels, where those hold."""
    regions = read_on(data / "validation/cbct/regions.nii.gz", labels)
    reference = read_on(data / "validation/cbct/reference.nii.gz", labels)
    found, reference, regions = (array[regions > 0] for array in (labels.array, reference, regions))
    swapped = (np.isin(found, LOWER) & (reference == UPPER_TEETH)) | (
        np.isin(found, UPPER) & (reference == LOWER_TEETH)
    )
    return {
        "lower jaw": dice(found, reference, LOWER),
        "upper jaw": dice(found, reference, UPPER),
        "lower teeth": dice(found, reference, LOWER_TEETH),
        "upper teeth": dice(found, reference, UPPER_TEETH),
        "condyles": dice(found[regions == CONDYLES], reference[regions == CONDYLES], LOWER),
        "teeth in the wrong jaw": swapped.sum() / (reference >= UPPER_TEETH).sum(),
        "ml in the neck": np.count_nonzero(found[regions == NECK]) * labels.grid.voxel_ml,
    }


def cube(grid, centre, edge_mm):
    half = edge_mm / 2 / grid.spacing_mm
    return tuple(slice(max(round(at - reach), 0), round(at + reach)) for at, reach in zip(centre, half, strict=True))


def narrow_view_scores(scan, labels, model, edge_mm, *, molars=False):
    """A cube around the teeth, or the molars of one side, against the result on the whole scan."""
    teeth = np.argwhere(np.isin(labels.array, (UPPER_TEETH, LOWER_TEETH)))
    left = labels.grid.to_mm(teeth)[:, 0]
    box = cube(labels.grid, teeth[left > np.percentile(left, 80) if molars else slice(None)].mean(0), edge_mm)
    found = jawseg.segment(scan.crop(box), model).labels.array
    return {"lower jaw": dice(found, labels.array[box], LOWER), "upper jaw": dice(found, labels.array[box], UPPER)}


def resection_scores(scan, labels, model):
    """Two centimetres of the left body, with its teeth, replaced by soft tissue."""
    jaw = np.isin(labels.array, LOWER)
    near = np.argwhere(ndimage.maximum_filter(jaw, 7))
    points = labels.grid.to_mm(near)
    behind, left = points[:, 1] - points[:, 1].min(), points[:, 0] > np.median(points[:, 0])
    gap, middle = np.zeros((2, *jaw.shape), bool)
    gap[tuple(near[left & (np.abs(behind - 35) < 10)].T)] = True
    middle[tuple(near[left & (np.abs(behind - 35) < 8)].T)] = True
    gap &= ~np.isin(labels.array, UPPER)
    scale, array = measure_grey_scale(scan), scan.array.copy()
    array[gap] = np.random.default_rng(0).normal(scale.soft, 0.03 * (scale.soft - scale.air), gap.sum())
    found = np.isin(jawseg.segment(scan.with_array(array), model).labels.array, LOWER)
    sizes_ml = np.bincount(ndimage.label(found)[0].ravel())[1:] * labels.grid.voxel_ml
    return {
        "pieces above 1 ml": np.count_nonzero(sizes_ml > 1),
        "ml in the gap": np.count_nonzero(found & middle & gap) * labels.grid.voxel_ml,
        "Dice of the rest": dice(found[~gap], jaw[~gap], True),
    }


def pddca_scores(data, model):
    labels = jawseg.segment(data / "validation/pddca/ct.nii.gz", model).labels
    return {
        "mandible": dice(
            np.isin(labels.array, (MANDIBLE, CANAL)),
            read_on(data / "validation/pddca/mandible.nii.gz", labels) > 0,
            True,
        )
    }


def openkbp_scores(data, model):
    scores = []
    for case in jawseg.open_dataset(data / "openkbp", subset="test", check=False).cases:
        image, reference = case.load()
        try:
            scores.append(
                dice(np.isin(jawseg.segment(image, model).labels.array, (MANDIBLE, CANAL)), reference.array > 0, True)
            )
        except jawseg.NoJawError:
            scores.append(0.0)
    return {"cases": len(scores), "mean": np.mean(scores), "SD": np.std(scores, ddof=1), "lowest": min(scores)}


def show(title, scores):
    print(f"{title}: " + ", ".join(f"{name} {value:.4g}" for name, value in scores.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="unet")
    parser.add_argument("--only", default="cbct,views,pddca,openkbp", help="also planes, or openkbp-planes")
    args = parser.parse_args()
    data, model, wanted = args.data, jawseg.load_model(args.model), args.only.split(",")
    scan = jawseg.read_scan(data / "validation/cbct/dicom").volume
    if "cbct" in wanted or "views" in wanted:
        labels = jawseg.segment(scan, model).labels
        show("CBCT", cbct_scores(data, labels))
    if "views" in wanted:
        show("8 cm view", narrow_view_scores(scan, labels, model, 80))
        show("5 cm view", narrow_view_scores(scan, labels, model, 50))
        show("5 cm view of molars", narrow_view_scores(scan, labels, model, 50, molars=True))
        show("Resection", resection_scores(scan, labels, model))
    if "pddca" in wanted:
        show("PDDCA", pddca_scores(data, model))
    if "openkbp" in wanted:
        show("OpenKBP", openkbp_scores(data, model))
    for name, settings in VARIANTS.items():
        if "planes" in wanted:
            show(f"CBCT, {name}", cbct_scores(data, jawseg.segment(scan, model.with_settings(**settings)).labels))
        if "openkbp-planes" in wanted:
            show(f"OpenKBP, {name}", openkbp_scores(data, model.with_settings(**settings)))


if __name__ == "__main__":
    main()
