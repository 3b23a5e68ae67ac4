/* Convolution with 3 by 3 filters at stride 1, in Winograd's way: transform some tiles, make one
 * matrix product for each of their 16 planes, and transform back.
 *
 * The transforms subtract, which would turn an infinity into NaN. So these jobs say when a result
 * is not finite, and the caller then does the convolution directly. */
#include "walk.h"

#define PLANES 16
#define FORWARD_TILES 48  /* at a time */
#define GRADIENT_TILES 96 /* which is the depth of the products */

/* The planes are read side by side, so they must not all fall into the same cache sets. */
static int64_t plane_size(int64_t rows, int64_t width) { return rows * width | 16; }

typedef struct {
    Table kernels;
    const Windows *x;
    const int64_t *pixels;
    int64_t out_pixels, outputs, panels, run, slices;
    int64_t taps[PLANES];
    const Convolution *forward;
    const float *gy;
    float *sums, *gW;
    _Atomic int failed, doubtful;
} Job;

static void start_job(Job *job, Table kernels, const Windows *x, const int64_t *pixels,
                      int64_t out_pixels, int64_t outputs) {
    *job = (Job){kernels, x, pixels, out_pixels, outputs, covering(outputs, kernels->panel_width)};
    for (int k = 0; k < PLANES; k++) job->taps[k] = x->taps[k] * x->channels;
}

static double work_of(const Job *job) {
    return (double)job->x->batch * job->x->places * PLANES * (job->x->channels + 8) * job->outputs;
}

static Outcome outcome_of(Job *job) {
    return job->failed ? NO_MEMORY : job->doubtful ? NOT_FINITE : DONE;
}

/* A piece is a run of tiles and a slice of the outputs. This is its room for a few of the tiles. */
typedef struct {
    Walk walk;
    int64_t n, width;
    float *inputs, *outputs;
    int64_t input_plane, output_plane;
    int64_t pixels[4 * GRADIENT_TILES];
    void *memory;
} Piece;

static int start_piece(Piece *p, Job *job, int64_t piece, int64_t tiles) {
    const int64_t panel = job->kernels->panel_width, channels = job->x->channels;
    const int64_t slice = piece % job->slices, first = piece / job->slices * job->run;
    p->n = job->panels * slice / job->slices * panel;
    p->width = least(job->panels * (slice + 1) / job->slices * panel, job->outputs) - p->n;
    p->input_plane = plane_size(tiles, rounded_up(channels, panel));
    p->output_plane = plane_size(tiles, rounded_up(p->width, panel));
    const int64_t floats = PLANES * (p->input_plane + p->output_plane);
    if (!(p->memory = allocate(floats))) {
        job->failed = 1;
        return 0;
    }
    p->inputs = aligned(p->memory);
    p->outputs = p->inputs + PLANES * p->input_plane;
    start_walk(&p->walk, job->kernels, job->x, job->taps, first,
               least(job->run, job->x->batch * job->x->places - first), &job->failed);
    p->walk.most = tiles;
    return 1;
}

/* Transforms the next tiles, and finds their outputs. If there are none, it ends the piece. */
static int next_tiles(Piece *p, const Job *job) {
    if (!advance(&p->walk)) {
        release(p->memory);
        return 0;
    }
    const int64_t count = p->walk.block.count;
    job->kernels->tile_inputs(&p->walk.block, p->inputs, p->input_plane);
    const int64_t places = 4 * job->x->places;
    int64_t start = 4 * p->walk.first / places * job->out_pixels;
    int64_t place = 4 * p->walk.first % places;
    for (int64_t i = 0; i < 4 * count; i++) {
        p->pixels[i] = job->pixels[place] ? (start + job->pixels[place] - 1) * job->outputs : -1;
        if (++place == places) place = 0, start += job->out_pixels;
    }
    return 1;
}

static void convolve_piece(void *context, int64_t piece, int64_t one) {
    Job *job = context;
    const Convolution *c = job->forward;
    const int64_t depth = job->x->channels, plane = tiled_plane(job->kernels, depth, job->outputs);
    Piece p;
    if (!start_piece(&p, job, piece, FORWARD_TILES)) return;
    while (next_tiles(&p, job)) {
        for (int k = 0; k < PLANES; k++)
            job->kernels->multiply_plane(p.walk.block.count, depth, p.width,
                                         p.inputs + k * p.input_plane,
                                         c->filters + k * plane + p.n * depth,
                                         p.outputs + k * p.output_plane);
        const Product result = {
            .rows = p.walk.block.count, .width = p.width, .out = c->out + p.n, .out_rows = p.pixels,
            .bias = c->bias ? c->bias + p.n : NULL, .addend = c->addend ? c->addend + p.n : NULL,
            .rectify = c->rectify,
        };
        if (!job->kernels->untile_outputs(&result, p.outputs, p.output_plane)) job->doubtful = 1;
    }
}

Outcome convolve_tiles(Table kernels, const Windows *x, const Convolution *c) {
    Job job;
    start_job(&job, kernels, x, c->out_places, c->out_pixels, c->outputs);
    job.forward = c;
    const int64_t tiles = x->batch * x->places, pieces = pieces_for(work_of(&job));
    job.run = rounded_up(covering(tiles, pieces), FORWARD_TILES);
    const int64_t runs = covering(tiles, job.run);
    job.slices = greatest(1, least(pieces / runs, job.panels / 2)); /* each transforms x again */
    parallel(runs * job.slices, 1, convolve_piece, &job);
    return outcome_of(&job);
}

/* Each run has sums of its own, as (input, plane, output). */
static void sum_piece(void *context, int64_t piece, int64_t one) {
    Job *job = context;
    const int64_t inputs = job->x->channels, row = PLANES * job->outputs + 16;
    const int64_t panel = job->kernels->panel_width;
    int64_t *by_channel = malloc(2 * inputs * sizeof(int64_t)), by_tile[GRADIENT_TILES];
    Piece p;
    if (!by_channel || !start_piece(&p, job, piece, GRADIENT_TILES)) {
        job->failed = 1;
        free(by_channel);
        return;
    }
    float *sums = job->sums + piece / job->slices * inputs * row + p.n;
    int64_t *out_rows = by_channel + inputs;
    for (int64_t c = 0; c < inputs; c++) out_rows[c] = c * row;
    for (int64_t m = 0; m < GRADIENT_TILES; m++) by_tile[m] = m * panel;
    while (next_tiles(&p, job)) {
        for (int64_t c = 0; c < inputs; c++)
            by_channel[c] = (c & -panel) * p.walk.block.count + (c & (panel - 1));
        job->kernels->tile_outputs(p.walk.block.count, p.width, job->gy + p.n, p.pixels, p.outputs,
                                   p.output_plane);
        for (int k = 0; k < PLANES; k++)
            job->kernels->multiply(&(Product){
                .rows = inputs, .depth = p.walk.block.count, .width = p.width,
                .a = p.inputs + k * p.input_plane, .a_rows = by_channel, .a_columns = by_tile,
                .b = p.outputs + k * p.output_plane, .out = sums + k * job->outputs,
                .out_rows = out_rows, .accumulate = p.walk.first % job->run > 0,
            });
    }
    free(by_channel);
}

static void finish_inputs(void *context, int64_t first, int64_t count) {
    Job *job = context;
    const int64_t outputs = job->outputs, inputs = job->x->channels, row = PLANES * outputs + 16;
    const int64_t runs = covering(job->x->batch * job->x->places, job->run);
    float *taps = malloc(count * 9 * outputs * sizeof(float));
    if (!taps) {
        job->failed = 1;
        return;
    }
    for (int64_t c = 0; c < count; c++) {
        float *sums = job->sums + (first + c) * row;
        add_runs(sums, PLANES * outputs, runs, inputs * row);
        if (!job->kernels->untile_filters(outputs, sums, outputs, taps + c * 9 * outputs))
            job->doubtful = 1;
    }
    job->kernels->transpose(count * 9, outputs, taps, outputs, job->gW + first * 9, inputs * 9);
    free(taps);
}

Outcome tiled_weight_gradient(Table kernels, const Windows *x, const float *gy,
                              const int64_t *pixels, int64_t out_pixels, int64_t outputs,
                              float *gW) {
    Job job;
    start_job(&job, kernels, x, pixels, out_pixels, outputs);
    const int64_t tiles = x->batch * x->places, size = x->channels * (PLANES * outputs + 16);
    job.run = run_for_sums(tiles, size, work_of(&job));
    const int64_t runs = covering(tiles, job.run);
    job.slices = least(slices_for_sums(runs, work_of(&job)), covering(job.panels, 2));
    void *memory = allocate(runs * size);
    if (!memory) return NO_MEMORY;
    job.gy = gy;
    job.sums = aligned(memory);
    job.gW = gW;
    parallel(runs * job.slices, 1, sum_piece, &job);
    if (!job.failed) parallel(x->channels, 16, finish_inputs, &job);
    release(memory);
    return outcome_of(&job);
}

typedef struct {
    Table kernels;
    int64_t inputs, plane_size;
    const float *panels;
    float *planes;
} Filters;

static void tile_panels(void *context, int64_t first, int64_t count) {
    const Filters *job = context;
    const int64_t size = job->inputs * job->kernels->panel_width;
    for (int64_t i = first; i < first + count; i++)
        job->kernels->tile_filters(job->inputs, job->panels + 9 * i * size, job->planes + i * size,
                                   job->plane_size);
}

void tile_all_filters(Table kernels, int64_t inputs, int64_t outputs, const float *panels,
                      float *planes) {
    Filters job = {kernels, inputs, tiled_plane(kernels, inputs, outputs), panels, planes};
    const int64_t grain = covering(GRAIN, PLANES * inputs * kernels->panel_width);
    parallel(covering(outputs, kernels->panel_width), grain, tile_panels, &job);
}
