/* Sums down the columns of a matrix, and maps with a coefficient for each column.
 *
 * Both take a number of matrices, each with its own values for the columns. */
#include "jobs.h"

#define MAX_PARTIAL_SUMS 32

/* A row of few columns is too short a loop, so several rows run as one, with the values of the
 * columns repeated to match. */
static int64_t period_for(int64_t columns) {
    int64_t whole = columns; /* the fewest rows that fill their vectors */
    while (whole % 16) whole *= 2;
    return columns >= 256 ? columns : rounded_up(128, whole);
}

static void repeat(const float *values, int64_t columns, int64_t period, float *to) {
    for (int64_t i = 0; values && i < period; i += columns)
        memcpy(to + i, values, columns * sizeof(float));
}

/* Sums a, or if the middle three are given, a - a_center and its product with b - b_center. */
#define COLUMN_SUMS(X)                                                                  \
    X(Count, matrices) X(In, a) X(MaybeIn, a_center) X(MaybeIn, b) X(MaybeIn, b_center) \
    X(Out, sums)
FUNCTION(column_sums, ColumnSums, COLUMN_SUMS)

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
    memset(job->totals + at, 0, 2 * job->period * sizeof(double));
    memset(job->partial + at, 0, 2 * job->period * sizeof(float));
    job->kernels->centered_sums(count, job->period, job->a + first, job->a_center,
                                job->b ? job->b + first : NULL, job->b_center, job->partial + at,
                                job->totals + at);
}

static void sum_matrix(ColumnSums *args, int64_t matrix) {
    const int64_t size = args->a.length / args->matrices, halves = args->b.data ? 2 : 1;
    const int64_t columns = args->sums.length / args->matrices / halves;
    const int64_t period = period_for(columns);
    /* The pieces decide the rounding, so their number does not depend on that of the threads. */
    const int64_t shortest = greatest(2 * GRAIN, 64 * period);
    const int64_t grain = rounded_up(greatest(shortest, covering(size, MAX_PARTIAL_SUMS)), period);
    const int64_t count = 2 * period * covering(size, grain);
    void *memory = allocate(3 * count + 2 * period, &args->failed);
    if (!memory) return;
    double *totals = (double *)aligned(memory);
    float *partial = (float *)(totals + count), *centers = partial + count;
    repeat(element_or_none(args->a_center, matrix * columns), columns, period, centers);
    repeat(element_or_none(args->b_center, matrix * columns), columns, period, centers + period);
    Summing job = {args->kernels, period, grain, args->a.data + matrix * size, centers,
                   element_or_none(args->b, matrix * size), centers + period, partial, totals};
    parallel(size, grain, sum_piece, &job);
    for (int64_t half = 0; half < halves; half++) {
        float *sums = args->sums.data + (matrix * halves + half) * columns;
        double *total = totals + half * period;
        for (int64_t piece = 2 * period; piece < count; piece += 2 * period)
            for (int64_t i = 0; i < period; i++) total[i] += total[piece + i];
        for (int64_t row = columns; row < period; row += columns)
            for (int64_t c = 0; c < columns; c++) total[c] += total[row + c];
        for (int64_t c = 0; c < columns; c++) sums[c] = (float)total[c];
    }
    release(memory);
}

static void sum_matrices(void *job, int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; i++) sum_matrix(job, i);
}

static Outcome run_column_sums(ColumnSums args) {
    const int centered = args.a_center.data || args.b.data || args.b_center.data;
    const int64_t size = args.a.length, values = quotient(args.sums.length, 1 + centered);
    if (!quotient(values, args.matrices) || !quotient(size, values)) return BAD_SIZES;
    if (centered && (args.a_center.length != values || args.b_center.length != values))
        return BAD_SIZES;
    if (centered && args.b.length != size) return BAD_SIZES;
    parallel(args.matrices, covering(GRAIN, size / args.matrices), sum_matrices, &args);
    return args.failed ? NO_MEMORY : DONE;
}

/* y = (x - center) * scale + shift + other * other_scale */
#define AFFINE(X)                                                                         \
    X(Count, matrices) X(In, x) X(In, center) X(In, scale) X(In, shift) X(MaybeIn, other) \
    X(MaybeIn, other_scale) X(Out, y)
FUNCTION(affine, Affine, AFFINE)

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

static void map_matrices(void *context, int64_t first, int64_t count) {
    Affine *args = context;
    const int64_t size = args->x.length / args->matrices;
    const int64_t columns = args->center.length / args->matrices, period = period_for(columns);
    const float *values[4] = {args->center.data, args->scale.data, args->shift.data,
                              args->other_scale.data};
    void *memory = allocate(4 * period, &args->failed);
    for (int64_t i = first; memory && i < first + count; i++) {
        for (int k = 0; k < 4 && values[k]; k++)
            repeat(values[k] + i * columns, columns, period, aligned(memory) + k * period);
        Mapping job = {args->kernels, period, args->x.data + i * size,
                       element_or_none(args->other, i * size), aligned(memory),
                       args->y.data + i * size};
        parallel(size, rounded_up(GRAIN, period), map_piece, &job);
    }
    release(memory);
}

static Outcome run_affine(Affine args) {
    const int64_t size = args.x.length, values = args.center.length;
    if (!quotient(values, args.matrices) || !quotient(size, values)) return BAD_SIZES;
    if (args.scale.length != values || args.shift.length != values) return BAD_SIZES;
    if (args.y.length != size) return BAD_SIZES;
    const int mixed = args.other.data || args.other_scale.data;
    if (mixed && (args.other.length != size || args.other_scale.length != values)) return BAD_SIZES;
    parallel(args.matrices, covering(GRAIN, size / args.matrices), map_matrices, &args);
    return args.failed ? NO_MEMORY : DONE;
}
