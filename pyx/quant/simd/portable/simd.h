/* Any CPU: the compiler maps these onto the vectors of its baseline, or onto scalars. */
#define ISA "portable"
#define VEC 16
#define SHUFFLE_REACH 0
#define HAS_FLOAT16 0
#define FAST_FMA 0
#define LOOKUP_COST 16
#include "../common.h"

typedef const uint8_t *vtable;
typedef uint64_t vlong __attribute__((vector_size(VEC)));

PRIMITIVE void v_stream(void *p, vbyte v) { v_store(p, v); }
PRIMITIVE void v_fence(void) {}
PRIMITIVE vtable v_table(const uint8_t *p) { return p; }
PRIMITIVE uint64_t lookup_8(vtable t, uint64_t x) { uint64_t r = 0; for (int i = 0; i < 64; i += 8) r |= (uint64_t)t[x >> i & 255] << i; return r; }
PRIMITIVE vbyte v_lookup(vtable t, vbyte v) { return (vbyte)(vlong){lookup_8(t, ((vlong)v)[0]), lookup_8(t, ((vlong)v)[1])}; }

PRIMITIVE vfloat f_fma(vfloat a, vfloat b, vfloat c) { for (int i = 0; i < 4; i++) c[i] = __builtin_fmaf(a[i], b[i], c[i]); return c; }
PRIMITIVE int f_any_nan(vfloat x) { vint nan = x != x; return (nan[0] | nan[1] | nan[2] | nan[3]) != 0; }

#ifdef __SSE2__ /* every x86-64 has these, but compilers do not find them in the plain forms below */
#include <emmintrin.h>
PRIMITIVE vtile quadrupled(const void *p) { int32_t n; memcpy(&n, p, 4); vtile t = (vtile)_mm_cvtsi32_si128(n); t = t_zip_low(t, t, 1); return t_zip_low(t, t, 2); }
PRIMITIVE vint i_load_int8(const void *p) { return (vint)quadrupled(p) >> 24; }
PRIMITIVE vint i_load_uint8(const void *p) { return (vint)((vword)quadrupled(p) >> 24); }
PRIMITIVE vint i_load_int16(const void *p) { return (vint)_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64(p)) >> 16; }
PRIMITIVE vint i_load_uint16(const void *p) { return (vint)_mm_unpacklo_epi16(_mm_loadl_epi64(p), _mm_setzero_si128()); }
PRIMITIVE vfloat f_min(vfloat a, vfloat b) { return _mm_min_ps(a, b); }
PRIMITIVE vfloat f_max(vfloat a, vfloat b) { return _mm_max_ps(a, b); }
PRIMITIVE vint i_from_floats(vfloat x) { return (vint)_mm_cvtps_epi32(x); }
PRIMITIVE vbyte v_pack_int16(vint a, vint b) { return (vbyte)_mm_packs_epi32((__m128i)a, (__m128i)b); }
PRIMITIVE vbyte v_pack_int8(vint a, vint b, vint c, vint d) { return (vbyte)_mm_packs_epi16((__m128i)v_pack_int16(a, b), (__m128i)v_pack_int16(c, d)); }
#else
#define WIDEN(element) element e[4]; memcpy(e, p, sizeof e); return (vint){e[0], e[1], e[2], e[3]}
#define NARROW(element, result) element both __attribute__((vector_size(2 * VEC))); memcpy(&both, (__typeof__(a)[]){a, b}, 2 * VEC); return __builtin_convertvector(both, result)
typedef int16_t vshort __attribute__((vector_size(VEC)));
PRIMITIVE vint i_load_int8(const void *p) { WIDEN(int8_t); }
PRIMITIVE vint i_load_uint8(const void *p) { WIDEN(uint8_t); }
PRIMITIVE vint i_load_int16(const void *p) { WIDEN(int16_t); }
PRIMITIVE vint i_load_uint16(const void *p) { WIDEN(uint16_t); }
PRIMITIVE vfloat f_min(vfloat a, vfloat b) { return (vfloat)i_select(a < b, (vint)a, (vint)b); }
PRIMITIVE vfloat f_max(vfloat a, vfloat b) { return (vfloat)i_select(a > b, (vint)a, (vint)b); }
/* Adding 1.5 * 2^23 leaves the rounded integer in the low bits. */
PRIMITIVE vint i_from_floats(vfloat x) { return i_add((vint)(x + 0x1.8p23f), i_splat(-0x4B400000)); }
PRIMITIVE vshort narrow(vint a, vint b) { NARROW(int32_t, vshort); }
PRIMITIVE vbyte narrow_again(vshort a, vshort b) { NARROW(int16_t, vbyte); }
PRIMITIVE vbyte v_pack_int16(vint a, vint b) { return (vbyte)narrow(a, b); }
PRIMITIVE vbyte v_pack_int8(vint a, vint b, vint c, vint d) { return narrow_again(narrow(a, b), narrow(c, d)); }
#endif

/* The constants above keep the kernels from calling these. */
#define v_shuffle(from, index) (__builtin_trap(), from | index)
#define v_pick(into, from, index) (__builtin_trap(), into | from | index)
#define v_pack_float16(a, b) (__builtin_trap(), v_zero())
#define f_load_float16(p) (__builtin_trap(), f_splat(0))
