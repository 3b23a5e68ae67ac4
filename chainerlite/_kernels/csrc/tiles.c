/* Convolution with 3 by 3 filters at stride 1, in Winograd's way: transform some tiles, make one
 * matrix product for each of their 16 planes, and transform back.
 *
 * The transforms subtract, which would turn an infinity into NaN. So these jobs say when a result
 * is not finite, and the caller then does the convolution directly. */
#include "walk.h"

#define PLANES 16
#define FORWARD_TILES 48  /* at a time */
#define GRADIENT_TILES 96 /* which is the depth of the products */

/* The windows are 4 by 4 at stride 2, and each has four outputs. For each of those, `pixels` has
 * the number from 1 of its pixel, or 0 if it lies past the edge. */
#define CONVOLVE_TILES(X) X(Windows, x) X(Offsets, pixels) X(In, planes) X(Result, y)
FUNCTION(convolve_tiles, ConvolveTiles, CONVOLVE_TILES)

#define TILED_WEIGHT_GRADIENT(X) X(Windows, x) X(Offsets, pixels) X(In, gy) X(Out, gW)
FUNCTION(tiled_weight_gradient, TiledWeightGradient, TILED_WEIGHT_GRADIENT)

/* Says whether so many floats are the planes of filters, each a packed matrix and a gap. */
static int fits_planes(Table kernels, int64_t length, int64_t inputs, int64_t outputs) {
    const int64_t size = packed_size(kernels, 1, inputs, outputs);
    return size && length == PLANES * (size + 16);
}

/* The planes are read side by side, so they must not all fall into the same cache sets. */
static int64_t plane_size(int64_t rows, int64_t width) { return rows * width | 16; }

typedef struct {
    Table kernels;
    const Windows *x;
    const int64_t *pixels;
    int64_t out_pixels, outputs, panels, run, slices;
    int64_t taps[PLANES];
    const ConvolveTiles *forward;
    const float *gy;
    float *sums, *gW;
    _Atomic int failed, doubtful;
} Job;

/* Returns 0 if the tiles do not fit images of `out_pixels`. */
static int start_job(Job *job, Table kernels, const Windows *x, Offsets pixels, int64_t out_pixels,
                     int64_t outputs) {
    if (!windows_fit(x) || x->taps.length != PLANES || !out_pixels) return 0;
    if (pixels.length != 4 * x->corners.length || reach(pixels, out_pixels + 1) > out_pixels)
        return 0;
    const int64_t panels = covering(outputs, kernels->panel_width);
    *job = (Job){kernels, x, pixels.data, out_pixels, outputs, panels};
    for (int k = 0; k < PLANES; k++) job->taps[k] = x->taps.data[k] * x->channels;
    return 1;
}

static double work_of(const Job *job) {
    return (double)window_count(job->x) * PLANES * (job->x->channels + 8) * job->outputs;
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
    if (!(p->memory = allocate(floats, &job->failed))) return 0;
    p->inputs = aligned(p->memory);
    p->outputs = p->inputs + PLANES * p->input_plane;
    start_walk(&p->walk, job->kernels, job->x, job->taps, first, job->run, &job->failed);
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
    const int64_t places = 4 * job->x->corners.length;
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
    const Result *y = &job->forward->y;
    const In planes = job->forward->planes;
    const int64_t depth = job->x->channels, plane = planes.length / PLANES;
    Piece p;
    if (!start_piece(&p, job, piece, FORWARD_TILES)) return;
    while (next_tiles(&p, job)) {
        for (int k = 0; k < PLANES; k++)
            job->kernels->multiply_plane(p.walk.block.count, depth, p.width,
                                         p.inputs + k * p.input_plane,
                                         planes.data + k * plane + p.n * depth,
                                         p.outputs + k * p.output_plane);
        const Product result = {
            .rows = p.walk.block.count, .width = p.width,
            .out = y->out.data + p.n, .out_rows = p.pixels, .rectify = y->rectify,
            .bias = element_or_none(y->bias, p.n), .addend = element_or_none(y->addend, p.n),
        };
        if (!job->kernels->untile_outputs(&result, p.outputs, p.output_plane)) job->doubtful = 1;
    }
}

static Outcome run_convolve_tiles(ConvolveTiles args) {
    const Windows *x = &args.x;
    const int64_t outputs = args.y.outputs, out_pixels = pixels_of(args.y, x->batch);
    if (!fits_planes(args.kernels, args.planes.length, x->channels, outputs)) return BAD_SIZES;
    Job job;
    if (!start_job(&job, args.kernels, x, args.pixels, out_pixels, outputs)) return BAD_SIZES;

    job.forward = &args;
    const int64_t tiles = window_count(x), pieces = pieces_for(work_of(&job));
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
    const int64_t runs = covering(window_count(job->x), job->run);
    void *memory = allocate(count * 9 * outputs, &job->failed);
    if (!memory) return;
    float *taps = aligned(memory);
    for (int64_t c = 0; c < count; c++) {
        float *sums = job->sums + (first + c) * row;
        add_runs(sums, PLANES * outputs, runs, inputs * row);
        if (!job->kernels->untile_filters(outputs, sums, outputs, taps + c * 9 * outputs))
            job->doubtful = 1;
    }
    job->kernels->transpose(count * 9, outputs, taps, outputs, job->gW + first * 9, inputs * 9);
    release(memory);
}

static Outcome run_tiled_weight_gradient(TiledWeightGradient args) {
    const Windows *x = &args.x;
    const int64_t outputs = quotient(args.gW.length, 9 * x->channels);
    const int64_t out_pixels = quotient(args.gy.length, times(x->batch, outputs));
    Job job;
    if (!start_job(&job, args.kernels, x, args.pixels, out_pixels, outputs)) return BAD_SIZES;

    const int64_t tiles = window_count(x), size = x->channels * (PLANES * outputs + 16);
    job.run = run_for_sums(tiles, size, work_of(&job));
    const int64_t runs = covering(tiles, job.run);
    job.slices = least(slices_for_sums(runs, work_of(&job)), covering(job.panels, 2));
    void *memory = allocate(runs * size, &job.failed);
    if (!memory) return NO_MEMORY;
    job.gy = args.gy.data;
    job.sums = aligned(memory);
    job.gW = args.gW.data;
    parallel(runs * job.slices, 1, sum_piece, &job);
    if (!job.failed) parallel(x->channels, 16, finish_inputs, &job);
    release(memory);
    return outcome_of(&job);
}

#define TILE_FILTERS(X) X(In, panels) X(Count, inputs) X(Count, outputs) X(Out, planes)
FUNCTION(tile_filters, TileFilters, TILE_FILTERS)

static void tile_panels(void *job, int64_t first, int64_t count) {
    const TileFilters *args = job;
    const int64_t size = args->inputs * args->kernels->panel_width;
    for (int64_t i = first; i < first + count; i++)
        args->kernels->tile_filters(args->inputs, args->panels.data + 9 * i * size,
                                    args->planes.data + i * size, args->planes.length / PLANES);
}

static Outcome run_tile_filters(TileFilters args) {
    const int64_t inputs = args.inputs, outputs = args.outputs, panel = args.kernels->panel_width;
    if (args.panels.length != packed_size(args.kernels, 9, inputs, outputs)) return BAD_SIZES;
    if (!fits_planes(args.kernels, args.planes.length, inputs, outputs)) return BAD_SIZES;
    const int64_t grain = covering(GRAIN, PLANES * inputs * panel);
    parallel(covering(outputs, panel), grain, tile_panels, &args);
    return DONE;
}
