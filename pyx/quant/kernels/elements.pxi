# Vectors of float32, from and to every element type.

cdef union Bits:
    float real
    uint32_t word


cdef inline float from_float16(uint32_t half) noexcept nogil:
    cdef Bits value
    cdef uint32_t magnitude = half & 0x7FFF
    if magnitude < 0x400:
        value.real = <float>magnitude * <float>(1.0 / (1 << 24))
    else:
        value.word = (magnitude << 13) + ((224 if magnitude >= 0x7C00 else 112) << 23)
    value.word |= (half >> 15) << 31
    return value.real


cdef inline uint16_t to_float16(float real) noexcept nogil:
    cdef Bits value
    value.real = real
    cdef uint32_t sign = (value.word >> 16) & 0x8000, magnitude = value.word & 0x7FFFFFFF
    if magnitude > 0x7F800000:
        return sign | 0x7E00 | (magnitude >> 13) & 0x3FF
    if magnitude >= 0x47800000:
        return sign | 0x7C00
    if magnitude >= 0x38800000:
        return sign | (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    # At 0.5, float32's spacing is that of float16's subnormals, so the addition rounds.
    value.word = magnitude
    value.real += <float>0.5
    return sign | value.word & 0x7FF


cdef inline vfloat load_floats(const char* source, Type type) noexcept nogil:
    cdef float floats[LANES]
    cdef uint16_t halves[LANES]
    cdef double doubles[LANES]
    cdef int lane
    if type == INT8:
        return f_load_int8(source)
    if type == UINT8:
        return f_load_uint8(source)
    if type == INT16:
        return f_load_int16(source)
    if type == UINT16:
        return f_load_uint16(source)
    if type == FLOAT32:
        return f_load(source)
    if type == FLOAT64:
        memcpy(doubles, source, sizeof(doubles))
        for lane in range(LANES):
            floats[lane] = <float>doubles[lane]
    elif HAS_FLOAT16:
        return f_load_float16(source)
    else:
        memcpy(halves, source, sizeof(halves))
        for lane in range(LANES):
            floats[lane] = from_float16(halves[lane])
    return f_load(floats)


cdef inline vbyte pack_float16(const char* floats) noexcept nogil:
    cdef float reals[2 * LANES]
    cdef uint16_t halves[2 * LANES]
    cdef int lane
    if HAS_FLOAT16:
        return v_pack_float16(f_load(floats), f_load(floats + VEC))
    memcpy(reals, floats, sizeof(reals))
    for lane in range(2 * LANES):
        halves[lane] = to_float16(reals[lane])
    return v_load(halves)


cdef inline vbyte pack_float64(const char* floats) noexcept nogil:
    cdef float reals[LANES >> 1]
    cdef double doubles[LANES >> 1]
    cdef int lane
    memcpy(reals, floats, sizeof(reals))
    for lane in range(LANES // 2):
        doubles[lane] = reals[lane]
    return v_load(doubles)


cdef inline uint32_t sign_flips(Type type) noexcept nogil:
    """The bits that turn packed signed codes into codes of `type`."""
    return 0 if lowest_code(type) else 0x80808080U if size_of(type) == 1 else 0x80008000U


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
