/* The boundary with Python. Only calls.c, plans.c and module.c include its headers. */
#include <Python.h>
#include <string.h>

#include "functions.h"

#define MAX_ARGUMENTS 32
#define MAX_BUFFERS 64 /* of a plan */

/* A Python object, in a form that is read without the GIL. It may be several things at once. */
struct Argument {
    int is_none, is_count, is_number, is_array, is_contiguous;
    Count count;
    Number number;
    Dtype dtype;
    Strided array;
    int buffer; /* in a plan, the one whose start is to be added to the array's address; or 0 */
    int is_held;
    Py_buffer view;
};

struct Call {
    const Function *function;
    const Argument *arguments;
    Py_ssize_t given, wanted;
    const Argument *buffers; /* of a plan, from 1 */
    const char *bad_name, *needs; /* of the first argument that was not as it must be */
    Py_ssize_t bad;
    PyObject *error; /* its kind */
};

extern Table selected;

/* It cannot fail. What it holds of an array lasts until `drop`. */
void take(Argument *argument, PyObject *object);
void drop(Argument *argument);

/* Returns the function with that name for some kernels, or NULL. */
const Function *function_named(const char *name, Table kernels);

/* Returns True or False, or NULL with an exception. `objects` may be NULL. */
PyObject *result_of(const Call *call, Outcome outcome, PyObject *const *objects);

/* Adds every registered function to the module. Returns 0, or -1 with an exception. */
int add_functions(PyObject *module);

PyObject *make_plan(PyObject *self, PyObject *calls);
PyObject *run_plan(PyObject *self, PyObject *const *objects, Py_ssize_t count);
