/* Winograd's F(2x2, 3x3): between its transforms, 16 multiplications do the work of 36.
 *
 * A tile is 2 by 2 outputs, which read 4 by 4 inputs. Transformed, it has one value in each of
 * 16 planes. Each transform runs down the columns and then along the rows. */

INLINE void spread_filter(Floats *v, const int step) {
    const Floats ends = (v[0] + v[2 * step]) * 0.5f, middle = v[step] * 0.5f;
    v[3 * step] = v[2 * step];
    v[step] = ends + middle;
    v[2 * step] = ends - middle;
}

INLINE void spread_input(Floats *v, const int step) {
    const Floats second = v[step], third = v[2 * step];
    v[0] -= third;
    v[step] = second + third;
    v[2 * step] = third - second;
    v[3 * step] = second - v[3 * step];
}

INLINE void gather_output(Floats *v, const int step) {
    v[0] += v[step] + v[2 * step];
    v[step] -= v[2 * step] + v[3 * step];
}

/* The transpose of gather_output. */
INLINE void spread_output(Floats *v, const int step) {
    v[2 * step] = v[0] - v[step];
    v[3 * step] = -v[step];
    v[step] += v[0];
}

/* Returns where column n of row m lies in a packed matrix of so many rows. */
INLINE int64_t packed_at(int64_t rows, int64_t m, int64_t n) {
    return (n & -PANEL_WIDTH) * rows + m * PANEL_WIDTH + (n & (PANEL_WIDTH - 1));
}

KERNEL void tile_filters(int64_t inputs, const float *panel, float *planes, int64_t plane_size) {
    for (int64_t at = 0; at < inputs * PANEL_WIDTH; at += LANES) {
        Floats v[16];
        EACH_OF(k, 9) v[k / 3 * 4 + k % 3] = load(panel + k * inputs * PANEL_WIDTH + at, LANES);
        EACH_OF(i, 3) spread_filter(v + i, 4);
        EACH_OF(i, 4) spread_filter(v + 4 * i, 1);
        EACH_OF(k, 16) store(planes + k * plane_size + at, v[k], LANES);
    }
}

KERNEL void tile_inputs(const Block *block, float *planes, int64_t plane_size) {
    const Block x = *block;
    for (int64_t m = 0; m < x.count; m++) {
        for (int64_t c = 0; c < x.channels; c += LANES) {
            Floats v[16];
            if (c + LANES <= x.channels)
                EACH_OF(k, 16) v[k] = load(x.data + x.corners[m] + c + x.taps[k], LANES);
            else
                EACH_OF(k, 16) v[k] = element(&x, m, k, c);
            EACH_OF(i, 4) spread_input(v + i, 4);
            EACH_OF(i, 4) spread_input(v + 4 * i, 1);
            EACH_OF(k, 16) store(planes + packed_at(x.count, m, c) + k * plane_size, v[k], LANES);
        }
    }
}

/* Computes so many rows from m on. */
INLINE void plane_tile(int64_t count, int64_t depth, const float *a, const float *b, float *out,
                       int64_t m, const int rows, const int vectors) {
    Sums sums;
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
    for (; m + WIDE_TILE_ROWS <= count; m += WIDE_TILE_ROWS)
        plane_tile(count, depth, a, b, out, m, WIDE_TILE_ROWS, vectors);
    for (; m + SHORT_TILE_ROWS <= count; m += SHORT_TILE_ROWS)
        plane_tile(count, depth, a, b, out, m, SHORT_TILE_ROWS, vectors);
    for (; m < count; m++) plane_tile(count, depth, a, b, out, m, 1, vectors);
}

/* These products may be so shallow that the tables of `multiply` would take a third of the time. */
KERNEL void multiply_plane(int64_t count, int64_t depth, int64_t width, const float *a,
                           const float *b, float *out) {
    for (int64_t n = 0; n < width; n += PANEL_WIDTH) {
        if (width - n > LANES)
            plane_panel(count, depth, a, b + n * depth, out + n * count, 2);
        else
            plane_panel(count, depth, a, b + n * depth, out + n * count, 1);
    }
}

KERNEL int untile_outputs(const Product *product, const float *planes, int64_t plane_size) {
    const Product p = *product;
    Floats doubt = {0};
    for (int64_t m = 0; m < p.rows; m++) {
        for (int64_t n = 0; n < p.width; n += LANES) {
            const float *from = planes + packed_at(p.rows, m, n);
            const int64_t lanes = p.width - n;
            Floats v[16];
            EACH_OF(k, 16) v[k] = load(from + k * plane_size, LANES);
            EACH_OF(i, 4) gather_output(v + i, 4);
            EACH_OF(i, 2) gather_output(v + 4 * i, 1);
            doubt += (v[0] + v[1] + v[4] + v[5]) * 0; /* 0, unless one is infinite or NaN */
            const Floats bias = p.bias ? load(p.bias + n, lanes) : (Floats){0};
            EACH_OF(k, 4) {
                const int64_t pixel = p.out_rows[4 * m + k];
                if (pixel < 0) continue;
                Floats y = v[k / 2 * 4 + k % 2] + bias;
                if (p.addend) y += load(p.addend + pixel + n, lanes);
                store(p.out + pixel + n, p.rectify ? rectified(y) : y, lanes);
            }
        }
    }
    int finite = 1;
    EACH_OF(lane, LANES) finite &= doubt[lane] == 0;
    return finite;
}

KERNEL void tile_outputs(int64_t count, int64_t width, const float *gy, const int64_t *pixels,
                         float *planes, int64_t plane_size) {
    for (int64_t m = 0; m < count; m++, pixels += 4) {
        for (int64_t n = 0; n < width; n += LANES) {
            Floats v[16];
            EACH_OF(k, 4) {
                const int64_t at = pixels[k];
                v[k / 2 * 4 + k % 2] = at < 0 ? (Floats){0} : load(gy + at + n, width - n);
            }
            EACH_OF(i, 2) spread_output(v + i, 4);
            EACH_OF(i, 4) spread_output(v + 4 * i, 1);
            EACH_OF(k, 16) store(planes + packed_at(count, m, n) + k * plane_size, v[k], LANES);
        }
    }
}

/* The transpose of spread_filter. */
INLINE void gather_filter(Floats *v, const int step) {
    const Floats both = (v[step] + v[2 * step]) * 0.5f;
    v[0] += both;
    v[step] = (v[step] - v[2 * step]) * 0.5f;
    v[2 * step] = both + v[3 * step];
}

KERNEL int untile_filters(int64_t width, const float *planes, int64_t plane_size, float *taps) {
    Floats doubt = {0};
    for (int64_t n = 0; n < width; n += LANES) {
        Floats v[16];
        EACH_OF(k, 16) v[k] = load(planes + k * plane_size + n, width - n);
        EACH_OF(i, 4) gather_filter(v + i, 4);
        EACH_OF(i, 3) gather_filter(v + 4 * i, 1);
        EACH_OF(k, 9) {
            doubt += v[k / 3 * 4 + k % 3] * 0;
            store(taps + k * width + n, v[k / 3 * 4 + k % 3], width - n);
        }
    }
    int finite = 1;
    EACH_OF(lane, LANES) finite &= doubt[lane] == 0;
    return finite;
}
