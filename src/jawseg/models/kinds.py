"""The kinds of stage. A new one is a file with its class, and a row in `KINDS`."""

import importlib
import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from jawseg.errors import JawsegError
from jawseg.models.runtime import output_channels
from jawseg.models.stage import Stage

#: The voxels of a cell, for each of which a network's last layer has a channel a label.
_CELL_VOXELS = 8
#: The range of a stage's voxel size, and the most that any other number in its settings can be.
_SPACINGS_MM, _LARGEST_SETTING = (0.05, 20), 1_000_000


@dataclass(frozen=True)
class Kind:
    #: Its class, which is imported when a model has one: the forests need Numba.
    class_path: str
    #: The number of labels in each set of weights that such a stage has.
    count_labels: Callable[[Any], set[int]]
    #: Whether it can be a model's first stage, which has no probabilities to start from.
    can_be_first: bool = False

    def restore(self, settings: Mapping[str, Any], blobs: Mapping[str, bytes]) -> Stage:
        module, _, name = self.class_path.rpartition(".")
        return getattr(importlib.import_module(module), name).restore(settings, blobs)


def _network_labels(blobs: Mapping[str, bytes], name: str, *, in_head: int, in_output: int) -> set[int]:
    """From the channels that each label has in the last layer or, without the arrays to train on, in the output.

    The arrays come first because opening a graph takes as long as loading the whole model.
    """
    graph = blobs[f"{name}.onnx"]
    if arrays := blobs.get(f"{name}.npz"):
        with np.load(io.BytesIO(arrays)) as stored:
            return {len(stored["head.bias"]) // in_head}
    channels = output_channels(graph)
    return {channels // in_output} if channels else set()


def _volume_labels(stage: Stage) -> set[int]:
    return _network_labels(stage.blobs, "volume", in_head=_CELL_VOXELS, in_output=1)


def _plane_labels(stage: Stage) -> set[int]:
    names, voxels = set(map(stage.settings.network_name, stage.settings.planes)), stage.settings.cell**3
    return {count for name in names for count in _network_labels(stage.blobs, name, in_head=voxels, in_output=voxels)}


KINDS = {
    "locator": Kind("jawseg.models.locator.Locator", _volume_labels, can_be_first=True),
    "triplanar": Kind("jawseg.models.triplanar.Triplanar", _plane_labels),
    "closeup": Kind("jawseg.models.closeup.CloseUp", _volume_labels),
    "prior": Kind("jawseg.models.forest.prior.Prior", lambda stage: {len(stage.template.votes)}, can_be_first=True),
    "forest": Kind("jawseg.models.forest.forest.Forest", lambda stage: {stage.trees.labels}, can_be_first=True),
}


def check_stages(stages: Sequence[Stage], labels: int) -> None:
    """Refuses stages that could not run one after the other and give this many labels."""
    if not stages:
        raise _invalid("Expected a model with at least one stage, got none.")
    if not KINDS[stages[0].kind].can_be_first:
        raise _invalid(f"Expected a first stage that finds the jaws, got a {stages[0].kind} stage.")
    for stage in stages:
        _check_settings(stage)
        # A stage whose settings have `labels` knows only the model's first so many.
        known = getattr(stage.settings, "labels", labels)
        for count in KINDS[stage.kind].count_labels(stage) | {known}:
            if count != min(known, labels):
                raise _invalid(f"The model names {labels} labels, but its {stage.kind} stage gives {count}.")


def _check_settings(stage: Stage) -> None:
    types = get_type_hints(type(stage.settings))
    for name in (field.name for field in fields(stage.settings)):
        value, (least, most) = getattr(stage.settings, name), _range_of(name)
        if not _is_valid(value, types[name], least, most):
            raise _invalid(f"The {stage.kind} stage cannot have {name} = {value!r:.60}.")


def _range_of(setting: str) -> tuple[float, float]:
    return _SPACINGS_MM if setting == "spacing_mm" else (0, _LARGEST_SETTING)


def _is_valid(value: Any, wanted: Any, least: float, most: float) -> bool:
    if get_origin(wanted) is tuple:
        is_filled = isinstance(value, tuple) and len(value) > 0
        return is_filled and all(_is_valid(item, get_args(wanted)[0], least, most) for item in value)
    if wanted in (int, float):
        return isinstance(value, int | wanted) and math.isfinite(value) and least <= value <= most
    return isinstance(value, wanted) if wanted in (str, bool) else True


def _invalid(message: str) -> JawsegError:
    return JawsegError(message, code="invalid_model")
