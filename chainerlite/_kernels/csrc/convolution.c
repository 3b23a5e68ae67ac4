/* Convolution and the gradient of its weights, each as a matrix product through tables. */
#include <string.h>

#include "walk.h"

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
    return (Job){kernels, x, depthwise, depthwise ? 1 : groups, inputs, width,
                 x->tap_count * inputs, covering(width, kernels->panel_width),
                 .elements = elements_of(x, inputs)};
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

Outcome convolve(Table kernels, const Windows *x, const Convolution *c) {
    Job job = job_for(kernels, x, c->groups, c->outputs);
    if (!job.elements) return NO_MEMORY;
    job.forward = c;
    /* Every run reads all the filters. Where the windows are few, those are divided instead. */
    const int64_t windows = x->batch * x->places, pieces = pieces_for(work_of(&job));
    job.run = rounded_up(greatest(covering(windows, pieces), BLOCK_ROWS / 2), ROW_MULTIPLE);
    const int64_t runs = covering(windows, job.run);
    job.slices = job.depthwise ? 1 : least(greatest(1, pieces / runs), job.groups * job.panels);
    parallel(runs * job.slices, 1, convolve_piece, &job);
    free(job.elements);
    return job.failed ? NO_MEMORY : DONE;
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
    release(memory);
}

Outcome weight_gradient(Table kernels, const Windows *x, const float *gy, int64_t groups,
                        int64_t outputs, float *gW) {
    Job job = job_for(kernels, x, groups, outputs);
    const int64_t windows = x->batch * x->places, size = job.depth * outputs;
    job.run = run_for_sums(windows, size, work_of(&job));
    const int64_t runs = covering(windows, job.run), slices = slices_for_sums(runs, work_of(&job));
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
        add_runs(job.sums, size, runs, size);
        transpose_stack(kernels, job.groups, job.depth, job.outputs, job.sums, gW);
    }
    release(memory);
    free(job.elements);
    return job.failed ? NO_MEMORY : DONE;
}
