"""Whole runs of `train`, with networks a few channels wide."""

import io
import itertools
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from commands import free_port, jawseg, refusal, started
from phantoms import LABELS, head_labels, head_scan, write, write_dataset
from toy_models import threshold_locator, threshold_model

from jawseg import cross_validate, load_model, open_dataset, segment, train
from jawseg.errors import JawsegError
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.models.triplanar import guide, guide_channels
from jawseg.training import validation
from jawseg.training.inheriting import with_inherited_labels
from jawseg.training.options import Job, TrainingOptions
from jawseg.training.unet import loop
from jawseg.training.unet.networks import CellUNet, PaperUNet
from jawseg.training.unet.plan import plan_for
from jawseg.training.unet.weights import load_arrays, to_arrays, to_onnx

TINY = {
    "locator.widths": "8,8",
    "locator_schedule.patch": "16",
    "locator_schedule.batch": "2",
    "triplanar.spacing_mm": "1",
    "triplanar.widths": "8,8",
    "triplanar.slices": "4,4,4",
    "triplanar_schedule.patch": "24,24,24",
    "triplanar_schedule.batch": "4",
    "closeup.widths": "8,8",
    "closeup_schedule.patch": "16",
    "closeup_schedule.batch": "2",
}
SET_TINY = [f"--set={name}={value}" for name, value in TINY.items()]
QUICK = {"steps": 6, "settings": TINY, "validation": 0, "threads": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("heads"))


@pytest.fixture(scope="module")
def brief(dataset, tmp_path_factory):
    return train(dataset, tmp_path_factory.mktemp("brief") / "brief.jawseg", **QUICK)


def weights(model):
    blobs = {f"{s.kind} {name}": blob for s in model.stages for name, blob in s.blobs.items() if name.endswith(".npz")}
    return {f"{name} {key}": array for name, blob in blobs.items() for key, array in np.load(io.BytesIO(blob)).items()}


def same_weights(one, other):
    return all(map(np.array_equal, weights(one).values(), weights(other).values(), strict=True))


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = write_dataset(tmp_path_factory.mktemp("learnt") / "heads", {"Mandible": 1})
    path = folder.with_name("jaw.jawseg")
    rates = ["--set=locator_schedule.rate=0.03", "--set=triplanar_schedule.rate=0.03"]
    assert jawseg("train", folder, "-o", path, "--steps=150", "--threads=1", "--device=cpu", *SET_TINY, *rates) == 0
    return path


def test_the_command_learns_the_jaw_and_reports_on_held_out_scans(learnt):
    model = load_model(learnt)
    assert model.labels == {"mandible": 2}
    assert model.about["scores"]["held_out_cases"] == 1 and model.about["scores"]["mean_dice"]["mandible"] > 0.85
    assert "untrained" not in model.about and (learnt.with_name("jaw.jawseg.report") / "curves.png").exists()
    assert "head" not in model.describe().partition("\n")[2] and not learnt.with_name("jaw.jawseg.work").exists()


@pytest.mark.parametrize("labels", ["Mandible", "mandible=2"])
def test_the_command_trains_only_the_labels_named(dataset, tmp_path, labels):
    options = ("--steps=1", "--validation=0", "--device=cpu", f"--labels={labels}")
    assert jawseg("train", dataset, "-o", tmp_path / "model", *options, *SET_TINY) == 0
    assert load_model(tmp_path / "model").labels == {"mandible": 2}


def test_the_seed_decides_the_weights(dataset, brief, tmp_path):
    assert train(dataset, tmp_path / "same", **QUICK).model.sha256 == brief.model.sha256
    assert not same_weights(train(dataset, tmp_path / "other", seed=1, **QUICK).model, brief.model)


def test_two_folds_in_threads_give_the_models_that_they_give_in_turn(dataset, tmp_path):
    options = {name: value for name, value in QUICK.items() if name != "validation"} | {"folds": 2, "steps": 2}
    with ThreadPoolExecutor(2) as executor:
        together = cross_validate(dataset, tmp_path / "together", executor=executor, **options)
    in_turn = cross_validate(dataset, tmp_path / "in-turn", **options)
    for one, other in zip(together.folds, in_turn.folds, strict=True):
        assert load_model(one.model_path).sha256 == load_model(other.model_path).sha256


class Killed(BaseException):
    pass


@pytest.mark.parametrize("network", ["locator", "triplanar"])
def test_a_killed_run_goes_on_to_the_same_weights(dataset, brief, tmp_path, monkeypatch, network):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    title, shares = f"Fitting the {network} network", []

    def kill(task, share, status):
        if task == title and share > 0.6:
            raise Killed

    with pytest.raises(Killed):
        train(dataset, tmp_path / "model", progress=kill, **QUICK)
    assert not (tmp_path / "model").exists()
    resumed = train(dataset, tmp_path / "model", progress=lambda *report: shares.append(report[:2]), **QUICK)
    assert [share for task, share in shares if task == title] == pytest.approx([4 / 6, 5 / 6, 1])
    assert same_weights(resumed.model, brief.model) and resumed.curves == brief.curves


def test_a_time_budget_is_shared_among_the_networks(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=itertools.count(step=10).__next__))
    run = train(dataset, tmp_path / "model", **QUICK | {"steps": None, "minutes": 2})
    assert 120 <= 10 * sum(map(len, run.curves.values())) <= 150 and min(map(len, run.curves.values())) > 3


def test_fine_tuning_adds_a_label_and_starts_from_the_old_weights(brief, tmp_path):
    folder = write_dataset(tmp_path / "canals", {"mandible": 1, "Canal": 2}, cases=1)
    still = TINY | {"locator_schedule.rate": 1e-9, "triplanar_schedule.rate": 1e-9}
    tuned = train(folder, tmp_path / "tuned", start_from=brief.model, **QUICK | {"steps": 1, "settings": still}).model
    assert tuned.labels == LABELS | {"canal": 6} and [("preset" in run) for run in tuned.about["training"]] == [
        True,
        False,
    ]
    assert tuned.about["untrained"] == ["canal"] and "on training scans is 0.00" in tuned.about["notes"][-1]
    old, new = weights(brief.model), weights(tuned)
    for name in (
        "locator volume.npz head.weight",
        "triplanar planes.npz head.weight",
        "triplanar planes.npz stem.0.weight",
    ):
        np.testing.assert_allclose(new[name][: len(old[name])], old[name], atol=1e-6)
    assert len(new["triplanar planes.npz head.weight"]) == 8 * 3


def test_fine_tuning_shows_each_label_before_and_after(learnt, tmp_path, capsys):
    folder = write_dataset(tmp_path / "plates", {"mandible": 1, "plate": 2}, cases=2)
    still = ["--set=locator_schedule.rate=1e-9", "--set=triplanar_schedule.rate=1e-9", "--steps=1", "--device=cpu"]
    capsys.readouterr()
    assert jawseg("train", folder, "-o", tmp_path / "tuned", "--from", learnt, *still, *SET_TINY) == 0
    printed, about = capsys.readouterr().out, load_model(tmp_path / "tuned").about
    before, after = (about["scores"][key]["mandible"] for key in ("mean_dice_before", "mean_dice"))
    rows = [line.split() for line in printed.splitlines()]
    assert ["mandible", f"{before:.3f}", f"{after:.3f}"] in [row[:3] for row in rows] and before > 0.8
    assert ["plate", "-", "0.000", "new,", "and", "still", "untrained"] in rows
    assert about["notes"] == [
        "The label plate is still untrained: its Dice on held-out scans is 0.00. Train for longer."
    ]

    jaws = write_dataset(tmp_path / "jaws", {"mandible": 1}, cases=2)
    again = train(jaws, tmp_path / "again", start_from=tmp_path / "tuned", **QUICK | {"steps": 1, "validation": 0.5})
    assert (
        again.untrained == ["plate"] and again.gains["mandible"].before == again.before.summary("mandible").mean["dice"]
    )
    assert not again.gains["mandible"].is_new and "no training scan shows it" in again.model.about["notes"][0]


@pytest.mark.parametrize(
    ("error", "outcome"), [(JawsegError("Upside down."), "was refused"), (MemoryError(), "could not be scored")]
)
def test_no_held_out_scan_stops_the_model_from_being_saved(dataset, tmp_path, monkeypatch, error, outcome):
    def refuse(*arguments):
        raise error

    monkeypatch.setattr(validation, "segment_scan", refuse)
    run = train(dataset, tmp_path / "model", **QUICK | {"steps": 1, "validation": 0.3})
    (note,) = run.validation.notes
    assert outcome in note and "head" in note and "head" not in str(load_model(tmp_path / "model").about)


def without_closeup(model):
    return replace(model, stages=model.stages[:2])


def test_a_closeup_comes_with_a_new_model_or_on_request_and_is_fine_tuned_with_the_rest(dataset, brief, tmp_path):
    added = train(dataset, tmp_path / "added", start_from=without_closeup(brief.model), stages=("closeup",), **QUICK)
    for model in brief.model, load_model(tmp_path / "added"):
        assert [stage.kind for stage in model.stages] == ["locator", "triplanar", "closeup"]
    assert list(added.curves) == ["closeup"] and added.model.stages[1].blobs == brief.model.stages[1].blobs
    folder = write_dataset(tmp_path / "canals", {"mandible": 1, "canal": 2}, cases=1)
    tuned = train(folder, tmp_path / "tuned", start_from=added.model, **QUICK)
    assert list(tuned.curves) == ["locator", "triplanar", "closeup"] and tuned.model.stages[2].settings.labels == 3


def test_no_closeup_is_fitted_where_no_labels_meet(brief, tmp_path):
    folder = write_dataset(tmp_path / "jaws", {"mandible": 1}, cases=1)
    run = train(
        folder, tmp_path / "model", start_from=without_closeup(brief.model), stages=("closeup",), inherit=False, **QUICK
    )
    assert len(run.model.stages) == 2


def inherited(folder, work, **options):
    job = Job(
        datasets=[open_dataset(folder)],
        labels=LABELS,
        start=threshold_model(),
        options=TrainingOptions(**options),
        work=work,
        progress=print,
    )
    return with_inherited_labels(job, Runtime())


def test_a_scan_that_the_model_refuses_does_not_teach_its_other_labels_as_background(tmp_path):
    folder = write_dataset(tmp_path / "jaws", {"mandible": 1})
    write(folder / "imagesTr" / "head1_0000.nii", head_scan(jaw=False))
    job = inherited(folder, tmp_path, shares=(3,))
    assert [(list(d.labels), len(d.cases)) for d in job.datasets] == [(list(LABELS), 2), (["mandible"], 1)]
    assert job.options.shares == (2, 1)


def test_labels_that_the_scans_lack_are_drawn_by_the_model_on_their_background_only(tmp_path):
    folder = write_dataset(tmp_path / "jaws", {"mandible": 4}, cases=1)
    own = head_labels(labels={"mandible": 4, "tooth": 0})
    own.array[..., :20] = head_labels(labels={"mandible": 4}).array[..., :20]
    write(folder / "labelsTr" / "head0.nii", own)
    (completed,) = inherited(folder, tmp_path).datasets
    found, teeth = completed.cases[0].load()[1].array, segment(head_scan(), threshold_model()).labels.array == 4
    assert np.array_equal(found == completed.labels["mandible"], own.array > 0)
    assert np.array_equal(found == completed.labels["lower_teeth"], teeth & (own.array == 0))
    assert (teeth & (own.array == 0)).any() and (teeth & (own.array > 0)).any()


@pytest.mark.parametrize("labels", [3, 7])
def test_a_network_with_more_labels_gives_the_old_ones_as_before(labels):
    old, new = (CellUNet(2, 4, guide_channels(count), count, (4, 4)).eval() for count in (2, labels))
    load_arrays(new, to_arrays(old), old_labels=2, labels=labels)
    image, prior = torch.rand(1, 4, 8, 8), np.random.default_rng(0).random((1, labels, 4, 4))
    for axis in range(3):
        before = old(image, torch.from_numpy(guide(prior[:, :2], axis)))
        torch.testing.assert_close(new(image, torch.from_numpy(guide(prior, axis)))[:, :16], before)


def test_the_exported_graph_equals_the_network_at_other_sizes():
    network, rng = CellUNet(2, 4, 8, 2, (4, 4, 4)), np.random.default_rng(0)
    traced, other = (
        [rng.random(shape, np.float32) for shape in ((n, 4, 2 * h, 2 * w), (n, 8, h, w))]
        for n, h, w in ((2, 8, 8), (3, 4, 12))
    )
    found = Runtime().network(to_onnx(network, traced))(image=other[0], guide=other[1])
    np.testing.assert_allclose(found, network(*map(torch.from_numpy, other)).detach(), atol=1e-5)


def test_the_paper_preset_has_the_papers_numbers():
    plan = plan_for("paper")
    settings, schedule = plan.triplanar, plan.triplanar_schedule
    assert [settings.slices_of(plane) for plane in ("axial", "sagittal", "coronal")] == [3, 7, 9]
    assert (schedule.patch, schedule.optimiser, schedule.rate) == ((512, 400, 400), "adam", 1e-5)
    with torch.device("meta"):
        network = PaperUNet(3, 1, settings.widths)
    assert [m.kernel_size for m in network.modules() if isinstance(m, torch.nn.Conv2d)] == [(3, 3)] * 23
    assert sum(isinstance(m, torch.nn.BatchNorm2d) for m in network.modules()) == 22
    (optimiser,) = loop._optimisers(network, schedule)
    assert type(optimiser) is torch.optim.Adam and optimiser.defaults["lr"] == 1e-5


def test_the_papers_skips_come_from_each_levels_first_block():
    network, firsts, merged = PaperUNet(3, 1, (2, 3, 4, 5, 6)).eval(), [], []
    for block in network.first:
        block.register_forward_hook(lambda module, inputs, output: firsts.append(output))
    for block in network.merge:
        block.register_forward_hook(lambda module, inputs, output: merged.append(inputs[0]))
    assert network(torch.rand(1, 3, 32, 32)).shape == (1, 1, 32, 32)
    for first, joined in zip(firsts[:-1], merged[::-1], strict=True):
        assert torch.equal(joined[:, first.shape[1] :], first)


def test_the_paper_preset_trains_three_networks_that_segment(tmp_path):
    small = {name: value for name, value in TINY.items() if name.startswith("locator")} | {
        "triplanar.spacing_mm": 2,
        "triplanar.widths": "2,2,2,2,2",
        "triplanar.context": 8,
        "triplanar_schedule.patch": "32,16,16",
    }
    folder = write_dataset(tmp_path / "heads", {"mandible": 1}, cases=1)
    run = train(folder, tmp_path / "paper", preset="paper", **QUICK | {"steps": 2, "settings": small})
    stage, image = load_model(tmp_path / "paper").stages[1], Image.of(head_scan())
    for plane, slices in {"axial": 3, "sagittal": 7, "coronal": 9}.items():
        graph = onnx.load_from_string(stage.blobs[f"{plane}.onnx"]).graph
        assert sum(node.op_type == "Conv" for node in graph.node) == 23 and len(run.curves[f"triplanar {plane}"]) == 2
        assert graph.input[0].type.tensor_type.shape.dim[1].dim_value == slices
    rough = threshold_locator()(image, None, Runtime())
    found = stage(image, Probabilities(rough.array[:1], rough.grid), Runtime()).array
    # Two steps leave the one logit near its start of -3, whose sigmoid is 12 in 255.
    assert 6 <= np.median(found[found > 0]) <= 21


@pytest.mark.skipif(not torch.distributed.is_available(), reason="this PyTorch cannot train on several processes")
def test_two_processes_under_torchrun_share_their_gradients(dataset, brief, tmp_path):
    script = tmp_path / "fit.py"
    script.write_text(
        "import os, sys, jawseg\n"
        f"run = jawseg.train(sys.argv[1], sys.argv[2], **{QUICK})\n"
        "run.model.save(sys.argv[2] + os.environ['RANK'])\n"
    )
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    with started(
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"),
        *(f"--master-port={free_port()}", script, dataset, tmp_path / "model"),
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    saved, first, second = (load_model(tmp_path / f"model{rank}") for rank in ("", 0, 1))
    assert saved.sha256 == first.sha256 and not same_weights(first, brief.model)
    for name, array in weights(first).items():
        assert "running" in name or np.array_equal(array, weights(second)[name])
    assert not (tmp_path / "model.work").exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--steps=0", "steps above 0"),
        ("--minutes=nan", "minutes above 0"),
        ("--seed=-1", "seed"),
        ("--labels=canal=255", "1 to 254"),
        ("--validation=1", "validation share"),
        ("--shares=1,2", "a share for each"),
        ("--stages=middle", "stages among"),
        ("--stages=triplanar", "needs a locator"),
        ("--stages=locator,closeup", "needs a triplanar"),
        ("--set=closeup_schedule.patch=18", "closeup_schedule.patch"),
        ("--from=nowhere.jawseg", "nowhere.jawseg"),
        ("--set=width=3", "settings among"),
        ("--set=locator.widths=wide", "locator.widths"),
        ("--set=locator.spacing_mm=inf", "locator.spacing_mm"),
        ("--set=locator_schedule.patch=18", "locator_schedule.patch"),
        ("--set=locator_schedule.optimiser=sgd", "optimiser"),
        ("--set=triplanar_schedule.patch=24", "triplanar_schedule.patch"),
        ("--set=triplanar_schedule.patch=26,26,26", "triplanar_schedule.patch"),
        ("--set=triplanar_schedule.patch=24,32,24", "triplanar_schedule.patch"),
        ("--set=triplanar.architecture=big", "architecture"),
        ("--set=triplanar.slices=4", "slices"),
        ("--set=triplanar.slices=5,5,5", "slices"),
        ("--set=triplanar.slices=4,6,4", "slices"),
        ("--set=triplanar.widths=2,2,2,2,2,2", "triplanar_schedule.patch"),
    ],
)
def test_wrong_options_are_refused_before_any_work(dataset, tmp_path, capsys, option, message):
    assert message in refusal(capsys, "train", dataset, "-o", tmp_path / "model", "--steps=1", *SET_TINY, option)
    assert not list(tmp_path.iterdir())


def test_the_papers_preset_cannot_start_from_other_networks(dataset, brief, tmp_path):
    with pytest.raises(JawsegError, match="preset paper has other networks"):
        train(dataset, tmp_path / "model", start_from=brief.model, preset="paper", **QUICK)


def test_a_file_that_is_no_model_is_not_overwritten(dataset, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not a jawseg model" in refusal(capsys, "train", dataset, "-o", tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"
