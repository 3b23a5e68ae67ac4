/* The kernels for AVX-512. Registers for the row pointers limit a tile to 8 rows. Winograd's
 * planes need no pointers, and their tile of 12 rows takes 24 of the 32 vector registers. */
#ifdef __x86_64__
#define NAME "avx512"
#define TABLE avx512_kernels
#define TARGET __attribute__((target("avx512f,avx2,fma")))
#define LANES 16
#define WIDE_TILE_ROWS 8
#define PLANE_TILE_ROWS 12
#include "instantiate.h"
#endif
