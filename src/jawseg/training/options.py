"""How a model is to be trained."""

from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jawseg.anatomy import Structures, describe
from jawseg.errors import JawsegError
from jawseg.models import Model
from jawseg.progress import Progress
from jawseg.training.datasets import Dataset


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Each field is an option of `train`, which describes it."""

    method: str = "unet"
    preset: str = "default"
    stages: tuple[str, ...] = ()
    inherit: bool = True
    shares: tuple[float, ...] = ()
    validation: float = 0.2
    minutes: float | None = None
    steps: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    device: str = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("minutes", "steps"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise JawsegError(f"Expected {name} above 0, got {value}.", code="bad_option")
        if self.seed < 0:
            raise JawsegError(f"Expected a seed of 0 or more, got {self.seed}.", code="bad_option")
        if not all(share > 0 for share in self.shares):
            raise JawsegError(f"Expected shares above 0, got {self.shares}.", code="bad_option")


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

    @property
    def structures(self) -> Structures:
        """Those of `labels`: as a data set describes them, or else as the start has them, or as their names say."""
        known = {structure.name: structure for structure in (self.start.structures if self.start else ())}
        known |= {name: structure for dataset in self.datasets for name, structure in dataset.described.items()}
        return Structures(
            tuple(replace(known.get(name) or describe(name, value), value=value) for name, value in self.labels.items())
        )
