"""Labels overlay their scan in every program, also where programs disagree on where the scan is."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from labelled_head import GRID, head, head_scan
from outputs.shapes import result_of

from jawseg.outputs.placement import onto_scan, viewer_grid
from jawseg.scans import read_labels, read_scan
from jawseg.volume import Volume

QUARTER_TURN = np.array([[0, -1, 0, 5], [1, 0, 0, 7], [0, 0, 1, 0], [0, 0, 0, 1]])
CHANGES = {
    "none": np.eye(4),
    "shifted": nibabel.affines.from_matvec(np.eye(3), (30, 0, 0)),
    "shifted by two voxels": nibabel.affines.from_matvec(np.eye(3), (0, 2, 0)),
    "turned": QUARTER_TURN,
    "scaled": np.diag([1.2, 1.2, 1.2, 1]),
}


@pytest.fixture(scope="module", autouse=True)
def _quiet_itk():
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    yield
    sitk.ProcessObject.SetGlobalWarningDisplay(True)


def in_itk(path):
    return Volume.from_sitk(sitk.ReadImage(path))


def saved(folder, change, sform_code=2, qform_code=1, axes=None):
    image = head_scan().to_nibabel()
    header = image.header.copy()
    header.set_qform(image.affine, qform_code)
    header.set_sform(CHANGES[change] @ image.affine, sform_code)
    nibabel.Nifti1Image(image.dataobj, None, header).to_filename(folder / "scan.nii")
    scan = read_scan(folder / "scan.nii", axes=axes)
    result = result_of(scan.volume.with_array(head().array), scan=scan)
    result.save(folder / "out", "labels,seg-nrrd")
    return scan, result.labels


@pytest.mark.parametrize(("sform_code", "qform_code"), [(2, 1), (1, 1), (4, 2), (2, 0), (0, 1)])
@pytest.mark.parametrize("change", CHANGES)
def test_labels_lie_where_each_reader_puts_the_scan(tmp_path, change, sform_code, qform_code):
    scan, labels = saved(tmp_path, change, sform_code, qform_code)
    written = tmp_path / "out/labels.nii.gz"
    np.testing.assert_array_equal(nibabel.load(written).affine, nibabel.load(tmp_path / "scan.nii").affine)
    for path in written, tmp_path / "out/labels.seg.nrrd":
        assert in_itk(path).grid.matches(in_itk(tmp_path / "scan.nii").grid)
        np.testing.assert_array_equal(in_itk(path).array, labels.array)
        assert onto_scan(read_labels(path).volume, scan, labels).grid.matches(labels.grid)
    assert read_labels(written).volume.grid.matches(labels.grid)


@pytest.mark.parametrize("axes", [None, "RAS", "LPI"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_cropped_edit_from_either_kind_of_program_goes_back_onto_the_scan(tmp_path, change, axes):
    scan, labels = saved(tmp_path, change, axes=axes)
    assert viewer_grid(scan).matches(in_itk(tmp_path / "scan.nii").grid)
    box, path = np.s_[3:17, 4:14, 5:19], tmp_path / "out/labels.nii.gz"
    by_nibabel = Volume.from_ras(np.asarray(nibabel.load(path).dataobj), nibabel.load(path).affine)
    for edited in in_itk(path), by_nibabel, labels:
        assert onto_scan(edited.crop(box), scan, labels).grid.matches(labels.crop(box).grid)


def test_labels_of_an_ordinary_scan_are_left_where_they_are(tmp_path):
    scan, labels = saved(tmp_path, "none")
    elsewhere = Volume(labels.array, CHANGES["shifted"] @ GRID.affine)
    assert onto_scan(elsewhere, scan, labels) is elsewhere
