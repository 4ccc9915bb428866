"""What a CT or CBCT scanner makes of a patient."""

import numpy as np
from scipy import ndimage

from jawseg.models.grey import AIR
from jawseg.resample import resample
from jawseg.training.simulation.fields import noise_on
from jawseg.training.simulation.streaks import add_streaks
from jawseg.volume import Volume


def scan(patient: Volume, rng: np.random.Generator, *, is_cone_beam: bool, blurred: bool) -> Volume:
    """From normalised values to a scanner's, as int16 on the same upright grid of cubic voxels.

    `blurred` says that the values come from a real scan, and have been through a scanner once.
    """
    voxel_mm = float(patient.spacing_mm[0])
    values = patient.array
    add_streaks(values, voxel_mm, rng)
    if is_cone_beam:
        values = _scatter(patient.with_array(values), rng)
    blur_mm = 0.0 if blurred else rng.uniform(0.2, 0.55)
    grain = rng.standard_normal(values.shape, np.float32) * np.float32(0.5 / max(voxel_mm, 0.5))
    grain *= np.exp(
        rng.uniform(np.log(0.02), np.log(0.16)) if is_cone_beam else rng.uniform(np.log(0.01), np.log(0.09))
    )
    grain_mm = rng.uniform(0.15, 0.4)
    values = _blur(values, np.sqrt(max(blur_mm**2 - grain_mm**2, 0)) / voxel_mm)
    if blurred and rng.random() < 0.6:
        values += (values - _blur(values, 0.8 / voxel_mm)) * np.float32(rng.uniform(0.5, 2))
    values = _blur(values + grain, grain_mm / voxel_mm)
    if rng.random() < 0.2:  # A bone kernel, which overshoots at edges.
        values += (values - ndimage.gaussian_filter(values, 0.8 / voxel_mm, axes=(1, 2))) * np.float32(
            rng.uniform(0, 1)
        )
    if not is_cone_beam and rng.random() < 0.75:
        values = _thick_slices(patient.with_array(values), rng)
    values = np.clip(values, AIR - rng.choice([0, 0.024, 0.3]), rng.uniform(2.5, 9) if is_cone_beam else 3.07)
    gain, offset = (rng.uniform(300, 1500), rng.uniform(-200, 1500)) if is_cone_beam else (1000, 0)
    return patient.with_array(np.rint(values * gain + offset).astype(np.int16))


def cut_to_cylinder(image: Volume, labels: Volume, rng: np.random.Generator) -> None:
    """Pad both outside the round field of view that touches the volume's sides."""
    y, x = np.ix_(*(np.linspace(-1, 1, n) for n in image.array.shape[1:]))
    outside = np.hypot(y, x) > rng.uniform(1, 1.15)
    image.array[:, outside], labels.array[:, outside] = image.array.min(), 0


def _blur(values: np.ndarray, sigma_voxels: float) -> np.ndarray:
    return ndimage.gaussian_filter(values, sigma_voxels, truncate=2.5) if sigma_voxels > 0.3 else values


def _scatter(patient: Volume, rng: np.random.Generator) -> np.ndarray:
    """A cone beam's haze, cupping, shading, and contrast that fades from the middle of the field."""
    grid, values = patient.grid, patient.array
    small = resample(patient, grid.coarsened(np.maximum(3 / grid.spacing_mm, 1)))
    around = np.minimum(small.array, 1.5)
    haze, bulk = (ndimage.gaussian_filter(around, mm / 3, mode="nearest") for mm in (rng.uniform(3, 10), 22))
    share = rng.uniform(0, 0.3)
    contrast = np.exp(rng.normal(0, 0.13) + rng.uniform(0.03, 0.18) * noise_on(small.grid, 80, rng))
    contrast *= np.exp(-rng.uniform(0, 0.9) * (bulk + 0.3).clip(-0.3, 0.6))
    level = haze * share - (bulk - bulk.mean()) * rng.uniform(0, 0.3) * (haze + 1).clip(0, 1)
    level += noise_on(small.grid, 45, rng) * rng.uniform(0, 0.06) * (haze + 1).clip(0, 1)
    level, contrast = (resample(small.with_array(array), grid).array for array in (level, contrast - 1))
    return (values + np.maximum(values, 0) * contrast) * np.float32(1 - share) + level


def _thick_slices(patient: Volume, rng: np.random.Generator) -> np.ndarray:
    """Average into a CT's larger voxels, and interpolate back as segmenting does."""
    pixel_mm, slice_mm = rng.uniform(0.4, 1.3), rng.choice([0.7, 1, 1.25, 2, 2.5, 3, 3, rng.uniform(3, 5)])
    coarse = patient.grid.coarsened(np.maximum(np.array([slice_mm, pixel_mm, pixel_mm]) / patient.spacing_mm, 1))
    sigma = np.array([slice_mm * rng.uniform(0, 0.25), *[pixel_mm * rng.uniform(0.2, 0.7)] * 2]) / patient.spacing_mm
    soft = patient.with_array(ndimage.gaussian_filter(patient.array, sigma, truncate=2.5))
    return resample(resample(soft, coarse), patient.grid).array
