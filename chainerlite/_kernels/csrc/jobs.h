/* Whole operations, which split their work into pieces for the kernels and the threads.
 *
 * Like the kernels, they trust their arguments.
 */
#ifndef CHAINERLITE_JOBS_H
#define CHAINERLITE_JOBS_H

#include <stdlib.h>

#include "kernels.h"
#include "memory.h"
#include "threads.h"

#define GRAIN 32768   /* elements in a piece of a job that is one pass over memory */
#define ROW_MULTIPLE 24 /* pieces of so many rows leave no tile of a product part empty */
#define MAX_AXES 8

typedef enum { DONE, NO_MEMORY, BAD_SIZES, NOT_FINITE } Outcome;

/* A call keeps the table that it started with, whatever another thread selects meanwhile. */
typedef const Kernels *Table;

/* Returns the first address at or after `memory` that starts a cache line. */
static inline float *aligned(void *memory) {
    return (float *)((char *)memory + (-(uintptr_t)memory & 63));
}

/* Returns memory, for `release`, in which `aligned` finds room for so many floats. */
static inline void *allocate(int64_t floats) {
    const uint64_t bytes = floats * sizeof(float) + 64;
    return bytes == (size_t)bytes ? scratch(bytes) : NULL; /* size_t may have 32 bits */
}

/* matrices.c */

/* A matrix or a stack of them, with steps in elements. */
typedef struct {
    const float *data;
    int axes;
    int64_t shape[MAX_AXES], steps[MAX_AXES];
} Strided;

Outcome multiply_stacks(Table kernels, const Strided *a, const Strided *b, const float *bias,
                        int accumulate, float *out);
void transpose_stack(Table kernels, int64_t count, int64_t rows, int64_t columns,
                     const float *from, float *to);
void pack_groups(Table kernels, const Matrix *first, int64_t groups, int64_t group_step,
                 float *panels);

/* convolution.c and walk.c */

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

Outcome convolve(Table kernels, const Windows *x, const Convolution *c);
Outcome weight_gradient(Table kernels, const Windows *x, const float *gy, int64_t groups,
                        int64_t outputs, float *gW);
/* Takes the maxima if there are picks, and otherwise the sums over the divisor. */
Outcome pool(Table kernels, const Windows *x, float divisor, float *y, int32_t *picks);

/* tiles.c. The windows are 4 by 4 at stride 2, and each has four outputs. For each of those, the
 * table of places has the number from 1 of its pixel, or 0 if it lies past the edge. */

/* Returns the size of one of the 16 planes of filters, each a packed matrix and a gap. */
static inline int64_t tiled_plane(Table kernels, int64_t inputs, int64_t outputs) {
    return inputs * rounded_up(outputs, kernels->panel_width) + 16;
}

void tile_all_filters(Table kernels, int64_t inputs, int64_t outputs, const float *panels,
                      float *planes);
Outcome convolve_tiles(Table kernels, const Windows *x, const Convolution *c);
Outcome tiled_weight_gradient(Table kernels, const Windows *x, const float *gy,
                              const int64_t *pixels, int64_t out_pixels, int64_t outputs,
                              float *gW);

/* sums.c */

Outcome column_sums(Table kernels, int64_t rows, int64_t columns, const float *a,
                    const float *a_center, const float *b, const float *b_center, float *sums);
Outcome map_columns(Table kernels, int64_t rows, int64_t columns, const float *x,
                    const float *center, const float *scale, const float *shift,
                    const float *other, const float *other_scale, float *y);

#endif
