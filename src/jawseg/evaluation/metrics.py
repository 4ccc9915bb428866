"""How well two masks agree."""

import math
from dataclasses import dataclass

import numpy as np

from jawseg.errors import JawsegError
from jawseg.evaluation.centre_lines import centre_line_distances_mm
from jawseg.evaluation.distances import Distances, surface_distances
from jawseg.volume import Grid, bounding_box

METRICS = ("dice", "mean_surface_distance_mm", "hausdorff_mm", "hausdorff95_mm", "surface_dice")
#: For the mandibular canal alone.
CANAL_METRICS = ("centre_line_mm", "centre_line_max_mm")
DEFAULT_TOLERANCE_MM = 1.0

#: Files store voxel sizes in single precision: a distance this little above the tolerance is at it.
_ROUNDING_MM = 1e-5


@dataclass(frozen=True)
class Scores:
    """Two empty masks agree perfectly. If one is empty, both Dice scores are 0 and the distances infinite."""

    dice: float
    #: The mean of the two directed means (equation 2 of the sequential forests' paper).
    mean_surface_distance_mm: float
    hausdorff_mm: float
    #: The larger of the two directed 95th percentiles.
    hausdorff95_mm: float
    #: The share of both surfaces' area that lies within the tolerance of the other surface.
    surface_dice: float
    predicted_ml: float
    reference_ml: float
    #: Dice of each slice along the first axis in which either mask has a voxel.
    slice_dice: tuple[float, ...]
    #: For a canal, the mean of the two directed mean distances between the centre lines, and the largest distance.
    centre_line_mm: float | None = None
    centre_line_max_mm: float | None = None

    @property
    def both_empty(self) -> bool:
        return not self.predicted_ml and not self.reference_ml


def score_masks(
    predicted: np.ndarray,
    reference: np.ndarray,
    grid: Grid,
    *,
    region: np.ndarray | None = None,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    centre_lines: bool = False,
) -> Scores:
    """Score two masks on one grid, as tubes too with `centre_lines`. Nothing outside `region` has any effect."""
    if not 0 <= tolerance_mm < math.inf:
        raise JawsegError(f"Expected a tolerance of 0 mm or more, got {tolerance_mm}.", code="bad_option")
    if shapes := {mask.shape for mask in (predicted, reference, region) if mask is not None} - {grid.shape}:
        raise JawsegError(f"Expected masks of shape {grid.shape}, got {shapes.pop()}.")
    predicted, reference = np.asarray(predicted, bool), np.asarray(reference, bool)
    box = bounding_box(predicted | reference, margin=1) or (slice(1),) * 3
    predicted, reference = predicted[box], reference[box]
    if region is not None:
        region = np.asarray(region[box], bool)
        predicted, reference = predicted & region, reference & region
    found, wanted, shared = (_slice_counts(mask) for mask in (predicted, reference, predicted & reference))
    sizes = found + wanted
    mean_mm, largest_mm = (
        centre_line_distances_mm(predicted, reference, grid.crop(box)) if centre_lines else (None, None)
    )
    return Scores(
        float(2 * shared.sum() / sizes.sum()) if sizes.any() else 1.0,
        *_surface_scores(
            surface_distances(predicted, reference, grid, region), tolerance_mm, found.any() == wanted.any()
        ),
        predicted_ml=float(found.sum() * grid.voxel_ml),
        reference_ml=float(wanted.sum() * grid.voxel_ml),
        slice_dice=tuple((2 * shared[sizes > 0] / sizes[sizes > 0]).tolist()),
        centre_line_mm=mean_mm,
        centre_line_max_mm=largest_mm,
    )


def _slice_counts(mask: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(plane) for plane in mask])


def _surface_scores(ways: tuple[Distances, ...], tolerance_mm: float, alike: bool) -> tuple[float, float, float, float]:
    sizes = [way.areas_mm2.size for way in ways]
    if not all(sizes):
        return (0.0, 0.0, 0.0, 1.0) if alike and not any(sizes) else (math.inf, math.inf, math.inf, 0.0)
    near_mm2 = sum(way.areas_mm2[way.distances_mm <= tolerance_mm + _ROUNDING_MM].sum() for way in ways)
    return (
        float(np.mean([np.average(way.distances_mm, weights=way.areas_mm2) for way in ways])),
        float(max(way.distances_mm.max() for way in ways)),
        float(max(np.percentile(way.distances_mm, 95, weights=way.areas_mm2, method="inverted_cdf") for way in ways)),
        float(near_mm2 / sum(way.areas_mm2.sum() for way in ways)),
    )
