/* Takes the arguments of a call from Python, and runs its function without the GIL.
 *
 * Arrays come through the buffer protocol and the limited API, so one build serves every
 * NumPy and every CPython from 3.11.
 */
#include "calls.h"

Table selected = &baseline_kernels;
static Function *functions;

static const struct {
    const char *needs, *formats;
    Py_ssize_t itemsize;
} dtypes[] = {
    [FLOAT32] = {"an aligned array of float32", "f", 4},
    [INT32] = {"an aligned array of int32", "il", 4},
    [INT64] = {"an aligned array of int64", "lq", 8},
    [BOOL] = {"an array of bool", "?", 1},
};

static int holds(const Py_buffer *view, Dtype dtype) {
    const char *format = view->format; /* which may name this machine's byte order */
    format += *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    if (!*format || format[1] || !strchr(dtypes[dtype].formats, *format)) return 0;
    if (view->itemsize != dtypes[dtype].itemsize) return 0;
    return view->buf && !((uintptr_t)view->buf & (view->itemsize - 1)); /* NULL passes for None */
}

static void take_array(Argument *argument) {
    const Py_buffer *view = &argument->view;
    Dtype dtype = FLOAT32;
    while (dtype <= BOOL && !holds(view, dtype)) dtype++;
    /* ctypes leaves the strides out. */
    if (dtype > BOOL || (view->ndim && !view->strides)) return;
    const int shift = __builtin_ctz(view->itemsize);
    Strided *array = &argument->array;
    array->data = view->buf, array->axes = view->ndim, array->length = view->len >> shift;
    array->is_writable = !view->readonly, array->is_bool = dtype == BOOL;
    argument->is_contiguous = PyBuffer_IsContiguous(view, 'C');
    for (int i = 0; i < least(view->ndim, MAX_AXES); i++) {
        array->shape[i] = view->shape[i];
        array->steps[i] = view->shape[i] > 1 ? view->strides[i] >> shift : 0;
        if (view->shape[i] > 1 && view->strides[i] & (view->itemsize - 1)) return;
    }
    argument->is_array = 1, argument->dtype = dtype;
}

void take(Argument *argument, PyObject *object) {
    memset(argument, 0, offsetof(Argument, array));
    argument->buffer = argument->is_held = 0;
    if ((argument->is_none = object == Py_None)) return;
    if (PyObject_CheckBuffer(object)) {
        argument->is_held = !PyObject_GetBuffer(object, &argument->view, PyBUF_RECORDS_RO);
        if (argument->is_held) take_array(argument);
        if (argument->is_held && argument->view.ndim) return;
        PyErr_Clear();
    }
    if (PyIndex_Check(object)) {
        argument->count = PyLong_AsLongLong(object);
        argument->is_count = (uint64_t)argument->count < MAX_COUNT;
        if (!argument->is_count) PyErr_Clear();
    }
    const double number = argument->is_count ? argument->count : PyFloat_AsDouble(object);
    argument->number = (Number)number;
    if (!(argument->is_number = number != -1 || !PyErr_Occurred())) PyErr_Clear();
}

void drop(Argument *argument) {
    if (argument->is_held) PyBuffer_Release(&argument->view);
}

/* Returns the next argument. Past the last, that is one which is nothing at all. */
static const Argument *next(Call *call) {
    static const Argument missing;
    return call->wanted++ < call->given ? call->arguments + call->wanted - 1 : &missing;
}

/* Says whether a condition on the latest argument holds, and if not fails the call. */
static int expect(Call *call, int condition, PyObject *error, const char *name, const char *needs) {
    if (!condition && !call->error) {
        call->error = error, call->bad = call->wanted - 1;
        call->bad_name = name, call->needs = needs;
    }
    return condition;
}

Count read_Count(Call *call, const char *name) {
    const Argument *it = next(call);
    PyObject *error = it->is_number ? PyExc_ValueError : PyExc_TypeError;
    return expect(call, it->is_count, error, name, "a count") ? it->count : 0;
}

Number read_Number(Call *call, const char *name) {
    const Argument *it = next(call);
    return expect(call, it->is_number, PyExc_TypeError, name, "a number") ? it->number : 0;
}

/* A place in a plan has an offset as its address. */
static void *data_of(const Call *call, const Argument *it) {
    const uintptr_t start = it->buffer ? (uintptr_t)call->buffers[it->buffer].array.data : 0;
    return (void *)(start + (uintptr_t)it->array.data);
}

static int is_writable(const Call *call, const Argument *it) {
    return (it->buffer ? call->buffers + it->buffer : it)->array.is_writable;
}

static int expect_dtype(Call *call, const Argument *it, const char *name, Dtype dtype) {
    const int fits = it->is_array && it->dtype == dtype;
    return expect(call, fits, PyExc_TypeError, name, dtypes[dtype].needs);
}

void *read_array(Call *call, const char *name, Dtype dtype, int options, int64_t *length) {
    const Argument *it = next(call);
    if ((it->is_none && options & OR_NONE) || !expect_dtype(call, it, name, dtype)) return NULL;
    expect(call, it->is_contiguous, PyExc_ValueError, name, "C-contiguous");
    if (options & WRITABLE) expect(call, is_writable(call, it), PyExc_ValueError, name, "writable");
    *length = it->array.length;
    return data_of(call, it);
}

static Strided strided(Call *call, const Argument *it, const char *name) {
    if (!it->is_array) return (Strided){0};
    const int fits = it->array.length && it->array.axes <= MAX_AXES;
    expect(call, fits, PyExc_ValueError, name, "of few axes, and not empty");
    Strided array = it->array;
    array.data = data_of(call, it), array.is_writable = is_writable(call, it);
    return array;
}

Strided read_Strided(Call *call, const char *name) {
    const Argument *it = next(call);
    expect_dtype(call, it, name, FLOAT32);
    return strided(call, it, name);
}

Operands read_Operands(Call *call, const char *name) {
    Operands operands;
    for (operands.count = 0; operands.count < MAX_OPERANDS && call->wanted < call->given;) {
        const Argument *it = next(call);
        Strided *operand = operands.each + operands.count++;
        if (it->is_number) {
            *operand = (Strided){.data = (float *)&it->number, .length = 1};
        } else {
            if (it->dtype != BOOL) expect_dtype(call, it, name, FLOAT32);
            *operand = strided(call, it, name);
        }
    }
    return operands;
}

int all_read(const Call *call) { return !call->error && call->wanted == call->given; }

PyObject *result_of(const Call *call, Outcome outcome, PyObject *const *objects) {
    if (outcome == DONE || outcome == NOT_FINITE) return PyBool_FromLong(outcome == DONE);
    if (outcome == NO_MEMORY) return PyErr_NoMemory();
    const char *name = call->function->name;
    if (call->wanted != call->given)
        return PyErr_Format(PyExc_TypeError, "%s: needs %zd arguments, got %zd", name, call->wanted,
                            call->given);
    if (!call->error)
        return PyErr_Format(PyExc_ValueError, "%s: the sizes or offsets do not fit the arrays",
                            name);
    const Argument *bad = call->arguments + call->bad;
    if (bad->is_held && bad->view.ndim)
        return PyErr_Format(call->error, "%s: %s must be %s, got format %s", name, call->bad_name,
                            call->needs, bad->view.format);
    return PyErr_Format(call->error, "%s: %s must be %s, got %R", name, call->bad_name, call->needs,
                        objects ? objects[call->bad] : Py_Ellipsis);
}

static const Function *variant_for(const Function *function, Table kernels) {
    while (function && function->only_for && function->only_for != kernels)
        function = function->variant;
    return function;
}

const Function *function_named(const char *name, Table kernels) {
    const Function *function = functions;
    while (function && strcmp(function->name, name)) function = function->next;
    return variant_for(function, kernels);
}

/* Python calls this for every registered function. The capsule says which. */
static PyObject *dispatch(PyObject *capsule, PyObject *const *objects, Py_ssize_t count) {
    const Table kernels = selected;
    const Function *function = variant_for(PyCapsule_GetPointer(capsule, NULL), kernels);
    if (count > MAX_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "%s: too many arguments", function->name);

    Argument arguments[MAX_ARGUMENTS];
    for (Py_ssize_t i = 0; i < count; i++) take(arguments + i, objects[i]);
    Call call = {function, arguments, count};
    PyThreadState *thread = PyEval_SaveThread();
    const Outcome outcome = function->run(&call, kernels);
    PyEval_RestoreThread(thread);
    PyObject *result = result_of(&call, outcome, objects);
    for (Py_ssize_t i = 0; i < count; i++) drop(arguments + i);
    return result;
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
