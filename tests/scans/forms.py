"""Generated scans in the forms that scanners export.

The test object is a linear ramp through patient space. Linear interpolation reproduces it exactly, so a reader that
mirrors, shifts or stretches anything gives values that differ from `ramp` at the places it claims.
"""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from jawseg.volume import Volume

X, Y, Z = np.eye(3)
ORIGIN = np.array([-41.0, -23.5, 31.0])
SHAPE = (12, 14, 16)
PIXEL_MM = (1.25, 0.75)
STUDY = "1.2.826.0.1.1"


def ramp(points_mm):
    return (points_mm - ORIGIN) @ np.array([11.0, -17.0, 23.0]) + 100


def ramp_volume(affine, shape=SHAPE):
    volume = Volume(np.empty(shape), affine)
    return volume.with_array(np.rint(ramp(volume.grid.to_mm(np.indices(shape).transpose(1, 2, 3, 0)))).astype(np.int16))


def share_in_place(volume):
    """The share of the voxels that hold the ramp's value, to within rounding."""
    return np.mean(np.abs(volume.array - ramp_volume(volume.affine, volume.array.shape).array) <= 1.01)


def along(heights_mm, direction=Z):
    return [ORIGIN + height * direction for height in heights_mm]


def decimals(values):
    return [f"{value:.5f}" for value in values]


def slices(positions=None, across=X, down=Y, shape=SHAPE[1:], pixel_mm=PIXEL_MM, **elements):
    """A CT series of the ramp, with a slice at each position."""
    found, series_uid = [], uid.generate_uid()
    for position in along(np.arange(SHAPE[0]) * 2.0) if positions is None else positions:
        rows, columns = np.indices(shape)[..., None]
        ds = Dataset()
        ds.file_meta = FileMetaDataset()
        ds.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        ds.SOPClassUID, ds.Modality, ds.ImageType = uid.CTImageStorage, "CT", ["ORIGINAL", "PRIMARY", "AXIAL"]
        ds.PatientName, ds.PatientID, ds.SeriesNumber = "Ramp^Test", "R17", 2
        ds.StudyInstanceUID, ds.SeriesInstanceUID = STUDY, series_uid
        ds.ImagePositionPatient, ds.ImageOrientationPatient = decimals(position), decimals([*across, *down])
        ds.PixelSpacing = decimals(pixel_mm)
        values = ramp(position + rows * down * pixel_mm[0] + columns * across * pixel_mm[1])
        ds.set_pixel_data(np.rint(values).astype(np.int16), "MONOCHROME2", 16)
        ds.update(elements)
        found.append(ds)
    return found


def pixels(ds):
    return np.frombuffer(ds.PixelData, "<i2").reshape(ds.Rows, ds.Columns)


def restore(series, convert, **elements):
    """The series with other stored values."""
    for ds in series:
        ds.set_pixel_data(stored := convert(pixels(ds)), "MONOCHROME2", 8 * stored.itemsize)
        ds.update(elements)
    return series


def without(series, *keywords):
    for ds in series:
        for keyword in keywords:
            delattr(ds, keyword)
    return series


def item(**elements):
    ds = Dataset()
    ds.update(elements)
    return [ds]


def dental(series, **elements):
    """One file that holds every frame and the position of only the first."""
    series[0].set_pixel_data(np.stack([pixels(ds) for ds in series]), "MONOCHROME2", 16)
    series[0].update(elements)
    return series[:1]


def enhanced(series):
    """One Enhanced CT file, with geometry and rescale in its functional groups."""
    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=ds.ImagePositionPatient),
            PlaneOrientationSequence=item(ImageOrientationPatient=ds.ImageOrientationPatient),
            PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=ds.get("RescaleIntercept", 0)),
        )[0]
        for ds in series
    ]
    shared = item(PixelMeasuresSequence=item(PixelSpacing=series[0].PixelSpacing))
    file = dental(series, PerFrameFunctionalGroupsSequence=frames, SharedFunctionalGroupsSequence=shared)
    file[0].SOPClassUID = uid.EnhancedCTImageStorage
    return without(file, "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")


def save(folder, series, name="{:03d}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, ds in enumerate(series):
        ds.save_as(folder / name.format(number), enforce_file_format=True)
    return folder
