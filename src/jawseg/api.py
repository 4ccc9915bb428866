"""Segmenting, as one call."""

import copy
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.models import Model, load_model
from jawseg.models.runtime import Runtime
from jawseg.outputs import Result, check_request
from jawseg.outputs.formats import DEFAULT_OUTPUTS, parse_outputs
from jawseg.pipeline.deriving import derived_structures, with_teeth_and_canals
from jawseg.pipeline.run import segment_scan
from jawseg.progress import Progress, Steps
from jawseg.scans import Scan, read_scan
from jawseg.threads import Pool

#: Each step's usual part of the time.
_WEIGHTS = {"reading": 2, "locating": 1, "refining": 12, "labelling": 2, "checking": 1, "deriving": 3}


def segment(
    scan: Any,
    model: str | os.PathLike[str] | Model = "unet",
    *,
    series: int | None = None,
    axes: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Find the jaws, teeth and canals in a head CT or dental CBCT. Nothing is written until `Result.save` is called.

    Args:
        scan: A path, a SimpleITK or nibabel image, a `Volume`, or what `read_scan` returned.
        model: A shipped model's name, a model file, or what `load_model` returned.
        series: The DICOM series, as `jawseg info` lists them. By default the best suited.
        axes: The true axes of a scan whose header is wrong or states none, such as "LPS". See `read_scan`.
        device: "cpu", "cuda", or "auto" for a GPU if one works.
        threads: The most cores to use, also for the result's surfaces. By default all.
        progress: Called often, in this thread, with a task, the share done and the step's name. It may raise
            `Cancelled`.

    Raises:
        JawsegError: The scan cannot be read rightly or, as `NoJawError`, shows no jaw.

    Example:
        `jawseg.segment("scan/").save("out")`
    """
    steps = Steps(progress, "Segmenting", _WEIGHTS)
    runtime = Runtime(device, Pool(threads, steps.watch))
    loaded, read = _start(scan, model, series, axes, runtime.pool, steps)
    return _finish(read, loaded, runtime, steps)


def segment_to_folder(
    scan: Any,
    folder: str | os.PathLike[str],
    model: str | os.PathLike[str] | Model = "unet",
    *,
    outputs: str | Iterable[str] = DEFAULT_OUTPUTS,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    replace: bool = False,
    set_aside: bool = False,
    series: int | None = None,
    axes: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """`segment`, then `Result.save`, except that whatever saving would refuse is refused before the work is done."""
    outputs = parse_outputs(outputs)
    check_tolerance(tolerance_mm)
    steps = Steps(progress, "Segmenting", _WEIGHTS)
    runtime = Runtime(device, Pool(threads, steps.watch))
    loaded, read = _start(scan, model, series, axes, runtime.pool, steps)
    check_request(
        read,
        folder,
        outputs,
        label_values=derived_structures(loaded.structures).labels,
        replace=replace,
        set_aside=set_aside,
    )
    result = _finish(read, loaded, runtime, steps)
    result.save(folder, outputs, tolerance_mm=tolerance_mm, replace=replace, set_aside=set_aside)
    return result


def _start(
    scan: Any, model: str | os.PathLike[str] | Model, series: int | None, axes: str | None, pool: Pool, steps: Steps
) -> tuple[Model, Scan]:
    """The scan is read in this thread, so that a signal reaches the code that removes what was unpacked."""
    with steps.step("reading"), ThreadPoolExecutor(1) as beside:
        loading = beside.submit(load_model, model)
        if pool.size == 1:
            loading.result()
        read = read_scan(scan, series=series, axes=axes, threads=pool.threads)
        return loading.result(), read


def _finish(scan: Scan, model: Model, runtime: Runtime, steps: Steps) -> Result:
    segmentation = segment_scan(scan, model, runtime, steps)
    with steps.step("deriving"):
        segmentation = with_teeth_and_canals(segmentation, runtime.pool)
    steps.finish()
    return Result(copy.replace(segmentation, timings_s=steps.timings_s), threads=runtime.pool.threads)
