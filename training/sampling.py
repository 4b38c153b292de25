"""Choosing the small pictures that the model folder carries for calibrating and checking engines."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.crop import Pixels
from mdcm_edge.media.picture import to_jpeg
from mdcm_edge.model.labels import kind_of
from mdcm_edge.model.samples import CheckView
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track
from mdcm_edge.recognition.pipeline import Pipeline
from mdcm_edge.recognition.verdicts import fit_handicap, verdict_of
from mdcm_edge.results.record import Subject
from mdcm_edge.training.collage import Collages, random_place
from mdcm_edge.training.data.survey import TrainingPhoto
from mdcm_edge.training.views import load_photo, mirrored_or_grey, varied_picture

CALIBRATION_VIEWS = 64
MOST_VIEWS_PER_PHOTO = 4
GREY_TOLERANCE = 4  # the mean spread between channels, of 255, under which a view has no colour
QUALITY = 85
CLOSE_UP_SIDE = 440
FRAME_EVERY = 5
FRAME_SIZE = (704, 528)  # too large to pass for a close-up, so that the finder is run
SHARES_OF_FRAME = (0.2, 0.4)


class Sources(NamedTuple):
    calibrating: list[TrainingPhoto]
    checking: list[TrainingPhoto]

    @property
    def animals(self) -> list[TrainingPhoto]:
        return self.calibrating + self.checking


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


def calibration_set(photos: Sequence[TrainingPhoto], collages: Collages | None) -> list[bytes]:
    turns = _turns(photos, CALIBRATION_VIEWS)
    return [to_jpeg(_picture(photos[source], number, collages), QUALITY) for number, source in turns]


def check_set(
    photos: Sequence[TrainingPhoto],
    collages: Collages | None,
    most: int,
    fp32: Pipeline,
    validation_top1: float,
    track: Track,
) -> list[CheckView]:
    def answer(turn: tuple[int, int]) -> tuple[bytes, bool, list[Subject]]:
        number, source = turn
        pixels = _picture(photos[source], number, collages)
        jpeg = to_jpeg(pixels, QUALITY)
        return jpeg, bool(np.ptp(pixels, axis=2).mean() < GREY_TOLERANCE), fp32.look_at_file(jpeg)

    turns = _turns(photos, most)
    answers = list(track(ordered_map(answer, turns), "Making the check set", len(turns)))
    labels = [photos[source].label for _, source in turns]
    handicap = fit_handicap([subjects for _, _, subjects in answers], labels, validation_top1)
    return [
        CheckView(jpeg, source, label, infrared, handicap, verdict_of(subjects, label, handicap))
        for (_, source), label, (jpeg, infrared, subjects) in zip(turns, labels, answers, strict=True)
    ]


def _turns(photos: Sequence[TrainingPhoto], most: int) -> list[tuple[int, int]]:
    """Each view's number, and that of the photo that it is taken from."""
    return [(number, number % len(photos)) for number in range(min(most, MOST_VIEWS_PER_PHOTO * len(photos)))]


def _picture(photo: TrainingPhoto, number: int, collages: Collages | None) -> Pixels:
    """Newly varied, so that it is not a view that the head was trained on. Some are set small in a made-up frame."""
    chance = random.Random(f"sample {number} {photo.hash}")
    image = load_photo(photo.file).image
    if collages and number % FRAME_EVERY == 0:
        frame = collages.ground(FRAME_SIZE, chance)
        left, top, right, bottom = place = random_place(image, chance.uniform(*SHARES_OF_FRAME), FRAME_SIZE, chance)
        frame.paste(image.resize((right - left, bottom - top), Image.Resampling.BICUBIC), place)
        return mirrored_or_grey(frame, chance)
    image.thumbnail((CLOSE_UP_SIDE, CLOSE_UP_SIDE))
    return varied_picture(image, chance)
