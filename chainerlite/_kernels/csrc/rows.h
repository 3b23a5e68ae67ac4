/* Sums, softmax, cross entropy, layer normalization and blending, along the rows of a matrix. */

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

#define ROW_SUMS(X) X(Count, n) X(In, x, n) X(Out, sums, 1)
ROW_KERNEL(row_sums, rows, ROW_SUMS, .cost = n) {
    for (int64_t row = 0; row < rows; row++) sums[row] = row_sum(n, x + row * n, 0, NULL, 0);
}

/* The sums are doubles, which do not drift. Each waits for the last, so rows run side by side. */
#define RUNNING_SUMS(X) X(Count, n) X(In, x, n) X(Out, y, n) X(Flag, backward)
ROW_KERNEL(running_sums, rows, RUNNING_SUMS, .cost = 4 * n) {
    for (int64_t row = 0; row < rows; row += CHAINS) {
        double totals[CHAINS] = {0};
        int64_t starts[CHAINS];
        EACH_OF(r, CHAINS) starts[r] = least(row + r, rows - 1) * n;
        for (int64_t left = n, i = backward ? n - 1 : 0; left--; i += backward ? -1 : 1)
            EACH_OF(r, CHAINS) y[starts[r] + i] = (float)(totals[r] += x[starts[r] + i]);
    }
}

/* total[places[i]] += x[i], for rows of n elements. The threads share out the columns. */
#define ADD_ROWS(X) X(Count, n) X(In, x) X(Offsets, places) X(Out, total)
FUNCTION(add_rows, AddRows, ADD_ROWS)

KERNEL void add_columns(void *job, int64_t first, int64_t count) {
    const AddRows *args = job;
    for (int64_t i = 0; i < args->places.length; i++)
        add_to(args->total.data + args->places.data[i] * args->n + first,
               args->x.data + i * args->n + first, count);
}

static Outcome run_add_rows(AddRows args) {
    const int64_t rows = quotient(args.total.length, args.n);
    if (reach(args.places, rows) == rows || args.x.length != times(args.places.length, args.n))
        return BAD_SIZES;
    const int64_t pieces = covering(pieces_for(8.0 * args.x.length), 4);
    parallel(args.n, rounded_up(covering(args.n, pieces), 64), add_columns, &args);
    return DONE;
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

#define SOFTMAX(X) X(Count, n) X(In, x, n) X(Out, y, n) X(Flag, in_logs)
ROW_KERNEL(softmax, rows, SOFTMAX, .cost = 4 * n) {
    float peaks[ROWS_AT_ONCE], totals[ROWS_AT_ONCE];
    for (int64_t row = 0; row < rows; row++, x += n, y += n) {
        const int64_t at = row % ROWS_AT_ONCE;
        if (!at) exponentiate(least(ROWS_AT_ONCE, rows - row), n, x, y, peaks, totals);
        const float peak = peaks[at], total = totals[at];
        if (in_logs) {
            const float shift = __builtin_logf(total);
            for (int64_t i = 0; i < n; i++) y[i] = x[i] - peak - shift;
        } else {
            for (int64_t i = 0; i < n; i++) y[i] /= total;
        }
    }
}

#define SOFTMAX_GRADIENT(X) X(Count, n) X(In, y, n) X(In, gy, n) X(Out, gx, n) X(Flag, in_logs)
ROW_KERNEL(softmax_gradient, rows, SOFTMAX_GRADIENT, .cost = 4 * n) {
    for (int64_t row = 0; row < rows; row++, y += n, gy += n, gx += n) {
        if (in_logs) {
            const float total = row_sum(n, gy, 0, NULL, 0);
            for (int64_t i = 0; i < n; i++) gx[i] = gy[i] - decay(y[i]) * total;
        } else {
            const float total = row_sum(n, gy, 0, y, 0);
            for (int64_t i = 0; i < n; i++) gx[i] = gy[i] * y[i] - y[i] * total;
        }
    }
}

#define CROSS_ENTROPY(X) \
    X(Count, n) X(In, x, n) X(Out, slopes, n) X(Offsets, labels, 1) X(Out, losses, 1)
ROW_KERNEL(cross_entropy, rows, CROSS_ENTROPY, .cost = 4 * n, .refused = reach(labels, n) == n) {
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

/* For a row so far from 0 that the rounding of its mean shows, or whose squares overflow. */
INLINE float standardize_in_doubles(int64_t n, const float *x, float eps, float *y) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < n; i++) mean += x[i];
    mean /= n;
    for (int64_t i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean);
    const double scale = 1 / __builtin_sqrt(variance / n + eps);
    for (int64_t i = 0; i < n; i++) y[i] = (float)((x[i] - mean) * scale);
    return (float)scale;
}

/* Returns the factor by which it has scaled the row. */
INLINE float standardize(int64_t n, const float *restrict x, float eps, float *restrict y) {
    const float mean = row_sum(n, x, 0, NULL, 0) / n;
    const float spread = row_sum(n, x, mean, x, mean) / n + eps;
    if (!(mean * mean < 100 * spread && spread > 1e-30f && spread < 1e30f))
        return standardize_in_doubles(n, x, eps, y);
    const float scale = 1 / __builtin_sqrtf(spread);
    for (int64_t i = 0; i < n; i++) y[i] = (x[i] - mean) * scale;
    return scale;
}

#define NORMALIZE_ROWS(X) \
    X(Count, n) X(In, x, n) X(Out, y, n) X(In, gamma) X(In, beta) X(Number, eps)
ROW_KERNEL(normalize_rows, rows, NORMALIZE_ROWS, .cost = 4 * n,
           .refused = gamma.length != n || beta.length != n) {
    for (int64_t row = 0; row < rows; row++, x += n, y += n) {
        standardize(n, x, eps, y);
        for (int64_t i = 0; i < n; i++) y[i] = y[i] * gamma.data[i] + beta.data[i];
    }
}

/* Each `run` of rows has its own sums for gamma and then beta, and room for a row after those. */
#define NORMALIZED_ROWS_GRADIENT(X) \
    X(In, x) X(In, gy) X(Out, gx) X(In, gamma) X(Number, eps) X(Count, run) X(Out, sums)
FUNCTION(normalized_rows_gradient, NormalizedRowsGradient, NORMALIZED_ROWS_GRADIENT)

KERNEL void rows_gradient(void *job, int64_t first, int64_t count) {
    const NormalizedRowsGradient *args = job;
    const int64_t n = args->gamma.length;
    const float *restrict gamma = args->gamma.data;
    float *restrict ggamma = memset(args->sums.data + first / args->run * 3 * n, 0, 8 * n);
    float *restrict gbeta = ggamma + n, *restrict y = gbeta + n;
    for (int64_t at = first * n; at < (first + count) * n; at += n) {
        const float *restrict gy = args->gy.data + at;
        float *restrict gx = args->gx.data + at;
        const float scale = standardize(n, args->x.data + at, args->eps, y);
        for (int64_t i = 0; i < n; i++) gx[i] = gy[i] * gamma[i];
        for (int64_t i = 0; i < n; i++) ggamma[i] += gy[i] * y[i], gbeta[i] += gy[i];
        const float mean = row_sum(n, gx, 0, NULL, 0) / n, slope = row_sum(n, gx, 0, y, 0) / n;
        for (int64_t i = 0; i < n; i++) gx[i] = (gx[i] - mean - y[i] * slope) * scale;
    }
}

static Outcome run_normalized_rows_gradient(NormalizedRowsGradient args) {
    const int64_t n = args.gamma.length, rows = quotient(args.x.length, n);
    if (!rows || !args.run || args.gy.length != rows * n || args.gx.length != rows * n)
        return BAD_SIZES;
    if (args.sums.length != 3 * n * covering(rows, args.run)) return BAD_SIZES;
    parallel(rows, args.run, rows_gradient, &args);
    return DONE;
}

/* y[i] = the sum over k of weights[k] * x[sources[k] * n + i], with both tables `step` apart */
INLINE void blend(int64_t n, int64_t count, int64_t step, const int64_t *sources,
                  const float *weights, const float *restrict x, float *restrict y) {
    for (int64_t k = 0; k < count; k++) {
        const float weight = weights[k * step], *row = x + sources[k * step] * n;
        for (int64_t i = 0; i < n; i++) y[i] = (k ? y[i] : 0) + weight * row[i];
    }
}

/* Takes each `size` rows of x to `out_size` rows of y. A row has n elements. */
#define BLEND(X)                                                                         \
    X(Count, n) X(In, x) X(Out, y) X(Count, size) X(Count, out_size) X(Offsets, sources) \
    X(In, weights)
FUNCTION(blend, Blend, BLEND)

KERNEL void blend_rows(void *job, int64_t first, int64_t count) {
    const Blend *args = job;
    const int64_t n = args->n, out_size = args->out_size, terms = args->sources.length / out_size;
    for (int64_t row = first; row < first + count; row++)
        blend(n, terms, out_size, args->sources.data + row % out_size,
              args->weights.data + row % out_size, args->x.data + row / out_size * args->size * n,
              args->y.data + row * n);
}

static Outcome run_blend(Blend args) {
    const int64_t rows = times(quotient(args.x.length, times(args.n, args.size)), args.out_size);
    if (!rows || args.y.length != times(rows, args.n)) return BAD_SIZES;
    if (!quotient(args.sources.length, args.out_size)) return BAD_SIZES;
    if (args.weights.length != args.sources.length) return BAD_SIZES;
    if (reach(args.sources, args.size) == args.size) return BAD_SIZES;
    parallel(rows, covering(GRAIN, args.n), blend_rows, &args);
    return DONE;
}
