# Converting consecutive elements of one input: one decoder and one encoder for each type.

cdef enum:
    CHUNK = 1024  # elements that are in float32 at once
    LONG_CHANNEL = 512  # a chunk stops at the end of a channel this long
    GATHERED = 8192  # bytes gathered at once
    CHUNK_VECTORS = CHUNK // LANES
    GATHERED_VECTORS = GATHERED // VEC

# A chunk's scales and zero points: one of each, or one for each element.
cdef struct Params:
    bint varies
    float scale
    float zero
    Py_ssize_t period  # unless 0, the arrays hold a chunk that starts anywhere in one of these
    Py_ssize_t first  # the chunk's place in the arrays
    float scales[2 * CHUNK + LANES]
    float zeros[2 * CHUNK + LANES]


cdef inline void start_params(Params* params, const Grid* grid, Py_ssize_t repeat,
                              Py_ssize_t count) noexcept nogil:
    """Prepare for `count` elements. Channels that recur within a chunk are spread only once."""
    params.period = params.first = 0
    if grid.axis >= 0 and count > 2 * CHUNK and grid.channels * repeat <= CHUNK:
        params.period = grid.channels * repeat
        spread(grid.scales, grid.channels, 0, repeat, 0, CHUNK + params.period, params.scales)
        spread(grid.zeros, grid.channels, 0, repeat, 0, CHUNK + params.period, params.zeros)


cdef inline void set_params(Params* params, const Grid* grid, Py_ssize_t repeat, Py_ssize_t start,
                            int count) noexcept nogil:
    cdef Py_ssize_t channel = 0
    params.varies = False
    if grid.axis >= 0:
        channel = start // repeat % grid.channels
        params.varies = start % repeat + count > repeat
    params.scale, params.zero = scale_at(grid, channel), zero_at(grid, channel)
    if params.period:
        params.first = start % params.period
    elif params.varies:
        count += -count & (VEC - 1)
        spread(grid.scales, grid.channels, channel, repeat, start % repeat, count, params.scales)
        spread(grid.zeros, grid.channels, channel, repeat, start % repeat, count, params.zeros)


cdef void spread(const float* values, Py_ssize_t channels, Py_ssize_t channel, Py_ssize_t repeat,
                 Py_ssize_t used, Py_ssize_t count, float* out) noexcept nogil:
    """Write `count` elements' values, starting `used` elements into `channel`."""
    cdef Py_ssize_t at = 0, end, period = min(channels * repeat, count)
    while at < period:
        if repeat == 1:
            end = min(at + channels - channel, period)
            memcpy(out + at, values + channel, (end - at) * sizeof(float))
            channel = 0
        else:
            end = min(at + repeat - used, period)
            while at < end:
                f_store(out + at, f_splat(values[channel]))
                at += LANES
            channel, used = channel + 1 if channel + 1 < channels else 0, 0
        at = end
    while at < count:
        memcpy(out + at, out, min(at, count - at) * sizeof(float))
        at *= 2


cdef inline void decode_as(const char* source, Type type, const Params* params, int count,
                           char* floats, bint streams) noexcept nogil:
    cdef vfloat scale = f_splat(params.scale), zero = f_splat(params.zero), x
    cdef bint varies = params.varies
    cdef const float* scales = params.scales + params.first
    cdef const float* zeros = params.zeros + params.first
    cdef Py_ssize_t vector, at
    for vector in range(count // LANES):
        at = vector * LANES
        x = load_floats(source + at * size_of(type), type)
        if is_code(type):
            if varies:
                scale, zero = f_load(scales + at), f_load(zeros + at)
            x = (x - zero) * scale
        put(floats + 4 * at, v_from_floats(x), streams)


cdef void decode(const char* source, Type type, const Params* params, int count, char* floats,
                 bint streams) noexcept nogil:
    if type == INT8:
        decode_as(source, INT8, params, count, floats, streams)
    elif type == UINT8:
        decode_as(source, UINT8, params, count, floats, streams)
    elif type == FLOAT16:
        decode_as(source, FLOAT16, params, count, floats, streams)
    else:
        decode_as(source, type, params, count, floats, streams)


cdef inline bint encode_as(const char* floats, Formula formula, bint varies, bint inverts,
                           const Params* params, int count, char* target, Type type,
                           bint streams) noexcept nogil:
    cdef vfloat scale = f_splat(params.scale), zero = f_splat(params.zero)
    cdef vfloat middle = f_splat(middle_code(type)), total = f_splat(0)
    cdef const float* scales = params.scales + params.first
    cdef const float* zeros = params.zeros + params.first
    cdef vfloat codes[4]
    cdef uint32_t flips = sign_flips(type)
    cdef Py_ssize_t vector, at, k
    for vector in range(count // VEC):
        at = vector * VEC
        for k in range(4):
            if varies:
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


cdef bint encode(const char* floats, Formula formula, const Params* params, int count,
                 char* target, Type type, bint streams) noexcept nogil:
    """Returns False if NaN was to become a code."""
    cdef Py_ssize_t at
    if type == FLOAT16:
        for at in range(count // (2 * LANES)):
            put(target + at * VEC, pack_float16(floats + at * 2 * VEC), streams)
    elif type == FLOAT64:
        for at in range(count // (LANES // 2)):
            put(target + at * VEC, pack_float64(floats + at * (VEC // 2)), streams)
    elif params.varies and formula == DIV_EVEN:
        return encode_as(floats, DIV_EVEN, True, False, params, count, target, type, streams)
    elif params.varies:
        return encode_as(floats, formula, True, False, params, count, target, type, streams)
    elif formula == DIV_EVEN and has_safe_inverse(params.scale):
        return encode_as(floats, DIV_EVEN, False, True, params, count, target, type, streams)
    else:
        return encode_as(floats, formula, False, False, params, count, target, type, streams)
    return True


cdef bint overflows(const Conversion* c, const char* floats, int count) noexcept nogil:
    """Whether a value that was finite is too large for the float result."""
    cdef float limit = overflow_from(c.target_type), value
    cdef int found = 0, was_finite = is_code(c.source_type), i
    for i in range(count):
        memcpy(&value, floats + 4 * i, 4)
        found |= (fabsf(value) >= limit) & (was_finite | (fabsf(value) <= FLT_MAX))
    return found


cdef inline bint convert_chunk(const Conversion* c, const char* source, Params* decoding,
                               Params* encoding, int used, char* target, Access access,
                               bint* overflowed) noexcept nogil:
    """Convert a multiple of VEC elements, or fewer that are padded to VEC."""
    cdef int count = max(used, VEC)
    cdef vfloat floats[CHUNK_VECTORS]
    cdef Formula formula = c.formula
    cdef bint streams = access == STREAMED and <size_t>target % VEC == 0
    if c.target_type == FLOAT32:
        decode(source, c.source_type, decoding, count, target, streams)
        if c.may_overflow and overflows(c, target, used):
            overflowed[0] = True
        return True
    if works_on_codes(formula):
        decoding.scale = encoding.scale = 1
    if c.source_type != FLOAT32:
        decode(source, c.source_type, decoding, count, <char*>floats, False)
        source = <char*>floats
    if c.may_overflow and overflows(c, source, used):
        overflowed[0] = True
    if works_on_codes(formula):
        rescale_codes(c, <float*>floats, count)
        formula = DIV_AWAY
    return encode(source, formula, encoding, count, target, c.target_type, streams)


cdef inline Py_ssize_t left_in_channel(const Grid* grid, Py_ssize_t repeat,
                                       Py_ssize_t start) noexcept nogil:
    return repeat - start % repeat if grid.axis >= 0 and repeat >= LONG_CHANNEL else CHUNK


cdef bint convert_directly(const Job* job, const Part* part, const char* source,
                           Py_ssize_t start, Py_ssize_t count, char* target,
                           Access access) noexcept nogil:
    cdef const Conversion* c = &job.conversions[part.index]
    cdef Params decoding, encoding
    cdef char padded_source[8 * VEC]
    cdef char padded_target[8 * VEC]
    cdef int source_size = size_of(c.source_type), target_size = size_of(c.target_type), piece
    cdef Py_ssize_t done = 0, at
    cdef bint is_number = True
    start_params(&decoding, &c.source, part.source_repeat, count)
    start_params(&encoding, &c.target, part.target_repeat, count)
    while done < count:
        piece = min(count - done, CHUNK,
                    left_in_channel(&c.source, part.source_repeat, start + done),
                    left_in_channel(&c.target, part.target_repeat, start + done))
        at = done
        if piece >= VEC:
            piece -= piece % VEC
        elif count >= VEC:  # one whole vector, reaching forwards or back
            at, piece = min(done, count - VEC), VEC
        set_params(&decoding, &c.source, part.source_repeat, start + at, piece)
        set_params(&encoding, &c.target, part.target_repeat, start + at, piece)
        if piece < VEC:
            memset(padded_source, 0, sizeof(padded_source))
            memcpy(padded_source, source + at * source_size, piece * source_size)
            is_number &= convert_chunk(c, padded_source, &decoding, &encoding, piece, padded_target,
                                       PLAIN, job.overflowed)
            memcpy(target + at * target_size, padded_target, piece * target_size)
        else:
            is_number &= convert_chunk(c, source + at * source_size, &decoding, &encoding, piece,
                                       target + at * target_size, access, job.overflowed)
        done = at + piece
    return is_number


cdef inline Access staged_access(const Job* job) noexcept nogil:
    """For converting into scratch memory, which must stay in the cache."""
    return PLAIN if job.access == STREAMED else job.access


cdef inline int source_itemsize(const Job* job, const Conversion* c) noexcept nogil:
    return job.itemsize if c.route == COPY else size_of(c.source_type)


cdef inline bint convert_run(const Job* job, const Part* part, const char* source,
                             Py_ssize_t start, Py_ssize_t count, char* target,
                             Access access) noexcept nogil:
    cdef const Conversion* c = &job.conversions[part.index]
    cdef Runs run = Runs(target, 0, source, 0, count, 1)
    if c.route == DIRECT:
        return convert_directly(job, part, source, start, count, target, access)
    if c.route == TABLE:
        map_runs(&run, c, access)
    else:
        memcpy(target, source, count * job.itemsize)
    return True


cdef bint convert(const Job* job, const Part* part, Py_ssize_t start, Py_ssize_t count,
                  char* target, Access access) noexcept nogil:
    """Write `count` elements of an input, from `start` on, to `target` in the result's type."""
    cdef const Conversion* c = &job.conversions[part.index]
    cdef Py_ssize_t size = source_itemsize(job, c), piece, offset
    cdef vbyte gathered[GATHERED_VECTORS]
    cdef Walk walk
    cdef bint is_number = True
    # An input that is converted in its own slot has strides, so it is read before it is written.
    if part.strides_at == IN_ROWS and (job.rows == 1 or part.pitch == part.run * size):
        return convert_run(job, part, <char*>part.source + start * size, start, count, target,
                           access)
    if part.strides_at == IN_ROWS and start % part.run + count <= part.run:
        offset = start // part.run * part.pitch + start % part.run * size
        return convert_run(job, part, <char*>part.source + offset, start, count, target, access)
    plan_walk(&walk, job, part, size, Side(part.pitch, part.strides_at), dense_side(part, size))
    if c.route == COPY and not part.swapped:
        transfer(&walk, start * size, count * size, part.source, <size_t>target - start * size,
                 PLAIN)
        return True
    while count:
        piece = min(count, GATHERED // size)
        transfer(&walk, start * size, piece * size, part.source, <size_t>gathered - start * size,
                 staged_access(job))
        if part.swapped:
            swap_bytes(<char*>gathered, piece * size, size)
        is_number &= convert_run(job, part, <char*>gathered, start, piece, target, access)
        start, count, target = start + piece, count - piece, target + piece * job.itemsize
    return is_number


cdef uint8_t all_bytes[256]
all_bytes[:] = list(range(256))


cdef void build_table(Conversion* c, uint8_t* entries) noexcept nogil:
    """Tabulate a per-tensor 8-bit conversion, and see whether a line may stand in for it."""
    cdef Params decoding, encoding
    cdef char on_the_line[256]
    cdef Runs run = Runs(&on_the_line[0], 0, <char*>all_bytes, 0, 256, 1)
    start_params(&decoding, &c.source, 1, 256)
    start_params(&encoding, &c.target, 1, 256)
    set_params(&decoding, &c.source, 1, 0, 256)
    set_params(&encoding, &c.target, 1, 0, 256)
    convert_chunk(c, <char*>all_bytes, &decoding, &encoding, 256, <char*>entries, PLAIN, NULL)
    c.route, c.table, c.is_line = TABLE, entries, USES_LINES
    if USES_LINES:
        c.slope = c.source.scale / c.target.scale
        c.intercept = c.target.zero - middle_code(c.target_type) - <double>c.source.zero * c.slope
        map_runs(&run, c, PLAIN)
        c.is_line = memcmp(on_the_line, entries, 256) == 0
