"""Fitting one forest. Each tree leaves some patients out, and so can tell how it does on a patient it never saw."""

from collections.abc import Callable, Sequence

import numpy as np

from jawseg.errors import JawsegError
from jawseg.models.forest.features import Features
from jawseg.models.forest.trees import Trees
from jawseg.models.forest.view import View
from jawseg.models.runtime import Runtime
from jawseg.training.forest.growing import Nodes, grow_tree
from jawseg.training.forest.plan import GROUPS, Plan
from jawseg.training.forest.sampling import draw_features, draw_voxels, fill_codes
from jawseg.training.forest.subjects import Subject

#: The most feature codes in memory. Beyond it the features are cut into parts, each with its own trees and voxels.
MAX_CODES = 3 << 30


def left_out(subjects: Sequence[Subject], trees: int, seed: Sequence[int]) -> np.ndarray:
    """bool `(tree, subject)`. Each run of `GROUPS` trees leaves every patient out once."""
    patients, patient_of = np.unique([subject.patient for subject in subjects], return_inverse=True)
    rng, groups = np.random.default_rng(seed), min(GROUPS, len(patients))
    runs = [rng.permutation(len(patients))[patient_of] % groups for _ in range(0, trees, groups)]
    return np.array([runs[tree // groups] == tree % groups for tree in range(trees)])


def fit_trees(
    subjects: Sequence[Subject],
    view_of: Callable[[Subject], View],
    unseen: np.ndarray,
    plan: Plan,
    *,
    context: bool,
    seed: Sequence[int],
    runtime: Runtime,
    report: Callable[[float], None],
) -> Trees:
    """`unseen` is what `left_out` gave. The result does not depend on the number of threads."""
    labels, rng = len(subjects[0].names), np.random.default_rng(seed)
    features = draw_features(plan, labels, rng, context=context)
    counts = [max(round(plan.voxels * subject.weight), 1) for subject in subjects]
    most = sum(count * (1 + np.count_nonzero(~s.example.unlabelled)) for count, s in zip(counts, subjects, strict=True))
    parts = int(min(-(-most * len(features) // MAX_CODES), plan.trees, len(features)))
    grown: list[Nodes] = []
    for part, trees in enumerate(np.array_split(unseen, parts)):
        first, stop = (len(features) * edge // parts for edge in (part, part + 1))
        own = features[first:stop]
        codes, classes, ends = np.empty((most, len(own)), np.uint8), [], [0]
        for subject, count in zip(subjects, counts, strict=True):
            view = view_of(subject)
            voxels, found = draw_voxels(view, subject.example, count, plan.sampling, rng)
            fill_codes(view, voxels, own, codes[ends[-1] :], runtime)
            classes.append(found)
            ends.append(ends[-1] + len(voxels))
            report((part + 0.6 * len(classes) / len(subjects)) / parts)
        known = [~np.repeat(tree, np.diff(ends)) for tree in trees]
        for nodes in _grow_all(codes, np.concatenate(classes), known, labels, plan, rng, runtime):
            nodes[0][nodes[0] >= 0] += first
            grown.append(nodes)
        del codes
    return joined(features, grown)


def joined(features: Features, grown: Sequence[Nodes]) -> Trees:
    roots = np.cumsum([0, *(len(nodes[0]) for nodes in grown[:-1])]).astype(np.int32)
    return Trees(features, roots, *(np.concatenate(arrays) for arrays in zip(*grown, strict=True)))


def _grow_all(
    codes: np.ndarray,
    classes: np.ndarray,
    known: Sequence[np.ndarray],
    labels: int,
    plan: Plan,
    rng: np.random.Generator,
    runtime: Runtime,
) -> list[Nodes]:
    if not classes.any():
        raise JawsegError("No labelled voxel could be drawn. Are the labels thinner than the forest's spacings_mm?")

    def grow(task: tuple[np.ndarray, np.random.Generator]) -> Nodes:
        samples, own = np.flatnonzero(task[0]), task[1]
        return grow_tree(codes, classes, own.choice(samples, len(samples)), labels, plan, own)

    return runtime.map(grow, zip(known, rng.spawn(len(known)), strict=True))
