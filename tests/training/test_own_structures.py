"""From a description in dataset.json to the model file, and through fine-tuning."""

import pytest
from labelled_head import describe
from toy_jaws import QUICK, toy_head, write_dataset

import jawseg
from jawseg.anatomy import Role
from jawseg.models.runtime import Runtime
from jawseg.progress import silent
from jawseg.training.datasets import DatasetError
from jawseg.training.options import Job, TrainingOptions
from jawseg.training.validation import validate

LABELS = {"graft": 1, "mandible": 2}
GRAFT = {"role": "bone", "part_of": "mandible", "colour": "#010203"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = write_dataset(tmp_path_factory.mktemp("grafts"), range(2), labels=LABELS, structures={"Graft": GRAFT})
    settings = QUICK | {"prior": "none", "forests": 1}
    jawseg.train(folder, folder / "model", method="forest", settings=settings, validation=0, threads=1)
    return jawseg.load_model(folder / "model")


def test_the_model_file_and_its_results_have_the_description(model):
    graft = model.structures.named("graft")
    assert (graft.value, graft.role, graft.colour) == (1, Role.BONE, (1, 2, 3))
    structures = jawseg.segment(toy_head(5)[0], model).segmentation.structures
    assert graft in structures.solid(structures.named("mandible"))


@pytest.mark.parametrize(("structures", "colour"), [({}, (1, 2, 3)), ({"graft": {"colour": [4, 5, 6]}}, (4, 5, 6))])
def test_fine_tuning_keeps_a_description_unless_there_is_a_new_one(model, tmp_path, structures, colour):
    dataset = jawseg.open_dataset(write_dataset(tmp_path, [0], labels=LABELS, structures=structures))
    job = Job(datasets=[dataset], labels=LABELS, start=model, options=TrainingOptions(), work=tmp_path, progress=silent)
    assert job.structures.named("graft").colour == colour


@pytest.mark.parametrize(
    ("structures", "cause"),
    [
        ({"grafts": GRAFT}, "describes grafts"),
        ({"graft": {"part_of": "mandibel"}}, "part of mandibel"),
        ({"graft": {"role": "metal"}}, "description of graft"),
    ],
)
def test_a_description_that_fits_no_label_is_refused(tmp_path, structures, cause):
    describe(write_dataset(tmp_path, [0]), labels=LABELS, structures=structures)
    with pytest.raises(DatasetError, match=cause):
        jawseg.open_dataset(tmp_path)


def test_a_new_canal_is_held_against_the_one_that_the_start_traces(model, tmp_path):
    dataset = jawseg.open_dataset(write_dataset(tmp_path, [0], labels={"mandibular_canal": 1, "mandible": 2}))
    scores = validate(model, [dataset], Runtime(), silent, start=model)
    assert not scores.after.notes and scores.before.canals == ["mandibular_canal"]
    assert scores.kept.summary("graft").mean["dice"] == 1
