"""Make the simulator's drawn heads from the BodyParts3D atlas and the jaws of a real CBCT.

    python recipes/anatomy.py DATA OUT

The atlas has solid bones and no air, so sinuses and an airway are carved here. The third head is the atlas, warped
to the real jaws and with them set into it. The fourth is the demo's synthetic head.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from jawseg.outputs.label_files import write_nifti_labels
from jawseg.resample import resample, resample_labels
from jawseg.scans import read_labels
from jawseg.training.simulation.fields import Field, distance, noise, points_of, step
from jawseg.training.simulation.synthetic import SYNTHETIC_LABELS, synthetic_labels
from jawseg.volume import Volume, bounding_box

#: Teeth by their FDI numbers.
TEETH = {f"{'upper' if q < 3 else 'lower'}_tooth_{q}{n}": 10 * q + n for q in range(1, 5) for n in range(1, 9)}
SKULL, MANDIBLE, OTHER_BONE, SOFT, AIR = 1, 2, 5, 6, 7
NAMES = {"maxilla": SKULL, "mandible": MANDIBLE, "other_bone": OTHER_BONE, "soft_tissue": SOFT, "air": AIR} | TEETH
KINDS = ("central", "lateral", "canine", "first.*premolar", "second.*premolar", "first.*_molar", "second.*_molar")


def atlas_value(name):
    if name.endswith("tooth"):
        quadrant = ("right_upper", "left_upper", "left_lower", "right_lower").index("_".join(name.split("_")[:2]))
        return 10 * quadrant + 11 + next(n for n, kind in enumerate(KINDS) if re.search(kind, name))
    if re.search("vertebra|atlas|axis|hyoid", name):
        return OTHER_BONE
    return SOFT if re.search("soft|gingiva|tongue|cartilage", name) else MANDIBLE if name == "mandible" else SKULL


def read(data, name):
    names = json.loads((data / "anatomy" / f"{name}.json").read_text())
    volume = read_labels(data / "anatomy" / f"{name}.nii.gz").volume
    return resample_labels(volume, volume.grid.upright_cover(0.5)), names


def depth(mask):
    """Millimetres below the surface, at 0.5 mm."""
    return ndimage.distance_transform_edt(mask, 0.5).astype(np.float32)


def closed(mask, radius_mm):
    return depth(depth(~mask) <= radius_mm) > radius_mm


def atlas(data, name, rng):
    parts, names = read(data, name)
    table = np.zeros(256, np.uint8)
    table[list(names.values())] = [atlas_value(part) for part in names]
    head = parts.with_array(table[parts.array])

    def around(pattern, margin=14):
        """The box of these parts, their mask, the points in it, and a view of the head to change."""
        mask = np.isin(parts.array, [value for part, value in names.items() if re.search(pattern, part)], kind="table")
        box = bounding_box(mask, margin)
        return mask[box], points_of(parts.grid.crop(box)), head.array[box]

    def centre(pattern):
        mask, points, _ = around(pattern, 0)
        return points[mask.ravel()].mean(0)

    def carve(view, where):
        view[ndimage.gaussian_filter(where.reshape(view.shape).astype(np.float32), 1) > 0.5] = AIR

    mask, _, view = around("^mandible")
    view[closed(mask, 2) & (view < 10)] = MANDIBLE  # The canals and the gaps around the roots.
    middle, molars = centre("vomer"), centre("upper_first_secondary_molar")
    for side in ("left", "right"):
        mask, points, view = around(f"{side}_(maxilla|palatine|zygomatic)", 24)
        mask = closed(mask, 9) & (np.abs(points[:, 0] - middle[0]) > 11).reshape(mask.shape) & (view < 10)
        sinus = (depth(mask).ravel() > 1.1) & (points[:, 2] > molars[2] + 9) & (depth(view < 10).ravel() > 1)
        sinus = depth(depth(sinus.reshape(mask.shape)) < 3) < 3.2
        view[depth(~sinus) < 1.2] = SKULL
        carve(view, sinus)
    mask, points, view = around("ethmoid")
    carve(view, (depth(mask).ravel() > 0.9) & (np.abs(noise(points, 12, rng)) > 0.17))
    mask, points, view = around("sphenoid")
    carve(view, (depth(mask).ravel() > 1.2) & (np.abs(np.abs(points[:, 0] - middle[0]) - 8) < 7.4))
    mask, points, view = around("frontal")
    carve(view, (depth(mask).ravel() > 1.6) & (distance(points, centre("nasal_bone") + [0, 8, 25], (1.3, 1, 1)) < 19))
    mask, points, view = around("vomer|concha|ethmoid|nasal_bone")
    nose = (np.abs(np.abs(points[:, 0] - middle[0]) - 7) < 5) & (distance(points, middle, (9, 1.9, 1)) < 24)
    carve(view, nose & (depth(view != SKULL).ravel() > 1.3))
    hyoid, axis = centre("hyoid"), centre("^axis|C2")
    mask, points, view = around("vertebra|vomer|hyoid")
    front = np.interp(points[:, 2], [hyoid[2] - 50, hyoid[2], axis[2], middle[2]], [0, -2, -2, -5]) + hyoid[1] + 14
    pharynx = np.hypot((points[:, 0] - middle[0]) / 12, (points[:, 1] - front) / 6) + 0.2 * noise(points, 20, rng) < 1
    carve(view, pharynx & (points[:, 2] < middle[2] + 3) & (depth(np.isin(view, (0, SOFT, AIR))).ravel() > 2.5))
    mask, points, view = around("upper.*tooth")
    under_palate = distance(points, molars + [0, 0, 3], (2, 3, 1)) < 7
    carve(view, under_palate & (depth(np.isin(view, (0, SOFT))).ravel() > 3))
    return head


def with_real_jaws(head, data):
    parts, names = read(data, "dz-cbct")
    table = np.zeros(256, np.uint8)
    for name, value in names.items():
        tooth = re.search(r"fdi1?(\d\d)$", name)
        table[value] = int(tooth[1]) if tooth else SKULL if "upper_jaw" in name else AIR if "sinus" in name else 0
        table[value] = MANDIBLE if re.search("lower_jaw|canal", name) else table[value]
    real = parts.with_array(table[parts.array])
    shared = sorted(set(TEETH.values()) & set(np.unique(real.array)) & set(np.unique(head.array)))
    here, there = (v.grid.to_mm(ndimage.center_of_mass(v.array > 0, v.array, shared)) for v in (real, head))
    shift = (there - here).mean(0)
    real = Volume(real.array, real.affine + np.pad(shift[:, None], ((0, 1), (3, 0))))
    warp = RBFInterpolator(
        here + shift, there - here - shift, kernel="gaussian", epsilon=1 / 45, smoothing=0.3, degree=0
    )
    box = head.grid.box_around(real.grid.grown(80))
    grid = head.grid.crop(box)
    lattice, points = grid.coarsened(8), points_of(grid)
    fade = step(75 - distance(points_of(lattice), there.mean(0)), 40)[:, None]
    moves = (warp(points_of(lattice)) * fade).T.reshape(3, *lattice.shape)
    points_moved = points + np.column_stack([resample(Volume(m, lattice.affine), grid).array.ravel() for m in moves])
    warped = Field(head).nearest(points_moved).reshape(grid.shape)
    inner = resample_labels(real, grid).array
    # The real bone takes over near its teeth; further off its scan ends, and the atlas goes on.
    teeth = Field.depth_of(Volume(inner > 10, grid.affine))(points).reshape(grid.shape)
    share = step(teeth + 4.5, 4.5)
    out = np.where(np.isin(warped, (SKULL, MANDIBLE)) | (warped > 10), SOFT, warped)
    for bone, quadrants in ((SKULL, (1, 2)), (MANDIBLE, (3, 4))):
        own = Field.depth_of(Volume((warped == bone) | np.isin(warped // 10, quadrants), grid.affine))(points)
        given = Field.depth_of(Volume((inner == bone) | np.isin(inner // 10, quadrants), grid.affine))(points)
        own, given = own.reshape(grid.shape), given.reshape(grid.shape)
        blend = ndimage.gaussian_filter(own + (given - own) * np.maximum(share, (given > own) * (bone == MANDIBLE)), 1)
        out[(blend > 0) & (ndimage.minimum_filter(warped < 10, 3) | (given > 0) | (share == 0))] = bone
    head.array[box] = np.where(inner > 10, inner, out)
    return head


def main(data, out):
    out.mkdir(parents=True, exist_ok=True)
    for release in (3, 4):
        head = atlas(data, f"bodyparts3d-{release}", np.random.default_rng(release))
        write_nifti_labels(out / f"atlas{release}.nii.gz", head, NAMES)
    write_nifti_labels(out / "grafted.nii.gz", with_real_jaws(head, data), NAMES)
    write_nifti_labels(out / "synthetic.nii.gz", synthetic_labels(0.5), SYNTHETIC_LABELS)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
