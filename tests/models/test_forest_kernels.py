"""The compiled kernels against naive NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from jawseg.models.forest import features as haar
from jawseg.models.forest.arrays import to_blob
from jawseg.models.forest.features import Features, Tile
from jawseg.models.forest.registration import _measure
from jawseg.models.forest.trees import Trees
from jawseg.models.forest.view import ForestView
from jawseg.models.runtime import Runtime
from jawseg.threads import Pool
from jawseg.training.forest.bagging import joined
from jawseg.training.forest.growing import grow_tree
from jawseg.training.forest.plan import Plan
from jawseg.training.forest.sampling import draw_features, fill_codes
from jawseg.volume import Grid

PLAN = Plan(patch=7, features=60, leaf=4, candidates=20)


def naive_code(maps, voxel, features, index):
    source = int(features.sources[index])
    patch = maps[max(source - 1, 0)][tuple(slice(at, at + features.patch) for at in voxel)].astype(float)
    if source == haar.NORMALISED:
        patch *= haar.UNIT_CODE * features.patch**1.5 / np.linalg.norm(patch)
    first, second = (patch[tuple(map(slice, start, start + size))] for start, size in features.boxes[index])
    if not second.size:
        return min(first.mean(), 255)
    return np.clip(128 + (first.mean() - second.mean()) / (2 if source >= haar.BACKGROUND else 1), 0, 255)


def naive_leaf(trees, node, codes):
    while trees.feature[node] >= 0:
        node += trees.link[node] + (codes[trees.feature[node]] > trees.threshold[node])
    return node


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    features = draw_features(PLAN, 2, rng, context=True)
    maps = rng.integers(256, size=(4, 18, 18, 18), dtype=np.uint8)
    tile = Tile.of(maps, np.zeros(3, int), np.argwhere(np.ones((12, 12, 12))), PLAN.patch)
    codes, classes = tile.codes(features), (maps[0, 3:-3, 3:-3, 3:-3].ravel() // 86).astype(np.uint8)
    grown = [grow_tree(codes, classes, rng.permutation(len(codes)), 2, PLAN, rng) for _ in range(3)]
    return joined(features, grown), tile, codes, classes


@pytest.mark.parametrize("patch", [3, 17])
def test_features_equal_equation_1_across_tiles(patch):
    rng, shape = np.random.default_rng(patch), (5, 51, 50)
    maps = rng.integers(256, size=(4, *np.add(shape, patch - 1)), dtype=np.uint8)
    features = draw_features(replace(PLAN, patch=patch), 2, rng, context=True)
    voxels = np.unique([0, np.prod(shape) - 1, *rng.integers(np.prod(shape), size=30)])
    codes = np.empty((len(voxels), len(features)), np.uint8)
    fill_codes(ForestView(Grid.upright(shape, 1), patch, maps, None), voxels, features, codes, Runtime(pool=Pool(2)))
    places = np.column_stack(np.unravel_index(voxels, shape))
    expected = [[naive_code(maps, place, features, n) for n in range(len(features))] for place in places]
    assert set(features.sources) == set(range(5))
    np.testing.assert_allclose(codes, expected, atol=0.501)


def test_sums_stay_exact_where_the_integrals_wrap_around():
    patch, edge = haar.MAX_PATCH, haar.TILE + haar.MAX_PATCH - 1
    maps = np.full((1, edge, edge, edge), 255, np.uint8)
    maps[0, -1, -1, -1] = 7
    assert 255**2 * edge**3 > 2**32
    last = np.array([[[patch - 1] * 3, [1] * 3], [[0] * 3, [0] * 3]], np.uint8)
    features = Features(patch, np.array([haar.GREY, haar.NORMALISED], np.uint8), np.stack([last, last]))
    tile = Tile.of(maps, np.zeros(3, int), np.array([[0] * 3, [haar.TILE - 1] * 3]), patch)
    assert tile.codes(features).tolist() == [[255, 64], [7, 2]]


def test_prediction_is_the_mean_of_each_tree_s_leaf(fitted):
    trees, tile, codes, _ = fitted
    leaves = [[trees.leaves[naive_leaf(trees, root, row)] for root in trees.roots] for row in codes]
    np.testing.assert_array_equal(trees.predict(tile), np.sum(leaves, axis=1) // 3)


def test_leaves_hold_their_samples_distribution(fitted):
    trees, _, codes, classes = fitted
    reached = np.array([naive_leaf(trees, 0, row) for row in codes])
    assert np.unique(reached, return_counts=True)[1].min() == PLAN.leaf
    for leaf in np.unique(reached):
        shares = np.bincount(classes[reached == leaf], minlength=3) / np.sum(reached == leaf)
        np.testing.assert_allclose(trees.leaves[leaf], 255 * shares[1:], atol=1)


@pytest.mark.parametrize("seed", range(3))
def test_the_split_has_the_highest_information_gain(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(4, size=(300, 40), dtype=np.uint8)[:, np.arange(40) % 3].copy()
    classes = ((codes[:, :3] @ rng.random(3) + rng.random(300)) % 3).astype(np.uint8)

    def entropy(first):
        return sum(side.sum() * stats.entropy(np.bincount(classes[side])) for side in (first, ~first))

    feature, threshold, *_ = grow_tree(codes, classes, np.arange(300), 2, Plan(depth=1, thresholds=20), rng)
    assert len(feature) == 3
    best = min(entropy(codes[:, column] <= limit) for column in range(3) for limit in range(3))
    assert entropy(codes[:, feature[0]] <= threshold[0]) == pytest.approx(best)


def test_the_registration_measure_and_its_slope():
    from scipy import ndimage

    rng = np.random.default_rng(0)
    evidence, shares = rng.random((6, 7, 8, 3), np.float32), rng.random((50, 3), np.float32)
    points, index_map = np.c_[rng.uniform(-1, 8, (50, 3)), np.ones(50)], np.eye(3, 4) + rng.normal(0, 0.05, (3, 4))

    def naive(matrix):
        found = [ndimage.map_coordinates(evidence[..., n], matrix @ points.T, float, 1, "nearest") for n in range(3)]
        return (np.transpose(found) * shares).sum()

    total, slope = _measure(evidence, index_map, points, shares)
    assert total == pytest.approx(naive(index_map))
    steps = 1e-7 * np.eye(12).reshape(12, 3, 4)
    np.testing.assert_allclose(slope.ravel(), [(naive(index_map + s) - naive(index_map)) / 1e-7 for s in steps], 1e-3)


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("roots", 0, -1),
        ("roots", 1, 10**6),
        ("feature", 0, 60),
        ("link", 0, 0),
        ("link", 0, -5),
        ("link", 0, 2**31 - 1),
        ("sources", 0, 5),
        ("boxes", (0, 0, 0, 0), 7),
        ("boxes", (0, 1, 0, 2), 255),
        ("boxes", (0, 0, 1, 0), 0),
    ],
)
def test_no_stored_index_can_point_outside_an_array(fitted, name, index, value):
    trees = Trees.from_blob(fitted[0].to_blob(), PLAN.patch)
    getattr(trees.features if name in ("sources", "boxes") else trees, name)[index] = value
    with pytest.raises(ValueError, match="not valid"):
        Trees.from_blob(trees.to_blob(), PLAN.patch)


def test_stored_arrays_must_have_their_type_and_length(fitted):
    trees = fitted[0]
    arrays = {name: value for name, value in (vars(trees) | vars(trees.features)).items() if hasattr(value, "dtype")}
    for change in ({"link": trees.link.astype(float)}, {"threshold": trees.threshold[:-1]}, {"roots": trees.roots[:0]}):
        with pytest.raises(ValueError, match="not valid"):
            Trees.from_blob(to_blob(**arrays | change), PLAN.patch)
