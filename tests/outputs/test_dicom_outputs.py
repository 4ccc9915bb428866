import json
import struct
import warnings
from copy import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from geometry import points_mm
from outputs.shapes import contents, result_of, run_tool
from pydicom.sr.codedict import codes
from scans import forms
from scans.forms import X, Y, Z
from scipy import ndimage
from skimage.measure import points_in_poly

from jawseg.anatomy import JAWS, describe
from jawseg.errors import JawsegError
from jawseg.outputs import Result, check_request
from jawseg.outputs.dicom.outlines import outlines
from jawseg.resample import resample_labels
from jawseg.scans import read_scan
from jawseg.volume import Volume

TILT = np.radians(15)
PATIENT = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Jörg", "PatientID": "ID-4711"}


def series(*arguments, **options):
    """A frame of 13 by 15 pixels does not fill a whole number of bytes."""
    return forms.slices(*arguments, shape=(13, 15), FrameOfReferenceUID="1.2.826.0.1.2", **PATIENT, **options)


SOURCES = {
    "plain": series,
    "rows run forwards": lambda: series(down=-Y),
    "coronal": lambda: series(forms.along(range(0, 24, 2), Y), across=X, down=-Z),
    "tilted": lambda: series(down=np.cos(TILT) * Y - np.sin(TILT) * Z),
    "two steps": lambda: series(forms.along([*range(8), *range(8, 24, 2)])),
    "enhanced": lambda: forms.enhanced(series()[::-1]),
    "dental": lambda: forms.dental(series(), SpacingBetweenSlices=2),
    "dental, downwards": lambda: forms.dental(series()[::-1], SpacingBetweenSlices=-2),
}


def segmented(scan, values=JAWS.labels):
    """Random blobs, some with holes, that leave the first two and the last two slices empty."""
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=scan.volume.array.shape), 0.8)
    array = np.digitize(blobs, np.quantile(blobs, [0.1, 0.2, 0.3, 0.4])).astype(np.uint8)
    array[:2] = array[-2:] = 0
    return result_of(scan.volume.with_array(array), values, scan)


@pytest.fixture(scope="module", params=SOURCES)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dicom")
    result = segmented(read_scan(forms.save(folder / "scan", SOURCES[request.param]())))
    result.save(folder / "out", "dicom-seg,rtstruct")
    return result, folder


def errors_of_dciodvfy(path):
    return [line for line in run_tool("dciodvfy", "dicom3tools", path).splitlines() if line.startswith("Error")]


def read_with_dcmqi(path, folder):
    run_tool("segimage2itkimage", "dcmqi", "--inputDICOM", path, "--outputDirectory", folder, "--mergeSegments")
    (file,) = folder.glob("*.nrrd")
    return Volume.from_sitk(sitk.ReadImage(file)), json.loads(next(folder.glob("*.json")).read_text())


@pytest.mark.parametrize("file", ["seg.dcm", "rtstruct.dcm"])
def test_dciodvfy_finds_no_error(case, file):
    assert not errors_of_dciodvfy(case[1] / "out" / file)


def test_dcmqi_reads_the_seg_voxel_for_voxel(case, tmp_path):
    result, folder = case
    read, description = read_with_dcmqi(folder / "out/seg.dcm", tmp_path)
    read = read.aligned_with(result.labels.grid)
    assert read.grid.matches(result.labels.grid)
    np.testing.assert_array_equal(read.array, result.labels.array)
    mandible = next(s for group in description["segmentAttributes"] for s in group if s["labelID"] == 2)
    assert mandible["SegmentedPropertyTypeCodeSequence"]["CodeValue"] == "91609006"
    skull = next(s for group in description["segmentAttributes"] for s in group if s["labelID"] == 1)
    assert skull["SegmentedPropertyTypeCodeSequence"]["CodeValue"] == codes.SCT.Skull.value
    assert mandible["recommendedDisplayRGBValue"] == pytest.approx(describe("mandible", 0).colour, abs=2)


def source_frame(scan, reference, point_mm):
    """A reference without a frame number is to all the frames of its file: of those, the nearest."""
    frames = [frame for frame in scan.frames if frame.header.SOPInstanceUID == reference.ReferencedSOPInstanceUID]
    if frames[0].header.SOPClassUID == pydicom.uid.EnhancedCTImageStorage:
        frames = [frame for frame in frames if frame.index + 1 == reference.ReferencedFrameNumber]
    return min(frames, key=lambda frame: abs((point_mm - frame.position_mm) @ frame.normal))


def test_each_seg_frame_refers_to_the_source_frame_in_its_place(case):
    result, folder = case
    scan, seg = result.segmentation.scan, pydicom.dcmread(folder / "out/seg.dcm")
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == scan.headers[0].SeriesInstanceUID
    assert (seg.StudyInstanceUID, seg.FrameOfReferenceUID) == (forms.STUDY, "1.2.826.0.1.2")
    for group in seg.PerFrameFunctionalGroupsSequence:
        position_mm = np.array(group.PlanePositionSequence[0].ImagePositionPatient)
        frame = source_frame(scan, group.DerivationImageSequence[0].SourceImageSequence[0], position_mm)
        offset_mm = position_mm - frame.position_mm
        assert abs(offset_mm @ frame.normal) <= 1.001 if scan.rectified else np.abs(offset_mm).max() < 1e-3


def test_contours_lie_in_their_source_frames_and_enclose_the_labels(case):
    result, folder = case
    scan = result.segmentation.scan
    drawn = {frame: np.zeros(frame.shape, np.uint8) for frame in scan.frames}
    for roi in pydicom.dcmread(folder / "out/rtstruct.dcm").ROIContourSequence:
        for contour in roi.ContourSequence:
            frame = source_frame(scan, contour.ContourImageSequence[0], np.array(contour.ContourData[:3]))
            polygon = frame.grid().to_index(np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3)))
            assert np.abs(polygon[:, 0]).max() < 1e-3
            inside = points_in_poly(np.argwhere(np.ones(frame.shape)) + 0.01, polygon[:, 1:])
            drawn[frame][inside.reshape(frame.shape)] = roi.ReferencedROINumber
    padded = np.pad(result.labels.array, 1)
    for frame, plane in drawn.items():
        nearest = np.floor(result.labels.grid.to_index(points_mm(frame.grid())[0]).round(4) + 1.5).astype(int)
        np.testing.assert_array_equal(plane, padded[tuple(np.moveaxis(nearest, -1, 0))])


@pytest.mark.parametrize("options", [[], ["--xor-contours"]])
@pytest.mark.parametrize("source", ["plain", "rows run forwards", "enhanced"])
def test_plastimatch_reads_the_rtstruct_voxel_for_voxel(tmp_path, source, options):
    result = segmented(read_scan(forms.save(tmp_path / "scan", SOURCES[source]())))
    result.save(tmp_path, "rtstruct")
    sitk.WriteImage(result.labels.upright().to_sitk(), tmp_path / "grid.mha")
    files = (
        "--input",
        tmp_path / "rtstruct.dcm",
        "--fixed",
        tmp_path / "grid.mha",
        "--output-prefix",
        tmp_path / "masks",
    )
    run_tool("plastimatch", "plastimatch", "convert", *files, *options)
    for name, value in JAWS.labels.items():
        mask = resample_labels(Volume.from_sitk(sitk.ReadImage(tmp_path / f"masks/{name}.mha")), result.labels.grid)
        np.testing.assert_array_equal(mask.array > 0, result.labels.array == value)


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.8, 1])
def test_outlines_enclose_exactly_the_mask_with_one_polygon_a_piece(share):
    mask = np.random.default_rng(0).random((30, 40)) < share
    polygons, centres = outlines(mask), np.argwhere(np.ones(mask.shape)) + 0.01
    covered = sum((points_in_poly(centres, polygon) for polygon in polygons), np.zeros(mask.size, int))
    np.testing.assert_array_equal(covered.reshape(mask.shape), mask)
    assert len(polygons) == ndimage.label(mask, np.ones((3, 3)))[1]


def test_only_the_dicom_outputs_name_the_patient(tmp_path):
    result = segmented(read_scan(forms.save(tmp_path / "ID-4711", series())))
    result.save(tmp_path / "out", "labels,seg-nrrd,stl,ply,obj,glb,3mf,dicom-seg,rtstruct")
    for name, data in contents(tmp_path / "out").items():
        for identifier in "Müller^Jörg", "ID-4711", forms.STUDY:
            assert (identifier.encode("latin-1") in data or identifier.encode() in data) == name.endswith(".dcm")


def test_own_labels_an_empty_one_and_a_scan_without_a_frame_of_reference(tmp_path):
    scan = read_scan(forms.save(tmp_path / "scan", forms.slices()))
    segmented(scan, {"canal\\left\n": 3, "下顎" * 40: 1, "empty": 9}).save(tmp_path, "dicom-seg,rtstruct")
    seg, rtstruct = (pydicom.dcmread(tmp_path / name) for name in ("seg.dcm", "rtstruct.dcm"))
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == ["下顎" * 10 + "下", "canal/left", "empty"]
    assert seg.FrameOfReferenceUID == rtstruct.FrameOfReferenceUID
    assert not errors_of_dciodvfy(seg.filename) + errors_of_dciodvfy(rtstruct.filename)


def test_identifiers_that_break_the_rules_are_copied_as_they_are(tmp_path):
    with pydicom.config.disable_value_validation():
        forms.save(tmp_path / "scan", series(StudyInstanceUID="1.2.007", StudyDate="2020-01-31", StudyID="x" * 20))
    segmented(read_scan(tmp_path / "scan")).save(tmp_path, "dicom-seg,rtstruct")
    for name in "seg.dcm", "rtstruct.dcm":
        assert all(text in (tmp_path / name).read_bytes() for text in (b"1.2.007", b"2020-01-31", b"x" * 20))


def both_objects(result, folder):
    result.save(folder / "out", "dicom-seg,rtstruct")
    return [pydicom.dcmread(folder / "out" / name) for name in ("seg.dcm", "rtstruct.dcm")]


def names_in(seg, rtstruct):
    names = [segment.SegmentLabel for segment in seg.SegmentSequence]
    assert names == [region.ROIName for region in rtstruct.StructureSetROISequence]
    return names


def with_bytes(folder, **values):
    """A series whose files hold exactly these bytes, whatever they declare."""
    stand_ins = {
        keyword: chr(ord("Q") + n) * (len(value) + len(value) % 2) for n, (keyword, value) in enumerate(values.items())
    }
    declared = values.get("SpecificCharacterSet")
    slices = series()
    for dataset in slices:
        del dataset.SpecificCharacterSet
        dataset.update({keyword: text for keyword, text in stand_ins.items() if keyword != "SpecificCharacterSet"})
    for path in forms.save(folder, slices).iterdir():
        data = path.read_bytes()
        for keyword, text in stand_ins.items():
            data = data.replace(text.encode(), values[keyword].ljust(len(text)))
        if declared:
            element = b"\x08\0\x05\0CS" + struct.pack("<H", 16) + declared.ljust(16)
            data = data.replace(b"\x08\0\x08\0CS", element + b"\x08\0\x08\0CS", 1)
        path.write_bytes(data)
    return folder


@pytest.mark.parametrize(
    ("declared", "name", "codec"),
    [
        (None, "Иванов^Пётр", "cp1251"),
        (b"ISO_IR 100", "Иванов^Пётр", "cp1251"),
        (b"ISO_IR 192", "Иванов^Пётр", "cp1251"),
        (b"ISO_IR 192", "王^小东", "gbk"),
        (None, "王^誠乗", "gbk"),  # The last character ends in a backslash.
        (b"GB18030", "王^小东", "gbk"),
        (None, "홍길동^홍길", "euc_kr"),
        (b"ISO_IR 100", "홍길동^홍길", "euc_kr"),
        (b"\\ISO 2022 IR 87", "山田^太郎", "iso2022_jp"),
        (b"ISO_IR 100", "Müller^Jörg", "latin-1"),
    ],
)
def test_the_patients_bytes_and_character_set_are_kept_and_label_names_read_right(tmp_path, declared, name, codec):
    written = name.encode(codec)
    values = {"PatientName": written, "PatientID": written + b"17", "StudyDescription": b"CT " + written}
    folder = with_bytes(tmp_path / "scan", **values, **({"SpecificCharacterSet": declared} if declared else {}))
    labels = {"mandible": 1, "Knochenstück": 2, "下顎": 3, "канал": 4}
    objects = both_objects(segmented(read_scan(folder), labels), tmp_path)
    for dataset in objects:
        assert {keyword: dataset.get_item(keyword).value.rstrip() for keyword in values} == values
        assert dataset.get("SpecificCharacterSet") == pydicom.dcmread(folder / "000.dcm").get("SpecificCharacterSet")
    assert names_in(*objects) == list(labels)


def test_an_unknown_character_set_is_copied_too(tmp_path):
    folder = with_bytes(tmp_path / "scan", PatientName="Иванов^П".encode("cp1251"), SpecificCharacterSet=b"WIN-RUS")
    with warnings.catch_warnings(action="ignore"):
        result = segmented(read_scan(folder))
    result.save(tmp_path, "dicom-seg,rtstruct")
    for name in "seg.dcm", "rtstruct.dcm":
        assert all(text in (tmp_path / name).read_bytes() for text in (b"WIN-RUS", "Иванов^П".encode("cp1251")))


def test_a_name_that_a_caller_has_read_is_copied_all_the_same(tmp_path):
    scan = read_scan(forms.save(tmp_path / "scan", series()))
    assert scan.frames[0].header.PatientName == "Müller^Jörg"
    for dataset in both_objects(segmented(scan), tmp_path):
        assert dataset.get_item("PatientName").value.rstrip() == "Müller^Jörg".encode("latin-1")


def test_position_indices_count_from_one_without_a_gap(case):
    groups = pydicom.dcmread(case[1] / "out/seg.dcm").PerFrameFunctionalGroupsSequence
    positions = {
        group.FrameContentSequence[0].DimensionIndexValues[1]: tuple(
            group.PlanePositionSequence[0].ImagePositionPatient
        )
        for group in groups
    }
    assert sorted(positions) == list(range(1, len(set(positions.values())) + 1))
    assert len(positions) < len(case[0].labels.array)


def test_the_seg_tells_of_lossy_compression_in_any_slice(tmp_path):
    slices = series()
    for dataset, ratio in (slices[3], "8"), (slices[5], "12.5"):
        dataset.LossyImageCompression, dataset.LossyImageCompressionRatio = "01", ratio
        dataset.LossyImageCompressionMethod = "ISO_15444_1"
    seg, _ = both_objects(segmented(read_scan(forms.save(tmp_path / "scan", slices))), tmp_path)
    assert seg.LossyImageCompression == "01"
    assert (seg.LossyImageCompressionRatio, seg.LossyImageCompressionMethod) == (12.5, "ISO_15444_1")
    assert not errors_of_dciodvfy(seg.filename)


@pytest.mark.parametrize("own_study", [False, True])
def test_each_slice_is_listed_under_its_own_series(tmp_path, own_study):
    slices = series()
    for number, dataset in enumerate(slices):
        dataset.SeriesInstanceUID = f"1.2.826.0.1.3.{number}"
        dataset.StudyInstanceUID = f"1.2.826.0.1.4.{number * own_study}"
    seg, rtstruct = both_objects(segmented(read_scan(forms.save(tmp_path / "scan", slices))), tmp_path)
    in_seg = {
        (study.StudyInstanceUID, listed.SeriesInstanceUID, image.ReferencedSOPInstanceUID)
        for study in (seg, *seg.get("StudiesContainingOtherReferencedInstancesSequence", ()))
        for listed in study.ReferencedSeriesSequence
        for image in listed.ReferencedInstanceSequence
    }
    in_rtstruct = {
        (study.ReferencedSOPInstanceUID, listed.SeriesInstanceUID, image.ReferencedSOPInstanceUID)
        for study in rtstruct.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
        for listed in study.RTReferencedSeriesSequence
        for image in listed.ContourImageSequence
    }
    assert (
        in_seg == in_rtstruct == {(one.StudyInstanceUID, one.SeriesInstanceUID, one.SOPInstanceUID) for one in slices}
    )
    assert not errors_of_dciodvfy(seg.filename) + errors_of_dciodvfy(rtstruct.filename)


def test_a_correction_is_a_new_semiautomatic_series(tmp_path):
    result = segmented(read_scan(forms.save(tmp_path / "scan", series())))
    before = both_objects(result, tmp_path / "before")
    after = both_objects(Result(replace(result.segmentation, corrected=True)), tmp_path / "after")
    for (seg, rtstruct), kind in (before, "AUTOMATIC"), (after, "SEMIAUTOMATIC"):
        assert {segment.SegmentAlgorithmType for segment in seg.SegmentSequence} == {kind}
        assert {region.ROIGenerationAlgorithm for region in rtstruct.StructureSetROISequence} == {kind}
    uids = [dataset[keyword].value for dataset in before + after for keyword in ("SOPInstanceUID", "SeriesInstanceUID")]
    assert len(set(uids)) == 8
    assert not errors_of_dciodvfy(after[0].filename) + errors_of_dciodvfy(after[1].filename)


@pytest.mark.parametrize("axes", ["RAS", "LPI", "LSA"])
def test_with_stated_axes_the_objects_still_overlay_the_files(tmp_path, axes):
    scan = read_scan(forms.save(tmp_path / "scan", series()))
    plain, stated = (both_objects(segmented(one), tmp_path / str(id(one))) for one in (scan, scan.with_axes(axes)))
    assert plain[0].PixelData == stated[0].PixelData
    assert plain[0].PerFrameFunctionalGroupsSequence == stated[0].PerFrameFunctionalGroupsSequence
    assert plain[1].ROIContourSequence == stated[1].ROIContourSequence


def test_a_scan_that_cannot_be_referred_to_is_refused_before_segmenting(tmp_path):
    scan = read_scan(forms.save(tmp_path / "scan", forms.without(series(), "StudyInstanceUID")))
    with pytest.raises(JawsegError, match="StudyInstanceUID"):
        check_request(scan, tmp_path / "out", "dicom-seg")


def test_dcmqi_reads_the_seg_of_the_real_cbct_voxel_for_voxel(data, tmp_path):
    scan = read_scan(data / "validation/cbct/dicom")
    labels = scan.volume.with_array((scan.volume.array > 900).view(np.uint8))
    result_of(labels, {"bone": 1}, scan).save(tmp_path / "out", "dicom-seg")
    read, _ = read_with_dcmqi(tmp_path / "out/seg.dcm", tmp_path)
    assert labels.array.any()
    assert read.grid.matches(labels.grid)
    assert np.array_equal(read.array, labels.array)
