"""float16 and bfloat16 by their bits: Numba's CPU target has neither, nor has every CPU."""

from llvmlite import ir

from fastgrad._cpu.fast.vector.primitives import I16, I32, Builder, Value, alike

_SIGN, _MAGNITUDE, _INFINITY = -(2**31), 2**31 - 1, 0x7F800000
_REBIAS = (127 - 15) << 23
_LEAST_NORMAL = _REBIAS + (1 << 23)  # 2**-14, as float32 bits
_OVERFLOW = (127 + 16) << 23


def widen(b: Builder, bits: Value, brain: bool) -> Value:
    """Convert to float32, exactly. `bits` may be a vector."""
    word, single = alike(I32, bits), alike(ir.FloatType(), bits)
    top = b.shl(b.zext(bits, word), word(16))
    if brain:
        return b.bitcast(top, single)
    shifted = b.lshr(b.and_(top, word(_MAGNITUDE)), word(3))
    special = b.icmp_signed(">=", shifted, word(0x7C00 << 13))
    normal = b.select(special, b.or_(shifted, word(_INFINITY)), b.add(shifted, word(_REBIAS)))
    lifted = b.bitcast(b.add(shifted, word(_LEAST_NORMAL)), single)
    subnormal = b.bitcast(b.fsub(lifted, single(2.0**-14)), word)
    magnitude = b.select(b.icmp_signed("<", shifted, word(1 << 23)), subnormal, normal)
    return b.bitcast(b.or_(magnitude, b.and_(top, word(_SIGN))), single)


def _round_to_odd(b: Builder, double: Value) -> Value:
    """Round to float32 in the one way that lets a second rounding act as if it were the first."""
    single = b.fptrunc(double, ir.FloatType())
    back = b.fpext(single, double.type)
    sizes = [b.llvm("llvm.fabs.f64", double.type, value) for value in (back, double)]
    truncated = b.sub(b.bitcast(single, I32), b.zext(b.fcmp_ordered(">", *sizes), I32))
    odd = b.or_(truncated, b.zext(b.fcmp_ordered("!=", back, double), I32))
    return b.bitcast(odd, single.type)


def _shift_to_even(b: Builder, bits: Value, count: int) -> Value:
    word = bits.type
    last = b.and_(b.lshr(bits, word(count)), word(1))
    return b.lshr(b.add(b.add(bits, last), word(2 ** (count - 1) - 1)), word(count))


def narrow(b: Builder, value: Value, brain: bool) -> Value:
    """Round float32s or a float64 to nearest even. A NaN that `widen` made gets its bits back."""
    single = _round_to_odd(b, value) if value.type == ir.DoubleType() else value
    word = alike(I32, value)
    bits = b.bitcast(single, word)
    magnitude = b.and_(bits, word(_MAGNITUDE))
    if brain:
        rounded, infinity = _shift_to_even(b, magnitude, 16), word(0x7F80)
        nan = b.lshr(magnitude, word(16))
    else:
        infinity, nan = word(0x7C00), b.and_(b.lshr(magnitude, word(13)), word(0x7FFF))
        normal = _shift_to_even(b, b.sub(magnitude, word(_REBIAS)), 13)
        # Next to 0.5, float32 has the spacing of float16's subnormals.
        lifted = b.fadd(b.bitcast(magnitude, single.type), single.type(0.5))
        subnormal = b.sub(b.bitcast(lifted, word), word(126 << 23))
        rounded = b.select(b.icmp_signed("<", magnitude, word(_LEAST_NORMAL)), subnormal, normal)
        rounded = b.select(b.icmp_signed(">=", magnitude, word(_OVERFLOW)), infinity, rounded)
    nan = b.select(b.icmp_signed("==", nan, infinity), b.or_(nan, word(1)), nan)
    result = b.select(b.icmp_signed(">", magnitude, word(_INFINITY)), nan, rounded)
    return b.trunc(b.or_(result, b.lshr(b.and_(bits, word(_SIGN)), word(16))), alike(I16, value))
