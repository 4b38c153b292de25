"""Measuring what flows into a graph's layers on the calibration views."""

from collections.abc import Collection, Sequence
from copy import deepcopy

import numpy as np
import onnx
from numpy.typing import NDArray

from mdcm_edge.backends.onnx_runtime import INPUT_NAME, open_session
from mdcm_edge.calib.graph import nodes_named
from mdcm_edge.media.crop import Pixels
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track

Peaks = dict[str, NDArray[np.float32]]  # by layer: the largest magnitude in each channel of its input


def channel_peaks(graph: onnx.ModelProto, layers: Collection[str], views: Sequence[Pixels], track: Track) -> Peaks:
    inputs = {node.name: node.input[0] for node in nodes_named(graph, layers)}
    exposed = deepcopy(graph)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(inputs.values()))
    session = open_session(exposed.SerializeToString())

    def peaks_in(view: Pixels) -> list[NDArray[np.float32]]:
        values = session.run(list(inputs.values()), {INPUT_NAME: view[None]})
        return [np.abs(value).reshape(-1, value.shape[-1]).max(0) for value in values]

    by_layer = zip(*track(ordered_map(peaks_in, views), "Calibrating", len(views)), strict=True)
    return {layer: np.max(by_view, axis=0) for layer, by_view in zip(inputs, by_layer, strict=True)}
