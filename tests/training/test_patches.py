"""What the networks learn from: patches, targets and the loss."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from phantoms import CENTRE, head_labels, head_scan, write_dataset
from scipy import ndimage
from toy_models import threshold_locator, threshold_planes

from jawseg.models.grey import AIR, METAL, GreyScale, Image
from jawseg.models.locator import LocatorSettings
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.models.triplanar import PLANE_AXES, Triplanar, TriplanarSettings
from jawseg.threads import Pool
from jawseg.training import patches
from jawseg.training.datasets import open_dataset
from jawseg.training.examples import GREY_STEPS, IGNORE, Example, prepare_example
from jawseg.training.interpolation import sample_classes, sample_values
from jawseg.training.unet import batches
from jawseg.training.unet.losses import segmentation_loss
from jawseg.training.unet.networks import VoxelOutput
from jawseg.training.unet.plan import Schedule
from jawseg.volume import Grid, Volume

GRID = Grid.upright((16, 16, 16), 1.0, (3, -5, 8))


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    dataset = open_dataset(write_dataset(folder / "set", cases=1))
    options = {"labels": dataset.labels, "finest_mm": 1.0, "earlier": [threshold_locator()], "runtime": Runtime()}
    return prepare_example(dataset.cases[0], dataset, folder / "work", **options)


class Calm:
    """Random numbers that change nothing."""

    def uniform(self, low, high):
        return low

    def normal(self, mean, spread, size):
        return np.zeros(size)

    def random(self):
        return 1.0


@pytest.fixture
def unvaried(monkeypatch):
    monkeypatch.setattr(batches, "vary_grey", lambda values, rng, noise: values)
    monkeypatch.setattr(batches, "saturated", lambda values, rng: values)
    monkeypatch.setattr(patches.FieldOfView, "image", lambda self, values, grid, rng: values)
    monkeypatch.setattr(patches.FieldOfView, "target", lambda self, shares, grid: shares)
    monkeypatch.setattr(batches, "prior_patch", lambda example, grid, rng: patches.prior_patch(example, grid, Calm()))


def first_inputs(settings, image, prior):
    """What the stage gives its network for the first slice, and the grid that it works on."""
    calls = []

    class Recording(Runtime):
        def network(self, graph):
            def run(image, guide):
                calls.append((image[0], guide[0]))
                return np.zeros((len(guide), 2 * settings.cell**3, *guide.shape[2:]), np.float32)

            return run

    blobs = {f"{settings.network_name(plane)}.onnx": b"" for plane in PLANE_AXES}
    grid = Triplanar(settings, blobs)(image, prior, Recording(pool=Pool(1))).grid
    return *calls[0], grid


@pytest.mark.parametrize("plane", PLANE_AXES)
@pytest.mark.parametrize(("architecture", "slices"), [("cells", (6, 6, 6)), ("paper", (3, 9, 7))])
def test_a_patch_equals_what_the_network_gets_when_segmenting(unvaried, architecture, slices, plane):
    settings = TriplanarSettings(1.0, architecture, widths=(1, 1), slices=slices, planes=(plane,), context=3)
    rng, rough = np.random.default_rng(0), GRID.upright_cover(2.5)
    stored = Volume(rng.integers(-GREY_STEPS, GREY_STEPS, GRID.shape, np.int16), GRID.affine)
    prior = Probabilities(rng.integers(20, 120, (2, *rough.shape), np.uint8), rough)
    image, guide, grid = first_inputs(settings, Image(stored, GreyScale(-GREY_STEPS, 0)), prior)
    context = settings.context * settings.cell
    corner = np.take([(len(image) - settings.cell) // 2, context, context], np.argsort(PLANE_AXES[plane]))

    class InThatPlace(patches.Sampler):
        def place(self, *arguments, **options):
            placed = super().place(*arguments, **options | {"straight": 1})
            return placed.window(placed.to_index(grid.to_mm(-corner)), placed.shape)

    example = Example(stored, np.zeros(GRID.shape, np.uint8), np.zeros(2, bool), (np.empty((0, 3)),) * 4, prior)
    schedule = Schedule(steps=1, batch=1, patch=image.shape[1:2] * 3)
    batch = batches.slice_batch(InThatPlace([[example]], [1], False), settings, schedule, [plane], rng)
    np.testing.assert_allclose(batch.inputs[0][0], image, atol=1e-4)
    np.testing.assert_allclose(batch.inputs[1][0], guide, atol=1e-4)


def speckled(example):
    """The example with an image that is its own first label, and changes from voxel to voxel."""
    classes = np.random.default_rng(0).integers(0, 2, example.classes.shape, np.uint8)
    return replace(example, classes=classes, image=example.image.with_array(GREY_STEPS * (2 * np.int16(classes) - 1)))


def test_targets_are_in_the_order_of_the_planes_networks_outputs(unvaried, example):
    stage, sampler = threshold_planes(), patches.Sampler([[speckled(example)]], [1], mirror=True)
    schedule = Schedule(steps=1, batch=12, patch=(16, 16, 16))
    batch = batches.slice_batch(sampler, stage.settings, schedule, list(PLANE_AXES), np.random.default_rng(0))
    logits = Runtime().network(stage.blobs["planes.onnx"])(image=batch.inputs[0]).reshape(12, 2, -1)
    np.testing.assert_allclose(logits[:, 0], 8 * (2 * batch.target[:, 1] - 1) - 4, atol=1e-3)


@pytest.mark.parametrize("plane", PLANE_AXES)
def test_the_papers_target_is_the_middle_slice(unvaried, example, plane):
    settings, sampler = (
        TriplanarSettings(1.0, "paper", slices=(3, 9, 7)),
        patches.Sampler([[speckled(example)]], [1], True),
    )
    batch = batches.slice_batch(sampler, settings, Schedule(1, 4, (16, 16, 16)), [plane], np.random.default_rng(0))
    middle = batch.inputs[0][:, settings.slices_of(plane) // 2]
    np.testing.assert_allclose(middle.reshape(4, -1), 2 * batch.target[:, 1] - 1, atol=1e-4)


def test_targets_are_in_the_order_that_the_locator_unfolds(unvaried, example):
    sampler = patches.Sampler([[speckled(example)]], [1], mirror=True)
    batch = batches.volume_batch(sampler, LocatorSettings(), Schedule(1, 3, (8,)), np.random.default_rng(0))
    unfolded = VoxelOutput(lambda cells, guide: cells)(torch.from_numpy(batch.target).reshape(3, -1, 4, 4, 4))
    np.testing.assert_allclose(2 * unfolded[:, 1].numpy() - 1, batch.inputs[0][:, 0], atol=1e-4)


def test_an_example_is_the_scan_as_a_model_sees_it(example):
    np.testing.assert_allclose(
        example.image.array / GREY_STEPS, Image.of(head_scan()).on(example.image.grid), atol=1e-3
    )
    np.testing.assert_array_equal(example.classes, head_labels().array // 2)
    assert not example.unlabelled.any() and np.abs(example.points_mm[0] - CENTRE).max() < 20


def test_labels_that_a_data_set_lacks_are_unlabelled(tmp_path):
    dataset = open_dataset(write_dataset(tmp_path / "set", {"Mandible": 1}, cases=1))
    labels = {"maxilla": 1, "mandible": 2}
    made = prepare_example(
        dataset.cases[0], dataset, tmp_path, labels=labels, finest_mm=1, earlier=[], runtime=Runtime()
    )
    assert made.unlabelled.tolist() == [True, False] and set(np.unique(made.classes)) == {0, 2}


@pytest.mark.parametrize("mirror", [False, True])
def test_patches_are_mirrored_only_when_allowed(example, mirror):
    sampler, rng = patches.Sampler([[example]], [1], mirror), np.random.default_rng(0)
    grids = [sampler.place(example, rng, shape=(8, 8, 8), spacing_mm=1, turn_deg=10, straight=0.5) for _ in range(40)]
    assert {bool(grid.affine[0, 2] < 0) for grid in grids} == {False, mirror}
    assert all(grid.affine[2, 0] > 0 and grid.affine[1, 1] > 0 for grid in grids)


def test_varied_grey_values_stay_on_the_scale(example):
    values = np.float32(example.image.array[10:20] / GREY_STEPS)
    for seed in range(20):
        varied = patches.vary_grey(values.copy(), np.random.default_rng(seed), noise=0.08)
        assert varied.dtype == np.float32 and varied.min() >= AIR and varied.max() <= METAL
        assert np.corrcoef(varied.ravel(), values.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("place", [patches.FieldOfView.around, patches.FieldOfView.across])
def test_what_a_field_of_view_hides_is_air_and_background(place):
    grid, hidden = Grid.upright((24, 24, 24), 2.5, (40, -9, 300)), []
    bone = np.stack([np.zeros(grid.shape, np.float32), np.ones(grid.shape, np.float32)])
    for seed in range(8):
        rng = np.random.default_rng(seed)
        field = place(grid, rng)
        values, target = field.image(bone[1], grid, rng), field.target(bone, grid)
        np.testing.assert_array_equal(values == AIR, target[0] == 1)
        assert (target.sum(axis=0) == 1).all()
        hidden.append(target[0].mean())
    assert 0.1 < np.mean(hidden) < 0.9


def test_sampling_equals_scipys():
    rng = np.random.default_rng(0)
    classes = rng.choice(np.uint8([0, 1, 2, IGNORE]), (9, 10, 11))
    index_map = np.eye(4) + np.pad(rng.normal(0, 0.3, (3, 4)), [(0, 1), (0, 0)])
    at = np.tensordot(index_map[:3, :3], np.indices((8, 8, 8)), 1) + index_map[:3, 3, None, None, None]
    inside = ((at >= -0.5) & (at < np.reshape(classes.shape, (3, 1, 1, 1)) - 0.5)).all(axis=0)
    assert 0.2 < inside.mean() < 1

    def expected(array, fill):
        return np.where(inside, ndimage.map_coordinates(array.astype(float), at, order=1, mode="nearest"), fill)

    values, shares = np.empty((8, 8, 8), np.float32), np.zeros((3, 8, 8, 8), np.float32)
    sample_values(classes, index_map, -7.0, values)
    sample_classes(classes, index_map, shares)
    np.testing.assert_allclose(values, expected(classes, -7), atol=1e-3)
    np.testing.assert_allclose(shares, [expected(classes == n, n == 0) for n in range(3)], atol=1e-5)


def loss_of(predicted, drawn, unlabelled=(False, False), cross_entropy=3.0):
    """For runs of 100 voxels, each of one class; 3 is ignored."""
    predicted, drawn = (torch.eye(4)[list(classes)].repeat_interleave(100, 0).T[None] for classes in (predicted, drawn))
    logits = 40 * predicted[:, 1:3] - 20
    return segmentation_loss(logits, drawn[:, :3], torch.tensor([unlabelled]), cross_entropy=cross_entropy).item()


def test_the_dice_loss_is_as_worked_out_by_hand():
    assert loss_of([0, 1, 2], [0, 1, 2]) == pytest.approx(0, abs=1e-4)
    assert loss_of([1, 1, 0], [1, 0, 0], cross_entropy=0) == pytest.approx(1 - (220 / 320 + 1) / 2, abs=1e-4)


def test_an_unlabelled_structure_is_free_only_in_the_background():
    assert loss_of([2, 1], [0, 1], unlabelled=(False, True)) == pytest.approx(0, abs=1e-4)
    assert loss_of([2, 1], [0, 1]) > 1
    assert loss_of([0, 2], [0, 1], unlabelled=(False, True)) > 1
    assert loss_of([1, 1], [0, 1], unlabelled=(False, True)) > 1


@pytest.mark.parametrize("predicted", range(3))
def test_ignored_voxels_cost_nothing(predicted):
    assert loss_of([predicted, 1], [3, 1]) == pytest.approx(0, abs=1e-4)
