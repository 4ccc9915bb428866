"""The scores of a set of cases: as a summary, a table, CSV and JSON."""

import json
import math
import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from jawseg.errors import JawsegError
from jawseg.evaluation import plots
from jawseg.evaluation.metrics import CANAL_METRICS, DEFAULT_TOLERANCE_MM, METRICS, Scores
from jawseg.evaluation.tables import format_table
from jawseg.evaluation.teeth import TeethSummary, ToothScores
from jawseg.files import replacing, write_csv

#: Version 2 added the teeth and the canals' centre lines.
FORMAT_VERSION = 2
_NUMBERS = (*METRICS, "predicted_ml", "reference_ml")
HEADINGS = dict(zip(METRICS, ("Dice", "MSD mm", "HD mm", "HD95 mm", "Surface Dice"), strict=True))
HEADINGS |= zip(CANAL_METRICS, ("Centre line mm", "Centre line max mm"), strict=True)


@dataclass(frozen=True)
class Summary:
    """One label over the cases in which either side has it."""

    cases: int
    #: The cases with infinite distances. They count as 0 in both Dice means, and not in the distances' means.
    missed: int
    #: By metric, with a canal's own if it is one; None where there are too few values.
    mean: dict[str, float | None]
    sd: dict[str, float | None]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The scores of a set of cases."""

    #: By case, then by label.
    scores: Mapping[str, Mapping[str, Scores]]
    tolerance_mm: float = DEFAULT_TOLERANCE_MM
    #: One sentence for each choice made in matching files and labels.
    notes: tuple[str, ...] = ()
    #: By case, then by FDI number; only the cases in which both sides number their teeth.
    teeth: Mapping[str, Mapping[int, ToothScores]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Evaluation of {len(self.scores)} cases: {', '.join(self.labels)}>"

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for scores in self.scores.values() for label in scores))

    @property
    def canals(self) -> list[str]:
        """The labels that have centre-line distances."""
        scored = (item for row in self.scores.values() for item in row.items())
        return list(dict.fromkeys(label for label, scores in scored if scores.centre_line_mm is not None))

    def of_label(self, label: str) -> dict[str, Scores]:
        """By case, where either side has the label."""
        return {case: row[label] for case, row in self.scores.items() if label in row and not row[label].both_empty}

    def summary(self, label: str) -> Summary:
        """The means and standard deviations of one label."""
        scores = self.of_label(label).values()
        metrics = (*METRICS, *CANAL_METRICS) if label in self.canals else METRICS
        finite = {
            name: [value for row in scores if (value := getattr(row, name)) not in (None, math.inf)] for name in metrics
        }
        return Summary(
            cases=len(scores),
            missed=len(scores) - len(finite["hausdorff_mm"]),
            mean={name: statistics.fmean(values) if values else None for name, values in finite.items()},
            sd={name: statistics.stdev(values) if len(values) > 1 else None for name, values in finite.items()},
        )

    def teeth_summary(self, *cases: str) -> TeethSummary:
        """The teeth of these cases together; by default, of all."""
        return TeethSummary.of(tooth for case in cases or self.teeth for tooth in self.teeth[case].items())

    def table(self) -> str:
        """A row for each case and label and, for several cases, each label's mean and standard deviation.

        Below that stand the canals' centre lines and the teeth, where there are any.
        """
        tables = [self._table_of(self.labels, METRICS)] if self.labels or not self.teeth else []
        tables += [self._table_of(self.canals, CANAL_METRICS)] if self.canals else []
        return "\n\n".join([*tables, self._teeth_table()] if self.teeth else tables)

    def _table_of(self, labels: Sequence[str], metrics: Sequence[str]) -> str:
        rows: list[Sequence[object]] = [
            (case, label, *(getattr(scores, name) for name in metrics), _remark(scores))
            for case, row in self.scores.items()
            for label, scores in row.items()
            if label in labels
        ]
        for label in labels if len(self.scores) > 1 else ():
            summary = self.summary(label)
            remark = f"distances leave out {summary.missed} missed" if summary.missed else ""
            rows += [(f"mean of {summary.cases}", label, *map(summary.mean.get, metrics), remark)]
            rows += [("SD", label, *map(summary.sd.get, metrics), "")]
        headings = HEADINGS | {"surface_dice": f"{HEADINGS['surface_dice']} at {self.tolerance_mm:g} mm"}
        return format_table(("Case", "Label", *(headings[name] for name in metrics), ""), rows)

    def _teeth_table(self) -> str:
        rows = [(case, *astuple(self.teeth_summary(case)), _faults(row)) for case, row in self.teeth.items()]
        rows += [(f"all {len(rows)}", *astuple(self.teeth_summary()), "")] if len(rows) > 1 else []
        return format_table(("Case", "Teeth", "Identified", "Misnumbered", "Missed", "Invented", "Mean Dice", ""), rows)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `scores.csv`, `scores.json` and `slice_dice.png`; for canals `centre_lines.png`; and for numbered
        teeth `teeth.csv` and `teeth.png`.
        """
        folder, cases = Path(folder), list(self.scores)
        drawn = {label: self.of_label(label) for label in self.labels if self.of_label(label)}
        canals = {label: drawn[label] for label in self.canals if label in drawn}
        plots.plot_slice_dice(drawn or dict.fromkeys(self.labels, {}), cases, folder / "slice_dice.png")  # noqa: RUF024
        self.write_csv(folder / "scores.csv")
        self.write_json(folder / "scores.json")
        for name in "centre_lines.png", "teeth.csv", "teeth.png":  # Those of an earlier run would pass for this one's.
            (folder / name).unlink(missing_ok=True)
        if canals:
            plots.plot_centre_lines(canals, cases, folder / "centre_lines.png")
        if self.teeth:
            self.write_teeth_csv(folder / "teeth.csv")
            plots.plot_teeth(self.teeth, folder / "teeth.png")

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """A row for each case and label."""
        columns = (*_NUMBERS, *CANAL_METRICS)
        rows = (
            (case, label, *(_rounded(getattr(scores, name)) for name in columns))
            for case, row in self.scores.items()
            for label, scores in row.items()
        )
        write_csv(path, ("case", "label", *columns), rows)

    def write_teeth_csv(self, path: str | os.PathLike[str]) -> None:
        """A row for each case and tooth."""
        rows = (
            (case, number, scores.outcome(number), *map(_rounded, astuple(scores)))
            for case, row in self.teeth.items()
            for number, scores in row.items()
        )
        write_csv(path, ("case", "tooth", "outcome", *(column.name for column in fields(ToothScores))), rows)

    def write_json(self, path: str | os.PathLike[str]) -> None:
        """JSON has no infinity: such a distance is null."""
        content = {
            "format_version": FORMAT_VERSION,
            "tolerance_mm": self.tolerance_mm,
            "notes": self.notes,
            "summary": {label: asdict(self.summary(label)) for label in self.labels},
            "cases": {case: {label: _to_json(s) for label, s in row.items()} for case, row in self.scores.items()},
            "teeth_summary": asdict(self.teeth_summary()) if self.teeth else None,
            "teeth": {
                case: {number: {"outcome": scores.outcome(number), **asdict(scores)} for number, scores in row.items()}
                for case, row in self.teeth.items()
            },
        }
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(content, indent=1, allow_nan=False), encoding="utf-8")

    @classmethod
    def read_json(cls, path: str | os.PathLike[str]) -> Self:
        """Open a `scores.json` of this or an earlier release."""
        try:
            content = json.loads(Path(path).read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise JawsegError(
                    f"{path} was written by a later release of jawseg. Update jawseg to read it.", code="later_release"
                )
            cases = {case: {label: _from_json(s) for label, s in row.items()} for case, row in content["cases"].items()}
            teeth = {case: _teeth_from_json(row) for case, row in content.get("teeth", {}).items()}
            return cls(cases, content["tolerance_mm"], tuple(content["notes"]), teeth)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise JawsegError(
                f"Expected {path} to be a scores.json of jawseg evaluate: {error!r}", code="invalid_scores"
            ) from error


def _remark(scores: Scores) -> str:
    if scores.both_empty:
        return "in neither"
    return "not predicted" if not scores.predicted_ml else "not in the reference" if not scores.reference_ml else ""


def _faults(teeth: Mapping[int, ToothScores]) -> str:
    outcomes = {number: scores.outcome(number) for number, scores in teeth.items()}
    return ", ".join(
        f"{number} as {teeth[number].found_as}" if outcome == "misnumbered" else f"{number} {outcome}"
        for number, outcome in outcomes.items()
        if outcome != "identified"
    )


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 6)


def _to_json(scores: Scores) -> dict[str, Any]:
    return {name: None if value == math.inf else value for name, value in asdict(scores).items() if value is not None}


def _from_json(row: dict[str, Any]) -> Scores:
    names = [*_NUMBERS, *(name for name in CANAL_METRICS if name in row)]
    numbers = {name: math.inf if row[name] is None else float(row[name]) for name in names}
    return Scores(**numbers, slice_dice=tuple(row["slice_dice"]))


def _teeth_from_json(row: dict[str, Any]) -> dict[int, ToothScores]:
    return {
        int(number): ToothScores(*(entry[column.name] for column in fields(ToothScores)))
        for number, entry in row.items()
    }
