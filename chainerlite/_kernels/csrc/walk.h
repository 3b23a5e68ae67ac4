/* Walking over the windows of a batch. Each thread pads a band of the images at a time, which
 * then lies in its cache, and reads the windows from there through tables of offsets. */
#pragma once

#include "jobs.h"

/* The windows of a batch of images, which have a border that is not stored.
 *
 * A line runs along the last axis, and has `length` stored pixels after `before` of the border.
 * `lines` has an entry for each line of a padded image: 0 if it is all border, or else the number
 * from 1 of the stored one. Corners and taps count pixels of a padded image, and the corners never
 * fall. */
#define WINDOWS(X)                                                                             \
    X(In, images) X(Count, batch) X(Count, channels) X(Flag, channels_first) X(Offsets, lines) \
    X(Count, before) X(Count, length) X(Count, padded_length) X(Offsets, corners) X(Offsets, taps)
GROUP(Windows, WINDOWS)

/* Says whether they can be walked. Everything else here trusts that. */
int windows_fit(const Windows *x);

static inline int64_t window_count(const Windows *x) { return times(x->batch, x->corners.length); }

/* Where a convolution goes, and what is done to it on the way. The addend is laid out like out. */
#define RECTIFIER(X) X(Number, slope) X(Number, cap)
READER(Rectifier, RECTIFIER)
#define RESULT(X) \
    X(Count, outputs) X(MaybeIn, bias) X(MaybeIn, addend) X(Rectifier, rectifier) X(Out, out)
GROUP(Result, RESULT)

/* Returns a product with all that the result says, for its columns from n on. */
static inline Product product_into(const Result *y, int64_t n, const int64_t *out_rows) {
    return (Product){
        .out = y->out.data + n, .out_rows = out_rows,
        .bias = element_or_none(y->bias, n), .addend = element_or_none(y->addend, n),
        .rectifier = y->rectifier.slope == 1 ? NULL : &y->rectifier,
    };
}

/* Returns the number of pixels in an image of the result, or 0 if its arrays do not fit. */
static inline int64_t pixels_of(Result y, int64_t batch) {
    if (!is_absent_or(y.bias, y.outputs) || !is_absent_or(y.addend, y.out.length)) return 0;
    return quotient(y.out.length, times(batch, y.outputs));
}

/* A walk gives the windows from `next` up to `last`, counted through the batch, block by block. */
typedef struct {
    Table kernels;
    const Windows *x;
    int64_t pixels, span; /* of a stored image, and one more than the greatest tap */
    float border;
    int64_t next, last;
    int64_t most; /* windows in a block: BLOCK_ROWS or fewer */
    Block block;
    int64_t first; /* the number of the block's first window */
    int64_t corners[BLOCK_ROWS];
    int64_t band_end, origin; /* the window at which the band ends, and its first pixel */
    void *memory;
    int64_t capacity;
    _Atomic int *failed;
} Walk;

/* Starts at most `count` windows. `taps` count elements. The caller may then change `most`, and
 * the `border` from 0. */
void start_walk(Walk *walk, Table kernels, const Windows *x, const int64_t *taps, int64_t first,
                int64_t count, _Atomic int *failed);

/* Moves to the next block. If there is none, it ends the walk and returns 0. */
int advance(Walk *walk);

/* Writes (sample * pixels + table[place] - origin) * channels for some windows of the batch. */
void locate(int64_t first, int64_t count, int64_t places, const int64_t *table, int64_t pixels,
            int64_t origin, int64_t channels, int64_t *offsets);

/* Returns the offset from its corner of each element of a window that has so many channels,
 * followed by room for as many offsets again. */
int64_t *elements_of(const Windows *x, int64_t channels);

/* A weight gradient is a sum over the windows. They are cut into runs, each with `size` sums of
 * its own. That decides the rounding, so it does not depend on the number of threads. */
static inline int64_t run_for_sums(int64_t windows, int64_t size, double work) {
    const int64_t most = least(32, (1 << 19) / size);
    const double worth = work / 2e6;
    return rounded_up(covering(windows, greatest(1, worth < most ? worth : most)), BLOCK_ROWS);
}

/* Where the runs are too few, the outputs are cut into slices. Each pads the images again. */
static inline int64_t slices_for_sums(int64_t runs, double work) {
    return covering(covering(pieces_for(work), 2), runs);
}

/* Adds the sums of the other runs, which lie `step` apart, to those of the first. */
static inline void add_runs(float *sums, int64_t size, int64_t runs, int64_t step) {
    for (int64_t run = 1; run < runs; run++)
        for (int64_t i = 0; i < size; i++) sums[i] += sums[run * step + i];
}
