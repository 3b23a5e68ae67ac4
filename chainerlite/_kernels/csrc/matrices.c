/* Products, transposes and packing of whole matrices. */
#include "jobs.h"

typedef struct {
    Table kernels;
    const Strided *a, *b;
    const float *bias;
    int accumulate;
    float *out;
    int64_t rows, depth, width;
    int64_t piece_rows, piece_width, down, across; /* how each product is cut up */
    _Atomic int failed;
} Multiplication;

static const float *matrix_of(const Strided *stack, int64_t index) {
    const float *data = stack->data;
    for (int axis = stack->axes - 3; axis >= 0; index /= stack->shape[axis--])
        data += index % stack->shape[axis] * stack->steps[axis];
    return data;
}

static void count_by(int64_t step, int64_t count, int64_t *table) {
    for (int64_t i = 0; i < count; i++) table[i] = i * step;
}

/* Computes one piece of one product. `scratch` has room for a block of b and one of a. */
static void multiply_piece(const Multiplication *job, int64_t piece, float *scratch) {
    const int64_t panel = job->kernels->panel_width, index = piece / (job->down * job->across);
    const int64_t top = piece / job->across % job->down * job->piece_rows;
    const int64_t n = piece % job->across * job->piece_width;
    const int64_t bottom = least(top + job->piece_rows, job->rows);
    const int64_t width = least(job->piece_width, job->width - n);
    const int64_t *a_steps = job->a->steps + job->a->axes - 2;
    const int64_t *b_steps = job->b->steps + job->b->axes - 2;
    const float *a = matrix_of(job->a, index), *b = matrix_of(job->b, index) + n * b_steps[1];
    /* Down the columns of a transposed a, each element would be in a cache line of its own. */
    const int packs_a = a_steps[0] == 1 && llabs(a_steps[1]) > 2 * panel;
    const int64_t blocks = covering(job->depth, MAX_DEPTH), most = covering(job->depth, blocks);
    const int64_t step = packs_a ? BLOCK_ROWS / 2 : BLOCK_ROWS;
    int64_t a_sources[MAX_DEPTH], b_sources[MAX_DEPTH], packed_columns[MAX_DEPTH];
    int64_t a_rows[BLOCK_ROWS], out_rows[BLOCK_ROWS];
    count_by(a_steps[1], most, a_sources);
    count_by(b_steps[0], most, b_sources);
    count_by(panel, packs_a ? most : 0, packed_columns);
    count_by(job->width, least(step, bottom - top), out_rows);
    for (int64_t r = 0; r < least(step, bottom - top); r++)
        a_rows[r] = packs_a ? (r & -panel) * most + (r & (panel - 1)) : r * a_steps[0];

    for (int64_t k = 0; k < job->depth; k += most) {
        const int64_t depth = least(most, job->depth - k);
        float *packed_a = scratch + rounded_up(width, panel) * most;
        job->kernels->pack(&(Matrix){depth, width, b_steps[1], b + k * b_steps[0], b_sources},
                           scratch);
        for (int64_t r = 0; packs_a && depth < most && r < least(step, bottom - top); r++)
            a_rows[r] = (r & -panel) * depth + (r & (panel - 1));
        for (int64_t m = top; m < bottom; m += step) {
            const int64_t rows = least(step, bottom - m);
            const float *corner = a + m * a_steps[0] + k * a_steps[1];
            if (packs_a) job->kernels->pack(&(Matrix){depth, rows, 1, corner, a_sources}, packed_a);
            job->kernels->multiply(&(Product){
                .rows = rows, .depth = depth, .width = width,
                .a = packs_a ? packed_a : corner, .a_rows = a_rows,
                .a_columns = packs_a ? packed_columns : a_sources, .b = scratch,
                .out = job->out + (index * job->rows + m) * job->width + n, .out_rows = out_rows,
                .accumulate = job->accumulate || k > 0,
                .bias = job->bias && !k ? job->bias + n : NULL,
            });
        }
    }
}

static void multiply_pieces(void *context, int64_t first, int64_t count) {
    Multiplication *job = context;
    void *memory = allocate((job->piece_width + BLOCK_ROWS / 2) * least(job->depth, MAX_DEPTH));
    if (!memory) job->failed = 1;
    for (int64_t i = 0; memory && i < count; i++) multiply_piece(job, first + i, aligned(memory));
    release(memory);
}

Outcome multiply_stacks(Table kernels, const Strided *a, const Strided *b, const float *bias,
                        int accumulate, float *out) {
    const int64_t rows = a->shape[a->axes - 2], depth = a->shape[a->axes - 1];
    const int64_t width = b->shape[b->axes - 1], panel = kernels->panel_width;
    int64_t count = 1;
    for (int axis = 0; axis < a->axes - 2; axis++) count *= a->shape[axis];
    Multiplication job = {kernels, a, b, bias, accumulate, out, rows, depth, width};

    /* Pieces side by side each read all of a, and those above one another each pack all of b.
     * So they are kept about square. With few rows, b is used little and has to stay in the
     * cache from its packing on, which limits its width. */
    const int64_t pieces = pieces_for((double)count * rows * depth * width);
    const int64_t wanted = covering(pieces, count);
    const int64_t blocks = rows > BLOCK_ROWS ? 6 : 1;
    const int64_t widest = blocks * BLOCK_COLUMNS * (MAX_DEPTH / least(depth, MAX_DEPTH));
    int64_t across = covering(width, widest), down = 1;
    while (across * down < wanted) {
        if (rows / down > 2 * width / across) down++;
        else across++;
    }
    job.piece_rows = rounded_up(covering(rows, down), ROW_MULTIPLE);
    job.piece_width = rounded_up(covering(width, across), panel);
    job.down = covering(rows, job.piece_rows);
    job.across = covering(width, job.piece_width);
    const int64_t total = count * job.down * job.across;
    parallel(total, greatest(1, total / pieces), multiply_pieces, &job);
    return job.failed ? NO_MEMORY : DONE;
}

typedef struct {
    Table kernels;
    int64_t rows, columns, bands;
    const float *from;
    float *to;
} Transposition;

#define BAND 64 /* rows */

static void transpose_bands(void *context, int64_t first, int64_t count) {
    const Transposition *job = context;
    const int64_t rows = job->rows, columns = job->columns;
    for (int64_t band = first; band < first + count; band++) {
        const int64_t start = band / job->bands * rows * columns, top = band % job->bands * BAND;
        for (int64_t c = 0; c < columns; c += 4 * BAND) /* to stay within few pages */
            job->kernels->transpose(least(BAND, rows - top), least(4 * BAND, columns - c),
                                    job->from + start + top * columns + c, columns,
                                    job->to + start + c * rows + top, rows);
    }
}

void transpose_stack(Table kernels, int64_t count, int64_t rows, int64_t columns,
                     const float *from, float *to) {
    Transposition job = {kernels, rows, columns, covering(rows, BAND), from, to};
    const int64_t grain = covering(GRAIN, least(rows, BAND) * columns);
    parallel(count * job.bands, grain, transpose_bands, &job);
}

typedef struct {
    Table kernels;
    const Matrix *first;
    int64_t group_step, panels_per_group;
    float *panels;
} Packing;

static void pack_panels(void *context, int64_t first, int64_t count) {
    const Packing *job = context;
    const int64_t panel = job->kernels->panel_width;
    for (int64_t i = first; i < first + count; i++) {
        const int64_t n = i % job->panels_per_group * panel;
        Matrix part = *job->first;
        part.data += i / job->panels_per_group * job->group_step + n * part.step;
        part.width = least(panel, part.width - n);
        job->kernels->pack(&part, job->panels + i * panel * part.depth);
    }
}

void pack_groups(Table kernels, const Matrix *first, int64_t groups, int64_t group_step,
                 float *panels) {
    const int64_t each = covering(first->width, kernels->panel_width);
    Packing job = {kernels, first, group_step, each, panels};
    const int64_t grain = covering(GRAIN, kernels->panel_width * first->depth);
    parallel(groups * each, grain, pack_panels, &job);
}
