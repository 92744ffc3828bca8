"""Sixteen 32-bit lanes as a numba type, so that kernels say `a + b` and get vector instructions.

LLVM cuts a vector to what the CPU has: one AVX-512 register, two of AVX2, four of NEON or SSE. Integer lanes
wrap around. Nothing here checks an index.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES, QUAD = 16, 4
Lanes = Any  # how kernels annotate a vector

BYTE, INT = ir.IntType(8), ir.IntType(32)
INT_VECTOR, _FLOAT_VECTOR = ir.VectorType(INT, LANES), ir.VectorType(ir.FloatType(), LANES)


def aligned(count: int, kind: type = np.int32) -> np.ndarray:
    """Zeros that start on a vector's boundary."""
    memory: np.ndarray = np.zeros(count + 64, kind)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:count]


class _LanesType(types.Type):
    pass


INTS, _FLOATS = _LanesType("ints"), _LanesType("floats")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, INT_VECTOR if kind == INTS else _FLOAT_VECTOR)


def cpu_has(context: Any, feature: str) -> bool:
    """Whether the CPU that numba compiles for has a feature, by LLVM's name."""
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def is_arm64(context: Any) -> bool:
    """Whether numba compiles for 64-bit ARM."""
    return context.codegen().magic_tuple()[0].startswith(("aarch64", "arm64"))


def pick(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    """Emit a vector of the elements at these places in two vectors."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT, len(order)), list(order)))


def join(builder: Any, parts: list[Any]) -> Any:
    """Emit one vector from a power of two of equal ones."""
    while len(parts) > 1:
        parts = [pick(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """Emit a pointer to a vector of `count` elements in an array."""
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())


def _define(function: Callable, on_ints: str, on_floats: str) -> None:
    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, arguments: tuple, keywords: dict) -> Any:
            lanes = len(arguments) == 2 and isinstance(arguments[0], _LanesType) and arguments[0] == arguments[1]
            return arguments[0](*arguments) if lanes else None

    @lower_builtin(function, _LanesType, _LanesType)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, on_ints if signature.return_type == INTS else on_floats)(*arguments)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One number in every lane: 32-bit floats for a float, else integers."""
    real = isinstance(value, types.Float)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.cast(builder, arguments[0], value, types.float32 if real else types.int32)
        vector = builder.insert_element((_FLOAT_VECTOR if real else INT_VECTOR)(None), number, INT(0))
        return pick(builder, vector, vector, [0] * LANES)

    return (_FLOATS if real else INTS)(value), emit


def _addresses(context: Any, builder: Any, kinds: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """Where the lanes lie, for the arguments `array, index, quads`."""
    array, index, quads = arguments
    if isinstance(kinds[2], types.NoneType):
        return [address(context, builder, kinds[0], array, index, LANES)]
    starts = [builder.add(index, offset) for offset in cgutils.unpack_tuple(builder, quads)]
    return [address(context, builder, kinds[0], array, start, QUAD) for start in starts]


def _quads_type(quads: Any) -> Any:
    return quads if isinstance(quads, types.NoneType) else types.UniTuple(types.intp, LANES // QUAD)


@intrinsic
def load(_: Any, array: Any, index: Any, quads: Any) -> Any:
    """16 numbers in a row if `quads` is None, else four at each of its four offsets. Bytes come as integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = _addresses(context, builder, signature.args, arguments)
        lanes = join(builder, [builder.load(at, align=array.dtype.bitwidth // 8) for at in places])
        return builder.zext(lanes, INT_VECTOR) if array.dtype == types.uint8 else lanes

    kind = _FLOATS if array.dtype == types.float32 else INTS
    return kind(array, types.intp, _quads_type(quads)), emit


@intrinsic
def store(_: Any, array: Any, index: Any, quads: Any, values: Any) -> Any:
    """Write the lanes to the places that `load` reads, in order."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places, lanes = _addresses(context, builder, signature.args, arguments[:3]), arguments[3]
        count = LANES // len(places)
        for n, at in enumerate(places):
            builder.store(pick(builder, lanes, lanes, range(n * count, (n + 1) * count)), at, align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _quads_type(quads), values), emit


@intrinsic
def only(_: Any, values: Any, bits: Any) -> Any:
    """The floats whose bit is set, and NaN in the other lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.bitcast(builder.trunc(arguments[1], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        return builder.select(chosen, arguments[0], _FLOAT_VECTOR([float("nan")] * LANES))

    return _FLOATS(_FLOATS, types.int64), emit


@intrinsic
def to_float(_: Any, values: Any) -> Any:
    """Each integer as the nearest float."""
    return _FLOATS(INTS), lambda context, builder, signature, args: builder.sitofp(args[0], _FLOAT_VECTOR)


@intrinsic
def as_float(_: Any, values: Any) -> Any:
    """The floats that have the integers' bits."""
    return _FLOATS(INTS), lambda context, builder, signature, args: builder.bitcast(args[0], _FLOAT_VECTOR)


@intrinsic
def as_int(_: Any, values: Any) -> Any:
    """The integers that have the floats' bits."""
    return INTS(_FLOATS), lambda context, builder, signature, args: builder.bitcast(args[0], INT_VECTOR)


@intrinsic
def to_int(_: Any, values: Any) -> Any:
    """Each float cut towards zero. It must fit."""
    return INTS(_FLOATS), lambda context, builder, signature, args: builder.fptosi(args[0], INT_VECTOR)


@intrinsic
def shift_right(_: Any, values: Any, bits: Any) -> Any:
    """Each integer, taken to have no sign, without its lowest bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(arguments[0], INT_VECTOR([bits.literal_value] * LANES))

    return (INTS(INTS, bits), emit) if isinstance(bits, types.IntegerLiteral) else None


@intrinsic
def square_root(_: Any, values: Any) -> Any:
    """The correctly rounded root of each float."""
    return _FLOATS(_FLOATS), lambda _, builder, __, args: call(builder, "llvm.sqrt.v16f32", _FLOAT_VECTOR, *args)


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the integers, in 64 bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = builder.sext(arguments[0], ir.VectorType(ir.IntType(64), LANES))
        while (half := lanes.type.count // 2) >= 1:
            lanes = builder.add(*(pick(builder, lanes, lanes, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(lanes, INT(0))

    return types.int64(INTS), emit


@intrinsic
def clamp(_: Any, values: Any, low: Any, high: Any) -> Any:
    """Each float held between two bounds. No lane may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result, *bounds = arguments
        for relation, bound in zip("><", bounds, strict=True):
            keep = builder.fcmp_ordered(relation, result, bound, flags=("nnan", "nsz"))
            result = builder.select(keep, result, bound, flags=("nnan", "nsz"))
        return result

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS), emit


@intrinsic
def at_least(_: Any, values: Any, bound: Any) -> Any:
    """An integer whose bit i says whether float lane i reaches the bound."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_FLOATS, _FLOATS), emit


@intrinsic
def every_other(_: Any, first: Any, second: Any) -> Any:
    """Of the 32 integers in two vectors, those at even places and those at odd places."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = [pick(builder, arguments[0], arguments[1], range(start, 2 * LANES, 2)) for start in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(INTS, 2)(INTS, INTS), emit


@intrinsic
def running_sum(_: Any, values: Any, before: Any) -> Any:
    """The cumulative sum of the integers, carried on from the last lane of `before`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, earlier = arguments
        zero = INT_VECTOR([0] * LANES)
        # Sums within each four lanes, then across them: no step asks a 128-bit CPU to shift between registers.
        for step in (1, 2):
            order = [i - step if i % 4 >= step else LANES for i in range(LANES)]
            total = builder.add(total, pick(builder, total, zero, order))
        for half in (4, 8):
            order = [i // half * half - 1 if i // half % 2 else LANES for i in range(LANES)]
            total = builder.add(total, pick(builder, total, zero, order))
        return builder.add(total, pick(builder, earlier, earlier, [LANES - 1] * LANES))

    return INTS(INTS, INTS), emit


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """`counter[0]`, raised by one in the same step, so that no two threads get the same number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", place, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit
