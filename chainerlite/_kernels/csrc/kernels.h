/* What the Python module sees of the kernels: one table for each instruction set.
 *
 * The kernels trust their arguments. module.c checks every size and offset first.
 */
#ifndef CHAINERLITE_KERNELS_H
#define CHAINERLITE_KERNELS_H

#include <stdint.h>

#if !defined(__GNUC__) && !defined(__clang__)
#error "The optional C kernels need the vector extensions of GCC or Clang."
#endif

/* out[out_rows[m] + n] = start[n] + sum over k of a[a_rows[m] + a_columns[k]] * b[k, n] */
typedef struct {
    int64_t rows, depth, width;
    const float *a;
    const int64_t *a_rows, *a_columns;
    const float *b;
    int64_t b_stride;
    float *out;
    const int64_t *out_rows;
    const float *start; /* NULL adds to what out holds */
} Product;

/* Windows over channels-last images: element (m, k, c) is at corners[m] + taps[k] + c. */
typedef struct {
    int64_t batch, image_size, places, tap_count, channels;
    const int64_t *corners, *taps;
} Windows;

typedef struct {
    float fade1, fade2, rate, eps, eta, decay; /* fade is 1 - beta */
} AdamStep;

typedef struct {
    const char *name;
    void (*gemm)(const Product *p);
    void (*max_pool)(const Windows *w, const float *x, float *y, int32_t *picks);
    void (*put_picks)(const Windows *w, float *gx, const float *gy, const int32_t *picks);
    /* These two see their matrices as rows of `period` elements, the last perhaps shorter. */
    void (*centered_sums)(int64_t size, int64_t period, const float *a, const float *a_center,
                          const float *b, const float *b_center, float *partial, double *sums);
    void (*affine)(int64_t size, int64_t period, const float *x, const float *center,
                   const float *scale, const float *shift, const float *other,
                   const float *other_scale, float *y);
    void (*relu)(int64_t size, const float *x, float *y);
    void (*relu_gradient)(int64_t size, const float *y, const float *gy, float *gx);
    void (*cross_entropy)(int64_t rows, int64_t classes, const float *x, const int64_t *labels,
                          float *losses, float *slopes);
    void (*sgd)(int64_t size, float *param, const float *grad, float lr);
    void (*momentum_sgd)(int64_t size, float *param, const float *grad, float *v, float lr,
                         float momentum);
    void (*adam)(int64_t size, float *param, const float *grad, float *m, float *v, AdamStep step);
    /* A row of gates, of lateral and of slopes has 4 * n elements, and one of the others n. */
    void (*lstm)(int64_t rows, int64_t n, float *gates, const float *lateral,
                 const float *c_before, float *c, float *h);
    void (*lstm_gradient)(int64_t rows, int64_t n, const float *gates, const float *c_before,
                          const float *c, const float *gy, const float *gh, float *gc,
                          float *slopes);
} Kernels;

extern const Kernels baseline_kernels;
#ifdef __x86_64__
extern const Kernels avx2_kernels, avx512_kernels;
#endif

#endif
