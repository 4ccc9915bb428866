"""Scoring results against references, and one method against another."""

from jawseg.evaluation.metrics import CANAL_METRICS, METRICS, Scores, score_masks
from jawseg.evaluation.results import Evaluation, Summary
from jawseg.evaluation.scoring import evaluate, score_labels
from jawseg.evaluation.significance import Comparison, compare, comparison_table, paired_p_value
from jawseg.evaluation.teeth import TeethSummary, ToothScores

__all__ = [
    "CANAL_METRICS",
    "METRICS",
    "Comparison",
    "Evaluation",
    "Scores",
    "Summary",
    "TeethSummary",
    "ToothScores",
    "compare",
    "comparison_table",
    "evaluate",
    "paired_p_value",
    "score_labels",
    "score_masks",
]
