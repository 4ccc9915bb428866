"""From a folder to a checked data set."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from jawseg.errors import JawsegError
from jawseg.evaluation.dataset_json import Description, read_description
from jawseg.evaluation.naming import LabelSpec, is_placeholder, listed, parse_labels, row_of
from jawseg.labels import STANDARD_LABELS, canonical_name
from jawseg.scans import case_name
from jawseg.training.datasets import toothfairy
from jawseg.training.datasets.checking import check_case
from jawseg.training.datasets.dataset import Case, Dataset
from jawseg.training.datasets.layers import Scheme, name_from_file, read_layers
from jawseg.training.datasets.layouts import Layout, find_layout

T = TypeVar("T")

#: Cases checked at a time. Each holds a scan in memory.
_THREADS = min(os.cpu_count() or 1, 4)


class DatasetError(JawsegError):
    """All that is wrong with a data set, one problem a line."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(problems)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        count = f"{len(self.problems)} problems" if len(self.problems) > 1 else "a problem"
        return "\n  ".join([f"The data set has {count}:", *self.problems])


def open_dataset(
    path: str | os.PathLike[str],
    labels: LabelSpec | None = None,
    *,
    subset: str = "train",
    check: bool = True,
    progress: Callable[[Sequence[Case]], Iterable[Case]] = iter,
) -> Dataset:
    """Find the cases in a folder, read each once, and raise `DatasetError` with every problem found.

    `labels` chooses the structures and, as in `"mandible=1"`, names the numbers where nothing else does.
    `subset="test"` opens nnU-Net's `imagesTs` and `labelsTs`. `progress` wraps the cases, as `tqdm` does.
    With `check=False` no scan is read, so only `dataset.json` can say that two scans are one patient's.
    """
    layout = find_layout(Path(path), subset)
    problems = layout.problems
    chosen, numbered = parse_labels(labels)
    try:
        description = read_description(layout.root, Path(path))
    except JawsegError as error:
        raise DatasetError([*problems, str(error)]) from error
    chosen, notes = _published_defaults(layout, chosen)
    file_names = {**numbered, **description.names}
    problems += _contradictions(description, chosen, numbered)
    if description.ignore_value:
        file_names[description.ignore_value] = "ignore"
    scheme = Scheme(
        file_names=file_names, oriented_by_labels=canonical_name(description.title).startswith("toothfairy")
    )
    if not chosen:
        found = [name for name in description.names.values() if not _is_spare(name)] or _names_in_files(layout, scheme)
        chosen = list(dict.fromkeys(map(row_of, found)))
        if set(found) - set(chosen):
            notes.append("Single teeth are joined into upper_teeth and lower_teeth.")
    values = _numbering([*chosen, *["ignore"] * bool(description.ignore_value)], file_names)
    scheme = replace(scheme, values=values)
    cases = [Case(name, name, image, tuple(files), scheme) for name, (image, files) in sorted(layout.cases.items())]

    patients, absent = _by_case(description.patients), _by_case(description.absent)
    if subset == "train":
        problems += _unknown_cases([*description.patients, *description.absent], layout)
    identities: list[list[object]] = [[] for _ in cases]
    if check:
        with ThreadPoolExecutor(_THREADS) as pool:
            results = pool.map(lambda case: check_case(case, absent.get(case.name.casefold(), ())), cases)
            for case, checked, found_identities in zip(progress(cases), results, identities, strict=True):
                problems += [f"{case.name}: {problem}" for problem in checked.problems]
                found_identities += checked.identities
    else:
        problems += [f"{case.name}: there are no labels for this scan." for case in cases if not case.label_paths]
    if problems or not chosen:
        raise DatasetError(problems or ["No label has a name. Name them in dataset.json or with --labels."])
    cases = _with_patients(cases, identities, patients)
    label_values = {name: value for name, value in values.items() if name != "ignore"}
    return Dataset(label_values, cases, values.get("ignore"), description.unlabelled, tuple(notes))


def _is_spare(name: str) -> bool:
    """ToothFairy calls the numbers that no tooth has `NA`, `NA1` and so on."""
    return name == "background" or (name.startswith("na") and is_placeholder(name))


def _published_defaults(layout: Layout, chosen: list[str]) -> tuple[list[str], list[str]]:
    """PDDCA labels many organs, and neither it nor the first ToothFairy labels every case. Drops those cases."""
    files = {image.name for image, _ in layout.cases.values()}
    folders = {path.parent.name for _, paths in layout.cases.values() for path in paths}
    if files == {"img.nrrd"} and folders == {"structures"}:
        chosen = chosen or ["mandible"]
        named = {case: {name_from_file(path, case) for path in paths} for case, (_, paths) in layout.cases.items()}
        left_out = [case for case, names in named.items() if not names >= set(chosen)]
    elif files == {toothfairy.IMAGE_FILE}:
        chosen = chosen or [toothfairy.CANAL]
        left_out = [case for case, (_, paths) in layout.cases.items() if not paths]
    else:
        return chosen, []
    if len(left_out) in (0, len(layout.cases)):
        return chosen, []
    for case in left_out:
        del layout.cases[case]
    return chosen, [f"Left out, as they have no labels for {listed(chosen)}: {listed(left_out)}."]


def _contradictions(description: Description, chosen: list[str], numbered: Mapping[int, str]) -> Iterator[str]:
    if not description.names:
        return
    for value, name in numbered.items():
        if (written := description.names.get(value)) and name not in (written, row_of(written), "background"):
            yield f"--labels calls the value {value} {name}, but dataset.json calls it {written}."


def _names_in_files(layout: Layout, scheme: Scheme) -> list[str]:
    names = set()
    for case, (_, paths) in layout.cases.items():
        with suppress(JawsegError, OSError):  # the check of each case reports these
            names |= {name for layer in read_layers(paths, case, scheme) for name in layer.names.values()}
    return sorted(names - {"background", "ignore"})


def _numbering(names: list[str], file_names: Mapping[int, str]) -> dict[str, int]:
    """The files' own numbers if all the names have one that fits a byte; else the standard ones, and 5 onwards."""
    own = {key: value for value, name in sorted(file_names.items(), reverse=True) for key in (row_of(name), name)}
    if not all(own.get(name, 256) < 256 for name in names) or len({own[name] for name in names}) < len(names):
        spare = itertools.count(len(STANDARD_LABELS) + 1)
        own = {name: STANDARD_LABELS.get(name) or next(spare) for name in names}
    if any(own[name] > 255 for name in names):
        raise JawsegError(f"Expected at most 251 labels, got {len(names)}. Choose some with --labels.")
    return {name: own[name] for name in sorted(names, key=own.__getitem__)}


def _case_key(written: str) -> str:
    return case_name(written).casefold()


def _by_case(mapping: Mapping[str, T]) -> dict[str, T]:
    return {_case_key(case): value for case, value in mapping.items()}


def _unknown_cases(written: list[str], layout: Layout) -> list[str]:
    """A misspelt case would quietly let one patient into both sets."""
    known = {name.casefold() for name in layout.cases}
    with suppress(JawsegError):
        known |= {name.casefold() for name in find_layout(layout.root, "test").cases}
    return [
        f"dataset.json lists {case}, but there is no such case." for case in written if _case_key(case) not in known
    ]


def _with_patients(cases: list[Case], identities: list[list[object]], written: Mapping[str, str]) -> list[Case]:
    """Join the cases that share a patient or an identity, unless `dataset.json` gives them different patients."""
    from scipy.cluster.hierarchy import DisjointSet

    groups, first_with = DisjointSet(range(len(cases))), dict[object, int]()
    patients = [written.get(case.name.casefold()) for case in cases]
    for index in sorted(range(len(cases)), key=lambda index: not patients[index]):
        patient = patients[index]
        for identity in identities[index]:
            other = first_with.setdefault(identity, index)
            if not patient:
                groups.merge(other, index)
        if patient:
            groups.merge(first_with.setdefault(patient.casefold(), index), index)
    names = {}
    for group in groups.subsets():
        first = min(group, key=lambda index: (not patients[index], index))
        names |= dict.fromkeys(group, patients[first] or cases[first].name)
    return [replace(case, patient=names[index]) for index, case in enumerate(cases)]
