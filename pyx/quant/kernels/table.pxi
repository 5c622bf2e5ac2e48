# Tables for conversions from one byte to one byte.
#
# Where a shuffle reaches only 16 bytes, a look-up takes 16 of them. But a requantization is a
# rounded line, and with h and l the high and low four bits of a code, modulo 256,
#
#     entries[16 h + l] = rows[h] + columns[l] + (row_carries[h] > column_carries[l])
#
# which takes four. A line stands in for a table only if it gives all 256 entries.

cdef enum:
    USES_LINES = SHUFFLE_REACH == 16

# A table in registers.
cdef struct Mapper:
    vtable entries
    vbyte rows, columns, row_carries, column_carries
    vbyte first, last, lowest, highest
    uint32_t flips

cdef Table identity
identity.entries[:] = list(range(TABLE_SIZE))


cdef inline void load_mapper(Mapper* m, const Table* table, Mapping mapping) noexcept nogil:
    if mapping == THROUGH_TABLE:
        m.entries = v_table(table.entries)
        return
    m.rows, m.row_carries = v_load_short(table.rows), v_load_short(table.row_carries)
    m.columns, m.column_carries = v_load_short(table.columns), v_load_short(table.column_carries)
    if mapping == ALONG_CLIPPED_LINE:
        m.first, m.last = v_splat(table.first), v_splat(table.last)
        m.flips = table.flip * 0x01010101U
        m.lowest = v_splat(table.entries[0x80 ^ table.flip])
        m.highest = v_splat(table.entries[0x7F ^ table.flip])


cdef inline vbyte look_up(vbyte codes, Mapping mapping, const Mapper* m) noexcept nogil:
    if mapping == UNCHANGED:
        return codes
    if mapping == THROUGH_TABLE:
        return v_lookup(m.entries, codes)
    cdef vbyte high = v_high_nibbles(codes), low = v_and(codes, 15)
    cdef vbyte found = v_subtract(
        v_add(v_shuffle(m.rows, high), v_shuffle(m.columns, low)),
        v_greater(v_shuffle(m.row_carries, high), v_shuffle(m.column_carries, low)))
    if mapping == ALONG_LINE:
        return found
    codes = v_xor(codes, m.flips)
    return v_select(v_greater(m.first, codes), m.lowest,
                    v_select(v_greater(codes, m.last), m.highest, found))


cdef void fit_line(Table* table, const uint8_t* values) noexcept nogil:
    """The rows of a line differ by a constant and a carry, and the rows' carries are nested."""
    cdef vbyte excess[16]
    cdef vbyte model = v_subtract(v_load_short(values), v_splat(values[0]))
    cdef vbyte least = v_zero(), bounds = v_zero(), carries, count
    cdef uint64_t halves[2]
    cdef Py_ssize_t row
    for row in range(16):
        table.rows[row] = values[16 * row]
        excess[row] = v_subtract(v_subtract(v_load_short(values + 16 * row), model),
                                 v_splat(values[16 * row]))
        least = v_select(v_greater(least, excess[row]), excess[row], least)
    for row in range(16):
        carries = v_subtract(excess[row], least)
        memcpy(halves, &carries, 16)
        table.row_carries[row] = (halves[0] + halves[1]) * 0x0101010101010101ULL >> 56  # their sum
        # A column's bound is the highest count among the rows that do not carry there.
        count = v_select(v_greater(carries, v_zero()), v_zero(), v_splat(table.row_carries[row]))
        bounds = v_select(v_greater(count, bounds), count, bounds)
    model = v_add(model, least)
    memcpy(table.columns, &model, 16)
    memcpy(table.column_carries, &bounds, 16)


cdef void fit_clipped_line(Table* table, Conversion c) noexcept nogil:
    """Fit the line that a wider type would hold, and find where it leaves the target's range."""
    cdef int16_t wide[TABLE_SIZE]
    cdef uint8_t values[TABLE_SIZE]
    cdef int16_t lowest = lowest_code(c.target_type), highest = highest_code(c.target_type)
    cdef int16_t under = 0, over = 0
    cdef int code
    c.target_type = INT16
    convert_every_byte(&c, <char*>wide)
    for code in range(TABLE_SIZE):
        values[code] = wide[code]
        under += wide[code] < lowest
        over += wide[code] > highest
    table.flip, table.first, table.last = middle_code(c.source_type), 0x80 + under, 0x7F - over
    fit_line(table, values)


cdef inline bint adopt_line(Table* table, Mapping mapping) noexcept nogil:
    cdef uint8_t found[TABLE_SIZE]
    cdef Mapper m
    cdef int vector
    load_mapper(&m, table, mapping)
    for vector in range(TABLE_SIZE // VEC):
        v_store(found + vector * VEC, look_up(v_load(identity.entries + vector * VEC), mapping, &m))
    if memcmp(found, table.entries, TABLE_SIZE) == 0:
        table.mapping = mapping
    return table.mapping == mapping


cdef void convert_every_byte(const Conversion* c, char* target) noexcept nogil:
    cdef Spread decoding, encoding
    start_spread(&decoding, &c.source)
    start_spread(&encoding, &c.target)
    convert_chunk(c, <char*>identity.entries, &decoding, &encoding, TABLE_SIZE, target, PLAIN, NULL)


cdef void build_table(Conversion* c, Table* table) noexcept nogil:
    if not convert_usually(c, <char*>identity.entries, TABLE_SIZE, <char*>table.entries, PLAIN):
        convert_every_byte(c, <char*>table.entries)
    c.method, c.table, table.mapping = TABLE, table, THROUGH_TABLE
    if USES_LINES:
        fit_line(table, table.entries)
        if not adopt_line(table, ALONG_LINE) and c.source_type <= UINT8 and c.target_type <= UINT8:
            fit_clipped_line(table, c[0])
            adopt_line(table, ALONG_CLIPPED_LINE)
