# Narrow rows: each vector of the result is shuffled together from one load per input.
#
# A band is as many rows as fit a vector, whose store spills into the next band, or else one row,
# cut into columns one vector wide. A column's shuffles are the same in every band, so they stay in
# registers while it is written down a tile of bands.

cdef enum:
    MAX_COLUMNS = 16
    MAX_WOVEN = 32  # inputs
    MAX_PICKS = 2 * MAX_WOVEN + MAX_COLUMNS
    PICKS_AT_ONCE = 4 + (VEC == 64)  # as many as the registers hold
    BANDS_AT_ONCE = 2
    MERGED_VECTORS = WOVEN_TILE // VEC
    # A long load is placed so that the input's bytes for each half of the vector lie in that half.
    PIVOT = VEC - SHUFFLE_REACH

cdef enum Start:
    ALL_SHORT, LONG_FIRST, MERGING  # the last adds to what earlier picks left in scratch memory

# One input's bytes in one column.
cdef struct Pick:
    uint8_t index[VEC]
    int strand
    int load_at  # from the input's first byte in the band

cdef struct Weave:
    int row_bytes
    int band_rows
    int band_bytes
    int columns
    int margin  # rows at each end of an input that the loads must keep away from
    int widths[MAX_WOVEN]
    const Table* tables[MAX_WOVEN]
    bint has_long_load[MAX_COLUMNS]
    int first_pick[MAX_COLUMNS + 1]
    Pick picks[MAX_PICKS]

# Equally spaced vectors, one for each band.
cdef struct Stripe:
    char* top
    Py_ssize_t pitch


cdef inline int column_start(const Weave* weave, int column) noexcept nogil:
    return max(min(column * VEC, weave.band_bytes - VEC), 0)


cdef inline int bytes_before(int at, int row_bytes, int offset, int width) noexcept nogil:
    """How many of a band's first `at` bytes come from the input at `offset` in each row."""
    return at // row_bytes * width + min(max(at % row_bytes - offset, 0), width)


cdef inline void fill_pick(Pick* pick, int start, int row_bytes, int offset, int width,
                           int pivot) noexcept nogil:
    # A multiplication, exact over a band, lets the compiler vectorize the division.
    cdef int inverse = (1 << 20) // row_bytes + 1, lane, row, within
    cdef int load_at = bytes_before(start + pivot, row_bytes, offset, width) - pivot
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
        needed = (bytes_before(min(start + VEC, weave.band_bytes), weave.row_bytes, offset, width)
                  - bytes_before(start, weave.row_bytes, offset, width))
        if needed:
            pick = &weave.picks[end]
            if needed > SHORT_LOAD:
                weave.has_long_load[column] = True
                memmove(pick, &weave.picks[first], sizeof(Pick))
                pick = &weave.picks[first]
            pick.strand = strand
            fill_pick(pick, start, weave.row_bytes, offset, width, PIVOT * (needed > SHORT_LOAD))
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
    weave.band_rows = max(VEC // row_bytes, 1)
    weave.band_bytes = weave.band_rows * row_bytes
    weave.columns = (weave.band_bytes + VEC - 1) // VEC
    weave.first_pick[0] = 0
    for column in range(weave.columns):
        weave.first_pick[column + 1] = plan_column(weave, column, job.count)
    # At a tie one column wins, as it takes one pass and one store.
    return weave.first_pick[weave.columns] < moves * weave.band_rows + (weave.columns == 1)


cdef inline void weave_column(const Weave* weave, const Strands* strands, const Pick* picks,
                              int count, Start start, bint maps, const vbyte* merged, Stripe target,
                              int bands) noexcept nogil:
    cdef vbyte indices[PICKS_AT_ONCE]
    cdef vtable tables[PICKS_AT_ONCE]
    cdef const char* sources[PICKS_AT_ONCE]
    cdef Py_ssize_t pitches[PICKS_AT_ONCE]
    cdef const char* source
    cdef vbyte woven = v_zero(), loaded
    cdef int _, band, k
    for k in range(count):
        indices[k] = v_load(picks[k].index)
        sources[k] = strands.sources[picks[k].strand] + picks[k].load_at
        pitches[k] = weave.band_rows * weave.widths[picks[k].strand]
        tables[k] = v_table(weave.tables[picks[k].strand].entries)
    for _ in range(bands // BANDS_AT_ONCE):
        for band in range(BANDS_AT_ONCE):
            if start == MERGING:
                woven = merged[band]
            for k in range(count):
                source = sources[k] + band * pitches[k]
                loaded = v_load(source) if k == 0 and start == LONG_FIRST else v_load_short(source)
                loaded = v_lookup(tables[k], loaded) if maps else loaded
                if k or start == MERGING:
                    woven = v_pick(woven, loaded, indices[k])
                else:
                    woven = v_shuffle(loaded, indices[k])
            v_store(target.top + band * target.pitch, woven)
        for k in range(count):
            sources[k] += BANDS_AT_ONCE * pitches[k]
        target.top += BANDS_AT_ONCE * target.pitch
        merged += BANDS_AT_ONCE


cdef inline void start_column(const Weave* weave, const Strands* strands, const Pick* picks,
                              int count, Start start, bint maps, const vbyte* merged, Stripe target,
                              int bands) noexcept nogil:
    if count == 1:
        weave_column(weave, strands, picks, 1, start, maps, merged, target, bands)
    elif count == 2:
        weave_column(weave, strands, picks, 2, start, maps, merged, target, bands)
    elif count == 3:
        weave_column(weave, strands, picks, 3, start, maps, merged, target, bands)
    elif count == 4:
        weave_column(weave, strands, picks, 4, start, maps, merged, target, bands)
    else:
        weave_column(weave, strands, picks, PICKS_AT_ONCE, start, maps, merged, target, bands)


cdef inline void weave_bands(const Weave* weave, const Strands* strands, bint maps, char* target,
                             int bands) noexcept nogil:
    cdef vbyte merged[MERGED_VECTORS]
    cdef Stripe scratch = Stripe(<char*>merged, VEC), result, stripe
    cdef const Pick* picks
    cdef int column, left, count
    for column in range(weave.columns):
        result = Stripe(target + column_start(weave, column), weave.band_bytes)
        picks = &weave.picks[weave.first_pick[column]]
        left = weave.first_pick[column + 1] - weave.first_pick[column]
        count = (left - 1) % PICKS_AT_ONCE + 1
        stripe = result if left == count else scratch
        if SHORT_LOAD < VEC and weave.has_long_load[column]:
            start_column(weave, strands, picks, count, LONG_FIRST, maps, merged, stripe, bands)
        else:
            start_column(weave, strands, picks, count, ALL_SHORT, maps, merged, stripe, bands)
        while left > count:
            picks, left, count = picks + count, left - count, PICKS_AT_ONCE
            weave_column(weave, strands, picks, PICKS_AT_ONCE, MERGING, maps, merged,
                         result if left == count else scratch, bands)


cdef Py_ssize_t weave_rows(Weave* weave, const Job* job, const Part* parts, Py_ssize_t row,
                           Py_ssize_t bands) noexcept nogil:
    cdef Strands strands
    cdef int picks = weave.first_pick[weave.columns], i
    cdef bint may_map = LOOKUP_COST == 1 and picks <= FUSED_PICKS * weave.columns
    cdef bint maps = False, is_one_pass = weave.columns == 1 and picks <= PICKS_AT_ONCE
    cdef Py_ssize_t tile = WOVEN_TILE // max(weave.band_bytes, VEC) & -BANDS_AT_ONCE, nan_input
    for i in range(job.count):
        weave.tables[i] = &identity
        if may_map and is_flat(job, &parts[i], TABLE):
            note(job, LOOKUP)
            weave.tables[i], maps = job.conversions[parts[i].index].table, True
        is_one_pass &= is_ready(job, &parts[i], may_map)
    if is_one_pass:  # it has nothing to keep in the cache
        tile = 1 << 20
    while bands:
        tile = min(tile, bands)
        nan_input = lay_strands(&strands, job, parts, job.count, row, tile * weave.band_rows, maps)
        if nan_input >= 0:
            return nan_input
        if LOOKUP_COST == 1 and maps:
            weave_bands(weave, &strands, True, <char*>job.out + row * job.pitch, tile)
        else:
            weave_bands(weave, &strands, False, <char*>job.out + row * job.pitch, tile)
        row, bands = row + tile * weave.band_rows, bands - tile
    return -1


cdef Py_ssize_t join_woven(Weave* weave, const Job* job, const Part* parts,
                           Share share) noexcept nogil:
    """Weave whole bands from an aligned row on, and leave the rows around them to the tiles."""
    cdef Py_ssize_t first = max(share.first_row, weave.margin if PIVOT else 0), row
    for row in range(first, first + weave.band_rows):
        if (job.out + row * job.pitch) % VEC == 0:
            first = row
            break
    # The last band spills into one more row, which must be this thread's and is written after it.
    cdef Py_ssize_t end = min(share.end_row - 1, job.rows - weave.margin)
    cdef Py_ssize_t bands = max(end - first, 0) // weave.band_rows & -BANDS_AT_ONCE
    if bands == 0:
        return join_tiles(job, parts, share)
    end = first + bands * weave.band_rows
    cdef Py_ssize_t nan_input = max(
        join_tiles(job, parts, Share(share.first_row, first, 0, job.row_length)),
        weave_rows(weave, job, parts, first, bands))
    return max(nan_input, join_tiles(job, parts, Share(end, share.end_row, 0, job.row_length)))
