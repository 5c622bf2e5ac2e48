# The float64 reference that `validate` compares with. It calls none of the join's code, so that
# a fault there cannot hide here; the loops are plain, for the compiler to vectorize.

cdef union Wide:
    double real
    uint64_t word

# Real values, each with the step and the range of the grid or float type that holds it.
cdef struct Reals:
    double value[SPAN]
    double scale[SPAN]
    double zero[SPAN]
    double offset[SPAN]
    double step[SPAN]
    double low[SPAN]
    double high[SPAN]

# One total for each position in a span, so that no loop carries a floating-point sum.
cdef struct Totals:
    double max_error[SPAN]
    double max_steps[SPAN]
    double signal[SPAN]
    double noise[SPAN]
    double is_wrong[SPAN]

# How much a span needs looked at.
cdef enum Depth:
    ALL_CLOSE, ANY_VALUES, WITH_REFERENCE

cdef double FLOAT32_NOISE = 2.0 ** -23
cdef double LEAST_STEP = 2.0 ** -200  # stands in for a scale of zero


cdef inline int read_numbers(const stored[::1] view, Traits row, Py_ssize_t first, int count,
                             double zero, double scale, double* out) except -1 nogil:
    """`zero` and `scale` apply to integers."""
    cdef int i, sign, mask
    if stored is float or stored is double:
        for i in range(count):
            out[i] = view[first + i]
    elif row.family == INTEGER_CODE:
        sign, mask = <int>-row.lowest, (1 << row.bits) - 1
        for i in range(count):
            out[i] = ((view[first + i] & mask ^ sign) - (sign + zero)) * scale
    else:
        for i in range(count):
            out[i] = from_float_bits(view[first + i], row)
    return 0


cdef inline double power_of_two(int exponent) noexcept nogil:
    cdef Wide power
    power.word = <uint64_t>(1023 + exponent) << 52
    return power.real


cdef inline double from_float_bits(int bits, Traits row) noexcept nogil:
    cdef int sign = 1 << row.bits - 1, one = 1 << row.mantissa
    cdef int exponent = (bits & sign - 1) >> row.mantissa, fraction = bits & one - 1
    cdef double size = (fraction + (one if exponent else 0)) * power_of_two(
        max(exponent, 1) - 1 + row.least_exponent - row.mantissa)
    size = size if size <= row.highest else NAN if fraction else INFINITY
    return NAN if bits == sign == row.nan else -size if bits >= sign else size


cdef inline double spacing(double value, Traits row) noexcept nogil:
    """Of a float type's values, at `value`."""
    cdef Wide power
    power.real = fabs(value) if fabs(value) < row.highest else row.highest
    power.word &= 0x7FFULL << 52
    return max(power.real, power_of_two(row.least_exponent)) * power_of_two(-row.mantissa)


cdef inline void describe_floats(Traits row, int count, Reals* reals) noexcept nogil:
    cdef int i
    if row.bits == 64:  # its values pass through float32
        row.mantissa, row.least_exponent = 23, -126
    for i in range(count):
        reals.step[i] = spacing(reals.value[i], row)
        reals.low[i], reals.high[i] = row.lowest, row.highest


cdef inline double meaning(const Reals* reals, int i, double code, bint has_offset) noexcept nogil:
    """With an offset, a value is defined by two roundings, which may cancel most of its digits."""
    cdef double scaled = (code - reals.zero[i]) * reals.scale[i]
    return <float>(<float>scaled + reals.offset[i]) if has_offset else scaled


cdef inline void read_parameter(const float* values, float common, Py_ssize_t channel, bint each,
                                Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t i
    if values and each:
        for i in range(count):
            out[i] = values[channel + i]
    else:
        common = values[channel] if values else common
        for i in range(count):
            out[i] = common


cdef inline void describe_codes(Flat flat, Traits row, Py_ssize_t start, int count,
                                Reals* reals) noexcept nogil:
    cdef const Grid* grid = &flat.grid
    cdef Place place = locate(flat.blocks, start) if varies(grid) else Place(0, count, 0, 0)
    cdef bint each = varies(grid) and changes_each_element(flat.blocks)
    cdef Py_ssize_t at = 0, some, i
    cdef double first, last
    while at < count:
        if at:
            place = next_block(flat.blocks, place, start + at)
        if each:
            place.in_block = place.in_line
        some = min(place.in_block, count - at)
        read_parameter(grid.scales, grid.scale, place.channel, each, some, &reals.scale[at])
        read_parameter(grid.zeros, grid.zero, place.channel, each, some, &reals.zero[at])
        read_parameter(grid.offsets, grid.offset, place.channel, each, some, &reals.offset[at])
        at += some
    for i in range(count):
        first = meaning(reals, i, row.lowest, grid.offset != 0)
        last = meaning(reals, i, row.highest, grid.offset != 0)
        reals.low[i], reals.high[i] = min(first, last), max(first, last)
        reals.step[i] = max(fabs(reals.scale[i]), LEAST_STEP)


cdef int read_reals(Flat flat, Py_ssize_t start, int count, bint is_first, const Reals* wanted,
                    Reals* reals) except -1 nogil:
    """A float code's step is that at its value, or at the `wanted` one if that is finer."""
    cdef Traits row = traits(flat.type)
    cdef bint has_offset = flat.grid.offset != 0
    cdef bint is_plain = row.family == INTEGER_CODE and not (has_offset or varies(&flat.grid))
    cdef double size, zero = flat.grid.zero if is_plain else 0
    cdef double scale = flat.grid.scale if is_plain else 1
    cdef int i
    if row.bits <= 8:
        read_numbers(flat.bytes, row, start, count, zero, scale, reals.value)
    elif row.bits == 16:
        read_numbers(flat.halves, row, start, count, zero, scale, reals.value)
    elif row.bits == 32:
        read_numbers(flat.singles, row, start, count, zero, scale, reals.value)
    else:
        read_numbers(flat.doubles, row, start, count, zero, scale, reals.value)
    if row.family == FLOAT:
        describe_floats(row, count, reals)
        return 0
    if is_first or varies(&flat.grid):
        describe_codes(flat, row, start, count, reals)
    for i in range(count if row.family == FLOAT_CODE else 0):
        size = fabs(reals.value[i])
        if wanted:
            size = min(size, fabs((wanted.value[i] - reals.offset[i]) / reals.scale[i]))
        reals.step[i] = max(fabs(reals.scale[i]) * spacing(size, row), LEAST_STEP)
    for i in range(0 if is_plain else count):
        reals.value[i] = meaning(reals, i, reals.value[i], has_offset)
    return 0


cdef inline double allowance(double step, double size, double tolerance,
                             double slack) noexcept nogil:
    """How far a value may be off. Under one step, float32's slack never adds up to a whole one."""
    cdef double most = (1 + tolerance) / 2 * step if tolerance < 1 else INFINITY
    return max(min(tolerance * step + slack * size, most), FLOAT32_NOISE / 2 * size)


cdef inline double finite_size(double value) noexcept nogil:
    return fabs(value) if fabs(value) < INFINITY else 0


cdef inline int64_t is_far(const Reals* held, int i, double want, double allowed) noexcept nogil:
    """Whether a value is off `want`, clamped to its range. A float's overflow is its clipping."""
    cdef double got = held.value[i], low = held.low[i], high = held.high[i]
    cdef int64_t same = (got == want) | (got != got) & (want != want)
    cdef double gap = fabs(min(max(got, low), high) - min(max(want, low), high))
    return (1 - same) & (1 - (gap <= allowed))


cdef inline bint is_close(const Reals* given, const Reals* result, int count,
                          double tolerance) noexcept nogil:
    """Whether every value is finite and within the tolerance, so that none is wrong or clipped."""
    cdef int64_t close = 0
    cdef int i
    for i in range(count):
        close += fabs(result.value[i] - given.value[i]) <= tolerance * result.step[i]
    return close == count


cdef inline int64_t compare_span(const Reals* given, const Reals* result, const Reals* reference,
                                 Depth depth, int count, double tolerance, double slack,
                                 Totals* totals, Errors* errors) noexcept nogil:
    """Add one span to the totals, and return how many of its values are wrong."""
    cdef int64_t wrongs = 0, changed = 0, clipped = 0, zeroed = 0, survived = 0, strayed = 0
    cdef int64_t same, lost_before, wrong
    cdef double want, got, size, step, error, allowed, reachable, own_margin
    cdef int i
    for i in range(count):
        want, got, step, lost_before = given.value[i], result.value[i], result.step[i], 0
        size = fabs(want) if depth == ALL_CLOSE else finite_size(want)
        allowed = allowance(step, size, tolerance, slack)
        wrong = is_far(result, i, want, allowed)
        if depth == WITH_REFERENCE:
            want, step = reference.value[i], step + given.step[i] / 2
            size = finite_size(want)
            allowed = allowance(step, size, tolerance, slack)
            own_margin = given.step[i] / 2 + 2 * FLOAT32_NOISE * size
            lost_before = (want < given.low[i] - own_margin) | (want > given.high[i] + own_margin)
            wrong &= is_far(result, i, want, allowed)
            strayed += is_far(given, i, want,
                              allowance(given.step[i], size, tolerance, 2 * FLOAT32_NOISE))
        error = fabs(got - want)
        if depth != ALL_CLOSE:
            same = (got == want) | (got != got) & (want != want)
            error = 0 if same else error if error < INFINITY else INFINITY
            reachable = min(max(want, result.low[i]), result.high[i])
            clipped += (1 - same) & (
                lost_before | (fabs(want - reachable) > allowed) | (fabs(got) == INFINITY))
            wrongs += wrong
            totals.is_wrong[i] = 1.0 if wrong else 0.0
        changed += error > FLOAT32_NOISE * size
        zeroed += (got == 0) & (want != 0)
        survived += 1 - (2 * fabs(got) <= result.step[i])  # an offset grid has no exact zero
        totals.max_error[i] = max(totals.max_error[i], error)
        totals.max_steps[i] = max(totals.max_steps[i], error / step)
        totals.signal[i] += size * size
        totals.noise[i] += error * error
    errors.changed += changed
    errors.clipped += clipped
    errors.zeroed += zeroed
    errors.survived += survived
    errors.strayed += strayed
    return wrongs


cdef int measure_errors(Flat given, Flat result, Flat reference, Py_ssize_t first, Py_ssize_t end,
                        double tolerance, Errors* errors) except -1 nogil:
    """Compare elements `first` to `end` of `result` with `reference`, or else with `given`."""
    cdef Reals given_reals, result_reals, reference_reals
    cdef Totals totals
    cdef double slack = 2 * FLOAT32_NOISE if is_code(result.type) else 0
    cdef Py_ssize_t span, start
    cdef int count, i
    cdef int64_t wrongs
    cdef int used = min(SPAN, end - first)
    for i in range(used):
        totals.max_error[i] = totals.max_steps[i] = totals.signal[i] = totals.noise[i] = 0
    errors[0] = Errors(0, 0, 0, 0, 0, 0, 0, 0, 0, -1)
    for span in range((end - first + SPAN - 1) // SPAN):
        start = first + span * SPAN
        count = min(SPAN, end - start)
        read_reals(given, start, count, start == first, NULL, &given_reals)
        read_reals(result, start, count, start == first, &given_reals, &result_reals)
        if reference is not None:
            read_reals(reference, start, count, start == first, NULL, &reference_reals)
            wrongs = compare_span(&given_reals, &result_reals, &reference_reals, WITH_REFERENCE,
                                  count, tolerance, slack, &totals, errors)
        elif is_close(&given_reals, &result_reals, count, tolerance):
            wrongs = compare_span(&given_reals, &result_reals, NULL, ALL_CLOSE, count, tolerance,
                                  slack, &totals, errors)
        else:
            wrongs = compare_span(&given_reals, &result_reals, NULL, ANY_VALUES, count, tolerance,
                                  slack, &totals, errors)
        if wrongs and errors.first_wrong < 0:
            for i in reversed(range(count)):
                if totals.is_wrong[i]:
                    errors.first_wrong = start + i
    for i in range(used):
        errors.max_error = max(errors.max_error, totals.max_error[i])
        errors.max_steps = max(errors.max_steps, totals.max_steps[i])
        errors.signal += totals.signal[i]
        errors.noise += totals.noise[i]
    return 0
