"""Static, symmetric INT8 in the form that TensorRT reads: a Q/DQ pair on each layer's input and weight."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from mdcm_edge.calib.graph import Constants, insert_before, nodes_named

LEVELS = 127
SMALLEST_SCALE = float(np.finfo(np.float16).tiny)  # TensorRT refuses a scale that FP16 would flush to zero


def insert_qdq(graph: onnx.ModelProto, ranges: Mapping[str, float]) -> onnx.ModelProto:
    """Quantise the MatMuls that `ranges` names: inputs per tensor, weights per output channel. All else stays float."""
    quantised = deepcopy(graph)
    constants = Constants(quantised)
    pairs = {}
    for node in nodes_named(quantised, ranges):
        weight_ranges = np.abs(constants[node.input[1]]).max(0)
        pairs[node.name] = _quantise_input(node, 0, np.asarray(ranges[node.name]), constants)
        pairs[node.name] += _quantise_input(node, 1, weight_ranges, constants)
    insert_before(quantised, pairs)
    return quantised


def _quantise_input(node: onnx.NodeProto, slot: int, limit: NDArray, constants: Constants) -> list[onnx.NodeProto]:
    name = f"{node.name}/input{slot}"
    scale = constants.add(f"{name}/scale", np.asarray(np.maximum(limit / LEVELS, SMALLEST_SCALE), np.float32))
    zero = constants.add(f"{name}/zero", np.zeros(limit.shape, np.int8))
    # Always written, since TensorRT 10 and ONNX assume different axes. A scale per tensor ignores it.
    axis = 1 if limit.ndim else 0
    pair = [
        helper.make_node("QuantizeLinear", [node.input[slot], scale, zero], [f"{name}/q"], f"{name}/Q", axis=axis),
        helper.make_node("DequantizeLinear", [f"{name}/q", scale, zero], [f"{name}/dq"], f"{name}/DQ", axis=axis),
    ]
    node.input[slot] = f"{name}/dq"
    return pair
