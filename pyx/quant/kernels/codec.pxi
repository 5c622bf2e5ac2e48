# Converting a chunk through float32: one decoder and one encoder for each family of types.

cdef enum:
    CHUNK_VECTORS = CHUNK // LANES
    STAGED_VECTORS = STAGED // VEC

# What an encoder's loop is specialised for.
cdef enum Divisor:
    INVERTED  # one scale, with a safe inverse
    SINGLE  # one scale
    VARIED
    UNUSUAL  # offsets, or scales of zero


cdef inline void decode_as(const char* source, Traits row, bint is_plain, const Spread* spread,
                           int count, char* floats, bint streams) noexcept nogil:
    cdef Column scales = spread.columns[SCALES], zeros = spread.columns[ZEROS]
    cdef Column offsets = spread.columns[OFFSETS]
    cdef vfloat scale = f_splat(scales.values[0]), zero = f_splat(zeros.values[0]), x
    cdef Py_ssize_t phase = spread.phase
    cdef int shift = spread.shift
    cdef bint has_offset = spread.grid.offset != 0
    cdef Py_ssize_t pair, k, at
    for pair in range(count // (2 * LANES)):
        for k in range(2):
            at = (2 * pair + k) * LANES
            x = load_floats(source + at * (row.bits + 7 >> 3), row)
            if row.family != FLOAT:
                if not is_plain and (k * LANES % GRANULE == 0 or not shift):
                    scale = load_column(scales, at, shift, phase)
                    zero = load_column(zeros, at, shift, phase)
                x = (x - zero if row.family == INTEGER_CODE else x) * scale
                if not is_plain and has_offset:
                    x = x + load_column(offsets, at, shift, phase)
            put(floats + 4 * at, v_from_floats(x), streams)


cdef void decode(const char* source, Type type, const Spread* spread, int count, char* floats,
                 bint streams) noexcept nogil:
    cdef bint is_plain = not (spread.varies or spread.grid.offset)
    cdef Traits row
    if type == INT8 and is_plain:
        decode_as(source, traits(INT8), True, spread, count, floats, streams)
    elif type == UINT8 and is_plain:
        decode_as(source, traits(UINT8), True, spread, count, floats, streams)
    elif type == FLOAT16:
        decode_as(source, traits(FLOAT16), True, spread, count, floats, streams)
    elif type == BFLOAT16:
        decode_as(source, traits(BFLOAT16), True, spread, count, floats, streams)
    elif type == INT8:
        decode_as(source, traits(INT8), False, spread, count, floats, streams)
    else:  # each branch tells the compiler enough to drop the tests from its loop
        row = traits(type)
        if row.family == FLOAT_CODE:
            decode_as(source, row, False, spread, count, floats, streams)
        elif row.family == INTEGER_CODE and row.bits < 8:
            decode_as(source, row, False, spread, count, floats, streams)
        else:
            decode_as(source, row, False, spread, count, floats, streams)


cdef inline bint encode_as(const char* floats, Formula formula, Divisor divisor,
                           const Spread* spread, int count, char* target, Family family,
                           Traits row, bint streams) noexcept nogil:
    cdef Column scales = spread.columns[SCALES], zeros = spread.columns[ZEROS]
    cdef Column offsets = spread.columns[OFFSETS]
    cdef vfloat scale = f_splat(scales.values[0]), zero = f_splat(zeros.values[0]), x
    cdef Py_ssize_t phase = spread.phase
    cdef int shift = spread.shift
    cdef vfloat totals[4]
    cdef vint codes[4]
    cdef vint is_pruned
    cdef vbyte packed
    cdef uint32_t flips = sign_flips(row)
    cdef Py_ssize_t vector, at, k
    totals[0] = totals[1] = totals[2] = totals[3] = f_splat(0)
    for vector in range(count // VEC):
        for k in range(4):
            at = vector * VEC + k * LANES
            x = f_load(floats + 4 * at)
            if divisor >= VARIED:
                scale = load_column(scales, at, shift, phase)
                zero = load_column(zeros, at, shift, phase)
            if divisor == UNUSUAL:  # on a scale of zero, any number is 0 / 1
                x = x - load_column(offsets, at, shift, phase)
                is_pruned = i_equal_floats(scale, f_splat(0))
                x = f_from_bits(i_from_bits(x) & ~(is_pruned & i_equal_floats(x, x)))
                scale = f_from_bits(i_from_bits(scale) | is_pruned & bits_of(1))
            if family == FLOAT_CODE:
                codes[k] = to_float_code(x, scale, divisor == INVERTED, row, &totals[k])
            else:
                codes[k] = to_integer(x, scale, zero, formula, divisor == INVERTED, row, &totals[k])
        at = vector * VEC
        if family == FLOAT_CODE or row.bits <= 8:
            packed = v_xor(v_pack_int8(codes[0], codes[1], codes[2], codes[3]), flips)
            put(target + at, v_and(packed, (1 << row.bits) - 1), streams)
        else:
            put(target + 2 * at, v_xor(v_pack_int16(codes[0], codes[1]), flips), streams)
            put(target + 2 * at + VEC, v_xor(v_pack_int16(codes[2], codes[3]), flips), streams)
    return not f_any_nan((totals[0] + totals[1]) + (totals[2] + totals[3]))


cdef inline bint encode_codes(const char* floats, Formula formula, const Spread* spread, int count,
                              char* target, Family family, Traits row, bint streams) noexcept nogil:
    if (spread.grid.offset or spread.grid.has_zero_scale
            or spread.varies and formula != DIV_EVEN):
        return encode_as(floats, formula, UNUSUAL, spread, count, target, family, row, streams)
    if formula != DIV_EVEN:
        return encode_as(floats, formula, SINGLE, spread, count, target, family, row, streams)
    if not spread.varies and has_safe_inverse(spread.one[SCALES][0]):
        return encode_as(floats, DIV_EVEN, INVERTED, spread, count, target, family, row, streams)
    return encode_as(floats, DIV_EVEN, VARIED, spread, count, target, family, row, streams)


cdef bint encode(const char* floats, Formula formula, const Spread* spread, int count,
                 char* target, Type type, bint streams) noexcept nogil:
    """Returns False if NaN was to become a code."""
    cdef Traits row = traits(type)
    cdef Py_ssize_t at
    if row.family == INTEGER_CODE:
        return encode_codes(floats, formula, spread, count, target, INTEGER_CODE, row, streams)
    if row.family == FLOAT_CODE:
        return encode_codes(floats, DIV_EVEN, spread, count, target, FLOAT_CODE, row, streams)
    if row.bits == 64:
        for at in range(count // (LANES // 2)):
            put(target + at * VEC, pack_float64(floats + at * (VEC // 2)), streams)
    else:
        for at in range(count // (2 * LANES)):
            put(target + at * VEC, pack_16_bits(floats + at * 2 * VEC, row), streams)
    return True


cdef bint overflows(const Conversion* c, const char* floats, int count) noexcept nogil:
    """Whether a value that was finite is too large for the float result."""
    cdef float limit = overflow_from(c.target_type), value
    cdef int found = 0, was_finite = traits(c.source_type).family == INTEGER_CODE, i
    for i in range(count):
        memcpy(&value, floats + 4 * i, 4)
        found |= (fabsf(value) >= limit) & (was_finite | (fabsf(value) <= FLT_MAX))
    return found


cdef bint carry_nan(const Conversion* c, const float* floats, int count,
                    char* target) noexcept nogil:
    """Give NaN codes the target's code for NaN, or return False if that cannot be."""
    cdef int nan = traits(c.target_type).nan, i
    if not (nan and is_float_code(c.source_type)):
        return False
    for i in range(count):
        if floats[i] != floats[i]:
            target[i] = <char>(nan | (0x80 if bits_of(floats[i]) < 0 else 0))
    return True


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
        set_one(decoding, SCALES, 1)
        set_one(encoding, SCALES, 1)
    if c.source_type != FLOAT32:
        decode(source, c.source_type, decoding, count, <char*>floats, False)
        source = <char*>floats
    if c.may_overflow and overflows(c, source, used):
        note(job, OVERFLOWED)
    if works_on_codes(formula):
        rescale_codes(c, <float*>floats, count)
        formula = DIV_AWAY
    return (encode(source, formula, encoding, count, target, c.target_type, streams)
            or carry_nan(c, <float*>floats, count, target))
