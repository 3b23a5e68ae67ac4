/* The C library's functions take one number at a time. Loops over these vectorise. */

/* Returns exp(x) as power * (1 + series), for x from -87 to 87. It keeps NaN. */
INLINE float exp_series(float x, float *power) {
    /* x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits. */
    const float rounder = 12582912.0f, shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    const float r = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts */
    const float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    uint32_t bits;
    memcpy(&bits, &shifted, 4);
    bits = (bits + 127) << 23;
    memcpy(power, &bits, 4);
    return r + r * r * (0.5f + r * (1.0f / 6 + r * tail));
}

/* Returns exp(x) for x up to 0. What would be nearly subnormal, and so slow to use, is 0. */
INLINE float decay(float x) {
    float power;
    const float series = exp_series(x, &power);
    return x < -87 ? 0 : power * series + power;
}

/* Returns exp(x) - 1, to about two units in the last place. It saturates. */
INLINE float exp_less_one(float x) {
    x = x > 80 ? 80 : x;
    x = x < -80 ? -80 : x;
    float power;
    const float series = exp_series(x, &power);
    return power * series + (power - 1);
}

INLINE float squash(float x) {
    const float e = exp_less_one(2 * x);
    return e / (e + 2);
}

/* A small result keeps its digits, until `decay` makes it 0. */
INLINE float sigmoid(float x) {
    const float e = decay(-__builtin_fabsf(x));
    return (x < 0 ? e : 1) / (1 + e);
}

/* Returns log(1 + exp(beta * x)) / beta, by the series of 2 atanh(z) = log((1 + z) / (1 - z)). */
INLINE float softplus(float x, float beta) {
    const float e = decay(-__builtin_fabsf(beta * x)), z = e / (2 + e), s = z < 1e-9f ? 0 : z * z;
    const float tail = 1.0f / 7 + s * (1.0f / 9 + s * (1.0f / 11 + s * (1.0f / 13)));
    return (beta * x < 0 ? 0 : x) + 2 / beta * z * (1 + s * (1.0f / 3 + s * (1.0f / 5 + s * tail)));
}

/* Below 1, Taylor's series. Above, a least-squares fit of erfc(x) exp(x * x) in 1 / (1 + x). */
INLINE float error_function(float x) {
    const float size = __builtin_fabsf(x), s = x * x, t = 1 / (1 + size);
    const float tail = 1.0f / 9360 - s * (1.0f / 75600 - s * (1.0f / 685440 - s * 1.45e-7f));
    const float middle = 1.0f / 42 - s * (1.0f / 216 - s * (1.0f / 1320 - s * tail));
    const float near = 1.12837917f * x * (1 - s * (1.0f / 3 - s * (1.0f / 10 - s * middle)));
    const float rest = 0.568301548f + t * (0.432244043f - t * (0.998026579f - t * 0.451815303f));
    const float far = 1 - decay(-s) * (0.000641702915f + t * (0.558186845f + t * rest));
    return size < 1 ? near : __builtin_copysignf(far, x);
}
