"""How each kind of target gets its INT8 graph. Nothing here sees the check set."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from mdcm_edge.backends.onnx_runtime import OnnxRunner, int8_products_saturate
from mdcm_edge.calib.activations import channel_peaks
from mdcm_edge.calib.dynamic import quantise_dynamically
from mdcm_edge.calib.qdq import insert_qdq
from mdcm_edge.calib.smoothing import smooth
from mdcm_edge.media.crop import Pixels
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track

RANKING_VIEWS = 24


class Recipe(NamedTuple):
    graph: onnx.ModelProto
    description: str


def int8_for_cpu(graph: onnx.ModelProto, layers: Collection[str], views: Sequence[Pixels], track: Track) -> Recipe:
    smoothed, _ = smooth(graph, channel_peaks(graph, layers, views, track))
    # Seven bits cannot saturate, but round more coarsely. Which does less harm depends on the model.
    candidates = [
        Recipe(quantise_dynamically(smoothed, layers, bits), f"dynamic INT8 with {bits}-bit weights, smoothed")
        for bits in ((8, 7) if int8_products_saturate() else (8,))
    ]
    if len(candidates) == 1:
        return candidates[0]
    views = views[:RANKING_VIEWS]
    expected = logits_of(graph, views)
    return min(candidates, key=lambda recipe: float(np.square(logits_of(recipe.graph, views) - expected).mean()))


def int8_for_tensorrt(graph: onnx.ModelProto, layers: Collection[str], views: Sequence[Pixels], track: Track) -> Recipe:
    smoothed, peaks = smooth(graph, channel_peaks(graph, layers, views, track))
    # The whole range is kept: a transformer's rare large activations carry meaning, and clipping them costs more.
    ranges = {layer: float(channels.max()) for layer, channels in peaks.items()}
    return Recipe(insert_qdq(smoothed, ranges), "symmetric INT8 Q/DQ, smoothed, with the rest in FP16")


def logits_of(graph: onnx.ModelProto, views: Sequence[Pixels]) -> NDArray[np.float32]:
    """Every graph has an output of this name: a logit for each label, or for each patch."""
    return np.stack([outputs["logits"] for outputs in ordered_map(OnnxRunner(graph.SerializeToString()), views)])
