"""From a folder to a checked data set."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock

from jawseg.anatomy.naming import LabelSpec, listed
from jawseg.errors import JawsegError
from jawseg.evaluation.dataset_json import Description, read_description
from jawseg.progress import Progress, silent
from jawseg.scans import case_name
from jawseg.threads import Pool
from jawseg.training.datasets.checking import Checked, check_case
from jawseg.training.datasets.dataset import Case, Dataset
from jawseg.training.datasets.label_set import choose_scheme
from jawseg.training.datasets.layouts import Layout, find_layout
from jawseg.training.datasets.patients import with_patients

#: The most cases checked at a time. Each holds a scan in memory.
_MOST_AT_ONCE = 4


class DatasetError(JawsegError):
    """All that is wrong with a data set. Each of `problems` is one line of the message.

    Its code is `unnamed_labels` or `missing_labels` if naming or choosing the labels would help.
    """

    code = "invalid_dataset"

    def __init__(self, problems: Sequence[str], codes: Collection[str] = ()) -> None:
        code = next((code for code in ("unnamed_labels", "missing_labels") if code in codes), None)
        super().__init__(problems, code=code)  # type: ignore[arg-type]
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
    threads: int | None = None,
    progress: Progress | None = None,
) -> Dataset:
    """Find the cases in a folder, read each once, and raise `DatasetError` with every problem found.

    Args:
        path: The data set's folder.
        labels: The structures to keep; by default all. As in `"mandible=1"`, it also names values that have no name.
        subset: `"test"` opens nnU-Net's `imagesTs` and `labelsTs`.
        check: If false, no scan is read, so only `dataset.json` can say that two scans are one patient's.
        threads: The most to use. By default, one for each core.
        progress: Called with a task, the share of it that is done, and a status. It may raise `Cancelled`.
    """
    layout = find_layout(Path(path), subset)
    try:
        description = read_description(*(f for f in (layout.root, *layout.root.parents) if f.is_relative_to(path)))
    except JawsegError as error:
        raise DatasetError([*layout.problems, str(error)]) from error
    case_of = _listed_cases(description, layout)
    absent = {case_of[case]: names for case, names in description.absent.items()}
    patients = {case_of[case]: patient for case, patient in description.patients.items()}
    scheme = choose_scheme(layout, description, labels)
    cases = [Case(name, name, image, tuple(files), scheme) for name, (image, files) in sorted(layout.cases.items())]
    checks = _check_all(cases, absent, Pool(threads), progress or silent) if check else [Checked() for _ in cases]
    if problems := layout.problems + _case_problems(cases, checks):
        raise DatasetError(problems, {code for checked in checks for code in checked.problems.values()})
    values = {name: value for name, value in scheme.values.items() if name != "ignore"}
    if not values:
        problem = "No label has a name. Name them in dataset.json, or among the labels to train."
        raise DatasetError([problem], ["unnamed_labels"])
    if moved := [case.name for case, checked in zip(cases, checks, strict=True) if checked.is_resampled]:
        layout.notes.append(f"Labels on other voxels than their scan's are moved in patient space: {listed(moved)}.")
    return Dataset(
        labels=values,
        cases=with_patients(cases, checks, patients),
        ignore_value=scheme.values.get("ignore"),
        unlabelled=description.unlabelled,
        notes=tuple(layout.notes),
        described={name: structure for name, structure in scheme.described.items() if name in values},
    )


def _check_all(
    cases: Sequence[Case], absent: Mapping[str, Collection[str]], pool: Pool, progress: Progress
) -> list[Checked]:
    lock, done = Lock(), list[Case]()

    def check(case: Case) -> Checked:
        checked = check_case(case, absent.get(case.name, ()))
        with lock:
            done.append(case)
            progress("Checking the scans", len(done) / len(cases), "")
        return checked

    return Pool(min(pool.size, _MOST_AT_ONCE)).map(check, cases)


def _listed_cases(description: Description, layout: Layout) -> dict[str, str]:
    """The case that each entry of `dataset.json` means. A misspelt one would let a patient into both sets."""
    entries, names = [*description.patients, *description.absent], list(layout.cases)
    for subset in ("train", "test") if entries else ():
        with suppress(JawsegError):
            names += find_layout(layout.root, subset).cases
    known = {key: name for name in names for key in (name.casefold(), f"{name.casefold()}_0000")}
    cases = {entry: entry if entry in names else known.get(case_name(entry).casefold(), "") for entry in entries}
    layout.problems += [
        f"dataset.json lists {entry}, but there is no such case." for entry in cases if not cases[entry]
    ]
    return cases


def _case_problems(cases: Sequence[Case], checks: Sequence[Checked]) -> list[str]:
    """One line for each problem, with all the cases that have it."""
    names: dict[str, list[str]] = {}
    for case, checked in zip(cases, checks, strict=True):
        for problem in [*checked.problems, *([] if case.label_paths else ["the scan has no labels."])]:
            names.setdefault(problem, []).append(case.name)
    return [f"{', '.join(group)}: {problem}" for problem, group in names.items()]
