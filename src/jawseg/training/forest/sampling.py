"""What is drawn at random for a forest: its features, and its training voxels."""

import numpy as np

from jawseg.models.forest.features import BACKGROUND, FIRST_LABEL, GREY, NORMALISED, Features, Tile
from jawseg.models.forest.view import ForestView
from jawseg.models.runtime import Runtime
from jawseg.models.stage import BAND_PROBABILITY, CERTAIN
from jawseg.resample import resample_labels
from jawseg.training.examples import IGNORE, Example
from jawseg.training.forest.plan import Plan

#: For each probability, the standard deviation of a draw with that chance.
_UNSURE = np.sqrt(np.arange(256) * (CERTAIN - np.arange(256)), dtype=np.float32)


def draw_features(plan: Plan, labels: int, rng: np.random.Generator, *, context: bool) -> Features:
    """Half read the scan and half the probabilities. Any box can be drawn; small ones near the middle most often."""
    count, patch = plan.features, plan.patch
    sources = rng.choice([NORMALISED, GREY] if plan.absolute_grey else [NORMALISED], count)
    if context:
        sources = np.where(rng.random(count) < 0.5, sources, rng.integers(BACKGROUND, FIRST_LABEL + labels, count))
    sizes = np.rint(patch ** (rng.random((count, 2, 1)) * rng.uniform(0.3, 1, (count, 2, 3)))).astype(int)
    centres = (patch - 1) / 2 + rng.normal(size=(count, 2, 3)) * rng.random((count, 2, 1)) ** 1.5 * patch * 0.4
    firsts = np.rint(centres - (sizes - 1) / 2).clip(0, patch - sizes)
    sizes[:, 1] *= rng.integers(2, size=(count, 1))
    return Features(patch, sources.astype(np.uint8), np.stack([firsts, sizes], axis=2).astype(np.uint8))


def draw_voxels(
    view: ForestView, example: Example, count: int, sampling: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` voxels for each class, among those in doubt: their ascending flat indices, and their classes."""
    voxels = np.flatnonzero(view.doubt)
    classes = resample_labels(example.image.with_array(example.classes), view.grid).array[view.doubt]
    probabilities = np.stack([channel[view.doubt] for channel in view.probabilities])
    # What a scan leaves unlabelled is no example of the background.
    maybe_unlabelled = probabilities[1:][example.unlabelled].sum(axis=0) > BAND_PROBABILITY * CERTAIN
    usable = (classes != IGNORE) & ~((classes == 0) & maybe_unlabelled)
    drawn = []
    for own in np.flatnonzero(np.r_[True, ~example.unlabelled]):
        # Chances that do not depend on the true class leave the leaves' probabilities unbiased.
        by_class = sampling == "classes" or (own > 0 and not probabilities[own].any())
        chances = usable * ((classes == own) if by_class else _UNSURE[probabilities[own]] if own else 1)
        able = np.flatnonzero(chances)
        keys = rng.standard_exponential(len(able), np.float32) / chances[able]
        drawn.append(able if len(able) <= count else able[np.argpartition(keys, count)[:count]])
    chosen = np.unique(np.concatenate(drawn))
    return voxels[chosen], classes[chosen]


def fill_codes(view: ForestView, voxels: np.ndarray, features: Features, out: np.ndarray, runtime: Runtime) -> None:
    """Write each feature of each of the ascending flat indices `voxels` to `out`."""
    wanted = np.zeros(view.grid.shape, bool)
    wanted.flat[voxels] = True

    def compute(tile: Tile, indices: np.ndarray) -> None:
        out[np.searchsorted(voxels, np.ravel_multi_index(tuple(indices.T), wanted.shape))] = tile.codes(features)

    view.each_tile(compute, wanted, runtime)
