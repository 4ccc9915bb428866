"""Stated axes, and the stacking that a file leaves open."""

import itertools

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scans.forms import ORIGIN, SHAPE, X, Y, Z, along, dental, ramp_volume, save, share_in_place, slices, without
from scipy.spatial.transform import Rotation

from jawseg.errors import JawsegError
from jawseg.scans import axes_of, read_labels, read_scan
from jawseg.volume import Grid, Volume

UPRIGHT = ramp_volume(Grid.upright(SHAPE, (2, 1.25, 0.75), ORIGIN).affine)
CODES = ["".join(code) for pairs in itertools.permutations(["LR", "PA", "SI"]) for code in itertools.product(*pairs)]


def assert_frames_hold_their_slices(scan):
    grid = scan.to_file_space(scan.volume).grid
    for k, frame in enumerate(scan.frames):
        assert frame.grid().corners_mm == pytest.approx(grid.crop(np.s_[k : k + 1, :, :]).corners_mm)


@pytest.mark.parametrize("code", CODES)
def test_stated_axes_mend_a_header_that_says_lps(code):
    true = Volume.from_sitk(sitk.DICOMOrient(UPRIGHT.to_sitk(), code))
    filed = Volume(true.array, Grid.upright(true.array.shape, true.spacing_mm, true.affine[:3, 3]).affine)
    scan = read_scan(filed, axes=code.lower())
    assert axes_of(true.grid) == scan.axes == code
    assert scan.volume.grid.matches(true.grid)
    assert share_in_place(scan.volume) == 1
    assert scan.to_file_space(scan.volume).grid.matches(filed.grid)
    assert scan.from_file_space(filed).grid.matches(true.grid)
    assert f"{code}, as stated" in scan.corrections[0]


@pytest.mark.parametrize("seed", range(10))
def test_the_code_of_an_oblique_grid_is_nibabels_and_stating_it_moves_nothing(seed):
    affine = UPRIGHT.affine.copy()
    turns = Rotation.create_group("O")[seed] * Rotation.from_rotvec(np.random.default_rng(seed).uniform(-0.3, 0.3, 3))
    affine[:3, :3] = turns.as_matrix() @ affine[:3, :3] * (-1) ** seed
    volume = ramp_volume(affine)
    code = "".join(nibabel.aff2axcodes(volume.to_nibabel().affine))
    assert axes_of(volume.grid) == code
    assert read_scan(volume, axes=code).volume.grid.matches(volume.grid)
    assert axes_of(read_scan(volume, axes=CODES[seed]).volume.grid) == CODES[seed]


@pytest.mark.parametrize("axes", ["", "LP", "LLS", "LRS", "LPSS", "XYZ", 3])
def test_other_codes_are_refused(axes):
    with pytest.raises(JawsegError, match="three letters") as caught:
        read_scan("no such scan", axes=axes)
    assert caught.value.code == "invalid_axes"


def unoriented_files(folder):
    image = UPRIGHT.to_nibabel()
    image.header["sform_code"] = image.header["qform_code"] = 0
    raw = UPRIGHT.array.astype("<i2").tobytes()
    nrrd = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 16 14 12\nendian: little\nencoding: raw\n"
    mha = b"NDims = 3\nDimSize = 16 14 12\nElementType = MET_SHORT\nElementSpacing = 0.75 1.25 2\n"
    for name, header in {
        "a.nii": image.header.binaryblock + bytes(4),
        "a.nrrd": nrrd + b"spacings: 0.75 1.25 2\n\n",
        "b.nrrd": nrrd + b"space: scanner-xyz\nspace directions: (0.75,0,0) (0,1.25,0) (0,0,2)\n\n",
        "a.mha": mha + b"AnatomicalOrientation = LPI\nElementDataFile = LOCAL\n",
    }.items():
        (folder / name).write_bytes(header + raw)
        yield folder / name
    yield save(folder / "series", without(slices(), "ImageOrientationPatient"))
    yield save(folder / "frames", without(dental(slices(), SliceThickness=2), "ImageOrientationPatient"))
    yield nibabel.AnalyzeImage(UPRIGHT.array.T, np.diag([0.75, 1.25, 2, 1]))


def test_a_file_that_states_no_sides_is_read_with_stated_axes(tmp_path):
    for source in unoriented_files(tmp_path):
        with pytest.raises(JawsegError) as caught:
            read_scan(source)
        assert caught.value.code == "no_orientation"
        scan = read_scan(source, axes="RPI")
        assert np.array_equal(scan.volume.array, UPRIGHT.array)
        assert scan.volume.affine[:3, :3] == pytest.approx(np.array([[0, 0, -0.75], [0, 1.25, 0], [-2, 0, 0]]))
        assert not scan.open_stacking


def test_sagittal_slices_without_an_orientation(tmp_path):
    series = without(slices(along(range(5), X), across=Y, down=-Z), "ImageOrientationPatient")
    assert share_in_place(read_scan(save(tmp_path, series), axes="PIL").volume) == 1


def test_frames_stay_where_their_headers_put_them(tmp_path):
    scan = read_scan(save(tmp_path, slices()), axes="RAI")
    assert [frame.position_mm.tolist() for frame in scan.frames] == [ds.ImagePositionPatient for ds in scan.headers]
    assert_frames_hold_their_slices(scan)
    with pytest.raises(JawsegError, match="cannot be restacked"):
        read_scan(tmp_path).restacked()


@pytest.mark.parametrize(
    ("heights", "elements"),
    [
        ([0, -2, -4, -6], {"SliceThickness": 2}),
        ([0, 2, 4, 6], {"SpacingBetweenSlices": -2}),
        ([0, -1, -2, -3], {"SliceLocationVector": [1, 2, 3, 4]}),
        ([0, 1, 2, 4], {"SliceLocationVector": [0, -1, -2, -4]}),
    ],
)
def test_restacking_mends_a_wrong_guess_and_can_be_read_again(tmp_path, heights, elements):
    guess = read_scan(save(tmp_path, dental(slices(along(heights)), **elements)))
    scan = guess.restacked()
    assert (guess.open_stacking, scan.open_stacking) == (True, False)
    assert share_in_place(guess.volume) < 0.5
    assert share_in_place(scan.volume) == 1
    assert [frame.index for frame in scan.frames] == [0, 1, 2, 3]
    assert np.array([frame.position_mm for frame in scan.frames]) == pytest.approx(np.array(along(heights)))
    again = read_scan(tmp_path, series=scan.series, axes=scan.axes)
    assert again.axes == ("LPS" if heights[1] > 0 else "LPI")
    assert again.volume.grid.matches(scan.volume.grid)
    assert again.frames[-1].position_mm == pytest.approx(scan.frames[-1].position_mm)
    assert again.file_from_patient == pytest.approx(np.eye(4))


@pytest.mark.parametrize("down", [Y, -Y])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("locate", [lambda z: z, lambda z: -z, lambda z: z + 100], ids=["z", "minus z", "offset"])
def test_slice_locations_need_not_rise_along_the_normal(tmp_path, down, step, locate):
    positions = along(np.arange(4) * step)
    file = dental(slices(positions, down=down), SliceLocationVector=[locate(z) for _, _, z in positions])
    scan = read_scan(save(tmp_path, file))
    assert (share_in_place(scan.volume), scan.open_stacking) == (1, True)
    assert_frames_hold_their_slices(scan)


def test_blocks_of_frames_with_one_position_each_are_refused(tmp_path):
    series = slices(along(range(8, 0, -1)))
    with pytest.raises(JawsegError, match="order of its slices is not known"):
        read_scan(save(tmp_path, dental(series[:4], SliceThickness=1) + dental(series[4:], SliceThickness=1)))


def test_a_niftis_own_forms_are_kept(tmp_path):
    image = UPRIGHT.to_nibabel()
    image.header.set_qform(nibabel.affines.from_matvec(np.eye(3), (30, 0, 0)) @ image.affine, 1)
    nibabel.save(image, tmp_path / "a.nii")
    for source in (image, tmp_path / "a.nii"):
        header = read_scan(source).nifti_header
        assert (header.get_qform() - header.get_sform())[:3, 3] == pytest.approx([30, 0, 0])


@pytest.mark.parametrize("code", [0, 1])
def test_labels_drawn_over_the_file_follow_the_stated_axes(tmp_path, code):
    image = UPRIGHT.with_array(abs(UPRIGHT.array) % 3).to_nibabel()
    image.header["sform_code"] = image.header["qform_code"] = code
    nibabel.save(nibabel.Nifti1Image(image.dataobj, None, image.header), tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii", axes="ARI")
    assert read_labels(tmp_path / "a.nii", scan=scan).volume.grid.matches(scan.volume.grid)
