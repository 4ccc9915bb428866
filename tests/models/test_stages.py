"""The stages' index arithmetic, against versions that work on whole volumes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special
from toy_models import convolution, threshold_planes

from jawseg.errors import JawsegError, NoJawError
from jawseg.models import locator
from jawseg.models.fusion import agreed, still_open
from jawseg.models.grey import GreyScale, Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.models.tiles import cover
from jawseg.models.triplanar import PLANE_AXES, Triplanar, TriplanarSettings
from jawseg.resample import resample_labels
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume

LABELS = 3
SETTINGS = {
    "cells": TriplanarSettings(1.0, "cells", widths=(1, 1), slices=(6, 6, 6), context=1),
    "paper": TriplanarSettings(1.0, "paper", widths=(1, 1, 1), slices=(3, 9, 7), context=2),
}
GRID = Grid.upright((27, 37, 31), 1.0, (5, -7, 11))
IMAGE = Image(Volume(np.random.default_rng(0).uniform(-1, 1, GRID.shape), GRID.affine), GreyScale(-1, 0))


def scattered_prior():
    """Separate spots, two of them in the corners of the scan."""
    grid = GRID.upright_cover(2.5)
    array = np.zeros((LABELS, *grid.shape), np.uint8)
    array[0, 0, 0, 0], array[1, -1, -1, -1], array[2, 4:7, 9, 2:5], array[0, 5, 2:4, 9] = 250, 200, 150, 90
    return Probabilities(array, grid)


def random_weights(settings, plane):
    rng = np.random.default_rng(list(settings.network_name(plane).encode()))
    outputs, edge = LABELS * settings.cell**3, settings.cell + 2
    shapes = (outputs, settings.slices_of(plane), edge, edge), outputs, (outputs, 8)
    return [rng.normal(0, spread, shape) for spread, shape in zip((0.5, 1, 1), shapes, strict=True)]


def random_stage(settings):
    blobs = {}
    for plane in PLANE_AXES:
        weight, bias, guide = random_weights(settings, plane)
        blobs[f"{settings.network_name(plane)}.onnx"] = convolution(weight, bias, stride=settings.cell, guide=guide)
    return Triplanar(settings, blobs)


def naive_plane(settings, plane, grid, prior):
    """The probabilities of the background and each label on all of `grid`."""
    axes, cell, (weight, bias, guide) = PLANE_AXES[plane], settings.cell, random_weights(settings, plane)
    reach = (np.array(weight.shape[1:]) - cell)[np.argsort(axes)] // 2
    values = IMAGE.on(grid.window(-reach, grid.shape + 2 * reach)).transpose(axes)
    windows = sliding_window_view(values, weight.shape[1:])[::cell, ::cell, ::cell]
    rough = prior.on(grid.coarsened(cell)).transpose(*np.add(axes, 1), 0)
    cells = np.tensordot(windows, weight, ([3, 4, 5], [1, 2, 3])) + rough @ guide[:, :LABELS].T
    cells = (cells + bias + guide[:, LABELS + axes[0]]).reshape(*cells.shape[:3], LABELS, cell, cell, cell)
    logits = np.zeros((*np.take(grid.shape, axes), 1 + LABELS))
    for a, b, c in np.ndindex(cell, cell, cell):
        logits[a::cell, b::cell, c::cell, 1:] = cells[..., a, b, c]
    return special.softmax(logits, axis=-1).transpose(3, *np.argsort(axes))


@pytest.mark.parametrize("architecture", SETTINGS)
@pytest.mark.parametrize(
    ("planes", "fusion"),
    [
        *(((plane,), "mean") for plane in PLANE_AXES),
        *((tuple(PLANE_AXES), fusion) for fusion in ("mean", "vote", "union")),
        (("sagittal", "axial"), "mean"),
    ],
)
def test_the_triplanar_stage_equals_a_naive_one(architecture, planes, fusion):
    settings, prior = replace(SETTINGS[architecture], planes=planes, fusion=fusion), scattered_prior()
    found = random_stage(settings)(IMAGE, prior, Runtime("cpu", Pool(2)))

    each = np.array([naive_plane(settings, plane, found.grid, prior) for plane in planes])
    choices = each.argmax(axis=1)
    votes = np.array([(choices == label).mean(axis=0) for label in range(1 + LABELS)])
    expected = 255 * {"mean": each.mean(axis=0), "vote": votes, "union": each.max(axis=0)}[fusion][1:]
    wanted = resample_labels(prior.band(), found.grid.coarsened(settings.cell)).array
    wanted = np.kron(wanted, np.ones((settings.cell,) * 3)) > 0
    assert 500 < wanted.sum() < wanted.size / 4
    np.testing.assert_allclose(found.array, expected * wanted, atol=2.5)
    np.testing.assert_array_equal(found.disagreement, wanted & (choices != choices[0]).any(axis=0))


@pytest.mark.parametrize("architecture", SETTINGS)
def test_the_fine_grid_is_the_scans_own_and_holds_the_whole_band(architecture):
    prior = scattered_prior()
    prior.array[:2] = 0
    grid = random_stage(SETTINGS[architecture])(IMAGE, prior, Runtime()).grid
    corners = GRID.to_index(grid.corners_mm)
    np.testing.assert_allclose(corners, corners.round(), atol=1e-6)
    band = np.argwhere(resample_labels(prior.band(), GRID).array)
    assert (band >= corners.min(0)).all() and (band <= corners.max(0)).all()


def test_an_empty_prior_is_no_jaw_and_a_vast_one_is_refused():
    prior = scattered_prior()
    with pytest.raises(NoJawError):
        threshold_planes()(IMAGE, replace(prior, array=0 * prior.array), Runtime())
    with pytest.raises(JawsegError, match="voxel size"):
        Triplanar(replace(SETTINGS["cells"], spacing_mm=0.01), {})(IMAGE, prior, Runtime())


@pytest.mark.parametrize("tile", [128, 12])
def test_the_locator_equals_one_convolution_of_the_whole_scan(tile, monkeypatch):
    monkeypatch.setattr(locator, "_TILE", tile)
    monkeypatch.setattr(locator, "_CONTEXT", 1)
    rng = np.random.default_rng(1)
    values = np.full(GRID.shape, -1.0)
    values[9:, 8:26, :20] = rng.uniform(0, 1, (18, 18, 20))
    weight, bias = rng.normal(0, 0.5, (LABELS, 1, 3, 3, 3)), rng.normal(0, 1, LABELS)
    stage = locator.Locator(locator.LocatorSettings(1.0, (1, 1)), {"volume.onnx": convolution(weight, bias)})
    found = stage(replace(IMAGE, volume=Volume(values, GRID.affine)), None, Runtime("cpu", Pool(2)))

    logits = [ndimage.correlate(values, w[0], mode="constant", cval=-1) + b for w, b in zip(weight, bias, strict=True)]
    expected = 255 * special.softmax([0 * values, *logits], axis=0)[1:]
    body = np.s_[6:, 5:29, :23]
    assert found.grid.matches(GRID.crop(body))
    np.testing.assert_allclose(found.array, expected[:, *body], atol=0.51)


@pytest.mark.parametrize("seed", range(30))
def test_tiles_cover_what_is_wanted_once_and_cost_no_more_than_one_box(seed):
    rng = np.random.default_rng(seed)
    wanted, overhead = rng.random(rng.integers(1, 16, 2)) < rng.choice([0.03, 0.2, 0.9]), rng.uniform(0, 4)
    wanted[0, -1] = True
    covered, cost = np.zeros(wanted.shape, int), 0
    for top, bottom, left, right in cover(wanted, overhead):
        assert wanted[top:bottom, left:right].any()
        covered[top:bottom, left:right] += 1
        cost += (bottom - top + overhead) * (right - left + overhead)
    assert covered.max() == 1 and covered[wanted].all()
    assert cost <= np.prod(np.ptp(np.argwhere(wanted), axis=0) + 1 + overhead) + 1e-9


def test_tiles_are_joined_only_where_that_is_cheaper():
    wanted = np.zeros((6, 9), bool)
    assert cover(wanted, 1.0) == []
    wanted[0, 0] = wanted[5, 8] = True
    assert sorted(cover(wanted, 1.0)) == [(0, 1, 0, 1), (5, 6, 8, 9)]
    assert cover(wanted, 50.0) == [(0, 6, 0, 9)]


def test_the_runtime_refuses_what_it_cannot_do():
    with pytest.raises(JawsegError, match="cannot be loaded"):
        Runtime().network(b"no graph")
    with pytest.raises(JawsegError, match="device among"):
        Runtime("tpu")
    with pytest.raises(JawsegError, match="1 thread"):
        Runtime(pool=Pool(0))


def test_later_planes_look_where_the_first_saw_anything_or_the_prior_is_strong():
    fused, rough = np.zeros((2, 4, 6, 8), np.uint8), np.full((2, 2, 3, 4), 0.05, np.float32)
    fused[1, 3, 0, 5], rough[0, 0, 2, 1] = 1, 0.3
    assert np.argwhere(still_open(fused, rough, 2)).tolist() == [[0, 2, 1], [1, 0, 2]]


def test_two_planes_agree_despite_a_sliver_but_not_on_a_lost_wall_or_on_nothing():
    first = np.zeros((40, 40, 160), np.uint8)
    first[:, 8:32, :40] = first[:, 18:22, 80:120] = 1
    second = first.copy()
    second[:, 8, :40] = second[:, :, 80:] = 0
    found = agreed(first, second, 2)
    assert found[:, 8:14, :18].all() and not found[:, :, 28:].any()


def test_where_two_planes_agree_their_mean_is_the_result():
    values = np.zeros(GRID.shape)
    values[4:20, 6:30, 5:25] = 0.7
    image, prior = replace(IMAGE, volume=Volume(values, GRID.affine)), scattered_prior()
    prior.array[:] = 100
    prior, stage = replace(prior, array=prior.array[:2]), threshold_planes()
    found = stage(image, prior, Runtime())
    alone = replace(stage, settings=replace(stage.settings, planes=("axial",)))(image, prior, Runtime())
    np.testing.assert_allclose(found.array, alone.array, atol=2)
    assert found.array.max() > 200 and not found.disagreement.any()
