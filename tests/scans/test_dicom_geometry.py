import numpy as np
import pytest
from scans.forms import (
    ORIGIN,
    SHAPE,
    X,
    Y,
    Z,
    along,
    dental,
    enhanced,
    ramp,
    restore,
    save,
    share_in_place,
    slices,
    without,
)
from scipy.spatial.transform import Rotation

from jawseg.errors import JawsegError
from jawseg.scans import read_scan


def assert_rectified_in_place(scan, positions, across=X, down=Y):
    """Every voxel that lies well inside the slices has the ramp's value."""
    volume, normal = scan.volume, np.cross(across, down)
    points = volume.grid.to_mm(np.argwhere(np.ones(volume.array.shape)))
    positions = np.array(sorted(positions, key=lambda position: position @ normal))
    inside = np.ones(len(points), bool)
    for axis, length in ((across, 15 * 0.75), (down, 13 * 1.25)):
        offset = points @ axis - np.interp(points @ normal, positions @ normal, positions @ axis)
        margin = np.abs(np.diff(positions @ axis)).max()
        inside &= (offset >= margin) & (offset <= length - margin)
    assert scan.rectified
    assert volume.grid.is_orthogonal
    assert inside.sum() > 500
    assert np.abs(volume.array.ravel() - ramp(points))[inside].max() < 1.5
    for frame in scan.frames:
        corners = volume.grid.to_index(frame.grid().corners_mm)
        assert (corners > -0.5).all()
        assert (corners < np.subtract(volume.array.shape, 0.5)).all()


def test_regular_series_keeps_its_grid_and_refers_to_its_frames(tmp_path):
    scan = read_scan(save(tmp_path, slices()))
    assert (scan.volume.array.shape, scan.volume.array.dtype) == (SHAPE, np.int16)
    assert scan.volume.spacing_mm == pytest.approx([2, 1.25, 0.75])
    assert (scan.rectified, scan.corrections, share_in_place(scan.volume)) == (False, (), 1)
    assert [frame.header for frame in scan.frames] == list(scan.headers)
    assert all("PixelData" not in header for header in scan.headers)
    for k, frame in enumerate(scan.frames):
        assert frame.grid(2).matches(scan.volume.grid.crop(np.s_[k : k + 1, :, :]))


@pytest.mark.parametrize("seed", range(8))
def test_any_direction_order_and_instance_numbers(tmp_path, seed):
    rng = np.random.default_rng(seed)
    across, down, normal = Rotation.random(rng=rng).as_matrix()
    series = slices(along(rng.permutation(9) * 1.5, normal * (-1) ** seed), across, down)
    for number, ds in enumerate(series):
        ds.InstanceNumber, ds.SliceLocation, ds.SliceThickness = number, number, 7
    scan = read_scan(save(tmp_path, series))
    assert not scan.rectified
    assert share_in_place(scan.volume) == 1


@pytest.mark.parametrize("form", [list, enhanced])
@pytest.mark.parametrize("degrees", [-25, 2, 15])
def test_gantry_tilt(tmp_path, degrees, form):
    down, positions = np.cos(np.radians(degrees)) * Y + np.sin(np.radians(degrees)) * Z, along(np.arange(12) * 2.0)
    scan = read_scan(save(tmp_path, form(slices(positions, down=down))))
    assert_rectified_in_place(scan, positions, down=down)
    assert f"gantry tilt of {abs(degrees)}.0 degrees" in scan.corrections[0]


@pytest.mark.parametrize("form", [list, enhanced])
def test_changing_slice_step(tmp_path, form):
    positions = along(np.r_[0:6:1.0, 6:23:4.0])
    scan = read_scan(save(tmp_path, form(slices(positions))))
    assert_rectified_in_place(scan, positions)
    assert (scan.volume.spacing_mm[0], scan.slice_step_mm) == pytest.approx((1, 4))
    assert scan.corrections == ("Resampled slices that were 1 to 4 mm apart to 1 mm.",)


@pytest.mark.parametrize("seed", range(4))
def test_tilt_and_random_steps_together(tmp_path, seed):
    rng = np.random.default_rng(seed)
    across, down, normal = Rotation.random(rng=rng).as_matrix()
    positions = along(np.cumsum(rng.uniform(1, 2.5, 12)), normal + 0.3 * down - 0.1 * across)
    assert_rectified_in_place(read_scan(save(tmp_path, slices(positions, across, down))), positions, across, down)


def test_rounded_positions_are_still_regular(tmp_path):
    series = slices(along(np.arange(12) * 0.625))
    for ds in series:
        ds.ImagePositionPatient = [round(value, 1) for value in ds.ImagePositionPatient]
    scan = read_scan(save(tmp_path, series))
    assert not scan.rectified
    assert scan.volume.spacing_mm[0] == pytest.approx(0.625, abs=0.005)


@pytest.mark.parametrize(("step", "missing"), [(3, [5]), (0.5, [4, 5, 6, 7]), (1, [1, 10])])
def test_small_gap_is_interpolated_and_reported(tmp_path, step, missing):
    scan = read_scan(save(tmp_path, slices(along(np.delete(np.arange(12), missing) * step))))
    assert scan.volume.array.shape == SHAPE
    assert share_in_place(scan.volume) == 1
    assert "Slices are missing: interpolated" in scan.corrections[0]


@pytest.mark.parametrize(
    ("heights", "place"),
    [
        ([0, 3, 6, 9, 18, 21, 24], "9.0 mm between z = 40.0 and 49.0"),
        ([0, 0.5, 1, 1.5, 6.5, 7, 7.5], "5.0 mm between z = 32.5 and 37.5"),
        ([0, 1, 2, 3, 9, 15, 16, 17, 18], "6.0 mm between z = 34.0 and 40.0"),
        ([0, 1, 2, 3, 4, 24], "20.0 mm between z = 35.0 and 55.0"),
    ],
)
def test_large_gap_is_refused_with_its_place(tmp_path, heights, place):
    with pytest.raises(JawsegError, match=f"missing.*gap of {place}"):
        read_scan(save(tmp_path, slices(along(heights))))


def test_far_apart_slices_are_read_only_when_asked_for(tmp_path):
    save(tmp_path, slices(along([0, 12, 24, 36])))
    with pytest.raises(JawsegError, match=r"12\.0 mm apart"):
        read_scan(tmp_path)
    assert share_in_place(read_scan(tmp_path, series=2).volume) == 1


@pytest.mark.parametrize(
    ("heights", "elements"),
    [
        ([0, 2, 4, 6], {"SpacingBetweenSlices": 2, "SliceThickness": 5}),
        ([0, -2, -4, -6], {"SpacingBetweenSlices": -2}),
        ([0, 0.4, 0.8, 1.2], {"SliceThickness": 0.4}),
        ([0, 1, 2, 4], {"GridFrameOffsetVector": [0, 1, 2, 4]}),
        ([0, -1, -2, -3], {"SliceLocationVector": [31, 30, 29, 28]}),
    ],
)
def test_dental_multiframe(tmp_path, heights, elements):
    scan = read_scan(save(tmp_path, dental(slices(along(heights)), **elements)) / "000.dcm")
    assert share_in_place(scan.volume) == 1
    assert next(iter(elements)) in scan.corrections[0]
    assert [frame.position_mm[2] - ORIGIN[2] for frame in scan.frames] == pytest.approx(heights)
    assert [frame.index for frame in scan.frames] == [0, 1, 2, 3]
    assert scan.open_stacking == ("GridFrameOffsetVector" not in elements)


def test_dental_multiframe_with_only_letters_for_its_orientation(tmp_path):
    file = dental(slices(along([0, -1, -2]), down=-Y), SliceThickness=1, PatientOrientation=["L", "A"])
    scan = read_scan(save(tmp_path, without(file, "ImageOrientationPatient", "ImagePositionPatient")))
    assert scan.volume.affine[:3] == pytest.approx(np.array([[0, 0, 0.75, 0], [0, -1.25, 0, 0], [-1, 0, 0, 0]]))
    assert len(scan.corrections) == 3


def test_enhanced_series_in_two_files_with_a_rescale_for_each_frame(tmp_path):
    series = slices(along([4, 0, 2, 6, 10, 8]))
    for k, ds in enumerate(series):
        restore([ds], lambda values, k=k: values + np.int16(100 * k), RescaleIntercept=-100 * k)
    scan = read_scan(save(tmp_path, enhanced(series[:3]) + enhanced(series[3:])))
    assert (len(scan.frames), len(scan.headers), share_in_place(scan.volume)) == (6, 2, 1)


def test_decimal_commas(tmp_path):
    for path in save(tmp_path, slices()).iterdir():
        path.write_bytes(path.read_bytes().replace(b"1.25000\\0.75000", b"1,25000\\0,75000"))
    assert share_in_place(read_scan(tmp_path).volume) == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: slices(along([0])), "single slice"),
        (lambda: slices(along([0] * 5)), "same position"),
        (lambda: without(slices(), "PixelSpacing"), "no pixel spacing"),
        (lambda: slices(PixelSpacing=[0, 0], ImagerPixelSpacing=[1, 1]), "no pixel spacing"),
        (lambda: slices(PixelSpacing=[0.0005, 0.0005]), "units"),
        (lambda: without(slices(SliceThickness=2), "ImagePositionPatient"), "no position"),
        (lambda: without(slices(), "ImageOrientationPatient"), "no valid orientation"),
        (lambda: slices(down=X), "no valid orientation"),
        (lambda: dental(slices()), "slice spacing"),
        (lambda: slices(Modality="MR"), "MRI"),
        (lambda: slices(Modality="OT", ScanningSequence="SE"), "MRI"),
        (lambda: slices(Modality="PT"), "modality 'PT'"),
        (lambda: slices(SamplesPerPixel=3), "colour"),
        (lambda: slices(Rows=360, Columns=360, PixelSpacing=[5, 5]), "larger than any patient"),
        (lambda: slices(along(range(4), 90 * X + Z)), "beside one another"),
        (lambda: dental(slices(), NumberOfFrames=65_535, SliceThickness=0.02), "cannot hold 65,535 frames"),
        (lambda: slices(Rows=40000, Columns=40000), "too large"),
        (lambda: dental(slices(), NumberOfFrames=2_000_000_000, SliceThickness=1), "too large"),
    ],
)
def test_refusals_name_the_cause(tmp_path, make, cause):
    with pytest.raises(JawsegError, match=cause):
        read_scan(save(tmp_path, make()))


def test_real_tilted_series(data):
    scan = read_scan(data / "dicom/ge-tilt")
    assert scan.slice_step_mm == pytest.approx(7, abs=0.01)
    assert scan.volume.array.min() > -1100
    assert "gantry tilt of 18.5 degrees" in scan.corrections[1]
