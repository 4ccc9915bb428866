"""Zip files, unpacked into a temporary folder of their own."""

import contextlib
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from jawseg.errors import JawsegError
from jawseg.scans import limits
from jawseg.scans.paths import volume_format

_ENCRYPTED = 0b1
_SMALL_FILE_BYTES = 1 << 16


def is_zip(path: Path) -> bool:
    """By content, so that one with another name, or cut short, is known too."""
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The folder, which is removed afterwards. Errors raised meanwhile name the zip in its place."""
    with tempfile.TemporaryDirectory(prefix="jawseg-") as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                _extract(archive, path, Path(folder))
        except (zipfile.BadZipFile, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
            raise JawsegError(f"{path} is cut short (truncated) or damaged: {error}.") from error
        except (NotImplementedError, OSError) as error:
            raise JawsegError(f"{path} cannot be unpacked: {error}. Unpack it and give the folder.") from error
        try:
            yield Path(folder)
        except JawsegError as error:
            raise JawsegError(str(error).replace(folder, str(path)), code=error.code) from error


def _extract(archive: zipfile.ZipFile, path: Path, folder: Path) -> None:
    members = [member for member in archive.infolist() if member.filename and not member.is_dir()]
    limits.check_files(len(members), path)
    size = sum(member.file_size for member in members)
    if size > limits.MAX_UNPACKED_BYTES:
        raise JawsegError(
            f"{path} is too large: {size:,} bytes unpacked, and the limit is {limits.MAX_UNPACKED_BYTES:,}."
        )
    if size > shutil.disk_usage(folder).free:
        raise JawsegError(f"Unpacking {path} needs {size:,} bytes, more than are free in {folder.parent}.")
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise JawsegError(f"{path} is protected by a password. Unpack it and give the folder.")
    has_volume = any(volume_format(member.filename) for member in members)
    seen: dict[str, int] = {}
    for member in members:
        if not has_volume and _is_ballast(archive, member):
            continue
        # A name can recur, or differ only in case, which some file systems ignore.
        copy = seen[member.filename.casefold()] = seen.get(member.filename.casefold(), 0) + 1
        # `extract` drops `..` and drive letters, makes no links, and writes no more than the declared size.
        archive.extract(member, folder if copy == 1 else folder / f"copy {copy}")


def _is_ballast(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """Whether it is large and neither DICOM nor a zip, as a disc's viewer program is."""
    from jawseg.scans.dicom.files import START_BYTES, may_be_dicom

    if member.file_size < _SMALL_FILE_BYTES or member.filename.lower().endswith(".zip"):
        return False
    with archive.open(member) as file:
        return not may_be_dicom(file.read(START_BYTES))
