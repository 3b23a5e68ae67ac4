/* The C library's exp and tanh take one number at a time. Loops over these vectorise. */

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

/* Returns tanh(x), to about three units in the last place. */
INLINE float squash(float x) {
    x = x > 40 ? 40 : x;
    x = x < -40 ? -40 : x;
    float power;
    const float series = exp_series(2 * x, &power), less_one = power * series + (power - 1);
    return less_one / (less_one + 2);
}

/* Through tanh, a closed gate is exactly 0 and never a subnormal number. */
INLINE float sigmoid(float x) { return squash(0.5f * x) * 0.5f + 0.5f; }
