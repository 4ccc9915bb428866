"""From voxels that a person drew to a probability, as a model would give one."""

import numpy as np
from scipy import ndimage

from jawseg.models.stage import CERTAIN
from jawseg.volume import Volume, bounding_box

#: Slices are thick if they are this many pixels apart.
_THICK_PIXELS = 1.5


def mask_as_probability(mask: Volume) -> Volume:
    """A field whose isosurface encloses a mask's voxels, and slopes from one thick slice's outline to the next.

    This is shape-based interpolation (Raya and Udupa, 1990): each slice holds the distance to its own outline.
    """
    mask = mask.crop(bounding_box(mask.array, margin=1) or np.s_[:1, :1, :1])
    field = mask.array * np.uint8(CERTAIN)
    axis = int(mask.spacing_mm.argmax())
    step_mm, pixel_mm = mask.spacing_mm[axis], np.delete(mask.spacing_mm, axis)
    if step_mm >= _THICK_PIXELS * pixel_mm.max():
        for plane in np.moveaxis(field, axis, 0):
            if plane.any() and not plane.all():
                inside, outside = (ndimage.distance_transform_edt(side, pixel_mm) for side in (plane, ~plane))
                distance_mm = np.where(plane, inside - pixel_mm.min() / 2, pixel_mm.min() / 2 - outside)
                plane[:] = np.round(CERTAIN / 2 * (1 + np.clip(distance_mm / (2 * step_mm), -1, 1)))
    return mask.with_array(field)
