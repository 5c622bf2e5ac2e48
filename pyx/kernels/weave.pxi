# Narrow rows: each vector of the result is shuffled together from one load per input.
#
# A block of whole rows is cut into columns one vector wide. A column's shuffles are the same in
# every block, so they stay in registers while it is written down a tile of blocks.

cdef enum:
    MAX_STRANDS = 32  # inputs
    MAX_COLUMNS = 16
    MAX_PICKS = 96
    PICKS_AT_ONCE = 4
    FUSED_PICKS = 2  # with more per column, mapping each load costs more than staging
    WOVEN_TILE = 8192  # bytes
    WOVEN_AHEAD = 4096
    WOVEN_VECTORS = WOVEN_TILE // VEC + MAX_STRANDS + 2  # with room for the loads to overreach
    # A load is placed so that the input's bytes for each half of the vector lie in that half.
    PIVOT = VEC - SHUFFLE_REACH

# One input's bytes in one column.
cdef struct Pick:
    uint8_t index[VEC]
    int strand
    int load_at  # from the input's first byte in the block

cdef struct Weave:
    int row_bytes
    int block_rows
    int columns
    int margin  # rows at each end of an input that the loads must keep away from
    int widths[MAX_STRANDS]
    const uint8_t* tables[MAX_STRANDS]
    int first_pick[MAX_COLUMNS + 1]
    Pick picks[MAX_PICKS]


cdef inline int best_block_rows(int row_bytes, int most_columns) noexcept nogil:
    """The block that wastes the least of its last column."""
    cdef int columns, rows, best_rows = 0, best_columns = 1
    for columns in range(1, most_columns + 1):
        rows = columns * VEC // row_bytes
        if rows * row_bytes >= VEC and rows * best_columns > best_rows * columns:
            best_rows, best_columns = rows, columns
            if rows * row_bytes == columns * VEC:
                break
    return best_rows


cdef inline int column_start(const Weave* weave, int column) noexcept nogil:
    return min(column * VEC, weave.block_rows * weave.row_bytes - VEC)


cdef inline int bytes_before(int at, int row_bytes, int offset, int width) noexcept nogil:
    """How many of a block's first `at` bytes come from the input at `offset` in each row."""
    return at // row_bytes * width + min(max(at % row_bytes - offset, 0), width)


cdef inline void fill_pick(Pick* pick, int start, int row_bytes, int offset,
                           int width) noexcept nogil:
    # A multiplication, exact over a block, lets the compiler vectorize the division.
    cdef int inverse = (1 << 20) // row_bytes + 1, lane, row, within
    cdef int load_at = bytes_before(start + PIVOT, row_bytes, offset, width) - PIVOT
    for lane in range(VEC):
        row = (start + lane) * inverse >> 20
        within = start + lane - row * row_bytes - offset
        pick.index[lane] = row * width + within - load_at if 0 <= within < width else 255
    pick.load_at = load_at


cdef bint plan_weave(Weave* weave, const Job* job, const Part* parts) noexcept nogil:
    """Fill `weave`, or return False if copying run by run is as fast."""
    cdef int row_bytes = job.pitch, strand, column, start, offset, width
    cdef int narrowest = row_bytes, run_pieces = 0, picks = 0
    for strand in range(job.count):
        width = weave.widths[strand] = parts[strand].run * job.itemsize
        narrowest = min(narrowest, width)
        run_pieces += (width + VEC - 1) // VEC if width >= VEC else 2 if width & (width - 1) else 1
    weave.row_bytes, weave.margin = row_bytes, (VEC + narrowest - 1) // narrowest
    weave.block_rows = best_block_rows(row_bytes, min(MAX_COLUMNS, MAX_PICKS // job.count))
    weave.columns = (weave.block_rows * row_bytes + VEC - 1) // VEC
    if narrowest >= VEC or weave.block_rows == 0:
        return False
    for column in range(weave.columns):
        start, offset, weave.first_pick[column] = column_start(weave, column), 0, picks
        for strand in range(job.count):
            width = weave.widths[strand]
            if (bytes_before(start + VEC, row_bytes, offset, width)
                    > bytes_before(start, row_bytes, offset, width)):
                weave.picks[picks].strand = strand
                fill_pick(&weave.picks[picks], start, row_bytes, offset, width)
                picks += 1
            offset += width
    weave.first_pick[weave.columns] = picks
    return picks + weave.columns < 2 * run_pieces * weave.block_rows


cdef inline void weave_column(const Weave* weave, const Pick* picks, int count, bint merges,
                              bint maps, const char** strands, char* target,
                              int blocks) noexcept nogil:
    cdef vbyte indices[PICKS_AT_ONCE]
    cdef vtable tables[PICKS_AT_ONCE]
    cdef const char* sources[PICKS_AT_ONCE]
    cdef Py_ssize_t pitches[PICKS_AT_ONCE]
    cdef Py_ssize_t pitch = weave.block_rows * weave.row_bytes, block
    cdef vbyte woven, loaded
    cdef int k
    for k in range(count):
        indices[k] = v_load(picks[k].index)
        sources[k] = strands[picks[k].strand] + picks[k].load_at
        pitches[k] = weave.block_rows * weave.widths[picks[k].strand]
        tables[k] = v_table(weave.tables[picks[k].strand] if maps else &all_bytes[0])
    for block in range(blocks):
        woven = v_load(target + block * pitch) if merges else v_zero()
        for k in range(count):
            v_prefetch(sources[k] + block * pitches[k], WOVEN_AHEAD)
            loaded = v_load(sources[k] + block * pitches[k])
            woven = v_pick(woven, v_lookup(tables[k], loaded) if maps else loaded, indices[k])
        v_prefetch(target + block * pitch, WOVEN_TILE)
        v_store(target + block * pitch, woven)


cdef inline void weave_blocks(Weave* weave, bint maps, const char** strands, char* target,
                              int blocks) noexcept nogil:
    cdef int column, first, left
    cdef char* top
    cdef Pick* picks
    for column in range(weave.columns):
        top, first = target + column_start(weave, column), weave.first_pick[column]
        picks, left = &weave.picks[first], weave.first_pick[column + 1] - first
        if left % 4 == 1:
            weave_column(weave, picks, 1, False, maps, strands, top, blocks)
        elif left % 4 == 2:
            weave_column(weave, picks, 2, False, maps, strands, top, blocks)
        elif left % 4 == 3:
            weave_column(weave, picks, 3, False, maps, strands, top, blocks)
        else:
            weave_column(weave, picks, 4, False, maps, strands, top, blocks)
        for first in range((left - 1) % 4 + 1, left, 4):
            weave_column(weave, picks + first, 4, True, maps, strands, top, blocks)


cdef inline bint is_flat(const Job* job, const Part* part, Route route) noexcept nogil:
    return (job.conversions[part.index].route == route and part.strides_at == IN_ROWS
            and part.pitch == part.run * job.itemsize)


cdef Py_ssize_t weave_rows(Weave* weave, const Job* job, const Part* parts, Py_ssize_t row,
                           Py_ssize_t blocks) noexcept nogil:
    """Write `blocks` blocks from `row` on. Inputs that cannot be loaded as they are get staged."""
    cdef vbyte stage[WOVEN_VECTORS]
    cdef const char* strands[MAX_STRANDS]
    cdef Py_ssize_t tile = WOVEN_TILE // (weave.block_rows * weave.row_bytes), rows, strand
    cdef const Part* part
    cdef vbyte* free
    cdef bint maps = False
    for strand in range(job.count):
        weave.tables[strand] = &all_bytes[0]
        if (LOOKUP_COST == 1 and is_flat(job, &parts[strand], TABLE)
                and weave.first_pick[weave.columns] <= FUSED_PICKS * weave.columns):
            weave.tables[strand], maps = job.conversions[parts[strand].index].table, True
    while blocks:
        tile = min(tile, blocks)
        rows, free = tile * weave.block_rows, stage + 1
        for strand in range(job.count):
            part = &parts[strand]
            if is_flat(job, part, COPY) or maps and is_flat(job, part, TABLE):
                strands[strand] = <char*>part.source + row * part.pitch
                continue
            if not convert(job, part, row * part.run, rows * part.run, <char*>free,
                           staged_access(job)):
                return part.index
            strands[strand] = <char*>free
            free += (rows * weave.widths[strand] + VEC - 1) // VEC
        if maps:
            weave_blocks(weave, True, strands, <char*>parts[0].slot + row * job.pitch, tile)
        else:
            weave_blocks(weave, False, strands, <char*>parts[0].slot + row * job.pitch, tile)
        row, blocks = row + rows, blocks - tile
    return -1
