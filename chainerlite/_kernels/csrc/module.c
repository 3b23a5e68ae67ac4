/* The Python module: checks every size and offset, and then starts a job or a kernel. */
#include "arguments.h"

#define INTERFACE 5 /* goes up with every change to the functions, here and in native.py */

/* Returns the largest offset of a table, or `limit` if any lies outside 0 to `limit`. */
static int64_t reach(const Argument *table, int64_t limit) {
    const uint64_t *offsets = table->data; /* unsigned, so that a negative one is huge */
    uint64_t most = 0;
    for (int64_t i = 0; i < table->size; i++) most = offsets[i] > most ? offsets[i] : most;
    return most < (uint64_t)limit ? (int64_t)most : limit;
}

static int same_sizes(const Argument *a, int count) {
    for (int i = 1; i < count; i++)
        if (a[i].size != a[0].size) return 0;
    return 1;
}

static int is_absent_or(const Argument *a, int64_t size) { return !a->data || a->size == size; }

/* Returns how many times `part` goes into `whole`, or 0 if it does not divide it. */
static int64_t quotient(int64_t whole, int64_t part) {
    return part && whole % part == 0 ? whole / part : 0;
}

static float *at(const Argument *a, int64_t offset) {
    return a->data ? (float *)a->data + offset : NULL;
}

/* Matrices */

static int read_strided(const Argument *a, Strided *stack) {
    stack->data = a->data;
    stack->axes = a->view->strides ? a->view->ndim : 0; /* ctypes leaves them out */
    if (stack->axes < 2 || stack->axes > MAX_AXES || a->size < 1) return 0;
    for (int i = 0; i < stack->axes; i++) {
        stack->shape[i] = a->view->shape[i];
        stack->steps[i] = stack->shape[i] > 1 ? a->view->strides[i] / 4 : 0;
        if (stack->shape[i] > 1 && a->view->strides[i] % 4) return 0;
    }
    return 1;
}

/* matmul(a, b, bias, out, accumulate), for two stacks of one shape */
FUNCTION(matmul, "ssoFn") {
    Strided left, right;
    if (!read_strided(a, &left) || !read_strided(a + 1, &right) || left.axes != right.axes)
        return BAD_SIZES;
    const int last = left.axes - 1;
    const int64_t depth = left.shape[last], width = right.shape[last];
    if (memcmp(left.shape, right.shape, (last - 1) * sizeof(int64_t))) return BAD_SIZES;
    if (right.shape[last - 1] != depth || !is_absent_or(a + 2, width)) return BAD_SIZES;
    if (a[3].size != times(a[0].size / depth, width)) return BAD_SIZES;
    return multiply_stacks(kernels, &left, &right, a[2].data, a[4].size > 0, a[3].data);
}

/* transpose(stack, out, rows, columns) */
FUNCTION(transpose, "fFnn") {
    const int64_t count = quotient(a[0].size, times(a[2].size, a[3].size));
    if (!count || !same_sizes(a, 2)) return BAD_SIZES;
    transpose_stack(kernels, count, a[2].size, a[3].size, a[0].data, a[1].data);
    return DONE;
}

static int64_t packed_size(Table kernels, int64_t groups, int64_t depth, int64_t width) {
    return times(times(groups, depth), rounded_up(width, kernels->panel_width));
}

/* pack(data, sources, slots, width, step, groups, group_step, panels) */
FUNCTION(pack, "fttnnnnF") {
    const Matrix first = {a[1].size, a[3].size, a[4].size, a[0].data, a[1].data, a[2].data};
    const int64_t size = a[0].size, groups = a[5].size, group_step = a[6].size;
    if (!first.width || !groups || a[2].size != first.depth) return BAD_SIZES;
    if (a[7].size != packed_size(kernels, groups, first.depth, first.width)) return BAD_SIZES;
    if (!first.depth) return DONE;
    const int64_t farthest = times(first.width - 1, first.step) + times(groups - 1, group_step);
    if (reach(a + 1, size) + farthest >= size || reach(a + 2, first.depth) == first.depth)
        return BAD_SIZES;
    pack_groups(kernels, &first, groups, group_step, a[7].data);
    return DONE;
}

/* Convolution and pooling */

/* (x, batch, channels, channels_first, lines, before, length, padded_length, corners, taps) */
#define WINDOWS "fnnntnnntt"

/* Reads those. Returns 0 if they do not fit. */
static int read_windows(const Argument *a, Windows *w) {
    *w = (Windows){
        .data = a[0].data, .batch = a[1].size, .channels = a[2].size,
        .pixels = quotient(a[0].size, times(a[1].size, a[2].size)),
        .channels_first = a[3].size > 0, .lines = a[4].data, .line_count = a[4].size,
        .before = a[5].size, .length = a[6].size, .padded_length = a[7].size,
        .corners = a[8].data, .places = a[8].size, .taps = a[9].data, .tap_count = a[9].size,
    };
    const int64_t stored = quotient(w->pixels, w->length);
    const int64_t padded = times(w->line_count, w->padded_length);
    if (!stored || !w->places || reach(a + 4, stored + 1) > stored) return 0;
    if (w->before + w->length > w->padded_length || w->corners[0] < 0) return 0;
    if (times(times(padded, w->batch), w->channels) == MAX_COUNT) return 0;
    int falls = 0;
    for (int64_t i = 1; i < w->places; i++) falls |= w->corners[i] < w->corners[i - 1];
    w->span = reach(a + 9, padded) + 1;
    return !falls && w->corners[w->places - 1] <= padded - w->span;
}

/* Reads (outputs, bias, addend, rectify, out), from the 13th argument on. */
static int read_convolution(const Argument *a, const Windows *x, Convolution *c) {
    *c = (Convolution){
        .outputs = a[12].size, .bias = a[13].data, .addend = a[14].data, .rectify = a[15].size > 0,
        .out = a[16].data, .out_pixels = quotient(a[16].size, times(x->batch, a[12].size)),
    };
    return is_absent_or(a + 13, c->outputs) && is_absent_or(a + 14, a[16].size);
}

/* convolve(WINDOWS, filters, groups, outputs, bias, addend, rectify, out, out_places) */
FUNCTION(convolve, WINDOWS "fnnoonFu") {
    Windows x;
    Convolution c;
    if (!read_windows(a, &x) || !read_convolution(a, &x, &c)) return BAD_SIZES;
    const int64_t groups = c.groups = a[11].size, outputs = c.outputs;
    c.filters = a[10].data;
    c.out_places = a[17].data;
    const int64_t inputs = quotient(x.channels, groups), width = quotient(outputs, groups);
    const int64_t filters = is_depthwise(x.channels, outputs, groups)
                                ? packed_size(kernels, 1, x.tap_count, outputs)
                                : packed_size(kernels, groups, times(x.tap_count, inputs), width);
    if (!inputs || !width || a[10].size != filters) return BAD_SIZES;
    if (c.out_places ? a[17].size != x.places || reach(a + 17, c.out_pixels) == c.out_pixels
                     : c.out_pixels != x.places)
        return BAD_SIZES;
    return convolve(kernels, &x, &c);
}

/* weight_gradient(WINDOWS, gy, groups, gW) */
FUNCTION(weight_gradient, WINDOWS "fnF") {
    Windows x;
    if (!read_windows(a, &x)) return BAD_SIZES;
    const int64_t groups = a[11].size, outputs = quotient(a[10].size, times(x.batch, x.places));
    const int64_t depth = times(quotient(x.channels, groups), x.tap_count);
    if (!depth || !quotient(outputs, groups) || a[12].size != times(depth, outputs))
        return BAD_SIZES;
    return weight_gradient(kernels, &x, a[10].data, groups, outputs, a[12].data);
}

static int fits_tiles(const Windows *x, const Argument *places, int64_t pixels) {
    return x->tap_count == 16 && places->size == 4 * x->places && pixels &&
           reach(places, pixels + 1) <= pixels;
}

static int fits_planes(Table kernels, const Argument *planes, int64_t inputs, int64_t outputs) {
    const int64_t size = packed_size(kernels, 1, inputs, outputs);
    return size && planes->size == 16 * (size + 16);
}

/* tile_filters(panels, inputs, outputs, planes) */
FUNCTION(tile_filters, "fnnF") {
    const int64_t inputs = a[1].size, outputs = a[2].size;
    if (a[0].size != packed_size(kernels, 9, inputs, outputs)) return BAD_SIZES;
    if (!fits_planes(kernels, a + 3, inputs, outputs)) return BAD_SIZES;
    tile_all_filters(kernels, inputs, outputs, a[0].data, a[3].data);
    return DONE;
}

/* convolve_tiles(WINDOWS, places, planes, outputs, bias, addend, rectify, out) */
FUNCTION(convolve_tiles, WINDOWS "tfnoonF") {
    Windows x;
    Convolution c;
    if (!read_windows(a, &x) || !read_convolution(a, &x, &c)) return BAD_SIZES;
    c.filters = a[11].data;
    c.out_places = a[10].data;
    if (!fits_tiles(&x, a + 10, c.out_pixels)) return BAD_SIZES;
    if (!fits_planes(kernels, a + 11, x.channels, c.outputs)) return BAD_SIZES;
    return convolve_tiles(kernels, &x, &c);
}

/* tiled_weight_gradient(WINDOWS, places, gy, gW) */
FUNCTION(tiled_weight_gradient, WINDOWS "tfF") {
    Windows x;
    if (!read_windows(a, &x)) return BAD_SIZES;
    const int64_t outputs = quotient(a[12].size, 9 * x.channels);
    const int64_t pixels = quotient(a[11].size, times(x.batch, outputs));
    if (!fits_tiles(&x, a + 10, pixels)) return BAD_SIZES;
    return tiled_weight_gradient(kernels, &x, a[11].data, a[10].data, pixels, outputs, a[12].data);
}

static int read_pooling(const Argument *a, Windows *x) {
    return read_windows(a, x) && x->tap_count && x->tap_count <= INT32_MAX &&
           a[10].size == times(times(x->batch, x->places), x->channels);
}

/* max_pool(WINDOWS, y, picks) */
FUNCTION(max_pool, WINDOWS "FP") {
    Windows x;
    if (!read_pooling(a, &x) || !same_sizes(a + 10, 2)) return BAD_SIZES;
    x.border = -__builtin_inff();
    return pool(kernels, &x, 1, a[10].data, a[11].data);
}

/* sum_pool(WINDOWS, y, divisor) */
FUNCTION(sum_pool, WINDOWS "Fx") {
    Windows x;
    if (!read_pooling(a, &x)) return BAD_SIZES;
    return pool(kernels, &x, a[11].number, a[10].data, NULL);
}

/* The next two start with (padded, batch, channels, corners, taps, values). */

static Overlaps overlaps_of(const Argument *a) {
    return (Overlaps){a[3].size, a[4].size, a[2].size, a[3].data, a[4].data};
}

static Outcome run_overlaps(Call *call, Part part, int64_t run) {
    const Argument *a = call->a;
    const int64_t batch = a[1].size, planes = times(batch, a[2].size);
    const int64_t pixels = quotient(a[0].size, planes);
    if (reach(a + 3, pixels) + reach(a + 4, pixels) + greatest(run, 1) > pixels) return BAD_SIZES;
    const int64_t per_window = run ? times(run, a[4].size) : 1;
    if (a[5].size != times(times(planes, a[3].size), per_window)) return BAD_SIZES;
    parallel(batch, covering(GRAIN, a[0].size / batch), part, call);
    return DONE;
}

static float *cleared_image(const Argument *a, int64_t sample) {
    const int64_t size = a[0].size / a[1].size;
    return memset(at(a, sample * size), 0, size * sizeof(float));
}

PART(put_picks_part) {
    const Overlaps w = overlaps_of(a);
    for (int64_t i = first, size = a[5].size / a[1].size; i < first + count; i++)
        kernels->put_picks(&w, at(a + 5, i * size), (int32_t *)a[6].data + i * size,
                           cleared_image(a, i));
}

/* put_picks(..., picks) */
FUNCTION(put_picks, "Fnnttfp") {
    return same_sizes(a + 5, 2) ? run_overlaps(call, put_picks_part, 0) : BAD_SIZES;
}

PART(overlap_add_part) {
    const Overlaps w = overlaps_of(a);
    for (int64_t i = first, size = a[5].size / a[1].size; i < first + count; i++)
        kernels->overlap_add(&w, at(a + 5, i * size), a[6].size, cleared_image(a, i));
}

/* overlap_add(..., run) */
FUNCTION(overlap_add, "Fnnttfn") {
    return run_overlaps(call, overlap_add_part, a[6].size);
}

/* Columns. First comes a number of matrices, each with its own values for the columns. */

static float *share(const Argument *a, int which, int64_t matrix) {
    return at(a + which, a[which].size / a[0].size * matrix);
}

static Outcome run_matrices(Call *call, Part part) {
    parallel(call->a[0].size, covering(GRAIN, call->a[1].size / call->a[0].size), part, call);
    return call->failed ? NO_MEMORY : DONE;
}

PART(column_sums_part) {
    const int64_t values = a[5].size / (a[3].data ? 2 : 1);
    for (int64_t i = first; i < first + count; i++)
        if (column_sums(kernels, a[1].size / values, values / a[0].size, share(a, 1, i),
                        share(a, 2, i), share(a, 3, i), share(a, 4, i), share(a, 5, i)) != DONE)
            call->failed = 1;
}

/* column_sums(count, a, a_center, b, b_center, sums), with the middle three all given or None */
FUNCTION(column_sums, "nfoooF") {
    const int centered = a[2].data || a[3].data || a[4].data;
    const int64_t values = quotient(a[5].size, 1 + centered);
    if (!quotient(values, a[0].size) || !quotient(a[1].size, values)) return BAD_SIZES;
    if (centered && (a[2].size != values || a[3].size != a[1].size || a[4].size != values))
        return BAD_SIZES;
    return run_matrices(call, column_sums_part);
}

PART(affine_part) {
    for (int64_t i = first; i < first + count; i++)
        if (map_columns(kernels, a[1].size / a[2].size, a[2].size / a[0].size, share(a, 1, i),
                        share(a, 2, i), share(a, 3, i), share(a, 4, i), share(a, 5, i),
                        share(a, 6, i), share(a, 7, i)) != DONE)
            call->failed = 1;
}

/* affine(count, x, center, scale, shift, other, other_scale, y) */
FUNCTION(affine, "nffffooF") {
    const int64_t size = a[1].size, values = a[2].size;
    if (!quotient(values, a[0].size) || !quotient(size, values)) return BAD_SIZES;
    if (!same_sizes(a + 2, 3) || a[7].size != size) return BAD_SIZES;
    if ((a[5].data || a[6].data) && (a[5].size != size || a[6].size != values)) return BAD_SIZES;
    return run_matrices(call, affine_part);
}

/* Elementwise kernels. Their arrays come first, in the order of kernels.h. */

static Outcome run_elements(Call *call, Part part, int arrays) {
    if (!same_sizes(call->a, arrays)) return BAD_SIZES;
    parallel(call->a[0].size, GRAIN, part, call);
    return DONE;
}

PART(activate_part) {
    kernels->activate(count, a[2].size, a[3].number, at(a, first), at(a + 1, first));
}

FUNCTION(activate, "fFnx") {
    return a[2].size < ACTIVATION_COUNT ? run_elements(call, activate_part, 2) : BAD_SIZES;
}

PART(activation_gradient_part) {
    kernels->activation_gradient(count, a[3].size, a[4].number, at(a, first), at(a + 1, first),
                                 at(a + 2, first));
}

FUNCTION(activation_gradient, "ffFnx") {
    return a[3].size < ACTIVATION_COUNT ? run_elements(call, activation_gradient_part, 3) : BAD_SIZES;
}

PART(sgd_part) { kernels->sgd(count, at(a, first), at(a + 1, first), a[2].number); }

FUNCTION(sgd, "Ffx") { return run_elements(call, sgd_part, 2); }

PART(momentum_sgd_part) {
    kernels->momentum_sgd(count, at(a, first), at(a + 1, first), at(a + 2, first), a[3].number,
                          a[4].number);
}

FUNCTION(momentum_sgd, "FfFxx") { return run_elements(call, momentum_sgd_part, 3); }

PART(adam_part) {
    const AdamStep step = {a[4].number, a[5].number, a[6].number,
                           a[7].number, a[8].number, a[9].number};
    kernels->adam(count, at(a, first), at(a + 1, first), at(a + 2, first), at(a + 3, first), step);
}

FUNCTION(adam, "FfFFxxxxxx") { return run_elements(call, adam_part, 4); }

/* Kernels along rows. First comes the length of a row, and then the arrays that have such rows. */

#define ROW(i) at(a + (i), first * a[0].size)

static int64_t rows_of(const Argument *a) { return quotient(a[1].size, a[0].size); }

static Outcome run_rows(Call *call, Part part, int arrays) {
    const Argument *a = call->a;
    if (!rows_of(a) || !same_sizes(a + 1, arrays)) return BAD_SIZES;
    parallel(rows_of(a), covering(GRAIN / 4, a[0].size), part, call);
    return DONE;
}

PART(softmax_part) { kernels->softmax(count, a[0].size, ROW(1), a[3].size > 0, ROW(2)); }

/* softmax(n, x, y, logarithm) */
FUNCTION(softmax, "nfFn") { return run_rows(call, softmax_part, 2); }

PART(softmax_gradient_part) {
    kernels->softmax_gradient(count, a[0].size, ROW(1), ROW(2), a[4].size > 0, ROW(3));
}

/* softmax_gradient(n, y, gy, gx, logarithm) */
FUNCTION(softmax_gradient, "nffFn") { return run_rows(call, softmax_gradient_part, 3); }

PART(cross_entropy_part) {
    kernels->cross_entropy(count, a[0].size, ROW(1), (int64_t *)a[3].data + first,
                           at(a + 4, first), ROW(2));
}

/* cross_entropy(n, x, slopes, labels, losses) */
FUNCTION(cross_entropy, "nfFtF") {
    if (a[3].size != rows_of(a) || !same_sizes(a + 3, 2) || reach(a + 3, a[0].size) == a[0].size)
        return BAD_SIZES;
    return run_rows(call, cross_entropy_part, 2);
}

PART(standardize_part) {
    kernels->standardize(count, a[0].size, ROW(1), a[4].number, ROW(2), at(a + 3, first));
}

/* standardize(n, x, y, inv_std, eps) */
FUNCTION(standardize, "nfFFx") {
    return a[3].size == rows_of(a) ? run_rows(call, standardize_part, 2) : BAD_SIZES;
}

PART(standardize_gradient_part) {
    kernels->standardize_gradient(count, a[0].size, ROW(1), ROW(2), at(a + 4, first), ROW(3));
}

/* standardize_gradient(n, y, gy, gx, inv_std) */
FUNCTION(standardize_gradient, "nffFf") {
    return a[4].size == rows_of(a) ? run_rows(call, standardize_gradient_part, 3) : BAD_SIZES;
}

PART(blend_part) {
    const int64_t n = a[0].size, size = a[3].size, out_size = a[4].size;
    for (int64_t row = first; row < first + count; row++)
        kernels->blend(n, a[5].size / out_size, out_size, (int64_t *)a[5].data + row % out_size,
                       at(a + 6, row % out_size), at(a + 1, row / out_size * size * n),
                       at(a + 2, row * n));
}

/* blend(n, x, y, size, out_size, sources, weights) takes each `size` rows of x to `out_size`. */
FUNCTION(blend, "nfFnntf") {
    const int64_t size = a[3].size, rows = times(quotient(rows_of(a), size), a[4].size);
    if (!rows || a[2].size != times(rows, a[0].size) || !same_sizes(a + 5, 2)) return BAD_SIZES;
    if (!quotient(a[5].size, a[4].size) || reach(a + 5, size) == size) return BAD_SIZES;
    parallel(rows, covering(GRAIN, a[0].size), blend_part, call);
    return DONE;
}

#define GATES(i) at(a + (i), 4 * first * a[0].size)

PART(lstm_part) { kernels->lstm(count, a[0].size, GATES(4), GATES(5), ROW(1), ROW(2), ROW(3)); }

/* lstm(n, c_before, c, h, gates, lateral) */
FUNCTION(lstm, "nfFFFo") {
    if (a[4].size != 4 * a[1].size || !is_absent_or(a + 5, a[4].size)) return BAD_SIZES;
    return run_rows(call, lstm_part, 3);
}

PART(lstm_gradient_part) {
    kernels->lstm_gradient(count, a[0].size, GATES(6), ROW(1), ROW(2), ROW(3), ROW(4), ROW(5),
                           GATES(7));
}

/* lstm_gradient(n, c_before, c, gy, gh, gc, gates, slopes) */
FUNCTION(lstm_gradient, "nffffFfF") {
    if (a[6].size != 4 * a[1].size || !same_sizes(a + 6, 2)) return BAD_SIZES;
    return run_rows(call, lstm_gradient_part, 5);
}

/* Settings */

/* Lists the tables that this processor can run, fastest last, and returns their number. */
static int runnable(const Kernels *tables[3]) {
    int count = 0;
    tables[count++] = &baseline_kernels;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        tables[count++] = &avx2_kernels;
        if (__builtin_cpu_supports("avx512f")) tables[count++] = &avx512_kernels;
    }
#endif
    return count;
}

static PyObject *instruction_sets(PyObject *self, PyObject *unused) {
    const Kernels *tables[3];
    const int count = runnable(tables);
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(tables[i]->name);
        if (!name || PyTuple_SetItem(names, i, name)) Py_CLEAR(names);
    }
    return names;
}

/* select(name) returns the width of a panel. */
static PyObject *select_kernels(PyObject *self, PyObject *arguments) {
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name)) return NULL;
    const Kernels *tables[3];
    for (int i = runnable(tables); i--;) {
        if (!strcmp(name, tables[i]->name)) {
            selected = tables[i];
            return PyLong_FromLongLong(selected->panel_width);
        }
    }
    return PyErr_Format(PyExc_ValueError, "select: this processor cannot run %s", name);
}

static PyObject *set_threads(PyObject *self, PyObject *arguments) {
    int count;
    if (!PyArg_ParseTuple(arguments, "i", &count)) return NULL;
    if (count < 1 || count > MAX_THREADS)
        return PyErr_Format(PyExc_ValueError, "set_threads: needs 1 to %d, got %d", MAX_THREADS,
                            count);
    Py_BEGIN_ALLOW_THREADS
    set_thread_count(count);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

/* to_cache_line(floats) returns how many come before the first that starts a cache line. */
static PyObject *to_cache_line(PyObject *self, PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)) return NULL;
    const size_t bytes = -(uintptr_t)view.buf & 63;
    PyBuffer_Release(&view);
    return PyLong_FromSize_t(bytes / sizeof(float));
}

/* keep_freed_memory(bytes) gives this thread's arrays to memory.c, unless they have a handler. */
static PyObject *keep_freed_memory(PyObject *self, PyObject *arguments) {
    enum { SET_HANDLER = 304, GET_HANDLER = 305 }; /* in the table of NumPy's C functions */
    int bytes;
    const char *home; /* the module that has the table */
    if (!PyArg_ParseTuple(arguments, "is", &bytes, &home)) return NULL;
    PyObject *module = PyImport_ImportModule(home);
    PyObject *table = module ? PyObject_GetAttrString(module, "_ARRAY_API") : NULL;
    void **api = table ? PyCapsule_GetPointer(table, NULL) : NULL;
    Py_XDECREF(table);
    Py_XDECREF(module);
    PyObject *old = api ? ((PyObject * (*)(void)) api[GET_HANDLER])() : NULL;
    MemoryHandler *handler = old ? PyCapsule_GetPointer(old, "mem_handler") : NULL;
    Py_XDECREF(old);
    if (!handler) return NULL;
    if (bytes < 0 || strcmp(handler->name, "default_allocator")) Py_RETURN_NONE;
    if (!(handler = keeping_handler(handler, bytes))) Py_RETURN_NONE;
    PyObject *ours = PyCapsule_New(handler, "mem_handler", NULL);
    old = ours ? ((PyObject * (*)(PyObject *)) api[SET_HANDLER])(ours) : NULL;
    Py_XDECREF(ours);
    if (!old) return NULL;
    Py_DECREF(old);
    Py_RETURN_NONE;
}

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))name##_call, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(matmul),
    METHOD(transpose),
    METHOD(pack),
    METHOD(convolve),
    METHOD(weight_gradient),
    METHOD(tile_filters),
    METHOD(convolve_tiles),
    METHOD(tiled_weight_gradient),
    METHOD(max_pool),
    METHOD(sum_pool),
    METHOD(put_picks),
    METHOD(overlap_add),
    METHOD(column_sums),
    METHOD(affine),
    METHOD(activate),
    METHOD(activation_gradient),
    METHOD(sgd),
    METHOD(momentum_sgd),
    METHOD(adam),
    METHOD(softmax),
    METHOD(softmax_gradient),
    METHOD(cross_entropy),
    METHOD(standardize),
    METHOD(standardize_gradient),
    METHOD(blend),
    METHOD(lstm),
    METHOD(lstm_gradient),
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {"select", select_kernels, METH_VARARGS, NULL},
    {"set_threads", set_threads, METH_VARARGS, NULL},
    {"keep_freed_memory", keep_freed_memory, METH_VARARGS, NULL},
    {"to_cache_line", to_cache_line, METH_O, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_c", NULL, -1, methods};

PyMODINIT_FUNC PyInit__c(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddIntConstant(module, "_interface", INTERFACE)) Py_CLEAR(module);
    return module;
}
