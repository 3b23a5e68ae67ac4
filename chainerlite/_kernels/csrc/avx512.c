/* The kernels for AVX-512. Registers for the row pointers limit a tile to 8 rows. */
#ifdef __x86_64__
#define NAME "avx512"
#define TABLE avx512_kernels
#define TARGET __attribute__((target("avx512f,avx2,fma")))
#define LANES 16
#define WIDE_TILE_ROWS 8
#include "instantiate.h"
#endif
