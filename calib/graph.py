"""Small edits to ONNX graphs."""

from collections.abc import Collection, Mapping, Sequence

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper


def nodes_named(graph: onnx.ModelProto, names: Collection[str]) -> list[onnx.NodeProto]:
    return [node for node in graph.graph.node if node.name in names]


class Constants:
    """A graph's initialisers, as arrays."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        self._body = graph.graph
        self._tensors = {tensor.name: tensor for tensor in graph.graph.initializer}

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> NDArray:
        return numpy_helper.to_array(self._tensors[name])

    def add(self, name: str, value: NDArray) -> str:
        """Edits add constants and never change one, since the exporter lets layers share those that are equal."""
        self._body.initializer.append(numpy_helper.from_array(value, name))
        self._tensors[name] = self._body.initializer[-1]
        return name

    def drop_unused(self) -> None:
        used = {name for node in self._body.node for name in node.input}
        for index in reversed(range(len(self._body.initializer))):
            if self._body.initializer[index].name not in used:
                del self._tensors[self._body.initializer[index].name]
                del self._body.initializer[index]


def insert_before(graph: onnx.ModelProto, additions: Mapping[str, Sequence[onnx.NodeProto]]) -> None:
    """Put new nodes in front of the nodes that are named, so that the graph stays in running order."""
    for index in reversed(range(len(graph.graph.node))):
        for node in reversed(additions.get(graph.graph.node[index].name, ())):
            graph.graph.node.insert(index, node)
