/* The kernels for AVX2. A tile of 6 rows by 2 vectors takes 12 of its 16 registers. */
#ifdef __x86_64__
#include <immintrin.h>
#define MAX_PS _mm256_max_ps
#define MIN_PS _mm256_min_ps
#define NAME "avx2"
#define TABLE avx2_kernels
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define WIDE_TILE_ROWS 6
#define PLANE_TILE_ROWS 6
#include "instantiate.h"
#endif
