/* Which kernels this CPU and its operating system can run. */
#ifdef __x86_64__
#include <cpuid.h>
static inline int has_leaf_bits(unsigned leaf, unsigned ebx, unsigned ecx) { unsigned a, b, c, d; return __get_cpuid_count(leaf, 0, &a, &b, &c, &d) && (b & ebx) == ebx && (c & ecx) == ecx; }
static inline int saves_registers(unsigned kinds) { unsigned low, high; __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0)); return (low & kinds) == kinds; }
/* Every feature that setup.py's flags switch on, and those that they imply. */
#define cpu_has_avx2()                                                                        \
    (has_leaf_bits(1, 0, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT |        \
                             bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) &&                   \
     has_leaf_bits(7, bit_AVX2, 0) && saves_registers(0x06))
#define cpu_has_avx512()                                                                      \
    (cpu_has_avx2() && saves_registers(0xE6) &&                                               \
     has_leaf_bits(7, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL, bit_AVX512VBMI))
/* Whether `rep movsb` is fast at any alignment: with ERMS, but not on AMD's families before Zen 5. */
static inline int is_amd_before(unsigned family) { unsigned a, b, c, d; __cpuid(0, a, b, c, d); if (b != signature_AMD_ebx) return 0; __cpuid(1, a, b, c, d); return (a >> 8 & 15) + (a >> 20 & 255) < family; }
#define cpu_copies_strings() (has_leaf_bits(7, 1 << 9, 0) && !is_amd_before(0x1A))
#else
#define cpu_copies_strings() 0
#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#endif

#ifdef __aarch64__
#define cpu_has_neon() 1
#else
#define cpu_has_neon() 0
#endif
