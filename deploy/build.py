"""Building an engine from a model folder, and installing it if it passes the gate."""

import logging
import zlib
from functools import partial
from pathlib import Path

import onnx

from mdcm_edge.backends.engines import (
    Engine,
    Precision,
    Runner,
    Target,
    device_name,
    install_engine,
    open_runners,
    own_runners,
    platform_of,
)
from mdcm_edge.backends.gate import GateReport
from mdcm_edge.backends.nvidia import import_tensorrt
from mdcm_edge.backends.onnx_runtime import OnnxRunner, Outputs
from mdcm_edge.calib.recipes import Recipe, int8_for_cpu, int8_for_tensorrt
from mdcm_edge.deploy.half import to_fp16
from mdcm_edge.deploy.tensorrt_builder import build_plan
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import staging_area
from mdcm_edge.media.crop import Pixels, Size
from mdcm_edge.model.card import Graph, StoredFile
from mdcm_edge.model.folder import ModelFolder, name_by_content
from mdcm_edge.model.samples import read_samples
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track, untracked
from mdcm_edge.recognition.engine_choice import run_gate
from mdcm_edge.recognition.pipeline import Pipeline

log = logging.getLogger(__name__)

GPU_TARGETS: tuple[Target, ...] = ("tensorrt", "tensorrt-rtx")


class EngineRefused(MdcmEdgeError):
    def __init__(self, target: Target, int8: bool, report: GateReport) -> None:
        self.report = report
        advice = (
            f"Build it without --int8 (`mdcm-edge build-engine --target {target}`), or train on more photos."
            if int8
            else "Try another --target, or train again."
        )
        super().__init__(f"The engine was not installed: against FP32, {' and '.join(report.refusals)}. {advice}")


def choose_target() -> Target:
    reasons = []
    for target in GPU_TARGETS:
        try:
            log.info("Target: %s, since it runs on the %s.", target, device_name(target))
            return target
        except MdcmEdgeError as reason:
            reasons.append(str(reason))
    log.info("Target: cpu, since TensorRT cannot run here.")
    for explanation in reasons:
        log.info("  %s", explanation)
    return "cpu"


def build_engine(model: ModelFolder, target: Target, int8: bool, max_loss: float, track: Track = untracked) -> Engine:
    precision: Precision = "int8" if int8 else "fp32" if target == "cpu" else "fp16"
    built_for = platform_of(target)
    device = _device_or_none(target)
    samples = read_samples(model.verified(model.card.samples))
    with staging_area(model.engines) as staging:
        recipes, files = {}, {}
        views = calibration_views(model, samples.calibration) if int8 else {}
        for role, graph in model.card.graphs.items():
            recipes[role] = recipe = _prepare(model, graph, target, views.get(role), track)
            log.info("Building the %s for %s: %s.", role, built_for, recipe.description)
            files[role] = _write(recipe.graph, target, graph.size, staging / f"{target}-{precision}-{role}")

        runners: dict[str, Runner]
        if device:
            runners = open_runners(model, target, {role: staging / file.name for role, file in files.items()})
        else:  # its graph stands in, until the engine is first loaded on a GPU
            runners = {role: _stand_in(recipe.graph, int8) for role, recipe in recipes.items()}
        report, milliseconds = run_gate(Pipeline(model.card, runners), samples.check, max_loss, track)
        if report.refusals:
            raise EngineRefused(target, int8, report)
        engine = Engine(
            target=target,
            precision=precision,
            model=model.card.id,
            files=files,
            recipes={role: recipe.description for role, recipe in recipes.items()},
            built_for=built_for,
            checked_on=[device] if device else [],
            gate=report,
            milliseconds=milliseconds if device else None,
        )
        install_engine(model, engine, staging)
    return engine


def calibration_views(model: ModelFolder, jpegs: list[bytes]) -> dict[str, list[Pixels]]:
    """What each graph is shown when the FP32 pipeline looks at these pictures."""
    fp32 = own_runners(model)
    views: dict[str, list[Pixels]] = {role: [] for role in fp32}

    def noting(role: str, view: Pixels) -> Outputs:
        views[role].append(view)
        return fp32[role](view)

    list(ordered_map(Pipeline(model.card, {role: partial(noting, role) for role in fp32}).look_at_file, jpegs))
    return {role: sorted(seen, key=lambda view: zlib.crc32(view.data)) for role, seen in views.items()}  # repeatably


def _device_or_none(target: Target) -> str | None:
    try:
        return device_name(target)
    except MdcmEdgeError:  # TensorRT-RTX builds without a GPU
        return None


def _prepare(model: ModelFolder, spec: Graph, target: Target, views: list[Pixels] | None, track: Track) -> Recipe:
    """In INT8 if there are views to calibrate on."""
    recipe = Recipe(onnx.load(model.verified(spec.file)), "FP32" if target == "cpu" else "FP16")
    if views is not None:
        recipe = (int8_for_cpu if target == "cpu" else int8_for_tensorrt)(recipe.graph, spec.int8_layers, views, track)
    return recipe


def _stand_in(graph: onnx.ModelProto, int8: bool) -> Runner:
    """Q/DQ is scored with the rest in FP32, since ONNX Runtime 1.23 truncates where it should round FP16 to INT8."""
    return OnnxRunner((graph if int8 else to_fp16(graph)).SerializeToString())


def _write(graph: onnx.ModelProto, target: Target, size: Size, stem: Path) -> StoredFile:
    if target == "cpu":
        path, content = stem.with_suffix(".onnx"), graph.SerializeToString()
    else:
        path, content = stem.with_suffix(".plan"), build_plan(import_tensorrt(target), to_fp16(graph), size)
    path.write_bytes(content)
    return name_by_content(path)
