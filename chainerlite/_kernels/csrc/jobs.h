/* What the jobs share. A job is a whole operation, which it cuts into pieces for the threads. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "functions.h"
#include "memory.h"

#define ROW_MULTIPLE 24 /* pieces of so many rows leave no tile of a product part empty */

/* Returns the first address at or after `memory` that starts a cache line. */
static inline float *aligned(void *memory) {
    return (float *)((char *)memory + (-(uintptr_t)memory & 63));
}

/* Returns memory, for `release`, in which `aligned` finds room for so many floats.
 * If there is none, it sets `failed` and returns NULL. */
static inline void *allocate(int64_t floats, _Atomic int *failed) {
    const uint64_t bytes = floats * sizeof(float) + 64;
    void *memory = bytes == (size_t)bytes ? scratch(bytes) : NULL; /* size_t may have 32 bits */
    if (!memory) *failed = 1;
    return memory;
}

/* Returns the number of floats in the panels of so many packed matrices. */
static inline int64_t packed_size(Table kernels, int64_t groups, int64_t depth, int64_t width) {
    return times(times(groups, depth), rounded_up(width, kernels->panel_width));
}

Outcome transpose_stack(Table kernels, In stack, Out out, int64_t rows, int64_t columns);
