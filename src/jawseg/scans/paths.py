"""What a path says about a scan: its format, its name and the files that it stands for."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from jawseg.errors import JawsegError

#: A browser names a second download `a.nii (1).gz`.
_GZIP = r"(( ?\(\d+\))?\.gz)?"
#: No real path has more folders.
_MAX_DEPTH = 64
_SUFFIXES = {
    "NIfTI": rf"\.nii{_GZIP}$",
    "NRRD": r"(\.seg)?\.(nrrd|nhdr)$",
    "MetaImage": r"\.mh[ad]$",
    "GIPL": rf"\.gipl{_GZIP}$",
}


def as_path(path: str | os.PathLike[str]) -> Path:
    """As `Path(path)`, which would lose that a path leads into a zip."""
    return path if isinstance(path, Path) else Path(path)


def volume_format(path: str | os.PathLike[str]) -> str:
    """NIfTI, NRRD, MetaImage or GIPL, by the suffix in any case; empty for any other name."""
    name = Path(path).name
    return next((kind for kind, suffix in _SUFFIXES.items() if re.search(suffix, name, re.IGNORECASE)), "")


def is_volume_file(path: str | os.PathLike[str]) -> bool:
    """Whether a folder's listing should count it as a volume: by its name, and neither hidden nor a folder."""
    path = as_path(path)
    return bool(volume_format(path)) and not path.name.startswith(".") and not path.is_dir()


def case_name(path: str | os.PathLike[str]) -> str:
    """A file's name without its format's suffix (`a.nii.gz`, `a.zip` and `a.dcm` give `a`), or a folder's name.

    Accents are composed, so that a file from a Mac has the name that people type.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    name = composed(path.name)
    if path.is_dir():
        return name
    return re.sub(_SUFFIXES.get(volume_format(path), r"\.(zip|dcm)$"), "", name, flags=re.IGNORECASE)


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def as_on_disk(path: Path) -> Path:
    """The path, or the one that exists and differs only in whether its accents are composed."""
    if str(path).isascii() or len(path.parts) > _MAX_DEPTH or os.path.lexists(path):
        return path
    folder, name = as_on_disk(path.parent) if path.name else path, composed(path.name)
    with contextlib.suppress(OSError, ValueError):
        return next((other for other in folder.iterdir() if composed(other.name) == name), folder / path.name)
    return path


@contextlib.contextmanager
def reading(subject: object) -> Iterator[None]:
    """Turns what the system refuses into messages."""
    try:
        yield
    except MemoryError as error:
        raise JawsegError(f"{subject} is too large for this computer's memory.", code="too_large") from error
    except OSError as error:
        raise JawsegError(
            f"{error.filename or subject} cannot be read: {error.strerror}.", code="unreadable"
        ) from error


def files_around(path: Path) -> Iterator[Path]:
    """All below a folder or a DICOMDIR, or all beside a slice, by name. Links are followed, each folder once."""
    is_folder, seen = path.is_dir(), set()
    nested = is_folder or path.name.upper().startswith("DICOMDIR")
    for root, folders, names in os.walk(path if is_folder else path.parent, followlinks=True):
        real = os.path.realpath(root)
        if real not in seen:
            yield from (Path(root, name) for name in sorted(names))
        folders[:] = sorted(folders) if nested and real not in seen else []
        seen.add(real)
