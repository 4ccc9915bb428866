"""A correction reaches every file of a result's folder, and no command loses it."""

import json
import shutil
import zipfile
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
from commands import jawseg as command
from commands import refusal
from outputs.correctable import (
    BONE,
    CANAL,
    FINE,
    LINE_MM,
    TEETH,
    canal_along,
    edit_file,
    labels_in,
    moved_mm,
    report,
    resected,
    rewrite,
    scan_volume,
    segment,
    slab,
    surface,
    write_series,
)
from outputs.shapes import contents, result_of
from phantoms import CENTRE, LABELS, head_labels, head_scan, write
from scans import forms
from toy_models import threshold_model

import jawseg
from jawseg.outputs import check_request
from jawseg.outputs.label_files import write_nifti_labels
from jawseg.scans import read_labels

OUT = Path("out")
UPDATE = ("update", "out", "--scan", "scan")
SEGMENT = ("segment", "scan", "-o", "out", "--model=toy.jawseg")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    result = segment(write_series(folder / "scan", scan_volume()))
    result.save(folder / "out", "labels,stl,teeth,report,seg-nrrd,dicom-seg")
    threshold_model().save(folder / "toy.jawseg")
    return folder, result


@pytest.fixture
def result(saved, tmp_path, monkeypatch):
    """The model's result, in a current folder that has it in `out` and its DICOM series in `scan`."""
    monkeypatch.chdir(shutil.copytree(saved[0], tmp_path / "case"))
    return saved[1]


def is_away(points_mm):
    return np.abs(points_mm[:, 0] - 3.25) > 10


def current_files():
    return {name: data for name, data in contents(OUT).items() if data and not name.startswith("earlier")}


def assert_all_files_hold(labels, scan):
    """And that report.json lists just those that are there."""
    values = report(OUT)["labels"]
    for name in "labels.nii.gz", "labels.seg.nrrd", "seg.dcm":
        found = read_labels(OUT / name, scan=scan, only=values.__contains__)
        for label, value in found.names.items():
            np.testing.assert_array_equal(found.volume.array == value, labels == values[label], f"{name} {label}")
    np.testing.assert_array_equal(read_labels(OUT / "teeth.nii.gz").volume.array != 0, np.isin(labels, (3, TEETH)))
    assert report(OUT)["volumes_ml"]["mandible"] == pytest.approx(np.sum(labels == BONE) * FINE.voxel_ml, abs=1e-3)
    assert set(current_files()) == {*report(OUT)["files"], *report(OUT)["state"], "report.json"}


def test_a_loaded_result_is_the_saved_one(result):
    loaded = jawseg.load_result("out", "scan")
    np.testing.assert_array_equal(loaded.labels.array, result.labels.array)
    for tolerance_mm in 0.2, 0.1:
        one, other = (each.mesh("mandible", tolerance_mm=tolerance_mm) for each in (loaded, result))
        np.testing.assert_array_equal(one.vertices[one.faces], other.vertices[other.faces])
    assert (loaded.findings, loaded.structures, dict(loaded.teeth)) == (
        result.findings,
        result.structures,
        dict(result.teeth),
    )
    assert loaded.canals.to_json() == result.canals.to_json() and not loaded.corrected


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.seg.nrrd", "seg.dcm", "elsewhere", "python"])
def test_one_edit_renews_every_file(result, name):
    before, old_surface, wanted = current_files(), surface(OUT), resected(result.labels)
    old_seg = pydicom.dcmread(OUT / "seg.dcm")
    if name == "python":
        jawseg.load_result("out", "scan").with_labels(wanted).save("out")
    elif name == "elsewhere":
        assert command(*UPDATE, "--labels", edit_file(OUT / "labels.nii.gz", resected, Path("mine.nrrd"))) == 0
    else:
        rewrite(OUT / name, result.with_labels(wanted), Path("editor"))
        edited = (OUT / name).read_bytes()
        assert command(*UPDATE) == 0
        assert (OUT / "earlier/1" / name).read_bytes() == edited
    assert_all_files_hold(wanted, result.scan)
    assert surface(OUT).body_count == 2 and moved_mm(old_surface, surface(OUT), is_away) < 0.2
    assert report(OUT)["corrected"] and report(OUT)["findings"] != json.loads(before["report.json"])["findings"]
    assert (
        current_files().keys() == {*before, ".jawseg-corrected"}
        and current_files()["report.html"] != before["report.html"]
    )
    seg = pydicom.dcmread(OUT / "seg.dcm")
    assert seg.SeriesInstanceUID != old_seg.SeriesInstanceUID and seg.SOPInstanceUID != old_seg.SOPInstanceUID
    assert {segment.SegmentAlgorithmType for segment in seg.SegmentSequence} == {"SEMIAUTOMATIC"}


def test_labels_teeth_and_canals_can_be_edited_at_once(result):
    edit_file(OUT / "labels.nii.gz", resected)
    edit_file(OUT / "teeth.nii.gz", lambda teeth: (teeth.array != 0) * np.uint8(47))
    markups = json.loads((OUT / "canals.mrk.json").read_text())
    for point in markups["markups"][0]["controlPoints"]:
        point["position"][0] -= 1.5
    (OUT / "canals.mrk.json").write_text(json.dumps(markups))
    updated = jawseg.update_result("out", "scan")
    assert_all_files_hold(updated.labels.array, result.scan)
    assert [path.name for path in (OUT / "teeth").iterdir()] == ["47.stl"] and surface(OUT).body_count == 2
    shift_mm = surface(OUT, "mandibular_canal").vertices.mean(0) - result.mesh("mandibular_canal").vertices.mean(0)
    assert shift_mm[0] == pytest.approx(-1.5, abs=0.5)
    assert [tooth["number"] for tooth in report(OUT)["teeth"]["teeth"]] == [47]


@pytest.mark.parametrize("layer", [0, 1])
def test_an_erasure_in_one_layer_of_a_segmentation_is_not_hidden_by_the_other(result, layer):
    erased, (array, header) = (
        slab(FINE, "x", -30, -6) & (result.labels.array == TEETH),
        nrrd.read("out/labels.seg.nrrd"),
    )
    array[layer][erased.T] = 0
    nrrd.write("out/labels.seg.nrrd", array, header)
    assert command(*UPDATE) == 0 and erased.any()
    assert_all_files_hold(np.where(erased, 0, result.labels.array), result.scan)


def test_edits_that_disagree_are_refused_by_name_until_one_is_chosen(result, capsys):
    edit_file(OUT / "labels.nii.gz", resected)
    rewrite(OUT / "labels.seg.nrrd", result.with_teeth(0 * result.labels.array), Path("editor"))
    before = contents(OUT)
    for options in (), ("--labels", "out/labels.nii.gz"):
        assert "labels.nii.gz and labels.seg.nrrd have been edited" in refusal(capsys, *UPDATE, *options)
    assert contents(OUT) == before
    assert command(*UPDATE, "--labels", "out/labels.nii.gz", "--set-aside") == 0
    assert_all_files_hold(resected(result.labels), result.scan)
    assert (OUT / "earlier/1/labels.seg.nrrd").read_bytes() == before["labels.seg.nrrd"]


def test_an_editor_that_stays_open_does_not_put_back_a_canal_that_was_cut(result):
    gap, labels = slab(FINE, "z", -1.5, 6.5) & slab(FINE, "x", 5, 30), result.labels.array
    first = result.labels.with_array(np.where(gap & (labels == BONE), 0, labels).astype(np.uint8))
    for in_editor in first.array, resected(first):
        edit_file(OUT / "labels.nii.gz", lambda volume, array=in_editor: array)
        updated = jawseg.update_result("out", "scan")
        np.testing.assert_array_equal(updated.labels.array, np.where(gap, 0, in_editor))
    np.testing.assert_array_equal(updated.with_labels(labels).labels.array, labels)


def test_a_canal_that_is_both_painted_and_dragged_is_refused(result, capsys):
    edit_file(OUT / "labels.nii.gz", lambda labels: np.where(slab(FINE, "z", 0, 30), 0, labels.array).astype(np.uint8))
    (OUT / "canals.mrk.json").write_text('{"markups": []}')
    assert "labels.nii.gz and canals.mrk.json" in refusal(capsys, *UPDATE)


def test_a_canal_can_be_drawn_where_none_was_found(result):
    drawn = (OUT / "canals.mrk.json").read_bytes()
    result.with_canals({}).save("out")
    assert not (OUT / "canals.mrk.json").exists()
    (OUT / "canals.mrk.json").write_bytes(drawn)
    assert set(jawseg.update_result("out", "scan").canals) == {"left"}
    assert (OUT / "mandibular_canal.stl").exists() and (OUT / "earlier/1/canals.mrk.json").read_bytes() == drawn


def test_an_output_is_added_without_touching_the_others(result, capsys):
    before = current_files()
    (OUT / "mandible.stl").write_bytes(b"smoothed in another program")
    edit_file(OUT / "labels.nii.gz", resected, OUT / "Segmentation.nrrd")
    assert command(*UPDATE, "--outputs", "rtstruct") == 0
    assert "Segmentation.nrrd, give it with --labels" in capsys.readouterr().out
    changed = {name for name, data in current_files().items() if before.get(name) != data}
    assert changed == {"rtstruct.dcm", "report.json", "mandible.stl", "Segmentation.nrrd"}
    assert "mandible.stl has been edited" in refusal(capsys, *UPDATE, "--labels", "out/Segmentation.nrrd")
    assert command(*UPDATE, "--labels", "out/Segmentation.nrrd", "--set-aside") == 0
    assert (OUT / "earlier/1/mandible.stl").read_bytes() == b"smoothed in another program"


def test_an_output_that_the_user_deleted_does_not_come_back(result):
    (OUT / "seg.dcm").unlink()
    jawseg.update_result("out", "scan", labels=resected(result.labels))
    assert not (OUT / "seg.dcm").exists()


@pytest.mark.parametrize("how", ["edited", "updated", "meshed"])
def test_the_models_labels_never_replace_a_correction_unless_told_to(result, capsys, how):
    path = edit_file(OUT / "labels.nii.gz", resected, OUT / "corrected.nii.gz" if how == "meshed" else None)
    if how != "edited":
        assert command(*(("mesh", path, "-o", "out") if how == "meshed" else UPDATE)) == 0
    before = contents(OUT)
    assert "jawseg update" in refusal(capsys, *SEGMENT, "--outputs=dicom-seg")
    for other in result, result.with_teeth(0 * result.labels.array):
        with pytest.raises(jawseg.JawsegError, match=r"correction|edited"):
            other.save("out", "ply", replace=True)
    assert contents(OUT) == before
    assert command(*SEGMENT, "--outputs=stl", "--set-aside") == 0
    assert surface(OUT).body_count == 1 and not report(OUT)["corrected"]
    assert before[path.name] in contents(OUT).values()


def test_the_models_labels_come_back_and_the_correction_stays_a_result(result):
    before = current_files()
    jawseg.update_result("out", "scan", labels=resected(result.labels))
    assert command(*UPDATE, "--revert") == 0
    assert_all_files_hold(result.labels.array, result.scan)
    assert current_files().keys() == before.keys() and current_files()["mandible.stl"] == before["mandible.stl"]
    earlier = jawseg.load_result("out/earlier/1", "scan")
    np.testing.assert_array_equal(earlier.labels.array, resected(result.labels))


def test_a_result_in_memory_takes_in_the_file_that_was_edited(result):
    path = edit_file(OUT / "labels.nii.gz", resected)
    result.with_labels(nibabel.load(path)).save("out")
    assert_all_files_hold(resected(result.labels), result.scan)


def test_meshing_without_the_scan_sets_the_rest_aside_until_an_update(result, capsys):
    before, old_surface = current_files(), surface(OUT)
    path = edit_file(OUT / "labels.nii.gz", resected, OUT / "corrected.nii.gz")
    for folder in "elsewhere", "out":
        assert command("mesh", path, "-o", folder) == 0
        assert surface(Path(folder)).body_count == 2 and moved_mm(old_surface, surface(Path(folder)), is_away) < 0.2
    assert {Path(name).suffix for name in report(OUT)["files"]} == {".stl"}
    assert [finding["code"] for finding in report(OUT)["findings"]] == ["not_updated"]
    assert (OUT / "earlier/1/seg.dcm").read_bytes() == before["seg.dcm"]
    path.rename("away.nii.gz")
    assert "corrected.nii.gz, from which" in refusal(capsys, *UPDATE)
    Path("away.nii.gz").rename(path)
    assert command(*UPDATE) == 0
    path.unlink()
    assert_all_files_hold(resected(result.labels), result.scan)


@pytest.mark.parametrize("value", [5, 6])
def test_a_painted_value_gets_its_name_and_the_others_keep_theirs(result, value):
    piece = slab(FINE, "x", 1.5, 5) & (result.labels.array == BONE)
    path = edit_file(OUT / "labels.nii.gz", lambda labels: np.where(piece, value, labels.array).astype(np.uint8))
    assert command("mesh", path, "-o", "out", "--labels", f"resection={value}") == 0
    assert {path.stem for path in OUT.glob("*.stl")} == {"mandible", "lower_teeth", "mandibular_canal", "resection"}
    assert command(*UPDATE) == 0
    assert report(OUT)["labels"] == {"mandible": BONE, "lower_teeth": TEETH, "mandibular_canal": CANAL, "resection": 6}
    assert_all_files_hold(np.where(piece, 6, result.labels.array), result.scan)
    assert command(*UPDATE, "--labels", edit_file(path, lambda labels: labels.array), "--names", "graft=6") == 0
    assert (OUT / "graft.stl").exists() and not (OUT / "resection.stl").exists()


def test_a_single_mask_replaces_its_own_structure_alone(result, capsys):
    def solid(labels):
        return (resected(labels) != 0).astype(np.uint8)

    assert "single mask" in refusal(capsys, *UPDATE, "--labels", edit_file(OUT / "labels.nii.gz", solid, Path("a.nii")))
    assert command(*UPDATE, "--labels", Path("a.nii").rename("Mandible.nii")) == 0
    assert_all_files_hold(resected(result.labels), result.scan)


def test_a_nameless_mask_in_memory_does_not_turn_everything_into_label_1(result):
    with pytest.raises(jawseg.JawsegError, match="single mask"):
        result.with_labels(result.labels.array > 0)


def test_labels_without_any_canal_say_that_none_is_drawn(result):
    labels, values = result.labels.array, result.structures.labels
    corrected = result.with_labels(np.where(labels == values["mandibular_canal"], values["mandible"], labels))
    assert not corrected.canals and "canal_not_drawn" in [finding.code for finding in corrected.findings]


def test_another_scan_is_refused_but_the_same_voxels_in_another_file_are_not(result, capsys):
    write(Path("other.nii"), head_scan(FINE, seed=1))
    assert "another scan" in refusal(capsys, "update", "out", "--scan", "other.nii")
    assert "holds no result" in refusal(capsys, "update", "scan", "--scan", "scan")
    jawseg.update_result("out", scan_volume(), labels=resected(result.labels))
    assert not (OUT / "seg.dcm").exists() and (OUT / "earlier/1/seg.dcm").exists()


@pytest.mark.parametrize("fault", ["stated axes", "two forms"])
def test_a_correction_is_not_mirrored_where_a_viewer_shows_the_scan_elsewhere(tmp_path, monkeypatch, fault):
    monkeypatch.chdir(tmp_path)
    image = head_scan().to_nibabel()
    if fault == "two forms":
        image.set_qform(np.diag([-1, -1, 1, 1]) @ image.affine + np.eye(4, k=3) * 30, "scanner")
        image.set_sform(image.get_sform(), "aligned")
    else:
        image = nibabel.Nifti1Image(image.dataobj, np.diag([-1, 1, 1, 1]) @ image.affine)
    image.to_filename("scan.nii")
    result = jawseg.segment("scan.nii", threshold_model(), axes="LPS" if fault == "stated axes" else None)
    result.save("out", "labels,stl")
    wanted = result.labels.array * (np.arange(result.labels.array.shape[2]) < 30)
    expected = result.with_labels(wanted).mesh("mandible").vertices
    edit_file(OUT / "labels.nii.gz", lambda labels: wanted.astype(np.uint8))
    for arguments in ("mesh", "out/labels.nii.gz", "-o", "out"), ("update", "out", "--scan", "scan.nii"):
        assert command(*arguments) == 0
        np.testing.assert_allclose(surface(OUT).bounds, [expected.min(0), expected.max(0)], atol=1e-3)


def test_a_scan_that_was_restacked_is_read_so_again(tmp_path):
    folder = write_series(tmp_path / "slices", head_scan())
    series = [pydicom.dcmread(path) for path in sorted(folder.iterdir())]
    source = forms.save(tmp_path / "scan", forms.dental(series, SliceThickness=1.5))
    restacked = jawseg.read_scan(source).restacked()
    result_of(restacked.volume.with_array(head_labels().array), LABELS, restacked).save(tmp_path / "out", "labels")
    assert jawseg.load_result(tmp_path / "out", source).labels.grid.matches(restacked.volume.grid)
    check_request(jawseg.read_scan(source), tmp_path / "out", "labels")


def test_a_result_whose_hidden_files_are_lost_can_still_be_corrected(result):
    old_surface = surface(OUT)
    (OUT / ".jawseg-model").write_bytes(b"damaged")
    edit_file(OUT / "labels.nii.gz", resected)
    updated = jawseg.update_result("out", "scan")
    assert_all_files_hold(resected(result.labels), result.scan)
    assert moved_mm(old_surface, surface(OUT), is_away) < 0.2 and list(updated.teeth) == list(result.teeth)


class TestFormat1:
    """Release 0.2.0 wrote `out` from the phantom, and `meshed` by meshing corrected.nii.gz in a copy of it."""

    @pytest.fixture(autouse=True)
    def unpack(self, tmp_path, monkeypatch):
        with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
            archive.extractall(tmp_path)
        monkeypatch.chdir(tmp_path)

    def test_it_opens_as_it_was_and_gets_more_outputs(self):
        labels, old = labels_in(OUT / "labels.nii.gz"), current_files()
        loaded = jawseg.update_result("out", "scan.nii.gz", outputs="teeth")
        np.testing.assert_array_equal(labels_in(OUT / "labels.nii.gz"), labels)
        assert (OUT / "mandible.stl").read_bytes() == old["mandible.stl"] and list(OUT.glob("teeth/*.stl"))
        assert not loaded.corrected and report(OUT)["format_version"] == 2

    @pytest.mark.parametrize("lost", [None, "report.html", "meshed first"])
    def test_it_can_be_corrected_in_place(self, lost):
        labels, old_surface = read_labels(OUT / "labels.nii.gz").volume, surface(OUT)
        edit_file(OUT / "labels.nii.gz", resected)
        if lost == "report.html":
            (OUT / lost).unlink()
        elif lost:
            assert command("mesh", "out/labels.nii.gz", "-o", "out") == 0
        updated = jawseg.update_result("out", "scan.nii.gz")
        np.testing.assert_array_equal(labels_in(OUT / "labels.nii.gz"), resected(labels))
        assert surface(OUT).body_count == 2 and moved_mm(old_surface, surface(OUT), is_away) < 0.2
        assert updated.corrected and "mandibular_canal" in updated.volumes_ml
        if lost == "report.html":
            with pytest.raises(jawseg.JawsegError, match="no longer"):
                updated.uncorrected()
        else:
            np.testing.assert_array_equal(
                jawseg.load_result("out", "scan.nii.gz").uncorrected().labels.array, labels.array
            )

    def test_a_correction_that_was_meshed_is_kept_and_reaches_the_rest(self):
        with pytest.raises(jawseg.JawsegError, match="correction"):
            segment("scan.nii.gz").save("meshed", "seg-nrrd")
        updated = jawseg.update_result("meshed", "scan.nii.gz")
        np.testing.assert_array_equal(labels_in("meshed/labels.nii.gz"), labels_in("meshed/corrected.nii.gz"))
        np.testing.assert_array_equal(updated.uncorrected().labels.array, labels_in(OUT / "labels.nii.gz"))


class TestSingleMasks:
    @pytest.fixture
    def two_of_each(self, result):
        """With two teeth, and a canal on each side."""
        row = result.labels.array == TEETH
        is_outer = np.arange(FINE.shape[2]) < np.nonzero(row)[2].mean()
        numbers = np.where(is_outer, np.uint8(47), np.uint8(46)) * row
        right = canal_along(LINE_MM * (-1, 1, 1) + (2 * CENTRE[0], 0, 0))
        result = result.with_teeth(numbers).with_canals({**result.canals, "right": right})
        assert set(result.teeth) == {46, 47}
        return result

    @pytest.mark.parametrize("name", ["tooth_46.nii", "lower_right_first_molar_fdi46.nii", "named.nii"])
    def test_that_of_one_tooth_leaves_the_other_teeth(self, two_of_each, name):
        numbers = two_of_each.teeth.labels.array
        mask = (numbers == 46) & (np.indices(numbers.shape)[0] > np.nonzero(numbers == 46)[0].min())
        names = {"tooth_46": 1} if name == "named.nii" else {}
        write_nifti_labels(Path(name), two_of_each.labels.with_array(mask.astype(np.uint8)), names)
        wanted = np.where((numbers == 46) & ~mask, 0, numbers)
        np.testing.assert_array_equal(two_of_each.with_labels(name).teeth.labels.array, wanted)

    def test_that_of_one_canal_leaves_the_other(self, two_of_each):
        labels = two_of_each.labels
        left = (labels.array == CANAL) & slab(FINE, "x", 0, 50)
        mask = left & slab(FINE, "z", -50, 5)
        path = Path("left_inferior_alveolar_canal.nii")
        write(path, labels.with_array(mask.astype(np.uint8)))
        corrected = two_of_each.with_labels(path)
        assert set(corrected.canals) == {"left", "right"} and (left & ~mask).any()
        assert ((labels.array == CANAL) & ~left).any()
        np.testing.assert_array_equal(corrected.labels.array, np.where(left & ~mask, BONE, labels.array))

    @pytest.mark.parametrize(("value", "names"), [(1, "plate"), (1, {"plate": 1}), (6, {"plate": 6})])
    def test_one_that_is_given_a_name_erases_nothing_else(self, result, value, names):
        plate = slab(FINE, "x", 1.5, 5) & (result.labels.array == BONE)
        path = Path("mine.nii")
        write(path, result.labels.with_array(plate * np.uint8(value)))
        for mask in plate * np.uint8(value), path:
            corrected = result.with_labels(mask, names=names)
            wanted = np.where(plate, corrected.structures.labels["plate"], result.labels.array)
            np.testing.assert_array_equal(corrected.labels.array, wanted)

    @pytest.mark.parametrize(("name", "value"), [("lower_teeth", TEETH), ("mandibular_canal", CANAL)])
    def test_one_that_is_mirrored_is_refused(self, result, name, value):
        mirrored = (result.labels.array == value)[:, :, ::-1].astype(np.uint8)
        write(Path(f"{name}.nii"), result.labels.with_array(mirrored))
        with pytest.raises(jawseg.JawsegError, match="mirrored"):
            result.with_labels(f"{name}.nii")


def test_the_rectified_scan_stays_when_it_is_itself_the_scan(tmp_path):
    scan = head_scan()
    sheared = jawseg.Volume(scan.array, scan.affine + 0.25 * np.outer([0, 1, 0, 0], [1, 0, 0, 0]))
    segment(sheared).save(tmp_path, "labels")
    jawseg.update_result(tmp_path, tmp_path / "scan.nii.gz", outputs="labels")
    assert (tmp_path / "scan.nii.gz").exists() and "scan.nii.gz" in report(tmp_path)["files"]
