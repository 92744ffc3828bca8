"""Write ONNX graphs as Python expressions. An operation on a `Value` adds a node to the innermost open `Graph`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 13, 7
_END = 2**31 - 1  # of an open slice
_open: ContextVar["Graph"] = ContextVar("graph")

Shape = Sequence[int | str] | None


def _binary(kind: str, dtype: DTypeLike | None = None) -> Callable[["Value", Any], "Value"]:
    return lambda left, right: op(kind, left, as_value(right, left.dtype), dtype=dtype)


class Value:
    """A tensor in a graph. A Python number beside it takes its type, and `/` truncates integers."""

    def __init__(self, name: str, dtype: DTypeLike) -> None:
        self.name, self.dtype = name, np.dtype(dtype)

    __add__, __sub__, __mul__, __truediv__ = _binary("Add"), _binary("Sub"), _binary("Mul"), _binary("Div")
    __mod__, __matmul__, __and__ = _binary("Mod"), _binary("MatMul"), _binary("And")
    __or__ = _binary("Or")
    __lt__, __le__ = _binary("Less", bool), _binary("LessOrEqual", bool)
    __gt__, __ge__ = _binary("Greater", bool), _binary("GreaterOrEqual", bool)
    equals, at_least, at_most = _binary("Equal", bool), _binary("Max"), _binary("Min")

    def __getitem__(self, index: Any) -> "Value":
        """The rows at some indices, or a slice of each leading axis."""
        if not isinstance(index, slice | tuple):
            return self.along(0, index)
        parts = index if isinstance(index, tuple) else (index,)
        starts = vector(*(0 if part.start is None else part.start for part in parts))
        stops = vector(*(_END if part.stop is None else part.stop for part in parts))
        return op("Slice", self, starts, stops, vector(*range(len(parts))), vector(*(p.step or 1 for p in parts)))

    def along(self, axis: int, index: Any) -> "Value":
        """The entries at some indices of one axis."""
        return op("Gather", self, as_value(index, np.int64), axis=axis)

    def take(self, indices: "Value") -> "Value":
        """A vector's entries at a vector of indices. onnxruntime does this several times faster than `Gather`."""
        return op("GatherElements", self, indices)

    def cast(self, dtype: DTypeLike) -> "Value":
        """In another type. Floats are truncated to integers."""
        if self.dtype == dtype:
            return self
        return op("Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def size(self, axis: int = 0) -> "Value":
        """The length of an axis, as a scalar."""
        return op("Shape", self, dtype=np.int64)[axis]

    def reshape(self, *lengths: "Value | int") -> "Value":
        """The same entries in another shape."""
        return op("Reshape", self, vector(*lengths))

    def unsqueeze(self, *axes: int) -> "Value":
        """With new axes of length 1."""
        return op("Unsqueeze", self, vector(*axes))

    def flat(self) -> "Value":
        """As a vector."""
        return self.reshape(-1)

    def columns(self, count: int) -> list["Value"]:
        """The first entries of the last axis, each on its own."""
        return [self.along(-1, index) for index in range(count)]

    def cumsum(self, axis: int) -> "Value":
        """Running totals. Integers wrap round."""
        return op("CumSum", self, constant(axis, np.int64))

    def clip(self, low: "Value | float", high: "Value | float") -> "Value":
        """Held between two scalars."""
        return op("Clip", self, as_value(low, self.dtype), as_value(high, self.dtype))

    def count(self, axis: int = 0) -> "Value":
        """How many entries along an axis are true. onnxruntime 1.20 ignores a negative axis of an empty tensor."""
        return op("ReduceSum", self.cast(np.int32), vector(axis), keepdims=0)

    def compress(self, condition: "Value") -> "Value":
        """The entries, as a vector, at which a vector of as many is true."""
        return op("Compress", self, condition)

    def nonzero(self) -> "Value":
        """The indices at which a vector is true. onnxruntime's `NonZero` takes two or three times as long."""
        return arange(self.size()).compress(self)

    def argsort(self, *, descending: bool = False) -> "Value":
        """The order of a vector. Equal entries keep their places."""
        length = op("Shape", self, dtype=np.int64)
        return _open.get().add("TopK", [self, length], [self.dtype, np.int64], largest=int(descending))[1]


class Graph:
    """A graph under construction, open inside its `with` block. One opened inside another is a loop's body."""

    def __init__(self, name: str) -> None:
        self.proto = onnx.GraphProto(name=name)
        outer = _open.get(None)
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()
        self._constants: dict[tuple, Value] = {}

    def __enter__(self) -> Self:
        self._token = _open.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.reset(self._token)

    def input(self, name: str | None, dtype: DTypeLike, shape: Shape = None, doc: str = "") -> Value:
        """Declare the next input."""
        value = self._new(dtype, name)
        self.proto.input.append(_describe(value, shape, doc))
        return value

    def output(self, name: str | None, value: Value, shape: Shape = None, doc: str = "") -> None:
        """Declare the next output. It is renamed only if it must be, since `Identity` may copy."""
        made_here = any(value.name in node.output for node in self.proto.node)
        if name or not made_here or any(value.name == output.name for output in self.proto.output):
            source, value = value, self._new(value.dtype, name)
            self.proto.node.append(helper.make_node("Identity", [source.name], [value.name]))
        self.proto.output.append(_describe(value, shape, doc))

    def add(self, kind: str, inputs: Sequence[Value], dtypes: Sequence[DTypeLike], **attributes: Any) -> list[Value]:
        """Add a node with one output of each type. It is named, or onnxruntime 1.20 fails when it fuses nodes."""
        outputs = [self._new(dtype) for dtype in dtypes]
        sources, results = ([value.name for value in values] for values in (inputs, outputs))
        self.proto.node.append(helper.make_node(kind, sources, results, results[0], **attributes))
        return outputs

    def store(self, array: np.ndarray, name: str | None) -> Value:
        """Add an initializer, once."""
        key = (name, array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = value = self._new(array.dtype, name)
            self.proto.initializer.append(numpy_helper.from_array(array, value.name))
        return self._constants[key]

    def _new(self, dtype: DTypeLike, name: str | None = None) -> Value:
        return Value(name or f"v{next(self._numbers)}", dtype)


def _describe(value: Value, shape: Shape, doc: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), shape, doc)


def op(kind: str, *inputs: Value, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
    """An operator with one output, by default of its first input's type."""
    return _open.get().add(kind, inputs, [dtype or inputs[0].dtype], **attributes)[0]


def constant(values: ArrayLike, dtype: DTypeLike, name: str | None = None) -> Value:
    """Numbers stored in the file."""
    return _open.get().store(np.asarray(values, dtype), name)


def as_value(values: Any, dtype: DTypeLike) -> Value:
    """A value as it is, or numbers as a constant of the given type."""
    return values if isinstance(values, Value) else constant(values, dtype)


def vector(*entries: Value | int) -> Value:
    """Scalars as one vector of 64-bit integers, as shapes and slices need them."""
    if not any(isinstance(entry, Value) for entry in entries):
        return constant(np.array(entries), np.int64)
    parts = [entry.cast(np.int64).flat() if isinstance(entry, Value) else vector(entry) for entry in entries]
    return concat(*parts) if len(parts) > 1 else parts[0]


def concat(*parts: Value, axis: int = 0) -> Value:
    """Join tensors along an axis."""
    return op("Concat", *parts, axis=axis)


def stack_columns(*columns: Value) -> Value:
    """Vectors, or scalars to repeat beside the first vector, as the columns of a matrix."""
    length = op("Shape", columns[0], dtype=np.int64)
    return concat(*(op("Expand", column, length).unsqueeze(1) for column in columns), axis=1)


def arange(stop: Value) -> Value:
    """0, 1, ... up to a scalar."""
    return op("Range", constant(0, stop.dtype), stop, constant(1, stop.dtype))


def where(condition: Value, chosen: Value, otherwise: Any) -> Value:
    """Choose entry by entry."""
    return op("Where", condition, chosen, as_value(otherwise, chosen.dtype), dtype=chosen.dtype)


def loop(
    name: str,
    count: Value | int,
    body: Callable[..., Sequence[Value]],
    *state: Value,
    proceed: Callable[..., Value] | None = None,
) -> list[Value]:
    """The state after `state = body(turn, *state)` has run `count` times, or until `proceed(*state)` is false."""
    with Graph(name) as graph:
        turn, going = graph.input(None, np.int64, []), graph.input(None, bool, [])
        after = body(turn, *(graph.input(None, value.dtype) for value in state))
        for value in (proceed(*after) if proceed else going, *after):
            graph.output(None, value)
    head = as_value(count, np.int64).cast(np.int64), proceed(*state) if proceed else constant(True, bool)
    return _open.get().add("Loop", [*head, *state], [value.dtype for value in state], body=graph.proto)


def repeat(
    name: str, proceed: Callable[..., Value], body: Callable[..., Sequence[Value]], *state: Value
) -> list[Value]:
    """The state after `state = body(*state)` has run for as long as `proceed(*state)` holds."""
    return loop(name, _END, lambda _, *state: body(*state), *state, proceed=proceed)


def in_blocks(name: str, length: Value, size: int, body: Callable[[slice], Value], empty: Value) -> Value:
    """The rows that `body` gives for each slice of `size` in a range, after those of `empty`."""

    def turn(index: Value, rows: Value) -> list[Value]:
        start = index * size
        return [concat(rows, body(slice(start, start + size)))]

    return loop(name, (length + (size - 1)) / size, turn, empty)[0]


def only_if(name: str, condition: Value, body: Callable[[], Value], otherwise: Value) -> Value:
    """What `body` gives if the condition holds. It is not run if not."""
    return loop(name, condition, lambda *_: [body()], otherwise)[0]
