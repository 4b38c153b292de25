"""A set of labelled photos, whatever its layout on disk."""

from dataclasses import dataclass

from mdcm_edge.model.labels import LabelledPhoto


@dataclass(frozen=True)
class Dataset:
    classes: list[str]  # those to train on, even if they have no photos
    training: list[LabelledPhoto]
    test: list[LabelledPhoto]
    credit: str = ""
