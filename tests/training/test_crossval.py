import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import dask_cluster, wait_for
from toy_jaws import QUICK, write_dataset

import jawseg
from jawseg.cli import main
from jawseg.evaluation import Evaluation

SETTINGS = QUICK | {"prior": "none", "forests": 1}
OPTIONS = {"method": "forest", "settings": SETTINGS, "threads": 1}
ARGUMENTS = ["--method=forest", "--threads=1", *(f"--set={name}={value}" for name, value in SETTINGS.items())]


class CopyingExecutor(ThreadPoolExecutor):
    """Like a cluster, it takes only what can be sent to another process."""

    def submit(self, work, *arguments):
        return super().submit(*pickle.loads(pickle.dumps((work, *arguments))))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("toys"), range(4), patients={"p0": "a", "p3": "a"})


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("crossval")
    return output, jawseg.cross_validate(dataset, output, folds="loo", **OPTIONS)


def test_each_patient_is_scored_once_by_a_model_without_them(finished):
    output, run = finished
    held_out = json.loads((output / "crossval.json").read_text())["held_out"]
    assert sorted(held_out.values()) == [["p0", "p3"], ["p1"], ["p2"]]
    for fold in run.folds:
        assert jawseg.load_model(fold.model_path).about["training"][0]["cases"] == [4 - len(fold.held_out.cases)]
    saved = Evaluation.read_json(output / "scores.json")
    assert list(saved.scores) == ["p0", "p1", "p2", "p3"]
    assert saved.summary("mandible").mean["dice"] == run.evaluation.summary("mandible").mean["dice"] > 0.7


def test_a_cluster_gives_the_same_scores_though_a_worker_is_killed(dataset, finished, tmp_path):
    pytest.importorskip("distributed")
    command = ["crossval", str(dataset), "-o", str(tmp_path), "--folds=loo", *ARGUMENTS]
    with ThreadPoolExecutor(1) as background, dask_cluster() as (address, _, workers):
        running = background.submit(main, [*command, f"--scheduler={address}"])
        wait_for(lambda: len(list(tmp_path.glob("fold-*/*.work"))) == 2 or running.done())
        workers[0].kill()
        assert running.result(timeout=180) == 0
    assert (tmp_path / "scores.json").read_bytes() == (finished[0] / "scores.json").read_bytes()


def test_an_executor_gives_the_same_scores(dataset, finished, tmp_path):
    with CopyingExecutor(2) as executor:
        run = jawseg.cross_validate(dataset, tmp_path, folds="loo", only=[2, 3], executor=executor, **OPTIONS)
    assert [fold.number for fold in run.folds] == [2, 3]
    assert run.evaluation.scores == {case: finished[1].evaluation.scores[case] for case in run.evaluation.scores}
    assert not (tmp_path / "fold-1").exists()


def test_fewer_patients_are_trained_on_but_the_same_are_scored(tmp_path):
    dataset = jawseg.open_dataset(write_dataset(tmp_path / "set", range(4)))
    (fold,) = jawseg.cross_validate(dataset, tmp_path / "out", folds=4, only=[1], patients=2, **OPTIONS).folds
    assert jawseg.load_model(fold.model_path).about["training"][0]["cases"] == [2]
    assert [case.name for case in fold.held_out.cases] == [case.name for case in dataset.folds(4)[0][1].cases]


def test_finished_folds_are_not_run_again(dataset, finished):
    output, first = finished
    tasks = []
    again = jawseg.cross_validate(dataset, output, folds="loo", progress=lambda *call: tasks.append(call), **OPTIONS)
    assert {task for task, _, _ in tasks} == {"Checking the scans"}
    assert again.evaluation == first.evaluation


@pytest.mark.parametrize("change", [{"seed": 1}, {"settings": SETTINGS | {"trees": 3}}, {"folds": 2}])
def test_another_run_s_results_are_neither_reused_nor_overwritten(dataset, finished, change):
    with pytest.raises(jawseg.JawsegError, match="results of other data, folds or options"):
        jawseg.cross_validate(dataset, finished[0], **{"folds": "loo"} | OPTIONS | change)


def test_the_command_tests_one_run_against_another(dataset, finished, tmp_path, capsys):
    command = ["crossval", str(dataset), "-o", str(tmp_path), "--folds=3", *ARGUMENTS]
    assert main([*command, "--set=patch=8"]) == 1
    assert main([*command, "--set=depth=2", "--only=1", f"--against={finished[0]}"]) == 0
    assert "Wilcoxon" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("argument", "message"),
    [("--folds=1", "2 or more folds"), ("--folds=9", "at least 9 patients"), ("--only=4", "folds from 1 to 3")],
)
def test_impossible_folds_are_refused(dataset, tmp_path, capsys, argument, message):
    assert main(["crossval", str(dataset), "-o", str(tmp_path), "--folds=3", argument, *ARGUMENTS]) == 1
    assert message in capsys.readouterr().err
