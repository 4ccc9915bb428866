"""Cases, and how they are divided by patient."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from jawseg.anatomy import Structure
from jawseg.errors import JawsegError
from jawseg.scans import Scan, read_scan
from jawseg.training.datasets import toothfairy
from jawseg.training.datasets.layers import Layer, Scheme, paint, read_layers
from jawseg.volume import Volume


@dataclass(frozen=True)
class Case:
    """One scan and the files that label it. It holds no voxels, and can be sent to another process."""

    name: str
    patient: str
    image_path: Path
    label_paths: tuple[Path, ...]
    scheme: Scheme

    def load(self) -> tuple[Volume, Volume]:
        """The image, and uint8 labels on its grid with the values of `Dataset.labels` and `Dataset.ignore_value`."""
        scan, layers = self.scan(), self.layers()
        volumes = scan.volume, paint(layers, scan, self.scheme)
        if not self.scheme.oriented_by_labels:
            return volumes
        mirror = toothfairy.mirror_to_patient(scan.volume.with_array(layers[0].on_scan(scan)), layers[0].names)
        image, labels = (Volume(volume.array, mirror @ volume.affine) for volume in volumes)
        return image, labels

    def scan(self) -> Scan:
        is_array = self.image_path.suffix == ".npy"
        return Scan(toothfairy.read_array(self.image_path)) if is_array else read_scan(self.image_path)

    def layers(self) -> list[Layer]:
        return read_layers(self.label_paths, self.name, self.scheme)

    def values_drawn(self) -> set[int]:
        """The values in its labels, found without reading the scan."""
        return {value for layer in self.layers() for value in layer.wanted(self.scheme).values()}


@dataclass(frozen=True)
class Dataset:
    """Labelled scans, as `open_dataset` found them."""

    #: Each label's value by canonical name, without the background.
    labels: dict[str, int]
    cases: list[Case]
    #: The value of voxels that must not count in a loss or a score.
    ignore_value: int | None = None
    #: Structures that are in the scans but drawn as background.
    unlabelled: tuple[str, ...] = ()
    #: One sentence for each choice made in reading, to show to the user.
    notes: tuple[str, ...] = ()
    #: By name, the structures that `dataset.json` describes.
    described: Mapping[str, Structure] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self.cases)} cases: {', '.join(self.labels)}>"

    def split(self, validation_share: float = 0.2, *, seed: int = 0) -> tuple[Self, Self]:
        """A training and a validation set with no patient in both. Each gets a patient, unless the share is 0."""
        if not 0 <= validation_share < 1:
            raise JawsegError(
                f"Expected a validation share from 0 to below 1, got {validation_share}.", code="bad_option"
            )
        if validation_share == 0:
            return self._holding_out([])
        patients = self._shuffled_patients(seed, at_least=2)
        count = min(max(round(validation_share * len(patients)), 1), len(patients) - 1)
        return self._holding_out(patients[:count])

    def folds(self, count: int | str = 5, *, seed: int = 0) -> list[tuple[Self, Self]]:
        """Training and validation sets in which each patient is held out once; `"loo"` holds out one at a time."""
        if count != "loo" and not (str(count).isdecimal() and int(count) >= 2):
            raise JawsegError(f'Expected 2 or more folds, or "loo", got {count!r}.', code="bad_option")
        patients = self._shuffled_patients(seed, at_least=2 if count == "loo" else int(count))
        count = len(patients) if count == "loo" else int(count)
        return [self._holding_out(patients[fold::count]) for fold in range(count)]

    def with_cases(self, cases: Iterable[Case]) -> Self:
        return replace(self, cases=list(cases))

    def _shuffled_patients(self, seed: int, *, at_least: int) -> list[str]:
        patients = sorted({case.patient for case in self.cases})
        if len(patients) < at_least:
            raise JawsegError(
                f"Expected at least {at_least} patients to divide, got {len(patients)} in {len(self.cases)} scans. "
                "Scans with the same voxels or DICOM patient count as one patient, unless dataset.json lists them "
                'under "patients".',
                code="too_few_patients",
            )
        return [patients[index] for index in np.random.default_rng(seed).permutation(len(patients))]

    def _holding_out(self, patients: Collection[str]) -> tuple[Self, Self]:
        held_out = set(patients)
        return (
            self.with_cases(case for case in self.cases if case.patient not in held_out),
            self.with_cases(case for case in self.cases if case.patient in held_out),
        )
