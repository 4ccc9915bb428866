"""The scores of a set of cases: as a summary, a table, CSV and JSON."""

import json
import math
import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from jawseg.errors import JawsegError
from jawseg.evaluation.metrics import DEFAULT_TOLERANCE_MM, METRICS, Scores
from jawseg.files import replacing, write_csv

FORMAT_VERSION = 1
_NUMBERS = (*METRICS, "predicted_ml", "reference_ml")
HEADINGS = dict(zip(METRICS, ("Dice", "MSD mm", "HD mm", "HD95 mm", "Surface Dice"), strict=True))


@dataclass(frozen=True)
class Summary:
    """One label over the cases in which either side has it."""

    cases: int
    #: The cases with infinite distances. They count as 0 in both Dice means, and not in the distances' means.
    missed: int
    #: By metric; None where there are too few values.
    mean: dict[str, float | None]
    sd: dict[str, float | None]


@dataclass(frozen=True)
class Evaluation:
    #: By case, then by label.
    scores: Mapping[str, Mapping[str, Scores]]
    tolerance_mm: float = DEFAULT_TOLERANCE_MM
    #: One sentence for each choice made in matching files and labels.
    notes: tuple[str, ...] = ()

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for scores in self.scores.values() for label in scores))

    def of_label(self, label: str) -> dict[str, Scores]:
        """By case, where either side has the label."""
        return {case: row[label] for case, row in self.scores.items() if label in row and not row[label].both_empty}

    def summary(self, label: str) -> Summary:
        scores = self.of_label(label).values()
        finite = {name: [value for row in scores if (value := getattr(row, name)) < math.inf] for name in METRICS}
        return Summary(
            cases=len(scores),
            missed=len(scores) - len(finite["hausdorff_mm"]),
            mean={name: statistics.fmean(values) if values else None for name, values in finite.items()},
            sd={name: statistics.stdev(values) if len(values) > 1 else None for name, values in finite.items()},
        )

    def table(self) -> str:
        """A row for each case and label and, for several cases, each label's mean and standard deviation."""
        rows: list[Sequence[object]] = [
            (case, label, *(getattr(scores, name) for name in METRICS), _remark(scores))
            for case, row in self.scores.items()
            for label, scores in row.items()
        ]
        for label in self.labels if len(self.scores) > 1 else ():
            summary = self.summary(label)
            remark = f"distances leave out {summary.missed} missed" if summary.missed else ""
            rows += [(f"mean of {summary.cases}", label, *summary.mean.values(), remark)]
            rows += [("SD", label, *summary.sd.values(), "")]
        *headings, last = HEADINGS.values()
        return format_table(("Case", "Label", *headings, f"{last} at {self.tolerance_mm:g} mm", ""), rows)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `scores.csv`, `scores.json` and `slice_dice.png`."""
        from jawseg.evaluation.plots import plot_slice_dice

        plot_slice_dice(self, Path(folder, "slice_dice.png"))
        self.write_csv(Path(folder, "scores.csv"))
        self.write_json(Path(folder, "scores.json"))

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        rows = (
            (case, label, *(round(getattr(scores, name), 6) for name in _NUMBERS))
            for case, row in self.scores.items()
            for label, scores in row.items()
        )
        write_csv(path, ("case", "label", *_NUMBERS), rows)

    def write_json(self, path: str | os.PathLike[str]) -> None:
        """JSON has no infinity: such a distance is null."""
        content = {
            "format_version": FORMAT_VERSION,
            "tolerance_mm": self.tolerance_mm,
            "notes": self.notes,
            "summary": {label: asdict(self.summary(label)) for label in self.labels},
            "cases": {case: {label: _to_json(s) for label, s in row.items()} for case, row in self.scores.items()},
        }
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(content, indent=1, allow_nan=False), encoding="utf-8")

    @classmethod
    def read_json(cls, path: str | os.PathLike[str]) -> Self:
        try:
            content = json.loads(Path(path).read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise JawsegError(f"{path} was written by a later release of jawseg. Update jawseg to read it.")
            cases = {case: {label: _from_json(s) for label, s in row.items()} for case, row in content["cases"].items()}
            return cls(cases, content["tolerance_mm"], tuple(content["notes"]))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise JawsegError(f"Expected {path} to be a scores.json of jawseg evaluate: {error!r}") from error


def format_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Plain columns: text to the left, numbers to the right with three decimals."""
    columns = []
    for column in zip(headings, *rows, strict=True):
        cells = ["-" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in column]
        cells = [cell if cell.isprintable() else repr(cell) for cell in cells]
        pad = str.ljust if all(isinstance(cell, str) for cell in column) else str.rjust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _remark(scores: Scores) -> str:
    if scores.both_empty:
        return "in neither"
    return "not predicted" if not scores.predicted_ml else "not in the reference" if not scores.reference_ml else ""


def _to_json(scores: Scores) -> dict[str, Any]:
    return {name: None if value == math.inf else value for name, value in asdict(scores).items()}


def _from_json(row: dict[str, Any]) -> Scores:
    numbers = {name: math.inf if row[name] is None else float(row[name]) for name in _NUMBERS}
    return Scores(**numbers, slice_dice=tuple(row["slice_dice"]))
