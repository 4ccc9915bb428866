import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from jawseg.errors import JawsegError
from jawseg.scans import read_labels, read_scan
from jawseg.volume import Grid, Volume

GRID = Grid.upright((4, 5, 6), (2, 1, 0.5), (3, -7, 11))
LABELS = Volume(np.arange(120, dtype=np.uint8).reshape(GRID.shape) % 3, GRID.affine)


def segmentation(path, layers, *segments):
    image = sitk.GetImageFromArray(np.stack(layers, -1).astype(np.uint8), isVector=True)
    image = image if len(layers) > 1 else sitk.VectorIndexSelectionCast(image)
    image.CopyInformation(LABELS.to_sitk())
    for n, fields in enumerate(segments):
        for key, value in fields.items():
            image.SetMetaData(f"Segment{n}_{key}", str(value))
    sitk.WriteImage(image, path, True)
    return read_labels(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.gipl"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_plain_label_maps(tmp_path, name, dtype):
    sitk.WriteImage(LABELS.with_array(LABELS.array.astype(dtype)).to_sitk(), tmp_path / name)
    found = read_labels(tmp_path / name)
    assert (found.names, found.volume.array.dtype) == ({}, np.uint8)
    assert found.volume.grid.matches(GRID)
    assert np.array_equal(found.volume.array, LABELS.array)


def test_names_in_a_nifti_comment(tmp_path):
    image = LABELS.to_nibabel()
    for comment in (b"free text", b"[1]", b'{"labels": {"background": 0, "Lower Teeth": 1, "mandible": 2}}'):
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, comment))
    nibabel.save(image, tmp_path / "a.nii.gz")
    found = read_labels(tmp_path / "a.nii.gz")
    assert found.names == {"lower_teeth": 1, "mandible": 2}
    assert np.array_equal(found.volume.array, LABELS.array)


def test_labels_that_nibabel_scaled_into_int16(tmp_path):
    image = LABELS.with_array(LABELS.array.astype(float)).to_nibabel()
    nibabel.save(image, tmp_path / "a.nii", dtype=np.int16)
    assert np.array_equal(read_labels(tmp_path / "a.nii").volume.array, LABELS.array)


def test_slicer_segments(tmp_path):
    segments = (
        {"Name": "Upper Teeth", "LabelValue": 2, "Layer": 0},
        {"Name": "Mandíbula: a", "LabelValue": 1, "Layer": 0},
    )
    found = segmentation(tmp_path / "a.seg.nrrd", [LABELS.array], *segments)
    assert found.names == {"upper_teeth": 2, "mandíbula_a": 1}
    assert np.array_equal(found.volume.array, LABELS.array)


@pytest.mark.parametrize("is_old", [False, True])
def test_overlapping_layers_keep_the_smaller_segment(tmp_path, is_old):
    teeth, jaw = np.zeros((2, *GRID.shape), bool)
    teeth[2:, 2, 2], jaw[:3] = True, True
    segments = [
        {"Name": name} | ({} if is_old else {"Layer": k, "LabelValue": 1}) for k, name in enumerate(["Teeth", "Jaw"])
    ]
    found = segmentation(tmp_path / "a.seg.nrrd", [teeth, jaw], *segments)
    assert found.names == {"teeth": 1, "jaw": 2}
    assert found.volume.grid.matches(GRID)
    assert np.array_equal(found.volume.array, np.where(teeth, 1, 2 * jaw))


def test_segments_of_one_name_are_one_label(tmp_path):
    segments = {"Name": "Mandible", "LabelValue": 1}, {"Name": "mandible", "LabelValue": 2}
    found = segmentation(tmp_path / "a.seg.nrrd", [LABELS.array], *segments)
    assert found.names == {"mandible": 1}
    assert np.array_equal(found.volume.array, LABELS.array > 0)


def test_sheared_labels_land_on_the_grid_of_their_scan(tmp_path):
    affine = GRID.affine.copy()
    affine[1, 0] = 1
    nibabel.save(Volume(LABELS.array, affine).to_nibabel(), tmp_path / "a.nii")
    volume = read_labels(tmp_path / "a.nii").volume
    assert volume.grid.matches(read_scan(tmp_path / "a.nii").volume.grid)
    assert all(np.array_equal(volume.array[k, k : k + 5], LABELS.array[k]) for k in range(4))


@pytest.mark.parametrize(("value", "cause"), [(0.5, "whole numbers.*0.5"), (-1000, "0 and above"), (np.nan, "nan")])
def test_other_images_are_not_label_maps(tmp_path, value, cause):
    nibabel.save(LABELS.with_array(np.where(LABELS.array, 1.0, value)).to_nibabel(), tmp_path / "a.nii")
    with pytest.raises(JawsegError, match=cause):
        read_labels(tmp_path / "a.nii")


@pytest.mark.parametrize("unit", ["meter", "micron"])
def test_millimetres_that_the_header_calls_another_unit_are_refused(tmp_path, unit):
    image = LABELS.to_nibabel()
    image.header.set_xyzt_units(unit)
    nibabel.save(image, tmp_path / "a.nii")
    with pytest.raises(JawsegError, match="header's units"):
        read_labels(tmp_path / "a.nii")


@pytest.mark.parametrize("is_layered", [False, True])
@pytest.mark.parametrize("wanted", [{"jaw"}, {"teeth"}, set()], ids=str)
def test_only_some_segments_whatever_lies_over_them(tmp_path, wanted, is_layered):
    teeth, jaw = np.zeros((2, *GRID.shape), np.uint8)
    teeth[2:, 2, 2], jaw[: 3 if is_layered else 2] = 1, 2
    segments = [{"Name": name, "Layer": k * is_layered, "LabelValue": k + 1} for k, name in enumerate(["Teeth", "Jaw"])]
    segmentation(tmp_path / "a.seg.nrrd", [teeth, jaw] if is_layered else [teeth + jaw], *segments)
    found = read_labels(tmp_path / "a.seg.nrrd", only=wanted.__contains__)
    assert set(found.names) == wanted
    assert np.array_equal(found.volume.array, teeth * ("teeth" in wanted) + jaw * ("jaw" in wanted))


def test_only_some_names_of_a_plain_label_map(tmp_path):
    image = LABELS.to_nibabel()
    nibabel.save(image, tmp_path / "nameless.nii")
    comment = '{"labels": {"Mandi\u0301bula": 1, "teeth": 2}}'.encode()
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, comment))
    nibabel.save(image, tmp_path / "named.nii")
    nameless, named = (read_labels(tmp_path / f, only="mand\u00edbula".__eq__) for f in ("nameless.nii", "named.nii"))
    assert np.array_equal(nameless.volume.array, LABELS.array)
    assert named.names == {"mand\u00edbula": 1}
    assert np.array_equal(named.volume.array, LABELS.array == 1)
