/* A pool of threads that start on first use. OpenMP's would not survive a fork. */
#define _POSIX_C_SOURCE 200809L
#include "threads.h"

#include "kernels.h"

#define LEAST_WORK 4e5      /* multiplications in a piece: about 10 microseconds */
#define PIECES_PER_THREAD 4 /* so that the others make up for one that is late or slow */

static _Atomic int thread_count = 1;

int64_t pieces_for(double work) {
    const int threads = thread_count, most = threads > 1 ? PIECES_PER_THREAD * threads : 1;
    return work < most * LEAST_WORK ? greatest(1, (int64_t)(work / LEAST_WORK)) : most;
}

static void serial(int64_t total, int64_t grain, Part part, void *job) {
    for (int64_t first = 0; first < total; first += grain)
        part(job, first, least(grain, total - first));
}

#ifdef _WIN32

void set_thread_count(int count) {}

void parallel(int64_t total, int64_t grain, Part part, void *job) {
    serial(total, grain, part, job);
}

#else

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

/* Waking a thread takes longer than many kernels do, so a worker stays awake for about as long
 * as Python needs to get from one to the next. Meanwhile it yields to whoever wants the core. */
#define AWAKE_NANOSECONDS 500000

static pthread_mutex_t owner = PTHREAD_MUTEX_INITIALIZER; /* held by whoever has a job running */
static pthread_t workers[MAX_THREADS];
static int started;

static pthread_mutex_t bed = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarm_bell = PTHREAD_COND_INITIALIZER;
static _Atomic int sleepers, stopping;

/* A thread reads the job only after it has claimed a piece, which keeps the job from ending. So
 * the owner never waits for a worker that has not got round to starting. */
static _Atomic int64_t unclaimed, unfinished;
static struct {
    int64_t total, grain, pieces;
    Part part;
    void *job;
    fenv_t rounding; /* the owner's, which may be flushing subnormal numbers to zero */
} current;

static void do_pieces(int is_worker) {
    for (int64_t left = unclaimed; left; left = unclaimed) {
        if (!atomic_compare_exchange_weak(&unclaimed, &left, left - 1)) continue;
        if (is_worker) fesetenv(&current.rounding);
        const int64_t first = (current.pieces - left) * current.grain;
        current.part(current.job, first, least(current.grain, current.total - first));
        unfinished--;
    }
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void *work(void *unused) {
    while (!stopping) {
        do_pieces(1);
        const int64_t bedtime = nanoseconds() + AWAKE_NANOSECONDS;
        while (!unclaimed && !stopping && nanoseconds() < bedtime) sched_yield();
        if (unclaimed) continue;
        pthread_mutex_lock(&bed);
        sleepers++;
        if (!unclaimed && !stopping) pthread_cond_wait(&alarm_bell, &bed);
        sleepers--;
        pthread_mutex_unlock(&bed);
    }
    return NULL;
}

static void wake(int64_t count) {
    pthread_mutex_lock(&bed);
    for (int64_t i = 0; i < count; i++) pthread_cond_signal(&alarm_bell);
    pthread_mutex_unlock(&bed);
}

/* Waits for any job to end, becomes the owner, and ends the workers. */
static void close_pool(void) {
    pthread_mutex_lock(&owner);
    stopping = 1;
    wake(started);
    while (started) pthread_join(workers[--started], NULL);
    stopping = 0;
}

static void open_pool(void) { pthread_mutex_unlock(&owner); }

/* With no worker alive during a fork, the child inherits no lock that is held, and Python has no
 * threads to warn of. Both processes start new ones when they need them. */
static void prepare_for_forks(void) { pthread_atfork(close_pool, open_pool, open_pool); }

void set_thread_count(int count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    close_pool();
    thread_count = count;
    open_pool();
}

/* If the system has no more threads to give, those that exist do the work. */
static void start_workers(int64_t count) {
    sigset_t all, before; /* signals are for Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started < count && !pthread_create(workers + started, NULL, work, NULL)) started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void parallel(int64_t total, int64_t grain, Part part, void *job) {
    /* While one Python thread has the pool, any other does its own work. */
    if (total <= grain || thread_count == 1 || pthread_mutex_trylock(&owner)) {
        serial(total, grain, part, job);
        return;
    }
    const int64_t pieces = covering(total, grain), helpers = least(thread_count, pieces) - 1;
    if (started < helpers) start_workers(helpers);
    current.total = total;
    current.grain = grain;
    current.pieces = pieces;
    current.part = part;
    current.job = job;
    fegetenv(&current.rounding);
    unfinished = pieces;
    unclaimed = pieces;
    const int64_t missing = helpers - (started - sleepers);
    if (missing > 0) wake(missing);
    do_pieces(0);
    /* The last pieces are running already, and yielding could cost a whole time slice. */
    for (const int64_t patience = nanoseconds() + AWAKE_NANOSECONDS; unfinished;)
        if (nanoseconds() > patience) sched_yield();
    pthread_mutex_unlock(&owner);
}

#endif
