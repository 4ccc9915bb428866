"""Scoring results against references, and one method against another."""

from jawseg.evaluation.metrics import METRICS, Scores, score_masks
from jawseg.evaluation.results import Evaluation, Summary
from jawseg.evaluation.scoring import evaluate, score_labels
from jawseg.evaluation.significance import Comparison, compare, comparison_table, paired_p_value

__all__ = [
    "METRICS",
    "Comparison",
    "Evaluation",
    "Scores",
    "Summary",
    "compare",
    "comparison_table",
    "evaluate",
    "paired_p_value",
    "score_labels",
    "score_masks",
]
