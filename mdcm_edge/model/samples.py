"""The small pictures that a model carries, so that engines can be calibrated and checked without the data set."""

from pathlib import Path

import msgspec


class Verdict(msgspec.Struct, frozen=True):
    """As much of an answer as the gate compares."""

    best: str | None  # the best guess; None if nothing was found
    confidence: float
    empty: bool


class CheckView(msgspec.Struct, frozen=True):
    jpeg: bytes
    source: int  # shared by the views of one photo
    label: str
    infrared: bool  # has no colour, as night frames have none
    handicap: float  # taken off the label's logit, in every answer on this view
    fp32: Verdict


class Samples(msgspec.Struct, frozen=True):
    """No photo gives views to both sets."""

    calibration: list[bytes]  # JPEGs
    check: list[CheckView]


def read_samples(path: Path) -> Samples:
    return msgspec.msgpack.decode(path.read_bytes(), type=Samples)
