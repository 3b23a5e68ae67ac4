/* Copies that put a matrix in the order in which it will be read. */

typedef float Four __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLED __builtin_shufflevector
#else
typedef int32_t FourInts __attribute__((vector_size(16)));
#define SHUFFLED(a, b, ...) __builtin_shuffle(a, b, (FourInts){__VA_ARGS__})
#endif

/* Writes the columns of a 4 by 4 block at an offset from each of four places. */
INLINE void transpose_four(const float *from, int64_t step, float *const to[4], int64_t offset) {
    Four r[4];
    UNROLLED for (int i = 0; i < 4; i++) memcpy(r + i, from + i * step, sizeof(Four));
    const Four a = SHUFFLED(r[0], r[1], 0, 4, 1, 5), b = SHUFFLED(r[2], r[3], 0, 4, 1, 5);
    const Four c = SHUFFLED(r[0], r[1], 2, 6, 3, 7), d = SHUFFLED(r[2], r[3], 2, 6, 3, 7);
    const Four columns[4] = {SHUFFLED(a, b, 0, 1, 4, 5), SHUFFLED(a, b, 2, 3, 6, 7),
                             SHUFFLED(c, d, 0, 1, 4, 5), SHUFFLED(c, d, 2, 3, 6, 7)};
    UNROLLED for (int i = 0; i < 4; i++) {
        const Four column = columns[i];
        memcpy(to[i] + offset, &column, sizeof column);
    }
}

KERNEL void transpose(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                      float *to, int64_t to_step) {
    for (int64_t top = 0; top < rows; top += 16) { /* enough rows to fill a cache line of `to` */
        const int64_t bottom = least(top + 16, rows), whole = bottom / 4 * 4;
        int64_t c = 0;
        for (; top < whole && c + 4 <= columns; c += 4) {
            float *const at = to + c * to_step;
            float *const places[4] = {at, at + to_step, at + 2 * to_step, at + 3 * to_step};
            for (int64_t r = top; r < whole; r += 4)
                transpose_four(from + r * from_step + c, from_step, places, r);
        }
        for (int64_t r = top; r < bottom; r++)
            for (int64_t i = r < whole ? c : 0; i < columns; i++)
                to[i * to_step + r] = from[r * from_step + i];
    }
}

KERNEL void copy_rows(int64_t rows, int64_t columns, const float *from, const int64_t *from_steps,
                      float *to, const int64_t *to_steps) {
    const int64_t from_step = from_steps[1], to_step = to_steps[1];
    for (int64_t r = 0; r < rows; r++) {
        const float *source = from + r * from_steps[0];
        float *target = to + r * to_steps[0];
        int64_t c = 0;
        if (to_step == 1 && from_step == 1 && columns >= 1024) {
            memmove(target, source, columns * sizeof(float));
        } else if (to_step == 1 && from_step == 1) {
            for (; c + LANES <= columns; c += LANES)
                store(target + c, load(source + c, LANES), LANES);
            copy_lanes(target + c, source + c, columns - c);
        } else if (to_step == 1 && from_step == 0) {
            const Floats same = *source - (Floats){0}; /* which keeps the sign of a zero */
            for (; c + LANES <= columns; c += LANES) store(target + c, same, LANES);
            store(target + c, same, columns - c);
        } else {
            for (; c < columns; c++) target[c * to_step] = source[c * from_step];
        }
    }
}

INLINE float *row_in(float *panel, const Matrix *b, int64_t k) {
    return panel + (b->slots ? b->slots[k] : k) * PANEL_WIDTH;
}

/* Packs one panel from a matrix whose rows are not contiguous. Often its columns are. */
INLINE void gather_panel(const Matrix *b, const float *data, int64_t width, float *panel) {
    const int64_t *sources = b->sources, step = b->step;
    for (int64_t k = 0; k < b->depth; k += 4) {
        /* Four turns use up a cache line of each column, and fetch those of the next panel. */
        UNROLLED for (int i = 0; i < PANEL_WIDTH / 4; i++)
            __builtin_prefetch(data + sources[k] + (PANEL_WIDTH + (k & 12) / 4 + 4 * i) * step);
        int64_t done = 0;
        if (k + 4 <= b->depth && sources[k + 1] == sources[k] + 1 &&
            sources[k + 2] == sources[k] + 2 && sources[k + 3] == sources[k] + 3) {
            float *const rows[4] = {row_in(panel, b, k), row_in(panel, b, k + 1),
                                    row_in(panel, b, k + 2), row_in(panel, b, k + 3)};
            for (; done + 4 <= width; done += 4)
                transpose_four(data + sources[k] + done * step, step, rows, done);
        }
        for (int64_t i = k; done < width && i < least(k + 4, b->depth); i++) {
            float *row = row_in(panel, b, i);
            for (int64_t n = done; n < width; n++) row[n] = data[sources[i] + n * step];
        }
    }
}

KERNEL void pack(const Matrix *matrix, float *panels) {
    const Matrix b = *matrix;
    const int64_t whole = b.width / PANEL_WIDTH * PANEL_WIDTH, rest = b.width - whole;
    /* The columns past the width are never stored, but leftovers there could be subnormal. */
    if (rest) memset(panels + whole * b.depth, 0, PANEL_WIDTH * b.depth * sizeof(float));
    if (b.step != 1) {
        for (int64_t n = 0; n < whole; n += PANEL_WIDTH)
            gather_panel(&b, b.data + n * b.step, PANEL_WIDTH, panels + n * b.depth);
        if (rest) gather_panel(&b, b.data + whole * b.step, rest, panels + whole * b.depth);
        return;
    }
    /* Several rows at a time: the panels may lie a power of two apart, and so share cache sets. */
    for (int64_t top = 0; top < b.depth; top += 8) {
        for (int64_t n = 0; n < b.width; n += PANEL_WIDTH) {
            for (int64_t k = top; k < least(top + 8, b.depth); k++) {
                const float *from = b.data + b.sources[k] + n;
                __builtin_prefetch(b.data + b.sources[least(k + 8, b.depth - 1)] + n);
                float *to = row_in(panels + n * b.depth, &b, k);
                if (n < whole) {
                    store(to, load(from, LANES), LANES);
                    store(to + LANES, load(from + LANES, LANES), LANES);
                } else {
                    copy_lanes(to, from, rest);
                }
            }
        }
    }
}
