"""Time a forest's prediction beside scikit-learn's forest of the same size, and compare their accuracy.

    python benchmarks/forest_sklearn.py DATASET [--features 10000] [--trees 40]

Both are fitted on the same voxels and features, with the prior as context, and predict the voxels in doubt of the same
held-out scans, on one thread. scikit-learn needs the feature matrix first; it gets that from jawseg's own kernel, a
few thousand voxels at a time. Integral volumes count for both. Needs scikit-learn.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import jawseg
from jawseg.models.forest.forest import ForestSettings
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.resample import resample_labels
from jawseg.threads import Pool
from jawseg.training.forest.bagging import joined
from jawseg.training.forest.growing import grow_tree
from jawseg.training.forest.plan import plan_for
from jawseg.training.forest.sampling import draw_features, fill_codes

ONE_THREAD, ROWS = Runtime("cpu", Pool(1)), 20_000
seconds = Counter()


@contextmanager
def timed(name):
    started = time.process_time()
    yield
    seconds[name] += time.process_time() - started


def views(dataset, model, settings):
    """Each case's view, and the true class of its voxels in doubt."""
    table = np.zeros(256, np.uint8)
    table[[dataset.labels[name] for name in model.labels]] = range(1, len(model.labels) + 1)
    for case in dataset.cases:
        volume, labels = case.load()
        image = Image.of(volume)
        view = settings.view(image, model.stages[0](image, None, ONE_THREAD), len(model.labels))
        yield view, table[resample_labels(labels, view.grid).array[view.doubt]]


def codes_of(view, voxels, features):
    codes = np.empty((len(voxels), len(features)), np.uint8)
    fill_codes(view, voxels, features, codes, ONE_THREAD)
    return codes


def ours(view, trees):
    found = np.zeros((*view.grid.shape, trees.labels), np.uint8)

    def classify(tile, voxels):
        found[*voxels.T] = trees.predict(tile)

    view.each_tile(classify, view.doubt, ONE_THREAD)
    shares = found[view.doubt]
    return np.c_[255 - shares.sum(axis=1), shares].argmax(axis=1)


def theirs(view, features, peer):
    voxels, found = np.flatnonzero(view.doubt), []
    for part in np.array_split(voxels, len(voxels) // ROWS + 1):
        with timed("the feature matrix"):
            codes = codes_of(view, part, features)
        with timed("scikit-learn's predict"):
            found.append(peer.predict(codes))
    return np.concatenate(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    for name, default in {"features": 10_000, "trees": 40, "scans": 8, "voxels": 2000, "held-out": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    plan, rng = replace(plan_for("paper", {}), features=args.features, trees=args.trees), np.random.default_rng(0)
    training, held_out = jawseg.open_dataset(args.dataset).split(0.3)
    training, held_out = (
        training.with_cases(training.cases[: args.scans]),
        held_out.with_cases(held_out.cases[: args.held_out]),
    )
    with tempfile.TemporaryDirectory() as folder:
        least = {"forests": 1, "features": 10, "spacings_mm": 1}
        model = jawseg.train(training, Path(folder, "m.jawseg"), method="forest", validation=0, settings=least).model
    settings = ForestSettings(model.stages[1].settings.spacing_mm, plan.patch, margin_mm=6)
    features, samples = draw_features(plan, len(model.labels), rng, context=True), []
    for view, classes in views(training, model, settings):
        chosen = np.sort(rng.choice(len(classes), args.voxels, replace=False))
        samples.append((codes_of(view, np.flatnonzero(view.doubt)[chosen], features), classes[chosen]))
    codes, classes = map(np.concatenate, zip(*samples, strict=True))

    bags = rng.integers(len(classes), size=(plan.trees, len(classes)))
    grow_tree(codes, classes, bags[0, :20], len(model.labels), plan, rng)
    with timed("jawseg's fit"):
        trees = joined(features, [grow_tree(codes, classes, bag, len(model.labels), plan, rng) for bag in bags])
    size = {"max_depth": plan.depth, "min_samples_leaf": plan.leaf, "max_features": plan.candidates}
    with timed("scikit-learn's fit"):
        peer = RandomForestClassifier(plan.trees, criterion="entropy", random_state=0, **size).fit(codes, classes)

    results = []
    for view, classes in views(held_out, model, settings):
        ours(view, trees.only([0]))
        with timed("jawseg's predict"):
            found = ours(view, trees)
        results.append((classes, found, theirs(view, features, peer)))
    wanted, *both = map(np.concatenate, zip(*results, strict=True))
    print(f"{len(wanted)} voxels, {plan.features} features, {plan.trees} trees, {len(codes)} samples")
    nodes = len(trees.feature), sum(tree.tree_.node_count for tree in peer.estimators_)
    for name, found, count in zip(("jawseg", "scikit-learn"), both, nodes, strict=True):
        dice = 2 * ((found == wanted) & (wanted > 0)).sum() / (np.count_nonzero(found) + np.count_nonzero(wanted))
        print(f"{name}: {count} nodes, accuracy {(found == wanted).mean():.4f}, Dice {dice:.4f}")
    for name, value in seconds.items():
        print(f"{name}: {value:.2f} s of CPU")
    ratio = (seconds["the feature matrix"] + seconds["scikit-learn's predict"]) / seconds["jawseg's predict"]
    print(f"Prediction is {ratio:.1f} times as fast")


if __name__ == "__main__":
    main()
