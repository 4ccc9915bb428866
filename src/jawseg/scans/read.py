"""Any scan that jawseg accepts, as a `Scan`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.paths import NIFTI_SUFFIXES, volume_suffix
from jawseg.scans.scan import Frame, Scan
from jawseg.volume import Volume


def read_scan(source: Any, *, series: int | None = None) -> Scan:
    if isinstance(source, Scan):
        return source
    if isinstance(source, Volume):
        return Scan(source)
    if hasattr(source, "GetDirection"):
        return Scan(Volume.from_sitk(source))
    if not isinstance(source, str | os.PathLike):
        return Scan(Volume.from_ras(np.asanyarray(source.dataobj), source.affine))
    path = Path(source)
    if not path.exists():
        raise JawsegError(f"{path} does not exist.")
    if volume_suffix(path) in NIFTI_SUFFIXES:
        import nibabel

        return read_scan(nibabel.load(path, mmap=False))
    if volume_suffix(path):
        import SimpleITK as sitk

        return read_scan(sitk.ReadImage(path))
    import pydicom

    frames = []
    for ds in map(pydicom.dcmread, path.iterdir()):
        position, orientation = np.array(ds.ImagePositionPatient), np.reshape(ds.ImageOrientationPatient, (2, 3))
        frames.append(Frame(ds, 0, position, orientation, tuple(ds.PixelSpacing), (ds.Rows, ds.Columns)))
    frames.sort(key=lambda frame: frame.position_mm @ frame.normal)
    headers = tuple(frame.header for frame in frames)
    array = np.stack([ds.pixel_array * np.float32(ds.RescaleSlope) + np.float32(ds.RescaleIntercept) for ds in headers])
    for ds in headers:
        del ds.PixelData
    step = float(np.linalg.norm(frames[1].position_mm - frames[0].position_mm))
    return Scan(Volume(array, frames[0].grid(step).affine), headers=headers, frames=tuple(frames))
