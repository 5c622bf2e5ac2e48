/* x86-64 with AVX-512 F, BW, DQ, VL and VBMI. */
#include <immintrin.h>

#define ISA "avx512"
#define VEC 64
#define SHUFFLE_REACH 64
#define SHORT_LOAD 32
#define HAS_MASKS 1
#define HAS_FLOAT16 1
#define FAST_FMA 1
#define LOOKUP_COST 1
#include "../common.h"

#define I(v) ((__m512i)(v))
typedef struct { __m512i a, b, c, d; } vtable;

PRIMITIVE vbyte v_load_short(const void *p) { return (vbyte)_mm512_zextsi256_si512(_mm256_loadu_si256(p)); }
PRIMITIVE vbyte v_load_first(const void *p, int n) { return (vbyte)_mm512_maskz_loadu_epi8((1ULL << n) - 1, p); }
PRIMITIVE void v_store_first(void *p, int n, vbyte v) { _mm512_mask_storeu_epi8(p, (1ULL << n) - 1, I(v)); }
PRIMITIVE void v_stream(void *p, vbyte v) { _mm512_stream_si512(p, I(v)); }
PRIMITIVE void v_fence(void) { _mm_sfence(); }
#define UNPACK(half) (vbyte)(unit == 1 ? _mm512_##half##_epi8(I(a), I(b)) : unit == 2 ? _mm512_##half##_epi16(I(a), I(b)) : unit == 4 ? _mm512_##half##_epi32(I(a), I(b)) : _mm512_##half##_epi64(I(a), I(b)))
PRIMITIVE vbyte v_zip_low(vbyte a, vbyte b, int unit) { return UNPACK(unpacklo); }
PRIMITIVE vbyte v_zip_high(vbyte a, vbyte b, int unit) { return UNPACK(unpackhi); }
PRIMITIVE vtile v_tile(vbyte v, int which) { return (vtile)(which == 3 ? _mm512_extracti32x4_epi32(I(v), 3) : which == 2 ? _mm512_extracti32x4_epi32(I(v), 2) : which ? _mm512_extracti32x4_epi32(I(v), 1) : _mm512_castsi512_si128(I(v))); }
PRIMITIVE vbyte v_shuffle(vbyte from, vbyte index) { return (vbyte)_mm512_permutexvar_epi8(I(index), I(from)); }
PRIMITIVE vbyte v_pick(vbyte into, vbyte from, vbyte index) { return (vbyte)_mm512_mask_permutexvar_epi8(I(into), _mm512_movepi8_mask(~I(index)), I(index), I(from)); }
PRIMITIVE vtable v_table(const uint8_t *p) { return (vtable){I(v_load(p)), I(v_load(p + 64)), I(v_load(p + 128)), I(v_load(p + 192))}; }
/* The empty asm stops GCC from loading v three times. */
PRIMITIVE vbyte v_lookup(vtable t, vbyte v) { __asm__("" : "+v"(v)); return (vbyte)_mm512_mask_blend_epi8(_mm512_movepi8_mask(I(v)), _mm512_permutex2var_epi8(t.a, I(v), t.b), _mm512_permutex2var_epi8(t.c, I(v), t.d)); }

PRIMITIVE __m512i pack_lanes(vint a, vint b) { return _mm512_packs_epi32(I(a), I(b)); }
PRIMITIVE vint i_from_floats(vfloat x) { return (vint)_mm512_cvtps_epi32(x); }
PRIMITIVE vbyte v_pack_int16(vint a, vint b) { return (vbyte)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), pack_lanes(a, b)); }
PRIMITIVE vbyte v_pack_int8(vint a, vint b, vint c, vint d) { return (vbyte)_mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), _mm512_packs_epi16(pack_lanes(a, b), pack_lanes(c, d))); }
PRIMITIVE vbyte v_pack_float16(vfloat a, vfloat b) { return (vbyte)_mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtps_ph(a, 0)), _mm512_cvtps_ph(b, 0), 1); }

PRIMITIVE vint i_load_int8(const void *p) { return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(p)); }
PRIMITIVE vint i_load_uint8(const void *p) { return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128(p)); }
PRIMITIVE vint i_load_int16(const void *p) { return (vint)_mm512_cvtepi16_epi32(_mm256_loadu_si256(p)); }
PRIMITIVE vint i_load_uint16(const void *p) { return (vint)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)); }
PRIMITIVE vfloat f_load_float16(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
PRIMITIVE vfloat f_min(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
PRIMITIVE vfloat f_max(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
PRIMITIVE vfloat f_fma(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
PRIMITIVE int f_any_nan(vfloat x) { return _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q) != 0; }
#undef I
