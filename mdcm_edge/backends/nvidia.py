"""Finding TensorRT and the GPU. Both are optional, so they are imported only when asked for."""

import importlib
from functools import cache
from types import ModuleType
from typing import Any

from mdcm_edge.errors import MdcmEdgeError, needs_extra

# Each target has an extra of the same name.
_MODULES = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}
OLDEST_TENSORRT = (10, 3)


def import_tensorrt(target: str) -> ModuleType:
    with needs_extra(target, f"The target {target}"):
        trt = importlib.import_module(_MODULES[target])
    if target == "tensorrt" and version_of(trt) < OLDEST_TENSORRT:
        raise MdcmEdgeError(
            f"TensorRT {trt.__version__} is too old. Install 10.3 or later (JetPack 6.1), or use --target cpu."
        )
    return trt


def version_of(trt: ModuleType) -> tuple[int, ...]:
    return tuple(int(part) for part in trt.__version__.split(".")[:2])


@cache
def logger_for(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.ERROR)


def import_cuda(target: str) -> ModuleType:
    with needs_extra(target, "Running on an NVIDIA GPU"):
        return importlib.import_module("cuda.bindings.runtime")


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a CUDA call, which comes after its error code."""
    error, *values = result
    if int(error) != 0:
        raise MdcmEdgeError(f"CUDA failed with {error.name}. Check the GPU with nvidia-smi, or use the CPU's engine.")
    return values[0] if values else None


def gpu_name(target: str) -> str:
    """The GPU that `target` would run on. Raises, with the reason, if there is none."""
    trt = import_tensorrt(target)
    error, gpu = import_cuda(target).cudaGetDeviceProperties(0)
    if int(error) != 0:
        raise MdcmEdgeError(f"{target} finds no NVIDIA GPU with a driver for it ({error.name}).")
    name = gpu.name.partition(b"\0")[0].decode()
    # By default TensorRT-RTX builds for Ampere and later. It supports neither Jetsons nor most data-centre cards.
    if target == "tensorrt-rtx" and (gpu.major < 8 or not hasattr(trt.ComputeCapability, f"SM{gpu.major}{gpu.minor}")):
        raise MdcmEdgeError(f"The engines of tensorrt-rtx do not run on the {name}. Use --target tensorrt.")
    return name
