# Copying between arrays with any strides. One side may be a dense stretch of scratch memory.

cdef enum:
    SOURCE = 0
    TARGET = 1

ctypedef fused tiled:
    vtile
    vbyte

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
    """Copy up to `most` units, as lines along the fastest axis, and say how many that were."""
    cdef Py_ssize_t length = min(walk.shape[0] - position[0], most), lines = 1, _
    cdef int along = 0, across = 0
    if walk.ndim > 1 and length == walk.shape[0]:  # whole lines, so the next axis can repeat them
        lines, across = min(most // length, walk.shape[1] - position[1]), 1
    if lines > length and walk.unit < TRANSPOSED_SIDE:  # the inner loop should be the longer one
        length, lines, along, across = lines, length, across, along
    runs.count = length
    runs.source_pitch, runs.target_pitch = walk.strides[along][SOURCE], walk.strides[along][TARGET]
    if not transposes(runs, walk.strides[across][SOURCE], walk.strides[across][TARGET], lines):
        for _ in range(lines):
            move_line(runs, access)
            runs.source += walk.strides[across][SOURCE]
            runs.target += walk.strides[across][TARGET]
    return length * lines


cdef inline void move_line(Runs runs, Access access) noexcept nogil:
    cdef Py_ssize_t first, picked
    cdef Runs ends
    if (runs.count >= PICKED_RUNS and runs.target_pitch == runs.width
            and runs.width <= max(runs.source_pitch, -runs.source_pitch) <= SHUFFLE_REACH // 4):
        # Picks reach up to a vector past their runs, so they keep away from the array's ends.
        first = VEC if runs.source_pitch < 0 else 0
        ends = some_runs(runs, 0, first)
        move_runs(&ends, access)
        picked = pick_runs(some_runs(runs, first, runs.count - VEC))
        runs = some_runs(runs, first + picked, runs.count)
    move_runs(&runs, access)


cdef inline Runs some_runs(Runs runs, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    return Runs(runs.target + first * runs.target_pitch, runs.target_pitch,
                runs.source + first * runs.source_pitch, runs.source_pitch, runs.width, end - first)


cdef inline Py_ssize_t pick_runs(Runs runs) noexcept nogil:
    """Make close runs contiguous, several to a load. Returns how many filled whole loads."""
    cdef uint8_t index[VEC]
    cdef int pitch = runs.source_pitch, width = runs.width, lane
    cdef int per_load = SHUFFLE_REACH // max(pitch, -pitch), lowest = min(pitch * (per_load - 1), 0)
    cdef Py_ssize_t loads = max(runs.count, 0) // per_load, load
    memset(index, 255, VEC)
    for lane in range(per_load * width):
        index[lane] = lane // width * pitch + lane % width - lowest
    cdef vbyte picks = v_load(index)
    for load in range(loads):
        v_store(runs.target + load * per_load * width,
                v_shuffle(v_load(runs.source + load * per_load * pitch + lowest), picks))
    return loads * per_load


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
    cdef Py_ssize_t side = 16 // unit, breadth = TRANSPOSED_SIDE // unit, band, down, across
    cdef Py_ssize_t row, column
    for band in range((columns + breadth - 1) // breadth):
        for down in range((rows.count + side - 1) // side):
            row = min(down * side, rows.count - side)
            for across in range((min(breadth, columns - band * breadth) + side - 1) // side):
                column = min(band * breadth + across * side, columns - side)
                transpose_tile(rows.target + column * rows.target_pitch + row * unit,
                               rows.target_pitch,
                               rows.source + row * rows.source_pitch + column * unit,
                               rows.source_pitch, unit)


cdef inline void transpose_tile(char* target, Py_ssize_t target_pitch, const char* source,
                                Py_ssize_t source_pitch, int unit) noexcept nogil:
    cdef vtile rows[16]
    cdef int side = 16 // unit, i
    for i in range(side):
        memcpy(&rows[i], source + i * source_pitch, 16)
    zip_tiles(&rows[0], side, unit)
    for i in range(side):
        memcpy(target + i * target_pitch, &rows[i], 16)


cdef inline void zip_tiles(tiled* tiles, int count, int unit) noexcept nogil:
    """Rearrange 1, 2, 4, 8 or 16 tiles so that they hold a unit from each in turn."""
    cdef tiled zipped[16]
    cdef int _, i
    for _ in range((count > 1) + (count > 2) + (count > 4) + (count > 8)):
        for i in range(count // 2):
            if tiled is vtile:
                zipped[2 * i] = t_zip_low(tiles[i], tiles[i + count // 2], unit)
                zipped[2 * i + 1] = t_zip_high(tiles[i], tiles[i + count // 2], unit)
            else:
                zipped[2 * i] = v_zip_low(tiles[i], tiles[i + count // 2], unit)
                zipped[2 * i + 1] = v_zip_high(tiles[i], tiles[i + count // 2], unit)
        for i in range(count):
            tiles[i] = zipped[i]


cdef void swap_bytes(char* data, Py_ssize_t size, int itemsize) noexcept nogil:
    cdef Py_ssize_t item, i
    cdef char* element
    for item in range(size // itemsize):
        element = data + item * itemsize
        for i in range(itemsize // 2):
            element[i], element[itemsize - 1 - i] = element[itemsize - 1 - i], element[i]
