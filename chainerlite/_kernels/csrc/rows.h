/* Softmax, its cross entropy, standardization and blending, along the rows of a matrix. */

#define ROWS_AT_ONCE 64
#define CHAINS 4 /* sums that run side by side, since each addition waits for the one before */

INLINE Floats terms(int64_t i, const float *a, float a_center, const float *b, float b_center) {
    const Floats left = load(a + i, LANES) - a_center;
    return b ? left * (load(b + i, LANES) - b_center) : left;
}

/* Returns the sum of (a - a_center) * (b - b_center), or with no b that of a - a_center.
 * The compiler may not reorder a sum, so the vectors are written out. */
INLINE float row_sum(int64_t n, const float *a, float a_center, const float *b, float b_center) {
    double total = 0;
    int64_t i = 0;
    while (i + LANES <= n) {
        const int64_t last = least(n, i + 32 * CHAINS * LANES); /* short sums drift less */
        Floats part = {0};
        if (i + 2 * CHAINS * LANES <= last) {
            Floats chains[CHAINS] = {{0}};
            for (; i + CHAINS * LANES <= last; i += CHAINS * LANES) {
                UNROLLED for (int v = 0; v < CHAINS; v++)
                    chains[v] += terms(i + v * LANES, a, a_center, b, b_center);
            }
            UNROLLED for (int v = 0; v < CHAINS; v++) part += chains[v];
        }
        for (; i + LANES <= last; i += LANES) part += terms(i, a, a_center, b, b_center);
        float lanes[LANES];
        store(lanes, part, LANES);
        UNROLLED for (int half = LANES / 2; half; half /= 2)
            UNROLLED for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
        total += lanes[0];
    }
    for (; i < n; i++) total += b ? (a[i] - a_center) * (b[i] - b_center) : a[i] - a_center;
    return (float)total;
}

/* It may pass over a NaN, which reaches the whole row through the sum all the same. */
INLINE float row_peak(int64_t n, const float *x) {
    float peak = x[0];
    int64_t i = 0;
    if (n >= 2 * LANES) {
        Floats peaks[2] = {load(x, LANES), load(x + LANES, LANES)};
        for (; i + 2 * LANES <= n; i += 2 * LANES) {
            UNROLLED for (int v = 0; v < 2; v++) {
                const Floats value = load(x + i + v * LANES, LANES);
                peaks[v] = choose(value > peaks[v], value, peaks[v]);
            }
        }
        const Floats both = choose(peaks[0] > peaks[1], peaks[0], peaks[1]);
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            peak = both[lane] > peak ? both[lane] : peak;
    }
    for (; i < n; i++) peak = x[i] > peak ? x[i] : peak;
    return peak;
}

/* Writes exp(x - peak) for a few rows, with the peak and the total of each. */
KERNEL void exponentiate(int64_t rows, int64_t n, const float *restrict x, float *restrict y,
                         float *peaks, float *totals) {
    for (int64_t row = 0; row < rows; row++) {
        const float peak = peaks[row] = row_peak(n, x + row * n);
        for (int64_t i = row * n; i < (row + 1) * n; i++) y[i] = x[i] - peak;
    }
    for (int64_t i = 0; i < rows * n; i++) y[i] = decay(y[i]); /* one loop, as rows may be short */
    for (int64_t row = 0; row < rows; row++) totals[row] = row_sum(n, y + row * n, 0, NULL, 0);
}

KERNEL void softmax(int64_t rows, int64_t n, const float *restrict x, int logarithm,
                    float *restrict y) {
    float peaks[ROWS_AT_ONCE], totals[ROWS_AT_ONCE];
    for (int64_t row = 0; row < rows; row++, x += n, y += n) {
        const int64_t at = row % ROWS_AT_ONCE;
        if (!at) exponentiate(least(ROWS_AT_ONCE, rows - row), n, x, y, peaks, totals);
        const float peak = peaks[at], total = totals[at];
        if (logarithm) {
            const float shift = __builtin_logf(total);
            for (int64_t i = 0; i < n; i++) y[i] = x[i] - peak - shift;
        } else {
            for (int64_t i = 0; i < n; i++) y[i] /= total;
        }
    }
}

KERNEL void softmax_gradient(int64_t rows, int64_t n, const float *restrict y,
                             const float *restrict gy, int logarithm, float *restrict gx) {
    for (int64_t row = 0; row < rows; row++, y += n, gy += n, gx += n) {
        if (logarithm) {
            const float total = row_sum(n, gy, 0, NULL, 0);
            for (int64_t i = 0; i < n; i++) gx[i] = gy[i] - decay(y[i]) * total;
        } else {
            const float total = row_sum(n, gy, 0, y, 0);
            for (int64_t i = 0; i < n; i++) gx[i] = gy[i] * y[i] - y[i] * total;
        }
    }
}

KERNEL void cross_entropy(int64_t rows, int64_t n, const float *restrict x, const int64_t *labels,
                          float *restrict losses, float *restrict slopes) {
    float peaks[ROWS_AT_ONCE], totals[ROWS_AT_ONCE];
    for (int64_t row = 0; row < rows; row++, x += n, slopes += n) {
        const int64_t at = row % ROWS_AT_ONCE;
        if (!at) exponentiate(least(ROWS_AT_ONCE, rows - row), n, x, slopes, peaks, totals);
        const float total = totals[at];
        for (int64_t i = 0; i < n; i++) slopes[i] /= total;
        slopes[labels[row]] -= 1;
        losses[row] = __builtin_logf(total) - (x[labels[row]] - peaks[at]);
    }
}

/* For a row so far from 0 that the rounding of its mean shows, or whose squares are out of range. */
INLINE float standardize_in_doubles(int64_t n, const float *x, float eps, float *y) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < n; i++) mean += x[i];
    mean /= n;
    for (int64_t i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean);
    const double scale = 1 / __builtin_sqrt(variance / n + eps);
    for (int64_t i = 0; i < n; i++) y[i] = (float)((x[i] - mean) * scale);
    return (float)scale;
}

KERNEL void standardize(int64_t rows, int64_t n, const float *restrict x, float eps,
                        float *restrict y, float *restrict inv_std) {
    for (int64_t row = 0; row < rows; row++, x += n, y += n) {
        const float mean = row_sum(n, x, 0, NULL, 0) / n;
        const float spread = row_sum(n, x, mean, x, mean) / n + eps;
        if (mean * mean < 100 * spread && spread > 1e-30f && spread < 1e30f) {
            const float scale = inv_std[row] = 1 / __builtin_sqrtf(spread);
            for (int64_t i = 0; i < n; i++) y[i] = (x[i] - mean) * scale;
        } else {
            inv_std[row] = standardize_in_doubles(n, x, eps, y);
        }
    }
}

KERNEL void standardize_gradient(int64_t rows, int64_t n, const float *restrict y,
                                 const float *restrict gy, const float *restrict inv_std,
                                 float *restrict gx) {
    for (int64_t row = 0; row < rows; row++, y += n, gy += n, gx += n) {
        const float mean = row_sum(n, gy, 0, NULL, 0) / n, slope = row_sum(n, gy, 0, y, 0) / n;
        for (int64_t i = 0; i < n; i++) gx[i] = (gy[i] - mean - y[i] * slope) * inv_std[row];
    }
}

KERNEL void blend(int64_t n, int64_t count, int64_t step, const int64_t *sources,
                  const float *weights, const float *restrict x, float *restrict y) {
    for (int64_t k = 0; k < count; k++) {
        const float weight = weights[k * step], *row = x + sources[k * step] * n;
        for (int64_t i = 0; i < n; i++) y[i] = (k ? y[i] : 0) + weight * row[i];
    }
}
