/* Primitives that GCC's and Clang's vector extensions give on every instruction set.
   Each simd.h defines VEC and includes this file; vectors.pxd documents them all. */
#include <stdint.h>
#include <string.h>

#define PRIMITIVE static inline __attribute__((always_inline))
#define LANES (VEC / 4)

typedef uint8_t vbyte __attribute__((vector_size(VEC)));
typedef int8_t vsigned __attribute__((vector_size(VEC)));
typedef int32_t vint __attribute__((vector_size(VEC)));
typedef uint32_t vword __attribute__((vector_size(VEC)));
typedef float vfloat __attribute__((vector_size(VEC)));

#ifndef SHORT_LOAD
#define SHORT_LOAD VEC
#define v_load_short v_load
#endif
#ifndef v_select
#define v_select(mask, a, b) (((a) & (mask)) | ((b) & ~(mask)))
#endif
#ifndef HAS_MASKS
#define HAS_MASKS 0
#define v_load_first(p, n) (__builtin_trap(), v_zero())
#define v_store_first(p, n, v) (__builtin_trap(), v_store(p, v))
#endif

PRIMITIVE vbyte v_zero(void) { return (vbyte){0}; }
PRIMITIVE vbyte v_load(const void *p) { vbyte v; memcpy(&v, p, VEC); return v; }
PRIMITIVE void v_store(void *p, vbyte v) { memcpy(p, &v, VEC); }
PRIMITIVE vbyte v_xor(vbyte v, uint32_t bits) { return (vbyte)((vint)v ^ (int32_t)bits); }
PRIMITIVE vbyte v_and(vbyte v, uint8_t bits) { return v & bits; }
PRIMITIVE vbyte v_splat(uint8_t byte) { return byte + v_zero(); }
PRIMITIVE vbyte v_add(vbyte a, vbyte b) { return a + b; }
PRIMITIVE vbyte v_subtract(vbyte a, vbyte b) { return a - b; }
PRIMITIVE vbyte v_high_nibbles(vbyte v) { return v >> 4; }
PRIMITIVE vbyte v_greater(vbyte a, vbyte b) { return (vbyte)((vsigned)a > (vsigned)b); }
PRIMITIVE vbyte v_from_floats(vfloat x) { return (vbyte)x; }
PRIMITIVE void v_prefetch(const void *p, intptr_t ahead) { __builtin_prefetch((const void *)((uintptr_t)p + ahead)); }
#ifdef __x86_64__
PRIMITIVE void copy_string(void *to, const void *from, size_t n) { __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory"); }
#else
#define copy_string memcpy
#endif

PRIMITIVE vfloat f_splat(float x) { return x - (vfloat){0}; }
PRIMITIVE vfloat f_load(const void *p) { return (vfloat)v_load(p); }
PRIMITIVE void f_store(void *p, vfloat x) { memcpy(p, &x, VEC); }
PRIMITIVE vfloat f_set_last_bit(vfloat x) { return (vfloat)((vint)x | 1); }
PRIMITIVE vfloat f_unless_zero(vfloat x, vfloat gate) { return (vfloat)((vint)x & (gate != 0)); }
PRIMITIVE vfloat f_from_bits(vint n) { return (vfloat)n; }
PRIMITIVE vfloat f_from_ints(vint n) { return __builtin_convertvector(n, vfloat); }

PRIMITIVE vint i_splat(int32_t n) { return n + (vint){0}; }
PRIMITIVE vint i_from_bits(vfloat x) { return (vint)x; }
PRIMITIVE vint i_shift_left(vint n, int bits) { return (vint)((vword)n << bits); }
PRIMITIVE vint i_add(vint a, vint b) { return (vint)((vword)a + (vword)b); }
PRIMITIVE vint i_greater(vint a, vint b) { return a > b; }
PRIMITIVE vint i_equal(vint a, vint b) { return a == b; }
PRIMITIVE vint i_equal_floats(vfloat a, vfloat b) { return a == b; }
PRIMITIVE vint i_select(vint mask, vint a, vint b) { return (a & mask) | (b & ~mask); }

typedef uint8_t vtile __attribute__((vector_size(16)));
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vtile){__VA_ARGS__})
#endif
#define ZIP1(i, unit, first) (first + (i) / (2 * unit) * unit + (i) % unit + (i) / unit % 2 * 16)
#define ZIP4(i, ...) ZIP1(i, __VA_ARGS__), ZIP1(i + 1, __VA_ARGS__), ZIP1(i + 2, __VA_ARGS__), ZIP1(i + 3, __VA_ARGS__)
#define ZIP(...) SHUFFLE(a, b, ZIP4(0, __VA_ARGS__), ZIP4(4, __VA_ARGS__), ZIP4(8, __VA_ARGS__), ZIP4(12, __VA_ARGS__))
PRIMITIVE vtile t_zip_low(vtile a, vtile b, int unit) { return unit == 1 ? ZIP(1, 0) : unit == 2 ? ZIP(2, 0) : unit == 4 ? ZIP(4, 0) : ZIP(8, 0); }
PRIMITIVE vtile t_zip_high(vtile a, vtile b, int unit) { return unit == 1 ? ZIP(1, 8) : unit == 2 ? ZIP(2, 8) : unit == 4 ? ZIP(4, 8) : ZIP(8, 8); }
#if VEC == 16
#define v_zip_low t_zip_low
#define v_zip_high t_zip_high
#define v_tile(v, which) ((void)which, v)
#endif
