/* Part of product.h: sums the codes of a group, for levels whose dot products have 16 bits. These
 * supply:
 *   v_dot_signed(p, c, x) v_dot for signed bytes c.
 *   v_both_halves(x)      The low half of each lane, twice. */
#pragma once

/* Does what all tokens share. */
INLINE void ready_group(shape k, group *w)
{
    if (k.form.super && !widens(k)) w->sub_scale = v_both_halves(w->sub_scale);
    if (!widens(k) || !k.panel) return;
    UNROLLED (int i = 0; i < k.form.group / 4; i++) {
        w->odd[i] = (vu)widened(w->code[i], true);
        w->code[i] = (vu)widened(w->code[i], false);
    }
}

INLINE vi widened_word(shape k, const group *w, int i, bool odd)
{
    if (!k.panel) return widened(w->code[i], odd);
    return (vi)(odd ? w->odd[i] : w->code[i]);
}

INLINE void add_widened(shape k, const group *w, const cria_chunk *const *x, int g,
                        vi block[PANEL_TOKENS][STRIPS])
{
    vi partial[PANEL_TOKENS][STRIPS];
    EACH_SUM (k, t, s) partial[t][s] = v_set_int(0);
    UNROLLED (int i = 0; i < k.form.group / 4; i++)
        UNROLLED (int odd = 0; odd < 2; odd++)
            EACH_SUM (k, t, s)
                partial[t][s] = v_pairs(partial[t][s], widened_word(k, &w[s], i, odd),
                                        broadcast(x[t]->wide[odd] + g * k.form.group + i * 4));
    EACH_SUM (k, t, s)
        block[t][s] = k.form.super ? block[t][s] + partial[t][s] * w[s].sub_scale : partial[t][s];
}

INLINE void add_codes(shape k, const group *w, const cria_chunk *const *x, int g,
                      vi block[PANEL_TOKENS][STRIPS])
{
    const form f = k.form;
    if (widens(k)) {
        add_widened(k, w, x, g, block);
        return;
    }
    UNROLLED (int first = 0; first < f.group / 4; first += f.chain) {
        vi partial[PANEL_TOKENS][STRIPS];
        EACH_SUM (k, t, s)
            partial[t][s] = f.offset || is_signed(f) ? v_set_int(0) : broadcast(&x[t]->sums[g]);
        UNROLLED (int i = first; i < first + f.chain; i++)
            EACH_SUM (k, t, s) {
                const vi four = broadcast(x[t]->code + g * f.group + i * 4);
                partial[t][s] = is_signed(f) ? v_dot_signed(partial[t][s], w[s].code[i], four)
                                             : v_dot(partial[t][s], w[s].code[i], four);
            }
        EACH_SUM (k, t, s)
            block[t][s] = v_pairs(f.super || first > 0 ? block[t][s] : v_set_int(0), partial[t][s],
                                  f.super ? w[s].sub_scale : v_set_int(0x10001));
    }
}
