"""Writing the files of a model folder."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from safetensors.torch import save

from mdcm_edge.backends.onnx_runtime import OnnxRunner
from mdcm_edge.deploy.export import export_graph
from mdcm_edge.media.crop import whole_view
from mdcm_edge.model.card import CLASSIFIER, FORMAT_VERSION, Graph, ModelCard, Provenance, StoredFile, Thresholds
from mdcm_edge.model.folder import name_by_content
from mdcm_edge.model.labels import Label
from mdcm_edge.model.samples import Samples
from mdcm_edge.progress import Track
from mdcm_edge.recognition.pipeline import Pipeline
from mdcm_edge.training.data.survey import TrainingPhoto
from mdcm_edge.training.fitting import FittedHead
from mdcm_edge.training.models.mdcm import Mdcm
from mdcm_edge.training.sampling import Sources, calibration_set, check_set
from mdcm_edge.training.settings import Settings
from mdcm_edge.training.views import load_photo

log = logging.getLogger(__name__)

EXPORT_EXAMPLES = 5
IDENTIFIED_THRESHOLD = 0.5  # a species is named when it is likelier than all the others together


@dataclass(frozen=True)
class Trained:
    network: Mdcm
    labels: list[Label]
    fitted: FittedHead
    photos: list[TrainingPhoto]
    provenance: Provenance


def pack_model(trained: Trained, sources: Sources, settings: Settings, staging: Path, track: Track) -> ModelCard:
    """Write every file but `model.json` into `staging`."""
    log.info("Exporting the ONNX graph.")
    graph = _export(trained, staging / f"{CLASSIFIER}.onnx")
    validation = trained.fitted.validation
    identity = msgspec.json.encode([graph.file.sha256, trained.labels, validation.temperature])
    hashes = "".join(f"{photo.hash}\n" for photo in trained.photos)
    card = ModelCard(
        format_version=FORMAT_VERSION,
        id=hashlib.sha256(identity).hexdigest()[:8],
        preset=settings.preset,
        labels=trained.labels,
        temperature=validation.temperature,
        thresholds=Thresholds(identified=IDENTIFIED_THRESHOLD),
        graphs={CLASSIFIER: graph},
        weights=_store(save(trained.network.state_dict()), staging / "weights.safetensors"),
        samples=StoredFile("", ""),  # FP32's answers on the samples need the rest of the card
        training_photos=_store(hashes.encode(), staging / "training-photos.txt"),
        metrics={
            "validation_photos": len(validation.losses),
            "validation_top1": round(validation.top1, 4),
            "probe_top1": round(trained.fitted.probe.top1, 4),
        },
        provenance=trained.provenance,
    )
    fp32 = Pipeline(card, {CLASSIFIER: OnnxRunner(staging / graph.file.name)})
    samples = Samples(
        calibration_set(sources.calibrating, graph.side),
        check_set(sources.checking, graph.side, settings.check_views, fp32, validation.top1, track),
    )
    return msgspec.structs.replace(card, samples=_store(msgspec.msgpack.encode(samples), staging / "samples.msgpack"))


def _export(trained: Trained, path: Path) -> Graph:
    network = trained.network
    side = network.encoder.preset.side
    examples = np.stack([whole_view(load_photo(photo.file, side), side) for photo in trained.photos[:EXPORT_EXAMPLES]])
    int8_layers = export_graph(network, examples, network.encoder.backbone.block_linears(), path)
    return Graph(name_by_content(path), side, int8_layers)


def _store(content: bytes, path: Path) -> StoredFile:
    path.write_bytes(content)
    return name_by_content(path)
