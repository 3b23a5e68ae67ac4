/* The kernels for any processor: SSE2 on x86-64, NEON on aarch64. */
#define NAME "baseline"
#define TABLE baseline_kernels
#define TARGET
#define LANES 4
#ifdef __aarch64__ /* which has 32 registers, and loads the factor of each row into one of them */
#define WIDE_TILE_ROWS 8
#define PLANE_TILE_ROWS 8
#else
#define WIDE_TILE_ROWS 6
#define PLANE_TILE_ROWS 6
#endif
#include "instantiate.h"
