"""What training changed, label by label."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from jawseg.errors import JawsegError
from jawseg.evaluation import Evaluation
from jawseg.evaluation.tables import format_table
from jawseg.models import Model
from jawseg.models.runtime import Runtime
from jawseg.progress import Progress
from jawseg.training.datasets import Case, Dataset
from jawseg.training.validation import Validation, validate

#: A new label whose mean Dice is below this is still untrained.
UNTRAINED_DICE = 0.25
#: A fall in Dice that is worth a remark.
_WORSE_DICE = 0.02
#: A new label that no held-out scan shows is tried on this many training scans.
_TRAINING_SCANS = 3


@dataclass(frozen=True, kw_only=True)
class LabelGain:
    """Mean Dice scores of one label. Each is None where there was nothing to measure it on."""

    #: On the held-out scans, by the model that training started from and by the new one.
    before: float | None
    after: float | None
    #: For a label that the scans lack: how well the new model still agrees with the earlier one.
    kept: float | None
    #: Whether the model that training started from lacked the label, or had it untrained.
    is_new: bool
    #: Why the label counts as untrained, as a sentence; empty if it does not.
    untrained: str


def label_gains(
    model: Model,
    start: Model | None,
    validation: Validation,
    fitted: Sequence[Dataset],
    runtime: Runtime,
    progress: Progress,
) -> dict[str, LabelGain]:
    """In fine-tuning, a new label that the held-out scans say nothing of is judged on the `fitted` scans."""
    trained = set(start.labels) - set(start.about.get("untrained", ())) if start else set()
    held_out = _dice_where_drawn(validation.after)
    unseen = [name for name in model.labels if start and name not in trained and name not in held_out]
    samples = _showing(unseen, fitted)

    def report(task: str, share: float, status: str) -> None:
        progress("Trying the new labels", share, status)

    in_training = _dice_where_drawn(validate(model, samples, runtime, report).after)

    def untrained(name: str) -> str:
        dice, scans = (held_out[name], "held-out") if name in held_out else (in_training.get(name), "training")
        if name in unseen and dice is None:
            return f"The label {name} is still untrained: no training scan shows it."
        if name not in trained and dice is not None and dice < UNTRAINED_DICE:
            return f"The label {name} is still untrained: its Dice on {scans} scans is {dice:.2f}. Train for longer."
        return ""

    return {
        name: LabelGain(
            before=validation.before.summary(name).mean["dice"],
            after=validation.after.summary(name).mean["dice"],
            kept=validation.kept.summary(name).mean["dice"],
            is_new=name not in trained,
            untrained=untrained(name),
        )
        for name in model.labels
    }


def gains_table(gains: Mapping[str, LabelGain]) -> str:
    rows = [(name, gain.before, gain.after, _remark(gain)) for name, gain in gains.items()]
    return format_table(("Label", "Dice before", "Dice after", ""), rows)


def _remark(gain: LabelGain) -> str:
    if gain.untrained:
        return "new, and still untrained"
    if gain.before is not None and gain.after is not None and gain.after < gain.before - _WORSE_DICE:
        return "worse"
    if gain.is_new or gain.after is not None:
        return "new" if gain.is_new else ""
    return "no reference" if gain.kept is None else f"no reference; Dice {gain.kept:.3f} with the earlier model"


def _dice_where_drawn(evaluation: Evaluation) -> dict[str, float]:
    """The mean Dice of each label over the cases whose reference has it."""
    scores = {
        name: [s.dice for s in evaluation.of_label(name).values() if s.reference_ml] for name in evaluation.labels
    }
    return {name: sum(values) / len(values) for name, values in scores.items() if values}


def _showing(names: Collection[str], datasets: Sequence[Dataset]) -> list[Dataset]:
    """The data sets, cut down to the first few cases that show each of these labels."""
    samples = []
    for dataset in datasets:
        chosen: dict[str, Case] = {}
        for value in (dataset.labels[name] for name in names if name in dataset.labels):
            cases = (case for case in dataset.cases if _shows(case, value))
            chosen |= {case.name: case for case in islice(cases, _TRAINING_SCANS)}
        samples.append(dataset.with_cases(chosen.values()))
    return samples


def _shows(case: Case, value: int) -> bool:
    try:
        return value in case.values_drawn()
    except JawsegError, OSError:
        return False
