"""Engines on an NVIDIA GPU, through TensorRT or TensorRT-RTX, without PyTorch."""

import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from mdcm_edge.backends.nvidia import checked, import_cuda, import_tensorrt, logger_for
from mdcm_edge.backends.onnx_runtime import INPUT_NAME, Outputs
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.media.crop import Pixels, Size


class TensorRtRunner:
    """One view at a time. Threads take turns on the GPU, and decode their next photos meanwhile."""

    def __init__(self, plan: Path, target: str, size: Size) -> None:
        trt = import_tensorrt(target)
        self._cuda = import_cuda(target)
        self._turn = threading.Lock()
        self._runtime = trt.Runtime(logger_for(trt))
        self._engine = _expect(self._runtime.deserialize_cuda_engine(plan.read_bytes()), f"load {plan}")
        self._context = _expect(self._engine.create_execution_context(), "make room for the engine")
        _expect(self._context.set_input_shape(INPUT_NAME, (1, size[1], size[0], 3)), "set the input's size")
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        self._shapes = {name: tuple(self._context.get_tensor_shape(name))[1:] for name in names if name != INPUT_NAME}
        self._stream = checked(self._cuda.cudaStreamCreate())
        weakref.finalize(self, self._cuda.cudaStreamDestroy, self._stream)
        self._input = self._allocate(INPUT_NAME, size[0] * size[1] * 3)
        self._outputs = {name: self._allocate(name, array.nbytes) for name, array in self._new_outputs().items()}

    def _new_outputs(self) -> Outputs:
        return {name: np.empty(shape, np.float32) for name, shape in self._shapes.items()}

    def _allocate(self, tensor: str, size: int) -> int:
        address = checked(self._cuda.cudaMalloc(size))
        weakref.finalize(self, self._cuda.cudaFree, address)
        _expect(self._context.set_tensor_address(tensor, address), f"bind {tensor}")
        return address

    def __call__(self, view: Pixels) -> Outputs:
        view = np.ascontiguousarray(view)
        outputs = self._new_outputs()
        copy, direction = self._cuda.cudaMemcpyAsync, self._cuda.cudaMemcpyKind
        with self._turn:
            checked(copy(self._input, view.ctypes.data, view.nbytes, direction.cudaMemcpyHostToDevice, self._stream))
            _expect(self._context.execute_async_v3(int(self._stream)), "run the engine")
            for name, array in outputs.items():
                source = self._outputs[name]
                checked(copy(array.ctypes.data, source, array.nbytes, direction.cudaMemcpyDeviceToHost, self._stream))
            checked(self._cuda.cudaStreamSynchronize(self._stream))
        return outputs


def _expect(result: Any, action: str) -> Any:
    """TensorRT reports failure by returning None or False."""
    if result is None or result is False:
        raise MdcmEdgeError(f"TensorRT could not {action}. Run `mdcm-edge build-engine` on this machine.")
    return result
