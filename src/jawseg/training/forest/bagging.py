"""Fitting one forest. Each tree leaves some patients out, and so can tell how it does on a patient it never saw."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from jawseg.errors import JawsegError
from jawseg.models.forest.features import Features
from jawseg.models.forest.trees import Trees
from jawseg.models.forest.view import ForestView
from jawseg.models.runtime import Runtime
from jawseg.training.forest.growing import Nodes, grow_tree
from jawseg.training.forest.plan import GROUPS, Plan
from jawseg.training.forest.sampling import draw_features, draw_voxels, fill_codes
from jawseg.training.forest.subjects import Subject, for_each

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
    view_of: Callable[[Subject], ForestView],
    unseen: np.ndarray,
    plan: Plan,
    *,
    context: bool,
    seed: Sequence[int],
    runtime: Runtime,
    report: Callable[[float], None],
) -> Trees:
    """`unseen` is what `left_out` gave. The result does not depend on the number of threads."""
    labels, rng = len(subjects[0].structures), np.random.default_rng(seed)
    features = draw_features(plan, labels, rng, context=context)
    counts = [max(round(plan.voxels * subject.weight), 1) for subject in subjects]
    # Each subject has rows for as many voxels as it may give.
    rows = np.cumsum([0, *(n * (1 + np.sum(~s.example.unlabelled)) for n, s in zip(counts, subjects, strict=True))])
    parts = int(min(-(-rows[-1] * len(features) // MAX_CODES), plan.trees, len(features)))

    def fit_part(part: int, trees: np.ndarray) -> list[Nodes]:
        first, stop = (len(features) * edge // parts for edge in (part, part + 1))
        own, streams = features[first:stop], rng.spawn(len(subjects) + len(trees))
        codes, classes = np.empty((rows[-1], len(own)), np.uint8), np.zeros(rows[-1], np.uint8)

        def sample(index: int, threads: Runtime) -> np.ndarray:
            view = view_of(subjects[index])
            voxels, found = draw_voxels(view, subjects[index].example, counts[index], plan.sampling, streams[index])
            fill_codes(view, voxels, own, codes[rows[index] :], threads)
            classes[filled := rows[index] + np.arange(len(found))] = found
            return filled

        def grow(tree: int) -> Nodes:
            stream, known = streams[-1 - tree], np.concatenate(list(compress(samples, ~trees[tree])))
            nodes = grow_tree(codes, classes, stream.choice(known, len(known)), labels, plan, stream)
            nodes[0][nodes[0] >= 0] += first
            return nodes

        samples = for_each(subjects, sample, runtime, lambda share: report((part + 0.7 * share) / parts))
        if not classes.any():
            raise JawsegError("No labelled voxel could be drawn. Are the labels thinner than the forest's spacings_mm?")
        return runtime.pool.map(grow, range(len(trees)))

    return joined(features, [tree for part in enumerate(np.array_split(unseen, parts)) for tree in fit_part(*part)])


def joined(features: Features, grown: Sequence[Nodes]) -> Trees:
    roots = np.cumsum([0, *(len(nodes[0]) for nodes in grown[:-1])]).astype(np.int32)
    return Trees(features, roots, *(np.concatenate(arrays) for arrays in zip(*grown, strict=True)))
