/* Which kernels this CPU and its operating system can run. */
#ifdef __x86_64__
#define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define cpu_has_avx512()                                                       \
    (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && \
     __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi"))
#else
#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#endif

#ifdef __aarch64__
#define cpu_has_neon() 1
#else
#define cpu_has_neon() 0
#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#endif
