"""The default preset with its real weights, which are downloaded once. Random weights say little about INT8."""

import json
from collections import Counter
from pathlib import Path

import onnx
import onnxruntime
import pytest

from mdcm_edge.training.data.drawn import draw_dataset


@pytest.fixture(scope="module")
def fast(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fast")
    draw_dataset(folder / "data", training=5, test=3)
    cli("train", folder / "data", "--model", folder / "model", "--check-views", 24)
    return folder


def test_int8_on_the_cpu(cli, fast):
    cli("build-engine", "--int8", "--target", "cpu", "--model", fast / "model")
    result = json.loads(
        cli("evaluate", fast / "data", "--model", fast / "model", "--engine", "cpu-int8", "--format", "json").stdout
    )
    assert result["images"] == 12
    assert result["top1"] >= 11 / 12

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "optimised.onnx"
    onnxruntime.InferenceSession(next((fast / "model/engines").glob("cpu-int8-*.onnx")), options)
    operations = Counter(node.op_type for node in onnx.load(Path("optimised.onnx")).graph.node)
    assert (operations["DynamicQuantizeMatMul"], operations["Erf"]) == (48, 0), "a fusion that speed relies on is lost"


def test_int8_in_tensorrt_rtx(cli, fast):
    pytest.importorskip("tensorrt_rtx")
    cli("build-engine", "--int8", "--target", "tensorrt-rtx", "--model", fast / "model")
    (plan,) = (fast / "model/engines").glob("*.plan")
    (graph,) = (fast / "model").glob("*.onnx")
    assert plan.stat().st_size < 0.45 * graph.stat().st_size, "FP16 weights alone would take half"
