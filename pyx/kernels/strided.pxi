# Copying between arrays with any strides. One side may be a dense stretch of scratch memory.

cdef enum:
    SOURCE = 0
    TARGET = 1
    PICKED_RUNS = 128  # fewer do not repay building the shuffle
    TRANSPOSED_BLOCK = 64  # bytes on each side: a cache line

# One input on its way, as contiguous units of bytes along `ndim` axes, the fastest first.
cdef struct Walk:
    Py_ssize_t unit
    int ndim
    Py_ssize_t shape[MAX_DIMS]
    Py_ssize_t strides[MAX_DIMS][2]

# Where one side of a walk lies: by a Part's rules, or dense if the pitch is that of its run.
cdef struct Side:
    Py_ssize_t pitch
    Py_ssize_t strides_at


cdef inline void add_axis(Walk* walk, Py_ssize_t length, Py_ssize_t source,
                          Py_ssize_t target) noexcept nogil:
    """Add the next slower axis, merged into the last where the strides of both sides allow."""
    cdef int last = walk.ndim - 1
    if length == 1:
        return
    if last < 0 and source == target == walk.unit:
        walk.unit *= length
    elif (last >= 0 and source == walk.shape[last] * walk.strides[last][SOURCE]
          and target == walk.shape[last] * walk.strides[last][TARGET]):
        walk.shape[last] *= length
    else:
        walk.shape[last + 1] = length
        walk.strides[last + 1][SOURCE], walk.strides[last + 1][TARGET] = source, target
        walk.ndim += 1


cdef void plan_walk(Walk* walk, const Job* job, const Part* part, Py_ssize_t itemsize, Side source,
                    Side target) noexcept nogil:
    cdef Py_ssize_t length, source_step = itemsize, target_step = itemsize
    cdef int axis
    walk.unit, walk.ndim = itemsize, 0
    for axis in reversed(range(job.ndim)):
        length = job.conversions[part.index].length if axis == job.axis else job.shape[axis]
        if source.strides_at != IN_ROWS:
            source_step = job.strides[source.strides_at + axis]
        if target.strides_at != IN_ROWS:
            target_step = job.strides[target.strides_at + axis]
        add_axis(walk, length, source_step, target_step)
        source_step = source.pitch if axis == job.axis else source_step * length
        target_step = target.pitch if axis == job.axis else target_step * length


cdef inline Side dense_side(const Part* part, Py_ssize_t itemsize) noexcept nogil:
    return Side(part.run * itemsize, IN_ROWS)


cdef void transfer(const Walk* walk, Py_ssize_t start, Py_ssize_t size, size_t source,
                   size_t target, Access access) noexcept nogil:
    """Copy `size` bytes from the `start`th on. The addresses are those of each side's byte 0."""
    cdef Py_ssize_t position[MAX_DIMS]
    cdef Py_ssize_t unit = walk.unit, within, rest, moved
    cdef Runs runs
    cdef size_t source_at, target_at
    cdef int axis
    while size:
        rest, within, source_at, target_at = start // unit, start % unit, source, target
        for axis in range(walk.ndim):
            position[axis], rest = rest % walk.shape[axis], rest // walk.shape[axis]
            source_at += position[axis] * walk.strides[axis][SOURCE]
            target_at += position[axis] * walk.strides[axis][TARGET]
        runs = Runs(<char*>target_at + within, 0, <char*>source_at + within, 0,
                    min(unit - within, size), 1)
        if within or size <= unit:
            move_runs(&runs, access)
            moved = runs.width
        else:
            moved = unit * transfer_lines(walk, runs, position, size // unit, access)
        start, size = start + moved, size - moved


cdef inline Py_ssize_t transfer_lines(const Walk* walk, Runs runs, const Py_ssize_t* position,
                                      Py_ssize_t most, Access access) noexcept nogil:
    """Copy as many units as the two fastest axes hold, up to `most`, and say how many."""
    cdef Py_ssize_t length = min(walk.shape[0] - position[0], most), lines = 1, line
    if walk.ndim > 1 and length == walk.shape[0]:
        lines = min(most // length, walk.shape[1] - position[1])
    # The inner loop is the longer one, unless the runs are long enough to keep their order.
    cdef int inner = lines > length and walk.unit < 64, outer = lines > 1 and not inner
    cdef Py_ssize_t total = length * lines
    runs.source_pitch, runs.target_pitch = walk.strides[inner][SOURCE], walk.strides[inner][TARGET]
    runs.count, lines = (lines, length) if inner else (length, lines)
    if transposes(runs, walk.strides[outer][SOURCE], walk.strides[outer][TARGET], lines):
        return total
    for line in range(lines):
        if line:
            runs.source += walk.strides[outer][SOURCE]
            runs.target += walk.strides[outer][TARGET]
        pick_or_move_runs(runs, access)
    return total


cdef inline void pick_or_move_runs(Runs runs, Access access) noexcept nogil:
    """Runs that lie close together and become contiguous are picked several to a load."""
    cdef uint8_t index[VEC]
    cdef Py_ssize_t pitch = runs.source_pitch, width = runs.width, per_load, lowest, loads, i
    cdef vbyte picks
    if (runs.count >= PICKED_RUNS and runs.target_pitch == width
            and width <= max(pitch, -pitch) <= SHUFFLE_REACH // 4):
        per_load = SHUFFLE_REACH // max(pitch, -pitch)
        lowest = min(pitch * (per_load - 1), 0)
        memset(index, 255, VEC)
        for i in range(per_load * width):
            index[i] = <int>i // <int>width * pitch + <int>i % <int>width - lowest
        # Loads and stores reach past their runs, so the runs at both ends are left to move_runs.
        loads, runs.count, picks = runs.count, VEC if pitch < 0 else 0, v_load(index)
        move_runs(&runs, access)
        for i in range((loads - runs.count - VEC) // per_load):
            v_store(runs.target + runs.count * width,
                    v_pick(v_zero(), v_load(runs.source + runs.count * pitch + lowest), picks))
            runs.count += per_load
        runs = Runs(runs.target + runs.count * width, width, runs.source + runs.count * pitch,
                    pitch, width, loads - runs.count)
    move_runs(&runs, access)


cdef inline bint transposes(Runs runs, Py_ssize_t source_step, Py_ssize_t target_step,
                            Py_ssize_t lines) noexcept nogil:
    """Copy `lines` lines of runs if they are a matrix to transpose, and say whether they were."""
    cdef Py_ssize_t unit = runs.width
    if min(lines, runs.count) * unit < 16 or unit not in (1, 2, 4):
        return False
    if runs.source_pitch == unit == target_step:
        runs.source_pitch, runs.count, lines = source_step, lines, runs.count
    elif source_step == unit == runs.target_pitch:
        runs.target_pitch = target_step
    else:
        return False
    if unit == 1:
        transpose(runs, lines, 1)
    elif unit == 2:
        transpose(runs, lines, 2)
    else:
        transpose(runs, lines, 4)
    return True


cdef inline void transpose(Runs rows, Py_ssize_t columns, int unit) noexcept nogil:
    """The source has `rows.count` rows of `columns` units; each column becomes a target's row."""
    cdef Py_ssize_t side = 16 // unit, block = TRANSPOSED_BLOCK // unit, band, down, across
    cdef Py_ssize_t row, column
    for band in range((columns + block - 1) // block):
        for down in range((rows.count + side - 1) // side):
            row = min(down * side, rows.count - side)
            for across in range((min(block, columns - band * block) + side - 1) // side):
                column = min(band * block + across * side, columns - side)
                transpose_tile(rows.target + column * rows.target_pitch + row * unit,
                               rows.target_pitch,
                               rows.source + row * rows.source_pitch + column * unit,
                               rows.source_pitch, unit)


cdef inline void transpose_tile(char* target, Py_ssize_t target_pitch, const char* source,
                                Py_ssize_t source_pitch, int unit) noexcept nogil:
    cdef vtile rows[16]
    cdef vtile zipped[16]
    cdef int side = 16 // unit, _, i
    for i in range(side):
        memcpy(&rows[i], source + i * source_pitch, 16)
    for _ in range(4 - unit // 2):  # zipping the halves log2(side) times transposes
        for i in range(side // 2):
            zipped[2 * i] = t_zip_low(rows[i], rows[i + side // 2], unit)
            zipped[2 * i + 1] = t_zip_high(rows[i], rows[i + side // 2], unit)
        for i in range(side):
            rows[i] = zipped[i]
    for i in range(side):
        memcpy(target + i * target_pitch, &rows[i], 16)


cdef void swap_bytes(char* data, Py_ssize_t size, int itemsize) noexcept nogil:
    cdef Py_ssize_t item, i
    cdef char* element
    for item in range(size // itemsize):
        element = data + item * itemsize
        for i in range(itemsize // 2):
            element[i], element[itemsize - 1 - i] = element[itemsize - 1 - i], element[i]
