/* Winograd's F(2, 3) and F(4, 3), which give 2 or 4 outputs of a 3-tap filter for 4 or 6
 * multiplications. Over two axes, 16 do the work of 36, or 36 that of 144.
 *
 * A tile is `high` by `wide` outputs. Transformed, it has one value in each plane. Each transform
 * runs down the columns and then along the rows, and leaves an axis of 1 output as it is. */

/* F(4, 3) interpolates at 0, infinity, and plus and minus these two. Its error is then about a
 * quarter of that with the usual 1 and 2. */
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define ZERO_SHARE (1 / (NEAR2 * FAR2))
#define NEAR_SHARE (0.5f / (NEAR2 * (NEAR2 - FAR2)))
#define FAR_SHARE (0.5f / (FAR2 * (FAR2 - NEAR2)))

typedef Floats Line[6];

INLINE void spread_filter(Line v, const int outputs) {
    const Floats first = v[0], middle = v[1], last = v[2];
    if (outputs == 2) {
        const Floats ends = (first + last) * 0.5f;
        v[1] = ends + middle * 0.5f, v[2] = ends - middle * 0.5f, v[3] = last;
    } else if (outputs == 4) {
        const Floats near = (first + last * NEAR2) * NEAR_SHARE;
        const Floats far = (first + last * FAR2) * FAR_SHARE;
        v[0] = first * ZERO_SHARE, v[5] = last;
        v[1] = near + middle * (NEAR * NEAR_SHARE), v[2] = near - middle * (NEAR * NEAR_SHARE);
        v[3] = far + middle * (FAR * FAR_SHARE), v[4] = far - middle * (FAR * FAR_SHARE);
    }
}

/* The transpose of spread_filter. */
INLINE void gather_filter(Line v, const int outputs) {
    if (outputs == 2) {
        const Floats both = (v[1] + v[2]) * 0.5f;
        v[0] += both, v[1] = (v[1] - v[2]) * 0.5f, v[2] = both + v[3];
    } else if (outputs == 4) {
        const Floats near = (v[1] + v[2]) * NEAR_SHARE, far = (v[3] + v[4]) * FAR_SHARE;
        v[0] = v[0] * ZERO_SHARE + near + far;
        v[1] = (v[1] - v[2]) * (NEAR * NEAR_SHARE) + (v[3] - v[4]) * (FAR * FAR_SHARE);
        v[2] = near * NEAR2 + far * FAR2 + v[5];
    }
}

INLINE void spread_input(Line v, const int outputs) {
    if (outputs == 2) {
        const Floats second = v[1], third = v[2];
        v[0] -= third, v[1] = second + third, v[2] = third - second, v[3] = second - v[3];
    } else if (outputs == 4) {
        const Floats near = v[4] - v[2] * FAR2, near_odd = v[3] - v[1] * FAR2;
        const Floats far = v[4] - v[2] * NEAR2, far_odd = v[3] - v[1] * NEAR2;
        v[0] = v[4] - v[2] * (NEAR2 + FAR2) + v[0] * (NEAR2 * FAR2);
        v[5] = v[5] - v[3] * (NEAR2 + FAR2) + v[1] * (NEAR2 * FAR2);
        v[1] = near + near_odd * NEAR, v[2] = near - near_odd * NEAR;
        v[3] = far + far_odd * FAR, v[4] = far - far_odd * FAR;
    }
}

INLINE void gather_output(Line v, const int outputs) {
    if (outputs == 2) {
        v[0] += v[1] + v[2], v[1] -= v[2] + v[3];
    } else if (outputs == 4) {
        const Floats near = v[1] + v[2], near_odd = (v[1] - v[2]) * NEAR;
        const Floats far = v[3] + v[4], far_odd = (v[3] - v[4]) * FAR;
        v[0] += near + far;
        v[1] = near_odd + far_odd;
        v[2] = near * NEAR2 + far * FAR2;
        v[3] = v[5] + near_odd * NEAR2 + far_odd * FAR2;
    }
}

/* The transpose of gather_output. */
INLINE void spread_output(Line v, const int outputs) {
    if (outputs == 2) {
        v[2] = v[0] - v[1], v[3] = -v[1], v[1] += v[0];
    } else if (outputs == 4) {
        const Floats near = v[0] + v[2] * NEAR2, near_odd = v[1] + v[3] * NEAR2;
        const Floats far = v[0] + v[2] * FAR2, far_odd = v[1] + v[3] * FAR2;
        v[5] = v[3];
        v[1] = near + near_odd * NEAR, v[2] = near - near_odd * NEAR;
        v[3] = far + far_odd * FAR, v[4] = far - far_odd * FAR;
    }
}

/* Transforms one tile, for constant `high` and `wide`. `from` and `to` give the length of an axis
 * before and after. `read` is element k of the tile, and `write` puts `value` at element k. */
#define TRANSFORM(line, from, to, read, write)                              \
    do {                                                                    \
        Line v, halfway[6];                                                 \
        EACH_OF(j, from(wide)) {                                            \
            EACH_OF(i, from(high)) {                                        \
                const int k = i * from(wide) + j;                           \
                v[i] = read;                                                \
            }                                                               \
            line(v, high);                                                  \
            EACH_OF(i, to(high)) halfway[i][j] = v[i];                      \
        }                                                                   \
        EACH_OF(i, to(high)) {                                              \
            line(halfway[i], wide);                                         \
            EACH_OF(j, to(wide)) {                                          \
                const int k = i * to(wide) + j;                             \
                const Floats value = halfway[i][j];                         \
                write;                                                      \
            }                                                               \
        }                                                                   \
    } while (0)
#define OUTPUTS_OF(outputs) (outputs)

/* Starts the definition of a kernel that is compiled for each `Tiling`. */
#define TILING_KERNEL(Result, name, arguments, ...)                               \
    INLINE Result name##_of(const int high, const int wide, __VA_ARGS__);         \
    KERNEL Result name(Tiling tiling, __VA_ARGS__) {                              \
        return tiling.high == 1   ? name##_of(1, 4, UNWRAPPED arguments)          \
               : tiling.high == 2 ? name##_of(2, 2, UNWRAPPED arguments)          \
                                  : name##_of(4, 4, UNWRAPPED arguments);         \
    }                                                                             \
    INLINE Result name##_of(const int high, const int wide, __VA_ARGS__)
#define UNWRAPPED(...) __VA_ARGS__

/* Returns where column n of row m lies in a packed matrix of so many rows. */
INLINE int64_t packed_at(int64_t rows, int64_t m, int64_t n) {
    return (n & -PANEL_WIDTH) * rows + m * PANEL_WIDTH + (n & (PANEL_WIDTH - 1));
}

INLINE int all_zero(Floats x) {
    int zero = 1;
    EACH_OF(lane, LANES) zero &= x[lane] == 0;
    return zero;
}

TILING_KERNEL(void, tile_filters, (inputs, panel, planes, plane_size), int64_t inputs,
              const float *panel, float *planes, int64_t plane_size) {
    for (int64_t at = 0; at < inputs * PANEL_WIDTH; at += LANES)
        TRANSFORM(spread_filter, taps_of, points_of,
                  load(panel + k * inputs * PANEL_WIDTH + at, LANES),
                  store(planes + k * plane_size + at, value, LANES));
}

TILING_KERNEL(void, tile_inputs, (block, column, planes, plane_size), const Block *block,
              int64_t column, float *planes, int64_t plane_size) {
    const Block x = *block;
    const int64_t farthest = x.taps[x.tap_count - 1] + LANES;
    for (int64_t m = 0; m < x.count; m++) {
        for (int64_t c = 0; c < x.channels; c += LANES) {
            const float *from = x.data + x.corners[m] + c;
            float *to = planes + packed_at(x.count, m, column + c);
            if (farthest <= x.end - from) {
                TRANSFORM(spread_input, points_of, points_of, load(from + x.taps[k], LANES),
                          store(to + k * plane_size, value, LANES));
            } else {
                Floats near_the_end[MAX_PLANES];
                for (int k = 0; k < x.tap_count; k++) near_the_end[k] = element(&x, m, k, c);
                TRANSFORM(spread_input, points_of, points_of, near_the_end[k],
                          store(to + k * plane_size, value, LANES));
            }
        }
    }
}

/* Computes so many rows from m on. */
INLINE void plane_tile(int64_t count, int64_t depth, const float *a, const float *b, float *out,
                       int64_t m, const int rows, const int vectors) {
    Floats sums[PLANE_TILE_ROWS][2];
    a += m * PANEL_WIDTH;
    EACH_OF(r, rows) EACH_OF(v, vectors) sums[r][v] = (Floats){0};
    for (int64_t first = 0; first < depth; first += PANEL_WIDTH, a += count * PANEL_WIDTH) {
        const float *end = a + least(PANEL_WIDTH, depth - first);
        _Pragma("GCC unroll 1")
        for (const float *column = a; column < end; column++, b += PANEL_WIDTH)
            EACH_OF(r, rows) EACH_OF(v, vectors)
                sums[r][v] += column[r * PANEL_WIDTH] * load(b + v * LANES, LANES);
    }
    EACH_OF(r, rows) EACH_OF(v, vectors)
        store(out + (m + r) * PANEL_WIDTH + v * LANES, sums[r][v], LANES);
}

INLINE void plane_panel(int64_t count, int64_t depth, const float *a, const float *b, float *out,
                        const int vectors) {
    int64_t m = 0;
    for (; m + PLANE_TILE_ROWS <= count && count - m != 8; m += PLANE_TILE_ROWS)
        plane_tile(count, depth, a, b, out, m, PLANE_TILE_ROWS, vectors);
    for (; m + SHORT_TILE_ROWS <= count; m += SHORT_TILE_ROWS)
        plane_tile(count, depth, a, b, out, m, SHORT_TILE_ROWS, vectors);
    EACH_OF(rows, SHORT_TILE_ROWS)
        if (rows && m + rows == count) plane_tile(count, depth, a, b, out, m, rows, vectors);
}

/* These products may be so shallow that the tables of `multiply` would take a third of the time. */
KERNEL void multiply_plane(int64_t count, int64_t depth, int64_t width, const float *a,
                           const float *b, float *out) {
    if (width > LANES)
        plane_panel(count, depth, a, b, out, 2);
    else
        plane_panel(count, depth, a, b, out, 1);
}

TILING_KERNEL(int, untile_outputs, (product, planes, plane_size), const Product *product,
              const float *planes, int64_t plane_size) {
    const Product p = *product;
    const Rectifier last = p.rectifier ? *p.rectifier : (Rectifier){0};
    Floats doubt = {0}; /* which stays 0 unless a value is infinite or NaN */
    for (int64_t m = 0; m < p.rows; m++) {
        for (int64_t n = 0; n < p.width; n += LANES) {
            const float *from = planes + packed_at(p.rows, m, n);
            const int64_t lanes = p.width - n, *pixels = p.out_rows + high * wide * m;
            const Floats bias = p.bias ? load(p.bias + n, lanes) : (Floats){0};
            Floats tile[16], total = {0};
            TRANSFORM(gather_output, points_of, OUTPUTS_OF, load(from + k * plane_size, LANES),
                      (total += value, tile[k] = value + bias));
            doubt += total * 0;
            for (int k = 0; k < high * wide; k++) {
                if (pixels[k] < 0) continue;
                Floats y = p.addend ? tile[k] + load(p.addend + pixels[k] + n, lanes) : tile[k];
                if (p.rectifier) y = last.slope ? leaked(y, last.slope) : clipped(y, last.cap);
                store(p.out + pixels[k] + n, y, lanes);
            }
        }
    }
    return all_zero(doubt);
}

TILING_KERNEL(void, tile_outputs, (count, width, gy, pixels, planes, plane_size), int64_t count,
              int64_t width, const float *gy, const int64_t *pixels, float *planes,
              int64_t plane_size) {
    for (int64_t m = 0; m < count; m++, pixels += high * wide) {
        for (int64_t n = 0; n < width; n += LANES) {
            Floats tile[16];
            for (int k = 0; k < high * wide; k++)
                tile[k] = pixels[k] < 0 ? (Floats){0} : load(gy + pixels[k] + n, width - n);
            float *to = planes + packed_at(count, m, n);
            TRANSFORM(spread_output, OUTPUTS_OF, points_of, tile[k],
                      store(to + k * plane_size, value, LANES));
        }
    }
}

TILING_KERNEL(int, untile_filters, (width, planes, plane_size, taps), int64_t width,
              const float *planes, int64_t plane_size, float *taps) {
    Floats doubt = {0};
    for (int64_t n = 0; n < width; n += LANES) {
        Floats tile[9];
        TRANSFORM(gather_filter, points_of, taps_of, load(planes + k * plane_size + n, LANES),
                  (doubt += value * 0, tile[k] = value));
        for (int k = 0; k < taps_of(high) * taps_of(wide); k++)
            store(taps + k * width + n, tile[k], width - n);
    }
    return all_zero(doubt);
}
