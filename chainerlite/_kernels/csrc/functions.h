/* Makes a function for Python from a list of its arguments. A list is a macro that gives X a type
 * of arguments.h and a name for each of them, in the order in which Python passes them. */
#pragma once

#include "arguments.h"
#include "threads.h"

#define GRAIN 32768 /* elements in a piece of a job that is one pass over memory */

/* Python gets True, MemoryError, ValueError or False. */
typedef enum { DONE, NO_MEMORY, BAD_SIZES, NOT_FINITE } Outcome;

typedef struct Function {
    const char *name;
    Table only_for; /* or NULL, if it serves every instruction set */
    Outcome (*run)(Call *call, Table kernels);
    struct Function *next, *variant; /* with another name, and with the same */
} Function;

void register_function(Function *function);

/* Says whether there were as many arguments as were read, and all as they must be. */
int all_read(const Call *call);

#ifdef TABLE /* this is being compiled once for each instruction set */
#define OWN_TABLE &TABLE
#else
#define OWN_TABLE NULL
#endif

#define FIELD(Type, name, ...) Type name;
#define READ(Type, name, ...) args.name = read_##Type(call, #name);

/* Lets a struct with the fields of a list be a type in other lists. */
#define READER(Type, LIST)                                         \
    static inline Type read_##Type(Call *call, const char *name) { \
        Type args;                                                 \
        LIST(READ)                                                 \
        return args;                                               \
    }

/* Defines such a struct, for arguments that several functions share. */
#define GROUP(Type, LIST) typedef struct { LIST(FIELD) } Type; READER(Type, LIST)

/* Gives Python a function, for which you write `static Outcome run_<name>(Type args)`. That checks
 * every size and offset before it uses any.
 *
 * The struct can be the job that `parallel` hands to each piece, so it has two more fields: the
 * `kernels` that the call started with, and `failed`, for a piece that gets no memory. */
#define FUNCTION(name, Type, LIST)                                          \
    typedef struct { LIST(FIELD) Table kernels; _Atomic int failed; } Type; \
    static Outcome run_##name(Type args);                                   \
    static Outcome call_##name(Call *call, Table kernels) {                 \
        Type args;                                                          \
        LIST(READ)                                                          \
        args.kernels = kernels, args.failed = 0;                            \
        return all_read(call) ? run_##name(args) : BAD_SIZES;               \
    }                                                                       \
    __attribute__((constructor)) static void register_##name(void) {        \
        static Function function = {#name, OWN_TABLE, call_##name};         \
        register_function(&function);                                       \
    }
