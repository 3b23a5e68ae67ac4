/* The gates of an LSTM. */

#define LSTM(X)                                                                   \
    X(Count, n) X(In, c_before, n) X(Out, c, n) X(Out, h, n) X(Out, gates, 4 * n) \
    X(MaybeIn, lateral, 4 * n)
ROW_KERNEL(lstm, rows, LSTM, .cost = 4 * n) {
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

#define LSTM_GRADIENT(X)                                                               \
    X(Count, n) X(In, c_before, n) X(In, c, n) X(In, gy, n) X(In, gh, n) X(Out, gc, n) \
    X(In, gates, 4 * n) X(Out, slopes, 4 * n)
ROW_KERNEL(lstm_gradient, rows, LSTM_GRADIENT, .cost = 4 * n) {
    for (int64_t row = 0; row < rows; row++, gates += 4 * n, slopes += 4 * n) {
        for (int64_t k = 0, i = row * n; k < n; k++, i++) {
            const float input = gates[k], admit = gates[n + k], keep = gates[2 * n + k];
            const float emit = gates[3 * n + k], squashed = squash(c[i]), g = gy[i] + gh[i];
            const float cell = gc[i] + g * emit * (1 - squashed * squashed);
            slopes[k] = cell * admit * (1 - input * input);
            slopes[n + k] = cell * input * admit * (1 - admit);
            slopes[2 * n + k] = cell * (keep * (1 - keep) * c_before[i]);
            slopes[3 * n + k] = g * squashed * emit * (1 - emit);
            gc[i] = cell * keep;
        }
    }
}
