/* Whole operations, which split their work into pieces for the kernels and the threads.
 *
 * Like the kernels, they trust their arguments. Those that return an int give 0 if memory ran out.
 */
#ifndef CHAINERLITE_JOBS_H
#define CHAINERLITE_JOBS_H

#include <stdlib.h>

#include "kernels.h"
#include "threads.h"

#define GRAIN 32768   /* elements in a piece of a job that is one pass over memory */
#define ROW_MULTIPLE 24 /* pieces of so many rows leave no tile of a product part empty */
#define MAX_AXES 8

/* A call keeps the table that it started with, whatever another thread selects meanwhile. */
typedef const Kernels *Table;

/* Returns the first address at or after `memory` that starts a cache line. */
static inline float *aligned(void *memory) {
    return (float *)((char *)memory + (-(uintptr_t)memory & 63));
}

/* Returns memory, to be freed, in which `aligned` finds room for so many floats. */
static inline void *allocate(int64_t floats) { return malloc(floats * sizeof(float) + 64); }

/* matrices.c */

/* A matrix or a stack of them, with steps in elements. */
typedef struct {
    const float *data;
    int axes;
    int64_t shape[MAX_AXES], steps[MAX_AXES];
} Strided;

int multiply_stacks(Table kernels, const Strided *a, const Strided *b, const float *bias,
                    float *out);
void transpose_stack(Table kernels, int64_t count, int64_t rows, int64_t columns,
                     const float *from, float *to);
void pack_groups(Table kernels, const Matrix *first, int64_t groups, int64_t group_step,
                 float *panels);

/* windows.c */

/* The windows of a batch of images, which have a border that is not stored.
 *
 * A line runs along the last axis. `lines` has an entry for each line of a padded image: 0 if it
 * is all border, or else the number from 1 of the stored one. Corners and taps count pixels of a
 * padded image, and the corners never fall. */
typedef struct {
    const float *data;
    int64_t batch, pixels, channels;
    int channels_first;
    float border;
    const int64_t *lines, *corners, *taps;
    int64_t line_count, places, tap_count;
    int64_t before, length, padded_length; /* along a line */
    int64_t span;                          /* one more than the greatest tap */
} Windows;

typedef struct {
    const float *filters, *bias, *addend;
    int64_t groups, outputs;
    int rectify;
    float *out;
    const int64_t *out_places; /* the pixel of out for each place, or NULL if they are in order */
    int64_t out_pixels;
} Convolution;

/* A group with one input and one output is not a matrix. All of them are packed as one group. */
static inline int is_depthwise(int64_t inputs, int64_t outputs, int64_t groups) {
    return inputs == groups && outputs == groups;
}

int convolve(Table kernels, const Windows *x, const Convolution *c);
int weight_gradient(Table kernels, const Windows *x, const float *gy, int64_t groups,
                    int64_t outputs, float *gW);
/* Takes the maxima if there are picks, and otherwise the sums over the divisor. */
int pool(Table kernels, const Windows *x, float divisor, float *y, int32_t *picks);

/* sums.c */

int column_sums(Table kernels, int64_t rows, int64_t columns, const float *a, const float *a_center,
                const float *b, const float *b_center, float *sums);
int map_columns(Table kernels, int64_t rows, int64_t columns, const float *x, const float *center,
                const float *scale, const float *shift, const float *other,
                const float *other_scale, float *y);

#endif
