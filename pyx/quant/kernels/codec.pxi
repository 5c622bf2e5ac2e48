# Converting a chunk through float32: one decoder and one encoder for each type.

cdef enum:
    CHUNK_VECTORS = CHUNK // LANES
    STAGED_VECTORS = STAGED // VEC


cdef inline void decode_as(const char* source, Type type, const Spread* spread, int count,
                           char* floats, bint streams) noexcept nogil:
    cdef vfloat scale = f_splat(spread.scale), zero = f_splat(spread.zero), x
    cdef bint is_varied = spread.varies
    cdef const float* scales = spread.scales + spread.first
    cdef const float* zeros = spread.zeros + spread.first
    cdef Py_ssize_t vector, at
    for vector in range(count // LANES):
        at = vector * LANES
        x = load_floats(source + at * size_of(type), type)
        if is_code(type):
            if is_varied:
                scale, zero = f_load(scales + at), f_load(zeros + at)
            x = (x - zero) * scale
        put(floats + 4 * at, v_from_floats(x), streams)


cdef void decode(const char* source, Type type, const Spread* spread, int count, char* floats,
                 bint streams) noexcept nogil:
    if type == INT8:
        decode_as(source, INT8, spread, count, floats, streams)
    elif type == UINT8:
        decode_as(source, UINT8, spread, count, floats, streams)
    elif type == FLOAT16:
        decode_as(source, FLOAT16, spread, count, floats, streams)
    else:
        decode_as(source, type, spread, count, floats, streams)


cdef inline bint encode_as(const char* floats, Formula formula, bint is_varied, bint inverts,
                           const Spread* spread, int count, char* target, Type type,
                           bint streams) noexcept nogil:
    cdef vfloat scale = f_splat(spread.scale), zero = f_splat(spread.zero)
    cdef vfloat middle = f_splat(middle_code(type)), total = f_splat(0)
    cdef const float* scales = spread.scales + spread.first
    cdef const float* zeros = spread.zeros + spread.first
    cdef vfloat codes[4]
    cdef uint32_t flips = sign_flips(type)
    cdef Py_ssize_t vector, at, k
    for vector in range(count // VEC):
        at = vector * VEC
        for k in range(4):
            if is_varied:
                scale, zero = f_load(scales + at + k * LANES), f_load(zeros + at + k * LANES)
            codes[k] = to_code(f_load(floats + 4 * at + k * VEC), scale, zero, formula, inverts,
                               middle)
        total = total + ((codes[0] + codes[1]) + (codes[2] + codes[3]))
        if size_of(type) == 1:
            put(target + at, v_xor(v_pack_int8(codes[0], codes[1], codes[2], codes[3]), flips),
                streams)
        else:
            put(target + 2 * at, v_xor(v_pack_int16(codes[0], codes[1]), flips), streams)
            put(target + 2 * at + VEC, v_xor(v_pack_int16(codes[2], codes[3]), flips), streams)
    return not f_any_nan(total)


cdef bint encode(const char* floats, Formula formula, const Spread* spread, int count,
                 char* target, Type type, bint streams) noexcept nogil:
    """Returns False if NaN was to become a code."""
    cdef Py_ssize_t at
    if type == FLOAT16:
        for at in range(count // (2 * LANES)):
            put(target + at * VEC, pack_float16(floats + at * 2 * VEC), streams)
    elif type == FLOAT64:
        for at in range(count // (LANES // 2)):
            put(target + at * VEC, pack_float64(floats + at * (VEC // 2)), streams)
    elif spread.varies and formula == DIV_EVEN:
        return encode_as(floats, DIV_EVEN, True, False, spread, count, target, type, streams)
    elif spread.varies:
        return encode_as(floats, formula, True, False, spread, count, target, type, streams)
    elif formula == DIV_EVEN and has_safe_inverse(spread.scale):
        return encode_as(floats, DIV_EVEN, False, True, spread, count, target, type, streams)
    else:
        return encode_as(floats, formula, False, False, spread, count, target, type, streams)
    return True


cdef bint overflows(const Conversion* c, const char* floats, int count) noexcept nogil:
    """Whether a value that was finite is too large for the float result."""
    cdef float limit = overflow_from(c.target_type), value
    cdef int found = 0, was_finite = is_code(c.source_type), i
    for i in range(count):
        memcpy(&value, floats + 4 * i, 4)
        found |= (fabsf(value) >= limit) & (was_finite | (fabsf(value) <= FLT_MAX))
    return found


cdef inline bint convert_chunk(const Conversion* c, const char* source, Spread* decoding,
                               Spread* encoding, int used, char* target, Access access,
                               const Job* job) noexcept nogil:
    """Convert a multiple of VEC elements, or fewer that are padded to VEC."""
    cdef int count = max(used, VEC)
    cdef vfloat floats[CHUNK_VECTORS]
    cdef Formula formula = c.formula
    cdef bint streams = access == STREAMED and <size_t>target % VEC == 0
    if c.target_type == FLOAT32:
        decode(source, c.source_type, decoding, count, target, streams)
        if c.may_overflow and overflows(c, target, used):
            note(job, OVERFLOWED)
        return True
    if works_on_codes(formula):
        decoding.scale = encoding.scale = 1
    if c.source_type != FLOAT32:
        decode(source, c.source_type, decoding, count, <char*>floats, False)
        source = <char*>floats
    if c.may_overflow and overflows(c, source, used):
        note(job, OVERFLOWED)
    if works_on_codes(formula):
        rescale_codes(c, <float*>floats, count)
        formula = DIV_AWAY
    return encode(source, formula, encoding, count, target, c.target_type, streams)
