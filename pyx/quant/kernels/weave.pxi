# Narrow rows: each vector of the result is shuffled together from one load per input.
#
# A band of whole rows is cut into columns one vector wide. A column's shuffles are the same in
# every band, so they stay in registers while it is written down a tile of bands.

cdef enum:
    MAX_STRANDS = 32  # inputs
    MAX_COLUMNS = 16
    MAX_PICKS = 96
    PICKS_AT_ONCE = 4
    WOVEN_VECTORS = WOVEN_TILE // VEC + MAX_STRANDS + 2  # with room for the loads to overreach
    # A load is placed so that the input's bytes for each half of the vector lie in that half.
    PIVOT = VEC - SHUFFLE_REACH

cdef enum Start:
    ALL_SHORT, LONG_FIRST, MERGING  # the last adds to what earlier picks wrote

# One input's bytes in one column.
cdef struct Pick:
    uint8_t index[VEC]
    int strand
    int load_at  # from the input's first byte in the band

cdef struct Weave:
    int row_bytes
    int band_rows
    int columns
    int margin  # rows at each end of an input that the loads must keep away from
    int widths[MAX_STRANDS]
    const uint8_t* tables[MAX_STRANDS]
    const char* sources[MAX_STRANDS]  # of the current tile
    bint has_long_load[MAX_COLUMNS]
    int first_pick[MAX_COLUMNS + 1]
    Pick picks[MAX_PICKS]


cdef inline int best_band_rows(int row_bytes, int most_columns) noexcept nogil:
    """The band that wastes the least of its last column."""
    cdef int columns, rows, best_rows = 0, best_columns = 1
    for columns in range(1, most_columns + 1):
        rows = columns * VEC // row_bytes
        if rows * row_bytes >= VEC and rows * best_columns > best_rows * columns:
            best_rows, best_columns = rows, columns
            if rows * row_bytes == columns * VEC:
                break
    return best_rows


cdef inline int column_start(const Weave* weave, int column) noexcept nogil:
    return min(column * VEC, weave.band_rows * weave.row_bytes - VEC)


cdef inline int bytes_before(int at, int row_bytes, int offset, int width) noexcept nogil:
    """How many of a band's first `at` bytes come from the input at `offset` in each row."""
    return at // row_bytes * width + min(max(at % row_bytes - offset, 0), width)


cdef inline void fill_pick(Pick* pick, int start, int row_bytes, int offset,
                           int width) noexcept nogil:
    # A multiplication, exact over a band, lets the compiler vectorize the division.
    cdef int inverse = (1 << 20) // row_bytes + 1, lane, row, within
    cdef int load_at = bytes_before(start + PIVOT, row_bytes, offset, width) - PIVOT
    for lane in range(VEC):
        row = (start + lane) * inverse >> 20
        within = start + lane - row * row_bytes - offset
        pick.index[lane] = row * width + within - load_at if 0 <= within < width else 255
    pick.load_at = load_at


cdef inline int plan_column(Weave* weave, int column, int strands) noexcept nogil:
    """Add a column's picks. At most one needs more than a short load, and that goes first."""
    cdef int start = column_start(weave, column), first = weave.first_pick[column], end = first
    cdef int strand, width, needed, offset = 0
    cdef Pick* pick
    weave.has_long_load[column] = False
    for strand in range(strands):
        width = weave.widths[strand]
        needed = (bytes_before(start + VEC, weave.row_bytes, offset, width)
                  - bytes_before(start, weave.row_bytes, offset, width))
        if needed:
            pick = &weave.picks[end]
            if needed > SHORT_LOAD:
                weave.has_long_load[column] = True
                memmove(pick, &weave.picks[first], sizeof(Pick))
                pick = &weave.picks[first]
            pick.strand = strand
            fill_pick(pick, start, weave.row_bytes, offset, width)
            end += 1
        offset += width
    return end


cdef bint plan_weave(Weave* weave, const Job* job, const Part* parts) noexcept nogil:
    """Fill `weave`, or return False if copying run by run is as fast."""
    cdef int row_bytes = job.pitch, narrowest = row_bytes, moves = 0, strand, column, width
    for strand in range(job.count):
        width = weave.widths[strand] = parts[strand].run * job.itemsize
        narrowest = min(narrowest, width)
        moves += (width + VEC - 1) // VEC if width >= VEC else 2 if width & (width - 1) else 1
    if moves * VEC < FEWEST_MOVES * row_bytes:
        return False
    weave.row_bytes, weave.margin = row_bytes, (VEC + narrowest - 1) // narrowest
    weave.band_rows = best_band_rows(row_bytes, min(MAX_COLUMNS, MAX_PICKS // job.count))
    weave.columns = (weave.band_rows * row_bytes + VEC - 1) // VEC
    weave.first_pick[0] = 0
    for column in range(weave.columns):
        weave.first_pick[column + 1] = plan_column(weave, column, job.count)
    return weave.first_pick[weave.columns] < moves * weave.band_rows


cdef inline void weave_column(const Weave* weave, const Pick* picks, int count, Start start,
                              bint maps, char* target, int bands) noexcept nogil:
    cdef vbyte indices[PICKS_AT_ONCE]
    cdef vtable tables[PICKS_AT_ONCE]
    cdef const char* sources[PICKS_AT_ONCE]
    cdef Py_ssize_t pitches[PICKS_AT_ONCE]
    cdef Py_ssize_t pitch = weave.band_rows * weave.row_bytes, band
    cdef const char* source
    cdef vbyte woven, loaded
    cdef int k
    for k in range(count):
        indices[k] = v_load(picks[k].index)
        sources[k] = weave.sources[picks[k].strand] + picks[k].load_at
        pitches[k] = weave.band_rows * weave.widths[picks[k].strand]
        tables[k] = v_table(weave.tables[picks[k].strand] if maps else &all_bytes[0])
    for band in range(bands):
        woven = v_load(target + band * pitch) if start == MERGING else v_zero()
        for k in range(count):
            source = sources[k] + band * pitches[k]
            v_prefetch(source, PREFETCH_DISTANCE)
            loaded = v_load(source) if k == 0 and start == LONG_FIRST else v_load_short(source)
            woven = v_pick(woven, v_lookup(tables[k], loaded) if maps else loaded, indices[k])
        v_store(target + band * pitch, woven)


cdef inline void start_column(const Weave* weave, const Pick* picks, int count, Start start,
                              bint maps, char* target, int bands) noexcept nogil:
    if count == 1:
        weave_column(weave, picks, 1, start, maps, target, bands)
    elif count == 2:
        weave_column(weave, picks, 2, start, maps, target, bands)
    elif count == 3:
        weave_column(weave, picks, 3, start, maps, target, bands)
    else:
        weave_column(weave, picks, 4, start, maps, target, bands)


cdef inline void weave_bands(const Weave* weave, bint maps, char* target,
                             int bands) noexcept nogil:
    cdef int column, first, end, count
    cdef char* top
    for column in range(weave.columns):
        top = target + column_start(weave, column)
        first, end = weave.first_pick[column], weave.first_pick[column + 1]
        count = (end - first - 1) % PICKS_AT_ONCE + 1
        if SHORT_LOAD < VEC and weave.has_long_load[column]:
            start_column(weave, &weave.picks[first], count, LONG_FIRST, maps, top, bands)
        else:
            start_column(weave, &weave.picks[first], count, ALL_SHORT, maps, top, bands)
        first += count
        while first < end:
            weave_column(weave, &weave.picks[first], PICKS_AT_ONCE, MERGING, maps, top, bands)
            first += PICKS_AT_ONCE


cdef inline bint is_flat(const Job* job, const Part* part, Method method) noexcept nogil:
    return (job.conversions[part.index].method == method and part.strides_at == IN_ROWS
            and part.pitch == part.run * job.itemsize)


cdef Py_ssize_t weave_rows(Weave* weave, const Job* job, const Part* parts, Py_ssize_t row,
                           Py_ssize_t bands) noexcept nogil:
    """Write `bands` bands from `row` on. Inputs that cannot be loaded as they are get staged."""
    cdef vbyte stage[WOVEN_VECTORS]
    cdef bint is_staged[MAX_STRANDS]
    cdef bint maps = False, stages = False
    cdef bint may_map = (LOOKUP_COST == 1
                         and weave.first_pick[weave.columns] <= FUSED_PICKS * weave.columns)
    cdef Py_ssize_t rows, i
    cdef vbyte* room
    for i in range(job.count):
        weave.tables[i], is_staged[i] = &all_bytes[0], not is_flat(job, &parts[i], COPY)
        if may_map and is_flat(job, &parts[i], TABLE):
            note(job, LOOKUP)
            weave.tables[i], is_staged[i], maps = job.conversions[parts[i].index].table, False, True
        stages |= is_staged[i]
    cdef Py_ssize_t tile = WOVEN_TILE // (weave.band_rows * weave.row_bytes)
    if weave.first_pick[weave.columns] == weave.first_pick[1] <= PICKS_AT_ONCE and not stages:
        tile = 1 << 20  # one pass has nothing to keep in the cache
    while bands:
        tile = min(tile, bands)
        rows, room = tile * weave.band_rows, stage + 1
        for i in range(job.count):
            weave.sources[i] = <char*>parts[i].source + row * parts[i].pitch
            if is_staged[i]:
                if not convert(job, &parts[i], row * parts[i].run, rows * parts[i].run,
                               <char*>room, staged_access(job)):
                    return parts[i].index
                weave.sources[i] = <char*>room
                room += (rows * weave.widths[i] + VEC - 1) // VEC
        if LOOKUP_COST == 1 and maps:
            weave_bands(weave, True, <char*>job.out + row * job.pitch, tile)
        else:
            weave_bands(weave, False, <char*>job.out + row * job.pitch, tile)
        row, bands = row + rows, bands - tile
    return -1


cdef Py_ssize_t join_woven(Weave* weave, const Job* job, const Part* parts,
                           Share share) noexcept nogil:
    """Weave whole bands from an aligned row on, and leave the rows around them to the tiles."""
    cdef Py_ssize_t first = max(share.first_row, weave.margin if PIVOT else 0), row
    for row in range(first, first + weave.band_rows):
        if (job.out + row * job.pitch) % VEC == 0:
            first = row
            break
    cdef Py_ssize_t end = min(share.end_row, job.rows - weave.margin)
    cdef Py_ssize_t bands = max(end - first, 0) // weave.band_rows
    if bands == 0:
        return join_tiles(job, parts, share)
    end = first + bands * weave.band_rows
    return max(join_tiles(job, parts, Share(share.first_row, first, 0, job.row_length)),
               weave_rows(weave, job, parts, first, bands),
               join_tiles(job, parts, Share(end, share.end_row, 0, job.row_length)))
