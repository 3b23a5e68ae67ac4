/* Products, transposes and packing of whole matrices. */
#include "jobs.h"

/* Multiplies two stacks of one shape. */
#define MATMUL(X) X(Strided, a) X(Strided, b) X(MaybeIn, bias) X(Out, out) X(Flag, accumulate)
FUNCTION(matmul, Matmul, MATMUL)

typedef struct {
    Matmul *args;
    int64_t rows, depth, width;
    int64_t piece_rows, piece_width, down, across; /* how each product is cut up */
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
    const Matmul *args = job->args;
    const Table kernels = args->kernels;
    const int64_t panel = kernels->panel_width, index = piece / (job->down * job->across);
    const int64_t top = piece / job->across % job->down * job->piece_rows;
    const int64_t n = piece % job->across * job->piece_width;
    const int64_t bottom = least(top + job->piece_rows, job->rows);
    const int64_t width = least(job->piece_width, job->width - n);
    const int64_t *a_steps = args->a.steps + args->a.axes - 2;
    const int64_t *b_steps = args->b.steps + args->b.axes - 2;
    const float *a = matrix_of(&args->a, index), *b = matrix_of(&args->b, index) + n * b_steps[1];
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
        kernels->pack(&(Matrix){depth, width, b_steps[1], b + k * b_steps[0], b_sources}, scratch);
        for (int64_t r = 0; packs_a && depth < most && r < least(step, bottom - top); r++)
            a_rows[r] = (r & -panel) * depth + (r & (panel - 1));
        for (int64_t m = top; m < bottom; m += step) {
            const int64_t rows = least(step, bottom - m);
            const float *corner = a + m * a_steps[0] + k * a_steps[1];
            if (packs_a) kernels->pack(&(Matrix){depth, rows, 1, corner, a_sources}, packed_a);
            kernels->multiply(&(Product){
                .rows = rows, .depth = depth, .width = width,
                .a = packs_a ? packed_a : corner, .a_rows = a_rows,
                .a_columns = packs_a ? packed_columns : a_sources, .b = scratch,
                .out = args->out.data + (index * job->rows + m) * job->width + n,
                .out_rows = out_rows, .accumulate = args->accumulate || k > 0,
                .bias = k ? NULL : element_or_none(args->bias, n),
            });
        }
    }
}

static void multiply_pieces(void *context, int64_t first, int64_t count) {
    Multiplication *job = context;
    const int64_t floats = (job->piece_width + BLOCK_ROWS / 2) * least(job->depth, MAX_DEPTH);
    void *memory = allocate(floats, &job->args->failed);
    for (int64_t i = 0; memory && i < count; i++) multiply_piece(job, first + i, aligned(memory));
    release(memory);
}

static Strided transposed(Strided matrix) {
    const Strided given = matrix;
    for (int i = 0; i < 2; i++)
        matrix.shape[i] = given.shape[1 - i], matrix.steps[i] = given.steps[1 - i];
    return matrix;
}

/* Computes the transpose of a product, and turns it round. That packs a in the place of b. */
static Outcome multiply_swapped(Matmul *args, int64_t rows, int64_t width) {
    void *memory = allocate(rows * width, &args->failed);
    if (!memory) return NO_MEMORY;
    const Out turned = {aligned(memory), rows * width};
    const Table kernels = args->kernels;
    const Outcome outcome = run_matmul(
        (Matmul){transposed(args->b), transposed(args->a), .out = turned, .kernels = kernels});
    if (!outcome)
        transpose_stack(kernels, (In){turned.data, turned.length}, args->out, width, rows);
    for (int64_t m = 0; !outcome && args->bias.data && m < rows; m++)
        for (int64_t n = 0; n < width; n++) args->out.data[m * width + n] += args->bias.data[n];
    release(memory);
    return outcome;
}

static Outcome run_matmul(Matmul args) {
    const Strided *a = &args.a, *b = &args.b;
    if (a->axes < 2) return BAD_SIZES;
    const int last = a->axes - 1;
    const int64_t rows = a->shape[last - 1], depth = a->shape[last], width = b->shape[last];
    if (b->axes != a->axes || memcmp(a->shape, b->shape, (last - 1) * sizeof(int64_t)))
        return BAD_SIZES;
    if (b->shape[last - 1] != depth || !is_absent_or(args.bias, width)) return BAD_SIZES;
    if (args.out.length != times(a->length / depth, width)) return BAD_SIZES;

    const int64_t count = a->length / (rows * depth), panel = args.kernels->panel_width;
    const int64_t spare_lanes = -rows & (panel / 2 - 1);
    if (last == 1 && !args.accumulate && b->steps[0] == 1 && rows >= panel && 2 * rows < width &&
        2 * rows < depth && 16 * spare_lanes <= rows)
        return multiply_swapped(&args, rows, width);
    Multiplication job = {&args, rows, depth, width};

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
    return args.failed ? NO_MEMORY : DONE;
}

#define TRANSPOSE(X) X(In, stack) X(Out, out) X(Count, rows) X(Count, columns)
FUNCTION(transpose, Transpose, TRANSPOSE)

#define BAND 64 /* rows */

static void transpose_bands(void *job, int64_t first, int64_t count) {
    const Transpose *args = job;
    const int64_t rows = args->rows, columns = args->columns, bands = covering(rows, BAND);
    for (int64_t band = first; band < first + count; band++) {
        const int64_t start = band / bands * rows * columns, top = band % bands * BAND;
        for (int64_t c = 0; c < columns; c += 4 * BAND) /* to stay within few pages */
            args->kernels->transpose(least(BAND, rows - top), least(4 * BAND, columns - c),
                                     args->stack.data + start + top * columns + c, columns,
                                     args->out.data + start + c * rows + top, rows);
    }
}

static Outcome run_transpose(Transpose args) {
    const int64_t count = quotient(args.stack.length, times(args.rows, args.columns));
    if (!count || args.out.length != args.stack.length) return BAD_SIZES;
    const int64_t grain = covering(GRAIN, least(args.rows, BAND) * args.columns);
    parallel(count * covering(args.rows, BAND), grain, transpose_bands, &args);
    return DONE;
}

Outcome transpose_stack(Table kernels, In stack, Out out, int64_t rows, int64_t columns) {
    return run_transpose((Transpose){stack, out, rows, columns, .kernels = kernels});
}

/* Packs a `Matrix` for each group, which starts `group_step` after the one before. */
#define PACK(X)                                                                      \
    X(In, from) X(Offsets, sources) X(Offsets, slots) X(Count, width) X(Count, step) \
    X(Count, groups) X(Count, group_step) X(Out, panels)
FUNCTION(pack, Pack, PACK)

static void pack_panels(void *job, int64_t first, int64_t count) {
    const Pack *args = job;
    const int64_t panel = args->kernels->panel_width, per_group = covering(args->width, panel);
    for (int64_t i = first; i < first + count; i++) {
        const int64_t n = i % per_group * panel;
        const Matrix part = {
            .depth = args->sources.length, .width = least(panel, args->width - n),
            .data = args->from.data + i / per_group * args->group_step + n * args->step,
            .step = args->step, .sources = args->sources.data, .slots = args->slots.data,
        };
        args->kernels->pack(&part, args->panels.data + i * panel * part.depth);
    }
}

static Outcome run_pack(Pack args) {
    const int64_t depth = args.sources.length, width = args.width, groups = args.groups;
    if (!width || !groups || args.slots.length != depth) return BAD_SIZES;
    if (args.panels.length != packed_size(args.kernels, groups, depth, width)) return BAD_SIZES;
    if (!depth) return DONE;
    const int64_t farthest = times(width - 1, args.step) + times(groups - 1, args.group_step);
    if (reach(args.sources, args.from.length) + farthest >= args.from.length) return BAD_SIZES;
    if (reach(args.slots, depth) == depth) return BAD_SIZES;
    const int64_t panel = args.kernels->panel_width;
    parallel(groups * covering(width, panel), covering(GRAIN, panel * depth), pack_panels, &args);
    return DONE;
}
