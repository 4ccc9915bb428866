import io
import os
import shutil
import tempfile
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydicom import uid
from pydicom.fileset import FileSet
from scans.forms import SHAPE, X, Y, Z, along, dental, restore, save, share_in_place, slices

from jawseg.cli import main
from jawseg.errors import JawsegError
from jawseg.scans import archives, limits, read_scan
from jawseg.scans.dicom.headers import parse_header
from jawseg.scans.locate import locate
from jawseg.scans.quiet import quietly

THIN, THICK = np.arange(24.0), np.arange(10) * 2.4


@pytest.fixture
def disc(tmp_path):
    root = tmp_path / "Müller 下顎 (1)"
    save(root / "DICOM/A", slices(along([0]), down=Z, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesNumber=1))
    save(root / "DICOM/B", slices(along(THIN), SeriesNumber=5, SeriesDescription="Bone\x1b"), "I{}")
    save(root / "DICOM/C", slices(along(THICK), SeriesNumber=5), "1.2.{}.exe")
    save(root / "DICOM/D", slices(along(THIN * 0.8, Y), down=-Z, ImageType=["DERIVED", "SECONDARY"], SeriesNumber=3))
    (root / "viewer.exe").write_bytes(b"MZ" + bytes(100_000))
    (root / "empty.dcm").touch()
    (root / "DICOM/B/._I0").write_bytes(b"\0\5\26\7" + bytes(200))
    (root / "DICOM/B/index.dat").write_bytes(b"\x08\0" + b"\xff" * 300)
    return root


def zipped(path, folder):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder))
    return path


def test_the_best_series_is_chosen_and_named(disc):
    scan = read_scan(disc)
    assert share_in_place(scan.volume) == 1
    assert scan.corrections == ("Chose series 5 (24 slices of 16 x 14, 1 mm apart) as the best suited, of 4 series.",)


def test_series_can_be_chosen(disc):
    assert read_scan(disc, series=6).volume.spacing_mm[0] == pytest.approx(2.4)
    assert share_in_place(read_scan(str(disc), series=3).volume) == 1
    with pytest.raises(JawsegError, match="localiser"):
        read_scan(disc, series=1)
    with pytest.raises(JawsegError, match=r"no series 9\. Its series are 1, 3, 5, 6"):
        read_scan(disc, series=9)


def test_info_lists_the_series(disc, capsys):
    assert main(["info", str(disc)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line[:3].strip() for line in lines[1:5]] == ["1", "3", "5 *", "6"]
    assert "localiser" in lines[1]
    assert lines[3].endswith("Bone")
    assert "Ramp" not in "".join(lines)


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"BodyPartExamined": "CHEST"}, {"positions": along(THICK), "BodyPartExamined": "NECK"}),
        ({"SeriesDescription": "Brain"}, {"positions": along(THICK), "SeriesDescription": "Facial bones"}),
        ({"positions": along(THIN / 4)}, {"positions": along(THICK)}),
        ({"pixel_mm": (0.3, 0.3)}, {}),
        ({"Modality": "MR"}, {"positions": along(THICK)}),
        ({"SliceThickness": 10}, {"ImageType": ["DERIVED", "SECONDARY"]}),
        ({"LossyImageCompression": "01"}, {}),
        ({"StudyDate": "20190101"}, {"StudyDate": "20200101", "StudyInstanceUID": "1.2.3"}),
    ],
)
def test_what_makes_a_series_better(tmp_path, worse, better):
    save(tmp_path, slices(**{"positions": along(THIN), "SeriesNumber": 1, **worse}), "a{}")
    save(tmp_path, slices(**{"positions": along(THIN), "SeriesNumber": 2, **better}), "b{}")
    assert read_scan(tmp_path).corrections[0].startswith("Chose series 2 ")


def test_a_slice_stands_for_its_series_and_a_localiser_for_its_study(tmp_path):
    save(tmp_path, slices(along(THIN)), "thin{}")
    save(tmp_path, slices(along(THICK)), "thick{}")
    save(tmp_path, slices(along([0]), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), "scout")
    save(tmp_path, slices(PatientID="other"), "other{}")
    assert [len(read_scan(tmp_path / name).frames) for name in ("thick3", "scout", "other0")] == [10, 24, 12]


def test_dicomdir(tmp_path):
    files = FileSet()
    for k, ds in enumerate(slices(StudyDate="20200101", StudyTime="1200", StudyID="1", AccessionNumber="")):
        ds.InstanceNumber = k
        files.add(ds)
    files.write(tmp_path)
    files._stage["t"].cleanup()
    assert read_scan(tmp_path / "DICOMDIR").volume.array.shape == read_scan(tmp_path).volume.array.shape == SHAPE


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"PatientID": "R18"}),
        ({}, {"PatientName": "Other^Test"}),
        ({}, {"PatientID": "R18", "Modality": "MR"}),
        ({"SeriesInstanceUID": "1.2.3"}, {"PatientID": "R18", "SeriesInstanceUID": "1.2.3"}),
        ({"PatientBirthDate": "19700101"}, {"PatientBirthDate": "19800101"}),
        (
            {"PatientID": "", "PatientName": "Anonymous"},
            {"PatientID": "", "PatientName": "Anonymous", "StudyInstanceUID": "1.2"},
        ),
    ],
)
def test_two_patients_are_never_resolved_by_a_guess(tmp_path, first, second):
    save(save(tmp_path, slices(along(THIN), **first), "a{}"), slices(SeriesNumber=7, **second), "b{}")
    with pytest.raises(JawsegError, match="different patients") as caught:
        read_scan(tmp_path)
    assert "Ramp" not in str(caught.value)
    assert len(read_scan(tmp_path, series=2).frames) == 24


def test_one_patient_spelled_two_ways(tmp_path):
    save(tmp_path, slices(along(THIN), SpecificCharacterSet="ISO_IR 192", PatientName="Müller^Jo"), "a{}")
    save(tmp_path, slices(along(THICK), SpecificCharacterSet="ISO_IR 100", PatientName="MÜLLER^JO^^"), "b{}")
    assert len(read_scan(tmp_path).frames) == 24


def test_duplicates_are_dropped_and_spare_a_damaged_copy(tmp_path):
    shutil.copytree(save(tmp_path / "a", slices()), tmp_path / "b")
    for name, length in (("a/003.dcm", -50), ("b/005.dcm", 500)):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:length])
    scan = read_scan(tmp_path)
    assert (scan.volume.array.shape, share_in_place(scan.volume)) == (SHAPE, 1)
    assert scan.corrections == ("Left out duplicates of 11 slices.",)


@pytest.mark.parametrize("length", [0, 100, 5000])
def test_a_blank_last_slice_is_refused_unless_it_has_a_copy(tmp_path, length):
    shutil.copytree(save(tmp_path / "a", slices()), tmp_path / "b")
    (tmp_path / "a/011.dcm").write_bytes(bytes(length))
    with pytest.raises(JawsegError, match=r"011\.dcm is cut short"):
        read_scan(tmp_path / "a")
    assert read_scan(tmp_path).volume.array.shape == SHAPE


@pytest.mark.parametrize("offset", [0, 0.7])
@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "ConvolutionKernel"])
def test_two_acquisitions_in_one_series_are_not_mixed(tmp_path, keyword, offset):
    save(tmp_path, slices(SeriesInstanceUID="1.2.3", **{keyword: "1"}), "a{}")
    later = slices(along(np.arange(11) * 2 + offset), SeriesInstanceUID="1.2.3", **{keyword: "2"})
    save(tmp_path, restore(later, lambda values: values + 500), "b{}")
    assert share_in_place(read_scan(tmp_path).volume) == 1
    assert share_in_place(read_scan(tmp_path, series=3).volume) == 0


def test_two_multiframe_files_of_one_series_are_not_mixed(tmp_path):
    other = restore(slices(SeriesInstanceUID="1.2.3"), lambda values: values + 500)
    save(tmp_path, dental(other, SliceThickness=2) + dental(slices(SeriesInstanceUID="1.2.3"), SliceThickness=2))
    assert [share_in_place(read_scan(tmp_path / name).volume) for name in ("000.dcm", "001.dcm")] == [0, 1]


def test_different_images_that_nothing_tells_apart_are_refused(tmp_path):
    other = restore(slices(SeriesInstanceUID="1.2.3"), lambda values: values + 500)
    with pytest.raises(JawsegError, match="different images at the same positions"):
        read_scan(save(tmp_path, slices(SeriesInstanceUID="1.2.3") + other))


def test_a_scan_made_in_overlapping_blocks_is_one_volume(tmp_path):
    first = slices(along(range(7)), SeriesInstanceUID="1.2.3", AcquisitionNumber=1)
    second = slices(along(range(6, 12)), SeriesInstanceUID="1.2.3", AcquisitionNumber=2)
    restore(second[:1], lambda values: values + 500)
    volume = read_scan(save(tmp_path, second + first)).volume
    assert (volume.array.shape, share_in_place(volume)) == (SHAPE, 1)


@pytest.mark.parametrize("count", [1, 4])
def test_a_short_rescan_is_not_interleaved(tmp_path, count):
    rescan = slices(along(np.arange(count) * 2 + 6.7), SeriesInstanceUID="1.2.3", AcquisitionNumber=2)
    whole = slices(SeriesInstanceUID="1.2.3", AcquisitionNumber=1)
    scan = read_scan(save(tmp_path, restore(rescan, lambda values: values + 500) + whole))
    assert (scan.volume.array.shape, share_in_place(scan.volume)) == (SHAPE, 1)
    assert f"Left out {count} slices of another acquisition" in scan.corrections[0]


def test_a_rescan_that_fills_a_gap_is_used(tmp_path):
    series = slices(AcquisitionNumber=1)
    for ds in series[4:7]:
        ds.AcquisitionNumber = 2
    scan = read_scan(save(tmp_path, series))
    assert (scan.volume.array.shape, share_in_place(scan.volume), scan.corrections) == (SHAPE, 1, ())


def test_a_reference_picture_inside_the_series_is_left_out(tmp_path):
    picture = slices(along([3]), across=Y, down=X, SeriesInstanceUID="1.2.3")
    scan = read_scan(save(tmp_path, picture + slices(SeriesInstanceUID="1.2.3")))
    assert share_in_place(scan.volume) == 1
    assert "do not fit the stack: series 3" in scan.corrections[1]


def test_slices_that_each_got_their_own_series_uid(tmp_path):
    series = slices()
    for ds in series:
        ds.SeriesInstanceUID = uid.generate_uid()
    assert read_scan(save(tmp_path, series)).volume.array.shape == SHAPE


def test_zip_in_a_zip_in_a_folder_leaves_nothing_behind(disc, tmp_path, monkeypatch):
    for name in ("inner", "outer", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    zipped(tmp_path / "inner/disc.zip", disc)
    zipped(tmp_path / "outer/download.ZIP", tmp_path / "inner")
    assert len(read_scan(tmp_path / "outer").frames) == 24
    assert not list((tmp_path / "temporary").iterdir())
    with pytest.raises(JawsegError, match="inside 2 other zips"):
        read_scan(zipped(tmp_path / "third.zip", tmp_path / "outer"))


def test_zip_names_stay_inside_its_folder_and_do_not_collide(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with zipfile.ZipFile(tmp_path / "scan.zip", "w") as archive:
        for k, path in enumerate(save(tmp_path / "scan", slices()).iterdir()):
            archive.writestr(f"../../{'aA'[k % 2]}{k // 2}", path.read_bytes())
    assert read_scan(tmp_path / "scan.zip").volume.array.shape == SHAPE
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scan", "scan.zip", "temporary"]


def test_errors_name_the_zip_and_the_file_in_it(tmp_path):
    path = save(tmp_path / "scan", slices()) / "004.dcm"
    path.write_bytes(path.read_bytes()[:-20])
    archive = zipped(tmp_path / "scan.zip", tmp_path / "scan")
    with pytest.raises(JawsegError, match=r"scan\.zip.004\.dcm is cut short"):
        read_scan(archive)
    archive.write_bytes(archive.read_bytes()[:2000])
    with pytest.raises(JawsegError, match=r"scan\.zip is cut short"):
        read_scan(archive)


@pytest.mark.parametrize(("limit", "cause"), [("MAX_FILES", "too many files"), ("MAX_UNPACKED_BYTES", "too large")])
def test_limits_of_a_zip(tmp_path, monkeypatch, limit, cause):
    archive = zipped(tmp_path / "scan.zip", save(tmp_path / "scan", slices()))
    monkeypatch.setattr(limits, limit, 11)
    with pytest.raises(JawsegError, match=cause):
        read_scan(archive)


def test_paths_that_hold_no_scan(tmp_path):
    for name in ("notes.txt", "scan.7z"):
        (tmp_path / name).write_text("text")
    for name, cause in (("", "holds no scan"), ("notes.txt", "not a scan"), ("scan.7z", "Unpack"), ("x", "not exist")):
        with pytest.raises(JawsegError, match=cause):
            read_scan(tmp_path / name)


def test_real_cbct(data):
    scan = read_scan(data / "validation/cbct/dicom")
    assert (scan.volume.array.shape, scan.volume.array.dtype, scan.corrections) == ((330, 360, 360), np.int16, ())


@pytest.mark.parametrize("name", ["000.dcm", "005.dcm", "011.dcm"])
@pytest.mark.parametrize("kept", [0, 132, 400])
def test_a_zero_filled_slice_in_a_zip_is_refused_by_name(tmp_path, name, kept):
    path = save(tmp_path / "scan", slices()) / name
    path.write_bytes(path.read_bytes()[:kept] + bytes(500_000))
    with pytest.raises(JawsegError, match=rf"scan\.zip.{name} is cut short"):
        read_scan(zipped(tmp_path / "scan.zip", tmp_path / "scan"))


def test_a_zero_filled_header_is_not_read_to_its_end():
    rest = io.BytesIO(bytes(1 << 22))
    assert parse_header(bytes(128) + b"DICM", rest)[1] is None
    assert rest.tell() < 1 << 16


def test_a_zip_of_zeros_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.dcm", bytes(128) + b"DICM" + bytes(2_000_000))
    monkeypatch.setattr(limits, "SMALL_UNPACKED_BYTES", 1_000_000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(JawsegError, match="all but blank"):
        read_scan(tmp_path / "a.zip")


@pytest.mark.skipif(os.name == "nt", reason="On Windows a temporary file has a name until its process ends.")
def test_no_file_of_a_zip_ever_has_a_name_on_disk(disc, tmp_path, monkeypatch):
    for name in ("inner", "temporary"):
        (tmp_path / name).mkdir()
    zipped(tmp_path / "inner/disc.zip", disc)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(archives, "_IN_MEMORY_BYTES", 0)
    with locate(zipped(tmp_path / "outer.zip", tmp_path / "inner")) as found, found.series[0].files[0].open_pixels():
        assert not list((tmp_path / "temporary").iterdir())
        assert len(found.read().frames) == 24


def test_a_slice_that_fails_its_checksum_in_a_zip(tmp_path):
    last = save(tmp_path / "scan", slices(shape=(90, 90))) / "011.dcm"
    with zipfile.ZipFile(path := tmp_path / "scan.zip", "w") as archive:
        for file in last.parent.iterdir():
            archive.write(file, file.name)
    path.write_bytes(path.read_bytes().replace(last.read_bytes(), last.read_bytes()[:-1] + b"\x55"))
    with pytest.raises(JawsegError, match=r"011\.dcm is cut short \(truncated\) or damaged"):
        read_scan(path)


def test_reading_leaves_the_bytes_of_a_name_and_the_callers_warnings(tmp_path):
    for path in save(tmp_path, slices(SpecificCharacterSet="ISO_IR 192", PatientName="abcd")).iterdir():
        path.write_bytes(path.read_bytes().replace(b"abcd", "Иван".encode("cp1251")))
    assert read_scan(tmp_path).headers[0].get_item("PatientName").value == "Иван".encode("cp1251")
    with quietly(), ThreadPoolExecutor(1) as other_thread:
        warnings.warn("silenced", stacklevel=1)
        assert isinstance(other_thread.submit(warnings.warn, "heard").exception(), UserWarning)
    with pytest.raises(UserWarning):
        warnings.warn("heard", stacklevel=1)
