"""Each file, read back by a reader that is not ours."""

import json
import re
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from geometry import reordered, turned
from labelled_head import GRID, head, head_scan
from outputs.shapes import assert_solid, result_of, run_tool

from jawseg.anatomy import JAWS, describe
from jawseg.outputs.formats import MESH_OUTPUTS, file_stems, parse_outputs
from jawseg.pipeline.segmentation import Finding
from jawseg.scans import Scan, read_labels
from jawseg.volume import Volume

ODD_NAMES = {'../<b>"Kanal" & \\n\nü': 1, "CON": 2, "下顎": 3, "***": 4}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    result, folder = result_of(), tmp_path_factory.mktemp("Müller 下顎")
    result.save(folder, MESH_OUTPUTS)
    return result, folder


@pytest.mark.parametrize("suffix", ["stl", "ply", "obj"])
def test_mesh_files_hold_the_solid_in_lps_millimetres(saved, suffix):
    result, folder = saved
    for name, mesh in result.meshes().items():
        read = trimesh.load_mesh(folder / f"{name}.{suffix}")
        assert_solid(read)
        np.testing.assert_array_equal(read.triangles.astype(np.float32), mesh.vertices[mesh.faces])
    assert b"SPACE=LPS" in (folder / f"mandible.{suffix}").read_bytes()[:100]


def test_admesh_finds_nothing_to_repair(saved):
    result, folder = saved
    for name, mesh in result.meshes().items():
        printed = run_tool("admesh", "admesh", folder / f"{name}.stl")
        counts = re.findall(
            r"(?:disconnected facets|Degenerate facets|fixed|removed|added|reversed|edges) +: +(\d+)", printed
        )
        assert len(counts) >= 8
        assert set(counts) == {"0"}, printed
        assert float(re.search(r"Volume +: +(\S+)", printed)[1]) == pytest.approx(1000 * mesh.volume_ml, rel=1e-3)


def test_glb_is_in_metres_with_y_up_and_has_its_name_and_colour(saved):
    result, folder = saved
    scene = trimesh.load_scene(folder / "mandible.glb")
    left, posterior, superior = result.mesh("mandible").vertices.T / 1000
    np.testing.assert_allclose(scene.to_mesh().vertices, np.c_[left, superior, -posterior], atol=1e-7)
    linear = scene.geometry["mandible"].visual.material.baseColorFactor[:3] / 255
    assert 255 * linear ** (1 / 2.2) == pytest.approx(describe("mandible", 0).colour, abs=3)


@pytest.mark.parametrize("values", [JAWS.labels, ODD_NAMES])
def test_3mf_passes_the_consortiums_strict_reader(tmp_path, values):
    lib3mf = pytest.importorskip("lib3mf")
    result = result_of(values=values)
    result.save(tmp_path, "3mf")
    model = lib3mf.get_wrapper().CreateModel()
    reader = model.QueryReader("3mf")
    reader.SetStrictModeActive(True)
    reader.ReadFromFile(str(tmp_path / "jaws.3mf"))
    assert (reader.GetWarningCount(), model.GetUnit()) == (0, lib3mf.ModelUnit.MilliMeter)
    objects = model.GetMeshObjects()
    for name, mesh in result.meshes().items():
        assert objects.MoveNext()
        read = objects.GetCurrentMeshObject()
        assert read.GetName() == name.replace("\n", "")
        assert read.IsManifoldAndOriented()
        np.testing.assert_array_equal([list(point.Coordinates) for point in read.GetVertices()], mesh.vertices)
        group, index, _ = read.GetObjectLevelProperty()
        colour = model.GetBaseMaterialGroupByID(group).GetDisplayColor(index)
        assert (colour.Red, colour.Green, colour.Blue) == describe(name, 0).colour


@pytest.mark.parametrize("file", ["labels.nii.gz", "labels.seg.nrrd"])
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, 1, -1)])
def test_label_files_are_on_the_scans_grid_and_name_their_labels(tmp_path, file, signs):
    labels = reordered(Volume(head().array, turned(GRID, (10, 20, -30)).affine), (2, 0, 1), signs)
    result_of(labels, scan=Scan(labels)).save(tmp_path, "labels,seg-nrrd")
    read = Volume.from_sitk(sitk.ReadImage(tmp_path / file))
    np.testing.assert_array_equal(read.array, labels.array, strict=True)
    assert read.grid.matches(labels.grid)
    assert read_labels(tmp_path / file).names == JAWS.labels


def test_names_and_colours_in_the_label_files(tmp_path):
    result_of(values=ODD_NAMES).save(tmp_path, "labels,seg-nrrd")
    (comment,) = nibabel.load(tmp_path / "labels.nii.gz").header.extensions
    assert (comment.get_code(), json.loads(comment.get_content())) == (6, {"labels": ODD_NAMES})
    image = sitk.ReadImage(tmp_path / "labels.seg.nrrd")
    for index, (name, value) in enumerate(ODD_NAMES.items()):
        assert image.GetMetaData(f"Segment{index}_Name") == name.replace("\n", " ")
        assert image.GetMetaData(f"Segment{index}_LabelValue") == str(value)
        colour = [round(255 * float(part)) for part in image.GetMetaData(f"Segment{index}_Color").split()]
        assert tuple(colour) == describe(name, 0).colour


def test_a_rectified_scan_is_written_beside_its_labels(tmp_path):
    result_of(scan=Scan(head_scan(), rectified=True)).save(tmp_path, "labels")
    scan = Volume.from_sitk(sitk.ReadImage(tmp_path / "scan.nii.gz"))
    np.testing.assert_array_equal(scan.array, head_scan().array)
    assert scan.grid.matches(GRID)


def test_the_summary_tells_of_corrections_findings_and_empty_labels(tmp_path):
    finding = Finding("cut", "The mandible is cut.", tuple(np.float32([1, 2, 3])))
    scan = Scan(head_scan(), corrections=("Tilt was undone.",))
    paths = result_of(head({"mandible": 2}), scan=scan, findings=(finding,), timings_s={"read": 1}).save(
        tmp_path, "stl"
    )
    assert set(paths) == set(tmp_path.glob("[!.]*")) == {tmp_path / "mandible.stl", tmp_path / "report.json"}
    summary = json.loads((tmp_path / "report.json").read_text())
    assert summary["model"] == {"name": "unet", "sha256": "ab" * 32}
    assert summary["corrections"] == ["Tilt was undone."]
    assert summary["findings"] == [{"code": "cut", "message": "The mandible is cut.", "position_mm": [1, 2, 3]}]
    assert summary["volumes_ml"] == {"maxilla": 0, "mandible": 0.896, "upper_teeth": 0, "lower_teeth": 0}
    assert "empty" in summary["meshes"]["maxilla"]["note"]
    assert 0 < summary["meshes"]["mandible"]["deviation_bound_mm"] <= 0.2
    assert set(summary["timings_s"]) == {"read", "writing"}


def test_any_label_name_gives_a_file_of_its_own_inside_the_folder():
    stems = file_stems(ODD_NAMES | {"Canal": 5, "canal": 6, "𠀀" * 300: 7})
    assert list(stems.values()) == ["b_kanal_n_ü", "con-2", "下顎", "label-4", "canal", "canal-6", "𠀀" * 50]


def test_outputs_as_people_type_them():
    assert parse_outputs(" STL, dicom_seg,,stl") == parse_outputs(["stl", "dicom-seg"]) == ("stl", "dicom-seg")


def test_the_output_names_load_without_numpy():
    code = "import sys, jawseg.outputs.formats, jawseg.cli.mesh; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
