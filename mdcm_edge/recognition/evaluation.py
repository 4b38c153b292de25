"""Scoring a model on labelled photos."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.picture import UnreadablePhoto, photo_hash, read_photo
from mdcm_edge.model.labels import LabelledPhoto
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track, untracked
from mdcm_edge.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)

CONFUSIONS_SHOWN = 10
Reason = Literal["trained_on", "label_not_in_model", "unreadable"]
REASONS: dict[Reason, str] = {
    "trained_on": "the model was trained on them",
    "label_not_in_model": "the model does not have their label",
    "unreadable": "they cannot be read",
}


class SpeciesScore(msgspec.Struct, frozen=True):
    species: str
    images: int
    top1: float


class Confusion(msgspec.Struct, frozen=True):
    species: str
    taken_for: str | None
    images: int


class Evaluation(msgspec.Struct, frozen=True):
    images: int
    top1: float
    top5: float
    model: str
    backend: str
    precision: str
    left_out: dict[Reason, int]
    per_species: list[SpeciesScore]  # the worst first
    confusions: list[Confusion]  # the commonest first


def evaluate(recognizer: Recognizer, photos: Sequence[LabelledPhoto], track: Track = untracked) -> Evaluation:
    trained_on = recognizer.model.training_hashes()
    pipeline = recognizer.pipeline

    def guess(photo: LabelledPhoto) -> list[str] | Reason:
        if photo.label not in pipeline.rules.kinds:
            return "label_not_in_model"
        try:
            content = read_photo(photo.file)
            if photo_hash(content) in trained_on:
                return "trained_on"
            subjects = pipeline.look_at_file(content)
        except UnreadablePhoto as error:
            log.warning("Left out %s: %s.", photo.file, error)
            return "unreadable"
        return [label for label, _ in subjects[0].top] if subjects else []

    left_out = dict.fromkeys(REASONS, 0)
    outcomes: Counter[tuple[str, str | None]] = Counter()
    in_top5 = 0
    for guesses, photo in zip(track(ordered_map(guess, photos), "Evaluating", len(photos)), photos, strict=True):
        if isinstance(guesses, str):
            left_out[guesses] += 1
        else:
            outcomes[photo.label, guesses[0] if guesses else None] += 1
            in_top5 += photo.label in guesses

    reasons = "; ".join(f"{count} because {REASONS[reason]}" for reason, count in left_out.items() if count)
    if not outcomes:
        raise MdcmEdgeError(
            f"No photo is left to score ({reasons}). Give new photos, in folders named as those for training were."
        )
    if reasons:
        log.warning("Photos left out: %s.", reasons)

    totals = Counter(truth for truth, _ in outcomes.elements())
    scores = [SpeciesScore(species, count, outcomes[species, species] / count) for species, count in totals.items()]
    confusions = [
        Confusion(truth, answer, count) for (truth, answer), count in outcomes.most_common() if truth != answer
    ]
    return Evaluation(
        images=totals.total(),
        top1=sum(outcomes[species, species] for species in totals) / totals.total(),
        top5=in_top5 / totals.total(),
        model=recognizer.model.card.id,
        backend=recognizer.backend,
        precision=recognizer.precision,
        left_out=left_out,
        per_species=sorted(scores, key=lambda score: (score.top1, score.species)),
        confusions=confusions[:CONFUSIONS_SHOWN],
    )
