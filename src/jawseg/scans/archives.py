"""Zip files, read in place. No patient's file gets a name on disk, so none is left there however the process ends."""

import contextlib
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from compression import zstd
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from jawseg.errors import JawsegError
from jawseg.scans import limits

_ENCRYPTED = 0b1
#: A larger member is unpacked into a temporary file that has no name.
_IN_MEMORY_BYTES = 1 << 26


@dataclass(frozen=True, eq=False)
class _Contents:
    archive: zipfile.ZipFile
    root: str
    #: By their paths, which begin with the zip's own.
    members: dict[str, zipfile.ZipInfo]


class ZippedPath(Path):
    """A path that leads into a zip, such as `scan.zip/DICOM/1`. It works for as long as the zip is `opened`.

    The zip itself counts as its only folder.
    """

    def __init__(self, *segments: Any, contents: _Contents) -> None:
        super().__init__(*segments)
        self._contents = contents

    def with_segments(self, *segments: Any) -> Self:
        return type(self)(*segments, contents=self._contents)

    @property
    def member(self) -> zipfile.ZipInfo:
        return self._contents.members[str(self)]

    def files(self) -> list[Path]:
        """All of the zip's, by name."""
        return sorted(map(self.with_segments, self._contents.members))

    def iterdir(self) -> Any:
        return (file for file in self.files() if file.parent == self)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return str(self) in self._contents.members

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return str(self) == self._contents.root

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return self.is_file() or self.is_dir()

    def open(self, *_: Any, **__: Any) -> Any:
        """A binary copy that has passed its checksum."""
        with contextlib.ExitStack() as unless_copied, self.streamed() as stream:
            is_small = self.member.file_size <= _IN_MEMORY_BYTES
            copy = io.BytesIO() if is_small else unless_copied.enter_context(tempfile.TemporaryFile(prefix="jawseg-"))
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            unless_copied.pop_all()
            return copy

    @contextlib.contextmanager
    def streamed(self) -> Iterator[IO[bytes]]:
        with _unpacking(self), self._contents.archive.open(self.member) as stream:
            yield stream


def open_start(path: Path) -> contextlib.AbstractContextManager[IO[bytes]]:
    """For reading only the start of a file, forwards. Of one in a zip, no more than that is unpacked."""
    return path.streamed() if isinstance(path, ZippedPath) else path.open("rb")


def size_of(path: Path) -> int:
    return path.member.file_size if isinstance(path, ZippedPath) else path.stat().st_size


def is_zip(path: Path) -> bool:
    """By content, so that one with another name, or cut short, is known too."""
    with open_start(path) as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[ZippedPath]:
    """The zip as a folder."""
    with path.open("rb") as file:
        with _unpacking(path):
            archive = zipfile.ZipFile(file)
        with archive:
            members = [member for member in archive.infolist() if member.filename[-1:] not in ("", "/", "\\")]
            _check(members, path)
            yield ZippedPath(path, contents=_Contents(archive, str(path), _by_path(members, path)))


@contextlib.contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        EOFError,
        ValueError,
        OverflowError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
    ) as error:
        raise JawsegError(f"{path} is cut short (truncated) or damaged: {error}.", code="damaged") from error
    except (RuntimeError, OSError) as error:
        message = f"{path} cannot be unpacked: {error}. Unpack it and give the folder."
        raise JawsegError(message, code="unsupported") from error


def _check(members: list[zipfile.ZipInfo], path: Path) -> None:
    limits.check_files(len(members), path)
    limits.check_unpacked(sum(one.file_size for one in members), sum(one.compress_size for one in members), path)
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise JawsegError(f"{path} is protected by a password. Unpack it and give the folder.", code="unsupported")


def _by_path(members: list[zipfile.ZipInfo], root: Path) -> dict[str, zipfile.ZipInfo]:
    found: dict[str, zipfile.ZipInfo] = {}
    copies = Counter[tuple[str, ...]]()
    for member in members:
        parts = tuple(part for part in re.split(r"[/\\:]", member.filename) if part not in ("", ".", ".."))
        copies[parts] += 1  # A name can recur.
        folder = root if copies[parts] == 1 else root / f"copy {copies[parts]}"
        if parts:
            found[str(folder.joinpath(*parts))] = member
    return found
