"""Fitting the prior, then forest after forest on what the one before finds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.models.forest.forest import Forest, ForestSettings
from jawseg.models.forest.prior import Prior, PriorSettings
from jawseg.models.forest.trees import Trees
from jawseg.models.runtime import Runtime
from jawseg.models.stage import BAND_PROBABILITY, CERTAIN, Probabilities, Stage
from jawseg.pipeline.labelling import label_map
from jawseg.threads import Pool
from jawseg.training.examples import IGNORE, prepare_example
from jawseg.training.forest.bagging import fit_trees, left_out
from jawseg.training.forest.plan import Plan, plan_for
from jawseg.training.forest.subjects import Subject, for_each
from jawseg.training.forest.template import Population
from jawseg.training.options import Job

#: How far beyond the prior's band the first forest looks: an affine registration can be this far off.
_FIRST_MARGIN_MM = 6.0
#: A forest must raise the mean Dice by this much.
_LEAST_GAIN = 0.002


def fit_stages(job: Job) -> list[Stage]:
    """`job.curves` gets 1 - Dice after each forest, of patients that the trees asked have not seen."""
    plan, runtime = _plan(job), Runtime("cpu", Pool(job.options.threads))
    subjects, stages = _subjects(job, plan, runtime), list[Stage]()
    if plan.prior != "none":
        prior, subjects = _fit_prior(job, plan, subjects, runtime)
        stages.append(prior)
    finest_mm = min(subject.example.image.spacing_mm.min() for subject in subjects)
    wished = [*plan.spacings_mm, *plan.spacings_mm[-1:] * plan.forests][: plan.forests]
    losses, best, exhausted = job.curves.setdefault("forests", []), -np.inf, set()
    for number, spacing_mm in enumerate(round(float(max(size, finest_mm)), 3) for size in wished):
        if spacing_mm in exhausted:
            continue
        settings = ForestSettings(spacing_mm, plan.patch, 0.0 if number else _FIRST_MARGIN_MM)
        forest, dice = _fit_forest(job, plan, settings, subjects, len(stages), number, runtime)
        losses.append(1 - dice)
        if plan.stop_early and dice < best + _LEAST_GAIN:
            exhausted.add(spacing_mm)
            continue
        for subject in subjects:
            subject.forget(len(stages))
        stages.append(forest)
        best = dice
    return stages


def _plan(job: Job) -> Plan:
    options = job.options
    given = {
        "model to start from": job.start,
        "minutes": options.minutes,
        "steps": options.steps,
        "stages": options.stages,
    }
    if unused := [name for name, value in given.items() if value]:
        raise JawsegError(
            f"Forests are trained afresh and to the end, so they take no {' or '.join(unused)}.", code="bad_option"
        )
    patients = len({case.patient for dataset in job.datasets for case in dataset.cases})
    if patients < 2:
        raise JawsegError(f"Expected at least 2 patients to train forests on, got {patients}.", code="too_few_patients")
    return plan_for(options.preset, options.settings)


def _subjects(job: Job, plan: Plan, runtime: Runtime) -> list[Subject]:
    subjects: list[Subject] = []
    sizes = [len(dataset.cases) for dataset in job.datasets]
    shares = np.array(job.options.shares or sizes, float)
    for dataset, share in zip(job.datasets, shares / shares.sum(), strict=True):
        for case in dataset.cases:
            folder = job.work / "scans" / str(len(subjects))
            example = prepare_example(
                case, dataset, folder, labels=job.labels, finest_mm=min(plan.spacings_mm), earlier=[], runtime=runtime
            )
            weight = share * sum(sizes) / len(dataset.cases)
            subjects.append(Subject(example, case.patient, job.structures, weight, folder))
            job.progress("Preparing scans", len(subjects) / sum(sizes), "")
    return subjects


def _fit_prior(job: Job, plan: Plan, subjects: Sequence[Subject], runtime: Runtime) -> tuple[Prior, list[Subject]]:
    """The stage, and the subjects that it takes. Each keeps, as step 1, a prior in which its patient has no vote."""
    population = Population.align(subjects, runtime, lambda share: job.progress("Registering the scans", share, ""))
    scans, kept = population.scans, [scan.subject for scan in population.scans]

    def cast(index: int, threads: Runtime) -> None:
        np.save(kept[index].folder / "votes.npy", scans[index].votes_on(population.grid, plan.smoothing_mm))

    def votes_of(indices: Iterable[int]) -> np.ndarray:
        return sum((np.load(kept[index].folder / "votes.npy") for index in indices), np.zeros((), np.int32))

    def vote(index: int, threads: Runtime) -> None:
        subject, scan = kept[index], scans[index]
        own = [n for n, other in enumerate(kept) if other.patient == subject.patient]
        others = [atlas for n, atlas in enumerate(atlases) if n not in own]
        without = replace(prior, template=population.template(sums - votes_of(own)), atlases=others)
        subject.keep(1, without.vote(subject.image.volume.grid, scan.tissue, scan.pose, threads))

    for_each(kept, cast, runtime, lambda share: job.progress("Voting", share / 2, ""))
    sums = votes_of(range(len(kept)))
    atlases = [population.atlas_of(scan, votes_of([n])) for n, scan in enumerate(scans) if plan.prior == "atlases"]
    prior = Prior.of(
        PriorSettings(len(kept), len(subjects) - len(kept), len(atlases)), population.template(sums), atlases
    )
    for_each(kept, vote, runtime, lambda share: job.progress("Voting", (1 + share) / 2, ""))
    return prior, kept


def _fit_forest(
    job: Job,
    plan: Plan,
    settings: ForestSettings,
    subjects: Sequence[Subject],
    step: int,
    number: int,
    runtime: Runtime,
) -> tuple[Forest, float]:
    """Fit on what each subject kept at `step`, and keep what the trees that left it out find as the next step."""
    task, seed = f"Fitting forest {number + 1} at {settings.spacing_mm:g} mm", (job.options.seed, number)
    checkpoint, unseen = job.work / f"forest-{number}.npz", left_out(subjects, plan.trees, (*seed, 1))

    def context_of(subject: Subject) -> Probabilities | None:
        return subject.kept(step) if step else None

    if not checkpoint.exists():
        trees = fit_trees(
            subjects,
            lambda subject: settings.view(subject.image, context_of(subject), len(job.labels)),
            unseen,
            plan,
            context=step > 0,
            seed=seed,
            runtime=runtime,
            report=lambda share: job.progress(task, 0.7 * share, ""),
        )
        with replacing(checkpoint) as temporary:
            temporary.write_bytes(trees.to_blob())
    forest = Forest.of(settings, Trees.from_blob(checkpoint.read_bytes(), plan.patch))

    def apply(index: int, threads: Runtime) -> list[float]:
        subject, context = subjects[index], context_of(subjects[index])
        found = replace(forest, trees=forest.trees.only(unseen[:, index]))(subject.image, context, threads)
        # A scan in which nothing was found would leave the next forest nowhere to look.
        subject.keep(step + 1, found if found.array.max() > BAND_PROBABILITY * CERTAIN else context or found)
        return _dice(found, subject, threads)

    scores = for_each(subjects, apply, runtime, lambda share: job.progress(task, 0.7 + 0.3 * share, ""))
    dice = float(np.concatenate(scores).mean())
    job.progress(task, 1, f"Dice {dice:.3f}")
    return forest, dice


def _dice(found: Probabilities, subject: Subject, runtime: Runtime) -> list[float]:
    """For each label that the scan has."""
    example, count = subject.example, len(subject.structures) + 1
    result = label_map(found, range(1, count), example.image.grid, runtime).array
    scored = ((result | example.classes) > 0) & (example.classes != IGNORE)
    result, wanted = result[scored], example.classes[scored]
    shared, ours, theirs = (np.bincount(part, minlength=count) for part in (wanted[result == wanted], result, wanted))
    return [2 * shared[n] / (ours[n] + theirs[n]) for n in range(1, count) if theirs[n]]
