"""Which cases a folder or list holds, and what their folders are called."""

import csv
import io
import random
import unicodedata
from pathlib import Path

import pytest
import SimpleITK as sitk
from phantoms import head_scan
from scans.forms import slices

from jawseg.batch.case_list import read_case_list
from jawseg.batch.cases import BatchCase, cases_in
from jawseg.batch.folder_names import folder_names
from jawseg.errors import JawsegError


@pytest.fixture
def folder(tmp_path):
    for name in ("scans/a.nii.gz", "scans/Müller, J.nii", "scans/p3/DICOM/1", "CT/1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path.resolve()


def listed(folder, text, encoding="utf-8"):
    (folder / "list.csv").write_bytes(text.encode(encoding))
    return [(c.name, c.path.relative_to(folder).as_posix(), c.series) for c in read_case_list(folder / "list.csv")]


@pytest.mark.parametrize(
    "text",
    [
        'case,scan,series\n007,scans/a.nii.gz,\n,"scans/Müller, J.nii",\nP3,scans/p3,4\n',
        "\ufeffCase;Scan;Series\r\n007;scans\\a.nii.gz;\r\n;scans\\Müller, J.nii;\r\nP3;scans\\p3\\;4,0\r\n;;\r\n",
        "sep=;\nPatient ID;File path;Series Number\r007;scans/a.nii.gz\r;scans/Müller, J.nii\rP3;scans/p3;4",
        'Scans,,\n1 May,,\n,,\nid, path, series\n007 , scans/a.nii.gz,\n\n, "scans/Müller, J.nii"\nP3,scans/p3,4.0',
        "series\tnotes\tscans\tcase\n\ta;b,c\tscans/a.nii.gz\t007\n\t\tscans/Müller, J.nii\n4\t\t./scans/p3\tP3\n",
        ',case,scan,path,series,,\n0,007,pre,scans/a.nii.gz,,,\n1,,pre,"""scans/Müller, J.nii"""\n2,P3,post,scans/p3,4',
        'case,scan,series\n007,scans/a.nii.gz,\n007,scans/../scans/a.nii.gz,\ncase,scan,series\n,"scans/Müller, J.nii"'
        "\nP3,scans/p3,4\n",
        "case;scan;Series No.;type\n007;scans/a.nii.gz;;CT\n;scans/Müller, J.nii;;CT\nP3;scans/p3;4;CBCT\n",
        'Scans,3\nid,path,SeriesNr,Pre/post,CT\n007,scans/a.nii.gz,,"2\nlines",\n,"scans/Müller, J.nii"\nP3,scans/p3,4',
    ],
)
def test_a_table_as_people_save_it(folder, text):
    expected = [("007", "scans/a.nii.gz", None), ("Müller, J", "scans/Müller, J.nii", None), ("P3", "scans/p3", 4)]
    assert listed(folder, text) == expected


@pytest.mark.parametrize("head", ["", "scan\n", "scans\n", "Scans\n\nPath\n"])
def test_a_plain_list_of_paths(folder, head):
    found = listed(folder, f'{head}gone.nii\nscans/Müller, J.nii\n"{folder / "scans/p3"}"\n')
    assert [path for _, path, _ in found] == ["gone.nii", "scans/Müller, J.nii", "scans/p3"]


@pytest.mark.parametrize("first", ["scans/a.nii.gz", "gone.nii", "p9"])
def test_a_row_with_a_modality_is_no_header(folder, first):
    (folder / "p9").mkdir()
    found = listed(folder, f"scan,modality,format\n{first},CT,DICOM\nscans/p3,CBCT,DICOM\n")
    assert [path for _, path, _ in found] == [first, "scans/p3"]


def test_a_comment_is_skipped_but_no_numbered_case(folder):
    assert listed(folder, "case,scan\n# to do,\n# 1,scans/p3\n") == [("# 1", "scans/p3", None)]


def test_a_patient_named_like_a_heading_is_not_lost(folder):
    assert [name for name, _, _ in listed(folder, "CT\nscans/p3\n")] == ["CT", "p3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Fall;Datei\n1;scans/a.nii.gz\n", "heading 'scan'"),
        ("scans/a.nii.gz,CT\nscans/p3,CT\n", "heading 'scan'"),
        ('scan,note\nscans/a.nii.gz,"thin\nscans/p3,good\n', "quote before 'thin' runs on to line 3"),
        ('scan,note\nscans/a.nii.gz,"thin\nscans/p3,"good"\n', "quote before 'thin'"),
        ("case,scan\n1,scans/a.nii.gz\n2,\n", "line 3: expected the path"),
        ("case,scan\n1,scans/Müller, J.nii\n", "line 2: expected 2 cells"),
        ("scan,series\nscans/p3,best\n", "line 2: expected a series number"),
        ("scan,series\nscans/p3,1.000\n", "line 2: expected a series number"),
        ("ct,cbct\nscans/a.nii.gz,scans/p3\n", "'ct' and 'cbct'"),
    ],
)
def test_an_ambiguous_table_is_refused(folder, text, message):
    with pytest.raises(JawsegError, match=message):
        listed(folder, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_with_the_cure(folder, encoding):
    with pytest.raises(JawsegError, match="CSV UTF-8"):
        listed(folder, "scan\nscans/Müller, J.nii\n", encoding)


def test_a_folder_gives_its_volumes_zips_subfolders_and_loose_series(folder):
    scans = folder / "scans"
    for name in ("b.ZIP", "notes.txt", "c.7z", "._a.nii.gz", "__MACOSX/a", "out/a/labels.nii.gz", "old/batch.json"):
        (scans / name).parent.mkdir(parents=True, exist_ok=True)
        (scans / name).touch()
    sitk.WriteImage(head_scan().to_sitk(), scans / "d.mhd")
    for patient in "xy":
        for number, image in enumerate(slices(PatientID=patient)):
            image.save_as(scans / f"{patient}{number}.dcm", enforce_file_format=True)
    cases, ignored = cases_in(scans, scans / "out")
    assert list(folder_names(cases, {}, []).values()) == ["Müller, J", "a", "b", "d", "p3", "scans_x0", "scans_y0"]
    assert [path.name for path in ignored] == ["c.7z", "notes.txt", "old"]


@pytest.mark.parametrize(
    ("case", "changed", "matters"),
    [
        ("scans/p3", "scans/p3/DICOM/1", True),
        ("scans/p3", "scans/p3/DICOM/2", True),
        ("scans/p3", "scans/p3/.DS_Store", False),
        ("scans/p3/DICOM/1", "scans/p3/DICOM/2", True),
        ("scans/a.nii.gz", "scans/b.nii.gz", False),
        ("scans/d.mhd", "scans/voxels.raw", True),
    ],
)
def test_a_stamp_follows_every_file_of_the_scan(folder, case, changed, matters):
    (folder / "scans/d.mhd").write_bytes(b"NDims = 3\r\nElementDataFile = voxels.raw\r\n")
    before = BatchCase(folder / case, "").stamp()
    (folder / changed).write_text("other")
    assert (BatchCase(folder / case, "").stamp() != before) == matters


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ([("a.nii.gz", "a"), ("A.nrrd", "A"), ("a-2.nii", "a-2")], ["a", "A-3", "a-2"]),
        ([("p1/ct.nii", "ct"), ("p2/ct.nii", "ct")], ["p1_ct", "p2_ct"]),
        ([("pre.nii", "P1"), ("post.nii", "P1")], ["P1_pre", "P1_post"]),
        ([("p", "p", 2), ("p", "p", 3)], ["p_series2", "p_series3"]),
        ([("a", "../../x"), ("b", ".."), ("c", "NUL"), ("d", "1/2: ?")], ["_.._x", "case", "_NUL", "1_2_ _"]),
        ([("Summary.CSV", "Summary.CSV")], ["Summary.CSV-2"]),
    ],
)
def test_folder_names(tmp_path, cases, expected):
    cases = [BatchCase(tmp_path / path, *rest) for path, *rest in cases]
    assert list(folder_names(cases, {}, ["summary.csv"]).values()) == expected


@pytest.mark.parametrize("seed", range(20))
def test_two_cases_never_share_a_folder_on_any_system(tmp_path, seed):
    rng, pieces = random.Random(seed), ["a", "A", "é", "e\u0301", ".", " ", "/", "\\", "-2", "\udcff", "é" * 200]
    cases = [BatchCase(tmp_path / f"scan.nii{' ' * n}", "".join(rng.choices(pieces, k=2))) for n in range(40)]
    kept = folder_names(cases[::2], {}, [])
    names = folder_names(cases, kept, [])
    assert kept.items() <= names.items()
    assert len({name.lower().replace("e\u0301", "é").rstrip(". ") for name in names.values()}) == len(cases)
    assert all(Path(name).name == name and name[0] != "." and len(name.encode()) < 200 for name in names.values())


@pytest.mark.parametrize("seed", range(40))
def test_any_table_that_a_spreadsheet_saves(folder, seed):
    rng, paths = random.Random(seed), ["scans/a.nii.gz", "scans/Müller, J.nii", "scans/p3", "CT"]
    cases = [(f"A-{n}", path, n or None) for n, path in enumerate(rng.sample(paths, rng.randint(1, 4)))]
    notes = ["", "a; b", "thin, 0,5 mm", "pre|post", 'the "good" one', "two\nlines", "it's 1,5"]
    columns = [*zip(("case", "scan", "series"), *cases, strict=True), ("notes", *rng.choices(notes, k=len(cases)))]
    text, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting)
    writer.writerows(
        [["Study 12, May", "", "", ""]] * rng.randint(0, 1) + list(zip(*rng.sample(columns, 4), strict=True))
    )
    assert listed(folder, unicodedata.normalize(rng.choice(["NFC", "NFD"]), text.getvalue())) == cases
