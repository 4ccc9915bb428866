"""Label maps, with the names that their files carry."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from jawseg.labels import canonical_name
from jawseg.scans.paths import NIFTI_SUFFIXES, volume_suffix
from jawseg.scans.read import read_scan
from jawseg.volume import Volume


@dataclass(frozen=True, eq=False)
class LabelMap:
    #: Integers; 0 is the background.
    volume: Volume
    #: Each label's value by canonical name; empty unless the file names its labels.
    names: dict[str, int] = field(default_factory=dict)


def read_labels(path: str | os.PathLike[str]) -> LabelMap:
    volume, names = read_scan(path).volume, {}
    if volume_suffix(path) in NIFTI_SUFFIXES:
        import nibabel

        for extension in nibabel.load(Path(path)).header.extensions:
            if extension.get_code() == 6:
                names = json.loads(extension.get_content().rstrip(b"\0"))["labels"]
    if volume.array.dtype.kind == "f":
        volume = volume.with_array(volume.array.round().astype("int32"))
    return LabelMap(volume, {canonical_name(name): value for name, value in names.items()})
