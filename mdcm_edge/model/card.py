"""The contents of `model.json`."""

from typing import Annotated

import msgspec

from mdcm_edge.model.labels import Label

FORMAT_VERSION = 1
CLASSIFIER = "classifier"  # the role of the graph that names species

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Provenance = dict[str, str | int | float | list[str]]


class StoredFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]  # never a path, since old files get deleted
    sha256: str


class Graph(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An FP32 ONNX graph. It takes uint8 RGB [batch, side, side, 3] and normalises the pixels itself."""

    file: StoredFile
    side: Annotated[int, msgspec.Meta(gt=0)]
    int8_layers: list[str]  # the MatMul nodes that may be quantised


class Thresholds(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    identified: Fraction  # the least confidence at which a species is named


class ModelCard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format_version: int
    id: str
    preset: str
    labels: list[Label]  # in the order of the logits
    temperature: Annotated[float, msgspec.Meta(gt=0)]  # logits are divided by it
    thresholds: Thresholds
    graphs: dict[str, Graph]  # by role
    weights: StoredFile
    samples: StoredFile
    training_photos: StoredFile
    metrics: dict[str, int | float]
    provenance: Provenance

    def __post_init__(self) -> None:
        if CLASSIFIER not in self.graphs:
            raise ValueError("it lists no classifier")

    def files(self) -> list[StoredFile]:
        return [*(graph.file for graph in self.graphs.values()), self.weights, self.samples, self.training_photos]


def to_json(record: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"
