"""A case's label files, whatever their format, as named layers, and those as one label map."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from jawseg.anatomy import CANAL, STANDARD, Structure, canonical_name, counted_as, describe, structure_name
from jawseg.anatomy.naming import is_placeholder, listed, name_values, values_in
from jawseg.errors import JawsegError
from jawseg.evaluation.placing import displacement_mm
from jawseg.resample import resample_labels
from jawseg.scans import LabelMap, Scan, case_name, is_volume_file, read_labels
from jawseg.training.datasets import toothfairy
from jawseg.training.datasets.dicom_labels import read_dicom_labels
from jawseg.training.datasets.stl import fill_stl
from jawseg.volume import Grid, Volume, bounding_box


@dataclass(frozen=True)
class Scheme:
    """How the files of a data set become its labels."""

    #: The value that each structure gets. Other structures become background.
    values: Mapping[str, int] = field(default_factory=dict)
    #: The meaning of the numbers in label maps that carry no names.
    file_names: Mapping[int, str] = field(default_factory=dict)
    #: The labels that the user named without numbers. One alone names the masks that have no name.
    chosen: tuple[str, ...] = ()
    #: The headers do not say which way is up, and the labels do.
    oriented_by_labels: bool = False
    #: By name, the structures that `dataset.json` describes.
    described: Mapping[str, Structure] = field(default_factory=dict)

    def structure(self, name: str) -> Structure:
        return self.described.get(name) or describe(name, 0)

    def label_of(self, name: str, *, or_solid: bool = False) -> str:
        """The label that a structure in a file falls under, or its own name if there is none."""
        return counted_as(self.structure(name), self.values, or_solid=or_solid) or name


@dataclass(frozen=True)
class Layer:
    """Structures that do not overlap."""

    path: Path
    names: Mapping[int, str]
    #: The values that something is drawn with.
    drawn: set[int]
    #: Gives the values on a scan's grid.
    on_scan: Callable[[Scan], np.ndarray]
    #: The grid of a label map or mask.
    grid: Grid | None = None
    #: Whether other files may hold more of its structure, as with surfaces that are named after it.
    may_be_part: bool = False

    def wanted(self, scheme: Scheme) -> dict[int, int]:
        """The data set's value for each of its own that is drawn and is not background."""
        drawn = {value: name for value, name in self.names.items() if value in self.drawn}
        labels = {value: scheme.label_of(name, or_solid=True) for value, name in drawn.items()}
        return {value: scheme.values[name] for value, name in labels.items() if name in scheme.values}


def read_layers(paths: Sequence[Path], case: str, scheme: Scheme) -> list[Layer]:
    return [layer for path in paths for layer in _layers_of(path, case, scheme)]


def paint(layers: Sequence[Layer], scan: Scan, scheme: Scheme) -> Volume:
    """Where structures overlap the smaller wins, so teeth and canals show inside a solid jaw."""
    labels, sizes = np.zeros(scan.volume.array.shape, np.uint8), np.zeros(256, np.int64)
    for layer in layers:
        wanted = layer.wanted(scheme)
        if not wanted or (box := bounding_box(array := layer.on_scan(scan))) is None:
            continue
        inside = array[box] != 0
        found, where = np.unique(array[box][inside], return_inverse=True)
        new = np.array([wanted.get(value, 0) for value in found], np.uint8)[where]
        sizes += np.bincount(new, minlength=256)
        sizes[0] = labels.size * len(layers) + 1
        old = labels[box][inside]
        labels[box][inside] = np.where(sizes[new] < sizes[old], new, old)
    return scan.volume.with_array(labels)


def name_from_file(path: Path, case: str, known: Sequence[str] = ()) -> str:
    """The structure that a file's name gives: `Mandible.nrrd`, `case_mandible.nii.gz`, `Project_Mandible 1_001.stl`."""
    if path.name == toothfairy.LABEL_FILE:
        return CANAL.name
    name = path.stem if path.suffix.lower() == ".stl" else case_name(path)
    if path.suffix.lower() == ".stl" and structure_name(name) not in known:
        # Mimics numbers the object and the file, and may put the project's name and an underscore in front.
        name = re.sub(r"( \d)?(_\d{3})?$", "", name, count=1) if name.casefold() != case.casefold() else name
        parts = name.split("_") if re.search(r"_\d{3}$", path.stem) else []
        endings = ("_".join(parts[start:]) for start in range(len(parts)))
        name = next((ending for ending in endings if structure_name(ending) in (*known, *STANDARD.labels)), name)
    return structure_name(f"{canonical_name(name)}_".removeprefix(f"{canonical_name(case)}_"))


def _layers_of(path: Path, case: str, scheme: Scheme) -> Iterator[Layer]:
    if is_volume_file(path) or path.suffix == ".npy":
        found = read_labels(path) if is_volume_file(path) else LabelMap(toothfairy.read_array(path))
        yield _voxel_layer(path, found, name_from_file(path, case), scheme)
    elif path.suffix.lower() == ".stl":
        name = name_from_file(path, case, list(scheme.values))
        is_named = not is_placeholder(name)
        if not is_named:
            if len(scheme.values) != 1:
                raise JawsegError(f"{path.name} does not say which structure it is. Name the file after one.")
            (name,) = scheme.values
        yield Layer(path, {1: name}, {1}, partial(fill_stl, path), may_be_part=is_named)
    else:
        for name, is_drawn, on_scan in read_dicom_labels(path):
            yield Layer(path, {1: structure_name(name)}, {1} if is_drawn else set(), on_scan)


def _voxel_layer(path: Path, found: LabelMap, file_name: str, scheme: Scheme) -> Layer:
    drawn = values_in(found.volume.array)
    names = name_values(drawn, carried=found.names, file_name=file_name, usual=scheme.file_names, any_file_name=True)
    if not names and len(drawn) <= 1 and len(scheme.chosen) == 1:
        names = name_values(drawn, given=scheme.chosen)
    if nameless := sorted(drawn - set(names)):
        where = path.name if file_name else "the label map"
        raise JawsegError(
            f"{where} holds values that have no name: {listed(nameless)}. "
            "Name them in dataset.json, or among the labels to train.",
            code="unnamed_labels",
        )
    volume, grid = found.volume, found.volume.grid
    if len(drawn) <= 1:  # a case may have a hundred masks
        volume = volume.crop(bounding_box(volume.array) or (slice(1),) * 3)
        volume = volume.with_array(volume.array.copy())

    def on_scan(scan: Scan) -> np.ndarray:
        if apart_mm := displacement_mm(grid, scan.volume.grid):
            raise JawsegError(
                f"{path.name} has its scan's size but not its place: the two lie up to {apart_mm:.1f} mm apart. One "
                "of them has lost its origin, axes or voxel size. Save the labels with the scan's header.",
                code="displaced_labels",
            )
        return resample_labels(volume, scan.volume.grid).array

    return Layer(path, names, drawn, on_scan, grid)
