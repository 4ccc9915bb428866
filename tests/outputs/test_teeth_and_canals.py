"""Numbered teeth and canals in each format, read back by a reader that is not ours."""

import contextlib
import json
from copy import replace

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import trimesh
from outputs.dentate import IN_DOUBT, MISSING, dentate
from outputs.shapes import assert_solid, run_tool
from pydicom.sr.codedict import codes
from scans import forms

from jawseg.anatomy import STANDARD
from jawseg.outputs import Result
from jawseg.outputs.formats import OUTPUTS
from jawseg.pipeline.canals import Canals
from jawseg.resample import resample_labels
from jawseg.scans import read_scan
from jawseg.volume import Volume

NUMBERS = [10 * quadrant + place for quadrant in (1, 2, 3, 4) for place in range(1, 7)]
NUMBERS.remove(MISSING)
NAMES = [*STANDARD.labels, *(f"tooth_{number}" for number in NUMBERS)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, grid = tmp_path_factory.mktemp("dentate"), dentate().labels.grid
    positions = grid.to_mm([(index, 0, 0) for index in range(grid.shape[0])])
    slices = forms.slices(positions, shape=grid.shape[1:], pixel_mm=(1, 1), FrameOfReferenceUID="1.2.826.0.1.2")
    result = Result(replace(dentate(), scan=read_scan(forms.save(folder / "scan", slices))))
    content = result.content()
    for output in "labels", "seg-nrrd", "dicom-seg", "rtstruct", "teeth", "3mf", "glb":
        OUTPUTS[output].write(content, folder)
    return result, folder


def mask_of(name):
    if name in STANDARD.labels:
        return dentate().labels.array == STANDARD.labels[name]
    return dentate().teeth.labels.array == int(name[-2:])


def test_the_teeth_file_holds_fdi_numbers_exactly_on_the_rows(saved):
    teeth, labels = (Volume.from_sitk(sitk.ReadImage(saved[1] / name)) for name in ("teeth.nii.gz", "labels.nii.gz"))
    assert teeth.grid.matches(labels.grid)
    assert np.unique(teeth.array).tolist() == [0, *NUMBERS]
    np.testing.assert_array_equal(teeth.array > 0, np.isin(labels.array, (3, 4)))
    (comment,) = nibabel.load(saved[1] / "teeth.nii.gz").header.extensions
    assert json.loads(comment.get_content())["labels"]["tooth_36"] == 36
    curves = json.loads((saved[1] / "canals.mrk.json").read_text())["markups"]
    assert [curve["name"] for curve in curves] == ["right mandibular canal", "left mandibular canal"]


def test_the_seg_nrrd_has_the_teeth_in_a_second_layer(saved):
    image = sitk.ReadImage(saved[1] / "labels.seg.nrrd")
    layers = sitk.GetArrayFromImage(image)
    assert Volume.from_sitk(sitk.VectorIndexSelectionCast(image, 1)).grid.matches(dentate().labels.grid)
    for index, name in enumerate(NAMES):
        fields = {key: image.GetMetaData(f"Segment{index}_{key}") for key in ("Name", "Layer", "LabelValue", "Tags")}
        assert fields["Name"] == name
        np.testing.assert_array_equal(layers[..., int(fields["Layer"])] == int(fields["LabelValue"]), mask_of(name))
        assert fields["Tags"].count("~") == 6
    assert len({image.GetMetaData(f"Segment{index}_ID") for index in range(len(NAMES))}) == len(NAMES)


@pytest.mark.parametrize("file", ["seg.dcm", "rtstruct.dcm"])
def test_dciodvfy_finds_no_error(saved, file):
    assert "Error" not in run_tool("dciodvfy", "dicom3tools", saved[1] / file)


def test_dcmqi_reads_each_tooth_over_its_row(saved, tmp_path):
    arguments = "--inputDICOM", saved[1] / "seg.dcm", "--outputDirectory", tmp_path, "--mergeSegments"
    run_tool("segimage2itkimage", "dcmqi", *arguments)
    layers = [Volume.from_sitk(sitk.ReadImage(path)) for path in sorted(tmp_path.glob("*.nrrd"))]
    assert all(layer.grid.matches(dentate().labels.grid) for layer in layers)
    for number, name in enumerate(NAMES, 1):
        np.testing.assert_array_equal(np.any([layer.array == number for layer in layers], axis=0), mask_of(name))


def test_highdicom_finds_a_tooth_by_its_code(saved):
    highdicom = pytest.importorskip("highdicom")
    seg = highdicom.seg.segread(saved[1] / "seg.dcm")
    with contextlib.closing(seg._db_con):
        numbers = seg.get_segment_numbers(segmented_property_type=codes.cid4018.MandibularLeftFirstMolarTooth)
        volume = seg.get_volume(segment_numbers=numbers, combine_segments=True)
    read = Volume(volume.array, volume.affine).aligned_with(dentate().labels.grid)
    assert read.grid.matches(dentate().labels.grid)
    np.testing.assert_array_equal(read.array > 0, mask_of("tooth_36"))


def test_plastimatch_reads_each_tooth_and_the_canal(saved, tmp_path):
    sitk.WriteImage(dentate().labels.to_sitk(), tmp_path / "grid.mha")
    files = (
        "--input",
        saved[1] / "rtstruct.dcm",
        "--fixed",
        tmp_path / "grid.mha",
        "--output-prefix",
        tmp_path / "masks",
    )
    run_tool("plastimatch", "plastimatch", "convert", *files)
    assert {path.stem for path in (tmp_path / "masks").iterdir()} == set(NAMES)
    for name in "mandibular_canal", "lower_teeth", "tooth_11", "tooth_46":
        mask = resample_labels(Volume.from_sitk(sitk.ReadImage(tmp_path / f"masks/{name}.mha")), dentate().labels.grid)
        np.testing.assert_array_equal(mask.array > 0, mask_of(name))


def described(folder):
    """Each segment's and each ROI's code and description, by name."""
    seg, rtstruct = (pydicom.dcmread(folder / name) for name in ("seg.dcm", "rtstruct.dcm"))
    regions = zip(rtstruct.StructureSetROISequence, rtstruct.RTROIObservationsSequence, strict=True)
    yield {
        one.SegmentLabel: (one.SegmentedPropertyTypeCodeSequence[0], one.get("SegmentDescription"))
        for one in seg.SegmentSequence
    }
    yield {one.ROIName: (seen.RTROIIdentificationCodeSequence[0], one.get("ROIDescription")) for one, seen in regions}


def test_dicom_codes_each_tooth_and_tells_what_is_estimated_or_in_doubt(saved):
    known = {code.value for code in codes.cid4018.concepts.values()}
    for found in described(saved[1]):
        assert list(found) == NAMES
        assert len({found[f"tooth_{number}"][0].CodeValue for number in NUMBERS} & known) == len(NUMBERS)
        code, description = found["mandibular_canal"]
        assert (code.CodeValue, code.SegmentedPropertyTypeModifierCodeSequence[0].CodeValue) == ("7854005", "51440002")
        assert description == "Estimated where the image does not show it: right 16 of 61 mm."
        assert [name for name in NAMES if found[name][1]] == ["mandibular_canal", f"tooth_{IN_DOUBT}"]


def test_a_single_canal_is_coded_with_its_side(saved, tmp_path):
    one_sided = replace(saved[0].segmentation, teeth=None, canals=Canals({"left": dentate().canals["left"]}))
    Result(one_sided).save(tmp_path, "dicom-seg,rtstruct")
    for found in described(tmp_path):
        code, description = found["mandibular_canal"]
        assert code.SegmentedPropertyTypeModifierCodeSequence[0].CodeValue == codes.SCT.Left.value
        assert description is None


def test_each_tooth_is_a_solid_in_its_place_as_stl_and_in_glb(saved):
    nodes = trimesh.load_scene(saved[1] / "numbered-teeth.glb").geometry
    assert sorted(path.name for path in (saved[1] / "teeth").iterdir()) == [f"{number}.stl" for number in NUMBERS]
    for number, tooth in dentate().teeth.items():
        mesh = trimesh.load_mesh(saved[1] / f"teeth/{number}.stl")
        assert_solid(mesh)
        assert mesh.center_mass == pytest.approx(tooth.centre_mm, abs=0.5)
        np.testing.assert_allclose(nodes[f"tooth_{number}"].bounds, mesh.bounds)
    assert (saved[1] / "mandibular_canal.glb").is_file()


def test_each_tooth_and_the_canal_is_an_object_of_the_3mf(saved):
    lib3mf = pytest.importorskip("lib3mf")
    model = lib3mf.get_wrapper().CreateModel()
    reader = model.QueryReader("3mf")
    reader.SetStrictModeActive(True)
    reader.ReadFromFile(str(saved[1] / "jaws.3mf"))
    objects, names = model.GetMeshObjects(), []
    while objects.MoveNext():
        assert objects.GetCurrentMeshObject().IsManifoldAndOriented()
        names.append(objects.GetCurrentMeshObject().GetName())
    assert names == NAMES
