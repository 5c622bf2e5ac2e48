# Vectors of float32, from and to every element type.

cdef union Bits:
    float real
    int32_t word

cdef enum:
    EXPONENT_BITS = 0x7F800000
    QUIET_NAN = 0x7FC00000
    MAGNITUDE_BITS = 0x7FFFFFFF


cdef inline int bits_of(float real) noexcept nogil:
    cdef Bits value
    value.real = real
    return value.word


cdef inline vfloat from_small_float(vint bits, Traits row) noexcept nogil:
    """Any float that has fewer exponent bits than float32."""
    cdef int sign = 1 << row.bits - 1, shift = 23 - row.mantissa
    cdef int bias = 126 + row.least_exponent << 23
    cdef vint wide = i_shift_left(bits & sign - 1, shift) + bias
    # Read as if it were normal, a subnormal is halfway between its value and the least normal one.
    cdef vfloat size = f_from_bits(wide), least_normal = f_from_bits(i_splat(bias + (1 << 23)))
    size = f_min(size, size + (size - least_normal))
    cdef vint special = i_greater(wide, i_splat(bits_of(row.highest))) & EXPONENT_BITS
    if row.nan == sign:
        special = i_equal(bits, i_splat(sign)) & QUIET_NAN
    return f_from_bits(i_from_bits(size) | special | (i_splat(sign - 1) - bits) & ~MAGNITUDE_BITS)


cdef inline vint to_small_float(vfloat x, vfloat signs, float limit, Traits row) noexcept nogil:
    """The bits of `x`, held to `limit`, with the signs of `signs`, as a signed number."""
    cdef int sign = 1 << row.bits - 1, shift = 23 - row.mantissa
    cdef int least_normal = 127 + row.least_exponent << 23
    cdef vfloat size = f_min(f_splat(limit), f_from_bits(i_from_bits(x) & MAGNITUDE_BITS))
    cdef vint power = i_from_bits(f_max(f_from_bits(i_splat(least_normal)),
                                        f_from_bits(i_from_bits(size) & EXPONENT_BITS)))
    # The rounder's last bit weighs as the type's does at this size, so adding it rounds.
    cdef vint rounder = i_add(power, i_splat(shift << 23))
    cdef vint steps = i_from_bits(size + f_from_bits(rounder)) & 0xFFFF
    cdef vint code = steps + (power - least_normal >> shift)
    cdef vint negative = i_from_bits(signs) >> 31
    if row.nan == sign:
        negative = negative & i_greater(code, i_splat(0))
    return code | negative & -sign


cdef inline vint to_16_bits(vfloat x, Traits row) noexcept nogil:
    """bfloat16, or float16 where no instruction converts to it."""
    cdef vint bits = i_from_bits(x), rounded
    cdef vint nan = bits >> 31 & -0x8000 | 0x8000 - (1 << row.mantissa - 1)
    if row.mantissa == 7:
        rounded = i_add(bits, (bits >> 16 & 1) + 0x7FFF) >> 16
    else:
        rounded = to_small_float(x, x, 65536, row)
    return i_select(i_equal_floats(x, x), rounded, nan)


cdef inline vfloat load_floats(const char* source, Traits row) noexcept nogil:
    cdef float floats[LANES]
    cdef double doubles[LANES]
    cdef int lane, lowest
    if row.family == INTEGER_CODE:
        lowest = <int>row.lowest
        if row.bits == 8:
            return f_from_ints(i_load_int8(source) if lowest else i_load_uint8(source))
        if row.bits == 16:
            return f_from_ints(i_load_int16(source) if lowest else i_load_uint16(source))
        return f_from_ints((i_load_uint8(source) - lowest & (1 << row.bits) - 1) + lowest)
    if row.family == FLOAT_CODE:
        return from_small_float(i_load_uint8(source), row)
    if row.bits == 32:
        return f_load(source)
    if row.bits == 64:
        memcpy(doubles, source, sizeof(doubles))
        for lane in range(LANES):
            floats[lane] = <float>doubles[lane]
        return f_load(floats)
    if row.mantissa == 7:
        return f_from_bits(i_shift_left(i_load_uint16(source), 16))
    return f_load_float16(source) if HAS_FLOAT16 else from_small_float(i_load_uint16(source), row)


cdef inline vbyte pack_16_bits(const char* floats, Traits row) noexcept nogil:
    if HAS_FLOAT16 and row.mantissa != 7:
        return v_pack_float16(f_load(floats), f_load(floats + VEC))
    return v_pack_int16(to_16_bits(f_load(floats), row), to_16_bits(f_load(floats + VEC), row))


cdef inline vbyte pack_float64(const char* floats) noexcept nogil:
    cdef float reals[LANES >> 1]
    cdef double doubles[LANES >> 1]
    cdef int lane
    memcpy(reals, floats, sizeof(reals))
    for lane in range(LANES // 2):
        doubles[lane] = reals[lane]
    return v_load(doubles)


cdef inline int packing_bias(Traits row) noexcept nogil:
    """What to take from codes so that they pack as signed numbers."""
    return 1 << row.bits - 1 if row.lowest == 0 and row.bits >= 8 else 0


cdef inline uint32_t sign_flips(Traits row) noexcept nogil:
    """The bits that give packed codes their bias back."""
    return packing_bias(row) * (0x01010101U if row.bits == 8 else 0x00010001U)


cdef inline const char* stretch(const stored[::1] view, Py_ssize_t first,
                                Py_ssize_t count) except NULL nogil:
    """Where some elements lie. Both ends are indexed, so that bounds checks see them."""
    cdef const stored* _last = &view[first + count - 1]
    return <const char*>&view[first]


cdef inline void put(char* target, vbyte v, bint streams) noexcept nogil:
    if streams:
        v_stream(target, v)
    else:
        v_store(target, v)
