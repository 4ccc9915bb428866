"""One scan through one model."""

from copy import replace

from jawseg.models import Model
from jawseg.models.runtime import Runtime
from jawseg.pipeline.cleanup import cleaned
from jawseg.pipeline.findings import find
from jawseg.pipeline.first_step import first_step
from jawseg.pipeline.joints import with_joints_apart
from jawseg.pipeline.labelling import label_map
from jawseg.pipeline.segmentation import Segmentation
from jawseg.progress import Steps
from jawseg.scans.scan import Scan
from jawseg.volume import Volume


def segment_scan(scan: Scan, model: Model, runtime: Runtime, steps: Steps | None = None) -> Segmentation:
    """The model's own labels: locate, refine, clean up and label. Raises `NoJawError` if the scan shows no jaw."""
    names, steps = list(model.labels), steps or Steps()
    with steps.step("locating"):
        located = first_step(scan, model, runtime)
    with steps.step("refining"):
        probabilities = located.rough
        for refine in model.stages[1:]:
            probabilities = refine(located.image, probabilities, runtime)
    with steps.step("labelling"):
        probabilities = cleaned(probabilities, model.structures, runtime.pool)
        located.require_jaw(probabilities)
        labels = label_map(probabilities, list(model.labels.values()), located.scan.volume.grid, runtime)
        labels = with_joints_apart(labels, model.structures)
    disagreement = probabilities.disagreement
    segmentation = Segmentation(
        scan=located.scan,
        labels=labels,
        structures=model.structures,
        probabilities={name: probabilities.channel(index) for index, name in enumerate(names)},
        model_name=model.name,
        model_sha256=model.sha256,
        grey_levels=(located.image.scale.air, located.image.scale.soft),
        disagreement=None if disagreement is None else Volume(disagreement, probabilities.grid.affine),
        orientation_findings=located.findings,
    )
    with steps.step("checking"):
        findings = (*located.findings, *find(segmentation))
    return replace(segmentation, findings=findings, timings_s=dict(steps.timings_s))
