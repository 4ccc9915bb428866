"""Labels as STL, RTSTRUCT and DICOM SEG, written here without jawseg's own writers."""

from contextlib import closing

import highdicom
import numpy as np
import pydicom
import pytest
import trimesh
from geometry import AXIS_ORDERS, points_mm, reordered, turned
from labelled_head import GRID, head, head_scan, write
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, RTStructureSetStorage, generate_uid
from skimage.measure import find_contours, marching_cubes

from jawseg.errors import JawsegError
from jawseg.scans import Scan
from jawseg.training.datasets import DatasetError, open_dataset
from jawseg.training.datasets.dicom_labels import read_dicom_labels
from jawseg.training.datasets.stl import fill_stl
from jawseg.volume import Grid, Volume

LOWER_JAW = {"mandible": 2, "lower_teeth": 4}
OBLIQUE = turned(GRID, (14, -9, 22))


def blank(grid):
    return Scan(Volume(np.zeros(grid.shape), grid.affine))


def hollow():
    """With a cavity, an island in that, and a piece some slices away."""
    mask = head(LOWER_JAW).array > 0
    mask[4:6, 6:11, 7:14] = False
    mask[5, 8, 10] = mask[15:17, 3:5, 2:9] = True
    return mask


def surface(mask, grid=GRID):
    vertices, faces, *_ = marching_cubes(mask.astype(float), 0.49)
    return trimesh.Trimesh(grid.to_mm(vertices), faces, process=False)


def item(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def save(path, storage, **elements):
    dataset = item(SOPClassUID=storage, SOPInstanceUID=generate_uid(), **elements)
    dataset.file_meta = pydicom.dataset.FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return dataset


def decimals(array):
    return [f"{value:.6f}" for value in np.ravel(array)]


def write_series(folder, volume, patient="1"):
    common = {f"{name}UID": generate_uid() for name in ("StudyInstance", "SeriesInstance", "FrameOfReference")}
    common |= dict.fromkeys(
        ("PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime", "AccessionNumber"), ""
    )
    common |= {"Modality": "CT", "PatientID": patient, "PatientName": "A^B", "SliceThickness": 2}
    common |= {"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1, "SamplesPerPixel": 1}
    common |= {"Rows": GRID.shape[1], "Columns": GRID.shape[2], "PhotometricInterpretation": "MONOCHROME2"}
    common |= {"PixelSpacing": [1, 1], "ImageOrientationPatient": decimals(volume.affine[:3, [2, 1]].T)}
    positions = (decimals(volume.grid.to_mm((k, 0, 0))) for k in range(GRID.shape[0]))
    return [
        save(folder / f"{k}.dcm", CTImageStorage, ImagePositionPatient=position, PixelData=plane.tobytes(), **common)
        for k, (position, plane) in enumerate(zip(positions, volume.array, strict=True))
    ]


def write_rtstruct(path, masks, to_mm=GRID.to_mm):
    def contours(mask):
        for k, plane in enumerate(mask):
            for line in find_contours(plane, 0.5):
                points = to_mm(np.insert(line[:-1], 0, k, axis=1))
                yield item(ContourGeometricType="CLOSED_PLANAR", ContourData=decimals(points))

    drawings = {name: list(contours(mask)) for name, mask in masks.items()}
    drawings["Isocentre"] = [item(ContourGeometricType="POINT", ContourData=[0, 0, 0])]
    save(
        path,
        RTStructureSetStorage,
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(drawings)][::-1],
        ROIContourSequence=[item(ReferencedROINumber=n, ContourSequence=c) for n, c in enumerate(drawings.values())],
    )
    return path


def write_seg(path, series, masks, kind="BINARY"):
    code = pydicom.sr.codedict.codes.SCT.Bone
    segments = [highdicom.seg.SegmentDescription(n, name, code, code, "MANUAL") for n, name in enumerate(masks, 1)]
    pixels = np.stack(list(masks.values()), -1).astype(float if kind == "FRACTIONAL" else np.uint8)
    about = generate_uid(), 2, generate_uid(), 1, "maker", "model", "1", "1"
    path.parent.mkdir(exist_ok=True)
    seg = highdicom.seg.Segmentation(series, pixels, kind, segments, *about)
    with closing(seg._db_con):  # highdicom never closes the database of its frames.
        seg.save_as(path)
    return path


def only_mask(path, scan):
    ((_, _, on_scan),) = read_dicom_labels(path)
    return on_scan(scan)


@pytest.mark.parametrize("grid", [GRID, OBLIQUE], ids=["straight", "oblique"])
def test_surfaces_and_contours_give_back_their_voxels_in_every_axis_order(tmp_path, grid):
    surface(hollow(), grid).export(tmp_path / "a.stl")
    ((_, _, contours),) = read_dicom_labels(write_rtstruct(tmp_path / "a.dcm", {"a": hollow()}, grid.to_mm))
    for order in AXIS_ORDERS:
        expected = reordered(Volume(hollow(), grid.affine), *order)
        np.testing.assert_array_equal(fill_stl(tmp_path / "a.stl", Scan(expected)), expected.array)
        np.testing.assert_array_equal(contours(Scan(expected)), expected.array)


def test_overlapping_shells_that_leave_the_scan_are_one_solid(tmp_path):
    centres = np.array([(-8, 38, 103), (0, 42, 110)])
    balls = [trimesh.creation.icosphere(3, 9).apply_translation(centre) for centre in centres]
    trimesh.util.concatenate(balls).export(tmp_path / "a.stl", "stl_ascii")
    depth_mm = 9 - np.linalg.norm(points_mm(OBLIQUE)[..., None, :] - centres, axis=-1).min(-1)
    sure = np.abs(depth_mm) > 0.05
    np.testing.assert_array_equal(fill_stl(tmp_path / "a.stl", blank(OBLIQUE))[sure], depth_mm[sure] > 0)


def test_a_surface_through_voxel_centres_keeps_its_volume(tmp_path):
    trimesh.creation.box(bounds=[(-8, 32, 104), (-2, 37, 112)]).export(tmp_path / "a.stl")
    assert fill_stl(tmp_path / "a.stl", blank(GRID)).sum() * GRID.voxel_ml == pytest.approx(6 * 5 * 8 / 1000)


def test_slicers_ras_surfaces_are_turned_round(tmp_path):
    content = surface(hollow()).apply_scale((-1, -1, 1)).export(file_type="stl")
    (tmp_path / "a.stl").write_bytes(b"3D Slicer output. SPACE=RAS".ljust(80) + content[80:])
    np.testing.assert_array_equal(fill_stl(tmp_path / "a.stl", blank(GRID)), hollow())


def test_open_and_damaged_surfaces_are_refused(tmp_path):
    mesh, path = surface(hollow()), tmp_path / "a.stl"
    whole = mesh.export(file_type="stl")
    mesh.update_faces(mesh.triangles_center[:, 0] < 5)
    for content, cause in (
        (mesh.export(file_type="stl"), "not a closed"),
        (whole[:999], "cut short"),
        (b"", "cut short"),
    ):
        path.write_bytes(content)
        with pytest.raises(JawsegError, match=cause):
            fill_stl(path, blank(GRID))


def test_stls_as_mimics_exports_them(tmp_path):
    write(tmp_path / "images" / "p1.nii", head_scan())
    (folder := tmp_path / "labels" / "p1").mkdir(parents=True)
    surface(head(LOWER_JAW).array > 0).export(folder / "Plan 2024_Mandible 1_001.STL")
    surface(head().array == 4).export(folder / "Plan 2024_Lower Teeth_002.stl")
    surface(head().array == 1).export(folder / "Plan 2024_Guide Mandible_001.stl")
    dataset = open_dataset(tmp_path, "mandible,lower_teeth")
    assert dataset.labels == LOWER_JAW
    np.testing.assert_array_equal(dataset.cases[0].load()[1].array, head(LOWER_JAW).array)
    surface(head().array == 4).apply_scale((-1, -1, 1)).export(folder / "Plan 2024_Lower Teeth_002.stl")
    with pytest.raises(DatasetError, match="lower_teeth lies outside the scan"):
        open_dataset(tmp_path)


def test_only_named_surfaces_are_parts_of_one_structure(tmp_path):
    write(tmp_path / "p1" / "ct.nii", head_scan())
    first, second = tmp_path / "p1" / "Segment_1.stl", tmp_path / "p1" / "Segment_2.stl"
    surface(head().array == 2).export(first)
    assert (open_dataset(tmp_path, "mandible").cases[0].load()[1].array > 0).sum() == (head().array == 2).sum()
    surface(head().array == 4).export(second)
    with pytest.raises(DatasetError, match=r"same structure: Segment_1\.stl, Segment_2\.stl"):
        open_dataset(tmp_path, "mandible")
    first.rename(first.with_name("Mandible_001.stl"))
    second.rename(second.with_name("Mandible_002.stl"))
    np.testing.assert_array_equal(open_dataset(tmp_path).cases[0].load()[1].array > 0, head(LOWER_JAW).array > 0)


def test_contours_fill_a_scan_with_finer_or_uneven_slices(tmp_path):
    finer = GRID.coarsened((0.25, 1, 1))
    path = write_rtstruct(tmp_path / "a.dcm", {"a": hollow()})
    np.testing.assert_array_equal(only_mask(path, blank(finer)), hollow().repeat(4, 0))

    heights, grid = np.array([3, 4, 5, 6, 13, 20]), Grid.upright((30, 22, 24), 1)
    column = np.broadcast_to(head().array[4] > 0, (6, 22, 24))
    write_rtstruct(path, {"a": column}, lambda p: grid.to_mm(np.column_stack([heights[p[:, 0].astype(int)], p[:, 1:]])))
    filled = only_mask(path, Scan(blank(grid).volume, rectified=True, slice_step_mm=7))
    assert np.flatnonzero(filled[:, 8, 8]).tolist() == list(range(3, 21))


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("grid", [GRID, OBLIQUE], ids=["straight", "oblique"])
def test_a_seg_gives_back_its_voxels(tmp_path, kind, grid):
    series = write_series(tmp_path / "ct", Volume(head_scan().array, grid.affine))
    path = write_seg(tmp_path / "a.dcm", series, {"a": hollow()}, kind)
    for order in AXIS_ORDERS[::7]:
        expected = reordered(Volume(hollow(), grid.affine), *order)
        np.testing.assert_array_equal(only_mask(path, Scan(expected)), expected.array)


def test_a_dicom_data_set_knows_its_patients(tmp_path):
    masks = {
        "Bone_Mandible": head(LOWER_JAW).array > 0,
        "LOWER TEETH": head().array == 4,
        "Body": np.pad(np.ones(np.subtract(GRID.shape, 2), bool), 1),
    }
    for n, patient in enumerate(["secret", "other", "secret"]):
        series = write_series(tmp_path / "images" / f"c{n}", head_scan(n), patient)
        path = tmp_path / "labels" / f"c{n}.dcm"
        write_rtstruct(path, masks) if n else write_seg(path, series, masks)
    dataset = open_dataset(tmp_path, "mandible,lower_teeth")
    assert [case.patient for case in dataset.cases] == ["c0", "c1", "c0"]
    for case in dataset.cases:
        np.testing.assert_array_equal(case.load()[1].upright().array, head(LOWER_JAW).array)


def test_other_and_damaged_dicom_files_are_refused(tmp_path):
    series = write_series(tmp_path / "ct", head_scan())
    with pytest.raises(JawsegError, match="got modality CT"):
        read_dicom_labels(tmp_path / "ct" / "0.dcm")
    for path in (
        write_seg(tmp_path / "a.dcm", series, {"a": hollow()}),
        write_rtstruct(tmp_path / "b.dcm", {"a": hollow()}),
    ):
        content = path.read_bytes()
        for share in np.linspace(0.2, 0.99, 40):
            path.write_bytes(content[: int(share * len(content))])
            with pytest.raises(JawsegError, match="damaged"):
                read_dicom_labels(path)
