/* Plain loops for the compiler to vectorise: activations and optimizer steps. */

/* The comparisons are the way round that keeps NaN. */
INLINE float activated(Activation kind, float setting, float x) {
    const float capped = x > setting ? setting : x; /* nested, it is slower under SSE2 */
    switch (kind) {
    case RELU: return x < 0 ? 0 : x;
    case LEAKY_RELU: return x * (x > 0 ? 1 : setting);
    case CLIPPED_RELU: return x < 0 ? 0 : capped;
    case SIGMOID: return sigmoid(x);
    case TANH: return squash(x);
    case ELU: return x > 0 ? x : setting * exp_less_one(x);
    case SOFTPLUS: return softplus(x, setting);
    case ERF: return error_function(x);
    default: return __builtin_nanf("");
    }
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
    default: return __builtin_nanf("");
    }
}

/* Unrolling makes `each` a constant, so every activation gets a loop with no switch in it. */
_Static_assert(ACTIVATION_COUNT <= 16, "UNROLLED unrolls no more");

#define ACTIVATE(X) X(In, x, 1) X(Out, y, 1) X(Count, kind) X(Number, setting)
ROW_KERNEL(activate, size, ACTIVATE, .cost = 1, .refused = kind >= ACTIVATION_COUNT) {
    UNROLLED for (int each = 0; each < ACTIVATION_COUNT; each++)
        if (each == kind)
            for (int64_t i = 0; i < size; i++) y[i] = activated(each, setting, x[i]);
}

#define ACTIVATION_GRADIENT(X) \
    X(In, y, 1) X(In, gy, 1) X(Out, gx, 1) X(Count, kind) X(Number, setting)
ROW_KERNEL(activation_gradient, size, ACTIVATION_GRADIENT, .cost = 1,
           .refused = kind >= ACTIVATION_COUNT) {
    UNROLLED for (int each = 0; each < ACTIVATION_COUNT; each++)
        if (each == kind)
            for (int64_t i = 0; i < size; i++) gx[i] = gradient_through(each, setting, y[i], gy[i]);
}

#define SGD(X) X(AliasedOut, param, 1) X(AliasedIn, grad, 1) X(Number, lr)
ROW_KERNEL(sgd, size, SGD, .cost = 1) {
    for (int64_t i = 0; i < size; i++) param[i] -= lr * grad[i];
}

#define MOMENTUM_SGD(X) \
    X(AliasedOut, param, 1) X(AliasedIn, grad, 1) X(Out, v, 1) X(Number, lr) X(Number, momentum)
ROW_KERNEL(momentum_sgd, size, MOMENTUM_SGD, .cost = 1) {
    for (int64_t i = 0; i < size; i++) {
        v[i] = momentum * v[i] - lr * grad[i];
        param[i] += v[i];
    }
}

/* A fade is 1 - beta. */
#define ADAM(X)                                                                              \
    X(AliasedOut, param, 1) X(AliasedIn, grad, 1) X(Out, m, 1) X(Out, v, 1) X(Number, fade1) \
    X(Number, fade2) X(Number, rate) X(Number, eps) X(Number, eta) X(Number, decay)
ROW_KERNEL(adam, size, ADAM, .cost = 1) {
    const float kept = 1 - eta * decay, step = eta * rate;
    for (int64_t i = 0; i < size; i++) {
        const float g = grad[i];
        m[i] += fade1 * (g - m[i]);
        v[i] += fade2 * (g * g - v[i]);
        param[i] = kept * param[i] - step * m[i] / (__builtin_sqrtf(v[i]) + eps);
    }
}
