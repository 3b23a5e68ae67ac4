/* The operations of formulas: plain loops for the compiler to vectorise. */

/* The comparisons are the way round that keeps NaN. */
INLINE float activated(Operation kind, float setting, float x) {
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
INLINE float gradient_through(Operation kind, float setting, float y, float gy) {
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

INLINE float computed(Operation operation, float a, float b, float c) {
    switch (operation) {
    case POSITIVE: return a;
    case NEGATIVE: return -a;
    case ABSOLUTE: return __builtin_fabsf(a);
    case SIGN: return a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a;
    case SQRT: return __builtin_sqrtf(a);
    case EXP: return exponential(a);
    case LOG: return logarithm(a);
    case SIN: return sine(a, 0);
    case COS: return sine(a, 1);
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case POWER: return positive_power(a, b);
    case MINIMUM: return ((a < b) | (a != a)) ? a : b;
    case MAXIMUM: return ((a > b) | (a != a)) ? a : b;
    case LESS: return a < b ? 1.0f : 0.0f;
    case LESS_EQUAL: return a <= b ? 1.0f : 0.0f;
    case EQUAL: return a == b ? 1.0f : 0.0f;
    case NOT_EQUAL: return a != b ? 1.0f : 0.0f;
    case WHERE: return a != 0 ? b : c;
    default:
        return operation < POSITIVE ? activated(operation, c, a)
                                    : gradient_through(operation - GRADIENT, c, a, b);
    }
}

/* Says whether `computed` is right for these. The C library takes the others. */
INLINE int is_usual(Operation operation, float a, float b) {
    if (operation != POWER) return __builtin_fabsf(a) < LARGEST_ANGLE;
    return (a >= FLT_MIN) & (a <= FLT_MAX) & (__builtin_fabsf(b) <= LARGEST_EXPONENT);
}

INLINE void compute_row(const Operation operation, int64_t size, const float *restrict a,
                        const float *restrict b, const float *restrict c, float *restrict y) {
    const float setting = c[0];
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < size; i++)
        y[i] = computed(operation, a[i], b[i], operation == WHERE ? c[i] : setting);
    if (operation != SIN && operation != COS && operation != POWER) return;
    int all_usual = 1;
    for (int64_t i = 0; i < size; i++) all_usual &= is_usual(operation, a[i], b[i]);
    for (int64_t i = 0; !all_usual && i < size; i++)
        if (!is_usual(operation, a[i], b[i]))
            y[i] = operation == SIN ? sinf(a[i]) : operation == COS ? cosf(a[i]) : powf(a[i], b[i]);
}

#define ROW_OF(operation) \
    case operation: compute_row(operation, size, a, b, c, y); break;
#define GRADIENT_ROW_OF(operation) ROW_OF(GRADIENT + operation)

KERNEL void interpret(int64_t count, const Instruction *code, float *const *registers,
                      int64_t size) {
    for (const Instruction *it = code; it < code + count; it++) {
        const float *a = registers[it->a], *b = registers[it->b], *c = registers[it->c];
        float *y = registers[it->result];
        switch (it->operation) { OPERATIONS(ROW_OF) ACTIVATIONS(GRADIENT_ROW_OF) }
    }
}

#define ALL_FINITE(X) X(In, x)
FUNCTION(all_finite, AllFinite, ALL_FINITE)

static TARGET Outcome run_all_finite(AllFinite args) {
    int finite = 1;
    for (int64_t i = 0; i < args.x.length; i++)
        finite &= __builtin_fabsf(args.x.data[i]) <= FLT_MAX;
    return finite ? DONE : NOT_FINITE;
}
