# The rounding formulas of docs/arithmetic.md. Tables and direct conversion both come here.

cdef enum:
    SATURATING = 1 << 17  # beyond every code, whatever the zero point


cdef inline bint has_safe_inverse(float scale) noexcept nogil:
    """Whether `quotient` is worth using, and none of its steps that matter can leave float32."""
    return FAST_FMA and 1e-18 < scale < 1e18


cdef inline vfloat quotient(vfloat x, vfloat scale) noexcept nogil:
    """x / scale, if that is not huge. For one scale, this is faster than dividing and rounds the
    same: a product with the rounded inverse is corrected by its exact remainder."""
    cdef vfloat inverse = f_splat(1) / scale
    cdef vfloat estimate = x * inverse
    return f_fma(f_fma(estimate, -scale, x), inverse, estimate)


cdef inline vfloat saturated_quotient(vfloat x, vfloat scale) noexcept nogil:
    cdef vfloat limit = f_splat(SATURATING) * scale
    return quotient(f_min(limit, f_max(-limit, x)), scale)


cdef inline vint to_integer(vfloat x, vfloat scale, vfloat zero, Formula formula, bint inverts,
                            Traits row, vfloat* total) noexcept nogil:
    """The codes of `x`, ready to pack. NaN shows in `total`."""
    cdef vfloat steps, bias = f_splat(packing_bias(row))
    if inverts:
        steps = saturated_quotient(x, scale)
    elif formula == DIV_EVEN or formula == DIV_AWAY:
        steps = x / scale
    elif formula == MUL_EVEN:
        steps = x * f_unless_zero(f_splat(1) / scale, x)  # 0 * infinity would be NaN
    else:
        steps = f_fma(x, f_unless_zero(f_splat(1) / scale, x), zero)
        zero = f_splat(0)
    if not inverts or row.bits < 8:  # otherwise packing saturates
        steps = f_min(f_splat(row.highest) - zero, f_max(f_splat(row.lowest) - zero, steps))
    total[0] = total[0] + steps
    if formula == DIV_AWAY:
        # A tie's last bit is clear, so this moves ties outwards and nothing onto or over one.
        steps = f_set_last_bit(steps)
    return i_add(i_from_floats(steps), i_from_floats(zero - bias))


cdef inline vint to_float_code(vfloat x, vfloat scale, bint inverts, Traits row,
                               vfloat* total) noexcept nogil:
    cdef vfloat steps = saturated_quotient(x, scale) if inverts else x / scale
    total[0] = total[0] + steps * steps
    return to_small_float(steps, x if inverts else steps, row.highest, row)


cdef inline bint works_on_codes(Formula formula) noexcept nogil:
    """Whether the formula needs `rescale_codes`, because it never forms the real value."""
    return formula >= AFFINE_AWAY


cdef void rescale_codes(const Conversion* conversion, float* d, int count) noexcept nogil:
    """Turn distances from the input's zero point into output steps, to be rounded away."""
    if conversion.formula == AFFINE_AWAY:
        affine(d, count, conversion.source.scale, conversion.source.zero, conversion.target.scale)
    elif conversion.formula == Q31_DOUBLE:
        q31_double(d, count, <double>conversion.source.scale / conversion.target.scale)
    else:
        fixed_point_up(d, count, conversion.source.scale / conversion.target.scale,
                       conversion.formula)


cdef void affine(float* d, int count, float scale, float zero, float target_scale) noexcept nogil:
    cdef float ratio = min(scale * (<float>1 / target_scale), <float>SATURATING)
    cdef float bias = -zero * ratio
    cdef int i
    for i in range(count):
        d[i] = (d[i] + zero) * ratio + bias


cdef void q31_double(float* d, int count, double ratio) noexcept nogil:
    cdef int exponent, i
    cdef int64_t multiplier = llround(frexp(min(ratio, <double>SATURATING), &exponent) * 2.0 ** 31)
    if multiplier == 1LL << 31:
        multiplier //= 2
        exponent += 1
    if exponent < -31:
        multiplier = exponent = 0
    cdef float gain = 1 << max(exponent, 0), beyond = 8 * SATURATING
    cdef int32_t shift = max(-exponent, 0)
    cdef int32_t half = (1LL << shift) >> 1, high, magnitude
    for i in range(count):
        high = (<int64_t><int32_t>max(min(d[i] * gain, beyond), -beyond)
                * <int32_t>multiplier + (1 << 30)) >> 31
        magnitude = ((high if high > 0 else -high) + half) >> shift
        d[i] = magnitude if high > 0 else -magnitude


cdef void fixed_point_up(float* d, int count, float ratio, Formula formula) noexcept nogil:
    cdef int exponent, i
    frexp(ratio, &exponent)
    cdef int bits = 8 if formula == Q8_UP else 15 - max(exponent, 0)
    cdef int32_t multiplier = <int32_t>rintf((1 << bits) * ratio)
    for i in range(count):
        d[i] = (<int32_t>d[i] * multiplier + (1 << bits - 1)) >> bits
