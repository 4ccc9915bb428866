"""Files that hold one volume: NIfTI, NRRD, MetaImage and GIPL.

They are decoded here because ITK's readers make up a spacing where a header has none, and return wrong voxels with
no error from a cut-off GIPL file or a damaged compressed one.
"""

import zlib
from pathlib import Path

from jawseg.errors import JawsegError
from jawseg.scans.formats.gipl import read_gipl
from jawseg.scans.formats.metaimage import read_metaimage
from jawseg.scans.formats.nifti import read_nifti
from jawseg.scans.formats.nrrd import read_nrrd
from jawseg.scans.formats.voxels import VolumeFile
from jawseg.scans.paths import volume_format

_READERS = {"NIfTI": read_nifti, "NRRD": read_nrrd, "MetaImage": read_metaimage, "GIPL": read_gipl}


def read_volume_file(path: Path) -> VolumeFile:
    kind = volume_format(path)
    if not path.exists():
        raise JawsegError(f"{path} does not exist.")
    if not kind or not path.is_file():
        raise JawsegError(f"Expected a NIfTI, NRRD, MetaImage or GIPL file, got {path}.")
    try:
        return _READERS[kind](path)
    except JawsegError as error:
        raise JawsegError(f"{path}: {error}", code=error.code) from error
    except EOFError as error:
        raise JawsegError(f"{path} is cut short (truncated). Copy or download it again.") from error
    except KeyError as error:
        raise JawsegError(f"{path} is not a {kind} file that can be read: missing or unknown {error}.") from error
    except PermissionError as error:
        raise JawsegError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    except (OSError, ValueError, IndexError, OverflowError, zlib.error) as error:
        raise JawsegError(f"{path} is damaged or is not a {kind} file: {error}.") from error
