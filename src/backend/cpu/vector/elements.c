/* Kernels that work element by element. */
#include <math.h>

#include "backend/cpu/vector/functions.h"

static void map(float *y, const float *x, int count, const cria_map_op *how)
{
    const cria_map_op op = *how;
    for (int i = 0; i < count; i += LANES) {
        const vf result = v_function(op.function, v_load_some(x + i, count - i) * op.before);
        v_store_some(y + i, result * op.after + op.offset, count - i);
    }
}

static void gate(float *y, const float *gate, const float *up, int count, const cria_gating *how)
{
    const cria_gating op = *how;
    for (int i = 0; i < count; i += LANES) {
        vf g = v_load_some(gate + i, count - i), u = v_load_some(up + i, count - i);
        if (op.limit_before != 0) g = v_min(v_set(op.limit_before), g);
        g = v_function(op.function, g);
        if (op.limit_after != 0) g = v_min(v_set(op.limit_after), g);
        if (op.limit_up != 0) u = v_max(v_set(-op.limit_up), v_min(v_set(op.limit_up), u));
        v_store_some(y + i, g * (u + op.up_offset), count - i);
    }
}

static void add(float *y, const float *a, const float *b, int count)
{
    for (int i = 0; i < count; i += LANES)
        v_store_some(y + i, v_load_some(a + i, count - i) + v_load_some(b + i, count - i),
                     count - i);
}

static void multiply(float *y, const float *a, const float *b, int count)
{
    for (int i = 0; i < count; i += LANES)
        v_store_some(y + i, v_load_some(a + i, count - i) * v_load_some(b + i, count - i),
                     count - i);
}

static void scale(float *y, const float *x, float factor, int count)
{
    for (int i = 0; i < count; i += LANES)
        v_store_some(y + i, v_load_some(x + i, count - i) * factor, count - i);
}

static void add_scaled(float *y, const float *x, float factor, int count)
{
    for (int i = 0; i < count; i += LANES) {
        const int left = count - i;
        v_store_some(
            y + i, v_fma(v_load_some(x + i, left), v_set(factor), v_load_some(y + i, left)), left);
    }
}

static void rotate(float *x, const float *turn, int pairs, bool adjacent)
{
    if (adjacent) {
        for (int i = 0; i < pairs; i++, x += 2) {
            const float a = x[0], b = x[1], cosine = turn[i], sine = turn[pairs + i];
            x[0] = fmaf(a, cosine, -(b * sine));
            x[1] = fmaf(b, cosine, a * sine);
        }
        return;
    }
    for (int i = 0; i < pairs; i += LANES) {
        const int left = pairs - i;
        const vf a = v_load_some(x + i, left), b = v_load_some(x + pairs + i, left);
        const vf cosine = v_load_some(turn + i, left), sine = v_load_some(turn + pairs + i, left);
        v_store_some(x + i, v_fma(a, cosine, -(b * sine)), left);
        v_store_some(x + pairs + i, v_fma(b, cosine, a * sine), left);
    }
}

void LEVEL(cria_fill_elements)(cria_kernels *k)
{
    k->map = map;
    k->gate = gate;
    k->add = add;
    k->multiply = multiply;
    k->scale = scale;
    k->add_scaled = add_scaled;
    k->rotate = rotate;
}
