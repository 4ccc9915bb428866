"""Training forests on toy heads, and segmenting with them."""

import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from labelled_head import write
from toy_jaws import QUICK, dice, toy_head, write_dataset

import jawseg
from jawseg.cli import main
from jawseg.models.forest.arrays import to_blob
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.resample import resample_labels
from jawseg.training.forest import bagging
from jawseg.training.forest.subjects import Subject
from jawseg.volume import Volume


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("toys"), range(4))


def fit(dataset, path, **options):
    options["settings"] = QUICK | options.get("settings", {})
    return jawseg.train(dataset, path, **{"method": "forest", "validation": 0, "threads": 1} | options)


@pytest.fixture(scope="module")
def model(dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "toy.jawseg"
    fit(dataset, path)
    return jawseg.load_model(path)


def jaw_dice(model, image, labels):
    return dice(jawseg.segment(image, model, threads=1).labels.array == 2, labels.array == 2)


def test_forests_improve_on_the_prior(model):
    scan = toy_head(10)
    assert 0.6 < jaw_dice(replace(model, stages=model.stages[:1]), *scan) < 0.95 < jaw_dice(model, *scan)


@pytest.mark.parametrize("nod_degrees", [-30, 30])
def test_a_nodding_head_is_found(model, nod_degrees):
    assert jaw_dice(model, *toy_head(11, nod_degrees=nod_degrees)) > 0.9


def test_a_partial_field_of_view_is_found(model):
    assert jaw_dice(model, *(volume.crop(np.s_[4:20, 3:24, :]) for volume in toy_head(12))) > 0.9


def test_axis_order_grey_scale_and_threads_change_nothing(model):
    image, _ = toy_head(13)
    first = jawseg.segment(image, model, threads=1).labels
    turned = Volume(image.array.transpose(2, 0, 1), image.affine[:, [2, 0, 1, 3]])
    second = jawseg.segment(turned, model, threads=2).labels
    np.testing.assert_array_equal(resample_labels(second, first.grid).array, first.array)
    # Other grey values round otherwise, which can tip a voxel.
    brighter = jawseg.segment(image.with_array(2 * image.array + 2100), model, threads=1).labels
    assert np.count_nonzero(brighter.array != first.array) <= 2


def test_a_resected_part_is_not_drawn(model):
    image, labels = toy_head(14)
    gap = (labels.array == 2) & (np.abs(np.arange(34) - 17) < 3)
    found = jawseg.segment(image.with_array(np.where(gap, 0, image.array)), model).labels.array
    assert (found[gap] == 2).mean() < 0.05


@pytest.mark.parametrize("kind", ["noise", "soft tissue", "spine", "backwards", "one slice"])
def test_no_jaw_is_invented(model, kind):
    image, _ = toy_head(15)
    scans = {
        "noise": image.with_array(np.random.default_rng(0).normal(0, 600, image.array.shape)),
        "soft tissue": image.with_array(np.where(image.array > 400, image.array - 900, image.array)),
        "spine": image.crop(np.s_[:, 23:, :]),
        "backwards": Volume(image.array, np.diag([-1, -1, 1, 1]) @ image.affine),
        "one slice": image.crop(np.s_[30:31, :, :]),
    }
    with pytest.raises(jawseg.JawsegError):
        jawseg.segment(scans[kind], model)


def test_training_gives_the_same_forests_with_any_threads_and_after_an_interruption(dataset, model, tmp_path):
    def interrupt(task, share, status):
        if task.startswith("Fitting forest 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(dataset, tmp_path / "again.jawseg", progress=interrupt, threads=2)
    assert list(tmp_path.glob("again.jawseg.work/*/forest-0.npz"))
    again = fit(dataset, tmp_path / "again.jawseg", threads=2).model
    assert [stage.blobs for stage in again.stages] == [stage.blobs for stage in model.stages]


@pytest.mark.parametrize("prior", ["template", "atlases"])
def test_a_patient_never_votes_in_their_own_prior(tmp_path, monkeypatch, prior):
    """Only one patient, who has two scans, has a maxilla."""
    folder = write_dataset(tmp_path / "set", range(4), patients={"p0": "a", "p1": "a"})
    for seed in (2, 3):
        labels = toy_head(seed)[1]
        write(folder / "labelsTr" / f"p{seed}.nii", labels.with_array(labels.array & 2))
    kept, keep = {}, Subject.keep

    def spy(subject, step, probabilities):
        kept[subject.folder.name, step] = probabilities.array[0].max()
        keep(subject, step, probabilities)

    monkeypatch.setattr(Subject, "keep", spy)
    fit(folder, tmp_path / "m.jawseg", settings={"prior": prior, "forests": 1})
    assert [kept[str(scan), 1] > 0 for scan in range(4)] == [False, False, True, True]


def test_each_patient_is_left_out_of_a_third_of_the_trees():
    subjects = [Subject(None, patient, (), 1, None) for patient in "aabcdde"]
    unseen = bagging.left_out(subjects, 12, (0,))
    assert (unseen.sum(axis=0) == 4).all()
    assert (unseen[:, 0] == unseen[:, 1]).all()


def test_the_sequence_stops_when_the_score_does_not_rise(dataset, tmp_path):
    run = fit(dataset, tmp_path / "m.jawseg", settings={"forests": 9})
    *rising, last = 1 - np.array(run.curves["forests"])
    assert len(run.model.stages) - 1 == len(rising) < 8
    assert last < rising[-1] + 0.002


def test_features_beyond_the_memory_limit_are_cut_into_parts(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(bagging, "MAX_CODES", 200_000)
    model = fit(dataset, tmp_path / "m.jawseg", settings={"forests": 1}).model
    assert len(model.stages[1].trees.roots) == 6
    assert jaw_dice(model, *toy_head(10)) > 0.95


def test_forests_work_without_a_prior(dataset, tmp_path):
    model = fit(dataset, tmp_path / "m.jawseg", settings={"prior": "none"}).model
    assert {stage.kind for stage in model.stages} == {"forest"}
    assert jaw_dice(model, *toy_head(10)) > 0.7


def test_a_label_that_one_data_set_lacks_is_not_learnt_as_background(dataset, tmp_path):
    other = write_dataset(tmp_path / "mandibles", range(4, 10), labels={"background": 0, "mandible": 2})
    for seed in range(4, 10):
        labels = toy_head(seed)[1]
        write(other / "labelsTr" / f"p{seed}.nii", labels.with_array(labels.array & 2))
    model = fit([dataset, other], tmp_path / "m.jawseg", settings={"forests": 1}).model
    image, labels = toy_head(10)
    assert dice(jawseg.segment(image, model).labels.array == 1, labels.array == 1) > 0.9


def test_the_paper_preset_holds_its_atlases_and_says_so(dataset, model, tmp_path, capsys):
    path, changes = tmp_path / "paper.jawseg", [f"--set={name}={value}" for name, value in QUICK.items()]
    assert main(["train", str(dataset), "-o", str(path), "--method=forest", "--preset=paper", *changes]) == 0
    assert "holds 3 patients' scans" in capsys.readouterr().out
    assert main(["info", str(path)]) == 0
    assert "holds 3 patients' scans" in capsys.readouterr().out
    assert jaw_dice(jawseg.load_model(path), *toy_head(10)) > 0.9
    assert list(model.stages[0].blobs) == ["template.npz"]
    assert "notes" not in model.about


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"patch": 8}}, "odd patch"),
        ({"settings": {"trees": 2}}, "at least 3 trees"),
        ({"settings": {"prior": "mean"}}, "prior among"),
        ({"settings": {"spacings_mm": "0.01"}}, "from 0.1 to 20"),
        ({"minutes": 3}, "take no minutes"),
        ({"validation": 0.8}, "at least 2 patients"),
    ],
)
def test_bad_options_are_refused(dataset, tmp_path, options, message):
    with pytest.raises(jawseg.JawsegError, match=message):
        fit(dataset, tmp_path / "m.jawseg", **options)


@pytest.mark.parametrize("name", ["tissue", "focus", "known", "origins_mm"])
def test_a_damaged_atlas_is_refused(model, tmp_path, name):
    arrays = dict(np.load(io.BytesIO(model.stages[0].blobs["template.npz"])))
    prior = replace(model.stages[0], blobs={"template.npz": to_blob(**arrays | {name: arrays[name][:1]})})
    replace(model, stages=(prior, *model.stages[1:])).save(tmp_path / "bad.jawseg")
    with pytest.raises(jawseg.JawsegError, match="damaged"):
        jawseg.load_model(tmp_path / "bad.jawseg")


def test_a_forest_refuses_context_with_other_labels(model):
    image = Image.of(toy_head(10)[0])
    prior = model.stages[0](image, None, Runtime())
    with pytest.raises(jawseg.JawsegError, match="number of labels"):
        model.stages[1](image, replace(prior, array=prior.array[:1]), Runtime())


def test_training_imports_neither_torch_nor_onnx():
    code = (
        "import sys, jawseg.training.train as t; t._method('forest'); sys.exit({'torch', 'onnx'} & {*sys.modules} or 0)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
