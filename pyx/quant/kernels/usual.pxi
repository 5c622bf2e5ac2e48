# The usual conversion, in one loop: onto one 8-bit integer grid, under the default rule. It
# neither clamps nor looks for NaN, but notices afterwards and leaves such values to the codec.

cdef inline bint round_usually(const Conversion* c, Traits row, const char* source,
                               Py_ssize_t count, char* target, Access access) noexcept nogil:
    cdef vfloat scale = f_splat(c.target.scale), x
    cdef vfloat source_scale = f_splat(c.source.scale), source_zero = f_splat(c.source.zero)
    cdef int bias = 128 if c.target_type == UINT8 else 0, size = row.bits // 8
    cdef vint zero = i_splat(<int>c.target.zero - bias)
    cdef vint codes[4]
    cdef vfloat squares[4]
    cdef Py_ssize_t ahead = PREFETCH_DISTANCE if access != PLAIN else 0, at = 0, end, k
    cdef bint streams
    squares[0] = squares[1] = squares[2] = squares[3] = f_splat(0)
    while at < count:  # twice if the last vector steps back
        at = min(at, count - VEC)
        end = at + (count - at) // VEC * VEC
        streams = access == STREAMED and <size_t>(target + at) % VEC == 0
        while at < end:
            for k in range(4):
                if k * LANES * size % 64 == 0:
                    v_prefetch(source + (at + k * LANES) * size, ahead)
                x = load_floats(source + (at + k * LANES) * size, row)
                if row.family != FLOAT:
                    x = (x - source_zero) * source_scale
                x = quotient(x, scale)
                squares[k] = f_fma(x, x, squares[k])
                codes[k] = i_add(i_from_floats(x), zero)
            put(target + at, v_xor(v_pack_int8(codes[0], codes[1], codes[2], codes[3]),
                                   bias * 0x01010101U), streams)
            at += VEC
    # This overflows if a quotient reached 2^22, where i_from_floats ends.
    x = ((squares[0] + squares[1]) + (squares[2] + squares[3])) * f_splat(2.0 ** 84)
    return not f_any_nan(x - x)


cdef bint convert_usually(const Conversion* c, const char* source, Py_ssize_t count, char* target,
                          Access access) noexcept nogil:
    """Returns False, perhaps after writing, unless the conversion and the values were usual."""
    if (not has_safe_inverse(c.target.scale) or c.target_type > UINT8 or c.formula != DIV_EVEN
            or varies(&c.source) or varies(&c.target) or c.source.offset or c.target.offset
            or count < VEC):
        return False
    if c.source_type == FLOAT32:
        return round_usually(c, traits(FLOAT32), source, count, target, access)
    if c.source_type == INT8:
        return round_usually(c, traits(INT8), source, count, target, access)
    if c.source_type == UINT8:
        return round_usually(c, traits(UINT8), source, count, target, access)
    if c.source_type == FLOAT16:
        return round_usually(c, traits(FLOAT16), source, count, target, access)
    if c.source_type == BFLOAT16:
        return round_usually(c, traits(BFLOAT16), source, count, target, access)
    return False
