"""Whether one method is better than another on the same cases."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from jawseg.errors import JawsegError
from jawseg.evaluation.metrics import CANAL_METRICS, METRICS, Scores
from jawseg.evaluation.results import HEADINGS, Evaluation
from jawseg.evaluation.tables import format_table

#: The share by which one reference's volume may differ from grid to grid.
SAME_REFERENCE_SHARE = 0.05
#: The label under which numbered teeth are compared, and their metrics for each case.
TEETH = "each tooth"
_TEETH_HEADINGS = {"mean_dice": "Mean Dice", "identified_share": "Share identified"}


@dataclass(frozen=True)
class Comparison:
    label: str
    metric: str
    cases: int
    first_median: float
    second_median: float
    #: The number of cases in which each has the better score.
    first_better: int
    second_better: int
    #: Two-sided, and not corrected for the number of comparisons.
    p_value: float


def paired_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Wilcoxon's two-sided signed-rank test. Equal pairs are left out; an infinite distance ranks as the largest."""
    from scipy import stats

    differences = np.round([a - b for a, b in zip(first, second, strict=True) if a != b], 9)
    differences = differences[differences != 0]
    if not differences.size:
        return 1.0
    return float(stats.wilcoxon(np.sign(differences) * stats.rankdata(np.abs(differences))).pvalue)


def compare(first: Evaluation, second: Evaluation) -> list[Comparison]:
    """Test each label and metric on the cases that both have scored. The cases should be different patients."""
    if first.tolerance_mm != second.tolerance_mm:
        raise JawsegError(
            f"Expected one tolerance, got {first.tolerance_mm:g} and {second.tolerance_mm:g} mm.", code="not_comparable"
        )
    comparisons: list[Comparison] = []
    for label in first.labels:
        scored = list(_paired_scores(first, second, label))
        comparisons += _compared(label, (*METRICS, *CANAL_METRICS), scored)
    teeth = [(first.teeth_summary(case), second.teeth_summary(case)) for case in first.teeth if case in second.teeth]
    comparisons += _compared(TEETH, _TEETH_HEADINGS, teeth)
    if not comparisons:
        raise JawsegError(
            "The two results have no case and label in common, so they cannot be compared.", code="not_comparable"
        )
    return comparisons


def _compared(label: str, metrics: Iterable[str], scored: Sequence[tuple[object, object]]) -> Iterator[Comparison]:
    """Each metric over the cases in which both methods have it."""
    for metric in metrics:
        values = [(getattr(a, metric), getattr(b, metric)) for a, b in scored]
        if pairs := [pair for pair in values if None not in pair]:
            ours, theirs = np.array(pairs).T
            higher, lower = int((ours > theirs).sum()), int((ours < theirs).sum())
            wins = (lower, higher) if metric.endswith("_mm") else (higher, lower)
            medians = float(np.median(ours)), float(np.median(theirs))
            yield Comparison(label, metric, len(pairs), *medians, *wins, paired_p_value(ours, theirs))


def _paired_scores(first: Evaluation, second: Evaluation, label: str) -> Iterator[tuple[Scores, Scores]]:
    for case, row in first.scores.items():
        a, b = row.get(label), second.scores.get(case, {}).get(label)
        if a and b and not (a.both_empty and b.both_empty):
            if not math.isclose(a.reference_ml, b.reference_ml, rel_tol=SAME_REFERENCE_SHARE):
                raise JawsegError(
                    f"Expected both methods to be scored on the same references and regions, but {case} has "
                    f"{a.reference_ml:.3g} ml of {label} for the first and {b.reference_ml:.3g} ml for the second.",
                    code="not_comparable",
                )
            yield a, b


def comparison_table(comparisons: Sequence[Comparison]) -> str:
    headings = ("Label", "Metric", "Cases", "Median, first", "Median, second", "First better", "Second better", "p")
    rows = [
        (c.label, (HEADINGS | _TEETH_HEADINGS)[c.metric], *astuple(c)[2:-1], f"{c.p_value:.2g}") for c in comparisons
    ]
    return format_table(headings, rows)
