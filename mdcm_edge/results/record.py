"""The record of one photo, and how it derives from a model's raw answer."""

import os
import re
from typing import Any, Literal

import msgspec

from mdcm_edge.media.crop import Box
from mdcm_edge.model.card import Thresholds
from mdcm_edge.model.labels import Kind

Status = Literal["identified", "unknown", "empty", "failed"]
Guesses = list[tuple[str, float]]  # label and probability, best first

_CARD_FOLDERS = re.compile(r"(^|[\\/])(DCIM([\\/][^\\/]+)?|\d{3}(MEDIA|RECNX|_BTCF|EK113))$", re.IGNORECASE)


class Subject(msgspec.Struct, frozen=True):
    """What a model saw in one part of a picture, before any threshold."""

    box: Box
    score: float | None
    top: Guesses


class Bird(msgspec.Struct, frozen=True):
    box: Box
    score: float | None
    status: Status
    species: str | None
    taxon: str | None
    rank: str | None
    confidence: float
    top: Guesses


class Record(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    camera: str
    taken: str | None = None
    received: str
    visit: int | None = None
    model: str
    status: Status
    species: str | None = None
    confidence: float | None = None
    error: str | None = None
    birds: list[Bird] = []

    def as_dict(self) -> dict[str, Any]:
        """The same as a line of `--format jsonl` holds."""
        return msgspec.json.decode(msgspec.json.encode(self))


class Rules(msgspec.Struct, frozen=True):
    """How one model's raw answers are read."""

    thresholds: Thresholds
    kinds: dict[str, Kind]

    def birds(self, subjects: list[Subject]) -> list[Bird]:
        birds = []
        for subject in subjects:
            best, confidence = subject.top[0]
            named = confidence >= self.thresholds.identified
            if named and self.kinds[best] == "empty":
                continue
            status: Status = "identified" if named else "unknown"
            species, rank = (best, "species") if named else (None, None)
            birds.append(Bird(subject.box, subject.score, status, species, None, rank, confidence, subject.top))
        return birds


def camera_folder(file: str) -> str:
    """A photo's folder, or the one above the folders that a camera makes on its card. Empty if `file` names none."""
    folder = _CARD_FOLDERS.sub("", os.path.normpath(os.path.dirname(file)))
    return "" if folder == os.curdir else folder
