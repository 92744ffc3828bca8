"""Sixteen 32-bit lanes as a numba type, so that kernels say `a + b` and get vector instructions.

LLVM cuts a vector to what the CPU has: one AVX-512 register, two of AVX2, four of NEON or SSE. Only `look_up` names
an instruction. Integer lanes wrap around. Nothing here checks an index.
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

_BYTE, _INT = ir.IntType(8), ir.IntType(32)
_INT_VECTOR, _FLOAT_VECTOR = ir.VectorType(_INT, LANES), ir.VectorType(ir.FloatType(), LANES)


def aligned(count: int, kind: type = np.int32) -> np.ndarray:
    """Zeros of a 32-bit type that start on a vector's boundary."""
    memory: np.ndarray = np.zeros(count + LANES, kind)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


class _LanesType(types.Type):
    pass


_INTS, _FLOATS = _LanesType("ints"), _LanesType("floats")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _INT_VECTOR if kind == _INTS else _FLOAT_VECTOR)


def _pick(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), list(order)))


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [_pick(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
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
        return getattr(builder, on_ints if signature.return_type == _INTS else on_floats)(*arguments)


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
        vector = builder.insert_element((_FLOAT_VECTOR if real else _INT_VECTOR)(None), number, _INT(0))
        return _pick(builder, vector, vector, [0] * LANES)

    return (_FLOATS if real else _INTS)(value), emit


def _addresses(context: Any, builder: Any, kinds: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """Where the lanes lie, for the arguments `array, index, quads`."""
    array, index, quads = arguments
    if isinstance(kinds[2], types.NoneType):
        return [_address(context, builder, kinds[0], array, index, LANES)]
    starts = [builder.add(index, offset) for offset in cgutils.unpack_tuple(builder, quads)]
    return [_address(context, builder, kinds[0], array, start, QUAD) for start in starts]


def _quads_type(quads: Any) -> Any:
    return quads if isinstance(quads, types.NoneType) else types.UniTuple(types.intp, LANES // QUAD)


@intrinsic
def load(_: Any, array: Any, index: Any, quads: Any) -> Any:
    """16 numbers in a row if `quads` is None, else four at each of its four offsets. Bytes come as floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = _addresses(context, builder, signature.args, arguments)
        lanes = _join(builder, [builder.load(at, align=array.dtype.bitwidth // 8) for at in places])
        return builder.sitofp(builder.zext(lanes, _INT_VECTOR), _FLOAT_VECTOR) if array.dtype == types.uint8 else lanes

    kind = _FLOATS if array.dtype in (types.float32, types.uint8) else _INTS
    return kind(array, types.intp, _quads_type(quads)), emit


@intrinsic
def store(_: Any, array: Any, index: Any, quads: Any, values: Any) -> Any:
    """Write the lanes to the places that `load` reads, in order."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places, lanes = _addresses(context, builder, signature.args, arguments[:3]), arguments[3]
        count = LANES // len(places)
        for n, at in enumerate(places):
            builder.store(_pick(builder, lanes, lanes, range(n * count, (n + 1) * count)), at, align=4)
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
    return _FLOATS(_INTS), lambda context, builder, signature, args: builder.sitofp(args[0], _FLOAT_VECTOR)


@intrinsic
def to_int(_: Any, values: Any) -> Any:
    """Each float cut towards zero. It must fit."""
    return _INTS(_FLOATS), lambda context, builder, signature, args: builder.fptosi(args[0], _INT_VECTOR)


@intrinsic
def square_root(_: Any, values: Any) -> Any:
    """The correctly rounded root of each float."""
    return _FLOATS(_FLOATS), lambda context, builder, signature, args: _call(builder, "llvm.sqrt.v16f32", *args)


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """`first * second + addend`, in one instruction where the CPU has it."""
    signature = _FLOATS(_FLOATS, _FLOATS, _FLOATS)
    return signature, lambda context, builder, signature, args: _call(builder, "llvm.fmuladd.v16f32", *args)


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        while (half := lanes.type.count // 2) >= 1:
            lanes = builder.fadd(*(_pick(builder, lanes, lanes, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(lanes, _INT(0))

    return types.float32(_FLOATS), emit


@intrinsic
def has_wide_registers(_: Any) -> Any:
    """Whether one register holds all the lanes. It is known when the kernel is compiled."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512f" in context.codegen().magic_tuple()[2].split(","))

    return types.boolean(), emit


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
        halves = [_pick(builder, arguments[0], arguments[1], range(start, 2 * LANES, 2)) for start in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_INTS, 2)(_INTS, _INTS), emit


@intrinsic
def running_sum(_: Any, values: Any, before: Any) -> Any:
    """The cumulative sum of the integers, carried on from the last lane of `before`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, earlier = arguments
        zero = _INT_VECTOR([0] * LANES)
        # Sums within each four lanes, then across them: no step asks a 128-bit CPU to shift between registers.
        for step in (1, 2):
            order = [i - step if i % 4 >= step else LANES for i in range(LANES)]
            total = builder.add(total, _pick(builder, total, zero, order))
        for half in (4, 8):
            order = [i // half * half - 1 if i // half % 2 else LANES for i in range(LANES)]
            total = builder.add(total, _pick(builder, total, zero, order))
        return builder.add(total, _pick(builder, earlier, earlier, [LANES - 1] * LANES))

    return _INTS(_INTS, _INTS), emit


def _byte_shuffle(context: Any) -> tuple[str, int] | None:
    """The instruction that looks bytes up in a table of 16, and how many it takes at once."""
    triple, _, features = context.codegen().magic_tuple()
    if triple.startswith(("aarch64", "arm64")):
        return "llvm.aarch64.neon.tbl1.v16i8", 16
    for feature, name, count in (
        ("+avx512bw", "llvm.x86.avx512.pshuf.b.512", 64),
        ("+avx2", "llvm.x86.avx2.pshuf.b", 32),
        ("+ssse3", "llvm.x86.ssse3.pshuf.b.128", 16),
    ):
        if feature in features.split(","):
            return name, count
    return None


@intrinsic
def look_up(_: Any, table: Any, bins: Any) -> Any:
    """`table[bins]`, for a table of 16 unsigned bytes and integer lanes from 0 to 15."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = builder.load(_address(context, builder, table, arguments[0], _INT(0), 16), align=1)
        result = arguments[1]
        if (shuffle := _byte_shuffle(context)) is None:
            for i in map(_INT, range(LANES)):
                entry = builder.extract_element(entries, builder.extract_element(arguments[1], i))
                result = builder.insert_element(result, builder.zext(entry, _INT), i)
            return result
        name, count = shuffle
        # Both instructions give 0 for an index with its top bit set: that clears the upper bytes of each lane.
        wanted = builder.bitcast(builder.or_(result, _INT_VECTOR([-256] * LANES)), ir.VectorType(_BYTE, 4 * LANES))
        entries = _pick(builder, entries, entries, [i % 16 for i in range(count)])
        parts = [_pick(builder, wanted, wanted, range(at, at + count)) for at in range(0, 4 * LANES, count)]
        return builder.bitcast(_join(builder, [_call(builder, name, entries, part) for part in parts]), _INT_VECTOR)

    return _INTS(table, _INTS), emit


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """`counter[0]`, raised by one in the same step, so that no two threads get the same number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", place, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit
