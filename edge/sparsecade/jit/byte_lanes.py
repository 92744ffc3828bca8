"""Operations on the bytes inside lanes, which name an instruction for each kind of CPU.

Every CPU gives the same result. Nothing here checks an index.
"""

import re
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsecade.jit.lanes import BYTE, INT, INT_VECTOR, INTS, LANES, QUAD, address, call, cpu_has, is_arm64, join, pick

WINDOW = 16  # the bytes that one shuffle chooses from
NO_BYTE = 0x80  # picks 0 instead
_SHORT = ir.IntType(16)
_ARM_WITH_DOT_PRODUCT = re.compile(r"cortex-(a55|a7[5-8]|a[57]\d\d|x\d)|neoverse|apple-m")  # LLVM may list no feature


def _as(builder: Any, vector: Any, element: ir.IntType) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(element, vector.type.count * vector.type.element.width // element.width)
    )


def _by_register(builder: Any, size: int, emit: Callable[..., Any], *vectors: Any) -> Any:
    """Cut integer vectors into registers of `size` bytes, emit code for each, and join the results."""
    parts = [
        emit(*(pick(builder, vector, vector, range(at, at + size // 4)) for vector in vectors))
        for at in range(0, LANES, size // 4)
    ]
    return _as(builder, join(builder, parts), INT)


def _x86_bytes(context: Any) -> tuple[int, str, str, str] | None:
    """The widest registers with byte instructions, and their shuffle, multiply-add of bytes and that of shorts."""
    for feature, size, names in (
        ("avx512bw", 64, ("avx512.pshuf.b.512", "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")),
        ("avx2", 32, ("avx2.pshuf.b", "avx2.pmadd.ub.sw", "avx2.pmadd.wd")),
        ("ssse3", 16, ("ssse3.pshuf.b.128", "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd")),
    ):
        if cpu_has(context, feature):
            shuffle, of_bytes, of_shorts = (f"llvm.x86.{name}" for name in names)
            return size, shuffle, of_bytes, of_shorts
    return None


def _shuffled(context: Any, builder: Any, windows: list[Any], picks: Any, used: tuple[int, ...]) -> Any:
    """For each quad of lanes, the bytes of its window that `picks` names. Bytes of a lane not `used` name NO_BYTE."""
    if (shuffle := (WINDOW, "llvm.aarch64.neon.tbl1.v16i8") if is_arm64(context) else _x86_bytes(context)) is None:
        picks, result = _as(builder, picks, BYTE), ir.VectorType(BYTE, 4 * LANES)(None)
        for at in (4 * lane + byte for lane in range(LANES) for byte in used):
            entry = builder.extract_element(windows[at // WINDOW], builder.extract_element(picks, INT(at)))
            result = builder.insert_element(result, entry, INT(at))
        return _as(builder, result, INT)

    def emit(*vectors: Any) -> Any:
        table, wanted = (_as(builder, vector, BYTE) for vector in vectors)
        return call(builder, shuffle[1], table.type, table, wanted)

    return _by_register(builder, shuffle[0], emit, _as(builder, join(builder, windows), INT), picks)


@intrinsic
def look_up(_: Any, table: Any, bins: Any) -> Any:
    """`table[bins]`, for a table of 16 unsigned bytes and integer lanes from 0 to 15."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = builder.load(address(context, builder, table, arguments[0], INT(0), WINDOW), align=1)
        picks = builder.or_(arguments[1], INT_VECTOR([-256] * LANES))
        return _shuffled(context, builder, [entries] * (LANES // QUAD), picks, (0,))

    return INTS(table, INTS), emit


@intrinsic
def pick_bytes(_: Any, array: Any, index: Any, windows: Any, picks: Any) -> Any:
    """Each quad reads WINDOW bytes at its offset from `index`. Each half of a lane gets the one that `picks` names."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts = [builder.add(arguments[1], offset) for offset in cgutils.unpack_tuple(builder, arguments[2])]
        read = [builder.load(address(context, builder, array, arguments[0], at, WINDOW), align=1) for at in starts]
        return _shuffled(context, builder, read, arguments[3], (0, 2))

    return INTS(array, types.intp, types.UniTuple(types.intp, LANES // QUAD), INTS), emit


def _in_one_instruction(context: Any) -> tuple[int, str, ir.IntType] | None:
    """The register size, name and operand type of the CPU's dot product of bytes."""
    if is_arm64(context):
        able = cpu_has(context, "dotprod") or _ARM_WITH_DOT_PRODUCT.match(context.codegen().magic_tuple()[1])
        return (16, "llvm.aarch64.neon.sdot.v4i32.v16i8", BYTE) if able else None
    if cpu_has(context, "avx512vnni"):
        return 64, "llvm.x86.avx512.vpdpbusd.512", INT
    return (32, "llvm.x86.avx512.vpdpbusd.256", INT) if cpu_has(context, "avxvnni") else None


def _repeated(builder: Any, place: Any, element: ir.IntType, index: int = 0) -> Any:
    """One number from memory, once for each lane."""
    number = builder.load(builder.gep(builder.bitcast(place, element.as_pointer()), [INT(index)]), align=1)
    vector = builder.insert_element(ir.VectorType(element, LANES)(None), number, INT(0))
    return pick(builder, vector, vector, [0] * LANES)


def _sums_of_two(builder: Any, place: Any, weights: Any) -> Any:
    """In each lane's two halves, the products of its first and third byte, and of its second and fourth."""
    shorts, products = _as(builder, weights, _SHORT), []
    for half in (0, 1):
        pairs = _repeated(builder, place, _SHORT, half), pick(builder, shorts, shorts, range(half, 2 * LANES, 2))
        products.append(builder.mul(*(builder.sext(_as(builder, each, BYTE), shorts.type) for each in pairs)))
    return _as(builder, builder.add(*products), INT)


@intrinsic
def dot_product(_: Any, sums: Any, array: Any, index: Any, weights: Any) -> Any:
    """Each lane of `sums`, plus its four signed bytes in `weights` times the four bytes from `array[index]` on.

    Those must be below 128: they are then the same with and without a sign, and two products fit 16 bits.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = address(context, builder, array, arguments[1], arguments[2], 4)
        vectors = arguments[0], _repeated(builder, place, INT), arguments[3]

        if instruction := _in_one_instruction(context):
            size, name, operand = instruction

            def whole(sums: Any, *factors: Any) -> Any:
                return call(builder, name, sums.type, sums, *(_as(builder, each, operand) for each in factors))

            return _by_register(builder, size, whole, *vectors)

        if x86 := _x86_bytes(context):
            size, _, of_bytes, of_shorts = x86
            ones = ir.VectorType(_SHORT, size // 2)([1] * (size // 2))

            def in_steps(sums: Any, *factors: Any) -> Any:
                pairs = call(builder, of_bytes, ones.type, *(_as(builder, each, BYTE) for each in factors))
                return builder.add(sums, call(builder, of_shorts, sums.type, pairs, ones))

            return _by_register(builder, size, in_steps, *vectors)

        def add_halves(sums: Any, pairs: Any) -> Any:
            if is_arm64(context):
                name = "llvm.aarch64.neon.saddlp.v4i32.v8i16"
                return builder.add(sums, call(builder, name, sums.type, _as(builder, pairs, _SHORT)))
            half = sums.type([16] * QUAD)
            return builder.add(
                sums, builder.add(builder.ashr(builder.shl(pairs, half), half), builder.ashr(pairs, half))
            )

        return _by_register(builder, 16, add_halves, arguments[0], _sums_of_two(builder, place, arguments[3]))

    return INTS(INTS, array, types.intp, INTS), emit


@intrinsic
def sums_in_registers(_: Any) -> Any:
    """How many vectors of sums the registers hold beside a `dot_product`. It is known when the kernel is compiled."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        roomy = cpu_has(context, "avx2") or _in_one_instruction(context)
        return context.get_constant(types.intp, 12 if cpu_has(context, "avx512bw") else 6 if roomy else 3)

    return types.intp(), emit


@intrinsic
def store_bytes(_: Any, array: Any, index: Any, values: Any) -> Any:
    """Write the lowest byte of each integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = address(context, builder, array, arguments[0], arguments[1], LANES)
        builder.store(builder.trunc(arguments[2], ir.VectorType(BYTE, LANES)), place, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, INTS), emit
