"""What each INT8 recipe really costs on test photos, beside what the gate says of it.

`python benchmarks/int8_accuracy.py MODEL DATA`. The rough recipes are there to see whether the gate refuses them.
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
from mdcm_edge.media.picture import read_photo
from mdcm_edge.model.card import CLASSIFIER
from mdcm_edge.model.folder import ModelFolder
from mdcm_edge.model.samples import read_samples
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import untracked
from mdcm_edge.recognition.engine_choice import run_gate
from mdcm_edge.recognition.pipeline import Pipeline
from mdcm_edge.training.data.layouts import read_dataset


def main(model: ModelFolder, data: Path) -> None:
    spec = model.card.graphs[CLASSIFIER]
    fp32 = onnx.load(model.verified(spec.file))
    samples = read_samples(model.verified(model.card.samples))
    calibration = (fp32, spec.int8_layers, calibration_views(samples.calibration, spec.side), untracked)
    peaks = channel_peaks(*calibration)

    def rough(widening: float) -> onnx.ModelProto:
        return insert_qdq(fp32, {layer: widening * channels.max() for layer, channels in peaks.items()})

    graphs = {
        "FP32": fp32,
        "The CPU's INT8": int8_for_cpu(*calibration).graph,
        "The CPU's INT8, 7-bit weights": quantise_dynamically(smooth(fp32, peaks)[0], spec.int8_layers, 7),
        "TensorRT's INT8, with FP16": to_fp16(int8_for_tensorrt(*calibration).graph),
        "Rough: no smoothing": rough(1),
        "Rough: no smoothing, ranges doubled": rough(2),
    }
    photos = read_dataset(data).test
    print("| Graph | Top-1 | Same answer as FP32 | Points lost in the gate | Gate |\n|---|---|---|---|---|")
    expected: list[str] = []
    for name, graph in graphs.items():
        pipeline = Pipeline(model.card, {CLASSIFIER: OnnxRunner(graph.SerializeToString())})
        answers = ordered_map(pipeline.look_at_file, (read_photo(photo.file) for photo in photos))
        guesses = [subjects[0].top[0][0] for subjects in answers]
        expected = expected or guesses
        top1 = sum(guess == photo.label for guess, photo in zip(guesses, photos, strict=True)) / len(photos)
        same = sum(guess == other for guess, other in zip(guesses, expected, strict=True)) / len(photos)
        report, _ = run_gate(pipeline, samples.check, max_loss=1)
        lost = sum(part.right_fp32 - part.right_engine for part in (report.colour, report.infrared))
        outcome = "refused" if report.refusals else "passed"
        print(f"| {name} | {top1:.2%} | {same:.1%} | {100 * lost / len(samples.check):.1f} | {outcome} |", flush=True)


if __name__ == "__main__":
    main(ModelFolder.open(sys.argv[1]), Path(sys.argv[2]))
