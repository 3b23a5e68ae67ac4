/* Plain loops for the compiler to vectorise: normalization, ReLU, the loss and optimizer steps. */

#define ROWS_PER_FLUSH 32 /* float sums stay short, and move into doubles before they drift */

/* `partial` is zeroed scratch space and `sums` the zeroed result, both 2 * period long. */
KERNEL void centered_sums(int64_t size, int64_t period, const float *restrict a,
                          const float *restrict a_center, const float *restrict b,
                          const float *restrict b_center, float *restrict partial,
                          double *restrict sums) {
    for (int64_t first = 0; first < size; first += ROWS_PER_FLUSH * period) {
        const int64_t last = least(first + ROWS_PER_FLUSH * period, size);
        for (int64_t row = first; row < last; row += period) {
            for (int64_t i = 0, n = least(period, last - row); i < n; i++) {
                const float left = a[row + i] - a_center[i];
                partial[i] += left;
                partial[period + i] += left * (b[row + i] - b_center[i]);
            }
        }
        for (int64_t i = 0; i < 2 * period; i++) {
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

KERNEL void relu(int64_t size, const float *restrict x, float *restrict y) {
    for (int64_t i = 0; i < size; i++) y[i] = x[i] < 0 ? 0 : x[i]; /* this way round keeps NaN */
}

KERNEL void relu_gradient(int64_t size, const float *restrict y, const float *restrict gy,
                          float *restrict gx) {
    for (int64_t i = 0; i < size; i++) gx[i] = gy[i] * (y[i] > 0 ? 1.0f : 0.0f);
}

KERNEL void cross_entropy(int64_t rows, int64_t classes, const float *x, const int64_t *labels,
                          float *losses, float *slopes) {
    for (int64_t row = 0; row < rows; row++, x += classes, slopes += classes) {
        float peak = x[0];
        for (int64_t c = 1; c < classes; c++) peak = x[c] > peak ? x[c] : peak;
        double total = 0;
        for (int64_t c = 0; c < classes; c++) total += slopes[c] = __builtin_expf(x[c] - peak);
        for (int64_t c = 0; c < classes; c++) slopes[c] /= (float)total;
        slopes[labels[row]] -= 1;
        losses[row] = __builtin_logf(total) - (x[labels[row]] - peak);
    }
}

KERNEL void sgd(int64_t size, float *param, const float *grad, float lr) {
    for (int64_t i = 0; i < size; i++) param[i] -= lr * grad[i];
}

KERNEL void momentum_sgd(int64_t size, float *param, const float *grad, float *restrict v,
                         float lr, float momentum) {
    for (int64_t i = 0; i < size; i++) {
        v[i] = momentum * v[i] - lr * grad[i];
        param[i] += v[i];
    }
}

KERNEL void adam(int64_t size, float *param, const float *grad, float *restrict m,
                 float *restrict v, AdamStep step) {
    const float kept = 1 - step.eta * step.decay, rate = step.eta * step.rate;
    for (int64_t i = 0; i < size; i++) {
        const float g = grad[i];
        m[i] += step.fade1 * (g - m[i]);
        v[i] += step.fade2 * (g * g - v[i]);
        param[i] = kept * param[i] - rate * m[i] / (__builtin_sqrtf(v[i]) + step.eps);
    }
}
