"""Writing the files of a model folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
from safetensors.torch import save
from torch import Tensor

from mdcm_edge.model.card import FORMAT_VERSION, Graph, ModelCard, Provenance, StoredFile
from mdcm_edge.model.folder import name_by_content
from mdcm_edge.model.labels import Label
from mdcm_edge.model.samples import Samples
from mdcm_edge.progress import Track
from mdcm_edge.recognition.pipeline import Pipeline
from mdcm_edge.training.collage import Collages
from mdcm_edge.training.data.survey import TrainingPhoto
from mdcm_edge.training.fitting import FittedHead
from mdcm_edge.training.graphs import runners_of
from mdcm_edge.training.sampling import Sources, calibration_set, check_set
from mdcm_edge.training.settings import Settings


@dataclass(frozen=True)
class Trained:
    graphs: dict[str, Graph]
    weights: dict[str, Tensor]
    collages: Collages | None  # None for a model with no finder
    labels: list[Label]
    fitted: FittedHead
    photos: list[TrainingPhoto]
    provenance: Provenance


def pack_model(trained: Trained, sources: Sources, settings: Settings, staging: Path, track: Track) -> ModelCard:
    """Write the files other than the graphs and `model.json` into `staging`."""
    validation = trained.fitted.validation
    identity = msgspec.json.encode([trained.graphs, trained.labels, trained.fitted.calibration])
    hashes = "".join(f"{photo.hash}\n" for photo in trained.photos)
    card = ModelCard(
        format_version=FORMAT_VERSION,
        id=hashlib.sha256(identity).hexdigest()[:8],
        preset=settings.preset,
        labels=trained.labels,
        calibration=trained.fitted.calibration,
        thresholds=trained.fitted.thresholds,
        graphs=trained.graphs,
        weights=_store(save(trained.weights), staging / "weights.safetensors"),
        samples=StoredFile("", ""),  # FP32's answers on the samples need the rest of the card
        training_photos=_store(hashes.encode(), staging / "training-photos.txt"),
        metrics={
            "validation_photos": len(validation.losses),
            "validation_top1": round(validation.top1, 4),
            "probe_top1": round(trained.fitted.probe.top1, 4),
        },
        provenance=trained.provenance,
    )
    fp32 = Pipeline(card, runners_of(trained.graphs, staging))
    samples = Samples(
        calibration_set(sources.calibrating, trained.collages),
        check_set(sources.checking, trained.collages, settings.check_views, fp32, validation.top1, track),
    )
    return msgspec.structs.replace(card, samples=_store(msgspec.msgpack.encode(samples), staging / "samples.msgpack"))


def _store(content: bytes, path: Path) -> StoredFile:
    path.write_bytes(content)
    return name_by_content(path)
