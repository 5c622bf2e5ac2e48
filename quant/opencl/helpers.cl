// Kernels off the main path: arrays that are not rows of runs, and what choosing a grid needs.

// `axes` holds length, target stride and source stride for each axis, the fastest first.
kernel void copy_strided(global uchar *target, long target_at, global const uchar *source,
                         long source_at, global const long *axes, int ndim, int itemsize, long count)
{
    long rest = get_global_id(0);
    if (rest >= count) return;
    for (int axis = 0; axis < ndim; axis++, axes += 3) {
        long outer = rest / axes[0], position = rest - outer * axes[0];
        target_at += position * axes[1];
        source_at += position * axes[2];
        rest = outer;
    }
    for (int i = 0; i < itemsize; i++) target[target_at + i] = source[source_at + i];
}

// For each share of the values: the lowest above `floor`, the highest, and whether any is off a
// multiple of `step` by more than float32's rounding.
kernel void scan(global const uchar *source, long offset, long count, long share,
                 global float *found, int type, float scale, float zero, float step, float floor)
{
    long first = get_global_id(0) * share, end = min(first + share, count);
    if (first >= count) return;
    float16 lows = INFINITY, highs = -INFINITY;
    int16 is_nan = 0, is_off = 0;
    for (long at = first; at < end; at += 16) {
        float16 d = load_floats(source + offset + at * size_of(type), type, min(end - at, 16L)) - zero;
        float16 x = d * scale;
        float16 error = fma(-rint(x / step), (float16)step, x) + fma(d, (float16)scale, -x);
        lows = fmin(lows, select(x, (float16)INFINITY, x <= floor));
        highs = fmax(highs, x);
        is_nan |= isnan(x);
        is_off |= fabs(error) > fabs(x) * FLT_EPSILON;
    }
    float low[16], high[16];
    vstore16(lows, 0, low);
    vstore16(highs, 0, high);
    for (int i = 1; i < 16; i++) {
        low[0] = fmin(low[0], low[i]);
        high[0] = fmax(high[0], high[i]);
    }
    vstore3((float3)(any(is_nan) ? NAN : low[0], high[0], any(is_off)), get_global_id(0), found);
}

// For each share of some bytes, which of the 256 occur in it.
kernel void mark_codes(global const uchar *source, long offset, long count, long share,
                       global uchar *found)
{
    long first = get_global_id(0) * share, end = min(first + share, count);
    if (first >= count) return;
    found += get_global_id(0) * 256;
    for (int code = 0; code < 256; code++) found[code] = 0;
    for (long at = first; at < end; at++) found[source[offset + at]] = 1;
}
