/* The matrix product through offset tables, which convolution comes down to as well. */

#define NARROW_TILE_ROWS 8 /* for a last single vector of columns: enough to hide FMA latency */
#define SHORT_TILE_ROWS 4  /* for the last rows */

typedef Floats Sums[NARROW_TILE_ROWS][2];

#define EACH_OF(i, count) UNROLLED for (int i = 0; i < count; i++)

/* Both keep a NaN in x. From `choose`, GCC would make two slow instructions in place of one. */
#ifdef MAX_PS
INLINE Floats at_least(Floats low, Floats x) { return MAX_PS(low, x); }
INLINE Floats at_most(Floats high, Floats x) { return MIN_PS(high, x); }
#else
INLINE Floats at_least(Floats low, Floats x) { return choose(x < low, low, x); }
INLINE Floats at_most(Floats high, Floats x) { return choose(x > high, high, x); }
#endif

INLINE Floats clipped(Floats x, float cap) {
    return at_most(cap - (Floats){0}, at_least((Floats){0}, x));
}

INLINE Floats leaked(Floats x, float slope) { return choose(x < 0, x * slope, x); }

/* Returns how many lanes count in vector v of a row. Only the last may have fewer than all. */
INLINE int64_t lanes_in(int v, int vectors, int64_t lanes) {
    return v == vectors - 1 ? lanes : LANES;
}

/* Adds a tile of a matrix, whose rows lie at so many offsets, to the sums. */
INLINE void add_tile(Floats sums[][2], const float *from, const int64_t *offsets, const int rows,
                     const int vectors, const int64_t lanes) {
    EACH_OF(r, rows) EACH_OF(v, vectors)
        sums[r][v] += load(from + offsets[r] + v * LANES, lanes_in(v, vectors, lanes));
}

/* Adds what is due to the sums of a tile whose first column is n, and stores them. Of the last
 * vector only `lanes` count. */
INLINE void finish(const Product *p, Floats sums[][2], const int64_t *out_rows, int64_t n,
                   const int rows, const int vectors, const int64_t lanes) {
    if (p->accumulate) add_tile(sums, p->out + n, out_rows, rows, vectors, lanes);
    if (p->bias) {
        EACH_OF(v, vectors) {
            const Floats bias = load(p->bias + n + v * LANES, lanes_in(v, vectors, lanes));
            EACH_OF(r, rows) sums[r][v] += bias;
        }
    }
    if (p->addend) add_tile(sums, p->addend + n, out_rows, rows, vectors, lanes);
    if (p->rectifier && p->rectifier->slope) {
        EACH_OF(r, rows) EACH_OF(v, vectors) sums[r][v] = leaked(sums[r][v], p->rectifier->slope);
    } else if (p->rectifier) {
        EACH_OF(r, rows) EACH_OF(v, vectors) sums[r][v] = clipped(sums[r][v], p->rectifier->cap);
    }
    float *const out = p->out;
    EACH_OF(r, rows) EACH_OF(v, vectors)
        store(out + out_rows[r] + n + v * LANES, sums[r][v], lanes_in(v, vectors, lanes));
}

/* Points at `rows` rows from m on. Spare ones repeat the last, and so store the same again. */
INLINE void find_rows(const Product *p, int64_t m, const int rows, const float **a,
                      int64_t *out_rows) {
    EACH_OF(r, rows) {
        a[r] = p->a + p->a_rows[least(m + r, p->rows - 1)];
        out_rows[r] = p->out_rows[least(m + r, p->rows - 1)];
    }
}

/* Computes some rows from m on, a tile in registers at a time. `rows` and `vectors` are
 * constants, so their loops vanish. A panel starts `panel_depth` rows after the one before. */
INLINE void strip(const Product *p, int64_t panel_depth, int64_t m, int64_t first_n,
                  int64_t last_n, const int rows, const int vectors) {
    const float *a[NARROW_TILE_ROWS];
    int64_t out_rows[NARROW_TILE_ROWS];
    find_rows(p, m, rows, a, out_rows);
    for (int64_t n = first_n; n < last_n; n += PANEL_WIDTH) {
        Sums sums;
        EACH_OF(r, rows) EACH_OF(v, vectors) sums[r][v] = (Floats){0};
        EACH_OF(r, rows)
            __builtin_prefetch(p->out + out_rows[r] + least(n + PANEL_WIDTH, last_n) - 1, 1);
        const float *b = p->b + n * panel_depth;
        const int64_t *column = p->a_columns, *end = column + p->depth;
        _Pragma("GCC unroll 2") for (; column < end; column++, b += PANEL_WIDTH) {
            EACH_OF(r, rows) EACH_OF(v, vectors)
                sums[r][v] += a[r][*column] * load(b + v * LANES, LANES);
        }
        const int64_t lanes = last_n - n - (vectors - 1) * LANES;
        if (lanes >= LANES)
            finish(p, sums, out_rows, n, rows, vectors, LANES);
        else
            finish(p, sums, out_rows, n, rows, vectors, lanes);
    }
}

/* Computes the only row from n on, with panels in the place of a tile's rows. Returns its end. */
INLINE int64_t lone_row(const Product *p, int64_t panel_depth, int64_t n, int64_t last_n) {
    const float *a = p->a + p->a_rows[0];
    for (; n + SHORT_TILE_ROWS * PANEL_WIDTH <= last_n; n += SHORT_TILE_ROWS * PANEL_WIDTH) {
        Sums sums;
        EACH_OF(r, SHORT_TILE_ROWS) EACH_OF(v, 2) sums[r][v] = (Floats){0};
        const float *b = p->b + n * panel_depth;
        for (int64_t k = 0; k < p->depth; k++, b += PANEL_WIDTH)
            EACH_OF(r, SHORT_TILE_ROWS) EACH_OF(v, 2)
                sums[r][v] += a[p->a_columns[k]] *
                              load(b + r * PANEL_WIDTH * panel_depth + v * LANES, LANES);
        EACH_OF(r, SHORT_TILE_ROWS)
            finish(p, sums + r, p->out_rows, n + r * PANEL_WIDTH, 1, 2, LANES);
    }
    return n;
}

/* Computes some columns for all the rows. */
KERNEL __attribute__((noinline)) void sweep(const Product *restrict p, int64_t panel_depth,
                                            int64_t first_n, int64_t last_n) {
    if (p->rows == 1) first_n = lone_row(p, panel_depth, first_n, last_n);
    const int64_t rest = last_n % PANEL_WIDTH, wide_end = rest > LANES ? last_n : last_n - rest;
    for (int64_t m = 0; first_n < wide_end && m < p->rows;) {
        const int64_t left = p->rows - m;
        const int two_short = left > WIDE_TILE_ROWS && left <= 2 * SHORT_TILE_ROWS;
        if (left <= SHORT_TILE_ROWS || two_short) {
            strip(p, panel_depth, m, first_n, wide_end, SHORT_TILE_ROWS, 2);
            m += SHORT_TILE_ROWS;
        } else {
            strip(p, panel_depth, m, first_n, wide_end, WIDE_TILE_ROWS, 2);
            m += WIDE_TILE_ROWS;
        }
    }
    for (int64_t m = 0; wide_end < last_n && m < p->rows; m += NARROW_TILE_ROWS)
        strip(p, panel_depth, m, wide_end, last_n, NARROW_TILE_ROWS, 1);
}

/* The blocks of depth alone decide the rounding, so rows and columns may be split in any way. */
KERNEL void multiply(const Product *p) {
    /* Even blocks, and one at least: a product of no depth still writes its bias. */
    const int64_t blocks = greatest(1, covering(p->depth, MAX_DEPTH));
    for (int64_t n = 0; n < p->width; n += BLOCK_COLUMNS) {
        for (int64_t i = 0; i < blocks; i++) {
            const int64_t k = p->depth * i / blocks;
            Product block = *p;
            block.depth = p->depth * (i + 1) / blocks - k;
            block.a_columns += k;
            block.b += k * PANEL_WIDTH;
            block.accumulate |= i > 0;
            if (i < blocks - 1) {
                block.bias = block.addend = NULL;
                block.rectifier = NULL;
            }
            sweep(&block, p->depth, n, least(n + BLOCK_COLUMNS, p->width));
        }
    }
}
