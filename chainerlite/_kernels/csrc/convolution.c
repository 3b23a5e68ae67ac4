/* Convolution and the gradient of its weights, each as a matrix product through tables. */
#include "walk.h"

/* `out_places` has the pixel of the result for each place, unless they are in order. */
#define CONVOLVE(X) \
    X(Windows, x) X(In, filters) X(Count, groups) X(Result, y) X(MaybeOffsets, out_places)
FUNCTION(convolve, Convolve, CONVOLVE)

#define WEIGHT_GRADIENT(X) X(Windows, x) X(In, gy) X(Count, groups) X(Out, gW)
FUNCTION(weight_gradient, WeightGradient, WEIGHT_GRADIENT)

/* A piece is a run of windows and a slice of the panels, which are counted through the groups. */
typedef struct {
    Table kernels;
    const Windows *x;
    int depthwise;
    int64_t groups, inputs, outputs, depth, panels; /* all but the first for each group */
    int64_t run, slices;
    int64_t *elements;
    const Convolve *forward;
    const float *gy;
    float *sums;
    _Atomic int failed;
} Job;

/* Returns a job with no outputs if the windows or the groups do not fit. */
static Job job_for(Table kernels, const Windows *x, int64_t groups, int64_t outputs) {
    const int64_t inputs = quotient(x->channels, groups);
    if (!windows_fit(x) || !inputs) return (Job){0};
    /* A group with one input and one output is not a matrix. All are packed as one group. */
    const int depthwise = inputs == 1 && outputs == groups;
    const int64_t width = depthwise ? outputs : quotient(outputs, groups);
    return (Job){kernels, x, depthwise, depthwise ? 1 : groups, inputs, width,
                 times(x->taps.length, inputs), covering(width, kernels->panel_width)};
}

/* Returns the cost in multiplications of a matrix product. Reading a number is worth several. */
static double work_of(const Job *job) {
    const double width = job->groups * job->panels * job->kernels->panel_width;
    return (double)window_count(job->x) * (job->depth + 8) * width * (1 + job->depthwise);
}

static void start_piece(Walk *walk, Job *job, int64_t piece) {
    const int64_t first = piece / job->slices * job->run;
    start_walk(walk, job->kernels, job->x, job->elements, first, job->run, &job->failed);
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
    const Result *y = &job->forward->y;
    const int64_t out_pixels = pixels_of(*y, job->x->batch);
    int64_t out_rows[BLOCK_ROWS];
    Walk walk;
    for (start_piece(&walk, job, piece); advance(&walk);) {
        locate(walk.first, walk.block.count, job->x->corners.length, job->forward->out_places.data,
               out_pixels, 0, y->outputs, out_rows);
        for (Slice s = start_slice(job, piece); next_columns(job, piece, job->outputs, &s);) {
            const int64_t n = s.group * job->outputs + s.n;
            const int64_t packed_n = s.group * job->panels * job->kernels->panel_width + s.n;
            Product p = product_into(y, n, out_rows);
            p.rows = walk.block.count, p.depth = job->depth, p.width = s.width;
            p.a = walk.block.data + s.group * job->inputs, p.a_end = walk.block.end;
            p.a_rows = walk.corners, p.a_columns = job->elements;
            p.b = job->forward->filters.data + packed_n * job->depth;
            (job->depthwise ? job->kernels->depthwise : job->kernels->multiply)(&p);
        }
    }
}

static Outcome run_convolve(Convolve args) {
    const Windows *x = &args.x;
    Job job = job_for(args.kernels, x, args.groups, args.y.outputs);
    const int64_t size = packed_size(args.kernels, job.groups, job.depth, job.outputs);
    if (!job.outputs || args.filters.length != size) return BAD_SIZES;
    const int64_t pixels = pixels_of(args.y, x->batch);
    const Offsets places = {args.out_places.data, args.out_places.length};
    if (!places.data && pixels != x->corners.length) return BAD_SIZES;
    if (places.data && (places.length != x->corners.length || reach(places, pixels) == pixels))
        return BAD_SIZES;

    if (!(job.elements = elements_of(x, job.inputs))) return NO_MEMORY;
    job.forward = &args;
    /* Every run reads all the filters. Where the windows are few, those are divided instead. */
    const int64_t windows = window_count(x), pieces = pieces_for(work_of(&job));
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
    void *memory = allocate(BLOCK_ROWS * BLOCK_COLUMNS, &job->failed);
    if (!memory) return;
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

static Outcome run_weight_gradient(WeightGradient args) {
    const Windows *x = &args.x;
    const int64_t windows = window_count(x), outputs = quotient(args.gy.length, windows);
    Job job = job_for(args.kernels, x, args.groups, outputs);
    const int64_t size = times(job.depth, outputs);
    if (!job.outputs || !size || args.gW.length != size) return BAD_SIZES;

    if (!(job.elements = elements_of(x, job.inputs))) return NO_MEMORY;
    job.run = run_for_sums(windows, size, work_of(&job));
    const int64_t runs = covering(windows, job.run), slices = slices_for_sums(runs, work_of(&job));
    job.slices = job.depthwise ? 1 : least(slices, job.groups * job.panels);
    void *memory = allocate(runs * size, &job.failed);
    if (!job.failed) {
        job.gy = args.gy.data;
        job.sums = aligned(memory);
        int64_t *out_rows = job.elements + job.depth;
        for (int64_t k = 0; k < x->taps.length; k++)
            for (int64_t c = 0; c < job.inputs; c++)
                out_rows[k * job.inputs + c] = (c * x->taps.length + k) * job.outputs;
        parallel(runs * job.slices, 1, sum_piece, &job);
    }
    if (!job.failed) {
        add_runs(job.sums, size, runs, size);
        transpose_stack(args.kernels, (In){job.sums, size}, args.gW, job.depth, job.outputs);
    }
    release(memory);
    free(job.elements);
    return job.failed ? NO_MEMORY : DONE;
}
