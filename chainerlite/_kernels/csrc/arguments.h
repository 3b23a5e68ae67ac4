/* Reads the arguments of a call from Python, and runs its body without the GIL.
 *
 * Arrays come through the buffer protocol and the limited API, so one build serves every
 * NumPy and every CPython from 3.11.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "jobs.h"

#define MAX_ARGUMENTS 18
#define MAX_COUNT (INT64_C(1) << 48) /* more than any array holds, and safe to add up */

static const Kernels *selected = &baseline_kernels;

typedef struct {
    void *data;   /* NULL for None */
    int64_t size; /* an array's number of elements, or the value of a count */
    float number;
    const Py_buffer *view;
} Argument;

/* Returns a * b, or MAX_COUNT if that is less. */
static int64_t times(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? MAX_COUNT : least(product, MAX_COUNT);
}

static int is_format(const Py_buffer *view, const char *formats, Py_ssize_t itemsize) {
    const char *format = view->format; /* which may name this machine's byte order */
    format += *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    return view->itemsize == itemsize && strlen(format) == 1 && strchr(formats, *format) &&
           (uintptr_t)view->buf % itemsize == 0;
}

/* Kinds: f float32, o float32 or None, s float32 with any strides, p int32 picks, t a table of
 * int64, u such a table or None, n a count, x a number. A capital will be written to. */
static int read_argument(PyObject *object, char kind, Argument *argument, Py_buffer *view) {
    *argument = (Argument){.view = view};
    view->obj = NULL;
    if ((kind == 'o' || kind == 'u') && object == Py_None) return 0;
    if (kind == 'x') argument->number = (float)PyFloat_AsDouble(object);
    if (kind == 'n') argument->size = PyLong_AsLongLong(object);
    if (kind == 'n' && (uint64_t)argument->size >= MAX_COUNT && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "C kernel: needs a count, got %R", object);
    if (kind == 'x' || kind == 'n') return PyErr_Occurred() ? -1 : 0;

    const int layout = kind == 's' ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS;
    const int writable = kind < 'a' ? PyBUF_WRITABLE : 0;
    if (PyObject_GetBuffer(object, view, layout | PyBUF_FORMAT | writable)) return -1;
    const int fits = strchr("fFos", kind) ? is_format(view, "f", 4)
                     : strchr("tu", kind) ? is_format(view, "lq", 8)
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

typedef struct {
    Table kernels;
    Argument a[MAX_ARGUMENTS];
    _Atomic int failed; /* to get memory, in a part */
} Call;

/* Returns True, or False if the job gave up on a value that was not finite. */
static PyObject *call(const char *name, const char *kinds,
                      Outcome (*body)(Call *, Table, const Argument *), PyObject *const *objects,
                      Py_ssize_t count) {
    if (count != (Py_ssize_t)strlen(kinds))
        return PyErr_Format(PyExc_TypeError, "%s: needs %zu arguments, got %zd", name,
                            strlen(kinds), count);
    Call made;
    made.kernels = selected;
    made.failed = 0;
    Py_buffer views[MAX_ARGUMENTS];
    Py_ssize_t read = 0;
    int failed = 0;
    for (; read < count && !failed; read++)
        failed = read_argument(objects[read], kinds[read], made.a + read, views + read);
    Outcome outcome = DONE;
    if (!failed) {
        Py_BEGIN_ALLOW_THREADS
        outcome = body(&made, made.kernels, made.a);
        Py_END_ALLOW_THREADS
        if (outcome == NO_MEMORY) PyErr_NoMemory();
        if (outcome == BAD_SIZES)
            PyErr_Format(PyExc_ValueError, "%s: the sizes or offsets do not fit the arrays", name);
    }
    while (read) PyBuffer_Release(views + --read);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(outcome != NOT_FINITE);
}

/* Defines a function of the module. Its body sees `call`, `kernels` and the arguments `a`. */
#define FUNCTION(name, kinds)                                                                  \
    static Outcome name##_body(Call *call, Table kernels, const Argument *a);                  \
    static PyObject *name##_call(PyObject *self, PyObject *const *objects, Py_ssize_t count) { \
        return call(#name, kinds, name##_body, objects, count);                                \
    }                                                                                          \
    static Outcome name##_body(Call *call, Table kernels, const Argument *a)

/* Defines a `Part` whose job is a call. Its body sees `first` and `count` as well. */
#define PART(name)                                                                    \
    static void name##_of(Call *, Table, const Argument *, int64_t, int64_t);         \
    static void name(void *job, int64_t first, int64_t count) {                       \
        Call *call = job;                                                             \
        name##_of(call, call->kernels, call->a, first, count);                        \
    }                                                                                 \
    static void name##_of(Call *call, Table kernels, const Argument *a, int64_t first, \
                          int64_t count)
