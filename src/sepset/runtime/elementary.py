"""Functions for kernels: `exp` and `log` that a loop can vectorise, as the C library's cannot be, and digamma."""

import math
from typing import Any

from numba.core import types

from sepset.runtime.compilation import inlined, subroutine
from sepset.runtime.simd import intrinsic

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # a multiple of the first is exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a whole number in the lowest bits
_ROUNDER_BITS = 0x4338000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 1, -2))
_BERNOULLI_NUMBERS = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)  # B14 down to B2
_DIGAMMA_SERIES = tuple(number / (14 - 2 * place) for place, number in enumerate(_BERNOULLI_NUMBERS))
_ASYMPTOTIC_FROM = 12.0


def _reinterpreted(source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(target))

    return intrinsic(lambda typing, value: (target(source), emit))


_bits, _from_bits = _reinterpreted(types.float64, types.int64), _reinterpreted(types.int64, types.float64)


@intrinsic
def _polynomial(typing: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule, highest power first, written out: LLVM vectorises only the innermost loop."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        total = builder.extract_value(values[0], 0)
        for place in range(1, len(coefficients)):
            product = builder.fmul(total, values[1], flags=["contract"])
            total = builder.fadd(product, builder.extract_value(values[0], place), flags=["contract"])
        return total

    return types.float64(coefficients, types.float64), emit


@inlined
def exp(x: float) -> float:
    """For x below 709. Results too small for a normal double are zero."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    power: float = _polynomial(_EXP_SERIES, x - twos * _LN2_HIGH - twos * _LN2_LOW)
    scale: float = _from_bits((_bits(rounded) + 1023) << 52)
    return power * scale if x > -708.0 else 0.0


@inlined
def log(x: float) -> float:
    """For finite x above zero."""
    subnormal = x < 2.0**-1022
    bits = _bits(x * 2.0**54 if subnormal else x)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = _from_bits(bits - (exponent << 52))
    twos = _from_bits(_ROUNDER_BITS + exponent) - (_ROUNDER + 54.0 if subnormal else _ROUNDER)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * (2.0 + ratio * ratio * _polynomial(_ATANH_SERIES, ratio * ratio))
    return float(twos * _LN2_HIGH + (series + twos * _LN2_LOW))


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
