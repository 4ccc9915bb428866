"""Finding the scan at a path: a file, a folder, a disc or a zip."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jawseg.errors import JawsegError
from jawseg.scans import archives, limits
from jawseg.scans.paths import as_on_disk, files_around, is_volume_file, volume_format

if TYPE_CHECKING:
    from jawseg.scans.dicom.disc import Disc

_FORMATS = "DICOM, NIfTI, NRRD, MetaImage, GIPL or a zip of these"
_OTHER_ARCHIVES = (".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".iso", ".dmg")


@contextlib.contextmanager
def locate(path: Path, axes: str | None = None, zip_depth: int = 0) -> Iterator[Disc | Path]:
    """The DICOM files at `path`, or the one volume file. Those in a zip can be read until the context ends.

    With `axes`, DICOM images that state no orientation are usable.
    """
    found = _find(as_on_disk(path), axes)
    if not isinstance(found, Path) or volume_format(found):
        yield found
    elif zip_depth == limits.MAX_ZIP_DEPTH:
        raise JawsegError(
            f"{found} lies inside {zip_depth} other zips. Unpack it and give the folder.", code="unsupported"
        )
    else:
        with archives.opened(found) as folder, locate(folder, axes, zip_depth + 1) as inner:
            yield inner


def _find(path: Path, axes: str | None) -> Disc | Path:
    """DICOM files, a volume file or a zip."""
    if not path.exists():
        raise JawsegError(f"{path} does not exist.", code="not_found")
    if path.is_file() and (volume_format(path) or archives.is_zip(path)):
        return path

    from jawseg.scans.dicom.disc import Disc

    if not path.is_dir():
        if not path.is_file() or not Disc.from_files(path, [path]).has_files:
            advice = " Unpack it and give the folder." if path.suffix.lower() in _OTHER_ARCHIVES else ""
            raise JawsegError(f"{path} is not a scan: expected {_FORMATS}.{advice}", code="not_a_scan")
        return Disc.from_files(path, _files(path), axes)
    files = _files(path)
    disc = Disc.from_files(path, files, axes)
    if any(not series.problem or series.shape[0] > 2 for series in disc.series):
        return disc
    visible = [file for file in files if not file.name.startswith(".")]
    others = [file for file in visible if is_volume_file(file) or file.suffix.lower() == ".zip"]
    if len(others) == 1 and (not disc.series or is_volume_file(others[0])):
        return others[0]
    if disc.has_files:
        return disc
    if others:
        names = ", ".join(str(file.relative_to(path)) for file in others[:3]) + (", ..." if len(others) > 3 else "")
        raise JawsegError(
            f"{path} holds {len(others)} files that could be the scan ({names}). Give one of them.",
            code="ambiguous_scan",
        )
    for file, error in disc.unreadable.items():
        raise JawsegError(f"{file} cannot be read: {error.strerror}.", code="unreadable")
    raise JawsegError(f"{path} holds no scan: expected {_FORMATS}.", code="not_a_scan")


def _files(path: Path) -> list[Path]:
    if isinstance(path, archives.ZippedPath):
        return path.files()
    files = list(itertools.islice(files_around(path), limits.MAX_FILES + 1))
    limits.check_files(len(files), path if path.is_dir() else path.parent)
    return [file for file in files if file.is_file()]
