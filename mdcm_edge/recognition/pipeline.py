"""The way one picture takes. Classifying, evaluating and the gate all go through it."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mdcm_edge.backends.engines import Runner
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.crop import WHOLE_PICTURE, crop_view, side_to_decode
from mdcm_edge.media.picture import Picture, decode
from mdcm_edge.model.card import CLASSIFIER, ModelCard
from mdcm_edge.results.record import Guesses, Rules, Subject

GUESSES_KEPT = 5


class Pipeline:
    """Safe to share between threads."""

    def __init__(self, card: ModelCard, runners: Mapping[str, Runner]) -> None:
        self.rules = Rules(card.thresholds, {label.name: label.kind for label in card.labels})
        self._card = card
        self._classifier = runners[CLASSIFIER]
        self._side = card.graphs[CLASSIFIER].side

    def decode(self, content: bytes) -> Picture:
        return decode(content, side_to_decode(self._side))

    def look(self, image: Image.Image) -> list[Subject]:
        """The main subject first. The whole picture counts as one bird."""
        logits = self._classifier(crop_view(image, WHOLE_PICTURE, self._side))
        return [Subject(WHOLE_PICTURE, None, self._guesses(logits))]

    def look_at_file(self, content: bytes) -> list[Subject]:
        return self.look(self.decode(content).image)

    def _guesses(self, logits: NDArray[np.float32]) -> Guesses:
        if logits.shape != (len(self._card.labels),) or not np.isfinite(logits).all():
            raise MdcmEdgeError(
                "The engine did not give a finite score for each label in model.json. Restore that file if it was "
                "edited; otherwise build the engine for another target or precision."
            )
        odds = np.exp((logits.astype(np.float64) - logits.max()) / self._card.temperature)
        probabilities = odds / odds.sum()
        best = np.argsort(-probabilities, kind="stable")[:GUESSES_KEPT]
        return [(self._card.labels[index].name, round(float(probabilities[index]), 4)) for index in best]
