// Turns a token's heads by the angles that turns.glsl has worked out (cpu/op/rope.c).

// Where in a head one side of a pair lies. The values that do not turn pair off after those that
// do, and an odd one with itself.
uint place_in_head(gpu_rope_arguments a, uint pair, uint side)
{
    const uint dims = a.turns.width, still = min(2 * pair + side, a.head_size - 1) - dims;
    if (2 * pair < dims)
        return a.offset + (a.adjacent != 0 ? 2 * pair + side : pair + side * dims / 2);
    return still < a.offset ? still : still + dims;
}

// A thread keeps to one pair of the heads, and so to one cosine and one sine.
void rope_job(gpu_rope_arguments a, Worker w)
{
    const uint HEADS_AT_ONCE = 4, turning = a.turns.width / 2, pairs = (a.head_size + 1) / 2;
    const uint heads = max(ROW_THREADS / pairs, 1), step = heads * a.head_size;
    const uint64_t from = address_of(a.x, w.row), to = address_of(a.y, w.row);
    ROLLED (uint own = w.id; own < heads * pairs; own += ROW_THREADS) {
        const uint pair = own % pairs, turn = min(pair, turning - 1);
        const uint one = place_in_head(a, pair, 0), other = place_in_head(a, pair, 1);
        const float cosine = FLOAT_AT(address_of(a.turns, w.row), turn);
        const float sine = FLOAT_AT(address_of(a.turns, w.row), turning + turn);
        ROLLED (uint at = own / pairs * a.head_size; at < a.y.width; at += HEADS_AT_ONCE * step) {
            float x[HEADS_AT_ONCE], y[HEADS_AT_ONCE];
            UNROLLED (uint j = 0; j < HEADS_AT_ONCE; j++) {
                const uint head = min(at + j * step, a.y.width - a.head_size);
                x[j] = FLOAT_AT(from, head + one), y[j] = FLOAT_AT(from, head + other);
            }
            UNROLLED (uint j = 0, head = at; j < HEADS_AT_ONCE; j++, head += step) {
                const vec2 turned =
                    vec2(fused(x[j], cosine, -(y[j] * sine)), fused(y[j], cosine, x[j] * sine));
                if (head >= a.y.width) continue;
                FLOAT_AT(to, head + one) = pair < turning ? turned.x : x[j];
                FLOAT_AT(to, head + other) = pair < turning ? turned.y : y[j];
            }
        }
    }
}
