/* x86-64 with AVX2, FMA and F16C. */
#include <immintrin.h>

#define ISA "avx2"
#define VEC 32
#define SHUFFLE_REACH 16
#define SHORT_LOAD 16
#define HAS_FLOAT16 1
#define FAST_FMA 1
#define LOOKUP_COST 6
#define v_select(mask, a, b) ((vbyte)_mm256_blendv_epi8((__m256i)(b), (__m256i)(a), (__m256i)(mask)))
#include "../common.h"

#define I(v) ((__m256i)(v))
typedef const uint8_t *vtable;

PRIMITIVE void v_stream(void *p, vbyte v) { _mm256_stream_si256(p, I(v)); }
PRIMITIVE void v_fence(void) { _mm_sfence(); }
PRIMITIVE vbyte v_load_short(const void *p) { return (vbyte)_mm256_broadcastsi128_si256(_mm_loadu_si128(p)); }
PRIMITIVE vbyte v_shuffle(vbyte from, vbyte index) { return (vbyte)_mm256_shuffle_epi8(I(from), I(index)); }
PRIMITIVE vbyte v_pick(vbyte into, vbyte from, vbyte index) { return into | v_shuffle(from, index); }
#define UNPACK(half) (vbyte)(unit == 1 ? _mm256_##half##_epi8(I(a), I(b)) : unit == 2 ? _mm256_##half##_epi16(I(a), I(b)) : unit == 4 ? _mm256_##half##_epi32(I(a), I(b)) : _mm256_##half##_epi64(I(a), I(b)))
PRIMITIVE vbyte v_zip_low(vbyte a, vbyte b, int unit) { return UNPACK(unpacklo); }
PRIMITIVE vbyte v_zip_high(vbyte a, vbyte b, int unit) { return UNPACK(unpackhi); }
PRIMITIVE vtile v_tile(vbyte v, int which) { return (vtile)(which ? _mm256_extracti128_si256(I(v), 1) : _mm256_castsi256_si128(I(v))); }
PRIMITIVE vtable v_table(const uint8_t *p) { return p; }
#define BY_BIT(bit, lookup) v_select(_mm256_slli_epi16(I(bits), 7 - bit), lookup(t + (1 << bit), v, bits), lookup(t, v, bits))
#define among_16(t, v, bits) v_shuffle(v_load_short(t), v)
PRIMITIVE vbyte among_32(vtable t, vbyte v, vbyte bits) { return BY_BIT(4, among_16); }
PRIMITIVE vbyte among_64(vtable t, vbyte v, vbyte bits) { return BY_BIT(5, among_32); }
PRIMITIVE vbyte among_128(vtable t, vbyte v, vbyte bits) { return BY_BIT(6, among_64); }
PRIMITIVE vbyte v_lookup(vtable t, vbyte v) { return among_128(t, v, v) | among_128(t + 128, v ^ 128, v); }

PRIMITIVE __m256i pack_lanes(vint a, vint b) { return _mm256_packs_epi32(I(a), I(b)); }
PRIMITIVE vint i_from_floats(vfloat x) { return (vint)_mm256_cvtps_epi32(x); }
PRIMITIVE vbyte v_pack_int16(vint a, vint b) { return (vbyte)_mm256_permute4x64_epi64(pack_lanes(a, b), 0xD8); }
PRIMITIVE vbyte v_pack_int8(vint a, vint b, vint c, vint d) { return (vbyte)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(pack_lanes(a, b), pack_lanes(c, d)), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)); }
PRIMITIVE vbyte v_pack_float16(vfloat a, vfloat b) { return (vbyte)_mm256_setr_m128i(_mm256_cvtps_ph(a, 0), _mm256_cvtps_ph(b, 0)); }

PRIMITIVE vint i_load_int8(const void *p) { return (vint)_mm256_cvtepi8_epi32(_mm_loadu_si64(p)); }
PRIMITIVE vint i_load_uint8(const void *p) { return (vint)_mm256_cvtepu8_epi32(_mm_loadu_si64(p)); }
PRIMITIVE vint i_load_int16(const void *p) { return (vint)_mm256_cvtepi16_epi32(_mm_loadu_si128(p)); }
PRIMITIVE vint i_load_uint16(const void *p) { return (vint)_mm256_cvtepu16_epi32(_mm_loadu_si128(p)); }
PRIMITIVE vfloat f_load_float16(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
PRIMITIVE vfloat f_min(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }
PRIMITIVE vfloat f_max(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
PRIMITIVE vfloat f_fma(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
PRIMITIVE int f_any_nan(vfloat x) { return _mm256_movemask_ps(_mm256_cmp_ps(x, x, _CMP_UNORD_Q)) != 0; }
#undef I
