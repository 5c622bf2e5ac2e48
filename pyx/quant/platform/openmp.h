/* OpenMP, or what a serial build answers in its place. */
#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_proc_bind() 0
#define omp_get_num_places() 0
#define omp_get_place_num_procs(place) 0
#endif
