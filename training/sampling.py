"""Choosing the small pictures that the model folder carries for calibrating and checking engines."""

import io
import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.crop import side_to_decode
from mdcm_edge.model.labels import kind_of
from mdcm_edge.model.samples import CheckView, Samples
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track
from mdcm_edge.recognition.pipeline import Pipeline
from mdcm_edge.training.data.survey import TrainingPhoto
from mdcm_edge.training.views import load_photo, vary

CALIBRATION_VIEWS = 64
MOST_VIEWS_PER_PHOTO = 4
GREY_TOLERANCE = 4  # the mean spread between channels, of 255, under which a view has no colour


class Sources(NamedTuple):
    calibrating: list[TrainingPhoto]
    checking: list[TrainingPhoto]


def divide_photos(photos: Sequence[TrainingPhoto], seed: int) -> Sources:
    """Photos to calibrate on, and other photos to check on. Each list takes the species in turn."""
    by_label: defaultdict[str, list[TrainingPhoto]] = defaultdict(list)
    for photo in random.Random(seed).sample(photos, len(photos)):
        # An allow-list: a person may be at the wheel of a vehicle too.
        if kind_of(photo.label) in ("bird", "animal"):
            by_label[photo.label].append(photo)
    in_turn = [photo for turn in itertools.zip_longest(*by_label.values()) for photo in turn if photo]
    if len(in_turn) < 2:
        raise MdcmEdgeError("Checking engines needs at least two photos of birds or other animals. Add some.")
    calibrating = min(CALIBRATION_VIEWS, max(1, len(in_turn) // 4))
    return Sources(in_turn[:calibrating], in_turn[calibrating:])


def make_samples(sources: Sources, fp32: Pipeline, side: int, check_views: int, track: Track) -> Samples:
    """Every view is newly varied, so none is one that the head was trained on."""
    calibrating, checking = sources

    def picture(photo: TrainingPhoto, number: int) -> Image.Image:
        image = vary(load_photo(photo.file, side), random.Random(f"sample {number} {photo.hash}"))
        scale = min(1, side_to_decode(side) / min(image.size))
        return image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC)

    def check_view(number: int) -> CheckView:
        source = number % len(checking)
        image = picture(checking[source], number)
        jpeg = _jpeg(image)
        infrared = bool(np.ptp(np.asarray(image), axis=2).mean() < GREY_TOLERANCE)
        return CheckView(jpeg, source, checking[source].label, infrared, fp32.verdict(jpeg))

    numbers = range(min(CALIBRATION_VIEWS, MOST_VIEWS_PER_PHOTO * len(calibrating)))
    calibration = [_jpeg(picture(calibrating[number % len(calibrating)], number)) for number in numbers]
    count = min(check_views, MOST_VIEWS_PER_PHOTO * len(checking))
    return Samples(calibration, list(track(ordered_map(check_view, range(count)), "Making the check set", count)))


def _jpeg(image: Image.Image) -> bytes:
    """From the pixels alone, so that no EXIF, place or comment comes along."""
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(image)).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
