"""How a model is to be trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jawseg.errors import JawsegError
from jawseg.models import Model
from jawseg.progress import Progress
from jawseg.training.datasets import Dataset


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    method: str = "unet"
    preset: str = "default"
    #: Fit only these stages (`locator`, `triplanar`, `closeup`), and keep the others of the model trained from.
    stages: tuple[str, ...] = ()
    #: In fine-tuning, let the model first draw those of its labels that the scans lack, so that it keeps them.
    inherit: bool = True
    #: The chance that a patch comes from each data set; by default, in proportion to their cases.
    shares: tuple[float, ...] = ()
    #: The share of each data set's patients that is held out and scored.
    validation: float = 0.2
    #: The time for fitting, all stages together. Reading the scans comes on top.
    minutes: float | None = None
    #: The steps for each network. Without this and `minutes`, the preset's.
    steps: int | None = None
    #: Changes to the preset, such as `{"triplanar.widths": [16, 32, 64]}`.
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    device: str = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("minutes", "steps"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise JawsegError(f"Expected {name} above 0, got {value}.")
        if self.seed < 0:
            raise JawsegError(f"Expected a seed of 0 or more, got {self.seed}.")
        if not all(share > 0 for share in self.shares):
            raise JawsegError(f"Expected shares above 0, got {self.shares}.")


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a method needs to fit its stages."""

    datasets: Sequence[Dataset]
    labels: Mapping[str, int]
    start: Model | None
    options: TrainingOptions
    #: A folder that outlives a killed run, for prepared scans and checkpoints.
    work: Path
    progress: Progress
    #: The method adds each of its learning curves here.
    curves: dict[str, list[float]] = field(default_factory=dict)
