"""Files that hold one volume: NIfTI, NRRD, MetaImage and GIPL.

They are decoded here because ITK's readers make up a spacing where a header has none, and return wrong voxels with
no error from a cut-off GIPL file or a damaged compressed one.
"""

import contextlib
import zlib
from pathlib import Path

from jawseg.errors import JawsegError
from jawseg.scans.formats.gipl import read_gipl
from jawseg.scans.formats.metaimage import metaimage_data_name, read_metaimage
from jawseg.scans.formats.nifti import read_nifti
from jawseg.scans.formats.nrrd import nrrd_data_name, read_nrrd
from jawseg.scans.formats.segments import Wanted
from jawseg.scans.formats.voxels import VolumeFile, data_file
from jawseg.scans.paths import volume_format
from jawseg.scans.quiet import quietly

_READERS = {"NIfTI": read_nifti, "MetaImage": read_metaimage, "GIPL": read_gipl}
_DATA_NAMES = {".nhdr": nrrd_data_name, ".mhd": metaimage_data_name}


def data_files(path: Path) -> list[Path]:
    """The file that holds the voxels of a detached header. None for any other file, or one that cannot be read."""
    if data_name := _DATA_NAMES.get(path.suffix.lower()):
        with contextlib.suppress(JawsegError, OSError, ValueError, LookupError), quietly(), path.open("rb") as stream:
            return [data_file(path, data_name(stream))]
    return []


def read_volume_file(path: Path, only: Wanted | None = None) -> VolumeFile:
    """`only` picks the segments of a `.seg.nrrd`."""
    kind = volume_format(path)
    if not path.exists():
        raise JawsegError(f"{path} does not exist.", code="not_found")
    if not kind or not path.is_file():
        raise JawsegError(f"Expected a NIfTI, NRRD, MetaImage or GIPL file, got {path}.", code="not_a_scan")
    try:
        with quietly():
            return read_nrrd(path, only) if kind == "NRRD" else _READERS[kind](path)
    except JawsegError as error:
        raise JawsegError(
            f"{path}: {error}", code="damaged" if error.code == JawsegError.code else error.code
        ) from error
    except EOFError as error:
        raise JawsegError(f"{path} is cut short (truncated). Copy or download it again.", code="damaged") from error
    except KeyError as error:
        raise JawsegError(
            f"{path} is not a {kind} file that can be read: missing or unknown {error}.", code="damaged"
        ) from error
    except PermissionError as error:
        raise JawsegError(f"{error.filename or path} cannot be read: {error.strerror}.", code="unreadable") from error
    except (OSError, ValueError, IndexError, OverflowError, zlib.error) as error:
        raise JawsegError(f"{path} is damaged or is not a {kind} file: {error}.", code="damaged") from error
