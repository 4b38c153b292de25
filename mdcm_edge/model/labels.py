"""Labels, and what kind of thing each names."""

import re
from typing import Literal, NamedTuple

import msgspec

Kind = Literal["bird", "animal", "person", "vehicle", "empty"]

_PERSON_WORDS = {"human", "person", "people", "homo", "man", "woman", "child", "children", "hiker", "researcher"}
_EMPTY_NAMES = {"empty", "blank", "nothing", "background", "none", "no bird", "no animal", "false trigger"}
_VEHICLE_WORDS = {"vehicle", "car", "truck", "tractor", "bicycle", "bike"}
_ANIMAL_WORDS = {
    *("animal", "badger", "bat", "bear", "boar", "cat", "cattle", "chipmunk", "cow", "coyote", "deer", "dog", "fox"),
    *("hare", "hedgehog", "horse", "insect", "lizard", "mammal", "marten", "mouse", "opossum", "rabbit", "raccoon"),
    *("rat", "rodent", "sheep", "skunk", "snake", "squirrel"),
}


class Label(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kind: Kind
    common_name: str | None = None
    scientific_name: str | None = None

    @property
    def genus(self) -> str | None:
        return self.scientific_name.split()[0].capitalize() if self.scientific_name else None


class LabelledPhoto(NamedTuple):
    file: str
    label: str


def kind_of(name: str) -> Kind:
    """Guess from an English name. Its last word decides, so that a Fox Sparrow is a bird and a red fox is not."""
    words = re.findall(r"[^\W\d_]+", name.casefold())
    singular = [word.removesuffix("s") for word in words]
    if " ".join(singular) in _EMPTY_NAMES:
        return "empty"
    if _PERSON_WORDS.intersection(singular) and "bird" not in singular:
        return "person"
    if _VEHICLE_WORDS.intersection(singular[-1:]):
        return "vehicle"
    return "animal" if _ANIMAL_WORDS.intersection(singular[-1:]) else "bird"
