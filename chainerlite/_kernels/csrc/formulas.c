/* Evaluates a formula element by element, on arrays of any strides that broadcast.
 *
 * It works on a block at a time, so every value between the inputs and the result stays in the
 * L1 cache. A register is the array itself where that holds the block in order, or else a copy. */
#include "jobs.h"

#define ROOM 6144 /* floats for all the registers */
#define LARGEST_BLOCK 2048
#define FEWEST_ROWS 16 /* in a block that is transposed, to use whole cache lines */

/* The first registers are the operands, of which the very first is the result. */
#define EVALUATE(X) X(Offsets, code) X(Operands, operands)
FUNCTION(evaluate, Evaluate, EVALUATE)

typedef struct {
    int64_t size, steps[MAX_OPERANDS];
} Axis;

/* The axes are from the innermost on. A block has rows on the second and columns on the first. */
typedef struct {
    Evaluate *args;
    int is_copy; /* which needs no registers */
    int64_t registers, block, axis_count, rows, columns, down, across;
    Axis axes[MAX_AXES + 2];
} Job;

/* Returns the number of registers, or 0 if an instruction is not valid. */
static int64_t registers_of(const Evaluate *args) {
    const int64_t count = quotient(args->code.length, 5);
    const Instruction *code = (const Instruction *)args->code.data;
    uint64_t written = (UINT64_C(1) << args->operands.count) - 2;
    if (!count || reach(args->code, MAX_REGISTERS) == MAX_REGISTERS) return 0;
    for (const Instruction *it = code; it < code + count; it++) {
        const uint64_t one = 1, read = one << it->a | one << it->b | one << it->c;
        const int is_input = it->result && it->result < args->operands.count;
        if (it->operation >= OPERATION_COUNT || is_input) return 0;
        if (read & ~written || read >> it->result & 1) return 0;
        written |= one << it->result;
    }
    return written & 1 ? 64 - __builtin_clzll(written) : 0;
}

/* Returns 0 if the operands do not broadcast to the result. */
static int find_axes(Job *job) {
    const Operands *operands = &job->args->operands;
    const Strided *first = operands->each;
    for (int i = 0; i < operands->count; i++)
        if (first[i].axes > first->axes) return 0;
    for (int back = 1; back <= first->axes; back++) {
        Axis axis;
        axis.size = first->shape[first->axes - back];
        for (int i = 0; i < operands->count; i++) {
            const Strided *it = first + i;
            const int64_t size = back > it->axes ? 1 : it->shape[it->axes - back];
            if (size != 1 && size != axis.size) return 0;
            axis.steps[i] = size == 1 ? 0 : it->steps[it->axes - back];
        }
        if (axis.size == 1) continue;
        int64_t at = job->axis_count++; /* in the order of the result's steps */
        for (; at && job->axes[at - 1].steps[0] > axis.steps[0]; at--)
            job->axes[at] = job->axes[at - 1];
        job->axes[at] = axis;
    }
    return 1;
}

/* Makes one axis of any two that follow on from one another in every operand. */
static void merge_axes(Job *job) {
    int64_t kept = 0;
    for (int64_t next = 0; next < job->axis_count; next++) {
        Axis *last = job->axes + greatest(kept - 1, 0), *axis = job->axes + next;
        int follows = kept > 0;
        for (int i = 0; follows && i < job->args->operands.count; i++)
            follows = axis->steps[i] == last->steps[i] * last->size;
        if (follows)
            last->size *= axis->size;
        else if (kept++ != next)
            job->axes[kept - 1] = *axis;
    }
    while (kept < 2) job->axes[kept++] = (Axis){.size = 1};
    job->axis_count = kept;
}

/* Gives the rows to an axis along which an operand runs that is in another order, if any is. */
static int choose_rows(Job *job) {
    for (int i = 0; i < job->args->operands.count; i++) {
        for (int64_t other = 1; job->axes[0].steps[i] > 1 && other < job->axis_count; other++) {
            if (job->axes[other].steps[i] != 1) continue;
            const Axis axis = job->axes[other];
            job->axes[other] = job->axes[1], job->axes[1] = axis;
            return 1;
        }
    }
    return 0;
}

/* Copies a matrix. The steps are from row to row, and along one. */
static void copy(Table kernels, int64_t rows, int64_t columns, const float *from,
                 const int64_t from_steps[2], float *to, const int64_t to_steps[2]) {
    if (from_steps[0] == 1 && from_steps[1] > 1 && to_steps[1] == 1)
        kernels->transpose(columns, rows, from, from_steps[1], to, to_steps[0]);
    else if (to_steps[0] == 1 && to_steps[1] > 1 && from_steps[1] == 1)
        kernels->transpose(rows, columns, from, from_steps[0], to, to_steps[1]);
    else
        kernels->copy_rows(rows, columns, from, from_steps, to, to_steps);
}

static void copy_bools(int64_t rows, int64_t columns, const uint8_t *restrict from,
                       const int64_t steps[2], float *restrict to) {
    for (int64_t r = 0; r < rows; r++, from += steps[0], to += columns) {
        for (int64_t c = 0; steps[1] == 1 && c < columns; c++) to[c] = from[c];
        for (int64_t c = 0; steps[1] != 1 && c < columns; c++) to[c] = from[c * steps[1]];
    }
}

/* What a register holds a copy of, so that a value for each channel is copied only once. */
typedef struct {
    int64_t offset, rows, columns;
} Copied;

static void evaluate_block(const Job *job, int64_t block, float *room, Copied *copied,
                           float **registers) {
    const Evaluate *args = job->args;
    const Table kernels = args->kernels;
    const Axis *axes = job->axes;
    const int count = args->operands.count;
    int64_t places[MAX_AXES + 2];
    if (job->down == 1 && job->axis_count == 2) { /* which is common, and needs no division */
        places[0] = block * job->columns, places[1] = 0;
    } else {
        places[0] = block % job->across * job->columns, block /= job->across;
        places[1] = block % job->down * job->rows, block /= job->down;
        for (int k = 2; k < job->axis_count; k++)
            places[k] = block % axes[k].size, block /= axes[k].size;
    }
    const int64_t columns = least(job->columns, axes[0].size - places[0]);
    const int64_t rows = least(job->rows, axes[1].size - places[1]), own[2] = {columns, 1};
    const int64_t result_steps[2] = {axes[1].steps[0], axes[0].steps[0]};
    float *result = NULL;
    for (int i = 0; i < count; i++) {
        const Strided *it = args->operands.each + i;
        const int64_t steps[2] = {axes[1].steps[i], axes[0].steps[i]};
        int64_t offset = 0;
        for (int k = 0; k < job->axis_count; k++) offset += places[k] * axes[k].steps[i];
        if (!i) result = it->data + offset;
        if (job->is_copy) {
            if (i) copy(kernels, rows, columns, it->data + offset, steps, result, result_steps);
            continue;
        }
        const int is_in_order = !it->is_bool && steps[1] == 1 && (rows == 1 || steps[0] == columns);
        registers[i] = is_in_order ? it->data + offset : room + i * job->block;
        const Copied wanted = {offset, rows, columns};
        if (is_in_order || !i || !memcmp(copied + i, &wanted, sizeof wanted)) continue;
        copied[i] = wanted;
        if (it->is_bool)
            copy_bools(rows, columns, (uint8_t *)it->data + offset, steps, registers[i]);
        else
            copy(kernels, rows, columns, it->data + offset, steps, registers[i], own);
    }
    if (job->is_copy) return;
    kernels->interpret(args->code.length / 5, (const Instruction *)args->code.data, registers,
                       rows * columns);
    if (registers[0] == room) copy(kernels, rows, columns, room, own, result, result_steps);
}

static void evaluate_blocks(void *context, int64_t first, int64_t count) {
    const Job *job = context;
    _Alignas(64) float room[ROOM];
    float *registers[MAX_REGISTERS];
    Copied copied[MAX_OPERANDS];
    for (int i = 0; i < job->registers; i++) registers[i] = room + i * job->block;
    for (int i = 0; i < job->args->operands.count; i++) copied[i].rows = 0;
    for (int64_t i = first; i < first + count; i++) evaluate_block(job, i, room, copied, registers);
}

static Outcome run_evaluate(Evaluate args) {
    const Strided *y = args.operands.each;
    if (args.operands.count < 2 || !y->is_writable || y->is_bool) return BAD_SIZES;
    Job job;
    job.args = &args, job.axis_count = 0;
    if (!(job.registers = registers_of(&args)) || !find_axes(&job)) return BAD_SIZES;
    merge_axes(&job);
    const int is_transposed = choose_rows(&job);
    const int64_t width = job.axes[0].size, height = job.axes[1].size;
    const Instruction *first = (const Instruction *)args.code.data;
    job.is_copy = args.code.length == 5 && first->operation == POSITIVE &&
                  args.operands.count == 2 && !args.operands.each[1].is_bool;
    job.block = least(LARGEST_BLOCK, ROOM / job.registers / 16 * 16);
    const int64_t block = job.is_copy && !is_transposed ? GRAIN : job.block;
    job.columns = least(width, is_transposed ? block / least(height, FEWEST_ROWS) : block);
    job.rows = least(height, block / job.columns);
    job.across = covering(width, job.columns), job.down = covering(height, job.rows);
    int64_t blocks = job.across * job.down;
    for (int k = 2; k < job.axis_count; k++) blocks *= job.axes[k].size;
    const int64_t pieces = pieces_for(12.0 * y->length * (1 + args.code.length / 10));
    parallel(blocks, covering(blocks, pieces), evaluate_blocks, &job);
    return DONE;
}
