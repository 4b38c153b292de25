import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper, parser

from mdcm_edge.backends.onnx_runtime import INTEGER_PRODUCT, OnnxRunner
from mdcm_edge.calib import recipes
from mdcm_edge.calib.activations import channel_peaks
from mdcm_edge.calib.graph import Constants
from mdcm_edge.calib.qdq import insert_qdq
from mdcm_edge.calib.recipes import int8_for_cpu, int8_for_tensorrt, logits_of
from mdcm_edge.calib.smoothing import smooth
from mdcm_edge.deploy.half import to_fp16
from mdcm_edge.progress import untracked

LAYERS = ["after_norm", "after_relu"]
seeds = st.integers(0, 999)


def toy(seed, loudness=1.0):
    """Two layers, with one loud channel going into each and one dead channel; and views to feed them."""
    graph = parser.parse_model(
        """<ir_version: 9, opset_import: ["": 19]>
        toy (uint8[batch, 8, 16] views) => (float[batch, 8, 5] logits) {
            pixels = Cast<to = 1>(views)
            normed = LayerNormalization(pixels, gain, shift)
            [after_norm] hidden = MatMul(normed, first)
            active = Relu(hidden)
            [after_relu] logits = MatMul(active, second)
        }"""
    )
    chance = np.random.default_rng(seed)
    shapes = {"gain": (16,), "shift": (16,), "first": (16, 12), "second": (12, 5)}
    values = {name: chance.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    values["gain"][0] *= loudness
    values["first"][0] /= loudness
    values["first"][:, 0] *= loudness
    values["second"][0] /= loudness
    values["first"][:, 1] = 0
    graph.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in values.items())
    return graph, list(chance.integers(0, 256, (12, 8, 16), np.uint8))


def relative_error(candidate, graph, views):
    expected = logits_of(graph, views)
    return np.linalg.norm(logits_of(candidate, views) - expected) / np.linalg.norm(expected)


@given(seeds, st.floats(1, 100))
def test_smoothing_changes_no_answer_and_knows_its_new_peaks(seed, loudness):
    graph, views = toy(seed, loudness)
    smoothed, peaks = smooth(graph, channel_peaks(graph, LAYERS, views, untracked))
    onnx.checker.check_model(smoothed, full_check=True)
    assert relative_error(smoothed, graph, views) < 1e-4
    assert len(smoothed.graph.node) == len(graph.graph.node) + 1
    for layer, measured in channel_peaks(smoothed, LAYERS, views, untracked).items():
        np.testing.assert_allclose(peaks[layer], measured, rtol=1e-3, atol=1e-4)


@given(seeds, st.floats(1, 50))
def test_tensorrts_graph_is_close_to_fp32_and_keeps_its_rules(seed, loudness):
    graph, views = toy(seed, loudness)
    half = to_fp16(int8_for_tensorrt(graph, LAYERS, views, untracked).graph)
    onnx.checker.check_model(half, full_check=True)
    assert 0 < relative_error(half, graph, views) < 0.06

    constants = Constants(half)
    quantisers = [node for node in half.graph.node if node.op_type == "QuantizeLinear"]
    assert len(quantisers) == 2 * len(LAYERS)
    for node in quantisers:
        scale, zero = constants[node.input[1]], constants[node.input[2]]
        assert (scale.dtype, zero.dtype) == (np.float16, np.int8)
        assert (scale > 0).all()
        assert not zero.any()
        assert scale.shape == (constants[node.input[0]].shape[1:] if node.input[0] in constants else ())


def test_smoothing_rescues_layers_with_a_loud_channel():
    graph, views = toy(0, loudness=50)
    ranges = {layer: peaks.max() for layer, peaks in channel_peaks(graph, LAYERS, views, untracked).items()}
    smoothed = int8_for_tensorrt(graph, LAYERS, views, untracked).graph
    assert relative_error(smoothed, graph, views) < relative_error(insert_qdq(graph, ranges), graph, views) / 3


def test_the_stored_saturation_probe_is_one_integer_product():
    assert onnx.load_from_string(INTEGER_PRODUCT) == parser.parse_model(
        """<ir_version: 9, opset_import: ["": 19]>
        g (uint8[n, n] a, int8[n, n] b) => (int32[n, n] c) {c = MatMulInteger(a, b)}"""
    )


def test_where_products_saturate_the_closer_width_of_weight_is_taken(monkeypatch):
    graph, views = toy(0)
    errors = {}
    quantise = recipes.quantise_dynamically

    def spoil_eight_bits(smoothed, layers, bits):
        candidate = quantise(toy(1)[0] if bits == 8 else smoothed, layers, bits)
        errors[bits] = relative_error(candidate, graph, views)
        return candidate

    monkeypatch.setattr(recipes, "int8_products_saturate", lambda: True)
    monkeypatch.setattr(recipes, "quantise_dynamically", spoil_eight_bits)
    assert "7-bit" in int8_for_cpu(graph, LAYERS, views, untracked).description
    assert errors[7] < 0.1 < errors[8]


def test_fp16_keeps_the_graphs_inputs_and_outputs():
    graph, views = toy(0)
    logits = OnnxRunner(to_fp16(graph).SerializeToString())(views[0])["logits"]
    assert logits.dtype == np.float32
    assert logits == pytest.approx(OnnxRunner(graph.SerializeToString())(views[0])["logits"], abs=0.1)
