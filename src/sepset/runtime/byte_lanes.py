"""Sixty-four bytes as one value inside a kernel, on any processor. Sums stop at 255, and no bounds are checked."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

from sepset.runtime.simd import address, intrinsic, repeated, typed

LANES, TABLE = 64, 32

_BYTE, _LANE = ir.IntType(8), ir.IntType(32)
_BYTES = ir.VectorType(_BYTE, LANES)
_SHUFFLES = {
    "+avx512bw": ("x86.avx512.pshuf.b.512", 64),
    "+avx2": ("x86.avx2.pshuf.b", 32),
    "+ssse3": ("x86.ssse3.pshuf.b.128", 16),
    "aarch64": ("aarch64.neon.tbl1.v16i8", 16),
    "arm64": ("aarch64.neon.tbl1.v16i8", 16),
}


class _BytesType(types.Type):
    def __init__(self) -> None:
        super().__init__("sepset_bytes")


_VECTOR = _BytesType()
extending.register_model(_BytesType)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _BYTES))


def _called(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _lanes(numbers: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(_LANE, len(numbers)), list(numbers))


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """A number from 0 to 255 in every lane."""
    return typed(_VECTOR, (types.int64,), lambda _, builder, own: repeated(builder, builder.trunc(own, _BYTE), LANES))


@intrinsic
def load(typing: Any, values: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, array: Any, index: Any) -> Any:
        place = address(context, builder, values, array, index)
        return builder.load(builder.bitcast(place, _BYTES.as_pointer()), align=1)

    return typed(_VECTOR, (values, types.int64), emit)


@intrinsic
def store(typing: Any, values: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, array: Any, index: Any, lanes: Any) -> Any:
        place = address(context, builder, values, array, index)
        builder.store(lanes, builder.bitcast(place, _BYTES.as_pointer()), align=1)
        return context.get_dummy_value()

    return typed(types.none, (values, types.int64, _VECTOR), emit)


def _shuffled(context: Any, builder: Any, table: Any, places: Any) -> Any:
    """The bytes of a table of 16 at `places`. LLVM has no such instruction for all processors."""
    triple, _, features = context.codegen().magic_tuple()
    at_hand = [*features.split(","), triple.split("-")[0]]
    name, width = next((shuffle for sign, shuffle in _SHUFFLES.items() if sign in at_hand), (None, 1))
    if name is None:
        found = ir.Constant(_BYTES, ir.Undefined)
        for lane in map(_LANE, range(LANES)):
            own = builder.extract_element(table, builder.extract_element(places, lane))
            found = builder.insert_element(found, own, lane)
        return found
    table = builder.shuffle_vector(table, table, _lanes([lane % 16 for lane in range(width)]))
    parts = [builder.shuffle_vector(places, places, _lanes(range(at, at + width))) for at in range(0, LANES, width)]
    parts = [_called(builder, name, table, part) for part in parts]
    while len(parts) > 1:
        both = _lanes(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(*parts[at : at + 2], both) for at in range(0, len(parts), 2)]
    return parts[0]


@intrinsic
def look_up(typing: Any, values: Any, start: Any, places: Any) -> Any:
    """values[start + places % TABLE]"""

    def emit(context: Any, builder: Any, array: Any, index: Any, lanes: Any) -> Any:
        tables = builder.bitcast(address(context, builder, values, array, index), ir.VectorType(_BYTE, 16).as_pointer())
        low, high = (builder.and_(lanes, ir.Constant(_BYTES, bits)) for bits in (15, 16))
        halves = (builder.load(builder.gep(tables, [_LANE(half)]), align=1) for half in range(2))
        in_first = builder.icmp_unsigned("==", high, ir.Constant(_BYTES, 0))
        return builder.select(in_first, *(_shuffled(context, builder, half, low) for half in halves))

    return typed(_VECTOR, (values, types.int64, _VECTOR), emit)


@intrinsic
def plus(typing: Any, left: Any, right: Any) -> Any:
    return typed(_VECTOR, (_VECTOR, _VECTOR), lambda _, builder, *values: _called(builder, "uadd.sat.v64i8", *values))


@intrinsic
def least(typing: Any, left: Any, right: Any) -> Any:
    return typed(_VECTOR, (_VECTOR, _VECTOR), lambda _, builder, *values: _called(builder, "umin.v64i8", *values))


@intrinsic
def if_equal(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(_: Any, builder: Any, one: Any, other: Any, *choices: Any) -> Any:
        return builder.select(builder.icmp_unsigned("==", one, other), *choices)

    return typed(_VECTOR, (_VECTOR,) * 4, emit)


@intrinsic
def lanes_up_to(typing: Any, vector: Any, limits: Any) -> Any:
    """A bit for each lane that is at most its limit."""

    def emit(_: Any, builder: Any, *values: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned("<=", *values), ir.IntType(LANES))

    return typed(types.uint64, (_VECTOR, _VECTOR), emit)
