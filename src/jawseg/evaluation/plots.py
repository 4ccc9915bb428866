"""Pictures of scores. The box plot of Dice slice by slice is that of the tri-planar U-Net's paper."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from jawseg.anatomy import Jaw
from jawseg.anatomy.teeth import is_milk, jaw_of, row_numbers
from jawseg.evaluation.metrics import Scores
from jawseg.evaluation.teeth import ToothScores
from jawseg.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: By label, then by case.
type ByLabel = Mapping[str, Mapping[str, Scores]]

_LONGEST_NAME = 20
#: The colour and marker of each outcome for a tooth.
_OUTCOMES = {
    "identified": ("tab:blue", "o"),
    "misnumbered": ("tab:orange", "s"),
    "missed": ("tab:red", "x"),
    "invented": ("tab:purple", "+"),
}


def plot_slice_dice(scores: ByLabel, cases: Sequence[str], path: str | os.PathLike[str]) -> None:
    """A panel for each label and a box for each case; the line is the median and the dot the mean."""
    figure, panels = _panels_of_cases(list(scores), cases, "Dice of each axial slice")
    for axes, by_case in zip(panels, scores.values(), strict=True):
        axes.boxplot(
            [by_case[case].slice_dice if case in by_case else () for case in cases],
            widths=0.6,
            manage_ticks=False,
            showmeans=True,
            medianprops={"color": "tab:red"},
            meanprops={"marker": "o", "markersize": 4, "markerfacecolor": "tab:red", "markeredgewidth": 0},
            flierprops={"marker": ".", "markersize": 3, "markeredgecolor": "grey"},
        )
        axes.set_ylim(-0.02, 1.02)
    _save(figure, path)


def plot_centre_lines(scores: ByLabel, cases: Sequence[str], path: str | os.PathLike[str]) -> None:
    """A panel for each canal, with each case's mean and largest distance."""
    figure, panels = _panels_of_cases(list(scores), cases, "Distance between centre lines, mm")
    for axes, by_case in zip(panels, scores.values(), strict=True):
        placed = {place: by_case[case] for place, case in enumerate(cases, 1) if case in by_case}
        found = {place: one for place, one in placed.items() if one.centre_line_mm != math.inf}
        axes.bar(list(found), [one.centre_line_mm or 0 for one in found.values()], width=0.6, label="mean")
        axes.plot(
            list(found), [one.centre_line_max_mm or 0 for one in found.values()], "v", c="tab:red", label="largest"
        )
        for place in placed.keys() - found.keys():
            remark = " not in the reference" if placed[place].predicted_ml else " not predicted"
            axes.text(place, 0, remark, rotation=90, ha="center", va="bottom", size=8)
        axes.set_ylim(0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    _save(figure, path)


def plot_teeth(teeth: Mapping[str, Mapping[int, ToothScores]], path: str | os.PathLike[str]) -> None:
    """A tooth chart, the patient's right on the left, with a mark for each case's Dice that tells its outcome."""
    from matplotlib.figure import Figure

    scored = [(number, one, order) for order, row in enumerate(teeth.values()) for number, one in row.items()]
    used = {(is_milk(number), jaw_of(number)) for number, _, _ in scored} or {(False, Jaw.LOWER)}
    rows = [row_numbers(jaw, milk=milk) for milk in (False, True) for jaw in Jaw if (milk, jaw) in used]
    figure = Figure(figsize=(8, 2.2 * len(rows) + 0.6), layout="constrained")
    figure.supylabel("Dice of each tooth", fontsize="medium")
    for axes, row in zip(figure.subplots(len(rows), squeeze=False)[:, 0], rows, strict=True):
        for outcome, (colour, marker) in _OUTCOMES.items():
            marks = [
                (row.index(number) + 0.6 * ((order + 0.5) / len(teeth) - 0.5), one.dice)
                for number, one, order in scored
                if number in row and one.outcome(number) == outcome
            ]
            axes.plot([x for x, _ in marks], [y for _, y in marks], marker, c=colour, markersize=5, label=outcome)
        axes.set_xticks(range(len(row)), list(map(str, row)))
        axes.set(xlim=(-0.5, len(row) - 0.5), ylim=(-0.05, 1.05))
        axes.axvline(len(row) / 2 - 0.5, c="grey", linewidth=0.8)
        _plain(axes)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(_OUTCOMES), frameon=False)
    _save(figure, path)


def _panels_of_cases(labels: Sequence[str], cases: Sequence[str], quantity: str) -> tuple[Figure, list[Axes]]:
    """A panel for each label, with the cases from 1 along the bottom."""
    from matplotlib.figure import Figure

    width = min(1.6 + 0.25 * max(len(cases), 3), 60)
    columns = max(min(int(12 // width), len(labels)), 1)
    rows = -(-len(labels) // columns)
    figure = Figure(figsize=(max(width * columns, 4), 2.8 * rows + 0.8), layout="constrained")
    figure.supylabel(quantity, fontsize="medium")
    names = [_printable(case if len(case) <= _LONGEST_NAME else f"{case[:9]}…{case[-10:]}") for case in cases]
    panels = [figure.add_subplot(rows, columns, number) for number in range(1, len(labels) + 1)]
    for axes, label in zip(panels, labels, strict=True):
        axes.set_xticks(range(1, len(cases) + 1), names, rotation=90 if len(cases) > 1 else 0, size=8, parse_math=False)
        axes.set_xlim(0.5, len(cases) + 0.5)
        axes.set_title(_printable(label), size="medium", parse_math=False)
        _plain(axes)
    return figure, panels


def _printable(text: str) -> str:
    """With a box for each character that the font lacks, which Matplotlib would warn of."""
    from matplotlib import font_manager

    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return "".join(letter if letter.isprintable() and font.get_char_index(ord(letter)) else "□" for letter in text)


def _plain(axes: Axes) -> None:
    axes.grid(axis="y", alpha=0.3)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _save(figure: Figure, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
