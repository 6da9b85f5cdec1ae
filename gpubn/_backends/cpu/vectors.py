"""The vector instructions that Numba does not find by itself, as portable LLVM.

Each takes the addresses of its arrays, so the caller answers for their bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_FEATURES = binding.get_host_cpu_features()
# 64-bit words in a vector.
LANES = 8 if _FEATURES.get("avx512bw") else 4
HAS_VECTOR_POPCOUNT = bool(_FEATURES.get("avx512vpopcntdq"))
# `count_block` meets this many masks with this many columns.
BLOCK = 4
# `add_rows` reads row numbers in groups of 16, and counts to 255.
ROW_GROUP, MOST_ROWS = 16, 240

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_VECTOR, _BYTES = ir.VectorType(_I64, LANES), ir.VectorType(_I8, 64)


def _instruction(result: Any, n_arguments: int) -> Callable[[Any], Callable[..., Any]]:
    """Turn a function that emits LLVM for 64-bit arguments into one that compiled code calls."""

    def define(emit: Any) -> Any:
        signature = result(*[types.int64] * n_arguments)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return emit(builder, *arguments) or context.get_dummy_value()

        typers = {
            1: lambda context, a: (signature, generate),
            2: lambda context, a, b: (signature, generate),
            5: lambda context, a, b, c, d, e: (signature, generate),
            7: lambda context, a, b, c, d, e, f, g: (signature, generate),
        }
        return intrinsic(typers[n_arguments])

    return define


def _pointer(builder: Any, address: Any, offset: Any, size: int, kind: Any) -> Any:
    """To a `kind` that lies `offset` steps of `size` bytes on."""
    start = builder.inttoptr(address, _I8.as_pointer())
    return builder.bitcast(builder.gep(start, [builder.mul(offset, _I64(size))]), kind.as_pointer())


def _spread(builder: Any, value: Any, kind: Any) -> Any:
    one = builder.insert_element(kind(None), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_I32, kind.count)(None))


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [argument])


@_instruction(types.int64, 1)
def popcount(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@_instruction(types.int64, 2)
def equal_bits(builder: Any, address: Any, value: Any) -> Any:
    """A bit for each of 64 bytes: whether it equals `value`."""
    found = builder.load(_pointer(builder, address, _I64(0), 1, _BYTES), align=1)
    wanted = _spread(builder, builder.trunc(value, _I8), _BYTES)
    return builder.bitcast(builder.icmp_unsigned("==", found, wanted), _I64)


@_instruction(types.void, 5)
def count_block(builder: Any, masks: Any, columns: Any, stride: Any, words: Any, out: Any) -> None:
    """Popcount BLOCK masks against BLOCK columns; `out` gets a word a mask, 16 bits a column."""
    sums = [
        [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(BLOCK)]
        for _ in range(BLOCK)
    ]
    with cgutils.for_range_slice(builder, _I64(0), words, _I64(LANES)) as (word, _):
        places = [builder.add(word, builder.mul(stride, _I64(row))) for row in range(BLOCK)]
        left, right = (
            [builder.load(_pointer(builder, start, at, 8, _VECTOR), align=8) for at in places]
            for start in (masks, columns)
        )
        for mask, totals in zip(left, sums, strict=True):
            for column, total in zip(right, totals, strict=True):
                both = builder.and_(mask, column)
                ones = _call(builder, f"llvm.ctpop.v{LANES}i64", _VECTOR, both)
                builder.store(builder.add(builder.load(total), ones), total)
    for row, totals in enumerate(sums):
        packed = _VECTOR(None)
        for column, total in enumerate(totals):
            shifted = builder.shl(builder.load(total), _VECTOR([16 * column] * LANES))
            packed = builder.or_(packed, shifted)
        word = _call(builder, f"llvm.vector.reduce.add.v{LANES}i64", _I64, packed)
        builder.store(word, _pointer(builder, out, _I64(row), 8, _I64))


@_instruction(types.void, 7)
def add_rows(
    builder: Any, rows: Any, words: Any, numbers: Any, count: Any, blank: Any, shift: Any, out: Any
) -> None:
    """Add up `count` bit rows of `words` words each, into one 64-bit counter a bit at `out`.

    Each weighs 2^shift, and row `blank` holds zeros. The sum is kept in eight bit planes, by Harley
    and Seal's carry-save adders, which cost two instructions a row.
    """
    planes = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(8)]

    def carry_of(level: int, first: Any) -> Any:
        """Add 2^level rows into the planes below `level`, and give what is carried out."""
        if level == 0:
            number = builder.zext(builder.load(_pointer(builder, numbers, first, 4, _I32)), _I64)
            number = builder.select(builder.icmp_signed("<", first, count), number, blank)
            place = builder.mul(number, words)
            return builder.load(_pointer(builder, rows, place, 8, _VECTOR), align=8)
        a = carry_of(level - 1, first)
        b = carry_of(level - 1, builder.add(first, _I64(1 << level - 1)))
        plane = builder.load(planes[level - 1])
        odd = builder.xor(a, b)
        builder.store(builder.xor(plane, odd), planes[level - 1])
        return builder.or_(builder.and_(a, b), builder.and_(plane, odd))

    with cgutils.for_range_slice(builder, _I64(0), count, _I64(ROW_GROUP)) as (first, _):
        carry = carry_of(4, first)
        for higher in planes[4:]:
            plane = builder.load(higher)
            builder.store(builder.xor(plane, carry), higher)
            carry = builder.and_(plane, carry)

    spilled = builder.ptrtoint(cgutils.alloca_once(builder, _VECTOR, size=8), _I64)
    for level, plane in enumerate(planes):
        builder.store(
            builder.load(plane), _pointer(builder, spilled, _I64(level), 8 * LANES, _VECTOR)
        )
    counters = ir.VectorType(_I64, 64)
    with cgutils.for_range(builder, words) as loop:
        sums = _BYTES(None)
        for level in range(8):
            place = builder.add(loop.index, _I64(LANES * level))
            word = builder.load(_pointer(builder, spilled, place, 8, _I64))
            bits = builder.bitcast(word, ir.VectorType(ir.IntType(1), 64))
            sums = builder.select(bits, builder.add(sums, _BYTES([1 << level] * 64)), sums)
        target = _pointer(builder, out, loop.index, 512, counters)
        weighed = builder.shl(builder.zext(sums, counters), _spread(builder, shift, counters))
        builder.store(builder.add(builder.load(target, align=8), weighed), target, align=8)
