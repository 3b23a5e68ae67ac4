/* Keeps the pages of freed arrays, so that the next training step need not fault them in again.
 *
 * glibc's own settings cannot do that within a limit: they hold for the whole process, and a heap
 * gives back nothing below its last block in use. Here every free page is in `spans`, and any of
 * them can be unmapped.
 */
#include "memory.h"

#include <stdlib.h>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) /* which has to see each array's end */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SMALLEST (32 << 10)
#define LARGEST (32 << 20)
#define HUGE_PAGES (4 << 20) /* from which NumPy asks for them */
#define MAX_SPANS 1024
/* A process may have 65,530 mappings. Past so many arrays, only those of a MiB get their own. */
#define MANY_ARRAYS 16384
#define CACHE_LINE 64

/* It lies just before the data of every array. */
typedef struct {
    _Alignas(16) size_t size;
    size_t mapped; /* 0 if malloc or NumPy's handler gave the memory */
} Header;

typedef struct {
    char *start;
    size_t size;
} Span;

static const MemoryHandler *numpy;
static Span spans[MAX_SPANS + 1]; /* no two of them touch */
static int span_count, wants_huge_pages;
static size_t kept, page;
static _Atomic size_t limit, arrays;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

/* Before threads.c does the same, so that a fork takes this lock after the workers have ended. */
__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(lock, unlock, unlock);
}

/* Takes `size` bytes off the end of a span. */
static char *cut(int i, size_t size) {
    char *start = spans[i].start + (spans[i].size -= size);
    if (!spans[i].size) spans[i] = spans[--span_count];
    kept -= size;
    return start;
}

/* Returns the smallest span of at least `size` bytes, or -1. */
static int best_fit(size_t size) {
    int best = -1;
    for (int i = 0; i < span_count; i++)
        if (spans[i].size >= size && (best < 0 || spans[i].size < spans[best].size)) best = i;
    return best;
}

/* Adds free pages, joined to their neighbours. They are then the last span. */
static void add(char *start, size_t size) {
    for (int i = span_count; i--;)
        if (spans[i].start + spans[i].size == start || spans[i].start == start + size) {
            const size_t more = spans[i].size;
            char *other = cut(i, more);
            start = other < start ? other : start;
            size += more;
        }
    spans[span_count++] = (Span){start, size};
    kept += size;
}

static void trim(void) {
    while (kept > limit || span_count > MAX_SPANS) {
        const int i = best_fit(0);
        const int is_enough = span_count <= MAX_SPANS && spans[i].size > kept - limit;
        const size_t size = is_enough ? kept - limit : spans[i].size;
        munmap(cut(i, size), size);
    }
}

static char *take(size_t size, int zeroed) {
    lock();
    const int i = best_fit(size);
    char *start = i < 0 ? NULL : cut(i, size);
    unlock();
    if (start) return zeroed ? memset(start, 0, size) : start;
    start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (wants_huge_pages && size >= HUGE_PAGES) madvise(start, size, MADV_HUGEPAGE);
    if (zeroed) return start;
    lock();
    add(start, size); /* New pages tend to lie below a free span, whose own are then used first. */
    start = cut(span_count - 1, size);
    unlock();
    return start;
}

static void *data_after(Header *header, size_t size, size_t mapped) {
    if (!header) return NULL;
    *header = (Header){size, mapped};
    return header + 1;
}

static Header *header_of(void *data) { return (Header *)data - 1; }

/* Returns NULL for a size that is left to others. */
static void *from_spans(size_t size, int zeroed) {
    if (size < (arrays < MANY_ARRAYS ? SMALLEST : 1 << 20) || size > LARGEST || !limit) return NULL;
    const size_t mapped = (size + CACHE_LINE + page - 1) & -page;
    char *start = take(mapped, zeroed);
    if (!start) return NULL;
    arrays++;
    return data_after(header_of(start + CACHE_LINE), size, mapped);
}

/* Returns 0 for memory that came from others. */
static int to_spans(void *data) {
    if (!header_of(data)->mapped) return 0;
    lock();
    add((char *)data - CACHE_LINE, header_of(data)->mapped);
    trim();
    unlock();
    arrays--;
    return 1;
}

/* A size with that of its header. One that would overflow becomes one that no allocator grants. */
static size_t whole(size_t size) { return size > PTRDIFF_MAX ? size : sizeof(Header) + size; }

void *scratch(size_t size) {
    void *data = from_spans(size, 0);
    return data ? data : data_after(malloc(whole(size)), size, 0);
}

void release(void *memory) {
    if (memory && !to_spans(memory)) free(header_of(memory));
}

static void *array_malloc(void *context, size_t size) {
    void *data = from_spans(size, 0);
    return data ? data : data_after(numpy->malloc(numpy->context, whole(size)), size, 0);
}

static void *array_calloc(void *context, size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size)) return NULL;
    void *data = from_spans(size, 1);
    return data ? data : data_after(numpy->calloc(numpy->context, whole(size), 1), size, 0);
}

static void *array_realloc(void *context, void *data, size_t size) {
    Header *old = data ? header_of(data) : NULL;
    const int is_ours = old && old->mapped;
    void *moved = numpy->realloc(numpy->context, is_ours ? NULL : old, whole(size));
    moved = data_after(moved, size, 0);
    if (moved && is_ours) {
        memcpy(moved, data, size < old->size ? size : old->size);
        to_spans(data);
    }
    return moved;
}

static void array_free(void *context, void *data, size_t size) {
    if (data && !to_spans(data))
        numpy->free(numpy->context, header_of(data), whole(header_of(data)->size));
}

MemoryHandler *keeping_handler(const MemoryHandler *numpys, size_t bytes) {
    static MemoryHandler handler = {
        "chainerlite", 1, NULL, array_malloc, array_calloc, array_realloc, array_free,
    };
    const char *huge = getenv("NUMPY_MADVISE_HUGEPAGE");
    wants_huge_pages = !huge || atoi(huge);
    numpy = numpys;
    page = sysconf(_SC_PAGESIZE);
    limit = bytes & -page;
    return &handler;
}
#else
MemoryHandler *keeping_handler(const MemoryHandler *numpys, size_t bytes) { return NULL; }
void *scratch(size_t size) { return malloc(size); }
void release(void *memory) { free(memory); }
#endif
