// Just enough of CUDA for a kernel that CuPy has generated to run on the host.
#ifdef USES_FLOAT16
#include <cuda_fp16.h>
#endif
#include <math.h>
#include <pthread.h>

#include <cassert>
#include <cstddef>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#undef __device__
#undef __global__
#undef __host__
#undef __shared__
#define __device__
#define __global__
#define __host__
#define __shared__ alignas(16) static
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

struct Dimension { unsigned x; };
static thread_local Dimension threadIdx;
static Dimension blockIdx, blockDim, gridDim;
static pthread_barrier_t barrier;
static void __syncthreads() { pthread_barrier_wait(&barrier); }
template <class T> T atomicAdd(T* p, T v) { T old = *p; *p += v; return old; }

#include <cupy/carray.cuh>
#ifdef USES_FLOAT16
#define __CUDACC_VER_MAJOR__ 13
#include <cupy/float16.cuh>
#endif

// An array that notices a flat index out of range, and does not follow it.
static int faults;
template <class T, int N, bool C, bool I> struct Checked : CArray<T, N, C, I> {
    using Base = CArray<T, N, C, I>;
    using Base::operator[];
    T& operator[](ptrdiff_t i) const {
        static T sink;
        if (i < 0 || i >= this->size()) { faults = 1; return sink; }
        return const_cast<Checked*>(this)->Base::operator[](i);
    }
    T& operator[](ptrdiff_t i) { return std::as_const(*this)[i]; }
    T& operator[](int i) const { return (*this)[ptrdiff_t(i)]; }
    T& operator[](int i) { return (*this)[ptrdiff_t(i)]; }
    T& operator[](long long i) const { return (*this)[ptrdiff_t(i)]; }
    T& operator[](long long i) { return (*this)[ptrdiff_t(i)]; }
};

template <class... A, size_t... I>
void call(void (*kernel)(A...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<A*>(arguments[I])...);
}

// Blocks and threads run last to first, which shows up code that counts on their order.
template <class... A>
int run_grid(void (*kernel)(A...), void** arguments, unsigned blocks, unsigned threads, int together) {
    faults = 0, gridDim.x = blocks, blockDim.x = threads;
    pthread_barrier_init(&barrier, nullptr, together ? threads : 1);
    for (blockIdx.x = blocks; blockIdx.x--;) {
        std::vector<std::thread> running;
        for (unsigned t = threads; t--;) {
            auto body = [=] { threadIdx.x = t; call(kernel, arguments, std::index_sequence_for<A...>{}); };
            if (together) running.emplace_back(body); else body();
        }
        for (auto& thread : running) thread.join();
    }
    pthread_barrier_destroy(&barrier);
    return faults;
}
