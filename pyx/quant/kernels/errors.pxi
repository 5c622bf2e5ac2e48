# The float64 reference that `validate` compares with. It calls none of the join's code, so that
# a fault there cannot hide here; the loops are plain, for the compiler to vectorize.

cdef union Wide:
    double real
    uint64_t word

# Real values, each with the step and the range of the grid or float type that holds it.
cdef struct Reals:
    double value[SPAN]
    double zero[SPAN]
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

cdef double FLOAT32_NOISE = 2.0 ** -23


cdef inline int read_numbers(const stored[::1] view, Type type, Py_ssize_t first, int count,
                             double* out) except -1 nogil:
    cdef int i, lowest = 0 if is_float(type) else lowest_code(type)
    if stored is float or stored is double:
        for i in range(count):
            out[i] = view[first + i]
    elif is_float(type):
        for i in range(count):
            out[i] = from_half(view[first + i])
    else:
        for i in range(count):
            out[i] = (view[first + i] ^ -lowest) + lowest
    return 0


cdef inline double from_half(int bits) noexcept nogil:
    cdef Wide power
    cdef int exponent = (bits >> 10) & 31, fraction = bits & 1023
    power.word = <uint64_t>(1023 - 25 + max(exponent, 1)) << 52
    cdef double magnitude = (fraction + (1024 if exponent else 0)) * power.real
    magnitude = magnitude if exponent < 31 else NAN if fraction else INFINITY
    return -magnitude if bits >> 15 else magnitude


cdef inline void describe_floats(Type type, int count, Reals* reals) noexcept nogil:
    cdef Traits finest_type = traits(FLOAT32 if type == FLOAT64 else type)
    cdef double epsilon = ldexp(1, -finest_type.mantissa), largest = traits(type).highest
    cdef double finest = ldexp(epsilon, finest_type.least_exponent)
    cdef Wide power
    cdef int i
    for i in range(count):
        power.real = fabs(reals.value[i]) if fabs(reals.value[i]) < largest else largest
        power.word &= 0x7FFULL << 52
        reals.step[i] = max(power.real * epsilon, finest)
        reals.low[i], reals.high[i] = -largest, largest


cdef inline void describe_codes(Flat flat, Py_ssize_t start, int count,
                                Reals* reals) noexcept nogil:
    cdef const Grid* grid = &flat.grid
    cdef Place place = locate(grid, flat.repeat, start) if varies(grid) else Place(0, 0)
    cdef double lowest = traits(flat.type).lowest, highest = traits(flat.type).highest
    cdef int i
    for i in range(count):
        reals.step[i], reals.zero[i] = scale_at(grid, place.channel), zero_at(grid, place.channel)
        place.used += 1
        if varies(grid) and place.used == flat.repeat:
            place = next_channel(grid, place)
    for i in range(count):
        reals.low[i] = (lowest - reals.zero[i]) * reals.step[i]
        reals.high[i] = (highest - reals.zero[i]) * reals.step[i]


cdef int read_reals(Flat flat, Py_ssize_t start, int count, bint is_first,
                    Reals* reals) except -1 nogil:
    cdef int i, size = size_of(flat.type)
    if size == 1:
        read_numbers(flat.bytes, flat.type, start, count, reals.value)
    elif size == 2:
        read_numbers(flat.halves, flat.type, start, count, reals.value)
    elif size == 4:
        read_numbers(flat.singles, flat.type, start, count, reals.value)
    else:
        read_numbers(flat.doubles, flat.type, start, count, reals.value)
    if is_float(flat.type):
        describe_floats(flat.type, count, reals)
        return 0
    if is_first or varies(&flat.grid):
        describe_codes(flat, start, count, reals)
    for i in range(count):
        reals.value[i] = (reals.value[i] - reals.zero[i]) * reals.step[i]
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


cdef inline int64_t compare_span(const Reals* given, const Reals* result, const Reals* reference,
                                 bint has_reference, int count, double tolerance, double slack,
                                 Totals* totals, Errors* errors) noexcept nogil:
    """Add one span to the totals, and return how many of its values are wrong."""
    cdef int64_t wrongs = 0, changed = 0, clipped = 0, zeroed = 0, survived = 0, strayed = 0
    cdef int64_t same, lost_before, wrong
    cdef double want, got, size, step, error, allowed, reachable, own_margin
    cdef int i
    for i in range(count):
        want, got, step, lost_before = given.value[i], result.value[i], result.step[i], 0
        size = finite_size(want)
        allowed = allowance(step, size, tolerance, slack)
        wrong = is_far(result, i, want, allowed)
        if has_reference:
            want, step = reference.value[i], step + given.step[i] / 2
            size = finite_size(want)
            allowed = allowance(step, size, tolerance, slack)
            own_margin = given.step[i] / 2 + 2 * FLOAT32_NOISE * size
            lost_before = (want < given.low[i] - own_margin) | (want > given.high[i] + own_margin)
            wrong &= is_far(result, i, want, allowed)
            strayed += is_far(given, i, want,
                              allowance(given.step[i], size, tolerance, 2 * FLOAT32_NOISE))
        same = (got == want) | (got != got) & (want != want)
        error = 0 if same else fabs(got - want)
        error = error if error < INFINITY else INFINITY
        reachable = min(max(want, result.low[i]), result.high[i])
        clipped += (1 - same) & (
            lost_before | (fabs(want - reachable) > allowed) | (fabs(got) == INFINITY))
        wrongs += wrong
        changed += error > FLOAT32_NOISE * size
        zeroed += (got == 0) & (want != 0)
        survived += got != 0
        totals.is_wrong[i] = 1.0 if wrong else 0.0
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
    memset(&totals, 0, sizeof(totals))
    errors[0] = Errors(0, 0, 0, 0, 0, 0, 0, 0, 0, -1)
    for span in range((end - first + SPAN - 1) // SPAN):
        start = first + span * SPAN
        count = min(SPAN, end - start)
        read_reals(given, start, count, start == first, &given_reals)
        read_reals(result, start, count, start == first, &result_reals)
        if reference is not None:
            read_reals(reference, start, count, start == first, &reference_reals)
            wrongs = compare_span(&given_reals, &result_reals, &reference_reals, True, count,
                                  tolerance, slack, &totals, errors)
        else:
            wrongs = compare_span(&given_reals, &result_reals, NULL, False, count,
                                  tolerance, slack, &totals, errors)
        if wrongs and errors.first_wrong < 0:
            for i in reversed(range(count)):
                if totals.is_wrong[i]:
                    errors.first_wrong = start + i
    for i in range(SPAN):
        errors.max_error = max(errors.max_error, totals.max_error[i])
        errors.max_steps = max(errors.max_steps, totals.max_steps[i])
        errors.signal += totals.signal[i]
        errors.noise += totals.noise[i]
    return 0
