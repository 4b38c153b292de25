"""The engines in a model folder: what each was built from, where it runs, and where it has passed the gate."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

import msgspec

from mdcm_edge.backends.gate import GateReport
from mdcm_edge.backends.nvidia import gpu_name, import_tensorrt
from mdcm_edge.backends.onnx_runtime import OnnxRunner, Outputs, processor_family
from mdcm_edge.backends.tensorrt_runtime import TensorRtRunner
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import publish, written_whole
from mdcm_edge.media.crop import Pixels
from mdcm_edge.model.card import StoredFile, to_json
from mdcm_edge.model.folder import ModelFolder, is_intact
from mdcm_edge.parallel import ordered_map

log = logging.getLogger(__name__)

Target = Literal["cpu", "tensorrt", "tensorrt-rtx"]
Precision = Literal["fp32", "fp16", "int8"]
Runner = Callable[[Pixels], Outputs]


class Engine(msgspec.Struct, frozen=True):
    """The JSON file beside an engine."""

    target: Target
    precision: Precision
    model: str
    files: dict[str, StoredFile]  # by the role of the graph
    recipes: dict[str, str]
    built_for: str
    checked_on: list[str]  # the devices on which the engine itself has passed the gate
    gate: GateReport
    milliseconds: float | None  # per check view with every core busy; None until it has run

    @property
    def name(self) -> str:
        return f"{self.target}-{self.precision}"

    @property
    def rebuild_command(self) -> str:
        return f"mdcm-edge build-engine{' --int8' if self.precision == 'int8' else ''} --target {self.target}"


def device_name(target: Target) -> str:
    """What `target` would run on here. Raises, with the reason, if it cannot run."""
    return processor_family() if target == "cpu" else gpu_name(target)


def platform_of(target: Target) -> str:
    """What must be the same where an engine is built and where it runs."""
    if target == "cpu":
        return "ONNX Runtime"
    version = import_tensorrt(target).__version__
    return f"TensorRT-RTX {version}" if target == "tensorrt-rtx" else f"TensorRT {version} on {gpu_name(target)}"


def open_runners(model: ModelFolder, target: Target, files: Mapping[str, Path]) -> dict[str, Runner]:
    if target == "cpu":
        return dict(zip(files, ordered_map(OnnxRunner, files.values()), strict=True))
    return {role: TensorRtRunner(path, target, model.card.graphs[role].size) for role, path in files.items()}


def own_runners(model: ModelFolder) -> dict[str, Runner]:
    """The model's FP32 graphs on the CPU, which need no building."""
    return open_runners(model, "cpu", {role: model.verified(graph.file) for role, graph in model.card.graphs.items()})


def load_engine(model: ModelFolder, engine: Engine) -> dict[str, Runner]:
    """Raises, with the reason, if the engine is stale, foreign or damaged."""
    if engine.model != model.card.id:
        problem = "It was built from an earlier model"
    elif engine.built_for != (platform := platform_of(engine.target)):
        problem = f"It was built for {engine.built_for}, and this is {platform}"
    elif not all(is_intact(file, model.engines) for file in engine.files.values()):
        problem = "Its file is missing or damaged"
    else:
        paths = {role: model.engines / file.name for role, file in engine.files.items()}
        return open_runners(model, engine.target, paths)
    raise MdcmEdgeError(f"{problem}. Rebuild it with `{engine.rebuild_command}`.")


def installed_engines(model: ModelFolder) -> list[Engine]:
    """The fastest first."""
    engines = []
    for path in sorted(model.engines.glob("[!.]*.json")):
        try:
            engines.append(msgspec.json.decode(path.read_bytes(), type=Engine))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            log.warning("%s is damaged (%s). Build that engine again with `mdcm-edge build-engine`.", path, error)
    # Times from a GPU and from a CPU may have been taken on different machines, so they are not compared.
    return sorted(
        engines, key=lambda engine: (engine.target == "cpu", engine.milliseconds or 0, engine.precision != "int8")
    )


def save_engine(model: ModelFolder, engine: Engine) -> None:
    with written_whole(model.engines / f"{engine.name}.json") as path:
        path.write_bytes(to_json(engine))


def install_engine(model: ModelFolder, engine: Engine, staging: Path) -> None:
    """Put a staged engine in place of the one of its name, and clear away those of earlier models."""
    outdated = [old for old in installed_engines(model) if old.name == engine.name or old.model != engine.model]
    names = {file.name for file in engine.files.values()}
    for name in names:
        publish(staging / name, model.engines / name)
    save_engine(model, engine)
    for old in outdated:
        leftovers = {f"{old.name}.json", *(file.name for file in old.files.values())}
        for name in leftovers - names - {f"{engine.name}.json"}:
            (model.engines / name).unlink(missing_ok=True)
