"""Dealing photos into folds. The frames of a burst stay together, or validation would flatter the model."""

import random
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.training.data.survey import TrainingPhoto

FOLDS = 5
NEVER_HELD_OUT = -1
BURST_GAP = timedelta(seconds=60)


def assign_folds(photos: Sequence[TrainingPhoto], seed: int) -> list[int]:
    """A fold for each photo, such that every label can still be learned with any one fold held out."""
    by_label: defaultdict[str, list[int]] = defaultdict(list)
    for index, photo in enumerate(photos):
        by_label[photo.label].append(index)

    shuffler = random.Random(seed)
    folds = [NEVER_HELD_OUT] * len(photos)
    dealt = 0
    for members in by_label.values():
        groups = _bursts(photos, members)
        if len(groups) == 1:  # one sitting: the best that can be done is to hold out stretches of it
            (burst,) = groups
            count = min(FOLDS, len(burst))
            groups = [burst[part * len(burst) // count : (part + 1) * len(burst) // count] for part in range(count)]
        if len(groups) == 1:
            continue
        shuffler.shuffle(groups)
        for group in groups:
            for index in group:
                folds[index] = dealt % FOLDS
            dealt += 1
    if not dealt:
        raise MdcmEdgeError("With one photo of each species, none can be set aside for validation. Add more photos.")
    return folds


def _bursts(photos: Sequence[TrainingPhoto], members: list[int]) -> list[list[int]]:
    bursts = [[index] for index in members if photos[index].taken is None]
    previous = datetime.min
    for position, (taken, index) in enumerate(sorted((when, i) for i in members if (when := photos[i].taken))):
        if position == 0 or taken - previous > BURST_GAP:
            bursts.append([])
        bursts[-1].append(index)
        previous = taken
    return bursts
