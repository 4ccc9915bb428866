"""A model, and the one file that holds it.

The file is a zip of `manifest.json` and the stages' blobs (ONNX graphs and NumPy arrays). Nothing in it is a
pickle, and it is read in memory, so it can neither run code nor write anywhere.
"""

import hashlib
import json
import lzma
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from jawseg.anatomy import LABEL_VALUES, Structure, Structures, structures_of
from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.models.kinds import KINDS, check_stages
from jawseg.models.stage import Stage
from jawseg.scans.quiet import quietly

#: Format 1 had `labels`, each value by name, where format 2 has `structures`.
FORMAT_VERSION = 2
#: The most that a model file may unpack to.
MAX_UNPACKED_BYTES = 4 << 30
SHIPPED = Path(__file__).with_name("shipped")

#: What a damaged zip raises, and what content of the wrong form does.
_ZIP_ERRORS = zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError
_CONTENT_ERRORS = LookupError, TypeError, ValueError, AttributeError, ArithmeticError


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A locating stage and the stages that refine it. Load one with `load_model` and reuse it for many scans.

    Attributes:
        structures: What it draws, in the order of the stages' channels.
        stages: They run in this order.
        about: What is known of it, as JSON: `sources`, `training`, `scores`, `untrained` and `notes`.
        name: Its file's name, without the suffix.
    """

    structures: Structures
    stages: tuple[Stage, ...]
    about: Mapping[str, Any] = field(default_factory=dict)
    name: str = "unsaved"

    def __post_init__(self) -> None:
        if not self.structures or not all(value in LABEL_VALUES for value in self.structures.values):
            raise JawsegError(f"Expected labels with values from 1 to 254, got {self.labels}.", code="invalid_model")
        if "" in self.labels:
            raise JawsegError(f"Expected a name for each label, got {self.labels}.", code="invalid_model")
        check_stages(self.stages, len(self.structures))

    def __repr__(self) -> str:
        return f"<Model {self.name}: {', '.join(self.labels)}; stages {', '.join(stage.kind for stage in self.stages)}>"

    @property
    def labels(self) -> dict[str, int]:
        """Each label's value by name."""
        return self.structures.labels

    @cached_property
    def sha256(self) -> str:
        """The checksum of the manifest, which holds those of all the weights."""
        return _sha256(self._manifest())

    def with_settings(self, **changes: Any) -> Model:
        """The same weights with other settings, such as `fusion="vote"` or `planes=("axial",)`.

        Args:
            changes: Values for every stage that has such a setting, but the locator: it finds the jaws only at the
                spacing that it was trained at.
        """
        known = {stage: asdict(stage.settings) for stage in self.stages if stage.kind != "locator"}
        if unknown := set(changes).difference(*known.values()):
            raise JawsegError(f"The model has no setting named {', '.join(sorted(unknown))}.", code="bad_option")
        try:
            changed = {
                stage: stage.restore({key: changes.get(key, value) for key, value in settings.items()}, stage.blobs)
                for stage, settings in known.items()
            }
            return replace(self, stages=tuple(changed.get(stage, stage) for stage in self.stages))
        except _CONTENT_ERRORS as error:
            raise JawsegError(f"The model cannot take the settings {changes}: {error}", code="bad_option") from error

    def describe(self) -> str:
        """What `jawseg info` shows: its labels, its stages and how it was made."""
        lines = [f"Model: {self.name}", f"Checksum: {self.sha256}"]
        lines.append("Labels: " + ", ".join(f"{value} {name}" for name, value in self.labels.items()))
        lines += [f"  {structure.value} {structure.name}: {_summary(structure)}" for structure in self.structures]
        for number, stage in enumerate(self.stages, 1):
            lines.append(f"Stage {number}: {stage.kind} {json.dumps(asdict(stage.settings))}")
        for key, value in self.about.items():
            entries = value if isinstance(value, list) else [value]
            lines += [f"{key.capitalize()}:", *(f"  {e if isinstance(e, str) else json.dumps(e)}" for e in entries)]
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, in today's format.

        Args:
            path: By convention `NAME.jawseg`. A file that is there is replaced.
        """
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
            "structures": self.structures.to_json(),
            "preprocessing": "air-and-soft-tissue",
            "stages": stages,
            "about": dict(self.about),
        }
        return json.dumps(manifest, indent=1).encode()


def load_model(source: str | os.PathLike[str] | Model = "unet") -> Model:
    """Open a model.

    Args:
        source: `"unet"` or `"forest"` for a shipped model, a model file, or a model that is open already.
    """
    if isinstance(source, Model):
        return source
    shipped = {path.stem: path for path in SHIPPED.glob("*.jawseg")}
    path = shipped.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.is_file():
        raise JawsegError(
            f"Expected a model file or one of {', '.join(sorted(shipped))}, got {os.fspath(source)!r}.", code="no_model"
        )
    try:
        with quietly(), zipfile.ZipFile(path) as archive:
            return _read(archive, path)
    except (*_ZIP_ERRORS, *_CONTENT_ERRORS, JawsegError) as error:
        if isinstance(error, JawsegError) and error.code in ("later_release", "too_large", "out_of_memory"):
            raise
        raise JawsegError(f"{path} is not a jawseg model, or is damaged: {error}", code="invalid_model") from error


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise JawsegError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB.", code="too_large")
    stored = archive.read("manifest.json")
    manifest = json.loads(stored)
    if manifest["format"] > FORMAT_VERSION or any(entry["kind"] not in KINDS for entry in manifest["stages"]):
        raise JawsegError(
            f"{path} was written by a later release of jawseg. Upgrade jawseg to open it.", code="later_release"
        )
    stages = []
    for number, entry in enumerate(manifest["stages"]):
        blobs = {name: archive.read(f"{number}/{name}") for name in entry["sha256"]}
        if {name: _sha256(blob) for name, blob in blobs.items()} != entry["sha256"]:
            raise ValueError("the weights do not match their checksum")
        stages.append(KINDS[entry["kind"]].restore(entry["settings"], blobs))
    is_first_format = manifest["format"] == 1
    structures = structures_of(manifest["labels"]) if is_first_format else Structures.from_json(manifest["structures"])
    model = Model(structures, tuple(stages), {**manifest["about"]}, path.stem)
    # Results and batches know a model by this, so a file keeps its checksum when the format moves on.
    vars(model)["sha256"] = _sha256(stored)
    return model


def _summary(structure: Structure) -> str:
    facts = [
        structure.role,
        structure.jaw and f"{structure.jaw} jaw",
        structure.side,
        structure.part_of and f"part of {structure.part_of}",
        structure.counts_as and f"counts as {structure.counts_as}",
        structure.hex_colour,
        structure.code and f"SNOMED CT {structure.code.value}",
    ]
    return ", ".join(filter(None, facts))


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
