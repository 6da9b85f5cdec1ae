"""The vector instructions that Numba does not find by itself, as portable LLVM.

Each takes the addresses of its arrays, so the caller answers for their bounds.
"""

from typing import Any

from llvmlite import ir

from gpubn._backends import terms
from gpubn._backends.cpu.packing import VECTOR_BYTES
from gpubn._jit import instruction, substitute
from gpubn._jit.native import targets

# `add_bit_rows` reads rows in groups of 16, and its counters hold 255.
ROW_GROUP, MAX_ROWS_A_SUM = 16, 240

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_VECTOR = ir.VectorType(_I64, VECTOR_BYTES // 8)
_BYTES, _COUNTERS = ir.VectorType(_I8, VECTOR_BYTES), ir.VectorType(_I32, VECTOR_BYTES)


def _cgutils() -> Any:
    """Numba's helpers for emitting LLVM. Running cached code must not import them."""
    from numba.core import cgutils

    return cgutils


def _pointer(builder: Any, address: Any, n_bytes: Any, kind: Any) -> Any:
    start = builder.inttoptr(address, _I8.as_pointer())
    return builder.bitcast(builder.gep(start, [n_bytes]), kind.as_pointer())


def _spread(builder: Any, value: Any, kind: Any) -> Any:
    one = builder.insert_element(kind(None), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_I32, kind.count)(None))


@instruction("int64(int64)")
def trailing_zeros(builder: Any, word: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return builder.cttz(word, ir.IntType(1)(1))


@instruction("int64(int64, int64)")
def equal_bits(builder: Any, address: Any, key: Any) -> Any:
    """A bit for each of 64 16-bit keys at `address`: whether it equals the low bits of `key`."""
    kind = ir.VectorType(_I16, 64)
    keys = builder.load(_pointer(builder, address, _I64(0), kind), align=2)
    wanted = _spread(builder, builder.trunc(key, _I16), kind)
    return builder.bitcast(builder.icmp_unsigned("==", keys, wanted), _I64)


@instruction("void(int64, int64, int64)")
def keep_keys(builder: Any, address: Any, word: Any, key: Any) -> None:
    """Of 64 16-bit keys at `address`, replace with `key` those whose bit in `word` is 0."""
    kind = ir.VectorType(_I16, 64)
    keys = _pointer(builder, address, _I64(0), kind)
    kept = builder.bitcast(word, ir.VectorType(ir.IntType(1), 64))
    others = _spread(builder, builder.trunc(key, _I16), kind)
    builder.store(builder.select(kept, builder.load(keys, align=2), others), keys, align=2)


@instruction("int64(int64)")
def count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@instruction("int64(int64, int64, int64)")
def append_rows(builder: Any, address: Any, word: Any, first_row: Any) -> Any:
    """Write `first_row` plus the place of each set bit, as 16-bit numbers. Returns how many.

    Up to 32 numbers past the last are overwritten.
    """
    from numba import config

    # Numba makes machine code of its own first, for the CPU that its settings name.
    is_for_host = config.CPU_NAME is None and config.CPU_FEATURES is None and config.ENABLE_AVX
    can_compress = is_for_host and "+avx512vbmi2" in targets()[0].features
    return (_append_compressed if can_compress else _append_tabled)(
        builder, address, word, first_row
    )


def _append_compressed(builder: Any, address: Any, word: Any, first_row: Any) -> Any:
    """With AVX-512, one instruction gathers the chosen ones of 32 numbers."""
    kind, flags = ir.VectorType(_I16, 32), ir.VectorType(ir.IntType(1), 32)
    compress = _cgutils().get_or_insert_function(
        builder.module,
        ir.FunctionType(kind, [kind, kind, flags]),
        "llvm.x86.avx512.mask.compress.v32i16",
    )
    first, n_written = _spread(builder, builder.trunc(first_row, _I16), kind), _I64(0)
    for half in (0, 32):
        bits = builder.trunc(builder.lshr(word, _I64(half)), _I32)
        rows = builder.add(first, kind(list(range(half, half + 32))))
        chosen = builder.call(compress, [rows, rows, builder.bitcast(bits, flags)])
        target = _pointer(builder, address, builder.mul(n_written, _I64(2)), kind)
        builder.store(chosen, target, align=2)
        n_written = builder.add(n_written, builder.zext(builder.ctpop(bits), _I64))
    return n_written


def _append_tabled(builder: Any, address: Any, word: Any, first_row: Any) -> Any:
    """A table gives the places of each byte's bits at once."""
    kind = ir.VectorType(_I16, 8)
    places = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
    values = ir.ArrayType(kind, 256)([kind([*own, *[0] * (8 - len(own))]) for own in places])
    table = _cgutils().global_constant(builder, builder.module.get_unique_name("places"), values)
    first, n_written = _spread(builder, builder.trunc(first_row, _I16), kind), _I64(0)
    for byte in range(8):
        bits = builder.and_(builder.lshr(word, _I64(8 * byte)), _I64(255))
        rows = builder.add(builder.load(builder.gep(table, [_I64(0), bits])), first)
        target = _pointer(builder, address, builder.mul(n_written, _I64(2)), kind)
        builder.store(rows, target, align=2)
        first, n_written = (
            builder.add(first, kind([8] * 8)),
            builder.add(n_written, builder.ctpop(bits)),
        )
    return n_written


@instruction("UniTuple(float64, 2)(float64)")
def _frexp(builder: Any, number: Any) -> Any:
    """For a positive, normal number. Unlike a call into the C library, it can be vectorised."""
    double, bits = ir.DoubleType(), builder.bitcast(number, _I64)
    fraction = builder.and_(bits, _I64((1 << 52) - 1))
    mantissa = builder.bitcast(builder.or_(fraction, _I64(1022 << 52)), double)
    # The exponent's bits, placed at the bottom of the float 2^52, which is then taken away.
    shifted = builder.bitcast(builder.or_(builder.lshr(bits, _I64(52)), _I64(1075 << 52)), double)
    exponent = builder.fsub(shifted, double(2.0**52 + 1022))
    return _cgutils().pack_array(builder, [mantissa, exponent])


substitute(terms.frexp, _frexp)


@instruction("void(int64, int64, int64, int64, int64, int64, int64)")
def add_bit_rows(
    builder: Any, base: Any, stride: Any, rows: Any, count: Any, shift: Any, out: Any, width: Any
) -> None:
    """Add one vector of each of `count` bit rows, times 2^shift, to the 32-bit counts at `out`.

    Row r starts `stride` · r bytes after `base`. The 16-bit numbers at `rows` are read in groups.
    Of the vector's 256 columns, those from `width` on are left out. It is a multiple of 32.
    """
    counters = _transposed(builder, _summed_in_planes(builder, base, stride, rows, count))
    shifts = _spread(builder, builder.trunc(shift, _I32), _COUNTERS)
    for bit, small in enumerate(counters):
        with builder.if_then(builder.icmp_signed("<", _I64(VECTOR_BYTES * bit), width)):
            target = _pointer(builder, out, _I64(4 * VECTOR_BYTES * bit), _COUNTERS)
            wide = builder.shl(builder.zext(builder.bitcast(small, _BYTES), _COUNTERS), shifts)
            builder.store(builder.add(builder.load(target, align=4), wide), target, align=4)


def _summed_in_planes(builder: Any, base: Any, stride: Any, rows: Any, count: Any) -> list[Any]:
    """Eight vectors, in which plane p holds bit p of each column's sum.

    Harley and Seal's carry-save adders add 256 columns of a row in about five instructions.
    """
    planes = [_cgutils().alloca_once_value(builder, _VECTOR(None)) for _ in range(8)]

    def carry_of(level: int, first: Any) -> Any:
        """Add 2^level rows into the planes below `level`, and give what is carried out."""
        if level == 0:
            row = builder.load(_pointer(builder, rows, builder.mul(first, _I64(2)), _I16))
            offset = builder.mul(builder.zext(row, _I64), stride)
            # A table that was unpickled may lie anywhere.
            return builder.load(_pointer(builder, base, offset, _VECTOR), align=1)
        a = carry_of(level - 1, first)
        b = carry_of(level - 1, builder.add(first, _I64(1 << (level - 1))))
        plane, odd = builder.load(planes[level - 1]), builder.xor(a, b)
        builder.store(builder.xor(plane, odd), planes[level - 1])
        return builder.or_(builder.and_(a, b), builder.and_(plane, odd))

    levels = ROW_GROUP.bit_length() - 1
    with _cgutils().for_range_slice(builder, _I64(0), count, _I64(ROW_GROUP)) as (first, _):
        carry = carry_of(levels, first)
        for higher in planes[levels:]:
            plane = builder.load(higher)
            builder.store(builder.xor(plane, carry), higher)
            carry = builder.and_(plane, carry)
    return [builder.load(plane) for plane in planes]


def _transposed(builder: Any, planes: list[Any]) -> list[Any]:
    """Swap the two indices of "bit j of vector p" within every byte, which gives byte counters."""
    planes = list(planes)
    for distance, byte in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        mask = _VECTOR([int.from_bytes(bytes([byte]) * 8)] * _VECTOR.count)
        shift = _VECTOR([distance] * _VECTOR.count)
        for low in (p for p in range(8) if not p & distance):
            moved = builder.xor(builder.lshr(planes[low], shift), planes[low + distance])
            swapped = builder.and_(moved, mask)
            planes[low] = builder.xor(planes[low], builder.shl(swapped, shift))
            planes[low + distance] = builder.xor(planes[low + distance], swapped)
    return planes
