/* The matrix product through offset tables, which all of convolution comes down to. */

#define NARROW_TILE_ROWS 8 /* for the last vector of columns: enough sums to hide FMA latency */
#define MAX_DEPTH 320      /* of a panel of b, which must stay in the L1 cache */
#define MAX_ROWS 768       /* of a that meet every panel in turn, from the L2 cache */

/* A block of b, at most two vectors wide, copied to lie in the order of use. */
typedef struct {
    Floats values[2 * MAX_DEPTH], start[2];
    int64_t first_k, depth, first_n, width;
} Panel;

/* Computes one tile in registers. `rows` and `vectors` are constants, so its loops vanish. */
INLINE void tile(const Product *p, const Panel *panel, int64_t first_m, int64_t count,
                 const int rows, const int vectors) {
    const float *a[NARROW_TILE_ROWS];
    Floats sums[NARROW_TILE_ROWS][2];
    UNROLLED for (int r = 0; r < rows; r++) {
        a[r] = p->a + p->a_rows[first_m + least(r, count - 1)]; /* spare rows repeat the last */
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = (Floats){0};
    }
    const int64_t *column = p->a_columns + panel->first_k, *end = column + panel->depth;
    for (const Floats *b = panel->values; column < end; column++, b += vectors) {
        UNROLLED for (int r = 0; r < rows; r++) {
            const float x = a[r][*column];
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] += x * b[v];
        }
    }
    const int fresh = p->start && panel->first_k == 0;
    UNROLLED for (int v = 0; v < vectors; v++) {
        const int64_t n = panel->first_n + v * LANES, lanes = panel->width - v * LANES;
        const Floats start = panel->start[v];
        UNROLLED for (int r = 0; r < rows; r++) {
            if (r >= count) break;
            float *out = p->out + p->out_rows[first_m + r] + n;
            store(out, sums[r][v] + (fresh ? start : load(out, lanes)), lanes);
        }
    }
}

/* Packs the panel, and multiplies rows `first_m` up to `last_m` by it. */
INLINE void sweep(const Product *p, Panel *panel, int64_t first_m, int64_t last_m,
                  const int rows, const int vectors) {
    UNROLLED for (int v = 0; v < vectors; v++) {
        const int64_t n = panel->first_n + v * LANES, lanes = panel->width - v * LANES;
        panel->start[v] = p->start ? load(p->start + n, lanes) : (Floats){0};
    }
    /* Whole vectors are read wherever b goes on. The lanes past the width are never stored. */
    const int64_t b_size = (p->depth - 1) * p->b_stride + p->width;
    for (int64_t k = 0; k < panel->depth; k++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            const int64_t at = (panel->first_k + k) * p->b_stride + panel->first_n + v * LANES;
            panel->values[k * vectors + v] = load(p->b + at, b_size - at);
        }
    }
    for (int64_t m = first_m; m < last_m; m += rows) tile(p, panel, m, last_m - m, rows, vectors);
}

KERNEL void gemm(const Product *product) {
    const Product p = *product; /* a copy that the compiler knows no store can change */
    /* Even blocks, and one at least: a product of no depth still writes its start. */
    const int64_t blocks = p.depth ? (p.depth + MAX_DEPTH - 1) / MAX_DEPTH : 1;
    Panel panel;
    for (int64_t m = 0; m < p.rows; m += MAX_ROWS) {
        const int64_t last_m = least(m + MAX_ROWS, p.rows);
        for (int64_t block = 0; block < blocks; block++) {
            panel.first_k = p.depth * block / blocks;
            panel.depth = p.depth * (block + 1) / blocks - panel.first_k;
            for (panel.first_n = 0; panel.first_n < p.width; panel.first_n += 2 * LANES) {
                panel.width = least(2 * LANES, p.width - panel.first_n);
                if (panel.width > LANES)
                    sweep(&p, &panel, m, last_m, WIDE_TILE_ROWS, 2);
                else
                    sweep(&p, &panel, m, last_m, NARROW_TILE_ROWS, 1);
            }
        }
    }
}
