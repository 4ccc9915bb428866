"""NIfTI-1 and NIfTI-2 files, and nibabel images."""

import contextlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy import canonical_name
from jawseg.errors import JawsegError
from jawseg.scans import voxel_values
from jawseg.scans.formats import voxels
from jawseg.scans.limits import check_scale
from jawseg.volume import Volume

_COMMENT_EXTENSION = 6
_UNITS = {1: "meter", 3: "micron"}
_SPACE_UNIT_BITS = 0b111


def read_nifti(path: Path) -> voxels.VolumeFile:
    import nibabel
    from nibabel.spatialimages import HeaderDataError

    with voxels.open_maybe_gzipped(path) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        kinds = (nibabel.Nifti1Header, nibabel.Nifti2Header)
        if len(start) < kinds[0].sizeof_hdr:
            raise EOFError
        kind = next((kind for kind in kinds if kind.may_contain_header(start)), None)
        if kind is None:
            raise ValueError("it has no NIfTI header")
        stream.seek(0)
        try:
            # nibabel's checks would turn a missing spacing into 1 mm.
            header = kind.from_fileobj(stream, check=False)
            slope, intercept = header.get_slope_inter()
        except (HeaderDataError, nibabel.wrapstruct.WrapStructError) as error:
            raise ValueError(error) from error
        shape = voxels.spatial_shape(header.get_data_shape())
        affine, unoriented = _coded_affine(header)
        affine, corrections = _millimetre_affine(header, affine)
        check_scale(Volume.from_ras(np.broadcast_to(0, shape[::-1]), affine).grid, "It")
        stream.seek(max(header.get_data_offset(), header.single_vox_offset))
        array = voxels.read_voxels(stream, shape, header.get_data_dtype())
    if slope is not None and (slope, intercept) != (1, 0):
        array = voxel_values.rescaled(array, slope, intercept)
    volume = Volume.from_ras(array.T, affine)
    return voxels.VolumeFile(volume, corrections, _label_names(header), unoriented=unoriented, nifti_header=header)


def from_nibabel(image: Any) -> voxels.VolumeFile:
    shape = voxels.spatial_shape(image.shape)
    affine, corrections, unoriented, header = image.affine, tuple[str, ...](), "", None
    if hasattr(image.header, "get_sform"):
        coded, unoriented = _coded_affine(image.header)
        if affine is None or unoriented or np.allclose(affine, coded):
            affine, header = coded, image.header.copy()
        affine, corrections = _millimetre_affine(image.header, affine)
    elif affine is None or hasattr(image.header, "sizeof_hdr"):  # An Analyze image has a made-up affine.
        affine, unoriented = _bare_affine(image.header.get_zooms()), voxels.NO_ORIENTATION
    data = image.dataobj
    try:
        array = np.asarray(data.get_unscaled() if hasattr(data, "slope") else data)
    except (OSError, EOFError) as error:
        raise JawsegError(f"The image's file is cut short or damaged: {error}", code="damaged") from error
    voxels.check_grey(array.dtype)
    array = voxel_values.rescaled(array.reshape(shape[::-1]), getattr(data, "slope", 1), getattr(data, "inter", 0))
    return voxels.VolumeFile(Volume.from_ras(array, affine), corrections, unoriented=unoriented, nifti_header=header)


def qform_affine(header: Any) -> np.ndarray | None:
    """The qform in RAS millimetres, which is what ITK follows; None if it is unset or not valid."""
    qform = _qform(header)
    return None if qform is None else _millimetre_affine(header, qform)[0]


def _coded_affine(header: Any) -> tuple[np.ndarray, str]:
    """The sform, or without one the qform; and why it does not settle the patient's sides, if it does not."""
    sform, qform = header.get_sform(coded=True)[0], _qform(header)
    if sform is not None and np.isfinite(sform).all() and np.linalg.det(sform):
        if qform is not None and np.linalg.det(sform) * np.linalg.det(qform) < 0:
            return sform, "Its sform and qform are mirror images, so the patient's left side is not known."
        return sform, ""
    # nibabel and ITK fall back on opposite sides where both are unset.
    return (_bare_affine(header["pixdim"][1:4]), voxels.NO_ORIENTATION) if qform is None else (qform, "")


def _bare_affine(spacing: Any) -> np.ndarray:
    """The RAS affine of axes that run left, posterior and superior."""
    if not all(step > 0 for step in spacing[:3]):
        raise voxels.no_spacing()
    return np.diag([-spacing[0], -spacing[1], spacing[2], 1.0])


def _qform(header: Any) -> np.ndarray | None:
    if not header["qform_code"] or not (header["pixdim"][1:4] > 0).all():
        return None
    header = header.copy()
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    try:
        return header.get_qform()
    except ValueError:  # Not a unit quaternion.
        return None


def _millimetre_affine(header: Any, affine: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    scale, corrections = voxels.millimetres([_UNITS.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, "mm")])
    qform = _qform(header)
    if qform is not None and not np.allclose(qform, affine, rtol=1e-3, atol=1e-2 / scale[0]):
        corrections += ("The file's sform and qform differ: followed the sform.",)
    return np.diag([*scale.repeat(3), 1]) @ affine, corrections


def _label_names(header: Any) -> dict[str, int]:
    for extension in header.extensions:
        if extension.get_code() == _COMMENT_EXTENSION:
            # Any other program's comment is free text.
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                labels = json.loads(extension.get_content().rstrip(b"\0"))["labels"]
                return {canonical_name(name): int(value) for name, value in labels.items() if int(value)}
    return {}
