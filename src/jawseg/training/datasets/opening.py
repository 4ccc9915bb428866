"""From a folder to a checked data set."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from jawseg.anatomy.naming import LabelSpec
from jawseg.errors import JawsegError
from jawseg.evaluation.dataset_json import Description, read_description
from jawseg.scans import case_name
from jawseg.training.datasets.checking import Checked, check_case
from jawseg.training.datasets.dataset import Case, Dataset
from jawseg.training.datasets.label_set import choose_scheme
from jawseg.training.datasets.layouts import Layout, find_layout
from jawseg.training.datasets.patients import with_patients

#: Cases checked at a time. Each holds a scan in memory.
_THREADS = min(os.cpu_count() or 1, 4)


class DatasetError(JawsegError):
    """All that is wrong with a data set. Each of `problems` is one line of the message."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__("", code="invalid_dataset")
        self.args = (problems,)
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
    try:
        description = read_description(*(f for f in (layout.root, *layout.root.parents) if f.is_relative_to(path)))
    except JawsegError as error:
        raise DatasetError([*layout.problems, str(error)]) from error
    case_of = _listed_cases(description, layout)
    absent = {case_of[case]: names for case, names in description.absent.items()}
    patients = {case_of[case]: patient for case, patient in description.patients.items()}
    scheme = choose_scheme(layout, description, labels)
    cases = [Case(name, name, image, tuple(files), scheme) for name, (image, files) in sorted(layout.cases.items())]

    with ThreadPoolExecutor(_THREADS) as pool:
        results = pool.map(lambda case: check_case(case, absent.get(case.name, ())) if check else Checked(), cases)
        checks = [checked for _, checked in zip(progress(cases), results, strict=True)]
    problems = layout.problems + _case_problems(cases, checks)
    values = {name: value for name, value in scheme.values.items() if name != "ignore"}
    if problems or not values:
        raise DatasetError(problems or ["No label has a name. Name them in dataset.json or with --labels."])
    cases = with_patients(cases, checks, patients)
    return Dataset(values, cases, scheme.values.get("ignore"), description.unlabelled, tuple(layout.notes))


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
        for problem in checked.problems + ([] if case.label_paths else ["the scan has no labels."]):
            names.setdefault(problem, []).append(case.name)
    return [f"{', '.join(group)}: {problem}" for problem, group in names.items()]
