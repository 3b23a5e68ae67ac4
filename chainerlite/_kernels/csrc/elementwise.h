/* Plain loops for the compiler to vectorise: activations and optimizer steps. */

/* The comparisons are the way round that keeps NaN. */
INLINE float activated(Activation kind, float setting, float x) {
    switch (kind) {
    case RELU: return x < 0 ? 0 : x;
    case LEAKY_RELU: return x * (x > 0 ? 1 : setting);
    case CLIPPED_RELU: return x < 0 ? 0 : x > setting ? setting : x;
    case SIGMOID: return sigmoid(x);
    case TANH: return squash(x);
    case ELU: return x > 0 ? x : setting * exp_less_one(x);
    case SOFTPLUS: return softplus(x, setting);
    case ERF: return error_function(x);
    }
    __builtin_unreachable();
}

/* For SOFTPLUS and ERF, y is the input. A mask is no product, which would make NaN of infinity. */
INLINE float gradient_through(Activation kind, float setting, float y, float gy) {
    switch (kind) {
    case RELU: return y > 0 ? gy : 0;
    case LEAKY_RELU: return gy * (y > 0 ? 1 : setting);
    case CLIPPED_RELU: return y > 0 && y < setting ? gy : 0;
    case SIGMOID: return gy * y * (1 - y);
    case TANH: return gy * (1 - y * y);
    case ELU: return gy * (y > 0 ? 1 : y + setting);
    case SOFTPLUS: return gy * sigmoid(y * setting);
    case ERF: return gy * decay(-y * y) * 1.12837917f;
    }
    __builtin_unreachable();
}

/* Unrolling makes `each` a constant, so every activation gets a loop with no switch in it. */
KERNEL void activate(int64_t size, Activation kind, float setting, const float *restrict x,
                     float *restrict y) {
    UNROLLED for (int each = 0; each < ACTIVATION_COUNT; each++)
        if (each == kind)
            for (int64_t i = 0; i < size; i++) y[i] = activated(each, setting, x[i]);
}

KERNEL void activation_gradient(int64_t size, Activation kind, float setting,
                                const float *restrict y, const float *restrict gy,
                                float *restrict gx) {
    UNROLLED for (int each = 0; each < ACTIVATION_COUNT; each++)
        if (each == kind)
            for (int64_t i = 0; i < size; i++) gx[i] = gradient_through(each, setting, y[i], gy[i]);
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
