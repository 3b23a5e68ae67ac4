/* Convolution with 3 taps at stride 1 on the last one or two axes, in Winograd's way: transform
 * some tiles, make one matrix product for each of their planes, and transform back. Each tap of
 * the other axes is a layer, whose channels add to the depth of those products.
 *
 * The transforms subtract, which would turn an infinity into NaN. So these jobs say when a result
 * is not finite, and the caller then does the convolution directly. */
#include "walk.h"

#define MOST_TILES 96 /* at a time, which is the depth of a gradient's products */
#define MOST_OUTPUTS 16 /* of a tile */

#define TILING(X) X(Count, high) X(Count, wide)
READER(Tiling, TILING)

/* The windows are those of the tiles. For each output of each, `pixels` has the number from 1 of
 * its pixel, or 0 if it lies past the edge. */
#define TILES(X) X(Windows, x) X(Tiling, tiling) X(Offsets, pixels)
GROUP(Tiles, TILES)

/* The filters are packed, or else are the planes that `tile_filters` makes of those. */
#define CONVOLVE_TILES(X) X(Tiles, tiles) X(In, filters) X(Flag, are_planes) X(Result, y)
FUNCTION(convolve_tiles, ConvolveTiles, CONVOLVE_TILES)

#define TILED_WEIGHT_GRADIENT(X) X(Tiles, tiles) X(In, gy) X(Out, gW)
FUNCTION(tiled_weight_gradient, TiledWeightGradient, TILED_WEIGHT_GRADIENT)

#define TILE_FILTERS(X) \
    X(In, panels) X(Tiling, tiling) X(Count, layers) X(Count, inputs) X(Out, planes)
FUNCTION(tile_filters, TileFilters, TILE_FILTERS)

/* The planes are read side by side, so they must not all fall into the same cache sets. */
static int64_t plane_size(int64_t rows, int64_t width) { return times(rows, width) + 16; }

/* The sizes that follow from a tiling. */
typedef struct {
    Table kernels;
    Tiling tiling;
    int64_t planes, taps, layers, channels, depth;
    int64_t packed, plane; /* floats in a panel of the filters, and in each of its planes */
} Sizes;

/* They have no planes if there is no such tiling. */
static Sizes sizes_of(Table kernels, Tiling tiling, int64_t layers, int64_t channels) {
    const int64_t high = tiling.high, wide = tiling.wide, depth = times(layers, channels);
    if (!depth || (high == 2 ? wide != 2 : wide != 4 || (high != 1 && high != 4)))
        return (Sizes){0};
    const int64_t taps = taps_of(high) * taps_of(wide), panel = kernels->panel_width;
    return (Sizes){kernels, tiling, points_of(high) * points_of(wide), taps, layers, channels,
                   depth, times(taps * depth, panel), plane_size(depth, panel)};
}

static void tile_panel(const Sizes *s, const float *packed, float *planes) {
    const int64_t layer = s->channels * s->kernels->panel_width;
    for (int64_t i = 0; i < s->layers; i++)
        s->kernels->tile_filters(s->tiling, s->channels, packed + i * s->taps * layer,
                                 planes + i * layer, s->plane);
}

typedef struct {
    Sizes s;
    const Windows *x;
    const int64_t *pixels;
    int64_t out_pixels, outputs, panels, run, slices;
    int64_t tiles; /* at a time */
    int64_t *taps;
    const ConvolveTiles *forward;
    const float *gy;
    float *sums, *gW;
    _Atomic int failed, doubtful;
} Job;

/* Returns 0 if the tiles do not fit images of `out_pixels`. */
static int start_job(Job *job, Table kernels, const Tiles *tiles, int64_t out_pixels,
                     int64_t outputs) {
    const Windows *x = &tiles->x;
    const Tiling tiling = tiles->tiling;
    const int64_t planes = sizes_of(kernels, tiling, 1, 1).planes;
    const Sizes s = sizes_of(kernels, tiling, quotient(x->taps.length, planes), x->channels);
    if (!s.planes || !windows_fit(x) || !out_pixels) return 0;
    if (s.layers > 1 && x->channels % (kernels->panel_width / 2)) return 0;
    for (int64_t k = 0; k < x->taps.length; k++)
        if (x->taps.data[k] > x->taps.data[k / planes * planes + planes - 1]) return 0;
    if (tiles->pixels.length != tiling.high * tiling.wide * x->corners.length) return 0;
    if (reach(tiles->pixels, out_pixels + 1) > out_pixels) return 0;
    *job = (Job){s, x, tiles->pixels.data, out_pixels, outputs,
                 covering(outputs, kernels->panel_width), .tiles = MOST_TILES};
    return 1;
}

static double work_of(const Job *job) {
    return (double)window_count(job->x) * job->s.planes * (job->s.depth + 8) * job->outputs;
}

static Outcome do_pieces(Job *job, Part part) {
    if (!(job->taps = elements_of(job->x, 1))) return NO_MEMORY;
    parallel(covering(window_count(job->x), job->run) * job->slices, 1, part, job);
    free(job->taps);
    return job->failed ? NO_MEMORY : job->doubtful ? NOT_FINITE : DONE;
}

/* A piece is a run of tiles and a slice of the outputs. This is its room for a few of the tiles. */
typedef struct {
    Walk walk;
    int64_t n, width;
    float *inputs, *outputs, *spare;
    int64_t input_plane, output_plane;
    int64_t pixels[MOST_OUTPUTS * MOST_TILES];
    void *memory;
} Piece;

/* There is room for `widest` outputs at a time, and for so many `spare` floats. */
static int start_piece(Piece *p, Job *job, int64_t piece, int64_t widest, int64_t spare) {
    const int64_t panel = job->s.kernels->panel_width, planes = job->s.planes;
    const int64_t slice = piece % job->slices, first = piece / job->slices * job->run;
    p->n = job->panels * slice / job->slices * panel;
    p->width = least(job->panels * (slice + 1) / job->slices * panel, job->outputs) - p->n;
    p->input_plane = plane_size(job->tiles, rounded_up(job->s.depth, panel));
    p->output_plane = plane_size(job->tiles, rounded_up(least(p->width, widest), panel));
    const int64_t floats = planes * (p->input_plane + p->output_plane) + spare;
    if (!(p->memory = allocate(floats, &job->failed))) return 0;
    p->inputs = aligned(p->memory);
    p->outputs = p->inputs + planes * p->input_plane;
    p->spare = p->outputs + planes * p->output_plane;
    start_walk(&p->walk, job->s.kernels, job->x, job->taps, first, job->run, &job->failed);
    p->walk.most = job->tiles;
    return 1;
}

/* Transforms the next tiles, and finds their outputs. If there are none, it ends the piece. */
static int next_tiles(Piece *p, const Job *job) {
    if (!advance(&p->walk)) {
        release(p->memory);
        return 0;
    }
    const Sizes *s = &job->s;
    Block layer = p->walk.block;
    layer.tap_count = s->planes;
    for (int64_t i = 0; i < s->layers; i++, layer.taps += s->planes)
        s->kernels->tile_inputs(s->tiling, &layer, i * s->channels, p->inputs, p->input_plane);
    const int64_t area = s->tiling.high * s->tiling.wide, places = area * job->x->corners.length;
    int64_t start = area * p->walk.first / places * job->out_pixels;
    int64_t place = area * p->walk.first % places;
    for (int64_t i = 0; i < area * layer.count; i++) {
        p->pixels[i] = job->pixels[place] ? (start + job->pixels[place] - 1) * job->outputs : -1;
        if (++place == places) place = 0, start += job->out_pixels;
    }
    return 1;
}

static void convolve_piece(void *context, int64_t piece, int64_t one) {
    Job *job = context;
    const Sizes *s = &job->s;
    const ConvolveTiles *args = job->forward;
    const int64_t panel = s->kernels->panel_width, planes_size = s->planes * s->plane;
    const int64_t widest = args->are_planes ? 2 * panel : panel;
    Piece p;
    if (!start_piece(&p, job, piece, widest, args->are_planes ? 0 : planes_size)) return;
    while (next_tiles(&p, job)) {
        const int64_t count = p.walk.block.count;
        for (int64_t first = p.n; first < p.n + p.width; first += widest) {
            const int64_t width = least(widest, p.n + p.width - first);
            const float *planes = p.spare;
            if (args->are_planes)
                planes = args->filters.data + first / panel * planes_size;
            else
                tile_panel(s, args->filters.data + first / panel * s->packed, p.spare);
            for (int64_t k = 0; k < s->planes; k++)
                for (int64_t n = 0; n < width; n += panel)
                    s->kernels->multiply_plane(count, s->depth, width - n,
                                               p.inputs + k * p.input_plane,
                                               planes + n / panel * planes_size + k * s->plane,
                                               p.outputs + k * p.output_plane + n * count);
            Product result = product_into(&args->y, first, p.pixels);
            result.rows = count, result.width = width;
            if (!s->kernels->untile_outputs(s->tiling, &result, p.outputs, p.output_plane))
                job->doubtful = 1;
        }
    }
}

static Outcome run_convolve_tiles(ConvolveTiles args) {
    const Windows *x = &args.tiles.x;
    Job job;
    if (!start_job(&job, args.kernels, &args.tiles, pixels_of(args.y, x->batch), args.y.outputs))
        return BAD_SIZES;
    const int64_t size = args.are_planes ? times(job.s.planes, job.s.plane) : job.s.packed;
    if (args.filters.length != times(job.panels, size)) return BAD_SIZES;

    /* Packed filters are transformed again for each block of tiles, a panel at a time. */
    const int64_t tiles = window_count(x), pieces = pieces_for(work_of(&job));
    const int64_t most = args.are_planes ? MOST_TILES / 2 : MOST_TILES;
    job.forward = &args;
    job.tiles = least(most, rounded_up(covering(tiles, covering(tiles, most)), 12));
    job.run = rounded_up(covering(tiles, pieces), job.tiles);
    const int64_t runs = covering(tiles, job.run);
    job.slices = greatest(1, least(covering(pieces, 2) / runs, job.panels / 2));
    return do_pieces(&job, convolve_piece); /* in which each slice transforms x again */
}

static int64_t row_of_sums(const Job *job) { return plane_size(job->s.planes, job->outputs); }

/* Each run has sums of its own, as (input, layer, plane, output). */
static void sum_piece(void *context, int64_t piece, int64_t one) {
    Job *job = context;
    const Sizes *s = &job->s;
    const int64_t depth = s->depth, row = row_of_sums(job), panel = s->kernels->panel_width;
    int64_t *by_channel = malloc(2 * depth * sizeof(int64_t)), by_tile[MOST_TILES];
    Piece p;
    if (!by_channel || !start_piece(&p, job, piece, job->outputs, 0)) {
        job->failed = 1;
        free(by_channel);
        return;
    }
    float *sums = job->sums + piece / job->slices * depth * row + p.n;
    int64_t *out_rows = by_channel + depth;
    for (int64_t c = 0; c < depth; c++)
        out_rows[c] = (c % s->channels * s->layers + c / s->channels) * row;
    for (int64_t m = 0; m < MOST_TILES; m++) by_tile[m] = m * panel;
    while (next_tiles(&p, job)) {
        const int64_t count = p.walk.block.count;
        for (int64_t c = 0; c < depth; c++)
            by_channel[c] = (c & -panel) * count + (c & (panel - 1));
        s->kernels->tile_outputs(s->tiling, count, p.width, job->gy + p.n, p.pixels, p.outputs,
                                 p.output_plane);
        for (int64_t k = 0; k < s->planes; k++)
            s->kernels->multiply(&(Product){
                .rows = depth, .depth = count, .width = p.width,
                .a = p.inputs + k * p.input_plane, .a_rows = by_channel, .a_columns = by_tile,
                .b = p.outputs + k * p.output_plane, .out = sums + k * job->outputs,
                .out_rows = out_rows, .accumulate = p.walk.first % job->run > 0,
            });
    }
    free(by_channel);
}

static void finish_inputs(void *context, int64_t first, int64_t count) {
    Job *job = context;
    const Sizes *s = &job->s;
    const int64_t outputs = job->outputs, row = row_of_sums(job), sums_size = s->planes * outputs;
    const int64_t runs = covering(window_count(job->x), job->run);
    void *memory = allocate(count * s->taps * outputs, &job->failed);
    if (!memory) return;
    float *taps = aligned(memory);
    for (int64_t c = 0; c < count; c++) {
        float *sums = job->sums + (first + c) * row;
        add_runs(sums, sums_size, runs, s->depth * row);
        memset(sums + sums_size, 0, (row - sums_size) * sizeof(float));
        if (!s->kernels->untile_filters(s->tiling, outputs, sums, outputs,
                                        taps + c * s->taps * outputs))
            job->doubtful = 1;
    }
    s->kernels->transpose(count * s->taps, outputs, taps, outputs, job->gW + first * s->taps,
                          s->depth * s->taps);
    release(memory);
}

static Outcome run_tiled_weight_gradient(TiledWeightGradient args) {
    const Windows *x = &args.tiles.x;
    const Sizes one = sizes_of(args.kernels, args.tiles.tiling, 1, x->channels);
    const int64_t layers = quotient(x->taps.length, one.planes);
    const int64_t outputs = quotient(args.gW.length, times(layers, one.taps * x->channels));
    const int64_t out_pixels = quotient(args.gy.length, times(x->batch, outputs));
    Job job;
    if (!start_job(&job, args.kernels, &args.tiles, out_pixels, outputs)) return BAD_SIZES;

    const int64_t tiles = window_count(x), size = job.s.depth * row_of_sums(&job);
    job.run = run_for_sums(tiles, size, work_of(&job));
    const int64_t runs = covering(tiles, job.run);
    job.slices = least(slices_for_sums(runs, work_of(&job)), covering(job.panels, 2));
    void *memory = allocate(runs * size, &job.failed);
    if (!memory) return NO_MEMORY;
    job.gy = args.gy.data;
    job.sums = aligned(memory);
    job.gW = args.gW.data;
    if (do_pieces(&job, sum_piece) == DONE)
        parallel(job.s.depth, 16, finish_inputs, &job);
    else
        job.failed = 1;
    release(memory);
    return job.failed ? NO_MEMORY : job.doubtful ? NOT_FINITE : DONE;
}

static void tile_panels(void *job, int64_t first, int64_t count) {
    const TileFilters *args = job;
    const Sizes s = sizes_of(args->kernels, args->tiling, args->layers, args->inputs);
    const int64_t size = s.planes * s.plane;
    for (int64_t i = first; i < first + count; i++)
        tile_panel(&s, args->panels.data + i * s.packed, args->planes.data + i * size);
}

static Outcome run_tile_filters(TileFilters args) {
    const Sizes s = sizes_of(args.kernels, args.tiling, args.layers, args.inputs);
    const int64_t panels = quotient(args.panels.length, s.packed), size = times(s.planes, s.plane);
    if (!panels || args.planes.length != times(panels, size)) return BAD_SIZES;
    parallel(panels, covering(GRAIN, size), tile_panels, &args);
    return DONE;
}
