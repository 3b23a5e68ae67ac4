/* Pooling and its gradients, a vector of channels at a time. */

/* Lanes past the last channel read the next pixel, where there is one, and are thrown away. */
INLINE Floats element(const Block *x, int64_t m, int64_t k, int64_t c) {
    const float *from = x->data + x->corners[m] + x->taps[k] + c;
    return load(from, x->end - from);
}

#define SIDE_BY_SIDE 4 /* vectors of channels, since each step of one waits for the one before */

/* With one vector, it may be the last of the images. */
INLINE Floats tap(const Block *x, int64_t m, int64_t k, int64_t c, const int vectors) {
    if (vectors == 1) return element(x, m, k, c);
    return load(x->data + x->corners[m] + x->taps[k] + c, LANES);
}

INLINE void take_maxima(const Block *x, int64_t m, int64_t c, float *y, int32_t *picks,
                        const int vectors) {
    Floats best[SIDE_BY_SIDE];
    Ints pick[SIDE_BY_SIDE] = {{0}};
    EACH_OF(v, vectors) best[v] = tap(x, m, 0, c + v * LANES, vectors);
    for (int32_t k = 1; k < x->tap_count; k++) {
        EACH_OF(v, vectors) {
            const Floats value = tap(x, m, k, c + v * LANES, vectors);
            /* True if value is greater or NaN, unless best is NaN already. */
            const Ints wins = ~(value <= best[v]) & (best[v] == best[v]);
            best[v] = choose(wins, value, best[v]);
            pick[v] = (k & wins) | (pick[v] & ~wins);
        }
    }
    EACH_OF(v, vectors) {
        const int64_t at = m * x->channels + c + v * LANES;
        store(y + at, best[v], vectors > 1 ? LANES : x->channels - c);
        if (picks) store(picks + at, (Floats)pick[v], vectors > 1 ? LANES : x->channels - c);
    }
}

KERNEL void max_pool(const Block *block, float *y, int32_t *picks) {
    const Block x = *block;
    for (int64_t m = 0; m < x.count; m++) {
        int64_t c = 0;
        for (; c + 2 * LANES <= x.channels; c += 2 * LANES) {
            if (picks)
                take_maxima(&x, m, c, y, picks, 2);
            else
                take_maxima(&x, m, c, y, NULL, 2);
        }
        for (; c < x.channels; c += LANES) take_maxima(&x, m, c, y, picks, 1);
    }
}

INLINE void take_sums(const Block *x, int64_t m, int64_t c, float divisor, float *y,
                      const int vectors) {
    Floats totals[SIDE_BY_SIDE] = {{0}};
    for (int64_t first = 0; first < x->tap_count; first += 128) { /* short sums drift less */
        Floats parts[SIDE_BY_SIDE] = {{0}};
        for (int64_t k = first; k < least(first + 128, x->tap_count); k++)
            EACH_OF(v, vectors) parts[v] += tap(x, m, k, c + v * LANES, vectors);
        EACH_OF(v, vectors) totals[v] += parts[v];
    }
    EACH_OF(v, vectors)
        store(y + c + v * LANES, totals[v] / divisor, vectors > 1 ? LANES : x->channels - c);
}

KERNEL void sum_pool(const Block *block, float divisor, float *y) {
    const Block x = *block;
    for (int64_t m = 0; m < x.count; m++, y += x.channels) {
        int64_t c = 0;
        for (; c + SIDE_BY_SIDE * LANES <= x.channels; c += SIDE_BY_SIDE * LANES)
            take_sums(&x, m, c, divisor, y, SIDE_BY_SIDE);
        for (; c < x.channels; c += LANES) take_sums(&x, m, c, divisor, y, 1);
    }
}

/* Padded images to be written, and values for their windows. The tables count pixels. */
#define OVERLAPS(X)                                                                        \
    X(Out, padded) X(Count, batch) X(Count, channels) X(Offsets, corners) X(Offsets, taps) \
    X(In, values)
GROUP(Overlaps, OVERLAPS)

KERNEL void put_picks(const Overlaps w, const float *gy, const int32_t *picks, float *gx) {
    for (int64_t m = 0; m < w.corners.length; m++, gy += w.channels, picks += w.channels) {
        float *corner = gx + w.corners.data[m] * w.channels;
        for (int64_t c = 0; c < w.channels; c++) {
            const uint32_t pick = picks[c]; /* data, so not among what has been checked */
            if (pick < w.taps.length) corner[w.taps.data[pick] * w.channels + c] += gy[c];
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

/* Each tap stands for `run` pixels in a row. With a run of 0, one pixel goes to every tap. */
KERNEL void overlap_add(const Overlaps w, const float *windows, int64_t run, float *gx) {
    const int64_t size = greatest(run, 1) * w.channels, tap_step = run * w.channels;
    const int64_t step = run ? w.taps.length * tap_step : size;
    const int64_t *corners = w.corners.data, *taps = w.taps.data;
    for (int64_t m = 0; m < w.corners.length; m++, windows += step)
        for (int64_t k = 0; k < w.taps.length; k++)
            add_to(gx + (corners[m] + taps[k]) * w.channels, windows + k * tap_step, size);
}

/* A value goes to its pick if there are picks, and otherwise to the taps. */
typedef struct {
    Overlaps w;
    const int32_t *picks;
    int64_t run;
} Spreading;

static void spread_images(void *context, int64_t first, int64_t count) {
    const Spreading *job = context;
    const Overlaps w = job->w;
    const int64_t size = w.padded.length / w.batch, values = w.values.length / w.batch;
    for (int64_t i = first; i < first + count; i++) {
        float *gx = memset(w.padded.data + i * size, 0, size * sizeof(float));
        if (job->picks)
            put_picks(w, w.values.data + i * values, job->picks + i * values, gx);
        else
            overlap_add(w, w.values.data + i * values, job->run, gx);
    }
}

static Outcome spread(Spreading job) {
    const Overlaps w = job.w;
    const int64_t planes = times(w.batch, w.channels), pixels = quotient(w.padded.length, planes);
    const int64_t farthest = reach(w.corners, pixels) + reach(w.taps, pixels);
    if (farthest + greatest(job.run, 1) > pixels) return BAD_SIZES;
    const int64_t per_window = job.run ? times(job.run, w.taps.length) : 1;
    if (w.values.length != times(times(planes, w.corners.length), per_window)) return BAD_SIZES;
    parallel(w.batch, covering(GRAIN, w.padded.length / w.batch), spread_images, &job);
    return DONE;
}

#define PUT_PICKS(X) X(Overlaps, w) X(PicksIn, picks)
FUNCTION(put_picks, PutPicks, PUT_PICKS)

static Outcome run_put_picks(PutPicks args) {
    if (args.picks.length != args.w.values.length) return BAD_SIZES;
    return spread((Spreading){args.w, .picks = args.picks.data});
}

#define OVERLAP_ADD(X) X(Overlaps, w) X(Count, run)
FUNCTION(overlap_add, OverlapAdd, OVERLAP_ADD)

static Outcome run_overlap_add(OverlapAdd args) {
    return spread((Spreading){args.w, .run = args.run});
}
