"""The function by which Python calls a kernel, in LLVM.

It stands in for Numba's dispatcher and wrapper, which cannot run without Numba. It relies only on
Python's stable interface and on the fields of an array, so it suits any version of either.
"""

from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gpubn._jit.native import ENTRY

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_OBJECT, _WORDS = _BYTE.as_pointer(), _WORD.as_pointer()
_RECORD = _INT(np.dtype(np.void).num)
# The place and the type of fields, in bytes past an object's header: every object's class, then
# those of NumPy's `PyArrayObject` and `PyArray_Descr`.
_FIELDS = {
    "class": (-8, _WORD),
    "data": (0, _OBJECT),
    "ndim": (8, _INT),
    "shape": (16, _WORDS),
    "strides": (24, _WORDS),
    "dtype": (40, _OBJECT),
    "flags": (48, _INT),
    "byteorder": (10, _BYTE),
    "num": (12, _INT),
}


def entry_module(compiled: Any) -> Any:
    """`ENTRY(error_class, fingerprint, arguments)` gives `NotImplemented` for other types."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(ENTRY)
    function = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT, _WORDS, _OBJECT]), ENTRY)
    error_class, fingerprint, given = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    reader = _Reader(context, builder, fingerprint)
    arguments, python = reader.members(signature.args, given), reader.python

    kernel = context.declare_function(module, compiled.fndesc)
    thread = python.save_thread()
    status, answer = context.call_conv.call_function(
        builder, kernel, signature.return_type, signature.args, arguments
    )
    python.restore_thread(thread)
    with builder.if_then(status.is_error):
        python.err_set_string(error_class, "A compiled loop raised an exception.")
        builder.ret(_OBJECT(None))
    builder.ret(python.from_native_value(signature.return_type, answer))
    return module


class _Reader:
    """Turns Python's objects into Numba's values, and checks them against the fingerprint."""

    def __init__(self, context: Any, builder: Any, fingerprint: Any) -> None:
        self._context, self._builder = context, builder
        self.python = context.get_python_api(builder)
        self._expected = (builder.load(builder.gep(fingerprint, [_WORD(x)])) for x in count())
        self._refusal = builder.append_basic_block()
        with builder.goto_block(self._refusal):
            self.python.incref(refusal := self.python.get_c_object("_Py_NotImplementedStruct"))
            builder.ret(refusal)

    def members(self, kinds: Any, value: Any) -> list[Any]:
        self._expect(self._field(value, "class"))
        self._expect(self.python.tuple_size(value))
        return [self._read(x, self.python.tuple_getitem(value, at)) for at, x in enumerate(kinds)]

    def _read(self, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return self._context.make_tuple(self._builder, kind, self.members(kind, value))
        self._expect(self._field(value, "class"))
        if isinstance(kind, types.Array):
            return self._read_array(kind, value)
        number = self.python.to_native_value(kind, value)
        with self._builder.if_then(number.is_error):
            self._builder.ret(_OBJECT(None))
        return number.value

    def _read_array(self, kind: Any, value: Any) -> Any:
        context, builder = self._context, self._builder
        flags, dtype = self._field(value, "flags"), self._field(value, "dtype")
        is_c_order = builder.trunc(flags, ir.IntType(1))
        is_record = builder.icmp_signed("==", number := self._field(dtype, "num"), _RECORD)
        byte_order = builder.zext(self._field(dtype, "byteorder"), _WORD)
        self._expect(
            self._field(value, "ndim"),
            builder.select(is_c_order, _INT(1), builder.and_(flags, _INT(2))),
            number,
            builder.select(is_record, builder.ptrtoint(dtype, _WORD), byte_order),
        )
        shape, strides = (
            [builder.load(builder.gep(first, [_WORD(axis)])) for axis in range(kind.ndim)]
            for first in (self._field(value, "shape"), self._field(value, "strides"))
        )
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(self._field(value, "data"), array.data.type)
        size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
        )
        return array._getvalue()

    def _field(self, value: Any, name: str) -> Any:
        place, kind = _FIELDS[name]
        address = self._builder.gep(value, [_WORD(object.__basicsize__ + place)])
        return self._builder.load(self._builder.bitcast(address, kind.as_pointer()))

    def _expect(self, *found: Any) -> None:
        builder, differences = self._builder, _WORD(0)
        for each in found:
            difference = builder.xor(builder.zext(each, _WORD), next(self._expected))
            differences = builder.or_(differences, difference)
        rest = builder.append_basic_block()
        builder.cbranch(builder.icmp_unsigned("==", differences, _WORD(0)), rest, self._refusal)
        builder.position_at_end(rest)
