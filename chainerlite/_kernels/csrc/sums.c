/* Sums down the columns of a matrix, and maps with a coefficient for each column. */
#include <string.h>

#include "jobs.h"

#define MAX_PARTIAL_SUMS 32

/* A row of few columns is too short a loop, so several rows run as one, with the values of the
 * columns repeated to match. */
static int64_t period_for(int64_t columns) {
    return columns >= 256 ? columns : 16 * columns * ((15 + columns) / columns);
}

static float *repeat(const float *values, int64_t columns, int64_t period, float *to) {
    for (int64_t i = 0; values && i < period; i += columns)
        memcpy(to + i, values, columns * sizeof(float));
    return to;
}

typedef struct {
    Table kernels;
    int64_t period, grain;
    const float *a, *a_center, *b, *b_center;
    float *partial; /* these two have 2 * period for each piece */
    double *totals;
} Summing;

static void sum_piece(void *context, int64_t first, int64_t count) {
    const Summing *job = context;
    const int64_t at = first / job->grain * 2 * job->period;
    job->kernels->centered_sums(count, job->period, job->a + first, job->a_center,
                                job->b ? job->b + first : NULL, job->b_center, job->partial + at,
                                job->totals + at);
}

Outcome column_sums(Table kernels, int64_t rows, int64_t columns, const float *a,
                    const float *a_center, const float *b, const float *b_center, float *sums) {
    /* The pieces decide the rounding, so their number does not depend on that of the threads. */
    const int64_t size = rows * columns, period = period_for(columns);
    const int64_t shortest = greatest(2 * GRAIN, 64 * period);
    const int64_t grain = rounded_up(greatest(shortest, covering(size, MAX_PARTIAL_SUMS)), period);
    const int64_t count = 2 * period * covering(size, grain);
    double *totals = calloc(count * sizeof(double) + (count + 2 * period) * sizeof(float), 1);
    if (!totals) return NO_MEMORY;
    float *partial = (float *)(totals + count), *centers = partial + count;
    Summing job = {kernels, period, grain, a, repeat(a_center, columns, period, centers),
                   b, repeat(b_center, columns, period, centers + period), partial, totals};
    parallel(size, grain, sum_piece, &job);
    for (int64_t half = 0; half < (b ? 2 : 1); half++) {
        double *total = totals + half * period;
        for (int64_t piece = 2 * period; piece < count; piece += 2 * period)
            for (int64_t i = 0; i < period; i++) total[i] += total[piece + i];
        for (int64_t row = columns; row < period; row += columns)
            for (int64_t c = 0; c < columns; c++) total[c] += total[row + c];
        for (int64_t c = 0; c < columns; c++) sums[half * columns + c] = (float)total[c];
    }
    free(totals);
    return DONE;
}

typedef struct {
    Table kernels;
    int64_t period;
    const float *x, *other, *values;
    float *y;
} Mapping;

static void map_piece(void *context, int64_t first, int64_t count) {
    const Mapping *job = context;
    const int64_t period = job->period;
    job->kernels->affine(count, period, job->x + first, job->values, job->values + period,
                         job->values + 2 * period, job->other ? job->other + first : NULL,
                         job->values + 3 * period, job->y + first);
}

Outcome map_columns(Table kernels, int64_t rows, int64_t columns, const float *x,
                    const float *center, const float *scale, const float *shift,
                    const float *other, const float *other_scale, float *y) {
    const int64_t period = period_for(columns);
    void *memory = allocate(4 * period);
    if (!memory) return NO_MEMORY;
    const float *values[4] = {center, scale, shift, other_scale};
    for (int i = 0; i < 4; i++) repeat(values[i], columns, period, aligned(memory) + i * period);
    Mapping job = {kernels, period, x, other, aligned(memory), y};
    parallel(rows * columns, rounded_up(GRAIN, period), map_piece, &job);
    release(memory);
    return DONE;
}
