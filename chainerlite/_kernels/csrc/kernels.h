/* The inner loops, with one table of them for each instruction set.
 *
 * They run on one thread and trust their arguments, which the functions for Python have checked.
 */
#pragma once

#include <stdint.h>

#if !defined(__GNUC__) && !defined(__clang__)
#error "The optional C kernels need the vector extensions of GCC or Clang."
#endif

#define MAX_DEPTH 256     /* of a block of a product, whose few rows of a stay in the L1 cache */
#define BLOCK_COLUMNS 192 /* of a block of b, which stays in the L2 cache */
#define BLOCK_ROWS 192    /* whose offsets are worked out at a time */

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t covering(int64_t size, int64_t step) { return (size + step - 1) / step; }
static inline int64_t rounded_up(int64_t size, int64_t step) { return covering(size, step) * step; }

/* A matrix to be packed: element (slots[k], n) is data[sources[k] + n * step]. */
typedef struct {
    int64_t depth, width, step;
    const float *data;
    const int64_t *sources, *slots; /* no slots: in order */
} Matrix;

/* What the ReLU family does to a result. Below 0 it is multiplied by the slope, or is 0 for none.
 * With no slope it is also limited to the cap. A slope of 1 leaves it as it is. */
typedef struct {
    float slope, cap;
} Rectifier;

/* out[out_rows[m] + n] = sum over k of a[a_rows[m] + a_columns[k]] * b[k, n]
 *
 * b is packed: panel after panel of `panel_width` columns, each in row-major order. */
typedef struct {
    int64_t rows, depth, width;
    const float *a, *a_end, *b;
    const int64_t *a_rows, *a_columns;
    float *out;
    const int64_t *out_rows;
    int accumulate;             /* adds to what out holds */
    const float *bias, *addend; /* may be NULL; the addend is laid out like out */
    const Rectifier *rectifier; /* or NULL */
} Product;

/* Some windows of padded, channels-last images: (m, k, c) is data[corners[m] + taps[k] + c]. */
typedef struct {
    int64_t count, tap_count, channels;
    const float *data, *end;
    const int64_t *corners, *taps;
} Block;

/* The outputs in one of Winograd's tiles: 1 by 4, 2 by 2 or 4 by 4. */
typedef struct {
    int64_t high, wide;
} Tiling;

#define MAX_PLANES 36

#define ALWAYS_INLINE static inline __attribute__((always_inline))
ALWAYS_INLINE int taps_of(int outputs) { return 1 + 2 * (outputs > 1); }
ALWAYS_INLINE int points_of(int outputs) { return outputs + taps_of(outputs) - 1; }

/* What a formula is made of. A comparison gives 1 or 0. The first few are the activations, whose
 * third operand is their setting. With GRADIENT added, they take their result and its gradient. */
#define ACTIVATIONS(X) \
    X(RELU) X(LEAKY_RELU) X(CLIPPED_RELU) X(SIGMOID) X(TANH) X(ELU) X(SOFTPLUS) X(ERF)
#define OPERATIONS(X)                                                                              \
    ACTIVATIONS(X) X(POSITIVE) X(NEGATIVE) X(ABSOLUTE) X(SIGN) X(SQRT) X(EXP) X(LOG) X(SIN) X(COS) \
    X(ADD) X(SUBTRACT) X(MULTIPLY) X(DIVIDE) X(POWER) X(MINIMUM) X(MAXIMUM)                        \
    X(LESS) X(LESS_EQUAL) X(EQUAL) X(NOT_EQUAL) X(WHERE)
#define ENUMERATOR(name) name,
typedef enum { OPERATIONS(ENUMERATOR) GRADIENT, OPERATION_COUNT = GRADIENT + POSITIVE } Operation;

#define MAX_REGISTERS 64

/* The registers are short rows of floats. The result's is none of the operands'. */
typedef struct {
    int64_t operation, result, a, b, c;
} Instruction;

typedef struct {
    const char *name;
    int64_t panel_width;
#define ENTRY(Result, name, ...) Result (*name)(__VA_ARGS__);
#include "table.h"
#undef ENTRY
} Kernels;

/* A call keeps the table that it started with, whatever another thread selects meanwhile. */
typedef const Kernels *Table;

extern const Kernels baseline_kernels;
#ifdef __x86_64__
extern const Kernels avx2_kernels, avx512_kernels;
#endif
