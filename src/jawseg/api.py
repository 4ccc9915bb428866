"""Segmenting, as one call."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.models import Model, load_model
from jawseg.models.runtime import Runtime
from jawseg.outputs import Result, check_request
from jawseg.outputs.formats import DEFAULT_OUTPUTS, parse_outputs
from jawseg.pipeline.run import segment_scan, timed
from jawseg.scans import Scan, read_scan
from jawseg.threads import Pool


def segment(
    scan: Any,
    model: str | os.PathLike[str] | Model = "unet",
    *,
    series: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Result:
    """Find the jaws and teeth in a head CT or dental CBCT.

    `scan` is a path, a SimpleITK or nibabel image, a `Volume`, or what `read_scan` returned. `model` is a shipped
    model's name, a model file, or what `load_model` returned. Nothing is written until `Result.save` is called.

    Raises `JawsegError` if the scan cannot be read rightly, and its subclass `NoJawError` if it shows no jaw.
    """
    runtime, loaded, read, timings_s = _start(scan, model, series, device, threads)
    return Result(segment_scan(read, loaded, runtime, timings_s), threads=threads)


def segment_to_folder(
    scan: Any,
    folder: str | os.PathLike[str],
    model: str | os.PathLike[str] | Model = "unet",
    *,
    outputs: str | Iterable[str] = DEFAULT_OUTPUTS,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    replace: bool = False,
    series: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Result:
    """`segment`, then `Result.save`, except that whatever saving would refuse is refused before the work is done."""
    outputs = parse_outputs(outputs)
    check_tolerance(tolerance_mm)
    runtime, loaded, read, timings_s = _start(scan, model, series, device, threads)
    check_request(read, folder, outputs, label_values=loaded.labels, replace=replace)
    result = Result(segment_scan(read, loaded, runtime, timings_s), threads=threads)
    result.save(folder, outputs, tolerance_mm=tolerance_mm, replace=replace)
    return result


def _start(
    scan: Any, model: str | os.PathLike[str] | Model, series: int | None, device: str, threads: int | None
) -> tuple[Runtime, Model, Scan, dict[str, float]]:
    runtime, timings_s = Runtime(device, Pool(threads)), dict[str, float]()
    with timed(timings_s, "reading"), ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load_model, model)
        read = read_scan(scan, series=series, threads=threads)
        return runtime, loading.result(), read, timings_s
