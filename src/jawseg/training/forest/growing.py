"""Growing one tree on a matrix of feature codes."""

import numpy as np

from jawseg.kernels import kernel
from jawseg.models.stage import CERTAIN
from jawseg.training.forest.plan import Plan

#: A node with more samples than this chooses its split on this many of them.
_JURY = 768
#: Draws of features and thresholds before a node that is not pure becomes a leaf.
_TRIES = 2

#: The `feature`, `threshold`, `link` and `leaves` of `Trees`.
Nodes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def grow_tree(
    codes: np.ndarray, classes: np.ndarray, bag: np.ndarray, labels: int, plan: Plan, rng: np.random.Generator
) -> Nodes:
    """`codes` is uint8 `(sample, feature)`, and class 0 the background. `bag` lists the tree's samples, shuffled."""
    limits = plan.depth, plan.leaf, min(plan.candidates, codes.shape[1]), plan.thresholds
    return _grow(codes, classes, bag.astype(np.uint32), labels + 1, *limits, rng)


@kernel()
def _grow(
    codes: np.ndarray,
    classes: np.ndarray,
    order: np.ndarray,
    class_count: int,
    max_depth: int,
    min_leaf: int,
    candidates: int,
    thresholds: int,
    rng: np.random.Generator,
) -> Nodes:
    most = 2 * (len(order) // min_leaf) + 1
    feature, threshold = np.full(most, -1, np.int32), np.zeros(most, np.uint8)
    link, leaves = np.zeros(most, np.int32), np.zeros((most, class_count - 1), np.uint8)
    sizes = np.arange(max(_JURY, 4 * min_leaf) + 1)
    n_log_n = (sizes * np.log(np.maximum(sizes, 1))).astype(np.float32)
    aside, waiting, used = np.empty_like(order), [(0, 0, len(order), 0)], 1
    while waiting:
        node, low, high, depth = waiting.pop()
        samples, counts = order[low:high], np.zeros(class_count, np.int64)
        for sample in samples:
            counts[classes[sample]] += 1
        chosen, limit = -1, 0
        if depth < max_depth and len(samples) >= 2 * min_leaf and counts.max() < len(samples):
            for _ in range(_TRIES):
                jury = samples[: len(n_log_n) - 1]
                chosen, limit = _split(
                    codes, classes, jury, class_count, min_leaf, candidates, thresholds, n_log_n, rng
                )
                if chosen >= 0:
                    break
        if chosen < 0:
            for label in range(class_count - 1):
                leaves[node, label] = CERTAIN * counts[label + 1] // max(len(samples), 1)
            continue
        first = others = 0
        for sample in samples:
            is_first = codes[sample, chosen] <= limit
            samples[first] = aside[others] = sample
            first, others = first + is_first, others + 1 - is_first
        samples[first:] = aside[:others]
        feature[node], threshold[node], link[node] = chosen, limit, used - node
        waiting.append((used + 1, low + first, high, depth + 1))
        waiting.append((used, low, low + first, depth + 1))
        used += 2
    return feature[:used].copy(), threshold[:used].copy(), link[:used].copy(), leaves[:used].copy()


@kernel()
def _split(
    codes: np.ndarray,
    classes: np.ndarray,
    samples: np.ndarray,
    class_count: int,
    min_leaf: int,
    candidates: int,
    thresholds: int,
    n_log_n: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """The random feature and threshold with the highest information gain; the feature is -1 if none gains."""
    count = len(samples)
    tried, limits = np.empty(candidates, np.uint32), np.empty((thresholds, candidates), np.uint8)
    for n in range(candidates):
        tried[n] = int(rng.random() * codes.shape[1])
    for row in range(thresholds):
        # A threshold is some sample's own code, so thresholds are densest where the samples are.
        donor = int(rng.random() * count)
        for n in range(candidates):
            donor = donor + 1 if donor + 1 < count else 0
            limits[row, n] = codes[samples[donor], tried[n]]
    below, totals = np.zeros((class_count, thresholds, candidates), np.uint32), np.zeros(class_count, np.uint32)
    values = np.empty(candidates, np.uint8)
    for sample in samples:
        own = classes[sample]
        totals[own] += 1
        for n in range(candidates):
            values[n] = codes[sample, tried[n]]
        for row in range(thresholds):
            for n in range(candidates):
                below[own, row, n] += np.uint32(values[n] <= limits[row, n])
    # Entropy times the number of samples is n log n less the sum of the same over the classes.
    present = np.flatnonzero(totals)
    least, best = n_log_n[count] - n_log_n[totals].sum() - np.float32(1e-2), (-1, 0)
    for row in range(thresholds):
        for n in range(candidates):
            first, entropy = np.uint64(0), np.float32(0)
            for own in present:
                part = below[own, row, n]
                first += part
                entropy -= n_log_n[part] + n_log_n[totals[own] - part]
            entropy += n_log_n[first] + n_log_n[np.uint64(count) - first]
            if entropy < least and min_leaf <= first <= count - min_leaf:
                least, best = entropy, (int(tried[n]), int(limits[row, n]))
    return best
