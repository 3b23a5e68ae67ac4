/* Compiles every kernel for the instruction set that the including file has described. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "functions.h"
#include "row_kernel.h"

#define KERNEL static TARGET
#define INLINE ALWAYS_INLINE TARGET
#ifdef __clang__ /* given a count, it unrolls before it knows the bounds, and then never again */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define PANEL_WIDTH (2 * LANES)

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

/* Copies up to a vector of 4-byte elements, in fixed pieces: a call of memcpy costs more. */
INLINE void copy_lanes(void *to, const void *from, int64_t count) {
    int64_t done = 0;
    UNROLLED for (int piece = LANES; piece; piece /= 2) {
        if (count & piece) {
            memcpy((char *)to + done, (const char *)from + done, 4 * piece);
            done += 4 * piece;
        }
    }
}

/* Reads the first `count` lanes, or all if there are more. The others are zero. */
INLINE Floats load(const float *from, int64_t count) {
    if (count >= LANES) {
        Floats whole;
        memcpy(&whole, from, sizeof whole);
        return whole;
    }
    Floats part = {0};
    copy_lanes(&part, from, count);
    return part;
}

INLINE void store(void *to, Floats value, int64_t count) {
    if (count >= LANES) {
        memcpy(to, &value, sizeof value);
    } else {
        Floats part = value;
        copy_lanes(to, &part, count);
    }
}

INLINE Floats choose(Ints condition, Floats yes, Floats no) {
    return (Floats)(((Ints)yes & condition) | ((Ints)no & ~condition));
}

#include "exponential.h"
#include "packing.h"
#include "gemm.h"
#include "depthwise.h"
#include "pooling.h"
#include "winograd.h"
#include "columns.h"
#include "elementwise.h"
#include "updates.h"
#include "rows.h"
#include "lstm.h"

const Kernels TABLE = {
    .name = NAME,
    .panel_width = PANEL_WIDTH,
#define ENTRY(Result, name, ...) .name = name,
#include "table.h"
};
