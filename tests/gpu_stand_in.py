"""Stand-ins for TensorRT's runtime and CUDA, whose "engine" is an ONNX graph run through the buffers it was given.

Work waits on the stream until it is synchronised, so a wrong size, order or missing synchronise gives a wrong answer.
"""

import ctypes
import enum
from types import SimpleNamespace

import numpy as np
from cuda.bindings import runtime as real_cuda

from mdcm_edge.backends.onnx_runtime import open_session

SUCCESS = real_cuda.cudaError_t.cudaSuccess


class Cuda:
    cudaMemcpyKind = real_cuda.cudaMemcpyKind

    def __init__(self, name):
        self.gpu = SimpleNamespace(name=name.encode(), major=8, minor=6)
        self.buffers, self.queued = {}, []

    def cudaGetDeviceProperties(self, device):
        return SUCCESS, self.gpu

    def cudaStreamCreate(self):
        return SUCCESS, 7

    def cudaStreamDestroy(self, stream):
        return (SUCCESS,)

    def cudaMalloc(self, size):
        buffer = np.zeros(size, np.uint8)
        self.buffers[buffer.ctypes.data] = buffer
        return SUCCESS, buffer.ctypes.data

    def cudaFree(self, address):
        del self.buffers[address]
        return (SUCCESS,)

    def cudaMemcpyAsync(self, destination, source, size, kind, stream):
        on_device = destination if kind == self.cudaMemcpyKind.cudaMemcpyHostToDevice else source
        assert size == len(self.buffers[on_device])
        self.queued.append(lambda: ctypes.memmove(destination, source, size))
        return (SUCCESS,)

    def cudaStreamSynchronize(self, stream):
        while self.queued:
            self.queued.pop(0)()
        return (SUCCESS,)


class Context:
    def __init__(self, plan, cuda, distort):
        self._session, self._cuda, self._distort = open_session(plan), cuda, distort
        self._buffers = {}

    def set_input_shape(self, name, shape):
        self._shape = shape
        return name == "views"

    def get_tensor_shape(self, name):
        return self._session.run([name], {"views": np.zeros(self._shape, np.uint8)})[0].shape

    def set_tensor_address(self, name, memory):
        self._buffers[name] = self._cuda.buffers[memory]
        return True

    def execute_async_v3(self, stream_handle):
        def run():
            names = [output.name for output in self._session.get_outputs()]
            outputs = self._session.run(names, {"views": self._buffers["views"].reshape(self._shape)})
            for name, output in zip(names, outputs, strict=True):
                self._buffers[name].view(np.float32)[:] = self._distort(output.ravel())

        self._cuda.queued.append(run)
        return True


class TensorRt:
    __version__ = "10.3.0"

    def __init__(self, cuda):
        self._cuda = cuda
        self.distort = lambda logits: logits

    class Logger:
        ERROR = enum.auto()

        def __init__(self, severity):
            pass

    def Runtime(self, logger):
        def deserialize(plan):
            names = ["views", *(output.name for output in open_session(plan).get_outputs())]
            return SimpleNamespace(
                create_execution_context=lambda: Context(plan, self._cuda, self.distort),
                num_io_tensors=len(names),
                get_tensor_name=names.__getitem__,
            )

        return SimpleNamespace(deserialize_cuda_engine=deserialize)
