import json
import sys

import numpy as np
import onnx
import pytest

from helpers import edit_json, snapshot, write
from mdcm_edge.calib import recipes
from mdcm_edge.deploy import build


@pytest.fixture
def no_tensorrt(monkeypatch):
    for name in ("tensorrt", "tensorrt_rtx"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture
def gpu(monkeypatch):
    """A pretend GPU with TensorRT. Gives the two stand-in modules."""
    pytest.importorskip("cuda.bindings")
    import gpu_stand_in

    cuda = gpu_stand_in.Cuda("Orin")
    trt = gpu_stand_in.TensorRt(cuda)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", cuda)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(build, "build_plan", lambda trt, graph, size: graph.SerializeToString())
    return cuda, trt


def engine_json(model, name):
    return json.loads((model / "engines" / f"{name}.json").read_text())


def test_auto_takes_the_cpu_and_says_why(cli, model, photos, no_tensorrt):
    messages = cli("build-engine", "--int8").stderr
    assert "Target: cpu, since TensorRT cannot run here" in messages
    assert 'pip install "mdcm-edge[tensorrt]"' in messages
    (path,) = (model / "engines").glob("*.onnx")
    assert [node.op_type for node in onnx.load(path).graph.node].count("MatMulInteger") == 16
    assert json.loads(cli("evaluate", photos, "--format", "json").stdout)["precision"] == "int8"


def test_a_target_that_is_not_installed(cli, model, no_tensorrt):
    assert 'pip install "mdcm-edge[tensorrt-rtx]"' in cli.error("build-engine", "--target", "tensorrt-rtx")


def test_the_faster_of_two_engines_is_used(cli, model, photos):
    cli("build-engine", "--target", "cpu")
    cli("build-engine", "--target", "cpu", "--int8")
    assert engine_json(model, "cpu-fp32")["gate"]["colour"]["changed"] == 0
    for milliseconds, fastest in ((0.001, "cpu-int8"), (1e6, "cpu-fp32")):
        edit_json(model / "engines/cpu-int8.json", milliseconds=milliseconds)
        assert f"Using the engine {fastest}" in cli("classify", photos).stderr


def test_a_ruined_engine_is_refused_and_the_installed_one_stays(cli, model, monkeypatch):
    cli("build-engine", "--int8", "--target", "cpu")
    before = snapshot(model)
    measure = recipes.channel_peaks

    def nonsense_peaks(*arguments):
        chance = np.random.default_rng(0)
        return {layer: 10 ** chance.uniform(-9, 9, len(peaks)) for layer, peaks in measure(*arguments).items()}

    monkeypatch.setattr(recipes, "channel_peaks", nonsense_peaks)
    monkeypatch.setattr("mdcm_edge.calib.smoothing.QUIETEST", 0)
    message = cli.error("build-engine", "--int8", "--target", "cpu")
    assert "was not installed: against FP32, it lost" in message
    assert "without --int8" in message
    assert snapshot(model) == before


@pytest.mark.parametrize("pattern", ["*.onnx", "*.json"])
def test_a_damaged_engine_is_not_used_and_can_be_rebuilt(cli, model, photos, pattern):
    cli("build-engine", "--int8", "--target", "cpu")
    write(next((model / "engines").glob(pattern)), b"{")
    messages = cli("classify", photos).stderr
    assert "damaged" in messages
    assert "Using the engine cpu-fp32" in messages
    cli("build-engine", "--int8", "--target", "cpu")
    assert "Using the engine cpu-int8" in cli("classify", photos).stderr
    assert len(list((model / "engines").iterdir())) == 2


def test_an_engine_from_another_processor_is_checked_once(cli, model, photos):
    cli("build-engine", "--int8", "--target", "cpu")
    edit_json(model / "engines/cpu-int8.json", checked_on=["another kind of processor"])
    assert "Checking the engine cpu-int8" in cli("classify", photos).stderr
    assert "Checking" not in cli("classify", photos).stderr


@pytest.mark.parametrize(("options", "name"), [(["--int8"], "tensorrt-rtx-int8"), ([], "tensorrt-rtx-fp16")])
def test_tensorrt_rtx_builds_a_real_engine(cli, model, options, name):
    pytest.importorskip("tensorrt_rtx")
    assert f"Installed the engine {name}" in cli("build-engine", "--target", "tensorrt-rtx", *options).stderr
    engine = engine_json(model, name)
    assert (model / "engines" / engine["files"]["classifier"]["name"]).stat().st_size > 100_000
    assert engine["gate"]["colour"]["views"] + engine["gate"]["infrared"]["views"] == 120


@pytest.mark.parametrize(("options", "float_type"), [(["--int8"], "FLOAT"), ([], "FLOAT16")])
def test_without_a_gpu_the_gate_scores_the_graph(cli, model, gpu, monkeypatch, options, float_type):
    scored = []
    runner = build.OnnxRunner
    monkeypatch.setattr(build, "OnnxRunner", lambda graph: scored.append(graph) or runner(graph))
    monkeypatch.setattr(build, "_device_or_none", lambda target: None)
    assert "it is checked on first use" in cli("build-engine", "--target", "tensorrt", *options).stderr
    graph = onnx.load_from_string(*scored).graph
    types = {onnx.TensorProto.DataType.Name(tensor.data_type) for tensor in graph.initializer}
    assert types & {"FLOAT", "FLOAT16"} == {float_type}
    assert any(node.op_type == "QuantizeLinear" for node in graph.node) == bool(options)


def test_auto_takes_tensorrt_where_it_runs(cli, model, photos, gpu):
    assert "Target: tensorrt, since it runs on the Orin" in cli("build-engine", "--int8").stderr
    assert engine_json(model, "tensorrt-int8")["checked_on"] == ["Orin"]
    assert "Using the engine tensorrt-int8" in cli("classify", photos).stderr
    fp32, engine = (
        [record["birds"][0]["top"][0] for record in cli.records(photos, "--engine", name)]
        for name in ("cpu-fp32", "tensorrt-int8")
    )
    sure = [(best, other) for (best, confidence), (other, _) in zip(fp32, engine, strict=True) if confidence > 0.7]
    assert len(sure) >= 10
    assert all(best == other for best, other in sure)


@pytest.mark.parametrize(
    ("distort", "message"), [(np.flip, "confident answers"), (lambda logits: logits * np.nan, "finite score")]
)
def test_the_gate_judges_the_engine_and_not_its_graph(cli, model, photos, gpu, distort, message):
    cli("build-engine")
    gpu[1].distort = distort
    assert message in cli.error("build-engine", "--int8")
    edit_json(model / "engines/tensorrt-fp16.json", checked_on=[])
    messages = cli("classify", photos).stderr
    assert message in messages
    assert "Using the engine cpu-fp32" in messages


def test_an_engine_for_another_gpu_is_never_used(cli, model, photos, gpu):
    cli("build-engine", "--int8")
    gpu[0].gpu.name = b"Thor"
    message = cli.error("classify", photos, "--engine", "tensorrt-int8")
    assert "built for TensorRT 10.3.0 on Orin, and this is TensorRT 10.3.0 on Thor" in message
    assert "`mdcm-edge build-engine --int8 --target tensorrt`" in message
