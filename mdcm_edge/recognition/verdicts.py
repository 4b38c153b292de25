"""Answers on the check set, as the gate compares them.

The check views show photos that the head was fitted on, so their own label has a lead that no new photo gets. Left
in, that lead would hide most of what an engine loses. A handicap takes it away, from FP32 and from the engine alike.
"""

import math
from collections.abc import Sequence

from mdcm_edge.model.samples import Verdict
from mdcm_edge.results.record import Subject

LEAST_PROBABILITY = 5e-5  # answers are rounded to four places


def verdict_of(subjects: list[Subject], label: str, handicap: float) -> Verdict:
    """`handicap` is taken off the calibrated logit of `label`."""
    if not subjects:
        return Verdict(None, 0.0, empty=True)
    chances = dict(subjects[0].top)
    removed = chances.get(label, 0.0) * (1 - math.exp(-handicap))
    top = [(name, (chance - removed * (name == label)) / (1 - removed)) for name, chance in chances.items()]
    best, chance = max(top, key=lambda guess: guess[1])
    return Verdict(best, chance * subjects[0].known, empty=False)


def fit_handicap(answers: Sequence[list[Subject]], labels: Sequence[str], validation_top1: float) -> float:
    """The handicap at which FP32 is right on the check set as often as it was on held-out photos."""
    leads = sorted(_lead(subjects, label) for subjects, label in zip(answers, labels, strict=True))
    wrong = min(round((1 - validation_top1) * len(leads)), len(leads) - 1)
    if wrong == 0 or leads[wrong - 1] <= 0:
        return 0.0
    return (leads[wrong - 1] + leads[wrong]) / 2


def _lead(subjects: list[Subject], label: str) -> float:
    chances = dict(subjects[0].top) if subjects else {}
    own = max(chances.pop(label, 0.0), LEAST_PROBABILITY)
    return math.log(own / max([*chances.values(), LEAST_PROBABILITY]))
