/* Part of product.h: sums the codes of a group, for levels whose dot products have 32 bits. One
 * that defines LANE_DOTS supplies v_dot_lane(p, u, x, i): v_dot with lane i of x in every lane. */
#pragma once

INLINE void ready_group(shape k, group *w)
{
    (void)k, (void)w;
}

INLINE vi add_word(vi partial, vu codes, const int8_t *x, int i)
{
#ifdef LANE_DOTS
    return v_dot_lane(partial, codes, (vi)v_load(x + i / LANES * LANES * 4), i % LANES);
#else
    return v_dot(partial, codes, broadcast(x + i * 4));
#endif
}

INLINE void add_codes(shape k, const group *w, const cria_chunk *const *x, int g,
                      vi block[PANEL_TOKENS][STRIPS])
{
    const form f = k.form;
    vi partial[PANEL_TOKENS][STRIPS];
    EACH_SUM (k, t, s) partial[t][s] = f.offset ? v_set_int(0) : broadcast(&x[t]->sums[g]);
    UNROLLED (int i = 0; i < f.group / 4; i++)
        EACH_SUM (k, t, s)
            partial[t][s] = add_word(partial[t][s], w[s].code[i], x[t]->code + g * f.group, i);
    EACH_SUM (k, t, s)
        block[t][s] = f.super ? block[t][s] + partial[t][s] * w[s].sub_scale : partial[t][s];
}
