/* The memory of arrays and of scratch space, of which a limited amount is kept for reuse. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Version 1 of NumPy's PyDataMem_Handler (NEP 49), which is the same in NumPy 1.22 to 2. */
typedef struct {
    char name[127];
    uint8_t version;
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *data, size_t size);
    void (*free)(void *context, void *data, size_t size);
} MemoryHandler;

/* Returns a handler that keeps up to `bytes`, and leaves small and huge arrays to `numpys`.
 * Where the system's allocator is not known to need that, it returns NULL. */
MemoryHandler *keeping_handler(const MemoryHandler *numpys, size_t bytes);

/* The kernels' malloc and free, for any thread. */
void *scratch(size_t size);
void release(void *memory);
