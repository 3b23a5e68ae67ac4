/* The passes of batch normalization, which have a value for each column. */

#define ROWS_PER_FLUSH 32 /* float sums stay short, and move into doubles before they drift */

/* `partial` is zeroed scratch space and `sums` the zeroed result, both 2 * period long.
 * With no b, the first half gets the plain sums of a. */
KERNEL void centered_sums(int64_t size, int64_t period, const float *restrict a,
                          const float *restrict a_center, const float *restrict b,
                          const float *restrict b_center, float *restrict partial,
                          double *restrict sums) {
    for (int64_t first = 0; first < size; first += ROWS_PER_FLUSH * period) {
        const int64_t last = least(first + ROWS_PER_FLUSH * period, size);
        for (int64_t row = first; row < last; row += period) {
            const int64_t n = least(period, last - row);
            for (int64_t i = 0; !b && i < n; i++) partial[i] += a[row + i];
            for (int64_t i = 0; b && i < n; i++) {
                const float left = a[row + i] - a_center[i];
                partial[i] += left;
                partial[period + i] += left * (b[row + i] - b_center[i]);
            }
        }
        for (int64_t i = 0; i < (b ? 2 : 1) * period; i++) {
            sums[i] += partial[i];
            partial[i] = 0;
        }
    }
}

KERNEL void affine(int64_t size, int64_t period, const float *restrict x,
                   const float *restrict center, const float *restrict scale,
                   const float *restrict shift, const float *restrict other,
                   const float *restrict other_scale, float *restrict y) {
    for (int64_t row = 0; row < size; row += period) {
        for (int64_t i = 0, n = least(period, size - row); i < n; i++) {
            const float value = (x[row + i] - center[i]) * scale[i] + shift[i];
            y[row + i] = other ? value + other[row + i] * other_scale[i] : value;
        }
    }
}
