"""What became of each case, and the table that says so."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from jawseg.anatomy import Side
from jawseg.files import write_csv
from jawseg.outputs.summary import read_summary

Status = Literal["check", "failed", "not run", "ok"]
#: In the order in which they need attention.
STATUSES: tuple[Status, ...] = ("check", "failed", "not run", "ok")


@dataclass(frozen=True)
class CaseResult:
    scan: Path
    folder: Path
    #: `check` is a result with findings.
    status: Status = "not run"
    #: Whether an earlier run had done it already.
    reused: bool = False
    error: str = ""
    findings: tuple[str, ...] = ()
    corrections: tuple[str, ...] = ()
    volumes_ml: Mapping[str, float] = field(default_factory=dict)
    #: The FDI numbers of its teeth; None if the model draws none.
    teeth: tuple[int, ...] | None = None
    #: The permanent places that are in view and have no tooth.
    missing_teeth: tuple[int, ...] = ()
    #: For each side whose canal is drawn: its length, and how much of that the image shows.
    canals_mm: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    #: Whether a person has corrected it.
    corrected: bool = False
    seconds: float | None = None
    #: The names of the files in `folder`.
    files: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.folder.name

    @classmethod
    def saved(cls, scan: Path, folder: Path, *, reused: bool = False) -> Self:
        """From the report.json in `folder`."""
        report = read_summary(folder)
        findings = tuple(finding["message"] for finding in report["findings"])
        teeth, canals = report["teeth"], report["canals"] or {}
        chart = teeth["chart"] if teeth else {}
        return cls(
            scan,
            folder,
            "check" if findings else "ok",
            reused=reused,
            findings=findings,
            corrections=tuple(report["corrections"]),
            volumes_ml=report["volumes_ml"],
            teeth=tuple(tooth["number"] for tooth in teeth["teeth"]) if teeth else None,
            missing_teeth=tuple(int(number) for number, state in chart.items() if state == "missing"),
            canals_mm={
                str(side): (canals[side]["length_mm"], canals[side]["seen_mm"]) for side in Side if side in canals
            },
            corrected=report["corrected"],
            seconds=round(sum(report["timings_s"].values()), 1),
            files=tuple(report["files"]),
        )

    def ended(self, error: str | None) -> Self:
        """The same case after it has run."""
        has_report = self.folder.is_dir() and bool(read_summary(self.folder))
        if error is None and has_report:
            return self.saved(self.scan, self.folder)
        error = error or f"The result is not in {self.folder}. Do all machines share that folder?"
        return replace(self, status="failed", error=error + " The folder still holds an earlier result." * has_report)


@dataclass(frozen=True, repr=False)
class BatchResult:
    folder: Path
    #: In the order of the list, or of their paths.
    cases: tuple[CaseResult, ...]
    #: The names of the results' labels.
    labels: tuple[str, ...]
    #: What else the folder of scans holds.
    ignored: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"<BatchResult in {self.folder}: {', '.join(f'{n} {status}' for status, n in self.counts().items())}>"

    @property
    def failed(self) -> list[CaseResult]:
        return [case for case in self.cases if case.status == "failed"]

    @property
    def doubtful(self) -> list[CaseResult]:
        return [case for case in self.cases if case.status == "check"]

    def counts(self) -> dict[Status, int]:
        """How many cases have each status that occurs."""
        counted = Counter(case.status for case in self.cases)
        return {status: counted[status] for status in STATUSES if counted[status]}

    def write_table(self, path: Path) -> None:
        volumes = [f"{label}_ml" for label in self.labels]
        rows = (
            [
                case.name,
                case.status,
                *(case.volumes_ml.get(label) for label in self.labels),
                " ".join(case.findings),
                case.error,
                " ".join(case.corrections),
                case.seconds,
                case.scan,
                None if case.teeth is None else len(case.teeth),
                " ".join(map(str, case.missing_teeth)),
                *(length_mm for side in Side for length_mm in case.canals_mm.get(side, (None, None))),
                "yes" if case.corrected else "",
            ]
            for case in self.cases
        )
        canals = [f"{side}_canal_{what}" for side in Side for what in ("mm", "seen_mm")]
        notes = ["findings", "error", "corrections", "seconds", "scan"]
        write_csv(path, ["case", "status", *volumes, *notes, "teeth", "missing_teeth", *canals, "corrected"], rows)
