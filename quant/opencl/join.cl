// The join. A work item owns a tile of the result, and takes from each input what falls in it.

typedef struct {
    long offset, pitch;  // of the input, in bytes
    long first, width;   // bytes of a row of the result
    int index, method, source_type, target_type, formula;
    float source_scale, source_zero, target_scale, target_zero, inverse_scale;
    uchar table[256];
} Part;

// The formulas of docs/arithmetic.md. Those that work on codes always come as a table.
float16 to_codes(float16 x, global const Part *part)
{
    float16 inverse = select((float16)part->inverse_scale, (float16)0, x == 0);  // 0 * inf is NaN
    switch (part->formula) {
    case DIV_EVEN: return rint(x / part->target_scale) + part->target_zero;
    case DIV_AWAY: return round(x / part->target_scale) + part->target_zero;
    case MUL_EVEN: return rint(x * inverse) + part->target_zero;
    default: return rint(fma(x, inverse, (float16)part->target_zero));
    }
}

void convert_run(global uchar *target, global const uchar *source, int count,
                 global const Part *part, global int *culprit)
{
    int from = part->source_type, to = part->target_type;
    for (int at = 0; at < count; at += 16) {
        int lanes = min(count - at, 16);
        float16 x = load_floats(source + at * size_of(from), from, lanes);
        if (from < FLOAT16) x = (x - part->source_zero) * part->source_scale;
        if (to < FLOAT16) {
            if (any(isnan(x))) atomic_min(culprit, part->index);
            x = to_codes(x, part);
        } else if (culprit) {
            int16 was_finite = from < FLOAT16 ? (int16)-1 : isfinite(x);
            if (any(was_finite & (fabs(x) >= (to == FLOAT16 ? 65520 : INFINITY))))
                atomic_min(culprit, part->index);
        }
        store_floats(target + at * size_of(to), to, lanes, x);
    }
}

// Sixteen bytes, in one access where the address allows it.
uchar16 load_bytes(global const uchar *source)
{
    return (size_t)source % 16 ? vload16(0, source) : *AS(const uchar16, source);
}

void store_bytes(global uchar *target, uchar16 bytes)
{
    if ((size_t)target % 16) vstore16(bytes, 0, target);
    else *AS(uchar16, target) = bytes;
}

// Only a CPU's tiles are this long, and its compiler moves a struct in its widest vectors.
typedef struct { uchar bytes[128]; } Block;

uchar4 look_up(global const uchar *table, uchar4 q)
{
    return (uchar4)(table[q.x], table[q.y], table[q.z], table[q.w]);
}

#define EACH_ROW(statement) \
    for (int row = 0; row < rows; row++) { \
        global uchar *to = target + row * pitch; \
        global const uchar *from = source + row * source_pitch; \
        statement; \
    }

// Each piece of a run is moved in all the rows, so that short runs have the long loop inside.
void move_runs(global uchar *target, long pitch, global const uchar *source, long source_pitch,
               int width, int rows, global const uchar *table, bool maps)
{
    int body = width & ~15, at = body;
    if (body && maps) {
        EACH_ROW(for (int i = 0; i < body; i += 16) {
            uchar16 q = load_bytes(from + i);
            store_bytes(to + i, (uchar16)(look_up(table, q.lo.lo), look_up(table, q.lo.hi),
                                          look_up(table, q.hi.lo), look_up(table, q.hi.hi)));
        })
    } else if (body) {
        int blocks = width / sizeof(Block), rest = blocks * sizeof(Block);
        EACH_ROW(for (int i = 0; i < blocks; i++) AS(Block, to)[i] = AS(const Block, from)[i];
                 for (int i = rest; i < body; i += 16) store_bytes(to + i, load_bytes(from + i)))
    }
    if (!maps) {
        if (width & 8) { EACH_ROW(vstore8(vload8(0, from + at), 0, to + at)) at += 8; }
        if (width & 4) { EACH_ROW(vstore4(vload4(0, from + at), 0, to + at)) at += 4; }
        if (width & 2) { EACH_ROW(vstore2(vload2(0, from + at), 0, to + at)) at += 2; }
        if (width & 1) EACH_ROW(to[at] = from[at])
    } else {
        for (; at < width; at++) EACH_ROW(to[at] = table[from[at]])
    }
}

#define EACH_INPUT(F) \
    F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15)
#define DECLARE_INPUT(n) , global const uchar *input##n
#define CHOOSE_INPUT(n) i == n ? input##n :

kernel void join(global uchar *result, long offset, long pitch, int count, long all_rows,
                 long tile_rows, long first_byte, long tile_bytes, long tiles_across,
                 global const Part *parts, int itemsize, global int *culprit
                 EACH_INPUT(DECLARE_INPUT))
{
    long down = get_global_id(0) / tiles_across, top = down * tile_rows;
    long left = first_byte + (get_global_id(0) - down * tiles_across) * tile_bytes;
    if (top >= all_rows) return;
    int rows = min(tile_rows, all_rows - top);
    for (int i = 0; i < count && parts[i].first < left + tile_bytes; i++) {
        global const Part *part = parts + i;
        long start = max(left, part->first), skipped = start - part->first;
        if (skipped >= part->width) continue;
        int width = min(left + tile_bytes - start, part->width - skipped);
        long source_pitch = part->pitch;
        global uchar *target = result + offset + top * pitch + start;
        global const uchar *source = (EACH_INPUT(CHOOSE_INPUT) input0) + part->offset + top * source_pitch;
        if (part->method == DIRECT) {
            source += skipped / itemsize * size_of(part->source_type);
            EACH_ROW(convert_run(to, from, width / itemsize, part, culprit))
        } else {
            move_runs(target, pitch, source + skipped, source_pitch, width, rows, part->table,
                      part->method == TABLE);
        }
    }
}
