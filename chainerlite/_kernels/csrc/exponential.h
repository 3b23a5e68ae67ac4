/* The C library's functions take one number at a time. Loops over these vectorise. */

#define ROUNDER 12582912.0f /* adding 1.5 * 2^23 rounds to an integer, left in the low bits */
#define LOG2_E 1.44269504f
#define LN2_HIGH 0.693359375f /* ln 2 in two parts, so that a multiple of the first is exact */
#define LN2_LOW -2.12194440e-4f

INLINE float from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, 4);
    return x;
}

INLINE uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, 4);
    return bits;
}

/* Returns exp(r) - 1, for r within half of ln 2. */
INLINE float exp_near_zero(float r) {
    const float s = r * r; /* in pairs of terms, which need not wait for one another */
    const float tail = 1.0f / 24 + r * (1.0f / 120) + s * (1.0f / 720 + r * (1.0f / 5040));
    return r + s * (0.5f + r * (1.0f / 6) + s * tail);
}

/* Returns exp(x) as power * (1 + series), for x from -87 to 87. It keeps NaN. */
INLINE float exp_series(float x, float *power) {
    const float shifted = x * LOG2_E + ROUNDER, n = shifted - ROUNDER;
    *power = from_bits((bits_of(shifted) + 127) << 23);
    return exp_near_zero(x - n * LN2_HIGH - n * LN2_LOW);
}

/* Returns exp(x) for x up to 0. What would be nearly subnormal, and so slow to use, is 0. */
INLINE float decay(float x) {
    float power;
    const float series = exp_series(x, &power);
    return x < -87 ? 0 : power * series + power;
}

/* Returns 2^n exp(r), for n up to 250 in size. The power comes in two halves, which are normal. */
INLINE float scaled_exp(float n, float r) {
    const int32_t whole = bits_of(n + ROUNDER) - bits_of(ROUNDER), half = whole >> 1;
    const float power = from_bits((uint32_t)(half + 127) << 23);
    return (power * exp_near_zero(r) + power) * from_bits((uint32_t)(whole - half + 127) << 23);
}

INLINE float limited(float x, float size) {
    x = x > size ? size : x;
    return x < -size ? -size : x;
}

INLINE float exponential(float x) {
    x = limited(x, 110);
    const float n = x * LOG2_E + ROUNDER - ROUNDER;
    return scaled_exp(n, x - n * LN2_HIGH - n * LN2_LOW);
}

/* Returns log(x) - n ln 2, for a normal x above 0 and the nearest n. */
INLINE float log_near_one(float x, float *n) {
    const uint32_t moved = bits_of(x) - bits_of(0.70710678f);
    const float f = from_bits((moved & 0x7fffff) + bits_of(0.70710678f)) - 1;
    const float z = f / (2 + f), s = z * z; /* log(1 + f) is 2 atanh(z) */
    const float tail = s * (2.0f / 3 + s * (2.0f / 5 + s * (2.0f / 7 + s * (2.0f / 9))));
    *n = (float)((int32_t)moved >> 23);
    return f - z * (f - tail);
}

INLINE float logarithm(float x) {
    float n;
    const float rest = log_near_one(x < FLT_MIN ? x * 0x1p23f : x, &n);
    n -= x < FLT_MIN ? 23 : 0;
    const float y = n * LN2_HIGH + (n * LN2_LOW + rest);
    return ((x > 0) & (x <= FLT_MAX)) ? y : x == 0 ? -INFINITY : x < 0 ? NAN : x;
}

#define LARGEST_EXPONENT 4 /* which multiplies the error of the logarithm */

/* For a normal x above 0. The product with n ln 2 is kept in two parts, of which one is exact. */
INLINE float positive_power(float x, float exponent) {
    float n;
    const float rest = log_near_one(x, &n), high = from_bits(bits_of(exponent) & 0xffff0000);
    const float twos = high * n, whole = twos + ROUNDER - ROUNDER;
    const float small = (twos - whole + (exponent - high) * n) * 0.693147181f + exponent * rest;
    const float more = small * LOG2_E + ROUNDER - ROUNDER;
    return scaled_exp(limited(whole + more, 250), small - more * LN2_HIGH - more * LN2_LOW);
}

#define LARGEST_ANGLE 4096 /* up to which the first parts of n pi / 2 are exact */

/* Returns sin(x + quarters * pi / 2). */
INLINE float sine(float x, uint32_t quarters) {
    const float shifted = x * 0.636619772f + ROUNDER, n = shifted - ROUNDER;
    const float coarse = x - n * 1.5703125f - n * 4.83751297e-4f;
    const float r = coarse - n * 7.54953362e-8f - n * 2.56334407e-12f, s = r * r;
    const float odd = r + r * s * (-1.0f / 6 + s * (1.0f / 120 - s * (1.0f / 5040 - s * 2.72e-6f)));
    const float tail = 1.0f / 24 - s * (1.0f / 720 - s * (1.0f / 40320 - s * (1.0f / 3628800)));
    const float even = 1 + s * (-0.5f + s * tail);
    quarters += bits_of(shifted);
    return from_bits(bits_of(quarters & 1 ? even : odd) ^ (quarters & 2) << 30);
}

/* Returns exp(x) - 1, to about two units in the last place. It saturates. */
INLINE float exp_less_one(float x) {
    float power;
    const float series = exp_series(limited(x, 80), &power);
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

/* The polynomial is a fit of -log(erfc(x)) / x, which is 1e-8 off in erf. From 4 on, that is 1. */
INLINE float error_function(float x) {
    const float size = __builtin_fabsf(x), t = size > 4 ? 4 : size, s = t * t;
    const float low = 0.63661816f + t * 0.102792988f + s * (-0.0192213219f - t * 1.62240018e-5f);
    const float last = 9.0691483e-5f - t * 6.18798587e-6f;
    const float high = 0.00150870657f - t * 5.40459552e-4f + s * last;
    float power;
    const float series = exp_series(t * -1.12837919f - s * (low + s * s * high), &power);
    return __builtin_copysignf(power * series + (power - 1), x);
}
