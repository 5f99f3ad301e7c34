"""ONNX nodes, with names that no column has, and each constant stored once."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Operand = str | float | np.ndarray
"""The name of a tensor, or a constant."""


class Graph:
    def __init__(self, taken: Sequence[str]) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: dict[tuple[Any, ...], TensorProto] = {}
        self._numbers, self._prefix = count(), "_"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def branch(self) -> Graph:
        """For an If or a Loop, which may read every tensor of this one."""
        other = copy.copy(self)
        other._nodes = []
        return other

    def name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self.name())
        return str(self._constants[key].name)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        inputs, name = list(map(self._named, operands)), self.name()
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def output(self, tensor: str, name: str) -> None:
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))

    def whole(self, inputs: Sequence[ValueInfoProto], output: ValueInfoProto) -> GraphProto:
        return helper.make_graph(
            self._nodes, "culmen", inputs, [output], [*self._constants.values()]
        )

    def body(self, result: str) -> GraphProto:
        output = helper.make_tensor_value_info(result, TensorProto.DOUBLE, None)
        return helper.make_graph(self._nodes, self.name(), [], [output])

    def loop_body(self, turn: str, going: str, before: str, after: str) -> GraphProto:
        """Of a loop that carries a sequence of tensors."""
        still = self.op("Identity", going)
        flags = [helper.make_tensor_value_info(k, TensorProto.BOOL, []) for k in (going, still)]
        lists = [
            helper.make_tensor_sequence_value_info(k, TensorProto.DOUBLE, None)
            for k in (before, after)
        ]
        inputs = [helper.make_tensor_value_info(turn, TensorProto.INT64, []), flags[0], lists[0]]
        return helper.make_graph(self._nodes, self.name(), inputs, [flags[1], lists[1]])
