"""What a model saw, and the records that users get."""

from typing import Any, Literal

import msgspec

from mdcm_edge.media.crop import Box
from mdcm_edge.model.labels import Kind

Status = Literal["identified", "unknown", "empty", "failed"]
Guesses = list[tuple[str, float]]  # label and probability, best first


class Subject(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a model saw in one part of a picture, before any threshold on its species."""

    box: Box
    score: float | None  # the finder's
    top: Guesses  # if it is one of the model's labels at all
    known: float  # the probability that it is
    kind: Kind | None = None  # only if a detector said that it is a person or a vehicle
    seconds: float | None = None  # from the start of a video


class _Public(msgspec.Struct, frozen=True):
    def as_dict(self) -> dict[str, Any]:
        """The same as a line of `--format jsonl` holds."""
        return msgspec.json.decode(msgspec.json.encode(self))


class Bird(_Public, frozen=True, kw_only=True):
    box: Box
    score: float | None
    status: Status
    species: str | None
    common_name: str | None
    taxon: str | None
    rank: Literal["species", "genus"] | None
    kind: Kind | None
    confidence: float
    known: float
    top: Guesses
    seconds: float | None


class Sighting(Bird, frozen=True, kw_only=True):
    """One species in a visit, or one kind of unknown. `box`, `score` and `seconds` are from its best frame."""

    count: int  # the most in one frame
    frames: int
    file: str  # the best frame


class Record(_Public, frozen=True, kw_only=True):
    file: str
    camera: str
    latitude: float | None
    longitude: float | None
    taken: str | None
    received: str
    visit: int | None
    model: str
    status: Status
    species: str | None
    confidence: float | None
    error: str | None
    birds: list[Bird]  # for a video, its sightings

    @property
    def bird_count(self) -> int:
        return sum(bird.count if isinstance(bird, Sighting) else 1 for bird in self.birds)


class Visit(_Public, frozen=True, kw_only=True):
    visit: int
    camera: str
    latitude: float | None
    longitude: float | None
    start: str | None
    end: str | None
    files: int
    status: Status
    sightings: list[Sighting]
