/* Convolution and pooling over a batch. Each thread pads a band of the images at a time, which
 * then lies in its cache, and reads the windows from there through tables of offsets. */
#include <string.h>

#include "jobs.h"

#define MAX_PARTIAL_SUMS 32     /* of a weight gradient */
#define PARTIAL_FLOATS (1 << 19) /* in all of them together */
#define PARTIAL_WORK 2e6        /* multiplications that are worth one */

/* Walking over the windows */

static float *fill(float *to, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++) to[i] = value;
    return to + count;
}

/* Writes the pixels from `first` up to `last` of the padded batch, with their channels last. */
static void pad(Table kernels, const Windows *x, int64_t first, int64_t last, float *to) {
    const int64_t channels = x->channels, lines = first / x->padded_length;
    int64_t sample = lines / x->line_count, line = lines % x->line_count;
    for (int64_t start = lines * x->padded_length; start < last; start += x->padded_length) {
        const int64_t left = greatest(first - start, 0), right = least(last - start, x->padded_length);
        const int64_t inner = greatest(left, x->before);
        const int64_t count = least(right, x->before + x->length) - inner;
        if (x->lines[line] && count > 0) {
            const float *image = x->data + sample * x->pixels * channels;
            const int64_t pixel = (x->lines[line] - 1) * x->length + inner - x->before;
            to = fill(to, (inner - left) * channels, x->border);
            if (x->channels_first)
                kernels->transpose(channels, count, image + pixel, x->pixels, to, channels);
            else
                memcpy(to, image + pixel * channels, count * channels * sizeof(float));
            to = fill(to + count * channels, (right - inner - count) * channels, x->border);
        } else {
            to = fill(to, (right - left) * channels, x->border);
        }
        if (++line == x->line_count) line = 0, sample++;
    }
}

/* A walk gives the windows from `next` up to `last`, counted through the batch, block by block. */
typedef struct {
    Table kernels;
    const Windows *x;
    int64_t next, last;
    Block block;
    int64_t first; /* the number of the block's first window */
    int64_t corners[BLOCK_ROWS];
    int64_t band_end, origin; /* the window at which the band ends, and its first pixel */
    void *memory;
    int64_t capacity;
    _Atomic int *failed;
} Walk;

static int64_t corner_of(const Windows *x, int64_t window) {
    return window / x->places * x->line_count * x->padded_length + x->corners[window % x->places];
}

/* `taps` count elements. */
static void start_walk(Walk *walk, Table kernels, const Windows *x, const int64_t *taps,
                       int64_t first, int64_t count, _Atomic int *failed) {
    walk->kernels = kernels;
    walk->x = x;
    walk->next = walk->band_end = first;
    walk->last = first + count;
    walk->block = (Block){0, x->tap_count, x->channels, x->data,
                          x->data + x->batch * x->pixels * x->channels, walk->corners, taps};
    walk->memory = NULL;
    walk->origin = walk->capacity = 0;
    walk->failed = failed;
    int stored = !x->channels_first && x->line_count * x->padded_length == x->pixels &&
                 x->padded_length == x->length;
    for (int64_t i = 0; stored && i < x->line_count; i++) stored = x->lines[i] == i + 1;
    if (stored) walk->band_end = walk->last; /* with no border, the images serve as they are */
}

static int pad_band(Walk *walk) {
    const Windows *x = walk->x;
    /* Bands overlap by the span of a window, so they are kept longer than that. */
    walk->band_end = least(walk->next + rounded_up(2 * x->span, BLOCK_ROWS), walk->last);
    walk->origin = corner_of(x, walk->next);
    const int64_t end = corner_of(x, walk->band_end - 1) + x->span;
    const int64_t size = (end - walk->origin) * x->channels;
    if (size > walk->capacity) {
        free(walk->memory);
        if (!(walk->memory = allocate(walk->capacity = size))) return 0;
    }
    pad(walk->kernels, x, walk->origin, end, aligned(walk->memory));
    walk->block.data = aligned(walk->memory);
    walk->block.end = walk->block.data + size;
    return 1;
}

/* Writes (sample * pixels + table[place] - origin) * channels for some windows of the batch. */
static void locate(int64_t first, int64_t count, int64_t places, const int64_t *table,
                   int64_t pixels, int64_t origin, int64_t channels, int64_t *offsets) {
    int64_t start = first / places * pixels - origin, place = first % places;
    for (int64_t i = 0; i < count; i++) {
        offsets[i] = (start + (table ? table[place] : place)) * channels;
        if (++place == places) place = 0, start += pixels;
    }
}

/* Moves to the next block. If there is none, it ends the walk and returns 0. */
static int advance(Walk *walk) {
    if (walk->next < walk->last && walk->next == walk->band_end && !pad_band(walk)) {
        *walk->failed = 1;
        return 0;
    }
    if (walk->next == walk->last) {
        free(walk->memory);
        return 0;
    }
    const Windows *x = walk->x;
    walk->first = walk->next;
    walk->block.count = least(BLOCK_ROWS, walk->last - walk->next);
    walk->next += walk->block.count;
    locate(walk->first, walk->block.count, x->places, x->corners, x->line_count * x->padded_length,
           walk->origin, x->channels, walk->corners);
    return 1;
}

/* Returns the offset from its corner of each element of a window that has so many channels,
 * followed by room for as many offsets again. */
static int64_t *elements_of(const Windows *x, int64_t channels) {
    int64_t *table = malloc((2 * x->tap_count * channels + 1) * sizeof(int64_t));
    for (int64_t k = 0; table && k < x->tap_count; k++)
        for (int64_t c = 0; c < channels; c++) table[k * channels + c] = x->taps[k] * x->channels + c;
    return table;
}

/* Convolution */

/* A piece is a run of windows and a slice of the panels, which are counted through the groups. */
typedef struct {
    Table kernels;
    const Windows *x;
    int depthwise;
    int64_t groups, inputs, outputs, depth, panels; /* all but the first for each group */
    int64_t run, slices;
    int64_t *elements;
    const Convolution *forward;
    const float *gy;
    float *sums;
    _Atomic int failed;
} Job;

static Job job_for(Table kernels, const Windows *x, int64_t groups, int64_t outputs) {
    const int depthwise = is_depthwise(x->channels, outputs, groups);
    const int64_t inputs = x->channels / groups, width = depthwise ? outputs : outputs / groups;
    return (Job){kernels, x, depthwise, depthwise ? 1 : groups, inputs, width, x->tap_count * inputs,
                 covering(width, kernels->panel_width), .elements = elements_of(x, inputs)};
}

/* Returns the cost in multiplications of a matrix product. Reading a number is worth several. */
static double work_of(const Job *job) {
    const double width = job->groups * job->panels * job->kernels->panel_width;
    return (double)job->x->batch * job->x->places * (job->depth + 8) * width * (1 + job->depthwise);
}

static void start_piece(Walk *walk, Job *job, int64_t piece) {
    const int64_t first = piece / job->slices * job->run, windows = job->x->batch * job->x->places;
    start_walk(walk, job->kernels, job->x, job->elements, first, least(job->run, windows - first),
               &job->failed);
}

/* Some columns of one group, the first of them at n. */
typedef struct {
    int64_t next_panel, group, n, width;
} Slice;

static Slice start_slice(const Job *job, int64_t piece) {
    return (Slice){job->groups * job->panels * (piece % job->slices) / job->slices};
}

/* Moves to the next columns of a piece, at most `most` of them. Returns 0 if there are none. */
static int next_columns(const Job *job, int64_t piece, int64_t most, Slice *s) {
    const int64_t panel = job->kernels->panel_width;
    const int64_t left = job->groups * job->panels * (piece % job->slices + 1) / job->slices -
                         s->next_panel;
    s->group = s->next_panel / job->panels;
    s->n = s->next_panel % job->panels * panel;
    s->width = least(least(left * panel, most), job->outputs - s->n);
    s->next_panel += covering(s->width, panel);
    return left > 0;
}

static void convolve_piece(void *context, int64_t piece, int64_t one) {
    Job *job = context;
    const Convolution *c = job->forward;
    int64_t out_rows[BLOCK_ROWS];
    Walk walk;
    for (start_piece(&walk, job, piece); advance(&walk);) {
        locate(walk.first, walk.block.count, job->x->places, c->out_places, c->out_pixels, 0,
               c->outputs, out_rows);
        for (Slice s = start_slice(job, piece); next_columns(job, piece, job->outputs, &s);) {
            const int64_t n = s.group * job->outputs + s.n;
            const int64_t packed_n = s.group * job->panels * job->kernels->panel_width + s.n;
            (job->depthwise ? job->kernels->depthwise : job->kernels->multiply)(&(Product){
                .rows = walk.block.count, .depth = job->depth, .width = s.width,
                .a = walk.block.data + s.group * job->inputs, .a_end = walk.block.end,
                .a_rows = walk.corners, .a_columns = job->elements,
                .b = c->filters + packed_n * job->depth, .out = c->out + n, .out_rows = out_rows,
                .bias = c->bias ? c->bias + n : NULL, .addend = c->addend ? c->addend + n : NULL,
                .rectify = c->rectify,
            });
        }
    }
}

int convolve(Table kernels, const Windows *x, const Convolution *c) {
    Job job = job_for(kernels, x, c->groups, c->outputs);
    if (!job.elements) return 0;
    job.forward = c;
    /* Every run reads all the filters. Where the windows are few, those are divided instead. */
    const int64_t windows = x->batch * x->places, pieces = pieces_for(work_of(&job));
    job.run = rounded_up(greatest(covering(windows, pieces), BLOCK_ROWS / 2), ROW_MULTIPLE);
    const int64_t runs = covering(windows, job.run);
    job.slices = job.depthwise ? 1 : least(greatest(1, pieces / runs), job.groups * job.panels);
    parallel(runs * job.slices, 1, convolve_piece, &job);
    free(job.elements);
    return !job.failed;
}

/* The same product with the two tables swapped: its depth runs over the windows. Each run of them
 * has sums of its own, as (group, input, tap, output). */
static void sum_piece(void *context, int64_t piece, int64_t one) {
    Job *job = context;
    const int64_t outputs = job->groups * job->outputs;
    float *sums = job->sums + piece / job->slices * job->depth * outputs;
    void *memory = allocate(BLOCK_ROWS * BLOCK_COLUMNS);
    if (!memory) {
        job->failed = 1;
        return;
    }
    int64_t gy_rows[BLOCK_ROWS];
    for (int64_t m = 0; m < BLOCK_ROWS; m++) gy_rows[m] = m * outputs;
    if (job->depthwise) memset(sums, 0, job->depth * outputs * sizeof(float));
    Walk walk;
    for (start_piece(&walk, job, piece); advance(&walk);) {
        const float *gy = job->gy + walk.first * outputs;
        if (job->depthwise) {
            job->kernels->depthwise_gradient(&walk.block, gy, sums);
            continue;
        }
        for (Slice s = start_slice(job, piece); next_columns(job, piece, BLOCK_COLUMNS, &s);) {
            const float *columns = gy + s.group * job->outputs + s.n;
            job->kernels->pack(&(Matrix){walk.block.count, s.width, 1, columns, gy_rows},
                               aligned(memory));
            job->kernels->multiply(&(Product){
                .rows = job->depth, .depth = walk.block.count, .width = s.width,
                .a = walk.block.data + s.group * job->inputs, .a_rows = job->elements,
                .a_columns = walk.corners, .b = aligned(memory),
                .out = sums + s.group * job->depth * job->outputs + s.n,
                .out_rows = job->elements + job->depth, .accumulate = walk.first % job->run > 0,
            });
        }
    }
    free(memory);
}

int weight_gradient(Table kernels, const Windows *x, const float *gy, int64_t groups,
                    int64_t outputs, float *gW) {
    Job job = job_for(kernels, x, groups, outputs);
    const int64_t windows = x->batch * x->places, size = job.depth * outputs;
    /* The runs decide the rounding, so their number does not depend on that of the threads. */
    const double work = work_of(&job), worth = work / PARTIAL_WORK;
    const int64_t most = least(PARTIAL_FLOATS / size, worth < MAX_PARTIAL_SUMS ? (int64_t)worth
                                                                                : MAX_PARTIAL_SUMS);
    job.run = rounded_up(covering(windows, greatest(1, most)), BLOCK_ROWS);
    const int64_t runs = covering(windows, job.run);
    const int64_t slices = covering(covering(pieces_for(work), 2), runs); /* each pads x again */
    job.slices = job.depthwise ? 1 : least(slices, job.groups * job.panels);
    void *memory = allocate(runs * size);
    job.failed = !memory || !job.elements;
    if (!job.failed) {
        job.gy = gy;
        job.sums = aligned(memory);
        int64_t *out_rows = job.elements + job.depth;
        for (int64_t k = 0; k < x->tap_count; k++)
            for (int64_t c = 0; c < job.inputs; c++)
                out_rows[k * job.inputs + c] = (c * x->tap_count + k) * job.outputs;
        parallel(runs * job.slices, 1, sum_piece, &job);
    }
    if (!job.failed) {
        for (int64_t run = 1; run < runs; run++)
            for (int64_t i = 0; i < size; i++) job.sums[i] += job.sums[run * size + i];
        transpose_stack(kernels, job.groups, job.depth, job.outputs, job.sums, gW);
    }
    free(memory);
    free(job.elements);
    return !job.failed;
}

/* Pooling */

typedef struct {
    Table kernels;
    const Windows *x;
    int64_t *taps;
    float divisor, *y;
    int32_t *picks;
    _Atomic int failed;
} Pooling;

static void pool_windows(void *context, int64_t first, int64_t count) {
    Pooling *job = context;
    Walk walk;
    start_walk(&walk, job->kernels, job->x, job->taps, first, count, &job->failed);
    while (advance(&walk)) {
        const int64_t at = walk.first * job->x->channels;
        if (job->picks)
            job->kernels->max_pool(&walk.block, job->y + at, job->picks + at);
        else
            job->kernels->sum_pool(&walk.block, job->divisor, job->y + at);
    }
}

int pool(Table kernels, const Windows *x, float divisor, float *y, int32_t *picks) {
    Pooling job = {kernels, x, elements_of(x, 1), divisor, y, picks};
    if (!job.taps) return 0;
    const int64_t windows = x->batch * x->places;
    const double work = 8.0 * windows * x->tap_count * greatest(x->channels, 8);
    parallel(windows, covering(windows, pieces_for(work)), pool_windows, &job);
    free(job.taps);
    return !job.failed;
}
