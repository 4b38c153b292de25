"""The one rule that turns a box in a picture into the square view that a network sees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]


class Box(NamedTuple):
    """Fractions of the upright picture."""

    left: float
    top: float
    width: float
    height: float


WHOLE_PICTURE = Box(0.0, 0.0, 1.0, 1.0)
KEPT_SHARE = 0.9  # of each side: the rim holds a trap's information strip more often than it holds the bird


def view_region(box: Box, size: tuple[int, int]) -> tuple[float, float, float, float]:
    """The pixels that a view shows, as left, top, right, bottom: the box's middle, cut halfway to square."""
    width, height = box.width * size[0], box.height * size[1]
    centre_x, centre_y = box.left * size[0] + width / 2, box.top * size[1] + height / 2
    short = min(width, height)
    reach_x, reach_y = ((side * short) ** 0.5 * KEPT_SHARE / 2 for side in (width, height))
    return centre_x - reach_x, centre_y - reach_y, centre_x + reach_x, centre_y + reach_y


def crop_view(image: Image.Image, box: Box, side: int) -> Pixels:
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box=view_region(box, image.size)))


def whole_view(image: Image.Image, side: int) -> Pixels:
    return crop_view(image, WHOLE_PICTURE, side)


def side_to_decode(view_side: int) -> int:
    """The least that a picture's short side may be shrunk to, if a view of all of it is to lose no detail."""
    return round(view_side / KEPT_SHARE)
