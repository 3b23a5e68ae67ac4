/* The gates of an LSTM. The C library's tanh and exp take one number at a time, which would cost
 * more than the matrix products, so they are written here as loops that vectorise. */

/* Returns exp(x) - 1 to about two units in the last place. It saturates, and keeps NaN. */
INLINE float exp_less_one(float x) {
    x = x > 80 ? 80 : x;
    x = x < -80 ? -80 : x;
    /* x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits. */
    const float rounder = 12582912.0f, shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    const float r = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts */
    const float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    const float series = r + r * r * (0.5f + r * (1.0f / 6 + r * tail));
    uint32_t bits;
    float power;
    memcpy(&bits, &shifted, 4);
    bits = (bits + 127) << 23;
    memcpy(&power, &bits, 4);
    return power * series + (power - 1);
}

INLINE float squash(float x) {
    const float e = exp_less_one(2 * x);
    return e / (e + 2);
}

/* Through tanh, a closed gate is exactly 0 and never a subnormal number, which would be slow. */
INLINE float sigmoid(float x) { return squash(0.5f * x) * 0.5f + 0.5f; }

KERNEL void lstm(int64_t rows, int64_t n, float *restrict gates, const float *restrict lateral,
                 const float *restrict c_before, float *restrict c, float *restrict h) {
    for (int64_t row = 0; row < rows; row++, gates += 4 * n, c_before += n, c += n, h += n) {
        if (lateral)
            for (int64_t k = 0; k < 4 * n; k++) gates[k] += lateral[row * 4 * n + k];
        for (int64_t k = 0; k < n; k++) gates[k] = squash(gates[k]);
        for (int64_t k = n; k < 4 * n; k++) gates[k] = sigmoid(gates[k]);
        for (int64_t k = 0; k < n; k++) {
            c[k] = gates[k] * gates[n + k] + gates[2 * n + k] * c_before[k];
            h[k] = gates[3 * n + k] * squash(c[k]);
        }
    }
}

KERNEL void lstm_gradient(int64_t rows, int64_t n, const float *restrict gates,
                          const float *restrict c_before, const float *restrict c,
                          const float *restrict gy, const float *restrict gh, float *restrict gc,
                          float *restrict slopes) {
    for (int64_t row = 0; row < rows; row++, gates += 4 * n, slopes += 4 * n) {
        for (int64_t k = 0, i = row * n; k < n; k++, i++) {
            const float input = gates[k], admit = gates[n + k], keep = gates[2 * n + k];
            const float emit = gates[3 * n + k], squashed = squash(c[i]), g = gy[i] + gh[i];
            const float cell = gc[i] + g * emit * (1 - squashed * squashed);
            slopes[k] = cell * admit * (1 - input * input);
            slopes[n + k] = cell * input * admit * (1 - admit);
            slopes[2 * n + k] = cell * c_before[i] * keep * (1 - keep);
            slopes[3 * n + k] = g * squashed * emit * (1 - emit);
            gc[i] = cell * keep;
        }
    }
}
