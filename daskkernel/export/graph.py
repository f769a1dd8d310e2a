"""Building an ONNX graph by ordinary arithmetic on its values."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper

Operand: TypeAlias = "Value | ArrayLike"
_TRUTHS = "Equal", "Greater", "GreaterOrEqual"


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(eq=False)
class Graph:
    prefix: str = "t"
    nodes: list[NodeProto] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def name(self) -> str:
        return f"{self.prefix}/{next(self.numbers)}"

    def node(
        self, kind: str, inputs: Sequence["Value"], dtype: DTypeLike, **how: object
    ) -> "Value":
        out, names = Value(self, self.name(), np.dtype(dtype)), [value.name for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [out.name], self.name(), **how))  # type: ignore[arg-type]
        return out

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None) -> "Value":
        array = np.asarray(array, dtype)
        array = array.astype(object) if array.dtype.kind == "U" else array
        return self.node("Constant", [], array.dtype, value=numpy_helper.from_array(array))

    def integers(self, *numbers: int) -> "Value":
        return self.constant(numbers, np.int64)

    def joined(self, parts: Sequence["Value"], axis: int = 1) -> "Value":
        return self.node("Concat", parts, parts[0].dtype, axis=axis)

    def closed(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self.nodes, self.name(), inputs, outputs)


def _operator(kind: str, reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    def apply(self: "Value", other: Operand) -> "Value":
        pair = self, self.like(other)
        dtype = bool if kind in _TRUTHS else self.dtype
        return self.graph.node(kind, pair[::-1] if reflected else pair, dtype)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    graph: Graph
    name: str
    dtype: np.dtype

    __array_ufunc__ = None
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __matmul__, __gt__, __ge__ = map(_operator, ("MatMul", "Greater", "GreaterOrEqual"))
    equals, most = map(_operator, ("Equal", "Max"))

    def like(self, other: Operand) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def __call__(self, kind: str, *others: Operand, **how: object) -> "Value":
        return self.graph.node(kind, [self, *map(self.like, others)], self.dtype, **how)

    def astype(self, dtype: DTypeLike) -> "Value":
        if np.dtype(dtype) == self.dtype:
            return self
        return self.graph.node("Cast", [self], dtype, to=element_type(dtype))

    def take(self, places: ArrayLike, axis: int = 1) -> "Value":
        return self("Gather", self.graph.constant(places, np.int64), axis=axis)

    def columns(self, start: int, stop: int) -> "Value":
        return self("Slice", *map(self.graph.integers, (start, stop, 1)))

    def new_axis(self, axis: int) -> "Value":
        return self("Unsqueeze", self.graph.integers(axis))

    def sum(self, keepdims: bool = False) -> "Value":
        """Along the last axis."""
        return self("ReduceSum", self.graph.integers(-1), keepdims=int(keepdims))

    def described(self, shape: Sequence[int | str | None]) -> ValueInfoProto:
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), shape)

    def named(self, name: str) -> "Value":
        node = helper.make_node("Identity", [self.name], [name], self.graph.name())
        self.graph.nodes.append(node)
        return Value(self.graph, name, self.dtype)


def in_runs(
    rows: Value, most: int, widths: tuple[int, int], function: Callable[[Value], Value]
) -> Value:
    """``function`` of at most so many rows at a time, so that its temporaries stay in the cache."""
    graph, whole = rows.graph, rows.graph.integers
    size = graph.node("Shape", [rows], np.int64).take([0], 0)
    count = ((size + (most - 1)) / most).most(1)
    each = ((size + count - 1) / count).most(1)
    padded = rows("Pad", graph.joined([whole(0, 0), count * each - size, whole(0)], 0))
    runs = padded("Reshape", graph.joined([count, each, whole(widths[0])], 0))
    inner = Graph(graph.prefix, numbers=graph.numbers)
    result = function(run := Value(inner, graph.name(), rows.dtype))
    body = inner.closed([run.described([None, widths[0]])], [result.described([None, widths[1]])])
    results = graph.node("Scan", [runs], result.dtype, body=body, num_scan_inputs=1)
    return results("Reshape", whole(-1, widths[1]))("Slice", whole(0), size, whole(0))
