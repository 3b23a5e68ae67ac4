/* Splitting a job over the cores. */
#pragma once

#include <stdint.h>

#define MAX_THREADS 256

/* Does `count` items of a job, from `first` on. */
typedef void (*Part)(void *job, int64_t first, int64_t count);

/* Does `total` items in pieces of `grain`, and returns when all are done.
 *
 * Any thread may get any piece. So that no result depends on that, pieces write to different
 * places, and wherever their bounds affect rounding the grain follows from the shapes alone. */
void parallel(int64_t total, int64_t grain, Part part, void *job);

/* Returns how many pieces so many multiplications are worth, with the threads that there are. */
int64_t pieces_for(double work);

void set_thread_count(int count);
