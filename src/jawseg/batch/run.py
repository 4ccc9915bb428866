"""Segmenting a folder or list of scans, as one call."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from jawseg.batch.case_list import read_case_list
from jawseg.batch.cases import LEDGER_FILE, BatchCase, cases_in
from jawseg.batch.execution import on_cluster, on_this_machine, run_tasks, share_cores
from jawseg.batch.index import write_index
from jawseg.batch.ledger import Ledger
from jawseg.batch.results import BatchResult, CaseResult
from jawseg.errors import JawsegError
from jawseg.files import sole_use
from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.models import Model, load_model
from jawseg.models.model import SHIPPED
from jawseg.models.runtime import Runtime
from jawseg.outputs.formats import DEFAULT_OUTPUTS, parse_outputs
from jawseg.pipeline.deriving import derived_structures
from jawseg.progress import Progress
from jawseg.scans import is_volume_file
from jawseg.scans.axes import checked_axes
from jawseg.threads import Pool

TABLE_FILE, INDEX_FILE = "summary.csv", "index.html"
_LOCK_FILE, _MODEL_FOLDER = ".batch-lock", ".batch-model"


def segment_batch(
    scans: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    model: str | os.PathLike[str] | Model = "unet",
    *,
    outputs: str | Iterable[str] = DEFAULT_OUTPUTS,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    axes: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Segment each case of `scans`, a folder or a CSV list, into its own subfolder of `folder`.

    Cases that an earlier call finished, and whose scan and settings are unchanged, are not run again. A case that
    fails raises nothing: see `BatchResult.failed`. `folder` also gets summary.csv and index.html.

    Args:
        scans: A folder of scans or of patient folders, or a list of them.
        folder: Where to write.
        model: A shipped model's name, a model file, or what `load_model` returned.
        outputs: What each case's folder gets, as in `Result.save`.
        tolerance_mm: How far decimation may move a surface.
        axes: The true axes of every scan, as in `read_scan`.
        device: "cpu", "cuda", or "auto" for a GPU if one works.
        threads: For each case.
        jobs: How many cases run at a time. By default as many as the cores and the memory allow.
        scheduler: The address of a Dask scheduler. A case then runs on each of its workers' threads.
        progress: Called as each case ends, with a task, the share done and a short status. It may raise `Cancelled`.
    """
    outputs, out = parse_outputs(outputs), Path(folder).resolve()
    check_tolerance(tolerance_mm)
    Runtime(device, Pool(threads))  # Refuses here what would fail every case.
    if jobs is not None and (jobs < 1 or scheduler):
        message = "On a cluster, each worker's threads set the jobs." if scheduler else "Expected jobs above 0."
        raise JawsegError(message, code="bad_option")
    cases, ignored = _find_cases(Path(scans), out)
    loaded = load_model(model)
    settings = {"model_sha256": loaded.sha256, "tolerance_mm": tolerance_mm}
    if axes is not None:
        settings["axes"] = checked_axes(axes)
    request = settings | {"jawseg": version("jawseg")}
    labels = tuple(derived_structures(loaded.structures).labels)
    with _sole_use(out):
        ledger, results, tasks = Ledger(out), {}, {}
        for case, name in ledger.assign(cases, [TABLE_FILE, INDEX_FILE]).items():
            if ledger.ask(name, case, request, outputs):
                results[name] = CaseResult(case.path, out / name)
                place = {"scan": str(case.path), "series": case.series, "folder": str(out / name)}
                tasks[name] = place | {"replace": ledger.entries[name].may_replace}
            else:
                results[name] = CaseResult.saved(case.path, out / name, reused=True)

        def record() -> BatchResult:
            ledger.save()
            batch = BatchResult(out, tuple(results.values()), labels, tuple(ignored))
            batch.write_table(out / TABLE_FILE)
            write_index(batch, out / INDEX_FILE)
            return batch

        if not tasks:
            return record()
        jobs, threads = (0, threads) if scheduler else share_cores(len(tasks), jobs, threads)
        shared = settings | {
            "model": _for_workers(model, out),
            "outputs": outputs,
            "device": device,
            "threads": threads,
        }
        with on_cluster(scheduler) if scheduler else on_this_machine(jobs) as submit:
            record()
            try:
                for name, failure in run_tasks({n: task | shared for n, task in tasks.items()}, submit, progress):
                    results[name] = results[name].ended(failure.message if failure else None)
                    if not results[name].error:
                        ledger.finished(name)
            finally:
                batch = record()
        return batch


def _find_cases(source: Path, out: Path) -> tuple[list[BatchCase], list[Path]]:
    path = source.parent.resolve() / source.name
    if not path.exists():
        raise JawsegError(f"{source} does not exist.", code="not_found")
    if is_volume_file(path):
        raise JawsegError(f"Expected a folder or a list of scans, got the one scan {source}.", code="one_scan")
    if path.resolve() == out:
        raise JawsegError(
            f"Expected a folder for the results other than {source} itself. One inside it will do.", code="bad_folder"
        )
    cases, ignored = cases_in(path.resolve(), out) if path.is_dir() else (read_case_list(path), [])
    if not cases:
        raise JawsegError(
            f"{source} holds no scans: expected volume files, zips or patient folders, or their paths.",
            code="not_a_scan",
        )
    for scan in (case.path.resolve() for case in cases):
        if out.is_relative_to(scan) or (scan.parent == out and scan.is_dir()):
            raise JawsegError(f"Results could end up inside the scan {scan}. Choose another folder.", code="bad_folder")
    return cases, ignored


@contextmanager
def _sole_use(out: Path) -> Iterator[None]:
    if out.is_file():
        raise JawsegError(f"Expected a folder to write to, but {out} is a file.", code="bad_folder")
    for path in (out / TABLE_FILE, out / INDEX_FILE):
        if path.exists() and not (out / LEDGER_FILE).exists():
            raise JawsegError(
                f"{path} was not written by jawseg, so it is left alone. Choose another folder.", code="foreign_file"
            )
    busy = JawsegError(f"Another batch is writing to {out}. Wait for it, or choose another folder.", code="busy")
    with sole_use(out / _LOCK_FILE, busy):
        try:
            yield
        finally:
            shutil.rmtree(out / _MODEL_FOLDER, ignore_errors=True)


def _for_workers(model: str | os.PathLike[str] | Model, out: Path) -> str:
    """What `load_model` takes in another process, perhaps on another machine."""
    if isinstance(model, Model):
        path = out / _MODEL_FOLDER / f"{model.name}.jawseg"
        model.save(path)
        return str(path)
    is_shipped = any(model == path.stem for path in SHIPPED.glob("*.jawseg"))
    return str(model if is_shipped else Path(model).absolute())
