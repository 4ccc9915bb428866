"""What a CT or CBCT scanner makes of a patient."""

import numpy as np
from scipy import ndimage

from jawseg.models.grey import AIR
from jawseg.resample import resample
from jawseg.training.field_edges import distance_inside_mm, with_shaded_edge
from jawseg.training.simulation.fields import mix, noise_on
from jawseg.training.simulation.streaks import with_streaks
from jawseg.volume import Grid, Volume


def scan(patient: Volume, inside: np.ndarray, rng: np.random.Generator, *, is_cone_beam: bool, blurred: bool) -> Volume:
    """From normalised values to a scanner's, as int16 on the same upright grid of cubic voxels.

    `inside` is what `field_of_view` gives. `blurred` says that the values come from a real scan, and have been through
    a scanner once.
    """
    voxel_mm, values = float(patient.spacing_mm[0]), patient.array
    if rng.random() < 0.85:  # The others have their streaks removed by the scanner.
        values = with_streaks(values, voxel_mm, rng)
    if is_cone_beam:
        values = _scatter(patient.with_array(values), rng)
        if rng.random() < 0.4:
            values = with_shaded_edge(values, inside, rng)
    if rng.random() < (0.15 if is_cone_beam else 0.04):
        values = _moved(values, voxel_mm, rng)
    values = _blurred_and_noisy(values, voxel_mm, rng, is_cone_beam=is_cone_beam, blurred=blurred)
    if not is_cone_beam and rng.random() < 0.75:
        values = _thick_slices(patient.with_array(values), rng)
    values = np.clip(values, AIR - rng.choice([0, 0.024, 0.3]), rng.uniform(2.2, 9) if is_cone_beam else 3.07)
    values[inside < 0] = values.min()
    gain, offset = (rng.uniform(300, 1500), rng.uniform(-200, 1500)) if is_cone_beam else (1000, 0)
    return patient.with_array(np.rint(values * gain + offset).astype(np.int16))


def field_of_view(grid: Grid, rng: np.random.Generator, *, is_cone_beam: bool) -> np.ndarray:
    """How far each voxel lies inside the field: the whole cube, or a cylinder in it whose ends may be cones."""
    half_mm = grid.shape[0] * grid.spacing_mm[0] / 2
    is_round = rng.random() < (0.4 if is_cone_beam else 0.1)
    return distance_inside_mm(
        grid,
        grid.corners_mm.mean(0),
        radius_mm=half_mm * (rng.uniform(1, 1.15) if is_round else 9),
        half_height_mm=half_mm,
        slope=float(rng.choice([0, rng.uniform(0.05, 0.25)])) if is_round and is_cone_beam else 0,
    )


def _blur(values: np.ndarray, sigma_voxels: float) -> np.ndarray:
    return ndimage.gaussian_filter(values, sigma_voxels, truncate=2.5) if sigma_voxels > 0.3 else values


def _blurred_and_noisy(
    values: np.ndarray, voxel_mm: float, rng: np.random.Generator, *, is_cone_beam: bool, blurred: bool
) -> np.ndarray:
    blur_mm, grain_mm = 0.0 if blurred else rng.uniform(0.15, 0.55), rng.uniform(0.1, 0.4)
    least, most = (0.02, 0.2) if is_cone_beam else (0.01, 0.1)
    strength = np.exp(rng.uniform(np.log(least), np.log(most))) * 0.5 / max(voxel_mm, 0.4)
    values = _blur(values, np.sqrt(max(blur_mm**2 - grain_mm**2, 0)) / voxel_mm)
    if blurred and rng.random() < 0.6:
        values = values + (values - _blur(values, 0.8 / voxel_mm)) * np.float32(rng.uniform(0.5, 2))
    values = _blur(values + rng.standard_normal(values.shape, np.float32) * np.float32(strength), grain_mm / voxel_mm)
    if rng.random() < 0.25:  # A bone kernel, which overshoots at edges.
        edges = values - ndimage.gaussian_filter(values, 0.8 / voxel_mm, axes=(1, 2), truncate=2.5)
        values += edges * np.float32(rng.uniform(0, 1.2))
    return values


def _moved(values: np.ndarray, voxel_mm: float, rng: np.random.Generator) -> np.ndarray:
    """The patient moved during the scan, so each edge has a ghost."""
    steps = np.rint(rng.normal(0, 0.8, 3) / voxel_mm).astype(int)
    ghost = values
    for axis, count in enumerate(steps):
        ghost = ghost.take(np.arange(values.shape[axis]) + count, axis, mode="clip")
    return mix(values, ghost, rng.uniform(0.15, 0.45))


def _scatter(patient: Volume, rng: np.random.Generator) -> np.ndarray:
    """A cone beam's haze, cupping, shading, and contrast that fades from the middle of the field."""
    grid, values = patient.grid, patient.array
    small = resample(patient, grid.coarsened(np.maximum(3 / grid.spacing_mm, 1)))
    around = np.minimum(small.array, 1.5)
    haze, bulk = (ndimage.gaussian_filter(around, mm / 3, mode="nearest") for mm in (rng.uniform(3, 10), 22))
    share = rng.uniform(0, 0.3)
    contrast = np.exp(rng.normal(0.08, 0.2) + rng.uniform(0.03, 0.18) * noise_on(small.grid, 80, rng))
    contrast *= np.exp(-rng.uniform(0, 0.9) * (bulk + 0.3).clip(-0.3, 0.6))
    level = haze * share - (bulk - bulk.mean()) * rng.uniform(0, 0.3) * (haze + 1).clip(0, 1)
    level += noise_on(small.grid, rng.uniform(20, 60), rng) * rng.uniform(0, 0.1) * (haze + 1).clip(0, 1)
    level, contrast = (resample(small.with_array(array), grid).array for array in (level, contrast - 1))
    return (values + np.maximum(values, 0) * contrast) * np.float32(1 - share) + level


def _thick_slices(patient: Volume, rng: np.random.Generator) -> np.ndarray:
    """Average into a CT's larger voxels, and interpolate back as segmenting does."""
    pixel_mm, slice_mm = rng.uniform(0.4, 1.3), rng.choice([0.7, 1, 1.25, 2, 2.5, 3, 3, rng.uniform(3, 5)])
    coarse = patient.grid.coarsened(np.maximum(np.array([slice_mm, pixel_mm, pixel_mm]) / patient.spacing_mm, 1))
    sigma = np.array([slice_mm * rng.uniform(0, 0.25), *[pixel_mm * rng.uniform(0.2, 0.7)] * 2]) / patient.spacing_mm
    soft = patient.with_array(ndimage.gaussian_filter(patient.array, sigma, truncate=2.5))
    return resample(resample(soft, coarse), patient.grid).array
