/* The Python module: checks every argument, releases the GIL and calls the chosen kernels.
 *
 * Arrays come through the buffer protocol and the limited API, so one build serves every
 * NumPy and every CPython from 3.11.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

#define MAX_ARGUMENTS 10

static const Kernels *kernels = &baseline_kernels;

/* Reading arguments */

typedef struct {
    void *data;   /* NULL for None */
    int64_t size; /* an array's number of elements, or the value of a count */
    float number;
} Argument;

static int is_format(const Py_buffer *view, const char *formats, Py_ssize_t itemsize) {
    return view->itemsize == itemsize && strlen(view->format) == 1 &&
           strchr(formats, view->format[0]) && (uintptr_t)view->buf % itemsize == 0;
}

/* Kinds: f float32, o float32 or None, d float64, p int32 picks, t a table of int64 offsets,
 * n a count, x a number. A capital is an array that will be written to. */
static int read_argument(PyObject *object, char kind, Argument *argument, Py_buffer *view) {
    if (kind == 'o' && object == Py_None) return 0;
    if (kind == 'x') argument->number = (float)PyFloat_AsDouble(object);
    if (kind == 'n') argument->size = PyLong_AsLongLong(object);
    if (kind == 'x' || kind == 'n') return PyErr_Occurred() ? -1 : 0;

    const int writable = kind < 'a' ? PyBUF_WRITABLE : 0;
    if (PyObject_GetBuffer(object, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | writable)) return -1;
    const int fits = strchr("fFo", kind) ? is_format(view, "f", 4)
                     : kind == 'D'       ? is_format(view, "d", 8)
                     : kind == 't'       ? is_format(view, "lq", 8)
                                         : is_format(view, "il", 4);
    if (!fits) {
        PyErr_Format(PyExc_TypeError, "C kernel: needs an aligned array of kind %c, got format %s",
                     kind, view->format);
        return -1;
    }
    argument->data = view->buf;
    argument->size = view->len / view->itemsize;
    return 0;
}

typedef enum { DONE, BAD_SIZES, NO_MEMORY } Outcome;

/* Reads the arguments by their `kinds`, and runs `body` on them without the GIL. */
static PyObject *call(const char *name, const char *kinds, Outcome (*body)(const Argument *),
                      PyObject *const *objects, Py_ssize_t count) {
    if (count != (Py_ssize_t)strlen(kinds))
        return PyErr_Format(PyExc_TypeError, "%s: needs %zu arguments, got %zd", name,
                            strlen(kinds), count);
    Argument arguments[MAX_ARGUMENTS] = {{0}};
    Py_buffer views[MAX_ARGUMENTS] = {{0}};
    Py_ssize_t read = 0;
    while (read < count && !read_argument(objects[read], kinds[read], arguments + read, views + read))
        read++;
    if (read == count) {
        Outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = body(arguments);
        Py_END_ALLOW_THREADS
        if (outcome == NO_MEMORY) PyErr_NoMemory();
        if (outcome == BAD_SIZES)
            PyErr_Format(PyExc_ValueError, "%s: the sizes or offsets do not fit the arrays", name);
    }
    for (Py_ssize_t i = 0; i < count; i++) PyBuffer_Release(views + i);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

#define FUNCTION(name, kinds)                                                                 \
    static Outcome name##_body(const Argument *a);                                            \
    static PyObject *name##_call(PyObject *self, PyObject *const *objects, Py_ssize_t count) { \
        return call(#name, kinds, name##_body, objects, count);                               \
    }                                                                                         \
    static Outcome name##_body(const Argument *a)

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

/* Convolution and pooling */

/* gemm(a, a_rows, a_columns, b, b_stride, out, out_rows, width, start) */
FUNCTION(gemm, "fttfnFtno") {
    const Product p = {
        .rows = a[1].size, .depth = a[2].size, .width = a[7].size,
        .a = a[0].data, .a_rows = a[1].data, .a_columns = a[2].data,
        .b = a[3].data, .b_stride = a[4].size,
        .out = a[5].data, .out_rows = a[6].data, .start = a[8].data,
    };
    const int64_t a_size = a[0].size, b_size = a[3].size, out_size = a[5].size;
    if (p.width < 1 || p.b_stride < p.width || a[6].size != p.rows) return BAD_SIZES;
    if (p.start && a[8].size != p.width) return BAD_SIZES;
    if (reach(a + 6, out_size) > out_size - p.width) return BAD_SIZES;
    if (p.depth && reach(a + 1, a_size) + reach(a + 2, a_size) >= a_size) return BAD_SIZES;
    if (p.depth && (b_size < p.width || (b_size - p.width) / p.b_stride < p.depth - 1))
        return BAD_SIZES;
    kernels->gemm(&p);
    return DONE;
}

/* Reads (images, batch, corners, taps, channels, pooled, picks). Returns 0 if they do not fit. */
static int read_windows(const Argument *a, Windows *w) {
    const int64_t batch = a[1].size, channels = a[4].size, pooled = a[5].size;
    if (batch < 1 || channels < 1 || a[3].size < 1 || a[3].size > INT32_MAX) return 0;
    const int64_t size = a[0].size / batch;
    *w = (Windows){batch, size, a[2].size, a[3].size, channels, a[2].data, a[3].data};
    return reach(a + 2, size) + reach(a + 3, size) <= size - channels && a[6].size == pooled &&
           pooled % (batch * channels) == 0 && pooled / (batch * channels) == w->places;
}

FUNCTION(max_pool, "fnttnFP") {
    Windows w;
    if (!read_windows(a, &w)) return BAD_SIZES;
    kernels->max_pool(&w, a[0].data, a[5].data, a[6].data);
    return DONE;
}

FUNCTION(put_picks, "Fnttnfp") {
    Windows w;
    if (!read_windows(a, &w)) return BAD_SIZES;
    kernels->put_picks(&w, a[0].data, a[5].data, a[6].data);
    return DONE;
}

/* Normalization. A row of few channels is too short a loop, so several rows run as one, with
 * the per-channel values repeated to match. */

static int64_t period_for(int64_t channels) {
    return channels >= 256 ? channels : 16 * channels * ((15 + channels) / channels);
}

static float *repeat(float *to, int64_t period, const Argument *values) {
    for (int64_t i = 0; values->size && i < period; i += values->size)
        memcpy(to + i, values->data, values->size * sizeof(float));
    return to;
}

/* centered_sums(a, a_center, b, b_center, sums) */
FUNCTION(centered_sums, "ffffD") {
    const int64_t size = a[0].size, channels = a[1].size;
    if (!channels || size % channels || a[2].size != size || a[3].size != channels ||
        a[4].size != 2 * channels)
        return BAD_SIZES;
    const int64_t period = period_for(channels);
    double *totals = calloc(period, 2 * sizeof(double) + 4 * sizeof(float)), *sums = a[4].data;
    if (!totals) return NO_MEMORY;
    float *scratch = (float *)(totals + 2 * period);
    kernels->centered_sums(size, period, a[0].data, repeat(scratch, period, a + 1), a[2].data,
                           repeat(scratch + period, period, a + 3), scratch + 2 * period, totals);
    memset(sums, 0, 2 * channels * sizeof(double));
    for (int64_t row = 0; row < period; row += channels) {
        for (int64_t c = 0; c < channels; c++) {
            sums[c] += totals[row + c];
            sums[channels + c] += totals[period + row + c];
        }
    }
    free(totals);
    return DONE;
}

/* affine(x, center, scale, shift, other, other_scale, y) */
FUNCTION(affine, "ffffooF") {
    const int64_t size = a[0].size, channels = a[1].size;
    if (!channels || size % channels || !same_sizes(a + 1, 3) || a[6].size != size)
        return BAD_SIZES;
    if ((a[4].data || a[5].data) && (a[4].size != size || a[5].size != channels)) return BAD_SIZES;
    const int64_t period = period_for(channels);
    float *scratch = calloc(period, 4 * sizeof(float));
    if (!scratch) return NO_MEMORY;
    kernels->affine(size, period, a[0].data, repeat(scratch, period, a + 1),
                    repeat(scratch + period, period, a + 2),
                    repeat(scratch + 2 * period, period, a + 3), a[4].data,
                    repeat(scratch + 3 * period, period, a + 5), a[6].data);
    free(scratch);
    return DONE;
}

/* Elementwise kernels, whose arguments are in the order of kernels.h */

FUNCTION(relu, "fF") {
    if (!same_sizes(a, 2)) return BAD_SIZES;
    kernels->relu(a[0].size, a[0].data, a[1].data);
    return DONE;
}

FUNCTION(relu_gradient, "ffF") {
    if (!same_sizes(a, 3)) return BAD_SIZES;
    kernels->relu_gradient(a[0].size, a[0].data, a[1].data, a[2].data);
    return DONE;
}

FUNCTION(cross_entropy, "ftFF") {
    const int64_t rows = a[1].size, classes = rows ? a[0].size / rows : 0;
    if (reach(a + 1, classes) >= classes || a[2].size != rows || a[3].size != a[0].size)
        return BAD_SIZES;
    kernels->cross_entropy(rows, classes, a[0].data, a[1].data, a[2].data, a[3].data);
    return DONE;
}

FUNCTION(sgd, "Ffx") {
    if (!same_sizes(a, 2)) return BAD_SIZES;
    kernels->sgd(a[0].size, a[0].data, a[1].data, a[2].number);
    return DONE;
}

FUNCTION(momentum_sgd, "FfFxx") {
    if (!same_sizes(a, 3)) return BAD_SIZES;
    kernels->momentum_sgd(a[0].size, a[0].data, a[1].data, a[2].data, a[3].number, a[4].number);
    return DONE;
}

FUNCTION(adam, "FfFFxxxxxx") {
    if (!same_sizes(a, 4)) return BAD_SIZES;
    const AdamStep step = {a[4].number, a[5].number, a[6].number,
                           a[7].number, a[8].number, a[9].number};
    kernels->adam(a[0].size, a[0].data, a[1].data, a[2].data, a[3].data, step);
    return DONE;
}

/* The gates of an LSTM */

static int fits_gates(const Argument *gates, const Argument *state, int64_t n) {
    return n > 0 && state->size % n == 0 && gates->size == 4 * state->size;
}

/* lstm(gates, lateral, c_before, c, h, n) */
FUNCTION(lstm, "FofFFn") {
    const int64_t n = a[5].size;
    if (!fits_gates(a, a + 2, n) || !same_sizes(a + 2, 3) || (a[1].data && !same_sizes(a, 2)))
        return BAD_SIZES;
    kernels->lstm(a[2].size / n, n, a[0].data, a[1].data, a[2].data, a[3].data, a[4].data);
    return DONE;
}

/* lstm_gradient(gates, c_before, c, gy, gh, gc, slopes, n) */
FUNCTION(lstm_gradient, "fffffFFn") {
    const int64_t n = a[7].size;
    if (!fits_gates(a, a + 1, n) || !same_sizes(a + 1, 5) || a[6].size != a[0].size)
        return BAD_SIZES;
    kernels->lstm_gradient(a[1].size / n, n, a[0].data, a[1].data, a[2].data, a[3].data,
                           a[4].data, a[5].data, a[6].data);
    return DONE;
}

/* Choosing the instruction set */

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

static PyObject *select_kernels(PyObject *self, PyObject *arguments) {
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name)) return NULL;
    const Kernels *tables[3];
    for (int i = runnable(tables); i--;) {
        if (!strcmp(name, tables[i]->name)) {
            kernels = tables[i];
            Py_RETURN_NONE;
        }
    }
    return PyErr_Format(PyExc_ValueError, "select: this processor cannot run %s", name);
}

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))name##_call, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(gemm),
    METHOD(max_pool),
    METHOD(put_picks),
    METHOD(centered_sums),
    METHOD(affine),
    METHOD(relu),
    METHOD(relu_gradient),
    METHOD(cross_entropy),
    METHOD(sgd),
    METHOD(momentum_sgd),
    METHOD(adam),
    METHOD(lstm),
    METHOD(lstm_gradient),
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {"select", select_kernels, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_c", NULL, -1, methods};

PyMODINIT_FUNC PyInit__c(void) { return PyModule_Create(&definition); }
