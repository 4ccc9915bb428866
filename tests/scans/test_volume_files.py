import bz2
import errno
import gzip
import itertools
import math
import shutil
import zipfile
from pathlib import Path
from unicodedata import normalize

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scans.forms import ORIGIN, SHAPE, ramp_volume, share_in_place
from scipy.spatial.transform import Rotation

from jawseg.cli import main
from jawseg.errors import JawsegError
from jawseg.scans import case_name, is_volume_file, read_scan
from jawseg.volume import Grid, Volume

UPRIGHT = ramp_volume(Grid.upright(SHAPE, (2, 1.25, 0.75), ORIGIN).affine)
SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".gipl", ".gipl.gz"]
NRRD = "NRRD0004\ntype: short\ndimension: 3\nsizes: 16 14 12\nendian: little\nencoding: raw\n"
LPS = "space: LPS\nspace directions: (0.75,0,0) (0,1.25,0) (0,0,2)\nspace origin: (-41,-23.5,31)\n"
MHA = "ObjectType = Image\nNDims = 3\nDimSize = 16 14 12\nElementType = MET_SHORT\nOffset = -41 -23.5 31\n"
SPACING, LOCAL = "ElementSpacing = 0.75 1.25 2\n", "ElementDataFile = LOCAL\n"
RAW = UPRIGHT.array.astype("<i2").tobytes()


def oblique(seed):
    affine = UPRIGHT.affine.copy()
    affine[:3, :3] = Rotation.random(rng=np.random.default_rng(seed)).as_matrix() @ affine[:3, :3] * (-1) ** seed
    return ramp_volume(affine)


def written(path, volume=UPRIGHT, compress=False):
    sitk.WriteImage(volume.to_sitk(), path, compress)
    return path


def saved(path, image):
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_written_by_itk_keep_their_grid(tmp_path, suffix, compress):
    volume = UPRIGHT if "gipl" in suffix else oblique(compress)
    scan = read_scan(written(tmp_path / f"a{suffix}", volume, compress))
    assert scan.volume.grid.matches(volume.grid)
    assert scan.volume.array.dtype == np.int16
    assert np.array_equal(scan.volume.array, volume.array)
    assert (scan.rectified, len(scan.corrections)) == (False, "gipl" in suffix)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_voxel_types(tmp_path, suffix, dtype):
    volume = UPRIGHT.with_array((UPRIGHT.array % 100 - 50 * (dtype[0] != "u")).astype(dtype))
    array = read_scan(written(tmp_path / f"a{suffix}", volume)).volume.array
    assert array.dtype == (np.float32 if dtype[0] == "f" else np.int16)
    assert np.array_equal(array, volume.array)


def test_all_48_axis_orders_and_flips(tmp_path):
    for order, signs in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        volume = ramp_volume(UPRIGHT.affine[:, [*order, 3]] * (*signs, 1), (3, 4, 5))
        assert share_in_place(read_scan(saved(tmp_path / "a.nii", volume.to_nibabel())).volume) == 1


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("shears", [[(1, 0)], [(0, 2)], [(2, 1)], [(1, 0), (2, 0)], [(1, 0), (2, 1), (2, 0)]])
def test_sheared_files_are_rectified(tmp_path, shears, suffix):
    shear = np.eye(4)
    shear[tuple(zip(*shears, strict=True))] = 0.2
    volume, path = ramp_volume(oblique(len(shears)).affine @ shear), tmp_path / f"a{suffix}"
    scan = read_scan(saved(path, volume.to_nibabel()) if suffix == ".nii.gz" else written(path, volume))
    assert scan.rectified
    assert scan.volume.grid.is_orthogonal
    index = volume.grid.to_index(scan.volume.grid.to_mm(np.argwhere(np.ones(scan.volume.array.shape))))
    inside = ((index >= 0) & (index <= np.subtract(SHAPE, 1))).all(axis=1)
    errors = np.abs(scan.volume.array - ramp_volume(scan.volume.affine, scan.volume.array.shape).array).ravel()
    assert inside.sum() > 0.7 * volume.array.size
    assert errors[inside].max() <= 1


def test_voxels_that_are_not_numbers_become_air_and_do_not_spread():
    array = np.random.default_rng(0).uniform(-1010, -990, SHAPE).astype(np.float32)
    array[4:8, 4:10, 4:10] = 500
    array[:, :2], array[0, 5, 5] = np.nan, -np.inf
    affine = UPRIGHT.affine.copy()
    affine[1, 0] = 0.4
    scan = read_scan(Volume(array, affine))
    assert -1010 <= scan.volume.array.min() <= scan.volume.array.max() <= 500.01
    assert "not finite" in scan.corrections[0]
    assert np.isnan(array).any()


@pytest.mark.parametrize(("unit", "scale"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_nifti_units(tmp_path, unit, scale):
    image = Volume(UPRIGHT.array, np.diag([scale] * 3 + [1]) @ UPRIGHT.affine).to_nibabel()
    image.header.set_xyzt_units(unit, "sec")
    for scan in (read_scan(image), read_scan(saved(tmp_path / "a.nii", image))):
        assert scan.volume.grid.matches(UPRIGHT.grid)
        assert len(scan.corrections) == (scale != 1)


def test_nifti_variants(tmp_path):
    array, affine = UPRIGHT.array.T, UPRIGHT.to_nibabel().affine
    only_qform, stale_qform = UPRIGHT.to_nibabel(), UPRIGHT.to_nibabel()
    only_qform.set_sform(None, 0)
    stale_qform.header.set_qform(np.diag([-1, -1, 1, 1]), 1)
    scaled = nibabel.Nifti1Image((array + 1024).astype("u2"), affine)
    scaled.header.set_slope_inter(1, -1024)
    big_endian = nibabel.Nifti1Image(array, affine, nibabel.Nifti1Header(endianness=">"))
    others = nibabel.Nifti2Image(array, affine), nibabel.Nifti1Image(array[..., None], affine)
    for k, image in enumerate([only_qform, stale_qform, scaled, big_endian, *others]):
        path = saved(tmp_path / f"{k}.nii.gz", image)
        assert share_in_place(read_scan(path).volume) == share_in_place(read_scan(nibabel.load(path)).volume) == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sform_code": 0, "qform_code": 0}, "patient's left"),
        ({"sform_code": 0, "pixdim": 0}, "no voxel spacing"),
        ({"srow_x": [0.75, 0, 0, 0]}, "mirror images"),
        ({"xyzt_units": 1}, "units"),
        ({"dim": [4, 16, 14, 6, 2, 1, 1, 1]}, "one volume"),
        ({"dim": [3, 16, 14, 1, 1, 1, 1, 1]}, "single slice"),
        ({"dim": [3, 9000, 9000, 9000, 1, 1, 1, 1]}, "too large"),
        ({"datatype": 128}, "one grey value"),
    ],
)
def test_nifti_refusals(tmp_path, fields, cause):
    header = UPRIGHT.to_nibabel().header
    for key, value in fields.items():
        header[key] = value
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4) + RAW[: 2 * math.prod(header.get_data_shape())])
    with pytest.raises(JawsegError, match=cause):
        read_scan(tmp_path / "a.nii")


@pytest.mark.parametrize(
    ("name", "header", "data"),
    [
        (
            "ras.nrrd",
            NRRD
            + "space: right-anterior-superior\n"
            + "space directions: (-0.75,0,0) (0,-1.25,0) (0,0,2)\nspace origin: (41,23.5,31)\n\n",
            RAW,
        ),
        (
            "cm.nrrd",
            NRRD
            + 'space: LPS\nspace units: "cm" "cm" "cm"\n'
            + "space directions: (0.075,0,0) (0,0.125,0) (0,0,0.2)\nspace origin: (-4.1,-2.35,3.1)\n\n",
            RAW,
        ),
        ("windows.nrrd", (NRRD + LPS + "\n").replace("\n", "\r\n"), RAW),
        (
            "big.nrrd",
            NRRD.replace("little", "big").replace("short", "signed short int") + LPS + "\n",
            UPRIGHT.array.astype(">i2").tobytes(),
        ),
        ("bzip2.nrrd", NRRD.replace("raw", "bzip2") + LPS + "\n", bz2.compress(RAW)),
        ("text.nrrd", NRRD.replace("raw", "ascii") + LPS + "\n", " ".join(map(str, UPRIGHT.array.ravel())).encode()),
        ("skip.nrrd", NRRD + LPS + "line skip: 1\nbyte skip: 3\n\n", b"line\nabc" + RAW),
        ("tail.nrrd", NRRD + LPS + "byte skip: -1\n\n", b"abc" + RAW),
        ("bare.mha", MHA + SPACING + LOCAL, RAW),
        ("big.mha", MHA + SPACING + "ElementByteOrderMSB = True\n" + LOCAL, UPRIGHT.array.astype(">i2").tobytes()),
    ],
    ids=lambda value: value if "." in str(value)[:9] else "",
)
def test_headers_of_other_writers(tmp_path, name, header, data):
    (tmp_path / name).write_bytes(header.encode() + data)
    volume = read_scan(tmp_path / name).volume
    assert volume.grid.matches(UPRIGHT.grid)
    assert share_in_place(volume) == 1


@pytest.mark.parametrize(
    ("name", "header", "cause"),
    [
        ("a.nrrd", NRRD + "\n", "no voxel spacing"),
        ("a.nrrd", NRRD + "spacings: 1 1 1\n\n", "patient's left"),
        ("a.nrrd", NRRD + LPS.replace("LPS", "scanner-xyz") + "\n", "patient's left"),
        ("a.nrrd", NRRD.replace("16 14 12", "9000 9000 9000") + "\n", "too large"),
        ("a.nrrd", NRRD + LPS + "0008|0060:=MR\n\n", "MRI"),
        ("a.nhdr", NRRD + LPS + "data file: a.raw\n\n", "'a.raw', which is missing"),
        ("a.nhdr", NRRD + LPS + "data file: a%03d.raw 1 12 1\n\n", "several files"),
        ("a.mha", MHA + LOCAL, "no voxel spacing"),
        ("a.mha", MHA + SPACING + "AnatomicalOrientation = LPI\n" + LOCAL, "no TransformMatrix"),
        ("a.mha", MHA + SPACING + "Modality = MET_MOD_MR\n" + LOCAL, "MRI"),
        *((f"a{suffix}", "<html>Not found</html>", "not a") for suffix in (".nii.gz", ".nrrd", ".mha", ".gipl")),
    ],
    ids=lambda value: value[:16],
)
def test_header_refusals(tmp_path, name, header, cause):
    (tmp_path / name).write_bytes(header.encode() + RAW)
    with pytest.raises(JawsegError, match=cause):
        read_scan(tmp_path / name)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".gipl", ".gipl.gz"])
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, suffix, compress):
    path = written(tmp_path / f"a{suffix}", compress=compress)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(JawsegError, match=f"a{suffix}.*" + "cut short" * (length > 500)):
            read_scan(path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".gipl.gz"])
def test_damage_to_compressed_voxels_is_noticed(tmp_path, suffix):
    path = written(tmp_path / f"a{suffix}", compress=True)
    damaged = bytearray(path.read_bytes())
    damaged[-60] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(JawsegError, match=r"damaged|cut short"):
        read_scan(path)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha", ".gipl"])
def test_a_damaged_header_gives_a_scan_or_a_message(tmp_path, suffix):
    rng, refused, path = np.random.default_rng(0), 0, written(tmp_path / f"a{suffix}")
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(100):
        damaged = whole.copy()
        damaged[rng.integers(0, len(whole) - len(RAW), 2)] = rng.integers(0, 256, 2)
        path.write_bytes(damaged.tobytes())
        try:
            assert np.isfinite(read_scan(path).volume.array).all()
        except JawsegError:
            refused += 1
    assert 0 < refused < 100


def test_names_as_browsers_and_people_leave_them(tmp_path):
    plain = written(tmp_path / "a.nii").read_bytes()
    for name, data in (
        ("下顎.NII.GZ", gzip.compress(plain)),
        ("b.nii (1).gz", gzip.compress(plain)),
        ("c.nii.gz", plain),
    ):
        (tmp_path / name).write_bytes(data)
        assert share_in_place(read_scan(tmp_path / name).volume) == 1


def test_a_folder_or_zip_with_one_volume(tmp_path):
    (folder := tmp_path / "scan").mkdir()
    written(folder / "a.mhd")
    (folder / "._a.mhd").write_bytes(b"\0\5")
    assert share_in_place(read_scan(shutil.make_archive(str(folder), "zip", folder)).volume) == 1
    with pytest.raises(JawsegError, match="only among DICOM"):
        read_scan(folder, series=1)
    written(folder / "b.nii")
    with pytest.raises(JawsegError, match=r"2 files that could be the scan \(a\.mhd, b\.nii\)"):
        read_scan(folder)


def test_a_volume_beside_a_zip_is_not_taken_for_the_scan(tmp_path):
    written(tmp_path / "before.nii")
    shutil.make_archive(str(tmp_path / "after"), "zip", tmp_path, "before.nii")
    with pytest.raises(JawsegError, match=r"2 files that could be the scan \(after\.zip, before\.nii\)"):
        read_scan(tmp_path)


@pytest.mark.parametrize("name", ["LISTER.raw", "50% dose.raw", "Jane%20Roe.raw"])
def test_a_data_file_may_have_any_name(tmp_path, name):
    (tmp_path / name).write_bytes(RAW)
    (tmp_path / "a.mhd").write_text(f"{MHA}{SPACING}ElementDataFile = {name}\n")
    assert share_in_place(read_scan(tmp_path / "a.mhd").volume) == 1


def test_a_file_that_may_not_be_read_is_not_called_damaged(tmp_path, monkeypatch):
    def refuse(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    path = written(tmp_path / "a.nrrd")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refuse)
        with pytest.raises(JawsegError, match=r"a\.nrrd cannot be read: Permission denied"):
            read_scan(path)


def test_images_in_memory():
    volume = oblique(1)
    for source in (volume, volume.to_sitk(), volume.to_nibabel(), read_scan(volume)):
        assert share_in_place(read_scan(source).volume) == 1
    with pytest.raises(JawsegError, match="got ndarray"):
        read_scan(volume.array)
    with pytest.raises(JawsegError, match="patient's left"):
        read_scan(nibabel.AnalyzeImage(volume.array, np.eye(4)))


def test_info_describes_a_volume(tmp_path, capsys):
    assert main(["info", str(written(tmp_path / "a.nrrd"))]) == 0
    assert capsys.readouterr().out.startswith("Voxels       16 x 14 x 12\nSpacing      0.75 x 1.25 x 2 mm\n")


def test_case_names(tmp_path):
    names = ["a.1.nii.gz", "a.1.NII", "a.1.seg.nrrd", "a.1.gipl.gz", "a.1.mhd", "a.1.zip", "a.1.dcm", "a.1"]
    assert {case_name(tmp_path / name) for name in names} == {"a.1"}
    assert [is_volume_file(tmp_path / name) for name in names] == [True] * 5 + [False] * 3
    (tmp_path / "b.nii").mkdir()
    assert case_name(tmp_path / "b.nii") == "b.nii"
    assert not is_volume_file(tmp_path / "b.nii")
    assert not is_volume_file(tmp_path / "._a.nii.gz")


BIG = UPRIGHT.array.astype(">i2").tobytes()
MHA_BIG = MHA + SPACING + "BinaryDataByteOrderMSB = True\nCompressedData = False\nAnatomicalOrientation = RAI\n" + LOCAL
NRRD_BIG = NRRD.replace("little", "big") + LPS.replace(",", ", ") + 'space units: "mm" "mm" "mm"\nkinds: (\n\n'


@pytest.mark.parametrize("spell", [str, str.upper, str.lower, str.title])
@pytest.mark.parametrize(("name", "header"), [("a.nrrd", NRRD_BIG), ("a.mha", MHA_BIG)], ids=["nrrd", "mha"])
def test_a_header_in_any_case(tmp_path, name, header, spell):
    (tmp_path / name).write_bytes((header[:8] + spell(header[8:])).encode() + BIG + b"\r\n")
    assert share_in_place(read_scan(tmp_path / name).volume) == 1


@pytest.mark.parametrize(("name", "header"), [("a.nrrd", NRRD_BIG), ("a.mha", MHA_BIG)], ids=["nrrd", "mha"])
def test_an_unknown_byte_order_is_not_guessed(tmp_path, name, header):
    (tmp_path / name).write_bytes(header.replace("big", "msb").replace("True", "yes").encode() + BIG)
    with pytest.raises(JawsegError, match=r"unknown '(msb|YES)'"):
        read_scan(tmp_path / name)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_more_voxels_than_the_header_says(tmp_path, suffix, compress):
    path = written(tmp_path / f"a{suffix}", UPRIGHT.with_array(UPRIGHT.array * 0), compress)
    unpack, pack = (gzip.decompress, gzip.compress) if suffix.endswith(".gz") else (bytes, bytes)
    whole = unpack(path.read_bytes())
    for sizes in (b"%b 14 12", b"%b\0\x0e\0\x0c"):
        columns, fewer = (b"16", b"15") if b" " in sizes else (b"\x10", b"\x0f")
        whole = whole.replace(sizes % columns, sizes % fewer, 1)
    path.write_bytes(pack(whole))
    with pytest.raises(JawsegError, match="more data than its header says"):
        read_scan(path)


@pytest.mark.parametrize(
    ("shape", "spacing_mm", "is_possible"),
    [
        ((330, 360, 360), 5, False),
        ((200, 200, 200), 5, False),
        ((128,) * 3, 5.5, True),
        ((2200, 512, 512), (1, 1.66, 1.66), True),
    ],
)
def test_a_field_larger_than_any_patient_is_refused_from_the_header(tmp_path, shape, spacing_mm, is_possible):
    header = Volume(np.broadcast_to(np.int16(0), shape), Grid.upright(shape, spacing_mm).affine).to_nibabel().header
    (tmp_path / "a.nii").write_bytes(header.binaryblock)
    with pytest.raises(JawsegError, match="cut short" if is_possible else r"5 x 5 x 5 mm.*larger than any patient"):
        read_scan(tmp_path / "a.nii")


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_in_file_names_are_composed_or_not(tmp_path, stored, typed):
    (folder := tmp_path / normalize(stored, "Jürgen")).mkdir()
    (folder / normalize(stored, "é voxels.raw")).write_bytes(RAW)
    header = folder / normalize(stored, "é.mhd")
    header.write_bytes(normalize(typed, f"{MHA}{SPACING}ElementDataFile = é voxels.raw\n").encode())
    assert case_name(header) == "\u00e9"
    assert share_in_place(read_scan(normalize(typed, str(header))).volume) == 1
    assert share_in_place(read_scan(shutil.make_archive(str(folder), "zip", tmp_path, folder.name)).volume) == 1


def test_a_header_in_a_zip_reads_nothing_outside_it(tmp_path):
    (tmp_path / "a.raw").write_bytes(RAW)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.mhd", f"{MHA}{SPACING}ElementDataFile = {tmp_path / 'a.raw'}\n")
    with pytest.raises(JawsegError, match="which is missing"):
        read_scan(tmp_path / "a.zip")
