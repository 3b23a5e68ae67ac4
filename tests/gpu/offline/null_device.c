/* The calls that CuPy makes into CUDA, for a device that does no work. Its memory is the host's,
 * small copies are real, and a launch is only written down. */
#include <Python.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_LAUNCHES (1 << 16)
enum { WARP_SIZE = 10, MULTIPROCESSORS = 16, MAJOR_VERSION = 75, MINOR_VERSION = 76 };
enum { DEVICE_TO_HOST = 2 };

long long waits, launched, launches[MOST_LAUNCHES][2]; /* each a function and its blocks */

int zero(void) { return 0; }
int one(void) { return 1; }
PyObject *nothing(void) { return Py_NewRef(Py_None); }

intptr_t new_handle(void) {
    static intptr_t last;
    return last += 16;
}

PyObject *synchronize(void) {
    waits++;
    return nothing();
}

/* It is an H100. */
int attribute(int which) {
    switch (which) {
    case WARP_SIZE: return 32;
    case MULTIPROCESSORS: return 132;
    case MAJOR_VERSION: return 9;
    case MINOR_VERSION: return 0;
    default: return 1024;
    }
}

/* Pages that are never touched cost nothing. */
intptr_t allocate(size_t size) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return (intptr_t)mmap(NULL, size + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
}

PyObject *copy(intptr_t to, intptr_t from, size_t size, int kind) {
    waits += kind == DEVICE_TO_HOST;
    if (size < 1 << 22) memmove((void *)to, (void *)from, size);
    return nothing();
}

PyObject *launch(intptr_t function, unsigned across, unsigned down, unsigned deep) {
    long long *entry = launches[launched++ % MOST_LAUNCHES];
    entry[0] = function, entry[1] = (long long)across * down * deep;
    return nothing();
}
