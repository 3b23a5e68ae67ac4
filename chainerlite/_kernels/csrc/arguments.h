/* The types of the arguments that come from Python, and arithmetic for checking their sizes. */
#pragma once

#include <stddef.h>

#include "kernels.h"

#define MAX_COUNT (INT64_C(1) << 48) /* more than any array holds, and safe to add up */
#define MAX_AXES 8

#define MAX_OPERANDS 24

/* A call from Python. Each type T has a `read_T`, which takes the call's next argument. If one of
 * them fails, the function does not run. */
typedef struct Call Call;
typedef struct Argument Argument;

typedef int64_t Count; /* from 0 up to MAX_COUNT */
typedef int Flag;
typedef float Number;

Count read_Count(Call *call, const char *name);
Number read_Number(Call *call, const char *name);
static inline Flag read_Flag(Call *call, const char *name) { return read_Count(call, name) > 0; }

/* A float32 array that is not empty, with steps in elements. That of an axis of size 1 is 0. */
typedef struct {
    float *data;
    int axes, is_writable, is_bool;
    int64_t length, shape[MAX_AXES], steps[MAX_AXES];
} Strided;

Strided read_Strided(Call *call, const char *name);

/* All the arguments that are left. Each may also be an array of bool, or a number. */
typedef struct {
    int count;
    Strided each[MAX_OPERANDS];
} Operands;

Operands read_Operands(Call *call, const char *name);

/* The other arrays are C-contiguous. Their length counts elements, and None has no data. */
typedef enum { FLOAT32, INT32, INT64, BOOL } Dtype;
enum { WRITABLE = 1, OR_NONE = 2 };

void *read_array(Call *call, const char *name, Dtype dtype, int options, int64_t *length);

/* Defines an array type, its reader, and the pointer that a row kernel gets for it. */
#define ARRAY_TYPE(Type, Element, qualifier, dtype, options)                \
    typedef struct { Element *data; int64_t length; } Type;                 \
    typedef Element *qualifier Type##Pointer;                               \
    static inline Type read_##Type(Call *call, const char *name) {          \
        Type array = {0};                                                   \
        array.data = read_array(call, name, dtype, options, &array.length); \
        return array;                                                       \
    }

ARRAY_TYPE(In, const float, restrict, FLOAT32, 0)
ARRAY_TYPE(MaybeIn, const float, restrict, FLOAT32, OR_NONE)
ARRAY_TYPE(Out, float, restrict, FLOAT32, WRITABLE)
ARRAY_TYPE(Offsets, const int64_t, restrict, INT64, 0)
ARRAY_TYPE(MaybeOffsets, const int64_t, restrict, INT64, OR_NONE)
ARRAY_TYPE(PicksIn, const int32_t, restrict, INT32, 0)
ARRAY_TYPE(MaybePicksOut, int32_t, restrict, INT32, WRITABLE | OR_NONE)
/* These are a user's own arrays, which may overlap. */
ARRAY_TYPE(AliasedIn, const float, , FLOAT32, 0)
ARRAY_TYPE(AliasedOut, float, , FLOAT32, WRITABLE)

static inline int is_absent_or(MaybeIn array, int64_t length) {
    return !array.data || array.length == length;
}

static inline const float *element_or_none(MaybeIn array, int64_t index) {
    return array.data ? array.data + index : NULL;
}

/* Returns a * b, or MAX_COUNT if that is less. */
static inline int64_t times(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? MAX_COUNT : least(product, MAX_COUNT);
}

/* Returns how many times `part` goes into `whole`, or 0 if it does not divide it. */
static inline int64_t quotient(int64_t whole, int64_t part) {
    return part && whole % part == 0 ? whole / part : 0;
}

/* Returns the largest offset of a table, or `limit` if any lies outside 0 to `limit`. */
static inline int64_t reach(Offsets table, int64_t limit) {
    const uint64_t *offsets = (const uint64_t *)table.data; /* so that a negative one is huge */
    uint64_t most = 0;
    for (int64_t i = 0; i < table.length; i++) most = offsets[i] > most ? offsets[i] : most;
    return most < (uint64_t)limit ? (int64_t)most : limit;
}
