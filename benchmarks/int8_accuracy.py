"""What each INT8 recipe really costs on test photos, beside what the gate says of it.

`python benchmarks/int8_accuracy.py MODEL DATA`. The rough recipe is there to see whether the gate refuses it.
"""

import sys
from pathlib import Path

import onnx

from mdcm_edge.backends.onnx_runtime import OnnxRunner
from mdcm_edge.calib.activations import channel_peaks
from mdcm_edge.calib.dynamic import quantise_dynamically
from mdcm_edge.calib.qdq import insert_qdq
from mdcm_edge.calib.recipes import int8_for_cpu, int8_for_tensorrt
from mdcm_edge.calib.smoothing import smooth
from mdcm_edge.deploy.build import calibration_views
from mdcm_edge.deploy.half import to_fp16
from mdcm_edge.media.crop import Pixels
from mdcm_edge.media.picture import read_photo
from mdcm_edge.model.folder import ModelFolder
from mdcm_edge.model.samples import read_samples
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track, untracked
from mdcm_edge.recognition.engine_choice import run_gate
from mdcm_edge.recognition.pipeline import Pipeline
from mdcm_edge.training.data.layouts import read_dataset


def rough(graph: onnx.ModelProto, layers: list[str], views: list[Pixels], track: Track) -> onnx.ModelProto:
    return insert_qdq(
        graph, {layer: peaks.max() for layer, peaks in channel_peaks(graph, layers, views, track).items()}
    )


def seven_bit(graph: onnx.ModelProto, layers: list[str], views: list[Pixels], track: Track) -> onnx.ModelProto:
    return quantise_dynamically(smooth(graph, channel_peaks(graph, layers, views, track))[0], layers, 7)


RECIPES = {
    "FP32": lambda graph, *_: graph,
    "The CPU's INT8": lambda *given: int8_for_cpu(*given).graph,
    "The CPU's INT8, 7-bit weights": seven_bit,
    "TensorRT's INT8, with FP16": lambda *given: to_fp16(int8_for_tensorrt(*given).graph),
    "Rough: no smoothing": rough,
}


def main(model: ModelFolder, data: Path) -> None:
    samples = read_samples(model.verified(model.card.samples))
    views = calibration_views(model, samples.calibration)
    photos = read_dataset(data).test
    print("| Graphs | Top-1 | Same answer as FP32 | Points lost in the gate | Gate |\n|---|---|---|---|---|")
    expected: list[str | None] = []
    for name, recipe in RECIPES.items():
        graphs = {
            role: recipe(onnx.load(model.verified(spec.file)), spec.int8_layers, views[role], untracked)
            for role, spec in model.card.graphs.items()
        }
        pipeline = Pipeline(model.card, {role: OnnxRunner(graph.SerializeToString()) for role, graph in graphs.items()})
        answers = ordered_map(pipeline.look_at_file, (read_photo(photo.file) for photo in photos))
        guesses = [subjects[0].top[0][0] if subjects else None for subjects in answers]
        expected = expected or guesses
        top1 = sum(guess == photo.label for guess, photo in zip(guesses, photos, strict=True)) / len(photos)
        same = sum(guess == other for guess, other in zip(guesses, expected, strict=True)) / len(photos)
        report, _ = run_gate(pipeline, samples.check, max_loss=1)
        lost = sum(part.right_fp32 - part.right_engine for part in (report.colour, report.infrared))
        outcome = "refused" if report.refusals else "passed"
        print(f"| {name} | {top1:.2%} | {same:.1%} | {100 * lost / len(samples.check):.1f} | {outcome} |", flush=True)


if __name__ == "__main__":
    main(ModelFolder.open(sys.argv[1]), Path(sys.argv[2]))
