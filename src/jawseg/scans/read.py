"""Any scan that jawseg accepts, as a `Scan`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from jawseg.errors import JawsegError
from jawseg.scans import voxel_values
from jawseg.scans.axes import checked_axes
from jawseg.scans.formats import read_volume_file, voxels
from jawseg.scans.formats.nifti import from_nibabel
from jawseg.scans.limits import check_scale
from jawseg.scans.locate import locate
from jawseg.scans.paths import as_path, reading
from jawseg.scans.scan import Scan
from jawseg.volume import Volume


def read_scan(source: Any, *, series: int | None = None, axes: str | None = None, threads: int | None = None) -> Scan:
    """A scan on a regular orthogonal grid, with finite int16 or float32 voxels.

    Args:
        source: A path (a DICOM folder, disc, zip or slice, or a NIfTI, NRRD, MetaImage or GIPL file), a SimpleITK or
            nibabel image, a `Volume` or a `Scan`.
        series: A number that `jawseg info` lists. Without one the best suited series is read.
        axes: For a header that is wrong or states no sides: the sides of the patient towards which the columns, rows
            and slices truly count up. "LPI" is an ordinary axial scan whose first slice is the top one.
        threads: How many decode compressed DICOM; by default one for each core.
    """
    axes = None if axes is None else checked_axes(axes)
    scan = _read(source, series, axes, threads)
    return scan if axes is None or axes == scan.axes else scan.with_axes(axes)


def _read(source: Any, series: int | None, axes: str | None, threads: int | None) -> Scan:
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, Scan) and series in (None, source.series):
            return source
        _check_no_series(series, "an image in memory")
        return _regular(_from_memory(source), "The image", axes)
    with reading(source), locate(as_path(source), axes) as found:
        if not isinstance(found, Path):
            return found.read(series, threads)
        _check_no_series(series, found)
        return _regular(read_volume_file(found), found, axes)


def _check_no_series(series: int | None, subject: object) -> None:
    if series is not None:
        raise JawsegError(
            f"A series can be chosen only among DICOM files, and the scan is {subject}.", code="no_such_series"
        )


def _from_memory(image: Any) -> voxels.VolumeFile:
    if isinstance(image, Volume):
        return voxels.VolumeFile(image)
    if hasattr(image, "dataobj"):
        return from_nibabel(image)
    if hasattr(image, "GetDirection"):
        is_mri = image.HasMetaDataKey("0008|0060") and image.GetMetaData("0008|0060").strip() == "MR"
        return voxels.VolumeFile(Volume.from_sitk(image), is_mri=is_mri)
    raise JawsegError(
        f"Expected a path, a SimpleITK or nibabel image or a Volume, got {type(image).__name__}.", code="not_a_scan"
    )


def _regular(file: voxels.VolumeFile, subject: object, axes: str | None) -> Scan:
    volume = file.volume
    if axes is None:
        file.check_oriented(subject)
    if file.is_mri:
        raise JawsegError(f"{subject} is an MRI, and jawseg needs a CT or CBCT.", code="not_ct")
    if min(volume.array.shape) < 2:
        raise JawsegError(f"{subject} has a single slice, not a 3D volume.", code="not_a_volume")
    voxels.check_grey(volume.array.dtype)
    check_scale(volume.grid, subject)
    array, corrections = voxel_values.made_finite(voxel_values.rescaled(volume.array), subject)
    scan = Scan(volume.with_array(array), (*file.corrections, *corrections))
    if volume.grid.is_orthogonal:
        return replace(scan, nifti_header=file.nifti_header)

    from jawseg.scans.rectify import rectify, slice_positions_mm, slices_first

    volume = slices_first(scan.volume)
    note = "The file's axes are sheared, as by a gantry tilt: resampled it to axes at right angles."
    volume = rectify(volume, slice_positions_mm(volume.grid)).aligned_with(file.volume.grid)
    return Scan(volume, (*scan.corrections, note), rectified=True)
