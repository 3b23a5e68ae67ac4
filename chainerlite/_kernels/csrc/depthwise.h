/* Convolution in which each channel has one filter of its own, a vector of channels at a time.
 * Lanes past the last channel read the next pixel, where there is one, and are thrown away. */

#define TAPS_AT_ONCE 5 /* wastes little of the usual 9, 25 or 49 */

/* Computes a vector of channels from n on for a tile of rows. The last may not be `whole`. */
INLINE void depthwise_tile(const Product *p, const float **a, const int64_t *out_rows, int64_t n,
                           const int whole) {
    Sums sums;
    EACH_OF(r, NARROW_TILE_ROWS) sums[r][0] = (Floats){0};
    const float *b = p->b + n / PANEL_WIDTH * PANEL_WIDTH * p->depth + n % PANEL_WIDTH;
    for (int64_t k = 0; k < p->depth; k++, b += PANEL_WIDTH) {
        const int64_t at = p->a_columns[k] + n;
        EACH_OF(r, NARROW_TILE_ROWS)
            sums[r][0] += load(a[r] + at, whole ? LANES : p->a_end - (a[r] + at)) * load(b, LANES);
    }
    finish(p, sums, out_rows, n, NARROW_TILE_ROWS, 1, whole ? LANES : p->width - n);
}

KERNEL void depthwise(const Product *product) {
    const Product p = *product; /* a copy that the compiler knows no store can change */
    for (int64_t m = 0; m < p.rows; m += NARROW_TILE_ROWS) {
        const float *a[NARROW_TILE_ROWS];
        int64_t out_rows[NARROW_TILE_ROWS], n = 0;
        find_rows(&p, m, NARROW_TILE_ROWS, a, out_rows);
        for (; n + LANES <= p.width; n += LANES) depthwise_tile(&p, a, out_rows, n, 1);
        if (n < p.width) depthwise_tile(&p, a, out_rows, n, 0);
    }
}

INLINE void sum_taps(const Block *x, const float *gy, float *sums, int64_t k, int64_t c,
                     const int whole) {
    const float *taps[TAPS_AT_ONCE], *gy_end = gy + x->count * x->channels;
    Floats totals[TAPS_AT_ONCE];
    UNROLLED for (int t = 0; t < TAPS_AT_ONCE; t++) {
        taps[t] = x->data + x->taps[least(k + t, x->tap_count - 1)] + c;
        totals[t] = (Floats){0};
    }
    for (int64_t m = 0; m < x->count; m++) {
        const float *from = gy + m * x->channels + c;
        const Floats g = load(from, whole ? LANES : gy_end - from);
        UNROLLED for (int t = 0; t < TAPS_AT_ONCE; t++) {
            from = taps[t] + x->corners[m];
            totals[t] += load(from, whole ? LANES : x->end - from) * g;
        }
    }
    UNROLLED for (int t = 0; t < TAPS_AT_ONCE; t++) {
        if (k + t >= x->tap_count) break;
        float *to = sums + (k + t) * x->channels + c;
        store(to, load(to, x->channels - c) + totals[t], x->channels - c);
    }
}

KERNEL void depthwise_gradient(const Block *block, const float *gy, float *sums) {
    /* A few windows at a time, so that all their channels are used while in the L1 cache. */
    for (int64_t m = 0; m < block->count; m += 16) {
        Block x = *block;
        x.corners += m;
        x.count = least(16, block->count - m);
        for (int64_t c = 0; c < x.channels; c += LANES) {
            for (int64_t k = 0; k < x.tap_count; k += TAPS_AT_ONCE) {
                if (c + LANES <= x.channels)
                    sum_taps(&x, gy + m * x.channels, sums, k, c, 1);
                else
                    sum_taps(&x, gy + m * x.channels, sums, k, c, 0);
            }
        }
    }
}
