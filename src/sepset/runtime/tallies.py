"""256 counters of sixteen bits as one value inside a kernel. As in `simd`, no bounds are checked."""

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import types

from sepset.runtime.simd import address, intrinsic, repeated, typed

COUNTERS = 256
MOST = 2**16 - 1

_SHORTS = ir.VectorType(ir.IntType(16), COUNTERS)
_FLAGS = ir.VectorType(ir.IntType(1), COUNTERS)


class _TallyType(types.Type):
    def __init__(self) -> None:
        super().__init__("sepset_tally")


_TALLY = _TallyType()
extending.register_model(_TallyType)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _SHORTS))


@intrinsic
def zeros(typing: Any) -> Any:
    return typed(_TALLY, (), lambda *_: ir.Constant(_SHORTS, None))


@intrinsic
def add_flagged(typing: Any, tally: Any, words: Any, start: Any, amount: Any) -> Any:
    """Add the amount to the counters whose bit is set in words[start : start + 4], which have 64 bits each."""

    def emit(context: Any, builder: Any, counters: Any, array: Any, index: Any, value: Any) -> Any:
        flags = builder.bitcast(address(context, builder, words, array, index), _FLAGS.as_pointer())
        raised = builder.add(counters, repeated(builder, value, COUNTERS))
        return builder.select(builder.load(flags, align=8), raised, counters)

    return typed(_TALLY, (_TALLY, words, types.int64, types.uint16), emit)


@intrinsic
def store(typing: Any, shorts: Any, tally: Any) -> Any:
    def emit(context: Any, builder: Any, array: Any, counters: Any) -> Any:
        start = address(context, builder, shorts, array, ir.IntType(64)(0))
        builder.store(counters, builder.bitcast(start, _SHORTS.as_pointer()), align=2)
        return context.get_dummy_value()

    return typed(types.none, (shorts, _TALLY), emit)
