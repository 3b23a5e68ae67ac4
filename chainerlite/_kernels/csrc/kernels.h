/* The inner loops, with one table of them for each instruction set.
 *
 * They run on one thread and trust their arguments. module.c checks every size and offset first.
 */
#ifndef CHAINERLITE_KERNELS_H
#define CHAINERLITE_KERNELS_H

#include <stdint.h>

#if !defined(__GNUC__) && !defined(__clang__)
#error "The optional C kernels need the vector extensions of GCC or Clang."
#endif

#define MAX_DEPTH 256     /* of a block of a product, whose few rows of a stay in the L1 cache */
#define BLOCK_COLUMNS 192 /* of a block of b, which stays in the L2 cache */
#define BLOCK_ROWS 192    /* whose offsets are worked out at a time */

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t covering(int64_t size, int64_t step) { return (size + step - 1) / step; }
static inline int64_t rounded_up(int64_t size, int64_t step) { return covering(size, step) * step; }

/* A matrix to be packed: element (slots[k], n) is data[sources[k] + n * step]. */
typedef struct {
    int64_t depth, width, step;
    const float *data;
    const int64_t *sources, *slots; /* no slots: in order */
} Matrix;

/* out[out_rows[m] + n] = sum over k of a[a_rows[m] + a_columns[k]] * b[k, n]
 *
 * b is packed: panel after panel of `panel_width` columns, each in row-major order. */
typedef struct {
    int64_t rows, depth, width;
    const float *a, *a_end, *b;
    const int64_t *a_rows, *a_columns;
    float *out;
    const int64_t *out_rows;
    int accumulate;             /* adds to what out holds */
    const float *bias, *addend; /* may be NULL; the addend is laid out like out */
    int rectify;
} Product;

/* Some windows of padded, channels-last images: (m, k, c) is data[corners[m] + taps[k] + c]. */
typedef struct {
    int64_t count, tap_count, channels;
    const float *data, *end;
    const int64_t *corners, *taps;
} Block;

/* The windows of one padded image that is being written. Its tables count pixels. */
typedef struct {
    int64_t places, tap_count, channels;
    const int64_t *corners, *taps;
} Overlaps;

typedef enum { RELU, LEAKY_RELU, CLIPPED_RELU, SIGMOID, TANH, ELU, SOFTPLUS, ERF } Activation;
enum { ACTIVATION_COUNT = ERF + 1 };

typedef struct {
    float fade1, fade2, rate, eps, eta, decay; /* fade is 1 - beta */
} AdamStep;

typedef struct {
    const char *name;
    int64_t panel_width;

    void (*transpose)(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                      float *to, int64_t to_step);
    void (*pack)(const Matrix *b, float *panels);
    void (*multiply)(const Product *p);
    /* As multiply, but column n reads a at n elements further on. */
    void (*depthwise)(const Product *p);
    /* sums[k, c] += the sum over m of window element (m, k, c) times gy[m, c] */
    void (*depthwise_gradient)(const Block *x, const float *gy, float *sums);

    /* Winograd's method. Every plane is a packed matrix. Each tile has four offsets of outputs,
     * -1 for none. The transforms back return whether all was finite. */
    void (*tile_filters)(int64_t inputs, const float *panel, float *planes, int64_t plane_size);
    void (*tile_inputs)(const Block *x, float *planes, int64_t plane_size);
    void (*tile_outputs)(int64_t count, int64_t width, const float *gy, const int64_t *pixels,
                         float *planes, int64_t plane_size);
    void (*multiply_plane)(int64_t count, int64_t depth, int64_t width, const float *a,
                           const float *b, float *out);
    int (*untile_outputs)(const Product *p, const float *planes, int64_t plane_size);
    int (*untile_filters)(int64_t width, const float *planes, int64_t plane_size, float *taps);

    void (*max_pool)(const Block *x, float *y, int32_t *picks);
    void (*sum_pool)(const Block *x, float divisor, float *y);
    void (*put_picks)(const Overlaps *w, const float *gy, const int32_t *picks, float *gx);
    /* Each tap stands for `run` pixels in a row. With a run of 0, one pixel goes to every tap. */
    void (*overlap_add)(const Overlaps *w, const float *windows, int64_t run, float *gx);

    /* These two see their matrices as rows of `period` elements, the last perhaps shorter. */
    void (*centered_sums)(int64_t size, int64_t period, const float *a, const float *a_center,
                          const float *b, const float *b_center, float *partial, double *sums);
    void (*affine)(int64_t size, int64_t period, const float *x, const float *center,
                   const float *scale, const float *shift, const float *other,
                   const float *other_scale, float *y);

    void (*activate)(int64_t size, Activation kind, float setting, const float *x, float *y);
    /* For SOFTPLUS and ERF, y is the input. */
    void (*activation_gradient)(int64_t size, Activation kind, float setting, const float *y,
                                const float *gy, float *gx);
    void (*sgd)(int64_t size, float *param, const float *grad, float lr);
    void (*momentum_sgd)(int64_t size, float *param, const float *grad, float *v, float lr,
                         float momentum);
    void (*adam)(int64_t size, float *param, const float *grad, float *m, float *v, AdamStep step);

    /* These work on each row of n elements. */
    void (*softmax)(int64_t rows, int64_t n, const float *x, int logarithm, float *y);
    void (*softmax_gradient)(int64_t rows, int64_t n, const float *y, const float *gy,
                             int logarithm, float *gx);
    void (*cross_entropy)(int64_t rows, int64_t n, const float *x, const int64_t *labels,
                          float *losses, float *slopes);
    void (*standardize)(int64_t rows, int64_t n, const float *x, float eps, float *y,
                        float *inv_std);
    void (*standardize_gradient)(int64_t rows, int64_t n, const float *y, const float *gy,
                                 const float *inv_std, float *gx);
    /* y[i] = the sum over k of weights[k] * x[sources[k] * n + i], with both tables `step` apart */
    void (*blend)(int64_t n, int64_t count, int64_t step, const int64_t *sources,
                  const float *weights, const float *x, float *y);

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
