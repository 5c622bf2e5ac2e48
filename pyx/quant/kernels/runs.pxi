# Moving equally spaced runs of bytes, as they are or through a table. Source and target never
# overlap here, so a ragged end is finished by stepping back and redoing a whole piece.

cdef extern from "quant/platform/cpu.h":
    bint cpu_copies_strings()

cdef bint COPIES_STRINGS = cpu_copies_strings()

cdef enum:
    MAPPED_VECTORS = MAPPED // VEC

cdef struct Runs:
    char* target
    Py_ssize_t target_pitch
    const char* source
    Py_ssize_t source_pitch
    Py_ssize_t width
    Py_ssize_t count


cdef inline vbyte fetch(const char* source, Mapping mapping, const Mapper* m) noexcept nogil:
    return look_up(v_load(source), mapping, m)


cdef inline void move_few(Runs runs, int vectors, Mapping mapping, const Mapper* m,
                          Py_ssize_t ahead) noexcept nogil:
    """Move runs that take exactly so many vectors."""
    cdef Py_ssize_t row, at, last = runs.width - VEC
    cdef int k
    for row in range(runs.count):
        for k in range(vectors):
            at = k * VEC if k < vectors - 1 else last
            if k * VEC % 64 == 0:
                v_prefetch(runs.source + row * runs.source_pitch + at, ahead)
            v_store(runs.target + row * runs.target_pitch + at,
                    fetch(runs.source + row * runs.source_pitch + at, mapping, m))


cdef inline void move_many(Runs runs, Mapping mapping, const Mapper* m, Py_ssize_t ahead,
                           bint streams) noexcept nogil:
    cdef Py_ssize_t row, at, last = runs.width - VEC
    cdef char* target
    cdef const char* source
    cdef vbyte first, second
    for row in range(runs.count):
        target = runs.target + row * runs.target_pitch
        source = runs.source + row * runs.source_pitch
        at = -<size_t>target % VEC if runs.width >= ALIGNED_VECTORS * VEC else 0
        if at:
            v_store(target, fetch(source, mapping, m))
        while at + VEC <= last:
            if not streams:
                v_prefetch(source + at, ahead)
            if not streams and VEC >= 64:
                v_prefetch(source + at + VEC, ahead)
            first, second = fetch(source + at, mapping, m), fetch(source + at + VEC, mapping, m)
            put(target + at, first, streams)
            put(target + at + VEC, second, streams)
            at += 2 * VEC
        if at <= last:
            put(target + at, fetch(source + at, mapping, m), streams)
            at += VEC
        if at < runs.width:
            v_store(target + last, fetch(source + last, mapping, m))


cdef inline void move_long(Runs runs, Mapping mapping, const Mapper* m,
                           Access access) noexcept nogil:
    cdef Py_ssize_t ahead = PREFETCH_DISTANCE if access != PLAIN else 0
    if access == STREAMED and runs.width >= STREAMED_RUN:
        move_many(runs, mapping, m, 0, True)
    elif runs.width > 4 * VEC:
        move_many(runs, mapping, m, ahead, False)
    elif runs.width > 3 * VEC:
        move_few(runs, 4, mapping, m, ahead)
    elif runs.width > 2 * VEC:
        move_few(runs, 3, mapping, m, ahead)
    elif runs.width > VEC:
        move_few(runs, 2, mapping, m, ahead)
    else:
        move_few(runs, 1, mapping, m, ahead)


cdef inline void copy_piece(Runs* runs, Py_ssize_t piece, bint twice) noexcept nogil:
    memcpy(runs.target, runs.source, piece)
    if twice:
        memcpy(runs.target + runs.width - piece, runs.source + runs.width - piece, piece)
    runs.target += runs.target_pitch
    runs.source += runs.source_pitch


cdef inline void copy_pieces(Runs runs, Py_ssize_t piece, bint twice) noexcept nogil:
    cdef Py_ssize_t _group, _
    for _group in range(runs.count // 4):
        for _ in range(4):  # the compiler unrolls this
            copy_piece(&runs, piece, twice)
    for _ in range(runs.count & 3):
        copy_piece(&runs, piece, twice)


cdef inline void copy_short(Runs runs, Py_ssize_t piece) noexcept nogil:
    """Copy runs of `piece` to 2 * `piece` bytes."""
    if runs.width == piece:
        copy_pieces(runs, piece, False)
    else:
        copy_pieces(runs, piece, True)


cdef inline void copy_runs(Runs runs, Access access) noexcept nogil:
    cdef Py_ssize_t row
    if runs.width >= STRING_RUN and access == PREFETCHED and COPIES_STRINGS:
        for row in range(runs.count):  # unlike stores, this does not first read what it replaces
            copy_string(runs.target + row * runs.target_pitch,
                        runs.source + row * runs.source_pitch, runs.width)
    elif runs.width >= VEC:
        move_long(runs, UNCHANGED, NULL, access)
    elif runs.width >= 32:
        copy_short(runs, 32)
    elif runs.width >= 16:
        copy_short(runs, 16)
    elif runs.width >= 8:
        copy_short(runs, 8)
    elif runs.width >= 4:
        copy_short(runs, 4)
    elif runs.width >= 2:
        copy_short(runs, 2)
    else:
        copy_short(runs, 1)


cdef void move_runs(const Runs* runs, Access access) noexcept nogil:
    """`copy_runs`, compiled once for the callers that need not inline it."""
    copy_runs(runs[0], access)


cdef inline void map_long(Runs runs, const Conversion* c, Access access) noexcept nogil:
    cdef Mapper m
    if USES_LINES and c.table.mapping == ALONG_LINE:
        load_mapper(&m, c.table, ALONG_LINE)
        move_long(runs, ALONG_LINE, &m, access)
    elif USES_LINES and c.table.mapping == ALONG_CLIPPED_LINE:
        load_mapper(&m, c.table, ALONG_CLIPPED_LINE)
        move_long(runs, ALONG_CLIPPED_LINE, &m, access)
    else:
        load_mapper(&m, c.table, THROUGH_TABLE)
        move_long(runs, THROUGH_TABLE, &m, access)


cdef void map_short(const Runs* runs, const Conversion* c, Access access) noexcept nogil:
    """Map runs that would waste much of a vector: many at once, in scratch memory."""
    cdef vbyte gathered[MAPPED_VECTORS]
    cdef vbyte mapped[MAPPED_VECTORS]
    cdef Py_ssize_t row = 0, rows = runs.count, width = runs.width
    cdef Runs flat = Runs(<char*>mapped, 0, NULL, 0, 0, 1), side
    if rows * width > MAPPED_VECTORS * VEC:
        rows = MAPPED_VECTORS * VEC // width
    while row < runs.count:
        rows = min(rows, runs.count - row)
        flat.source, flat.width = runs.source + row * runs.source_pitch, rows * width
        if runs.source_pitch != width or flat.width < VEC:
            gathered[0] = v_zero()
            side = Runs(<char*>gathered, width, flat.source, runs.source_pitch, width, rows)
            move_runs(&side, PLAIN)
            flat.source, flat.width = <char*>gathered, max(flat.width, VEC)
        map_long(flat, c, PLAIN if access == STREAMED else access)
        side = Runs(runs.target + row * runs.target_pitch, runs.target_pitch, <char*>mapped, width,
                    width, rows)
        move_runs(&side, PLAIN)
        row += rows


cdef inline void map_masked(Runs runs, const Conversion* c) noexcept nogil:
    cdef vtable table = v_table(c.table.entries)
    cdef Py_ssize_t row
    cdef vbyte codes
    for row in range(runs.count):
        codes = v_load_first(runs.source + row * runs.source_pitch, runs.width)
        v_store_first(runs.target + row * runs.target_pitch, runs.width, v_lookup(table, codes))


cdef void map_runs(const Job* job, const Runs* runs, const Conversion* c,
                   Access access) noexcept nogil:
    cdef Py_ssize_t row, i
    note(job, LOOKUP if c.table.mapping == THROUGH_TABLE else LINE)
    if HAS_MASKS and runs.width < VEC and (runs.width >= MASKED_RUN or runs.count <= MASKED_ROWS):
        map_masked(runs[0], c)
    elif runs.width * runs.count <= FEW_BYTES and runs.width < VEC:
        for row in range(runs.count):
            for i in range(runs.width):
                runs.target[row * runs.target_pitch + i] = c.table.entries[
                    <uint8_t>runs.source[row * runs.source_pitch + i]]
    elif runs.width < VEC:
        map_short(runs, c, access)
    else:
        map_long(runs[0], c, access)
