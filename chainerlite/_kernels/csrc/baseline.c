/* The kernels for any processor: SSE2 on x86-64, NEON on aarch64. */
#define NAME "baseline"
#define TABLE baseline_kernels
#define TARGET
#define LANES 4
#define WIDE_TILE_ROWS 6
#include "instantiate.h"
