import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from geometry import reordered
from labelled_head import BOXES, GRID, describe, head, head_scan, write

from jawseg.anatomy import JAWS
from jawseg.errors import JawsegError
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
    with pytest.raises(DatasetError, match=r"c0, c1: .* no name: 1\..*--labels"):
        open_dataset(nnunet(tmp_path))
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


def test_all_problems_are_listed_at_once(tmp_path):
    nnunet(tmp_path, 8, labels=JAW, patients={"c99": "a"})
    images, labels = tmp_path / "imagesTr", tmp_path / "labelsTr"
    (labels / "c0.nii").unlink()
    (images / "c1_0000.nii").unlink()
    (images / "c2_0000.nii").write_text("damaged")
    write(labels / "c2.nii", head({"mandible": 1, "maxilla": 9}))
    write(labels / "c3.nii", head({}))
    write(labels / "c4.nii", Volume(head(JAW).array, GRID.window((90, 0, 0), GRID.shape).affine))
    write(labels / "c5.nii", Volume(head(JAW).array, GRID.window((0, 9, 0), GRID.shape).affine))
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
    assert list(dataset.labels) == ["mandible", "maxilla", "left_canal", "right_canal", "upper_teeth", "lower_teeth"]
    image, found = dataset.cases[0].load()
    np.testing.assert_array_equal(image.upright().array, head_scan().array)
    np.testing.assert_array_equal(found.upright().array, np.where(labels.array == 36, 33, labels.array))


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
