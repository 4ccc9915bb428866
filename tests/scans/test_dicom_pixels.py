from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import encaps, uid
from scans.forms import Y, Z, along, dental, enhanced, item, pixels, restore, save, share_in_place, slices

from jawseg.errors import JawsegError
from jawseg.scans import read_scan
from jawseg.scans.dicom.disc import Disc
from jawseg.scans.dicom.pixels import decode_all, encoded_frames
from jawseg.scans.dicom.values import tolerantly

ENCODERS = {
    uid.JPEGLosslessSV1: lambda plane: imagecodecs.jpeg8_encode(plane.view("u2"), lossless=True, bitspersample=16),
    uid.JPEGLossless: lambda plane: imagecodecs.jpeg8_encode(
        plane.view("u2"), lossless=True, bitspersample=16, predictor=6
    ),
    uid.JPEGLSLossless: lambda plane: imagecodecs.jpegls_encode(plane.view("u2")),
    uid.JPEG2000Lossless: lambda plane: imagecodecs.jpeg2k_encode(plane, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: lambda plane: imagecodecs.htj2k_encode(plane, reversible=True),
    uid.RLELossless: None,
}


def compressed(series, syntax, fragments=1):
    for ds in series:
        if syntax == uid.RLELossless:
            ds.compress(syntax)
            continue
        planes = np.frombuffer(ds.PixelData, "<i2").reshape(-1, ds.Rows, ds.Columns)
        ds.PixelData = encaps.encapsulate(
            [bytes(ENCODERS[syntax](plane)) for plane in planes], fragments, has_bot=False
        )
        ds["PixelData"].VR, ds.file_meta.TransferSyntaxUID = "OB", syntax
    return series


def head(heights=range(6), **elements):
    """Noisy air around a block of soft tissue with a little bone, and the Hounsfield units of it."""
    hu = np.random.default_rng(0).integers(-1010, -990, (len(heights), 24, 24), np.int16)
    hu[:, 6:18, 6:18] += 1000
    hu[:, 10:13, 10:13] += 1200
    planes = iter(hu)
    return restore(slices(along(heights), shape=(24, 24), **elements), lambda _: next(planes)), hu


@pytest.mark.parametrize("form", [list, lambda series: dental(series, SliceThickness=2)])
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed(tmp_path, syntax, form):
    volume = read_scan(save(tmp_path, compressed(form(slices()), syntax, fragments=2))).volume
    assert volume.array.min() < 0
    assert share_in_place(volume) == 1


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_compressed_by_another_library(tmp_path, compressor):
    series, hu = head()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetCompressor(compressor)
    for path in save(tmp_path, series).iterdir():
        writer.Execute(sitk.ReadImage(path), str(path), True, -1)
    scan = read_scan(tmp_path)
    assert scan.headers[0].file_meta.TransferSyntaxUID.is_compressed
    assert np.array_equal(scan.volume.array, hu)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_uncompressed_syntaxes(tmp_path, syntax):
    series = slices()
    for ds in series:
        ds.file_meta.TransferSyntaxUID = syntax
        ds.PixelData = pixels(ds).astype("<i2" if syntax.is_little_endian else ">i2").tobytes()
    assert share_in_place(read_scan(save(tmp_path, series)).volume) == 1


def test_files_without_preamble_or_meta(tmp_path):
    for k, ds in enumerate(slices()):
        del ds.file_meta
        ds.save_as(tmp_path / f"{k}", implicit_vr=True, little_endian=True)
    assert share_in_place(read_scan(tmp_path).volume) == 1


LAYOUTS = {
    "unsigned": (lambda hu: (hu + 1024).astype("u2"), {"RescaleIntercept": -1024}),
    "full range": (lambda hu: (hu.astype(int) + 40000).astype("u2"), {"RescaleIntercept": -40000}),
    "negative slope": (lambda hu: 50 - hu, {"RescaleSlope": -1, "RescaleIntercept": 50}),
    "12 bits under an overlay": (
        lambda hu: (hu + 1024).astype("u2") | 0x9000,
        {"RescaleIntercept": -1024, "BitsStored": 12, "HighBit": 11},
    ),
    "12 bits, sign not extended": (lambda hu: hu & 0x0FFF, {"BitsStored": 12, "HighBit": 11}),
    "12 high bits": (lambda hu: hu << 4 | 5, {"BitsStored": 12, "HighBit": 15}),
    "lookup table": (
        lambda hu: (hu + 1024).astype("u2"),
        {"ModalityLUTSequence": item(LUTDescriptor=[4096, 0, 16], LUTData=np.arange(4096, dtype="<u2").tobytes())},
    ),
    "shown as a negative": (lambda hu: hu, {"PhotometricInterpretation": "MONOCHROME1"}),
    "stored as a negative": (lambda hu: -1 - hu, {"PhotometricInterpretation": "MONOCHROME1"}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_pixel_layouts_give_the_same_int16(tmp_path, name):
    series, hu = head()
    array = read_scan(save(tmp_path, restore(series, LAYOUTS[name][0], **LAYOUTS[name][1]))).volume.array
    assert array.dtype == np.int16
    assert np.array_equal(array, hu + 1024 * (name == "lookup table"))


def test_one_slice_with_a_fractional_slope_makes_the_volume_float32(tmp_path):
    series, hu = head()
    restore(series[3:4], lambda values: values * 4, RescaleSlope=0.25)
    array = read_scan(save(tmp_path, series)).volume.array
    assert array.dtype == np.float32
    assert np.array_equal(array, hu)


def test_values_beyond_int16_are_kept(tmp_path):
    series, hu = head()
    array = read_scan(
        save(tmp_path, restore(series, lambda values: ((values + 1024.0) * 25).astype("u2")))
    ).volume.array
    assert np.array_equal(array, (hu + 1024.0) * 25)


CORNERS = np.hypot(*(np.indices((24, 24)) - 11.5)) > 12


@pytest.mark.parametrize(
    ("stored", "declared"),
    [
        (-2000, ("SS", -2000)),
        (-2000, ("US", 63536)),
        (32767, ("SS", 32767)),
        (0, ("SS", 0)),
        (-2500, ("SS", -3000, -2000)),
    ],
)
def test_declared_padding_becomes_air_and_real_pixels_stay(tmp_path, stored, declared):
    series, hu = head()
    for ds in restore(series, lambda values: np.where(CORNERS, np.int16(stored), values)):
        for keyword, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), declared[1:], strict=False):
            ds.add_new(keyword, declared[0], value)
    scan = read_scan(save(tmp_path, series))
    assert np.array_equal(scan.volume.array[:, ~CORNERS], hu[:, ~CORNERS])
    assert np.abs(scan.volume.array[:, CORNERS] + 1000).max() < 10
    assert "padding" in scan.corrections[0]


def test_air_that_is_declared_as_padding_does_not_become_tissue(tmp_path):
    series, hu = head()
    for ds in restore(series, lambda values: np.where(values < -500, np.int16(-1000), values)):
        ds.add_new("PixelPaddingValue", "SS", -1000)
    assert np.array_equal(read_scan(save(tmp_path, series)).volume.array, np.where(hu < -500, -1000, hu))


def test_undeclared_padding_does_not_bleed_under_gantry_tilt(tmp_path):
    series, _ = head(np.arange(6) * 1.7, down=0.96 * Y + 0.28 * Z)
    scan = read_scan(save(tmp_path, restore(series, lambda values: np.where(CORNERS, np.int16(-3024), values))))
    assert scan.rectified
    assert set(scan.volume.array[scan.volume.array < -1010]) == {-3024}


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, syntax):
    series = slices(along(range(5)))
    path = save(tmp_path, compressed(series, syntax) if syntax else series) / "002.dcm"
    whole = path.read_bytes()
    for length in [0, 100, *range(132, len(whole) - 12, 37), len(whole) - 12]:
        path.write_bytes(whole[:length])
        with pytest.raises(JawsegError, match=r"002\.dcm is cut short"):
            read_scan(tmp_path)


@pytest.mark.parametrize("length", [200, 700, -1])
def test_a_cut_multiframe_file_is_refused_by_name(tmp_path, length):
    path = save(tmp_path, dental(slices(), SliceThickness=2)) / "000.dcm"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(JawsegError, match=r"000\.dcm is cut short"):
        read_scan(path)


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_header_gives_a_scan_or_a_message(tmp_path, seed):
    rng, refused = np.random.default_rng(seed), 0
    path = save(tmp_path, slices(along(range(4)))) / "000.dcm"
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(40):
        damaged = whole.copy()
        damaged[rng.integers(132, len(whole) - 448, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(damaged.tobytes())
        try:
            assert read_scan(tmp_path).volume.array.ndim == 3
        except JawsegError:
            refused += 1
    assert 0 < refused < 40


def test_damage_inside_a_functional_group_gives_a_message(tmp_path):
    path = save(tmp_path, enhanced(slices())) / "000.dcm"
    before, tag, after = path.read_bytes().rpartition(b"\x28\x00\x45\x91S")  # The last frame's rescale.
    path.write_bytes(before + tag + b"+" + after[1:])
    with pytest.raises(JawsegError, match="damaged"):
        read_scan(path)


PYDICOM_FILES = Path(pydicom.__file__).parent / "data/test_files"


def test_pydicoms_own_files_are_each_refused_clearly():
    paths = sorted(PYDICOM_FILES.glob("*.dcm"))
    assert len(paths) > 50
    for path in paths:
        with pytest.raises(JawsegError, match=r"single slice|MRI|modality|colour|without images|gives no|damaged"):
            Disc.from_files(path, [path]).read()


@pytest.mark.parametrize("name", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"])
def test_pydicoms_encodings_of_one_image_decode_alike(name):
    path = PYDICOM_FILES / f"MR_small_{name}.dcm"
    with tolerantly(path):
        (decoded,) = decode_all(encoded_frames(Disc.from_files(path, [path]).series[0].files[0]), 1)
    assert np.array_equal(decoded, pydicom.dcmread(PYDICOM_FILES / "MR_small.dcm").pixel_array)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(("first", "entries", "bits"), [(-32768, 65536, 16), (-1005, 2000, 12), (-100, 256, 8)])
@pytest.mark.parametrize("declared", ["SS", "US"])
def test_a_lookup_table_on_signed_pixels(tmp_path, syntax, first, entries, bits, declared):
    series, hu = head()
    table = np.arange(entries, dtype="u1" if bits == 8 else "<u2")
    for ds in series:
        ds.file_meta.TransferSyntaxUID, ds.ModalityLUTSequence = syntax, item()
        descriptor = [entries % 65536, first if declared == "SS" else first % 65536, bits]
        ds.ModalityLUTSequence[0].add_new("LUTDescriptor", declared, descriptor)
        ds.ModalityLUTSequence[0].add_new("LUTData", "OW", table.tobytes())
    array = read_scan(save(tmp_path, series)).volume.array
    assert np.array_equal(array, (hu.astype(int) - first).clip(0, entries - 1))


def test_a_rescale_of_zeros_is_none(tmp_path):
    series, hu = head(RescaleSlope=0, RescaleIntercept=0)
    scan = read_scan(save(tmp_path, series))
    assert np.array_equal(scan.volume.array, hu)
    assert "both 0" in scan.corrections[0]
    with pytest.raises(JawsegError, match="Rescale Slope"):
        read_scan(save(tmp_path, head(RescaleSlope=0, RescaleIntercept=-1024)[0]))


FEWER_BITS = {
    uid.JPEG2000Lossless: lambda plane, bits: imagecodecs.jpeg2k_encode(
        plane, codecformat="j2k", reversible=True, bitspersample=bits
    ),
    uid.JPEGLosslessSV1: lambda plane, bits: imagecodecs.jpeg8_encode(plane, lossless=True, bitspersample=bits),
}


@pytest.mark.parametrize("syntax", FEWER_BITS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(
    ("bits", "bits_stored", "intercept"),
    [(13, 13, 0), (13, 16, 0), (12, 16, 0), (12, 16, -1024), (13, 16, -4000)],
)
def test_fewer_unsigned_bits_under_a_signed_header(tmp_path, syntax, bits, bits_stored, intercept):
    """With an intercept the values are truly unsigned; without one they are signed, and coded as unsigned."""
    series, hu = head(RescaleIntercept=intercept)
    for ds, plane in zip(series, hu, strict=True):
        ds.BitsStored, ds.HighBit = bits_stored, bits_stored - 1
        coded = ((plane - intercept) % 2**bits).astype("u2")
        ds.PixelData = encaps.encapsulate([bytes(FEWER_BITS[syntax](coded, bits))])
        ds["PixelData"].VR, ds.file_meta.TransferSyntaxUID = "OB", syntax
    assert np.array_equal(read_scan(save(tmp_path, series)).volume.array, hu)


def test_a_real_jpeg_2000_with_the_wrong_sign():
    path = PYDICOM_FILES / "J2K_pixelrep_mismatch.dcm"
    file = Disc.from_files(path, [path]).series[0].files[0]
    for file.header.BitsStored in (13, 16):
        (decoded,) = decode_all(encoded_frames(file), 1)
        assert (decoded.min(), decoded.max()) == (-2000, 1896)


def test_more_pixels_than_the_header_says(tmp_path):
    with pytest.raises(JawsegError, match="more pixels than"):
        read_scan(save(tmp_path, slices(shape=(128, 128), Columns=127)))


@pytest.mark.parametrize("blank", [[3], [2, 3]])
def test_slices_whose_pixels_were_never_copied(tmp_path, blank):
    save(tmp_path, head()[0])
    for path in (tmp_path / f"00{k}.dcm" for k in blank):
        path.write_bytes(path.read_bytes()[:-1000] + bytes(1000))
    with pytest.raises(JawsegError, match=rf"00{blank[0]}\.dcm is cut short"):
        read_scan(tmp_path)


def test_blank_slices_at_the_ends_are_read(tmp_path):
    series, hu = head()
    restore([series[0], *series[-2:]], np.zeros_like)
    assert np.array_equal(read_scan(save(tmp_path, series)).volume.array[1:-2], hu[1:-2])


def test_values_that_are_no_numbers_under_gantry_tilt(tmp_path):
    series, hu = head(down=0.96 * Y + 0.28 * Z)
    with pytest.raises(JawsegError, match="Rescale Slope"):
        read_scan(save(tmp_path, head(down=0.96 * Y + 0.28 * Z, RescaleSlope="1e39")[0]))
    for ds, plane in zip(series, hu, strict=True):
        del ds.PixelData
        ds.BitsAllocated, ds.FloatPixelData = 32, np.where(CORNERS, np.nan, plane).astype("<f4").tobytes()
    scan = read_scan(save(tmp_path, series))
    assert scan.rectified and "not finite" in scan.corrections[0]
    assert -1010.1 <= scan.volume.array.min() <= scan.volume.array.max() <= hu.max() + 0.1
