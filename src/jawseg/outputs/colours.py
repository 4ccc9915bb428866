"""The colour of each label, the same in every output."""

import colorsys
import zlib

from jawseg.labels import canonical_name

#: sRGB, 0 to 255.
STANDARD_COLOURS = {
    "maxilla": (227, 200, 148),
    "mandible": (106, 168, 222),
    "upper_teeth": (240, 134, 110),
    "lower_teeth": (126, 208, 150),
}


def label_colour(name: str) -> tuple[int, int, int]:
    """sRGB, 0 to 255. A label of the user's own gets a hue that depends on its name alone."""
    key = canonical_name(name)
    if key in STANDARD_COLOURS:
        return STANDARD_COLOURS[key]
    hue = zlib.crc32(key.encode()) * 0.618033988749895 % 1
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 0.9))
    return red, green, blue


def label_hex(name: str) -> str:
    """The colour as "#RRGGBB"."""
    return "#" + bytes(label_colour(name)).hex().upper()
