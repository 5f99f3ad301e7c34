"""`Lanes`: WIDTH doubles that kernels treat as one number.

Arithmetic and comparisons work lane by lane and mix with floats. A value fills two of the
processor's vector registers, so four running sums keep its multipliers busy. Spelling the vectors
out makes speed independent of what the compiler's loop vectoriser happens to accept.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from culmen.kernels.jit import WIDTH as WIDTH
from culmen.kernels.jit import helper, inlined

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class _Vector(types.Type):
    pass


LANES, MASK = _Vector("culmen.Lanes"), _Vector("culmen.Mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        element = ir.DoubleType() if kind == LANES else ir.IntType(1)
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _widen(builder: Any, value: Any) -> Any:
    if value.type != ir.DoubleType():
        return value
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _operator(symbols: list[Any], result: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result if LANES in (a, b) and {a, b} <= {LANES, types.float64} else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, _widen(builder, args[0]), _widen(builder, args[1]))

    for symbol in symbols:
        type_callable(symbol)(lambda context: typer)
        for pair in [(_Vector, _Vector), (_Vector, types.Float), (types.Float, _Vector)]:
            lower_builtin(symbol, *pair)(lower)


_FUSE = ("contract",)
_operator([operator.add, operator.iadd], LANES, lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_operator([operator.sub, operator.isub], LANES, lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_operator([operator.mul, operator.imul], LANES, lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_operator([operator.truediv], LANES, lambda b, x, y: b.fdiv(x, y))
_operator([operator.lt], MASK, lambda b, x, y: b.fcmp_ordered("<", x, y))
_operator([operator.gt], MASK, lambda b, x, y: b.fcmp_ordered(">", x, y))
_operator([operator.eq], MASK, lambda b, x, y: b.fcmp_ordered("==", x, y))
_operator([operator.ne], MASK, lambda b, x, y: b.fcmp_unordered("!=", x, y))


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _DOUBLES.as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The lanes that begin at flat position `at` of a contiguous float64 array."""
    return LANES(array, types.intp), lambda c, b, s, a: b.load(_pointer(c, b, s, a), align=8)


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args)
        builder.store(_widen(builder, args[2]), pointer, align=8)

    return types.none(array, types.intp, value), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One float in every lane."""
    return LANES(types.float64), lambda c, b, s, a: _widen(b, a[0])


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """As `numpy.where`."""
    return LANES(MASK, yes, no), lambda c, b, s, a: b.select(a[0], _widen(b, a[1]), _widen(b, a[2]))


@intrinsic
def some(typing: Any, mask: Any) -> Any:
    """Whether any lane of a comparison holds."""
    bits = ir.IntType(WIDTH)
    return types.boolean(MASK), lambda c, b, s, a: b.icmp_unsigned(
        "!=", b.bitcast(a[0], bits), bits(0)
    )


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _DOUBLES])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.DoubleType()(-0.0), args[0]], fastmath=("reassoc",))

    return types.float64(LANES), emit


@intrinsic
def _shift_bits(typing: Any, value: Any, left: Any) -> Any:
    """Move the low bits of each double into its exponent, or (`left` false) the reverse."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, by = builder.bitcast(args[0], _INTEGERS), _INTEGERS([52] * WIDTH)
        low = builder.or_(builder.lshr(bits, by), _INTEGERS([0x433 << 52] * WIDTH))
        return builder.bitcast(builder.select(args[1], builder.shl(bits, by), low), _DOUBLES)

    return LANES(LANES, types.boolean), emit


# Added to a small number, this rounds it and leaves it, with the exponent bias, in the low bits.
_ROUND = 2.0**52 + 1023.0
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1.0 / math.factorial(n) for n in range(13))
_ATANH_SERIES = tuple(2.0 / n for n in range(1, 22, 2))


@inlined
def _cubic(x: Any, square: Any, a: float, b: float, c: float, d: float) -> Any:
    """Four terms of a series. In such pieces (Estrin's scheme) no step waits long for another."""
    return (a + x * b) + square * (c + x * d)


@inlined
def exp(x: Any) -> Any:
    """e^x to a few units in the last place, for x up to 709; 0 below -708."""
    rounded = x * 1.4426950408889634 + _ROUND
    halvings = rounded - _ROUND
    rest = x - halvings * _LN2_HIGH - halvings * _LN2_LOW
    c, square = _EXP_SERIES, rest * rest
    fourth = square * square
    high = _cubic(rest, square, c[8], c[9], c[10], c[11]) + fourth * c[12]
    middle = _cubic(rest, square, c[4], c[5], c[6], c[7]) + fourth * high
    series = 1.0 + (_cubic(rest, square, 0.0, c[1], c[2], c[3]) + fourth * middle)
    return where(x < -708.0, 0.0, series * _shift_bits(rounded, True))


@inlined
def log1p(x: Any) -> Any:
    """log(1 + x) for x from 0 to 1e307; larger values and NaN pass through."""
    whole = 1.0 + x
    exponent = _shift_bits(whole * 1.4142135623730951, False) - _ROUND
    mantissa = whole * _shift_bits(_ROUND - exponent, True)
    # Near 1, `whole` has lost the low digits of x.
    ratio = where(exponent == 0.0, x, mantissa - 1.0) / (mantissa + 1.0)
    c, u = _ATANH_SERIES, ratio * ratio
    square = u * u
    fourth = square * square
    high = (c[8] + u * c[9]) + square * c[10]
    middle = _cubic(u, square, c[4], c[5], c[6], c[7]) + fourth * high
    series = _cubic(u, square, c[0], c[1], c[2], c[3]) + fourth * middle
    return where(x < 1e307, exponent * 0.6931471805599453 + series * ratio, x * np.inf)


@inlined
def padded(count: int) -> int:
    """`count` rounded up to whole lanes."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


@helper
def scratch(size: int, fill: float) -> np.ndarray:
    """A filled work array that begins on a cache line."""
    room = np.empty(padded(size) + 8)
    skip = (-np.int64(room.ctypes.data) & 63) >> 3
    for at in range(0, size, WIDTH):
        store(room, skip + at, fill)
    return room[skip : skip + size]
