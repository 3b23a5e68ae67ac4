/* Compiles every kernel for the instruction set that the including file has described. */
#include <string.h>

#include "kernels.h"

#define KERNEL static TARGET
#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 16")

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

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

#include "elementwise.h"
#include "gemm.h"
#include "lstm.h"
#include "pooling.h"

const Kernels TABLE = {
    NAME, gemm, max_pool, put_picks, centered_sums, affine, relu, relu_gradient,
    cross_entropy, sgd, momentum_sgd, adam, lstm, lstm_gradient,
};
