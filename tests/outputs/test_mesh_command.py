import json

import numpy as np
import pytest
import trimesh
from geometry import reordered
from labelled_head import GRID, head, head_scan, write
from outputs.shapes import assert_solid, contents, result_of

from jawseg.anatomy import JAWS
from jawseg.cli import main
from jawseg.errors import JawsegError
from jawseg.volume import Grid, Volume


def mesh(labels, out, *options):
    return main(["mesh", str(labels), "-o", str(out), *options])


def stems(folder):
    return {path.stem for path in folder.glob("*.stl")}


def resected(value=2):
    labels = head({"mandible": value})
    labels.array[:, :, 10:13] = 0
    return labels


def test_surfaces_lie_on_the_labels(tmp_path):
    assert mesh(write(tmp_path / "case.nrrd", head()), tmp_path / "out") == 0
    for name, values in {"mandible": (2, 4), "maxilla": (1, 3)}.items():
        surface = trimesh.load_mesh(tmp_path / "out" / f"{name}.stl")
        voxels_mm = GRID.to_mm(np.argwhere(np.isin(head().array, values)))
        assert_solid(surface)
        assert surface.center_mass == pytest.approx(voxels_mm.mean(axis=0), abs=0.25)


def test_assumed_axes_are_reported(tmp_path, capsys):
    path = write(tmp_path / "case.mhd", head())
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "Transform" not in line))
    assert mesh(path, tmp_path / "out") == 0
    (note,) = json.loads((tmp_path / "out/report.json").read_text())["labels_corrections"]
    assert "took its axes" in note and note in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "values", "names", "options", "expected"),
    [
        ("a.nii.gz", JAWS.labels, None, [], set(JAWS.labels)),
        ("a.nii.gz", {"mandible": 2, "maxilla": 700}, None, [], {"mandible", "label_700"}),
        ("a.nii.gz", {"mandible": 1}, None, [], {"label_1"}),
        ("Mandible.nii.gz", {"mandible": 1}, None, [], {"mandible"}),
        ("a.nii.gz", {"mandible": 1, "maxilla": 2}, None, ["--labels", "Mandible=1"], {"mandible", "label_2"}),
        ("a.mha", {"upper_teeth": 7, "lower_teeth": 8}, None, ["--labels", "teeth=7,teeth=8"], {"teeth"}),
        ("a.seg.nrrd", {"mandible": 1, "maxilla": 2}, {"Mandible": 1, "My plate": 2}, [], {"mandible", "my_plate"}),
    ],
)
def test_what_the_values_mean(tmp_path, file, values, names, options, expected):
    assert mesh(write(tmp_path / file, head(values), names), tmp_path / "out", *options) == 0
    assert stems(tmp_path / "out") == expected
    volumes_ml = json.loads((tmp_path / "out/report.json").read_text())["volumes_ml"]
    assert sum(volumes_ml.values()) == pytest.approx(np.count_nonzero(head(values).array) * GRID.voxel_ml)


@pytest.mark.parametrize("values", [JAWS.labels, {"mandible": 1}])
def test_a_correction_in_place_renews_every_surface_and_is_never_lost(tmp_path, capsys, values):
    result = result_of(head(values), values)
    result.save(tmp_path, "labels,stl,ply,seg-nrrd")
    corrected = write(tmp_path / "labels.nii.gz", resected(values["mandible"])).read_bytes()
    assert mesh(tmp_path / "labels.nii.gz", tmp_path) == mesh(tmp_path / "labels.nii.gz", tmp_path) == 0
    assert ": labels.seg.nrrd\n" in capsys.readouterr().out
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("[!.]*.*")}
    assert files == {"labels.nii.gz", "earlier/1/labels.seg.nrrd", "mandible.stl", "mandible.ply", "report.json"}
    assert [trimesh.load_mesh(path).body_count for path in tmp_path.glob("mandible.*")] == [2, 2]
    with pytest.raises(JawsegError, match="correction"):
        result.save(tmp_path, "labels,stl")
    assert (tmp_path / "labels.nii.gz").read_bytes() == corrected


@pytest.mark.parametrize("is_result", [True, False])
def test_the_numbering_of_one_file_does_not_name_the_values_of_the_next(tmp_path, is_result):
    if is_result:
        result_of().save(tmp_path, "stl")
    assert mesh(write(tmp_path / "mandible.nii.gz", head({"mandible": 1})), tmp_path) == 0
    out = tmp_path if is_result else tmp_path / "out"
    assert mesh(write(tmp_path / "all.nii.gz", head()), out) == 0
    assert json.loads((out / "report.json").read_text())["labels"].items() >= JAWS.labels.items()


def test_a_models_own_numbering_outlasts_a_correction_in_another(tmp_path):
    values = {"mandible": 1, "maxilla": 2}
    result_of(head(values), values).save(tmp_path, "stl")
    assert mesh(write(tmp_path / "maxilla.nii.gz", head({"maxilla": 1})), tmp_path) == 0
    assert mesh(write(tmp_path / "all.nii.gz", head(values)), tmp_path) == 0
    assert json.loads((tmp_path / "report.json").read_text())["labels"] == values


def test_names_given_for_a_file_are_remembered(tmp_path):
    path = write(tmp_path / "a.nii.gz", head({"mandible": 1, "maxilla": 2}))
    assert mesh(path, tmp_path, "--labels", "mandible=1,plate=2") == mesh(path, tmp_path) == 0
    assert stems(tmp_path) == {"mandible", "plate"}


@pytest.mark.parametrize(
    "affine",
    [GRID.affine * [1, 1, -1, 1], GRID.affine * [0.5, 1, 1, 1], Grid.upright(GRID.shape, GRID.spacing_mm).affine],
    ids=["mirrored", "squashed", "shifted"],
)
def test_a_correction_that_lost_its_place_replaces_nothing(tmp_path, capsys, affine):
    result_of().save(tmp_path, "stl")
    path = write(tmp_path / "corrected.nii.gz", Volume(head().array, affine))
    before = contents(tmp_path)
    assert mesh(path, tmp_path) == 1
    assert "not its place" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("volume", [reordered(head(), (2, 0, 1), (1, -1, -1)), head().crop(np.s_[2:18, 3:, 4:])])
def test_a_correction_may_be_reordered_or_cropped(tmp_path, volume):
    result_of().save(tmp_path, "stl")
    assert mesh(write(tmp_path / "corrected.nii.gz", volume), tmp_path) == 0
    assert json.loads((tmp_path / "report.json").read_text())["volumes_ml"] == pytest.approx(result_of().volumes_ml)


def test_the_same_file_can_be_meshed_again_but_another_does_not_mix_in(tmp_path, capsys):
    assert mesh(write(tmp_path / "a.nii.gz", head()), tmp_path) == 0
    assert mesh(write(tmp_path / "a.nii.gz", resected()), tmp_path) == 0
    assert stems(tmp_path) == {"mandible"}
    result_of().save(tmp_path / "out", "labels")
    other = write(tmp_path / "b.nii.gz", head({"maxilla": 1, "mandible": 2}))
    before = contents(tmp_path)
    for folder in tmp_path, tmp_path / "out":
        assert mesh(other, folder) == 1
        assert "another scan" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("volume", "options", "message"),
    [
        (head({}), [], "every voxel is 0"),
        (Volume(np.arange(head_scan().array.size, dtype=np.int16).reshape(GRID.shape), GRID.affine), [], "a scan?"),
        (head(), ["--outputs", "rtstruct"], "got rtstruct"),
        (head(), ["--tolerance", "-1"], "tolerance"),
        (head(), ["--labels", "mandible"], "NAME=NUMBER"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, capsys, volume, options, message):
    assert mesh(write(tmp_path / "a.nii.gz", volume), tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
