/* Reads the arguments of a call from Python, and runs its function without the GIL.
 *
 * Arrays come through the buffer protocol and the limited API, so one build serves every
 * NumPy and every CPython from 3.11.
 */
#include "calls.h"

#define MAX_ARGUMENTS 32

Table selected = &baseline_kernels;
static Function *functions;

struct Call {
    const char *name;
    PyObject *const *objects;
    Py_ssize_t given, wanted, held; /* arguments passed, arguments asked for, and views */
    int failed;
    Py_buffer *views;
    PyThreadState *thread; /* while the GIL is released */
};

void refuse(Call *call) { call->failed = 1; }

/* Returns the next argument, or NULL if the call has failed. */
static PyObject *next_object(Call *call) {
    call->failed |= ++call->wanted > call->given;
    return call->failed ? NULL : call->objects[call->wanted - 1];
}

Count read_Count(Call *call, const char *name) {
    PyObject *object = next_object(call);
    const Count count = object ? PyLong_AsLongLong(object) : 0;
    if ((uint64_t)count < MAX_COUNT) return count;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%s: %s must be a count, got %R", call->name, name, object);
    refuse(call);
    return 0;
}

Number read_Number(Call *call, const char *name) {
    PyObject *object = next_object(call);
    const double number = object ? PyFloat_AsDouble(object) : 0;
    if (number == -1 && PyErr_Occurred()) refuse(call);
    return (Number)number;
}

static const struct {
    const char *name, *formats;
    Py_ssize_t itemsize;
} dtypes[] = {
    [FLOAT32] = {"float32", "f", 4}, [INT32] = {"int32", "il", 4}, [INT64] = {"int64", "lq", 8},
};

static int holds(const Py_buffer *view, Dtype dtype) {
    const char *format = view->format; /* which may name this machine's byte order */
    format += *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    if (strlen(format) != 1 || !strchr(dtypes[dtype].formats, *format)) return 0;
    if (view->itemsize != dtypes[dtype].itemsize) return 0;
    return view->buf && (uintptr_t)view->buf % view->itemsize == 0; /* NULL would pass for None */
}

/* Returns a view that lasts to the end of the call, or NULL if the call has failed. */
static Py_buffer *view_of(Call *call, PyObject *object, const char *name, Dtype dtype, int flags) {
    Py_buffer *view = call->views + call->held;
    if (object && !PyObject_GetBuffer(object, view, flags | PyBUF_FORMAT)) {
        call->held++;
        if (holds(view, dtype)) return view;
        PyErr_Format(PyExc_TypeError, "%s: %s must be an aligned array of %s, got format %s",
                     call->name, name, dtypes[dtype].name, view->format);
    }
    refuse(call);
    return NULL;
}

void *read_array(Call *call, const char *name, Dtype dtype, int options, int64_t *length) {
    PyObject *object = next_object(call);
    if (object == Py_None && options & OR_NONE) return NULL;
    const int flags = PyBUF_C_CONTIGUOUS | (options & WRITABLE ? PyBUF_WRITABLE : 0);
    const Py_buffer *view = view_of(call, object, name, dtype, flags);
    *length = view ? view->len / view->itemsize : 0;
    return view ? view->buf : NULL;
}

Strided read_Strided(Call *call, const char *name) {
    const Py_buffer *view = view_of(call, next_object(call), name, FLOAT32, PyBUF_STRIDES);
    /* ctypes leaves the strides out. */
    if (!view || !view->strides || view->ndim < 2 || view->ndim > MAX_AXES || view->len < 4) {
        refuse(call);
        return (Strided){0};
    }
    Strided stack = {.data = view->buf, .axes = view->ndim, .length = view->len / 4};
    for (int i = 0; i < stack.axes; i++) {
        stack.shape[i] = view->shape[i];
        stack.steps[i] = stack.shape[i] > 1 ? view->strides[i] / 4 : 0;
        if (stack.shape[i] > 1 && view->strides[i] % 4) refuse(call);
    }
    return stack;
}

int start_work(Call *call) {
    if (call->failed || call->wanted != call->given) return 0;
    call->thread = PyEval_SaveThread();
    return 1;
}

/* Python calls this for every registered function. The capsule says which. */
static PyObject *dispatch(PyObject *capsule, PyObject *const *objects, Py_ssize_t count) {
    const Table kernels = selected;
    const Function *function = PyCapsule_GetPointer(capsule, NULL);
    while (function->only_for && function->only_for != kernels) function = function->variant;
    const char *name = function->name;
    if (count > MAX_ARGUMENTS) return PyErr_Format(PyExc_TypeError, "%s: too many arguments", name);

    Py_buffer views[MAX_ARGUMENTS];
    Call call = {.name = name, .objects = objects, .given = count, .views = views};
    const Outcome outcome = function->run(&call, kernels);
    if (call.thread) PyEval_RestoreThread(call.thread);
    while (call.held) PyBuffer_Release(views + --call.held);

    if (call.wanted != count) {
        PyErr_Clear(); /* of an argument that was in the wrong place */
        PyErr_Format(PyExc_TypeError, "%s: needs %zd arguments, got %zd", name, call.wanted, count);
    }
    if (outcome == NO_MEMORY) PyErr_NoMemory();
    if (outcome == BAD_SIZES && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%s: the sizes or offsets do not fit the arrays", name);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(outcome == DONE);
}

void register_function(Function *function) {
    Function **place = &functions;
    while (*place && strcmp((*place)->name, function->name)) place = &(*place)->next;
    while (*place) place = &(*place)->variant;
    *place = function;
}

int add_functions(PyObject *module) {
    int failed = 0;
    for (Function *each = functions; each && !failed; each = each->next) {
        PyMethodDef *method = PyMem_Malloc(sizeof *method); /* for as long as the process runs */
        PyObject *capsule = method ? PyCapsule_New(each, NULL, NULL) : PyErr_NoMemory();
        if (!capsule) return -1;
        *method = (PyMethodDef){each->name, (PyCFunction)(void (*)(void))dispatch, METH_FASTCALL};
        PyObject *callable = PyCFunction_New(method, capsule);
        failed = PyModule_AddObjectRef(module, each->name, callable);
        Py_XDECREF(callable);
        Py_DECREF(capsule);
    }
    return failed;
}
