"""Dynamic INT8, which is ONNX Runtime's fast path: weights are stored in 8 bits, and inputs are scaled as they come."""

import logging
import tempfile
from collections.abc import Collection
from copy import deepcopy
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

from mdcm_edge.calib.graph import Constants


def quantise_dynamically(graph: onnx.ModelProto, layers: Collection[str], weight_bits: int) -> onnx.ModelProto:
    logging.disable(logging.WARNING)  # its advice to pre-process the graph does not apply to ours
    try:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "int8.onnx")
            quantize_dynamic(
                _with_own_gemm_weights(graph),
                output,
                op_types_to_quantize=["MatMul"],
                nodes_to_quantize=list(layers),
                per_channel=True,
                reduce_range=weight_bits == 7,
                weight_type=QuantType.QInt8,
            )
            return onnx.load(output)
    finally:
        logging.disable(logging.NOTSET)


def _with_own_gemm_weights(graph: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime 1.23 transposes Gemm weights in place, which breaks any that is shared or has its shape noted."""
    separated = deepcopy(graph)
    constants = Constants(separated)
    for node in separated.graph.node:
        if node.op_type == "Gemm" and node.input[1] in constants:
            node.input[1] = constants.add(f"{node.output[0]}/weight", constants[node.input[1]])
    constants.drop_unused()
    return separated
