/* Max pooling and its gradient, a vector of channels at a time. */

KERNEL void max_pool(const Windows *windows, const float *x, float *y, int32_t *picks) {
    const Windows w = *windows;
    const float *end = x + w.batch * w.image_size;
    for (int64_t sample = 0; sample < w.batch; sample++, x += w.image_size) {
        for (int64_t m = 0; m < w.places; m++, y += w.channels, picks += w.channels) {
            for (int64_t c = 0; c < w.channels; c += LANES) {
                /* Lanes past the last channel read the next pixel and are thrown away. */
                const float *corner = x + w.corners[m] + c;
                Floats best = load(corner + w.taps[0], end - (corner + w.taps[0]));
                Ints pick = {0};
                for (int32_t k = 1; k < w.tap_count; k++) {
                    const Floats value = load(corner + w.taps[k], end - (corner + w.taps[k]));
                    /* True if value is greater or NaN, unless best is NaN already. */
                    const Ints wins = ~(value <= best) & (best == best);
                    best = (Floats)(((Ints)value & wins) | ((Ints)best & ~wins));
                    pick = (k & wins) | (pick & ~wins);
                }
                store(y + c, best, w.channels - c);
                store(picks + c, (Floats)pick, w.channels - c);
            }
        }
    }
}

KERNEL void put_picks(const Windows *windows, float *gx, const float *gy, const int32_t *picks) {
    const Windows w = *windows;
    for (int64_t sample = 0; sample < w.batch; sample++, gx += w.image_size) {
        memset(gx, 0, w.image_size * sizeof(float));
        for (int64_t m = 0; m < w.places; m++, gy += w.channels, picks += w.channels) {
            float *corner = gx + w.corners[m];
            for (int64_t c = 0; c < w.channels; c++) {
                const uint32_t pick = picks[c]; /* data, so not among what module.c checked */
                if (pick < w.tap_count) corner[w.taps[pick] + c] += gy[c];
            }
        }
    }
}
