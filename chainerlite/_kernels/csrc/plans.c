/* A plan is a list of calls that were taken from Python once, and then run as one.
 *
 * Where a call has an array, a plan may have a place: (buffer, offset, shape, steps), in floats.
 * Buffer 1 is scratch space that each run gets for itself, and the others are the arrays that the
 * run is given. So a plan never changes, and threads may share it. Its functions check their
 * arguments on every run, as they always do. */
#include "calls.h"
#include "jobs.h"

#define SCRATCH 1

typedef struct {
    const Function *function;
    Py_ssize_t count;
    Argument *arguments;
} Step;

typedef struct {
    Table kernels;
    int64_t extents[MAX_BUFFERS]; /* how many floats each buffer must have */
    Py_ssize_t count;
    Step steps[];
} Plan;

static void free_plan(PyObject *capsule) {
    Plan *plan = PyCapsule_GetPointer(capsule, "plan");
    for (Step *step = plan->steps; step < plan->steps + plan->count; step++) {
        while (step->count) drop(step->arguments + --step->count);
        PyMem_Free(step->arguments);
    }
    PyMem_Free(plan);
}

/* Returns how many floats lie from an array's first to its last, or 0 if a step goes back. */
static int64_t extent_of(const Strided *array) {
    int64_t extent = array->length && array->axes <= MAX_AXES;
    for (int i = 0; extent && i < array->axes; i++)
        extent = array->steps[i] < 0 ? 0 : extent + times(array->shape[i] - 1, array->steps[i]);
    return extent;
}

static Count count_at(PyObject *tuple, Py_ssize_t i) {
    const Count count = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return (uint64_t)count < MAX_COUNT ? count : MAX_COUNT;
}

/* Returns 0 if it is no place. */
static int take_place(Plan *plan, Argument *argument, PyObject *place) {
    int buffer;
    long long offset;
    PyObject *shape, *steps;
    if (!PyArg_ParseTuple(place, "iLO!O!", &buffer, &offset, &PyTuple_Type, &shape, &PyTuple_Type,
                          &steps))
        return 0;
    const Py_ssize_t axes = PyTuple_Size(shape);
    if (buffer < SCRATCH || buffer >= MAX_BUFFERS || (uint64_t)offset >= MAX_COUNT) return 0;
    if (axes > MAX_AXES || axes != PyTuple_Size(steps)) return 0;
    *argument = (Argument){.is_array = 1, .is_contiguous = 1, .dtype = FLOAT32, .buffer = buffer};
    Strided *array = &argument->array;
    *array = (Strided){(float *)(uintptr_t)(offset * sizeof(float)), axes, .length = 1};
    for (int i = axes; i-- && !PyErr_Occurred();) {
        array->shape[i] = count_at(shape, i);
        array->steps[i] = array->shape[i] > 1 ? count_at(steps, i) : 0;
        argument->is_contiguous &= array->shape[i] == 1 || array->steps[i] == array->length;
        array->length = times(array->length, array->shape[i]);
    }
    if (PyErr_Occurred() || !array->length || array->length == MAX_COUNT) return 0;
    plan->extents[buffer] = greatest(plan->extents[buffer], offset + extent_of(array));
    return plan->extents[buffer] < MAX_COUNT;
}

static int take_step(Plan *plan, Step *step, PyObject *call) {
    const Py_ssize_t count = PyTuple_Size(call) - 1;
    const char *name = count < 0 ? NULL : PyUnicode_AsUTF8AndSize(PyTuple_GetItem(call, 0), NULL);
    if (!name || !(step->function = function_named(name, plan->kernels))) return 0;
    if (!(step->arguments = PyMem_Calloc(count + 1, sizeof(Argument)))) return 0;
    while (step->count < count) {
        Argument *argument = step->arguments + step->count++;
        PyObject *object = PyTuple_GetItem(call, step->count);
        if (!PyTuple_Check(object))
            take(argument, object);
        else if (!take_place(plan, argument, object))
            return 0;
    }
    return 1;
}

/* make_plan(calls) takes a tuple of tuples, each a function's name and its arguments. */
PyObject *make_plan(PyObject *self, PyObject *calls) {
    const Py_ssize_t count = PyTuple_Check(calls) ? PyTuple_Size(calls) : 0;
    Plan *plan = PyMem_Calloc(1, sizeof(Plan) + count * sizeof(Step));
    PyObject *capsule = plan ? PyCapsule_New(plan, "plan", free_plan) : PyErr_NoMemory();
    if (!capsule) return PyMem_Free(plan), NULL;
    plan->kernels = selected, plan->count = count;
    int fits = PyTuple_Check(calls);
    for (Py_ssize_t i = 0; fits && i < count; i++)
        fits = take_step(plan, plan->steps + i, PyTuple_GetItem(calls, i));
    if (fits) return capsule;
    PyErr_Clear();
    Py_DECREF(capsule);
    return PyErr_Format(PyExc_ValueError, "make_plan: needs calls of functions, with their places");
}

/* Leaves in `call` the last one that it made. */
static Outcome run_steps(const Plan *plan, Argument *buffers, Call *call) {
    _Atomic int failed = 0;
    void *memory = allocate(plan->extents[SCRATCH], &failed);
    if (!memory) return NO_MEMORY;
    buffers[SCRATCH].array = (Strided){.data = aligned(memory), .is_writable = 1};
    Outcome outcome = DONE;
    for (const Step *step = plan->steps; !outcome && step < plan->steps + plan->count; step++) {
        *call = (Call){step->function, step->arguments, step->count, .buffers = buffers};
        outcome = step->function->run(call, plan->kernels);
    }
    release(memory);
    return outcome;
}

/* run_plan(plan, *arrays) stops and returns False where one of its calls would. */
PyObject *run_plan(PyObject *self, PyObject *const *objects, Py_ssize_t count) {
    if (!count || count >= MAX_BUFFERS || !PyCapsule_IsValid(objects[0], "plan"))
        return PyErr_Format(PyExc_TypeError, "run_plan: needs a plan and its arrays");
    const Plan *plan = PyCapsule_GetPointer(objects[0], "plan");
    Argument buffers[MAX_BUFFERS];
    int fits = 1;
    for (int i = SCRATCH + 1; i <= count; i++) {
        take(buffers + i, objects[i - 1]);
        fits &= buffers[i].is_array && buffers[i].dtype == FLOAT32 &&
                extent_of(&buffers[i].array) >= plan->extents[i];
    }
    for (int i = count + 1; i < MAX_BUFFERS; i++) fits &= !plan->extents[i];
    PyObject *result = NULL;
    if (fits) {
        Call call;
        PyThreadState *thread = PyEval_SaveThread();
        const Outcome outcome = run_steps(plan, buffers, &call);
        PyEval_RestoreThread(thread);
        result = result_of(&call, outcome, NULL);
    } else {
        PyErr_Format(PyExc_ValueError, "run_plan: the arrays do not fit the plan");
    }
    for (int i = SCRATCH + 1; i <= count; i++) drop(buffers + i);
    return result;
}
