"""Views of the training photos: as inference would see them, or varied as the field varies them."""

import random

from PIL import Image, ImageOps

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.crop import side_to_decode
from mdcm_edge.media.picture import UnreadablePhoto, decode, read_photo

GREY_SHARE = 0.25  # of the varied views. It teaches night frames at no cost by day; every view in grey does cost
SMALLEST_SHARE = 0.75  # of each side, that a varied view keeps


def load_photo(file: str, view_side: int) -> Image.Image:
    try:
        return decode(read_photo(file), side_to_decode(view_side)).image
    except UnreadablePhoto as error:
        raise MdcmEdgeError(f"{file} changed during training: {error}. Train again.") from error


def vary(image: Image.Image, chance: random.Random) -> Image.Image:
    """A random part of the picture, mirrored at random, and sometimes without colour."""
    width, height = (max(1, round(side * chance.uniform(SMALLEST_SHARE, 1))) for side in image.size)
    left, top = chance.randint(0, image.width - width), chance.randint(0, image.height - height)
    part = image.crop((left, top, left + width, top + height))
    if chance.random() < 0.5:
        part = ImageOps.mirror(part)
    return part.convert("L").convert("RGB") if chance.random() < GREY_SHARE else part
