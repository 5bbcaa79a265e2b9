"""Functions for kernels: `exp` and `log` that a loop can vectorise, as the C library's cannot be, and digamma."""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from sepset.runtime.compilation import inlined, subroutine
from sepset.runtime.simd import if_above, intrinsic, spread, typed

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # a multiple of the first is exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a whole number in the lowest bits
_ROUNDER_BITS = 0x4338000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 1, -2))
_BERNOULLI_NUMBERS = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)  # B14 down to B2
_DIGAMMA_SERIES = tuple(number / (14 - 2 * place) for place, number in enumerate(_BERNOULLI_NUMBERS))
_ASYMPTOTIC_FROM = 12.0


def _as_bits(builder: Any, value: Any, *constants: int) -> list[Any]:
    """A double or a vector as integers, and the constants in the same type."""
    kind = ir.VectorType(ir.IntType(64), value.type.count) if isinstance(value.type, ir.VectorType) else ir.IntType(64)
    return [builder.bitcast(value, kind), *(ir.Constant(kind, constant) for constant in constants)]


@intrinsic
def _power_of_two(typing: Any, rounded: Any) -> Any:
    """Of the whole number to which _ROUNDER was added."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        bits, bias, shift = _as_bits(builder, value, 1023, 52)
        return builder.bitcast(builder.shl(builder.add(bits, bias), shift), value.type)

    return typed(rounded, (rounded,), emit)


@intrinsic
def _split(typing: Any, x: Any) -> Any:
    """A mantissa from √½ to √2, and its exponent plus _ROUNDER."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        bits, root_half, rounder, shift = _as_bits(builder, value, _ROOT_HALF_BITS, _ROUNDER_BITS, 52)
        exponent = builder.ashr(builder.sub(bits, root_half), shift)
        parts = builder.sub(bits, builder.shl(exponent, shift)), builder.add(rounder, exponent)
        return context.make_tuple(builder, pair, [builder.bitcast(part, value.type) for part in parts])

    pair = types.containers.UniTuple(x, 2)
    return typed(pair, (x,), emit)


@intrinsic
def _polynomial(typing: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule, highest power first, written out: LLVM vectorises only the innermost loop."""

    def emit(_: Any, builder: Any, series: Any, value: Any) -> Any:
        value, total, *rest = spread(builder, value, *cgutils.unpack_tuple(builder, series))
        for coefficient in rest:
            total = builder.fadd(builder.fmul(total, value, flags=["contract"]), coefficient, flags=["contract"])
        return total

    return typed(x, (coefficients, x), emit)


@inlined
def exp(x: Any) -> Any:
    """Of a double or a vector, below 709. Results too small for a normal double are zero."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    power = _polynomial(_EXP_SERIES, x - twos * _LN2_HIGH - twos * _LN2_LOW)
    return if_above(x, -708.0, power * _power_of_two(rounded), 0.0)


@inlined
def log(x: Any) -> Any:
    """Of a double or a vector, finite and above zero."""
    mantissa, rounded = _split(if_above(2.0**-1022, x, x * 2.0**54, x))
    twos = rounded - if_above(2.0**-1022, x, _ROUNDER + 54.0, _ROUNDER)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * (2.0 + ratio * ratio * _polynomial(_ATANH_SERIES, ratio * ratio))
    return twos * _LN2_HIGH + (series + twos * _LN2_LOW)


@subroutine
def digamma_gap(x: float) -> tuple[float, float]:
    """log x - ψ(x), and ψ'(x) - 1/x. Unlike ψ itself, they keep their digits for large x."""
    far, reciprocals, squares = x, 0.0, 0.0
    while far < _ASYMPTOTIC_FROM:
        reciprocals += 1 / far
        squares += 1 / (far * far)
        far += 1
    square = 1 / (far * far)
    gap = 0.5 / far + square * _polynomial(_DIGAMMA_SERIES, square)
    slope = square * (0.5 + _polynomial(_BERNOULLI_NUMBERS, square) / far)
    if far == x:
        return gap, slope
    return gap + reciprocals + math.log(x / far), slope + squares + 1 / far - 1 / x
