/* The Python module, with its settings and constants. The other functions register themselves. */
#include "calls.h"
#include "memory.h"

/* Lists the tables that this processor can run, fastest last, and returns their number. */
static int runnable(Table tables[3]) {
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
    Table tables[3];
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
    Table tables[3];
    for (int i = runnable(tables); i--;) {
        if (!strcmp(name, tables[i]->name)) {
            selected = tables[i];
            return PyLong_FromLongLong(selected->panel_width);
        }
    }
    return PyErr_Format(PyExc_ValueError, "select: this processor cannot run %s", name);
}

#define SET_THREADS(X) X(Count, count)
FUNCTION(set_threads, SetThreads, SET_THREADS)

static Outcome run_set_threads(SetThreads args) {
    if (args.count < 1 || args.count > MAX_THREADS) return BAD_SIZES;
    set_thread_count(args.count);
    return DONE;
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

static PyMethodDef methods[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {"select", select_kernels, METH_VARARGS, NULL},
    {"keep_freed_memory", keep_freed_memory, METH_VARARGS, NULL},
    {"to_cache_line", to_cache_line, METH_O, NULL},
    {"make_plan", make_plan, METH_O, NULL},
    {"run_plan", (PyCFunction)(void (*)(void))run_plan, METH_FASTCALL, NULL},
    {NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_c", .m_size = -1, .m_methods = methods,
};

/* setup.py defines INTERFACE. */
#define CONSTANT(name) {#name, name},
static const struct {
    const char *name;
    long value;
} constants[] = {
    CONSTANT(INTERFACE) CONSTANT(MAX_AXES) CONSTANT(MAX_THREADS) CONSTANT(MAX_BUFFERS)
    CONSTANT(MAX_OPERANDS) CONSTANT(MAX_REGISTERS) CONSTANT(GRADIENT) OPERATIONS(CONSTANT)
};

PyMODINIT_FUNC PyInit__c(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && add_functions(module)) Py_CLEAR(module);
    for (size_t i = 0; module && i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value))
            Py_CLEAR(module);
#ifdef Py_GIL_DISABLED /* The kernels always run without the GIL, so it guards nothing of theirs. */
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED)) Py_CLEAR(module);
#endif
    return module;
}
