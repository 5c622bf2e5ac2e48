/* Any CPU: the compiler maps these onto the vectors of its baseline, or onto scalars. */
#define ISA "portable"
#define VEC 16
#define SHUFFLE_REACH 0
#define HAS_FLOAT16 0
#define FAST_FMA 0
#define LOOKUP_COST 16
#include "../common.h"

#define EACH(result, count, value) result r; for (int i = 0; i < (count); i++) r[i] = (value); return r
#define WIDEN(element) element e[4]; memcpy(e, p, sizeof e); return (vint){e[0], e[1], e[2], e[3]}
#define NARROW(element, result) element both __attribute__((vector_size(2 * VEC))); memcpy(&both, (__typeof__(a)[]){a, b}, 2 * VEC); return __builtin_convertvector(both, result)
typedef const uint8_t *vtable;
typedef uint64_t vlong __attribute__((vector_size(VEC)));
typedef int16_t vshort __attribute__((vector_size(VEC)));

PRIMITIVE void v_stream(void *p, vbyte v) { v_store(p, v); }
PRIMITIVE void v_fence(void) {}
PRIMITIVE vtable v_table(const uint8_t *p) { return p; }
PRIMITIVE uint64_t lookup_8(vtable t, uint64_t x) { uint64_t r = 0; for (int i = 0; i < 64; i += 8) r |= (uint64_t)t[x >> i & 255] << i; return r; }
PRIMITIVE vbyte v_lookup(vtable t, vbyte v) { return (vbyte)(vlong){lookup_8(t, ((vlong)v)[0]), lookup_8(t, ((vlong)v)[1])}; }

PRIMITIVE vint i_load_int8(const void *p) { WIDEN(int8_t); }
PRIMITIVE vint i_load_uint8(const void *p) { WIDEN(uint8_t); }
PRIMITIVE vint i_load_int16(const void *p) { WIDEN(int16_t); }
PRIMITIVE vint i_load_uint16(const void *p) { WIDEN(uint16_t); }
PRIMITIVE vfloat f_min(vfloat a, vfloat b) { EACH(vfloat, 4, a[i] < b[i] ? a[i] : b[i]); }
PRIMITIVE vfloat f_max(vfloat a, vfloat b) { EACH(vfloat, 4, a[i] > b[i] ? a[i] : b[i]); }
PRIMITIVE vfloat f_fma(vfloat a, vfloat b, vfloat c) { EACH(vfloat, 4, __builtin_fmaf(a[i], b[i], c[i])); }
PRIMITIVE int f_any_nan(vfloat x) { vint nan = x != x; return (nan[0] | nan[1] | nan[2] | nan[3]) != 0; }

/* Adding 1.5 * 2^23 leaves the rounded integer in the low bits. */
PRIMITIVE vint i_from_floats(vfloat x) { return i_add((vint)(x + 0x1.8p23f), i_splat(-0x4B400000)); }
PRIMITIVE vshort narrow(vint a, vint b) { NARROW(int32_t, vshort); }
PRIMITIVE vbyte narrow_again(vshort a, vshort b) { NARROW(int16_t, vbyte); }
PRIMITIVE vbyte v_pack_int16(vint a, vint b) { return (vbyte)narrow(a, b); }
PRIMITIVE vbyte v_pack_int8(vint a, vint b, vint c, vint d) { return narrow_again(narrow(a, b), narrow(c, d)); }

/* The constants above keep the kernels from calling these. */
#define v_pick(into, from, index) (__builtin_trap(), into | from | index)
#define v_pack_float16(a, b) (__builtin_trap(), v_zero())
#define f_load_float16(p) (__builtin_trap(), f_splat(0))
