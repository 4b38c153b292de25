"""Engines on an NVIDIA GPU, through TensorRT or TensorRT-RTX, without PyTorch."""

import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdcm_edge.backends.nvidia import checked, import_cuda, import_tensorrt, logger_for
from mdcm_edge.backends.onnx_runtime import INPUT_NAME, OUTPUT_NAME
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.crop import Pixels


class TensorRtRunner:
    """One view at a time. Threads take turns on the GPU, and decode their next photos meanwhile."""

    def __init__(self, plan: Path, target: str, side: int) -> None:
        trt = import_tensorrt(target)
        self._cuda = import_cuda(target)
        self._turn = threading.Lock()
        self._runtime = trt.Runtime(logger_for(trt))
        self._engine = _expect(self._runtime.deserialize_cuda_engine(plan.read_bytes()), f"load {plan}")
        self._context = _expect(self._engine.create_execution_context(), "make room for the engine")
        _expect(self._context.set_input_shape(INPUT_NAME, (1, side, side, 3)), "set the input's size")
        self._classes = self._context.get_tensor_shape(OUTPUT_NAME)[1]
        self._stream = checked(self._cuda.cudaStreamCreate())
        weakref.finalize(self, self._cuda.cudaStreamDestroy, self._stream)
        self._input = self._allocate(INPUT_NAME, side * side * 3)
        self._output = self._allocate(OUTPUT_NAME, self._classes * np.dtype(np.float32).itemsize)

    def _allocate(self, tensor: str, size: int) -> int:
        address = checked(self._cuda.cudaMalloc(size))
        weakref.finalize(self, self._cuda.cudaFree, address)
        _expect(self._context.set_tensor_address(tensor, address), f"bind {tensor}")
        return address

    def __call__(self, view: Pixels) -> NDArray[np.float32]:
        view = np.ascontiguousarray(view)
        logits = np.empty(self._classes, np.float32)
        copy, direction = self._cuda.cudaMemcpyAsync, self._cuda.cudaMemcpyKind
        with self._turn:
            checked(copy(self._input, view.ctypes.data, view.nbytes, direction.cudaMemcpyHostToDevice, self._stream))
            _expect(self._context.execute_async_v3(int(self._stream)), "run the engine")
            checked(
                copy(logits.ctypes.data, self._output, logits.nbytes, direction.cudaMemcpyDeviceToHost, self._stream)
            )
            checked(self._cuda.cudaStreamSynchronize(self._stream))
        return logits


def _expect(result: Any, action: str) -> Any:
    """TensorRT reports failure by returning None or False."""
    if result is None or result is False:
        raise MdcmEdgeError(f"TensorRT could not {action}. Run `mdcm-edge build-engine` on this machine.")
    return result
