"""One scan through one model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from jawseg.anatomy import structures_of
from jawseg.models import Model
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.pipeline.cleanup import clean
from jawseg.pipeline.findings import find
from jawseg.pipeline.labelling import label_map
from jawseg.pipeline.locating import locate, require_jaw
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan
from jawseg.volume import Volume


@contextmanager
def timed(timings_s: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    timings_s[name] = round(timings_s.get(name, 0) + time.perf_counter() - started, 3)


def segment_scan(scan: Scan, model: Model, runtime: Runtime, timings_s: dict[str, float] | None = None) -> Segmentation:
    """Locate, refine, clean up and label. Raises `NoJawError` if the scan shows no jaw."""
    names, timings_s = list(model.labels), dict(timings_s or {})
    locator, *refiners = model.stages
    with timed(timings_s, "locating"):
        image = Image.of(scan.volume)
        probabilities = locate(locator, image, names, runtime)
    with timed(timings_s, "refining"):
        for refine in refiners:
            probabilities = refine(image, probabilities, runtime)
    with timed(timings_s, "labelling"):
        clean(probabilities, names, runtime)
        require_jaw(probabilities, names)
        labels = label_map(probabilities, list(model.labels.values()), scan.volume.grid, runtime)
    disagreement = probabilities.disagreement
    segmentation = Segmentation(
        scan=scan,
        labels=labels,
        structures=structures_of(model.labels),
        probabilities={name: probabilities.channel(index) for index, name in enumerate(names)},
        model_name=model.name,
        model_sha256=model.sha256,
        grey_levels=(image.scale.air, image.scale.soft),
        disagreement=None if disagreement is None else Volume(disagreement, probabilities.grid.affine),
    )
    with timed(timings_s, "checking"):
        findings = find(segmentation)
    return replace(segmentation, findings=findings, timings_s=timings_s)
