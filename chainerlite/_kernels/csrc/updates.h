/* The steps of the commonest optimizers: plain loops for the compiler to vectorise. */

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
