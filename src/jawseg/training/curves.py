"""A picture of the learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jawseg.files import replacing

_POINTS = 100


def plot_curves(curves: Mapping[str, Sequence[float]], path: Path) -> None:
    """One panel for each curve of losses, each point the mean of a hundredth of the steps."""
    figure = Figure(figsize=(4.5 * len(curves), 3.2), layout="constrained")
    for axes, (name, losses) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        parts = np.array_split(np.asarray(losses), min(_POINTS, len(losses)))
        axes.plot(np.cumsum([len(part) for part in parts]), [part.mean() for part in parts], marker=".")
        axes.set(title=name, xlabel="step", ylabel="loss", ylim=(0, None))
        axes.grid(alpha=0.3)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
