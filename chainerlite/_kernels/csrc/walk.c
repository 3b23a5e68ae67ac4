/* Walking over windows, and pooling, which is little more than that. */
#include "walk.h"

static int64_t padded_pixels(const Windows *x) { return times(x->lines.length, x->padded_length); }

int windows_fit(const Windows *x) {
    const int64_t pixels = quotient(x->images.length, times(x->batch, x->channels));
    const int64_t stored = quotient(pixels, x->length), padded = padded_pixels(x);
    const int64_t *corners = x->corners.data, places = x->corners.length;
    if (!stored || !places || reach(x->lines, stored + 1) > stored) return 0;
    if (x->before + x->length > x->padded_length || corners[0] < 0) return 0;
    if (times(times(padded, x->batch), x->channels) == MAX_COUNT) return 0;
    int falls = 0;
    for (int64_t i = 1; i < places; i++) falls |= corners[i] < corners[i - 1];
    return !falls && corners[places - 1] < padded - reach(x->taps, padded);
}

static float *fill(float *to, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++) to[i] = value;
    return to + count;
}

/* Writes the pixels from `first` up to `last` of the padded batch, with their channels last. */
static void pad(const Walk *walk, int64_t first, int64_t last, float *to) {
    const Windows *x = walk->x;
    const int64_t pixels = walk->pixels, channels = x->channels, lines = first / x->padded_length;
    int64_t sample = lines / x->lines.length, line = lines % x->lines.length;
    for (int64_t start = lines * x->padded_length; start < last; start += x->padded_length) {
        const int64_t left = greatest(first - start, 0);
        const int64_t right = least(last - start, x->padded_length);
        const int64_t inner = greatest(left, x->before);
        const int64_t count = least(right, x->before + x->length) - inner;
        if (x->lines.data[line] && count > 0) {
            const float *image = x->images.data + sample * pixels * channels;
            const int64_t pixel = (x->lines.data[line] - 1) * x->length + inner - x->before;
            to = fill(to, (inner - left) * channels, walk->border);
            if (x->channels_first)
                walk->kernels->transpose(channels, count, image + pixel, pixels, to, channels);
            else
                memcpy(to, image + pixel * channels, count * channels * sizeof(float));
            to = fill(to + count * channels, (right - inner - count) * channels, walk->border);
        } else {
            to = fill(to, (right - left) * channels, walk->border);
        }
        if (++line == x->lines.length) line = 0, sample++;
    }
}

static int64_t corner_of(const Windows *x, int64_t window) {
    const int64_t places = x->corners.length;
    return window / places * padded_pixels(x) + x->corners.data[window % places];
}

void start_walk(Walk *walk, Table kernels, const Windows *x, const int64_t *taps, int64_t first,
                int64_t count, _Atomic int *failed) {
    *walk = (Walk){
        .kernels = kernels, .x = x, .most = BLOCK_ROWS, .failed = failed,
        .next = first, .band_end = first, .last = least(first + count, window_count(x)),
        .pixels = x->images.length / (x->batch * x->channels),
        .span = reach(x->taps, MAX_COUNT) + 1,
        .block = {.data = x->images.data, .end = x->images.data + x->images.length,
                  .channels = x->channels, .corners = walk->corners,
                  .taps = taps, .tap_count = x->taps.length},
    };
    int stored = !x->channels_first && padded_pixels(x) == walk->pixels &&
                 x->padded_length == x->length;
    for (int64_t i = 0; stored && i < x->lines.length; i++) stored = x->lines.data[i] == i + 1;
    if (stored) walk->band_end = walk->last; /* with no border, the images serve as they are */
}

static int pad_band(Walk *walk) {
    const Windows *x = walk->x;
    /* Bands overlap by the span of a window, so they are kept longer than that. */
    const double density = (double)x->corners.length / padded_pixels(x);
    const int64_t windows = 1 + 3 * walk->span * (density < 1 ? density : 1);
    walk->band_end = least(walk->next + rounded_up(windows, walk->most), walk->last);
    walk->origin = corner_of(x, walk->next);
    const int64_t end = corner_of(x, walk->band_end - 1) + walk->span;
    const int64_t size = (end - walk->origin) * x->channels;
    if (size > walk->capacity) {
        release(walk->memory);
        if (!(walk->memory = allocate(walk->capacity = size, walk->failed))) return 0;
    }
    pad(walk, walk->origin, end, aligned(walk->memory));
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
    if (walk->next < walk->last && walk->next == walk->band_end && !pad_band(walk)) return 0;
    if (walk->next == walk->last) {
        release(walk->memory);
        return 0;
    }
    const Windows *x = walk->x;
    walk->first = walk->next;
    walk->block.count = least(walk->most, walk->last - walk->next);
    walk->next += walk->block.count;
    locate(walk->first, walk->block.count, x->corners.length, x->corners.data, padded_pixels(x),
           walk->origin, x->channels, walk->corners);
    return 1;
}

int64_t *elements_of(const Windows *x, int64_t channels) {
    int64_t *table = malloc((2 * x->taps.length * channels + 1) * sizeof(int64_t));
    for (int64_t k = 0; table && k < x->taps.length; k++)
        for (int64_t c = 0; c < channels; c++)
            table[k * channels + c] = x->taps.data[k] * x->channels + c;
    return table;
}

/* It takes the sums over the divisor, or with none the maxima, whose picks may be wanted. */
typedef struct {
    Table kernels;
    const Windows *x;
    Out y;
    int32_t *picks;
    float divisor;
    int64_t *taps;
    _Atomic int failed;
} Pooling;

static void pool_windows(void *context, int64_t first, int64_t count) {
    Pooling *job = context;
    Walk walk;
    start_walk(&walk, job->kernels, job->x, job->taps, first, count, &job->failed);
    if (!job->divisor) walk.border = -__builtin_inff();
    while (advance(&walk)) {
        const int64_t at = walk.first * job->x->channels;
        int32_t *picks = job->picks ? job->picks + at : NULL;
        if (!job->divisor)
            job->kernels->max_pool(&walk.block, job->y.data + at, picks);
        else
            job->kernels->sum_pool(&walk.block, job->divisor, job->y.data + at);
    }
}

static Outcome pool(Pooling job) {
    const Windows *x = job.x;
    if (!windows_fit(x) || !x->taps.length || x->taps.length > INT32_MAX) return BAD_SIZES;
    const int64_t windows = window_count(x);
    if (job.y.length != times(windows, x->channels)) return BAD_SIZES;
    if (!(job.taps = elements_of(x, 1))) return NO_MEMORY;
    const double work = 8.0 * windows * x->taps.length * greatest(x->channels, 8);
    parallel(windows, covering(windows, pieces_for(work)), pool_windows, &job);
    free(job.taps);
    return job.failed ? NO_MEMORY : DONE;
}

#define MAX_POOL(X) X(Windows, x) X(Out, y) X(MaybePicksOut, picks)
FUNCTION(max_pool, MaxPool, MAX_POOL)

static Outcome run_max_pool(MaxPool args) {
    if (args.picks.data && args.picks.length != args.y.length) return BAD_SIZES;
    return pool((Pooling){args.kernels, &args.x, args.y, .picks = args.picks.data});
}

#define SUM_POOL(X) X(Windows, x) X(Out, y) X(Number, divisor)
FUNCTION(sum_pool, SumPool, SUM_POOL)

static Outcome run_sum_pool(SumPool args) {
    if (!args.divisor) return BAD_SIZES;
    return pool((Pooling){args.kernels, &args.x, args.y, .divisor = args.divisor});
}
