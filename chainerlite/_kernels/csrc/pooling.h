/* Pooling and its gradients, a vector of channels at a time. */

/* Lanes past the last channel read the next pixel, where there is one, and are thrown away. */
INLINE Floats element(const Block *x, int64_t m, int64_t k, int64_t c) {
    const float *from = x->data + x->corners[m] + x->taps[k] + c;
    return load(from, x->end - from);
}

KERNEL void max_pool(const Block *block, float *y, int32_t *picks) {
    const Block x = *block;
    for (int64_t m = 0; m < x.count; m++, y += x.channels, picks += x.channels) {
        for (int64_t c = 0; c < x.channels; c += LANES) {
            Floats best = element(&x, m, 0, c);
            Ints pick = {0};
            for (int32_t k = 1; k < x.tap_count; k++) {
                const Floats value = element(&x, m, k, c);
                /* True if value is greater or NaN, unless best is NaN already. */
                const Ints wins = ~(value <= best) & (best == best);
                best = choose(wins, value, best);
                pick = (k & wins) | (pick & ~wins);
            }
            store(y + c, best, x.channels - c);
            store(picks + c, (Floats)pick, x.channels - c);
        }
    }
}

KERNEL void sum_pool(const Block *block, float divisor, float *y) {
    const Block x = *block;
    for (int64_t m = 0; m < x.count; m++, y += x.channels) {
        for (int64_t c = 0; c < x.channels; c += LANES) {
            Floats total = {0};
            for (int64_t first = 0; first < x.tap_count; first += 128) { /* short sums drift less */
                Floats part = {0};
                for (int64_t k = first; k < least(first + 128, x.tap_count); k++)
                    part += element(&x, m, k, c);
                total += part;
            }
            store(y + c, total / divisor, x.channels - c);
        }
    }
}

KERNEL void put_picks(const Overlaps *overlaps, const float *gy, const int32_t *picks, float *gx) {
    const Overlaps w = *overlaps;
    for (int64_t m = 0; m < w.places; m++, gy += w.channels, picks += w.channels) {
        float *corner = gx + w.corners[m] * w.channels;
        for (int64_t c = 0; c < w.channels; c++) {
            const uint32_t pick = picks[c]; /* data, so not among what module.c checked */
            if (pick < w.tap_count) corner[w.taps[pick] * w.channels + c] += gy[c];
        }
    }
}

INLINE void add_to(float *restrict to, const float *restrict from, int64_t size) {
    int64_t i = 0;
    for (; i + LANES <= size; i += LANES)
        store(to + i, load(to + i, LANES) + load(from + i, LANES), LANES);
    UNROLLED for (int piece = LANES / 2; piece; piece /= 2) {
        if (!(size & piece)) continue;
        UNROLLED for (int lane = 0; lane < piece; lane++) to[i + lane] += from[i + lane];
        i += piece;
    }
}

KERNEL void overlap_add(const Overlaps *overlaps, const float *windows, int64_t run, float *gx) {
    const Overlaps w = *overlaps;
    const int64_t size = greatest(run, 1) * w.channels, tap_step = run * w.channels;
    const int64_t step = run ? w.tap_count * tap_step : size;
    for (int64_t m = 0; m < w.places; m++, windows += step)
        for (int64_t k = 0; k < w.tap_count; k++)
            add_to(gx + (w.corners[m] + w.taps[k]) * w.channels, windows + k * tap_step, size);
}
