/* The kernels that the jobs in the .c files call, as ENTRY(result, name, parameters).
 * kernels.h makes a field of each, and instantiate.h fills it in. */

ENTRY(void, transpose, int64_t rows, int64_t columns, const float *from, int64_t from_step,
      float *to, int64_t to_step)
/* The steps are from row to row, and along one. */
ENTRY(void, copy_rows, int64_t rows, int64_t columns, const float *from, const int64_t *from_steps,
      float *to, const int64_t *to_steps)
ENTRY(void, pack, const Matrix *b, float *panels)
ENTRY(void, multiply, const Product *p)
/* As multiply, but column n reads a at n elements further on. */
ENTRY(void, depthwise, const Product *p)
/* sums[k, c] += the sum over m of window element (m, k, c) times gy[m, c] */
ENTRY(void, depthwise_gradient, const Block *x, const float *gy, float *sums)

/* Winograd's method. Every plane is a packed matrix. Each tile has an offset for each of its
 * outputs, -1 for none. The transforms back return whether all was finite. */
ENTRY(void, tile_filters, Tiling, int64_t inputs, const float *panel, float *planes,
      int64_t plane_size)
/* The channels go to the columns from `column` on. The last tap is the greatest. */
ENTRY(void, tile_inputs, Tiling, const Block *x, int64_t column, float *planes, int64_t plane_size)
ENTRY(void, tile_outputs, Tiling, int64_t count, int64_t width, const float *gy,
      const int64_t *pixels, float *planes, int64_t plane_size)
/* b and out are one panel. */
ENTRY(void, multiply_plane, int64_t count, int64_t depth, int64_t width, const float *a,
      const float *b, float *out)
ENTRY(int, untile_outputs, Tiling, const Product *p, const float *planes, int64_t plane_size)
/* It reads whole vectors. */
ENTRY(int, untile_filters, Tiling, int64_t width, const float *planes, int64_t plane_size,
      float *taps)

ENTRY(void, max_pool, const Block *x, float *y, int32_t *picks)
ENTRY(void, sum_pool, const Block *x, float divisor, float *y)

/* These two see their matrices as rows of `period` elements, the last perhaps shorter. */
ENTRY(void, centered_sums, int64_t size, int64_t period, const float *a, const float *a_center,
      const float *b, const float *b_center, float *partial, double *sums)
ENTRY(void, affine, int64_t size, int64_t period, const float *x, const float *center,
      const float *scale, const float *shift, const float *other, const float *other_scale,
      float *y)

ENTRY(void, interpret, int64_t count, const Instruction *code, float *const *registers,
      int64_t size)
