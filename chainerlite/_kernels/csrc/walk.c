/* Walking over windows, and pooling, which is little more than that. */
#include "walk.h"

#include <string.h>

static float *fill(float *to, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++) to[i] = value;
    return to + count;
}

/* Writes the pixels from `first` up to `last` of the padded batch, with their channels last. */
static void pad(Table kernels, const Windows *x, int64_t first, int64_t last, float *to) {
    const int64_t channels = x->channels, lines = first / x->padded_length;
    int64_t sample = lines / x->line_count, line = lines % x->line_count;
    for (int64_t start = lines * x->padded_length; start < last; start += x->padded_length) {
        const int64_t left = greatest(first - start, 0);
        const int64_t right = least(last - start, x->padded_length);
        const int64_t inner = greatest(left, x->before);
        const int64_t count = least(right, x->before + x->length) - inner;
        if (x->lines[line] && count > 0) {
            const float *image = x->data + sample * x->pixels * channels;
            const int64_t pixel = (x->lines[line] - 1) * x->length + inner - x->before;
            to = fill(to, (inner - left) * channels, x->border);
            if (x->channels_first)
                kernels->transpose(channels, count, image + pixel, x->pixels, to, channels);
            else
                memcpy(to, image + pixel * channels, count * channels * sizeof(float));
            to = fill(to + count * channels, (right - inner - count) * channels, x->border);
        } else {
            to = fill(to, (right - left) * channels, x->border);
        }
        if (++line == x->line_count) line = 0, sample++;
    }
}

static int64_t corner_of(const Windows *x, int64_t window) {
    return window / x->places * x->line_count * x->padded_length + x->corners[window % x->places];
}

void start_walk(Walk *walk, Table kernels, const Windows *x, const int64_t *taps, int64_t first,
                int64_t count, _Atomic int *failed) {
    walk->most = BLOCK_ROWS;
    walk->kernels = kernels;
    walk->x = x;
    walk->next = walk->band_end = first;
    walk->last = first + count;
    walk->block = (Block){0, x->tap_count, x->channels, x->data,
                          x->data + x->batch * x->pixels * x->channels, walk->corners, taps};
    walk->memory = NULL;
    walk->origin = walk->capacity = 0;
    walk->failed = failed;
    int stored = !x->channels_first && x->line_count * x->padded_length == x->pixels &&
                 x->padded_length == x->length;
    for (int64_t i = 0; stored && i < x->line_count; i++) stored = x->lines[i] == i + 1;
    if (stored) walk->band_end = walk->last; /* with no border, the images serve as they are */
}

static int pad_band(Walk *walk) {
    const Windows *x = walk->x;
    /* Bands overlap by the span of a window, so they are kept longer than that. */
    walk->band_end = least(walk->next + rounded_up(2 * x->span, BLOCK_ROWS), walk->last);
    walk->origin = corner_of(x, walk->next);
    const int64_t end = corner_of(x, walk->band_end - 1) + x->span;
    const int64_t size = (end - walk->origin) * x->channels;
    if (size > walk->capacity) {
        release(walk->memory);
        if (!(walk->memory = allocate(walk->capacity = size))) return 0;
    }
    pad(walk->kernels, x, walk->origin, end, aligned(walk->memory));
    walk->block.data = aligned(walk->memory);
    walk->block.end = walk->block.data + size;
    return 1;
}

void locate(int64_t first, int64_t count, int64_t places, const int64_t *table, int64_t pixels,
            int64_t origin, int64_t channels, int64_t *offsets) {
    int64_t start = first / places * pixels - origin, place = first % places;
    for (int64_t i = 0; i < count; i++) {
        offsets[i] = (start + (table ? table[place] : place)) * channels;
        if (++place == places) place = 0, start += pixels;
    }
}

int advance(Walk *walk) {
    if (walk->next < walk->last && walk->next == walk->band_end && !pad_band(walk)) {
        *walk->failed = 1;
        return 0;
    }
    if (walk->next == walk->last) {
        release(walk->memory);
        return 0;
    }
    const Windows *x = walk->x;
    walk->first = walk->next;
    walk->block.count = least(walk->most, walk->last - walk->next);
    walk->next += walk->block.count;
    locate(walk->first, walk->block.count, x->places, x->corners, x->line_count * x->padded_length,
           walk->origin, x->channels, walk->corners);
    return 1;
}

int64_t *elements_of(const Windows *x, int64_t channels) {
    int64_t *table = malloc((2 * x->tap_count * channels + 1) * sizeof(int64_t));
    for (int64_t k = 0; table && k < x->tap_count; k++)
        for (int64_t c = 0; c < channels; c++)
            table[k * channels + c] = x->taps[k] * x->channels + c;
    return table;
}

typedef struct {
    Table kernels;
    const Windows *x;
    int64_t *taps;
    float divisor, *y;
    int32_t *picks;
    _Atomic int failed;
} Pooling;

static void pool_windows(void *context, int64_t first, int64_t count) {
    Pooling *job = context;
    Walk walk;
    start_walk(&walk, job->kernels, job->x, job->taps, first, count, &job->failed);
    while (advance(&walk)) {
        const int64_t at = walk.first * job->x->channels;
        if (job->picks)
            job->kernels->max_pool(&walk.block, job->y + at, job->picks + at);
        else
            job->kernels->sum_pool(&walk.block, job->divisor, job->y + at);
    }
}

Outcome pool(Table kernels, const Windows *x, float divisor, float *y, int32_t *picks) {
    Pooling job = {kernels, x, elements_of(x, 1), divisor, y, picks};
    if (!job.taps) return NO_MEMORY;
    const int64_t windows = x->batch * x->places;
    const double work = 8.0 * windows * x->tap_count * greatest(x->channels, 8);
    parallel(windows, covering(windows, pieces_for(work)), pool_windows, &job);
    free(job.taps);
    return job.failed ? NO_MEMORY : DONE;
}
