"""Which files in a data set's folder are scans, and which label them."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from jawseg.anatomy.naming import listed
from jawseg.errors import JawsegError
from jawseg.scans import case_name, is_volume_file
from jawseg.scans.paths import composed
from jawseg.training.datasets import toothfairy

#: The names of the folders of images and of labels, in lower case.
_FOLDERS = {"train": [("imagestr", "labelstr"), ("images", "labels")], "test": [("imagests", "labelsts")]}
#: In a folder that holds one case: the names of its scan, and of folders with its labels.
_IMAGE_NAMES = ("img", "image", "ct", "cbct", "scan", "dicom")
_LABEL_FOLDERS = ("structures", "segmentations", "labels", "masks", "stl")
#: How many folders an archive may have put around a data set or its cases.
_WRAPPERS = 2


@dataclass
class Layout:
    #: The folder in which `dataset.json` would be.
    root: Path
    #: The scan and the label files of each case.
    cases: dict[str, tuple[Path, list[Path]]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, image: Path, labels: list[Path]) -> None:
        if name in self.cases:
            self.problems.append(f"{name}: two scans have this name, {self.cases[name][0]} and {image}.")
        self.cases[name] = image, labels


def find_layout(path: Path, subset: str) -> Layout:
    if subset not in _FOLDERS:
        raise JawsegError(f'Expected the subset "train" or "test", got {subset!r}.', code="bad_option")
    if not path.is_dir():
        raise JawsegError(f"Expected a data set's folder at {path}, but there is none.", code="not_found")
    layout, folders = Layout(path), [path]
    for _ in range(_WRAPPERS + 2):
        paired = [pair for folder in folders if (pair := _paired_folders(folder, subset))]
        if len(paired) > 1:
            raise JawsegError(
                f"Expected one data set, got several: {listed([pair[0].parent for pair in paired])}.",
                code="invalid_dataset",
            )
        if paired:
            return _match(*paired[0])
        images = {folder: _image_in(folder) if subset == "train" else None for folder in folders}
        if any(images.values()) and not (images.get(path) or path).is_dir():
            raise JawsegError(
                f"Expected a data set, but {path} holds a single case. Give the folder above it.",
                code="invalid_dataset",
            )
        for folder, image in images.items():
            if image:
                layout.add(composed(folder.name), image, _labels_in(folder))
                layout.problems += _rival_scans(folder)
            elif any(images.values()) and _labels_in(folder):
                layout.problems.append(f"{folder.name}: there is no scan called {listed(_IMAGE_NAMES)}.")
        if layout.cases:
            layout.root = Path(os.path.commonpath([path if f == path else f.parent for f in images if images[f]]))
            return layout
        folders = [entry for folder in folders for entry in _entries(folder) if entry.is_dir()]
    raise JawsegError(
        f"Found no {subset} cases in {path}. Expected imagesTr/ and labelsTr/ (imagesTs/ and labelsTs/ to test), "
        "images/ and labels/, or a folder for each case with img.nrrd or ct.nii.gz and its labels.",
        code="invalid_dataset",
    )


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _paired_folders(folder: Path, subset: str) -> tuple[Path, Path] | None:
    inside = {entry.name.lower(): entry for entry in _entries(folder) if entry.is_dir()}
    pairs = ((inside[images], inside[labels]) for images, labels in _FOLDERS[subset] if {images, labels} <= set(inside))
    return next(pairs, None)


def _image_in(folder: Path) -> Path | None:
    images = (entry for entry in _entries(folder) if entry.name == toothfairy.IMAGE_FILE or _is_named_image(entry))
    return next(images, None)


def _rival_scans(folder: Path) -> list[str]:
    """A scan may lie beside its DICOM source, or be there in two formats."""
    scans = {case_name(entry).lower(): entry.name for entry in _entries(folder) if _is_named_image(entry)}
    rivals = [file for name, file in scans.items() if name != "dicom"]
    return [f"{folder.name}: the labels could be those of {' or '.join(rivals)}. Keep one."] if len(rivals) > 1 else []


def _is_named_image(path: Path) -> bool:
    return case_name(path).lower() in _IMAGE_NAMES and _is_scan(path) and not path.name.lower().endswith(".seg.nrrd")


def _is_scan(path: Path) -> bool:
    return path.is_dir() or is_volume_file(path) or path.suffix.lower() in (".dcm", ".zip")


def _is_label_file(path: Path) -> bool:
    return is_volume_file(path) or path.suffix.lower() in (".dcm", ".stl") or path.name == toothfairy.LABEL_FILE


def _labels_in(folder: Path) -> list[Path]:
    folders = [
        folder,
        *(entry for entry in _entries(folder) if entry.is_dir() and entry.name.lower() in _LABEL_FOLDERS),
    ]
    return [path for inner in folders for path in _entries(inner) if _is_label_file(path) and not _is_named_image(path)]


def _match(images: Path, labels: Path) -> Layout:
    layout, files = Layout(images.parent), defaultdict[str, list[Path]](list)
    for entry in _entries(labels):
        if entry.is_dir():
            files[composed(entry.name).casefold()] += _labels_in(entry)
        elif _is_label_file(entry):
            files[(composed(entry.stem) if entry.suffix.lower() == ".stl" else case_name(entry)).casefold()].append(
                entry
            )
    scans = {image: case_name(image) for image in _entries(images) if _is_scan(image)}
    names = {name.casefold() for name in scans.values()}
    for image, name in scans.items():
        channel = None if name.casefold() in files else re.fullmatch(r"(.+)_(000\d)", name)
        if channel and channel[2] == "0000":
            layout.add(channel[1], image, [])
        elif channel and f"{channel[1]}_0000".casefold() in names:
            layout.problems.append(f"{channel[1]}: {image.name} is a second channel, but jawseg takes only one.")
        else:
            layout.add(name, image, [])
    cases = {name.casefold(): paths for name, (_, paths) in layout.cases.items()}
    for name, paths in files.items():
        # In `case_label`, the case is the longest beginning that is one and has no label file of its own name.
        beginnings = [name[: gap.start()] for gap in re.finditer(r"[\W_]+[^\W\d_]", name)]
        owners = [name, *(case for case in reversed(beginnings) if case not in files)]
        if owner := next((case for case in owners if case in cases), None):
            cases[owner] += paths
        else:
            layout.problems += [f"{name}: {path.name} has no scan in {images.name}." for path in paths[:1]]
    if not layout.cases:
        layout.problems.append(f"There is no scan in {images}.")
    return layout
