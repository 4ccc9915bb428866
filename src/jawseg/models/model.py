"""A model, and the one file that holds it.

The file is a zip of `manifest.json` and the stages' blobs (ONNX graphs and NumPy arrays). Nothing in it is a
pickle, and it is read in memory, so it can neither run code nor write anywhere.
"""

import hashlib
import importlib
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from jawseg.anatomy import Structures, structures_of
from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.models.stage import Stage

FORMAT_VERSION = 1
#: The most that a model file may unpack to.
MAX_UNPACKED_BYTES = 4 << 30
SHIPPED = Path(__file__).with_name("shipped")

#: What a damaged zip raises.
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_STAGE_CLASSES = {
    "locator": "jawseg.models.locator.Locator",
    "triplanar": "jawseg.models.triplanar.Triplanar",
    "closeup": "jawseg.models.closeup.CloseUp",
    "prior": "jawseg.models.forest.prior.Prior",
    "forest": "jawseg.models.forest.forest.Forest",
}


@dataclass(frozen=True, eq=False)
class Model:
    """A locating stage and the stages that refine it. Load one with `load_model` and reuse it for many scans."""

    #: Each label's value by name, in the order of the stages' channels.
    labels: Mapping[str, int]
    stages: tuple[Stage, ...]
    #: What is known of it, as JSON: `sources`, `training`, `scores`, `notes`.
    about: Mapping[str, Any] = field(default_factory=dict)
    name: str = "unsaved"

    def __post_init__(self) -> None:
        values = list(self.labels.values())
        if not values or len(set(values)) < len(values) or not all(v in range(1, 255) for v in values):
            raise JawsegError(f"Expected labels with different values from 1 to 254, got {dict(self.labels)}.")
        if not self.stages:
            raise JawsegError("Expected a model with at least one stage, got none.")

    @cached_property
    def structures(self) -> Structures:
        return structures_of(self.labels)

    @cached_property
    def sha256(self) -> str:
        """The checksum of the manifest, which holds those of all the weights."""
        return _sha256(self._manifest())

    def with_settings(self, **changes: Any) -> Model:
        """The same weights with other settings, such as `fusion="vote"` or `planes=("axial",)`."""
        known = [asdict(stage.settings) for stage in self.stages]
        if unknown := set(changes).difference(*known):
            raise JawsegError(f"The model has no setting named {', '.join(sorted(unknown))}.")
        stages = tuple(
            stage.restore({key: changes.get(key, value) for key, value in settings.items()}, stage.blobs)
            for stage, settings in zip(self.stages, known, strict=True)
        )
        return replace(self, stages=stages)

    def describe(self) -> str:
        lines = [f"Model: {self.name}", f"Checksum: {self.sha256}"]
        lines.append("Labels: " + ", ".join(f"{value} {name}" for name, value in self.labels.items()))
        for number, stage in enumerate(self.stages, 1):
            lines.append(f"Stage {number}: {stage.kind} {json.dumps(asdict(stage.settings))}")
        for key, value in self.about.items():
            entries = value if isinstance(value, list) else [value]
            lines += [f"{key.capitalize()}:", *(f"  {e if isinstance(e, str) else json.dumps(e)}" for e in entries)]
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        members = {"manifest.json": self._manifest()}
        for number, stage in enumerate(self.stages):
            members |= {f"{number}/{name}": blob for name, blob in stage.blobs.items()}
        with replacing(Path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, blob in members.items():
                archive.writestr(zipfile.ZipInfo(name), blob, zipfile.ZIP_DEFLATED)

    def _manifest(self) -> bytes:
        stages = [
            {
                "kind": stage.kind,
                "settings": asdict(stage.settings),
                "sha256": {name: _sha256(blob) for name, blob in stage.blobs.items()},
            }
            for stage in self.stages
        ]
        manifest = {
            "format": FORMAT_VERSION,
            "labels": dict(self.labels),
            "preprocessing": "air-and-soft-tissue",
            "stages": stages,
            "about": dict(self.about),
        }
        return json.dumps(manifest, indent=1).encode()


def load_model(source: str | os.PathLike[str] | Model = "unet") -> Model:
    """Open a shipped model by name, or a model file."""
    if isinstance(source, Model):
        return source
    shipped = {path.stem: path for path in SHIPPED.glob("*.jawseg")}
    path = shipped.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.is_file():
        raise JawsegError(f"Expected a model file or one of {', '.join(sorted(shipped))}, got {os.fspath(source)!r}.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path)
    except (*_ZIP_ERRORS, KeyError, TypeError, ValueError, AttributeError) as error:
        raise JawsegError(f"{path} is not a jawseg model, or is damaged: {error}") from error


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise JawsegError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB.")
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] > FORMAT_VERSION or any(s["kind"] not in _STAGE_CLASSES for s in manifest["stages"]):
        raise JawsegError(f"{path} was written by a later release of jawseg. Upgrade jawseg to open it.")
    stages = []
    for number, entry in enumerate(manifest["stages"]):
        blobs = {name: archive.read(f"{number}/{name}") for name in entry["sha256"]}
        if {name: _sha256(blob) for name, blob in blobs.items()} != entry["sha256"]:
            raise ValueError("the weights do not match their checksum")
        module, _, name = _STAGE_CLASSES[entry["kind"]].rpartition(".")
        stages.append(getattr(importlib.import_module(module), name).restore(entry["settings"], blobs))
    return Model(manifest["labels"], tuple(stages), manifest["about"], path.stem)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
