import json
import pickle
import subprocess
import sys
from unicodedata import normalize

import numpy as np
import pytest
from geometry import reordered
from labelled_head import BOXES, GRID, describe, head, head_scan, write

from jawseg.anatomy import JAWS
from jawseg.errors import Cancelled, JawsegError
from jawseg.resample import resample_labels
from jawseg.training.datasets import DatasetError, open_dataset
from jawseg.volume import Volume

JAW = {"mandible": 1}


def nnunet(root, count=2, values=JAW, **description):
    for n in range(count):
        write(root / "imagesTr" / f"c{n}_0000.nii", head_scan(n))
        write(root / "labelsTr" / f"c{n}.nii", head(values))
    if description:
        describe(root, **description)
    return root


def moved(volume, voxels):
    return Volume(volume.array, volume.grid.window(voxels, volume.array.shape).affine)


def assert_labels(dataset, values):
    assert dataset.labels == values
    for case in dataset.cases:
        image, labels = case.load()
        assert labels.array.dtype == np.uint8
        assert labels.grid.matches(image.grid)
        np.testing.assert_array_equal(labels.upright().array, head(values).array)


@pytest.mark.parametrize(
    "labels", [{"background": 0, "Mandible": 1}, {"0": "background", "1": "mandible"}, {"mandible": ["1"], "BG": "0"}]
)
def test_both_versions_of_nnunets_labels(tmp_path, labels):
    dataset = open_dataset(nnunet(tmp_path / "Dataset001", labels=labels).parent)
    assert [case.name for case in dataset.cases] == ["c0", "c1"]
    assert_labels(pickle.loads(pickle.dumps(dataset)), JAW)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_dataset_json_as_windows_saves_it(tmp_path, encoding):
    content = {"Labels": {"mandible": 1, "ignore": 2}, "unlabelled": ["Maxilla", "Upper Teeth"]}
    (nnunet(tmp_path, values={"mandible": 1, "maxilla": 2}) / "dataset.json").write_text(json.dumps(content), encoding)
    dataset = open_dataset(tmp_path)
    assert (dataset.labels, dataset.ignore_value, dataset.unlabelled) == (JAW, 2, ("maxilla", "upper_teeth"))
    assert (dataset.cases[0].load()[1].array[BOXES["maxilla"]] == 2).all()


def test_a_bare_1_must_be_named(tmp_path):
    with pytest.raises(DatasetError, match=r"c0, c1: .* no name: 1\.") as raised:
        open_dataset(nnunet(tmp_path))
    assert pickle.loads(pickle.dumps(raised.value)).code == "unnamed_labels"
    assert_labels(open_dataset(tmp_path, "Mandible"), {"mandible": 2})
    assert_labels(open_dataset(tmp_path, "Mandible=1"), JAW)
    assert_labels(open_dataset(tmp_path, JAW, check=False), JAW)


def test_labels_choose_from_dataset_json_but_do_not_contradict_it(tmp_path):
    nnunet(tmp_path, values=JAWS.labels, labels=JAWS.labels)
    assert_labels(open_dataset(tmp_path, "mandible"), {"mandible": 2})
    with pytest.raises(DatasetError, match=r"in dataset\.json it is maxilla"):
        open_dataset(tmp_path, "mandible=1")


def test_values_above_a_byte_are_renumbered(tmp_path):
    values = {"mandible": 1000, "lower_teeth": 256}
    assert_labels(open_dataset(nnunet(tmp_path, values=values, labels=values)), {"mandible": 2, "lower_teeth": 4})


def test_each_case_may_have_its_labels_in_another_form(tmp_path):
    for n in range(4):
        write(tmp_path / "Images" / f"p{n}.nii.gz", head_scan(n))
    values, labels = {"lower_teeth": 1, "mandible": 7}, tmp_path / "Labels"
    write(labels / "P0.seg.nrrd", head(values).crop(np.s_[3:9, :, 2:]), {"Lower Teeth": 1, "MANDIBLE": 7})
    write(labels / "p1" / "Mandible.nrrd", head({"mandible": 255, "lower_teeth": 255}))
    write(labels / "p1" / "lower-teeth.nrrd", head({"lower_teeth": 1}))
    for name in values:
        write(labels / f"p2_{name}.mha", reordered(head({name: 1}), (1, 2, 0), (-1, 1, -1)))
    write(labels / "p3.seg.nrrd", resample_labels(head(values), GRID.coarsened(0.5)), values)
    (labels / "._p0.nii.gz").write_text("macOS")
    (labels / "Thumbs.db").write_text("Windows")
    assert_labels(open_dataset(tmp_path), {"mandible": 2, "lower_teeth": 4})


@pytest.mark.parametrize(
    "affine",
    [
        GRID.window((0, 0, 3), GRID.shape).affine,
        GRID.window((0, 0.6, 0), GRID.shape).affine,
        GRID.affine * [0.8, 1, 1, 1],
        GRID.affine * [1, 1, -1, 1],
        GRID.affine[:, [0, 2, 1, 3]],
    ],
    ids=["3 mm", "most of a voxel", "squashed", "mirrored", "swapped"],
)
def test_labels_of_the_scans_size_in_another_place_are_refused(tmp_path, affine):
    write(nnunet(tmp_path, labels=JAW) / "labelsTr" / "c1.nii", Volume(head(JAW).array, affine))
    with pytest.raises(DatasetError, match=r"a problem:\s+c1: c1.nii has its scan's size but not its place"):
        open_dataset(tmp_path)
    with pytest.raises(JawsegError, match="not its place"):
        open_dataset(tmp_path, check=False).cases[1].load()


def test_only_labels_that_are_resampled_get_a_note(tmp_path):
    labels = nnunet(tmp_path, 4, labels=JAW) / "labelsTr"
    write(labels / "c0.nii", moved(head(JAW), (0.02, -0.03, 0.04)))
    write(labels / "c1.nii", reordered(head(JAW).crop(np.s_[2:, 3:, :]), (1, 2, 0), (-1, 1, -1)))
    write(labels / "c2.nii", moved(head(JAW), (0, 0.3, 0)).crop(np.s_[2:, :, :]))
    write(labels / "c3.nii", resample_labels(head(JAW), GRID.coarsened(0.5)))
    assert_labels(dataset := open_dataset(tmp_path), JAW)
    assert len(dataset.notes) == 1 and dataset.notes[0].endswith("moved in patient space: c2, c3.")


@pytest.mark.parametrize(("files", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_in_names_may_be_stored_either_way(tmp_path, files, typed):
    write(tmp_path / "images" / normalize(typed, "Zoë.nii"), head_scan())
    write(tmp_path / "labels" / normalize(files, "Zoë/Mâchoire.nii"), head(JAW))
    write(tmp_path / "images" / normalize(typed, "José.nii"), head_scan(1))
    write(tmp_path / "labels" / normalize(files, "José.seg.nrrd"), head(JAW), {normalize(files, "Mâchoire"): 1})
    dataset = open_dataset(tmp_path, normalize(typed, "mâchoire"))
    assert dataset.labels == {"m\u00e2choire": 6} and [case.load()[1].array.max() for case in dataset.cases] == [6, 6]


def test_the_check_reports_its_progress_and_can_be_cancelled(tmp_path):
    def cancel(*call):
        raise Cancelled

    calls = []
    open_dataset(nnunet(tmp_path, labels=JAW), progress=lambda *call: calls.append(call))
    assert calls == [("Checking the scans", 0.5, ""), ("Checking the scans", 1, "")]
    with pytest.raises(Cancelled):
        open_dataset(tmp_path, progress=cancel)


def test_all_problems_are_listed_at_once(tmp_path):
    nnunet(tmp_path, 8, labels=JAW, patients={"c99": "a"})
    images, labels = tmp_path / "imagesTr", tmp_path / "labelsTr"
    (labels / "c0.nii").unlink()
    (images / "c1_0000.nii").unlink()
    (images / "c2_0000.nii").write_text("damaged")
    write(labels / "c2.nii", head({"mandible": 1, "maxilla": 9}))
    write(labels / "c3.nii", head({}))
    write(labels / "c4.nii", moved(head(JAW), (90, 0, 0)).crop(np.s_[1:, :, :]))
    write(labels / "c5.nii", moved(head(JAW), (0, 9, 0)).crop(np.s_[1:, :, :]))
    write(images / "c6_0001.nii", head_scan())
    write(labels / "c7.nrrd", head(JAW))
    with pytest.raises(DatasetError) as raised:
        open_dataset(tmp_path)
    expected = [
        *("c6: c6_0001.nii is a second channel", "c1: c1.nii has no scan", "lists c99", "c0: the scan has no labels"),
        *("c2_0000.nii", "c2: the label map holds values that have no name: 9", "c3: the labels are empty"),
        *("c4: mandible lies outside the scan", "c5: mandible does not lie on bone"),
        "c7: several files label the same structure: c7.nii, c7.nrrd",
    ]
    lines = str(pickle.loads(pickle.dumps(raised.value))).splitlines()
    assert lines[0] == "The data set has 10 problems:"
    assert [part for part, line in zip(expected, lines[1:], strict=True) if part not in line] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"labels": {"mandible": 1,}}', "line 1"),
        ('{"labels": ["mandible"]}', "labels to be a JSON object"),
        ('{"labels": {"jaw": [1, 2], "teeth": 2}}', "one name for the label value 2"),
        ('{"labels": {"mandible": 1.5}}', "whole number"),
        ('{"patients": {"a": ["c0", "c1"]}}', "each case one patient"),
        ('{"Patient": {"c0": "a", "c1": "a"}}', 'the key "patients", got "patient"'),
        ('{"unlabelled": {"maxilla": true}}', "names of structures"),
    ],
)
def test_a_faulty_dataset_json_is_explained(tmp_path, text, cause):
    (nnunet(tmp_path) / "dataset.json").write_text(text)
    with pytest.raises(DatasetError, match=cause):
        open_dataset(tmp_path)


def test_a_forgotten_mask_is_not_taken_for_a_missing_structure(tmp_path):
    for n, names in enumerate([("mandible", "lower_teeth"), ("mandible",)]):
        write(tmp_path / f"p{n}" / "ct.nii.gz", head_scan(n))
        for name in names:
            write(tmp_path / f"p{n}" / "segmentations" / f"{name}.nii.gz", head({name: 1}))
    with pytest.raises(DatasetError, match="p1: no file labels lower_teeth"):
        open_dataset(tmp_path)
    describe(tmp_path, absent={"p1": ["lower_teeth"]})
    assert [case.load()[1].array.max() for case in open_dataset(tmp_path).cases] == [4, 2]


def case_folders(root, count=2):
    for n in range(count):
        write(root / f"p{n}" / "ct.nii", head_scan(n))
        write(root / f"p{n}" / "ct.seg.nrrd", head(JAW), JAW)
    return root


@pytest.mark.parametrize("name", ["dataset.json", "Dataset.JSON", "../dataset.json"])
def test_the_patients_are_found_beside_cases_inside_an_archives_folder(tmp_path, name):
    (case_folders(tmp_path / "unzipped" / "cases") / name).write_text('{"patients": {"p0": "a", "p1": "a"}}')
    assert [case.patient for case in open_dataset(tmp_path).cases] == ["a", "a"]


def test_one_of_two_scans_is_not_picked_by_chance(tmp_path):
    (case_folders(tmp_path) / "p0" / "dicom").mkdir()
    assert_labels(open_dataset(tmp_path), {"mandible": 2})
    write(tmp_path / "p1" / "cbct.nii", head_scan(9))
    with pytest.raises(DatasetError, match=r"a problem:\s+p1: .* cbct\.nii or ct\.nii"):
        open_dataset(tmp_path)


def test_a_mask_called_ignore_is_not_trained_as_background(tmp_path):
    write(case_folders(tmp_path) / "p0" / "Ignore.nii", head({"maxilla": 1}))
    dataset = open_dataset(tmp_path)
    assert list(dataset.labels) == ["mandible"] and dataset.ignore_value
    assert (dataset.cases[0].load()[1].array[BOXES["maxilla"]] == dataset.ignore_value).all()


def test_pddca_as_downloaded(tmp_path):
    for n, case in enumerate(["part1/0522c0001", "part1/0522c0002", "part2/0522c0329"]):
        write(tmp_path / case / "img.nrrd", head_scan(n))
        write(tmp_path / case / "structures" / "BrainStem.nrrd", head({"maxilla": 1}))
        if n != 1:
            write(tmp_path / case / "structures" / "Mandible.nrrd", head(JAW))
    dataset = open_dataset(tmp_path)
    assert [case.name for case in dataset.cases] == ["0522c0001", "0522c0329"]
    assert "0522c0002" in dataset.notes[0]
    assert_labels(dataset, {"mandible": 2})


@pytest.mark.parametrize("flips", [(), (0,), (0, 2)])
def test_toothfairy_2_is_put_the_right_way_up(tmp_path, flips):
    labels = head({"mandible": 1, "maxilla": 2, "upper_teeth": 11, "lower_teeth": 36})
    labels.array[4:6, 7:9, 16:18], labels.array[4:6, 7:9, 6:8] = 3, 4
    for path, volume in ("imagesTr/ToothFairy2P_001_0000.mha", head_scan()), ("labelsTr/ToothFairy2P_001.mha", labels):
        write(tmp_path / path, volume.with_array(np.flip(volume.array, flips)))
    names = {"Lower Jawbone": 1, "Upper Jawbone": 2, "Left Canal": 3, "Right Canal": 4, "NA1": 19}
    names |= {"Upper Right Central Incisor": 11, "Lower Left Canine": 33, "Lower Left First Molar": 36}
    describe(tmp_path, name="ToothFairy 2", labels=names)
    dataset = open_dataset(tmp_path)
    assert list(dataset.labels) == ["mandible", "maxilla", "mandibular_canal", "upper_teeth", "lower_teeth"]
    image, found = dataset.cases[0].load()
    np.testing.assert_array_equal(image.upright().array, head_scan().array)
    np.testing.assert_array_equal(
        found.upright().array, np.select([labels.array == 36, labels.array == 4], np.uint8([33, 3]), labels.array)
    )


def test_toothfairy_3_trains_as_it_is(tmp_path):
    names = {"Lower Jawbone": 1, "Left Inferior Alveolar Canal": 3, "Right Inferior Alveolar Canal": 4, "Implant": 10}
    names |= {
        "Left Maxillary Sinus": 5,
        "Lower Left Third Molar (Wisdom Tooth)": 38,
        "Lower Left Third Molar Pulp": 138,
    }
    names |= {"Left Mandibular Incisive Canal": 103}
    labels = head(JAW)
    labels.array[5, 6, 6:14] = [*names.values()]
    write(tmp_path / "imagesTr" / "a_0000.nii", head_scan())
    write(tmp_path / "labelsTr" / "a.nii", labels)
    describe(tmp_path, labels=names)

    def trained_as(chosen):
        dataset = open_dataset(tmp_path, chosen)
        name_of = {value: name for name, value in dataset.labels.items()}
        return [name_of.get(value) for value in dataset.cases[0].load()[1].upright().array[5, 6, 6:14]]

    jaw, canal, row, tooth = "mandible", "mandibular_canal", "lower_teeth", "tooth_38"
    rest = "implant", "left_maxillary_sinus", row, row, "left_mandibular_incisive_canal"
    assert trained_as(None) == [jaw, canal, canal, *rest]
    assert trained_as([jaw, tooth]) == [jaw, jaw, jaw, None, None, tooth, tooth, jaw]
    assert trained_as([canal]) == [None, canal, canal, *[None] * 5]


def test_a_result_of_ours_trains_with_its_teeth_in_their_rows_and_its_canal_off_the_bone(tmp_path):
    labels, scan = head({"mandible": 2, "lower_teeth": 36}), head_scan()
    labels.array[4:6, 7:9, 6:18], scan.array[4:6, 7:9, 6:18] = 5, 0
    write(tmp_path / "a" / "ct.nii", scan)
    names = {"mandible": 2, "lower_teeth": 4, "mandibular_canal": 5, "tooth_36": 36}
    write(tmp_path / "a" / "labels.seg.nrrd", labels.crop(np.s_[1:, :, :]), names)
    (case,) = open_dataset(tmp_path).cases
    np.testing.assert_array_equal(case.load()[1].upright().array, np.where(labels.array == 36, 4, labels.array))


def test_the_first_toothfairy_as_downloaded(tmp_path):
    for n in range(2):
        (folder := tmp_path / "ToothFairy_Dataset" / "Dataset" / f"P{n}").mkdir(parents=True)
        np.save(folder / "data.npy", head_scan(n).array[::-1].astype(float))
        np.save(folder / "gt_sparse.npy", head(JAW).array)
    np.save(folder / "gt_alpha.npy", head(JAW).array[::-1].astype(float))
    dataset = open_dataset(tmp_path)
    (case,) = dataset.cases
    assert (case.name, dataset.labels) == ("P1", {"mandibular_canal": 5})
    np.testing.assert_allclose(case.load()[0].spacing_mm, 0.3)
    np.testing.assert_array_equal(case.load()[1].upright().array, head({"mandible": 5}).array)


def test_no_patient_is_on_both_sides_of_a_split(tmp_path):
    nnunet(tmp_path, 9, labels=JAW, patients={"c0": "Ann", "C1_0000.nii": "ann ", "c2": "Ann", "c3": 7, "c4": 7})
    write(tmp_path / "imagesTr" / "c8_0000.nii", reordered(head_scan(7), (2, 1, 0), (1, -1, 1)))
    dataset = open_dataset(tmp_path)
    assert [case.patient for case in dataset.cases] == ["Ann", "Ann", "Ann", "7", "7", "c5", "c6", "c7", "c7"]
    for seed in range(10):
        folds = dataset.folds(3, seed=seed)
        assert sorted(case.name for _, held in folds for case in held.cases) == [f"c{n}" for n in range(9)]
        for train, held in *folds, dataset.split(0.01, seed=seed), dataset.split(0.99, seed=seed):
            assert 0 < len(train.cases) == 9 - len(held.cases) < 9
            assert not {case.patient for case in train.cases} & {case.patient for case in held.cases}
    assert dataset.split(seed=1) == dataset.split(seed=1)
    assert len({dataset.split(seed=seed)[1].cases[0].name for seed in range(10)}) > 1
    assert (len(dataset.folds("loo")), dataset.split(0)[1].cases) == (5, [])
    with pytest.raises(JawsegError, match="at least 6 patients"):
        dataset.folds(6)


def test_a_folder_that_is_no_data_set_is_explained(tmp_path):
    with pytest.raises(JawsegError, match="imagesTr/ and labelsTr/"):
        open_dataset(tmp_path)
    nnunet(tmp_path / "a"), nnunet(tmp_path / "b")
    with pytest.raises(JawsegError, match="several"):
        open_dataset(tmp_path)


def test_reading_a_data_set_needs_no_pytorch():
    code = "import sys, jawseg.training.datasets; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_openkbp(data):
    dataset = open_dataset(data / "openkbp", subset="test")
    assert (dataset.labels, len({case.patient for case in dataset.cases})) == (JAW, 37)
