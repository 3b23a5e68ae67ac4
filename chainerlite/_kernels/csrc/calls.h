/* What module.c needs of calls.c. Only those two include Python's headers. */
#include <Python.h>
#include <string.h>

#include "functions.h"

extern Table selected;

/* Adds every registered function to the module. Returns 0, or -1 with an exception. */
int add_functions(PyObject *module);
