import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from phantoms import LABELS, head_labels, head_scan
from toy_models import threshold_model

import jawseg
from jawseg import JawsegError, Model, load_model
from jawseg.models import model as model_module

#: Written by the first release. Never write it again: every later release must open it.
FORMAT_1 = Path(__file__).with_name("format-1.jawseg")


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


def test_format_1_opens_and_segments():
    result = jawseg.segment(head_scan(), FORMAT_1)
    assert result.segmentation.label_values == LABELS
    found, truth = result.labels.array > 0, head_labels().array > 0
    assert 2 * np.sum(found & truth) / (found.sum() + truth.sum()) > 0.95


def test_other_settings_are_another_model():
    model = threshold_model()
    voting = model.with_settings(fusion="vote", planes=["axial"])
    assert (voting.stages[1].settings.fusion, voting.stages[1].settings.planes) == ("vote", ("axial",))
    assert voting.sha256 != model.sha256
    for change in ({"fusion": "median"}, {"planes": ()}, {"planes": ["oblique"]}, {"colour": 1}):
        with pytest.raises(JawsegError):
            model.with_settings(**change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, members: manifest.update(format=2), "later release"),
        (lambda manifest, members: manifest["stages"][1].update(kind="transformer"), "later release"),
        (lambda manifest, members: members.update({"1/planes.onnx": b"other"}), "checksum"),
        (lambda manifest, members: members.pop("0/volume.onnx"), "damaged"),
        (lambda manifest, members: manifest.pop("labels"), "damaged"),
        (lambda manifest, members: manifest.update(labels={"a": 1, "b": 1}), "different values"),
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
        Model(labels, threshold_model().stages)
