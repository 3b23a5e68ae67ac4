/* Plain loops for the compiler to vectorise: activations and optimizer steps. */

#define EACH for (int64_t i = 0; i < size; i++)

/* The comparisons are the way round that keeps NaN. */
KERNEL void activate(int64_t size, Activation kind, float setting, const float *restrict x,
                     float *restrict y) {
    if (kind == RELU) EACH y[i] = x[i] < 0 ? 0 : x[i];
    if (kind == LEAKY_RELU) EACH y[i] = x[i] * (x[i] > 0 ? 1 : setting);
    if (kind == CLIPPED_RELU) EACH y[i] = x[i] < 0 ? 0 : x[i] > setting ? setting : x[i];
    if (kind == SIGMOID) EACH y[i] = sigmoid(x[i]);
    if (kind == TANH) EACH y[i] = squash(x[i]);
    if (kind == ELU) EACH y[i] = x[i] > 0 ? x[i] : setting * exp_less_one(x[i]);
    if (kind == SOFTPLUS) EACH y[i] = softplus(x[i], setting);
    if (kind == ERF) EACH y[i] = error_function(x[i]);
}

/* Not a product, which would make NaN of infinity. As an argument, x is loaded with no branch. */
INLINE float masked(float x, int keep) { return keep ? x : 0; }

KERNEL void activation_gradient(int64_t size, Activation kind, float setting,
                                const float *restrict y, const float *restrict gy,
                                float *restrict gx) {
    if (kind == RELU) EACH gx[i] = masked(gy[i], y[i] > 0);
    if (kind == LEAKY_RELU) EACH gx[i] = gy[i] * (y[i] > 0 ? 1 : setting);
    if (kind == CLIPPED_RELU) EACH gx[i] = masked(gy[i], y[i] > 0 && y[i] < setting);
    if (kind == SIGMOID) EACH gx[i] = gy[i] * y[i] * (1 - y[i]);
    if (kind == TANH) EACH gx[i] = gy[i] * (1 - y[i] * y[i]);
    if (kind == ELU) EACH gx[i] = gy[i] * (y[i] > 0 ? 1 : y[i] + setting);
    if (kind == SOFTPLUS) EACH gx[i] = gy[i] * sigmoid(y[i] * setting);
    if (kind == ERF) EACH gx[i] = gy[i] * decay(-y[i] * y[i]) * 1.12837917f;
}

KERNEL void sgd(int64_t size, float *param, const float *grad, float lr) {
    EACH param[i] -= lr * grad[i];
}

KERNEL void momentum_sgd(int64_t size, float *param, const float *grad, float *restrict v,
                         float lr, float momentum) {
    EACH {
        v[i] = momentum * v[i] - lr * grad[i];
        param[i] += v[i];
    }
}

KERNEL void adam(int64_t size, float *param, const float *grad, float *restrict m,
                 float *restrict v, AdamStep step) {
    const float kept = 1 - step.eta * step.decay, rate = step.eta * step.rate;
    EACH {
        const float g = grad[i];
        m[i] += step.fade1 * (g - m[i]);
        v[i] += step.fade2 * (g * g - v[i]);
        param[i] = kept * param[i] - rate * m[i] / (__builtin_sqrtf(v[i]) + step.eps);
    }
}
