"""One builder for TensorRT 10.3 and later, and for TensorRT-RTX."""

from types import ModuleType

import onnx

from mdcm_edge.backends.nvidia import logger_for, version_of
from mdcm_edge.backends.onnx_runtime import INPUT_NAME
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.crop import Size

WORKSPACE_BYTES = 1 << 30  # fits a 4 GB Orin Nano
FIRST_STRONGLY_TYPED = (10, 12)


def build_plan(trt: ModuleType, graph: onnx.ModelProto, size: Size) -> bytes:
    """The serialised engine for an FP16 graph, with or without Q/DQ nodes."""
    builder = trt.Builder(logger_for(trt))
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    if trt.__name__ == "tensorrt_rtx" or version_of(trt) >= FIRST_STRONGLY_TYPED:
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    else:
        network = builder.create_network(0)
        config.set_flag(trt.BuilderFlag.FP16)
        if any(node.op_type == "QuantizeLinear" for node in graph.graph.node):
            config.set_flag(trt.BuilderFlag.INT8)

    parser = trt.OnnxParser(network, logger_for(trt))
    content = graph.SerializeToString()  # held until the build ends, since the network may point into it
    if not parser.parse(content):
        problems = "; ".join(parser.get_error(number).desc() for number in range(parser.num_errors))
        raise MdcmEdgeError(f"TensorRT cannot read the graph ({problems}). Upgrade it, or use --target cpu.")
    profile = builder.create_optimization_profile()
    one_view = (1, size[1], size[0], 3)
    profile.set_shape(INPUT_NAME, one_view, one_view, one_view)
    config.add_optimization_profile(profile)

    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise MdcmEdgeError(
            "TensorRT could not build the engine; its reason is above. Close other programs that use the GPU, "
            "or use --target cpu."
        )
    return bytes(plan)
