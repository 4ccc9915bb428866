import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from phantoms import LABELS, head_labels, head_scan
from toy_models import threshold_model

import jawseg
from jawseg import JawsegError, Model, load_model
from jawseg.anatomy import Code, Jaw, Limits, Role, Side, Structure, structures_of
from jawseg.models import model as model_module

#: Each was written when its format was new. Never write them again: every later release must open them.
FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{number}.jawseg") for number in (1, 2))
#: The second structure of `FORMAT_2`.
GRAFT = Structure(
    name="graft",
    value=9,
    colour=(1, 2, 3),
    role=Role.BONE,
    jaw=Jaw.LOWER,
    side=Side.LEFT,
    part_of="mandible",
    synonyms=("flap",),
    code=Code("40388003", "Implant"),
    limits=Limits(doubtful_ml=0.01, cavity_ml=None, most_ml=40),
)


@pytest.fixture
def path(tmp_path):
    threshold_model().save(tmp_path / "toy.jawseg")
    return tmp_path / "toy.jawseg"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, blob in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, blob)


def test_a_model_comes_back_as_it_was_saved(path):
    original, loaded = threshold_model(), load_model(path)
    assert (loaded.name, loaded.labels, loaded.about) == ("toy", LABELS, original.about)
    assert [(s.settings, s.blobs) for s in loaded.stages] == [(s.settings, s.blobs) for s in original.stages]
    assert loaded.sha256 == original.sha256 and loaded.sha256 in loaded.describe()
    loaded.save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(("file", "labels"), [(FORMAT_1, LABELS), (FORMAT_2, {"mandible": 2, "graft": 9})])
def test_each_format_opens_and_segments(file, labels):
    model = load_model(file)
    with zipfile.ZipFile(file) as archive:
        assert (model.labels, model.sha256) == (labels, hashlib.sha256(archive.read("manifest.json")).hexdigest())
    result = jawseg.segment(head_scan(), model)
    found, truth = result.labels.array > 0, head_labels().array > 0
    assert 2 * np.sum(found & truth) / (found.sum() + truth.sum()) > 0.95


def test_structures_come_from_the_file_or_in_format_1_from_their_names(tmp_path):
    assert load_model(FORMAT_2).structures.members[1] == GRAFT
    assert "9 graft: bone, lower jaw, left, part of mandible, #010203" in load_model(FORMAT_2).describe()
    load_model(FORMAT_1).save(tmp_path / "again")
    assert load_model(tmp_path / "again").structures == load_model(FORMAT_1).structures == structures_of(LABELS)


@pytest.mark.parametrize("source", [FORMAT_1, "unet", "forest"])
def test_more_or_fewer_labels_than_the_weights_have_are_refused(source):
    model = load_model(source)
    assert len(repr(model)) < 200
    for labels in model.labels | {"plate": 77}, dict(list(model.labels.items())[1:]):
        with pytest.raises(JawsegError, match=f"names {len(labels)} labels, but its .* gives {len(model.labels)}"):
            Model(structures_of(labels), model.stages)


def test_the_spacing_of_the_locator_is_not_a_setting_to_change():
    locator, planes = threshold_model().with_settings(spacing_mm=1.5).stages
    assert (locator.settings.spacing_mm, planes.settings.spacing_mm) == (2.5, 1.5)


def test_other_settings_are_another_model():
    model = threshold_model()
    voting = model.with_settings(fusion="vote", planes=["axial"])
    assert (voting.stages[1].settings.fusion, voting.stages[1].settings.planes) == ("vote", ("axial",))
    assert voting.sha256 != model.sha256
    for change in (
        {"fusion": "median"},
        {"planes": ()},
        {"planes": ["oblique"]},
        {"colour": 1},
        {"spacing_mm": 0},
        {"planes": 3},
    ):
        with pytest.raises(JawsegError):
            model.with_settings(**change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, members: manifest.update(format=3), "later release"),
        (lambda manifest, members: manifest["stages"][1].update(kind="transformer"), "later release"),
        (lambda manifest, members: members.update({"1/planes.onnx": b"other"}), "checksum"),
        (lambda manifest, members: members.pop("0/volume.onnx"), "damaged"),
        (lambda manifest, members: manifest.pop("structures"), "damaged"),
        (lambda manifest, members: manifest["structures"][1].update(value=2), "different names and values"),
        (lambda manifest, members: manifest["structures"].pop(), "damaged: The model names 1 labels"),
        (lambda manifest, members: manifest["structures"][0].update(part_of="lower_teeth"), "itself a part"),
        (lambda manifest, members: manifest["structures"][0].update(limits={"most_ml": "9"}), "most_ml"),
        (lambda manifest, members: manifest["stages"][0]["settings"].update(spacing_mm=1e-9), "spacing_mm"),
        (lambda manifest, members: manifest["stages"][1]["settings"].update(context="1"), "context"),
        (lambda manifest, members: manifest.update(about=[1]), "damaged"),
        (lambda manifest, members: manifest.update(stages=[]), "at least one stage"),
    ],
)
def test_a_wrong_or_later_file_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(JawsegError, match=message):
        load_model(path)


def test_a_damaged_byte_or_a_cut_never_gives_another_model(path):
    whole, checksum, refused = path.read_bytes(), threshold_model().sha256, 0
    flipped = (
        whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :] for at, bits in enumerate([1, 255] * (len(whole) // 2))
    )
    for content in (*flipped, *(whole[:end] for end in range(0, len(whole), 50))):
        path.write_bytes(content)
        try:
            assert load_model(path).sha256 == checksum
        except JawsegError:
            refused += 1
    assert refused > len(whole) / 2


def test_a_file_that_unpacks_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(model_module, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(JawsegError, match="limit"):
        load_model(path)


@pytest.mark.parametrize("labels", [{}, {"mandible": 0}, {"mandible": 255}])
def test_label_values_fit_in_a_byte_beside_background_and_ignore(labels):
    with pytest.raises(JawsegError, match="1 to 254"):
        Model(structures_of(labels), threshold_model().stages)
