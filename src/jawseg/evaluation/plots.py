"""The box plot of Dice slice by slice, as in the tri-planar U-Net's paper."""

import os
import warnings

from jawseg.evaluation.results import Evaluation
from jawseg.files import replacing


def plot_slice_dice(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    """A panel for each label and a box for each case; the line is the median and the dot the mean."""
    from matplotlib.figure import Figure

    cases = list(evaluation.scores)
    labels = [label for label in evaluation.labels if evaluation.of_label(label)] or evaluation.labels
    width = min(1.6 + 0.25 * max(len(cases), 3), 60)
    columns = min(max(int(12 // width), 1), len(labels))
    rows = -(-len(labels) // columns)
    figure = Figure(figsize=(max(width * columns, 4), 2.8 * rows + 0.8), layout="constrained")
    figure.supylabel("Dice of each axial slice", fontsize="medium")
    for index, label in enumerate(labels):
        axes, scores = figure.add_subplot(rows, columns, index + 1), evaluation.of_label(label)
        axes.boxplot(
            [scores[case].slice_dice if case in scores else () for case in cases],
            widths=0.6,
            showmeans=True,
            medianprops={"color": "tab:red"},
            meanprops={"marker": "o", "markersize": 4, "markerfacecolor": "tab:red", "markeredgewidth": 0},
            flierprops={"marker": ".", "markersize": 3, "markeredgecolor": "grey"},
        )
        names = [case if len(case) <= 20 else f"{case[:9]}…{case[-10:]}" for case in cases]
        axes.set_xticks(range(1, len(cases) + 1), names, rotation=90 * (len(cases) > 1), size=8, parse_math=False)
        axes.set_title(label, size="medium", parse_math=False)
        axes.set_ylim(-0.02, 1.02)
        axes.grid(axis="y", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    with replacing(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(temporary, dpi=110)
