"""One series as a volume."""

import hashlib
import itertools
from collections import defaultdict
from contextlib import closing

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.dicom.gaps import check_gaps
from jawseg.scans.dicom.intensity import GreyVolume, grey_values
from jawseg.scans.dicom.pixels import cut_short, decode_all, encoded_frames
from jawseg.scans.dicom.series import Series
from jawseg.scans.dicom.values import number, text
from jawseg.scans.limits import check_scale, check_voxels
from jawseg.scans.scan import Frame, Scan
from jawseg.volume import Volume

#: A slice may lie this far from a regular grid, as rounded positions do: whichever is less.
POSITION_TOLERANCE_MM, POSITION_TOLERANCE_VOXELS = 0.11, 0.25
#: No anatomy that fills this share of half a slice is gone from it in the next, and back soon after.
WELL_FILLED_SHARE = 0.25


def check_series(series: Series, subject: object) -> list[str]:
    """What the headers alone show: an error, or the corrections to report."""
    name = f"series {series.number} ({subject})"
    check_voxels(series.shape, "S" + name[1:])
    gaps = check_gaps([place[0] for place in series.places], series.steps_mm, name)
    check_scale(series.grid, "S" + name[1:])
    return [*series.corrections, *gaps]


def read_series(series: Series, threads: int | None) -> Scan:
    """The volume of a series that has passed `check_series`."""
    array, frames, corrections = _read_voxels(series, threads)
    headers = tuple({id(frame.header): frame.header for frame in frames}.values())
    if any(text(header, "LossyImageCompression") == "01" for header in headers):
        corrections.append("The images have been through lossy compression.")
    grid, is_open = series.grid, all(frame.open_stacking for frame in frames)
    if grid.affine[:3, 0] @ frames[0].normal < 0:
        array, frames = array[::-1].copy(), frames[::-1]
    positions = np.array([frame.position_mm for frame in frames])
    offsets = grid.to_index(positions) - np.outer(range(len(frames)), (1, 0, 0))
    astray = np.abs(offsets).max(axis=0) > np.minimum(
        POSITION_TOLERANCE_MM / grid.spacing_mm, POSITION_TOLERANCE_VOXELS
    )
    volume, low, high = Volume(array, grid.affine), series.steps_mm.min(), series.steps_mm.max()
    if not astray.any():
        return Scan(volume, tuple(corrections), headers=headers, frames=frames, open_stacking=is_open)

    from jawseg.scans.rectify import rectify

    volume = rectify(volume, positions)
    if astray[1:].any():
        travel = positions[-1] - positions[0]
        tilt = np.degrees(np.arccos(min(travel @ frames[0].normal / np.linalg.norm(travel), 1)))
        corrections.append(f"Moved each slice to its own position, for a gantry tilt of {tilt:.1f} degrees.")
    if astray[0]:
        corrections.append(
            f"Resampled slices that were {low:.3g} to {high:.3g} mm apart to {volume.spacing_mm[0]:.3g} mm."
        )
    return Scan(
        volume, tuple(corrections), True, float(high) if astray[0] else None, headers, frames, open_stacking=is_open
    )


def _read_voxels(series: Series, threads: int | None) -> tuple[np.ndarray, tuple[Frame, ...], list[str]]:
    """The voxels, the frame read for each slice, and the corrections. A damaged file is spared by an intact copy."""
    slots = {(id(frame.header), frame.index): (k, frame) for k, place in enumerate(series.places) for frame in place}
    files = sorted(series.files, key=lambda file: number(file.header, "AcquisitionNumber"))
    order = [key for file in files for index in range(file.shape[0]) if (key := (id(file.header), index)) in slots]
    voxels, frames = GreyVolume(series.shape), dict[int, Frame]()
    filled = np.empty(len(series.places))
    untried = [len(place) for place in series.places]
    versions: dict[int, set[bytes]] = defaultdict(set)
    encoded = (one for file in files for one in encoded_frames(file) if (id(file.header), one.index) in slots)
    with closing(encoded), closing(decode_all(encoded, threads)) as decoded:
        for (k, frame), stored in zip(map(slots.__getitem__, order), decoded, strict=True):
            untried[k] -= 1
            if isinstance(stored, JawsegError):
                if not untried[k] and k not in frames:
                    raise stored
                continue
            if k not in frames:
                voxels.put(k, frame, stored)
                frames[k], filled[k] = frame, _filled_share(stored)
            if len(series.places[k]) > 1:
                versions[k].add(hashlib.sha256(grey_values(frame, stored).tobytes()).digest())
    if (blank := _blank_slice(filled)) is not None:
        raise cut_short(next(file.path for file in files if file.header is frames[blank].header))
    array, corrections = voxels.finish()
    return array, tuple(frames[k] for k in range(len(array))), corrections + _repeats(series, versions)


def _filled_share(stored: np.ndarray) -> float:
    """The share of the pixels in the second half of a slice that are not stored as zero."""
    half = stored[len(stored) // 2 :]
    return np.count_nonzero(half) / half.size


def _blank_slice(filled: np.ndarray) -> int | None:
    """A slice that ends in zeros between two that are well filled, as an interrupted copy leaves it."""
    for below, above in itertools.pairwise(np.flatnonzero(filled).tolist()):
        if above - below > 1 and min(filled[below], filled[above]) > WELL_FILLED_SHARE:
            return below + 1
    return None


def _repeats(series: Series, versions: dict[int, set[bytes]]) -> list[str]:
    differing = sum(len(images) > 1 for images in versions.values())
    if differing >= len(series.places) / 2:
        raise JawsegError(
            f"Series {series.number} ({series.files[0].path.parent}) has different images at the same positions, and "
            "nothing in their headers tells the scans apart. Give a folder that holds only one of them.",
            code="ambiguous_scan",
        )
    corrections = []
    if differing:
        corrections.append(f"At {differing} positions there were different images: used the one acquired first.")
    if len(versions) > differing:
        corrections.append(f"Left out duplicates of {len(versions) - differing} slices.")
    return corrections
