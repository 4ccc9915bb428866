"""An output folder holds the result of one scan, and jawseg replaces only what it wrote there itself.

report.json is the record: it names the scan by a checksum, and lists each file with its own.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.errors import JawsegError
from jawseg.outputs.content import Content
from jawseg.outputs.formats import SUMMARY_FILE
from jawseg.outputs.transaction import Transaction, files_in, transaction
from jawseg.volume import Volume

FORMAT = "jawseg-result"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ResultFolder:
    path: Path
    #: The report.json that is there already; empty if there is none.
    earlier: dict[str, Any]
    _change: Transaction

    @property
    def staging(self) -> Path:
        """Where to write the new files."""
        return self._change.staging

    @property
    def earlier_files(self) -> dict[str, str]:
        """The checksums, as written, of the earlier result's files that are still there."""
        present = set(files_in(self.path, depth=2))
        return {name: checksum for name, checksum in self.earlier.get("files", {}).items() if name in present}

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Refuses if any of these files exists and is not as jawseg wrote it."""
        written = self.earlier_files
        for name in sorted(names):
            path = self.path / name
            if os.path.lexists(path) and not (name in written and path.is_file() and _sha256(path) == written[name]):
                why = "has been edited since jawseg wrote it" if name in written else "was not written by jawseg"
                raise JawsegError(f"{path} {why}, so it is left alone. Move it away, or choose another folder.")

    def commit(self, summary: dict[str, Any], *, outdated: Iterable[str]) -> list[Path]:
        """Puts the staged files and `summary` in place of the `outdated` files. Gives the paths written."""
        new = {name: _sha256(self.staging / name) for name in files_in(self.staging)}
        replaced = {*new, *outdated}
        self.check_replaceable(replaced)
        kept = {name: checksum for name, checksum in self.earlier_files.items() if name not in replaced}
        head = {"format": FORMAT, "format_version": FORMAT_VERSION, "jawseg_version": metadata.version("jawseg")}
        text = json.dumps(head | summary | head | {"files": kept | new}, indent=2, default=lambda value: value.tolist())
        (self.staging / SUMMARY_FILE).write_text(text + "\n", encoding="ascii")
        self._change.commit(remove=replaced, last=SUMMARY_FILE)
        return [self.path / name for name in (*new, SUMMARY_FILE)]


@contextlib.contextmanager
def result_folder(path: str | os.PathLike[str]) -> Iterator[ResultFolder]:
    """Opens a folder for writing. Nothing in it changes until `commit`."""
    folder = Path(path)
    if folder.is_file():
        raise JawsegError(f"Expected a folder to write to, but {folder} is a file.")
    try:
        with transaction(folder) as change:
            earlier = read_summary(folder)
            if not earlier and os.path.lexists(folder / SUMMARY_FILE):
                raise JawsegError(
                    f"{folder / SUMMARY_FILE} was not written by jawseg, so it is left alone. Choose another folder."
                )
            if earlier.get("format_version", 0) > FORMAT_VERSION:
                raise JawsegError(f"{folder} was written by a later release of jawseg. Choose another folder.")
            yield ResultFolder(folder, earlier, change)
    except OSError as error:
        raise JawsegError(f"Could not write to {folder}: {error.strerror or error}. Nothing was replaced.") from error


def read_summary(folder: Path) -> dict[str, Any]:
    """A folder's report.json; empty if it has none that jawseg wrote."""
    with contextlib.suppress(FileNotFoundError, IsADirectoryError, ValueError):
        summary = json.loads((folder / SUMMARY_FILE).read_bytes())
        if isinstance(summary, dict) and summary.get("format") == FORMAT:
            return summary
    return {}


def mesh_entries(content: Content) -> dict[str, Any]:
    """The entry for each label's surface in report.json."""
    entries: dict[str, Any] = {
        name: {"note": "The label is empty, so it has no file."} for name in content.structures.labels
    }
    for name, mesh in content.meshes.items():
        entries[name] = {
            "triangles": len(mesh.faces),
            "volume_ml": round(mesh.volume_ml, 3),
            "tolerance_mm": content.tolerance_mm,
            "deviation_bound_mm": round(mesh.deviation_mm, 4),
        }
    return entries


def volume_sha256(volume: Volume) -> str:
    """A checksum of the voxels and of where they are."""
    digest = hashlib.sha256(repr((volume.array.shape, (volume.affine.round(3) + 0.0).tolist())).encode())
    for plane in volume.array:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()


def bounds_mm(volume: Volume) -> np.ndarray:
    """The lowest and the highest x, y and z of the voxels' centres, whatever the order of the axes."""
    return np.sort(volume.grid.corners_mm, axis=0)[[0, -1]].round(4)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
