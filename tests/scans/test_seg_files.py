"""DICOM SEG files that highdicom writes, read as label maps."""

import sys

import highdicom
import numpy as np
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes
from scans.forms import SHAPE, save, slices

from jawseg.errors import JawsegError
from jawseg.scans import read_labels, read_scan

BLANKS = dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"], "")
JAW, TOOTH = np.zeros((2, *SHAPE), bool)
JAW[1:5, 2:9, 3:12] = JAW[8:10, 4:12, 1:5] = TOOTH[3:7, 4:6, 5:8] = True
LABELS = np.where(TOOTH, 1, 2 * JAW).astype(np.uint8)


def write_seg(folder, kind="BINARY", syntax=uid.ExplicitVRLittleEndian, shape=SHAPE[1:], names=("Tooth", "Kiefer ä")):
    """The scan's folder and its segmentation, in which the tooth overlaps the jaw where the kind allows that."""
    series = slices(shape=shape, FrameOfReferenceUID="1.2.3", SliceThickness=2, **BLANKS)
    save(folder / "scan", series)
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Bone, "MANUAL")
        for number, name in enumerate(names, 1)
    ]
    masks = LABELS if kind == "LABELMAP" else np.stack([TOOTH, JAW], -1).astype(float if kind == "FRACTIONAL" else bool)
    identity = uid.generate_uid(), 9, uid.generate_uid(), 1, "maker", "model", "1", "1"
    masks = masks[:, : shape[0], : shape[1]]
    seg = highdicom.seg.Segmentation(series, masks, kind, descriptions, *identity, transfer_syntax_uid=syntax)
    seg._db_con.close()  # highdicom leaves it open.
    seg.SpecificCharacterSet = "ISO_IR 192"
    seg.save_as(folder / "seg.dcm")
    return folder / "scan", folder / "seg.dcm"


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("BINARY", uid.ImplicitVRLittleEndian),
        ("FRACTIONAL", uid.JPEGLSLossless),
        ("FRACTIONAL", uid.RLELossless),
        ("LABELMAP", uid.JPEGLSLossless),
        ("LABELMAP", uid.ExplicitVRLittleEndian),
    ],
)
def test_segments_land_on_their_voxels_with_no_other_decoder(tmp_path, monkeypatch, kind, syntax):
    folder, path = write_seg(tmp_path, kind, syntax, names=("Tooth", "Kiefer a\u0308"))
    monkeypatch.setitem(sys.modules, "jpeg_ls", None)
    monkeypatch.delattr("pydicom.pixels.decoders.pyjpegls.jpeg_ls")
    scan = read_scan(folder)
    found = read_labels(path, scan=scan)
    assert found.names == {"tooth": 1, "kiefer_ä": 2}
    assert found.volume.grid.matches(scan.volume.grid)
    assert np.array_equal(found.volume.array, LABELS)
    alone, drawn = read_labels(path).volume, found.volume.crop(np.s_[1:10, :, :])
    assert alone.grid.matches(drawn.grid)
    assert np.array_equal(alone.array, drawn.array)


def test_frames_that_start_in_the_middle_of_a_byte(tmp_path):
    folder, path = write_seg(tmp_path, shape=(13, 15))
    assert np.array_equal(read_labels(path, scan=read_scan(folder)).volume.array, LABELS[:, :13, :15])


def test_segments_of_one_name_are_one_label(tmp_path):
    folder, path = write_seg(tmp_path, names=("Jaw", "jaw"))
    found = read_labels(path, scan=read_scan(folder))
    assert found.names == {"jaw": 1}
    assert np.array_equal(found.volume.array, LABELS > 0)


def test_only_the_segment_below_another(tmp_path):
    folder, path = write_seg(tmp_path, names=("Tooth", "Jaw"))
    found = read_labels(path, scan=read_scan(folder), only="jaw".__eq__)
    assert found.names == {"jaw": 2}
    assert np.array_equal(found.volume.array, 2 * JAW)


def test_segments_follow_the_axes_stated_for_their_scan(tmp_path):
    folder, path = write_seg(tmp_path)
    scan = read_scan(folder, axes="RPI")
    volume = read_labels(path, scan=scan).volume
    assert volume.grid.matches(scan.volume.grid)
    assert np.array_equal(volume.array, LABELS)


def test_a_cut_file_and_a_scan_are_refused(tmp_path):
    folder, path = write_seg(tmp_path)
    whole = path.read_bytes()
    for length in [*range(300, len(whole) - 2, 311), len(whole) - 2]:
        path.write_bytes(whole[:length])
        with pytest.raises(JawsegError, match=r"cut short|damaged"):
            read_labels(path)
    with pytest.raises(JawsegError, match="or DICOM SEG file"):
        read_labels(folder / "000.dcm")
