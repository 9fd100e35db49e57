// The kernel "few" for quantized matrices. A slice is a piece, of which a thread makes the integer
// sums. It hands them to the chain as terms: a sum as a float, and the factor that goes with it.

// With `inputs`, a window of THREADS units, shared out among the items. A unit's sums are that of
// its first half, in the low 16 bits, and that of the whole.
shared float input_scales[THREADS];
shared int input_sums[THREADS];

// From unit `first` on. Past the row's end there are zeros, which leave a total as it is.
void fetch_window(const Worker w, uint first)
{
    const uint unit = first + (thread() & w.each - 1);
    const bool real = w.fetched < w.items && unit < w.row.units;
    Staged x = Staged(uvec4(0), uvec4(0), 0);
    if (job.inputs.staged == 0)
        x = quantize(w.from + 4 * GPU_UNIT * unit, real, is_among(SUPERS, ~FLOATS));
    else if (real) x = staged_unit(w.from, unit + padding_of(job.inputs));
    inputs[thread()] = x.low;
    inputs[THREADS + thread()] = x.high;
    input_scales[thread()] = x.scale;
    if (is_among(OFFSETS, ~FLOATS)) {
        const ivec2 sums = sums_of_halves(x);
        input_sums[thread()] = sums.x + sums.y << 16 | sums.x & 0xffff;
    }
}

// Each type gets its own code, with all its loads at the start. Units past the end are the last.
void load_piece(out Unit weights[4], const Row row, uint first)
{
#define TYPE_LOAD(name, calls, form)                                                               \
    if (HAS(TYPE_##name) != 0 && job.type == TYPE_##name) {                                        \
        const Format f = format_of(TYPE_##name);                                                   \
        Packed p[4];                                                                               \
        UNROLLED (uint i = 0; i < 4; i++) {                                                        \
            const uint unit = f.units == 8 ? first : min(first + i, row.units - 1);                \
            p[i] = FETCH_##calls(name, f, row, unit, (f.units == 8 ? i : 0));                      \
        }                                                                                          \
        UNROLLED (uint i = 0; i < 4; i++) weights[i] = UNPACK_##calls(name, p[i], row, first, i);  \
    } else
    CODE_TYPES(TYPE_LOAD)
    UNROLLED (uint i = 0; i < 4; i++) weights[i] = scaled(uvec4(0), uvec4(0), vec2(0));
}

// `at` is the piece's first unit in the window.
void put_plain_terms(const Unit w[4], uint at)
{
    const bool split = is_among(SPLITS, ~FLOATS & ~SUPERS),
               offset = is_among(OFFSETS, ~FLOATS & ~SUPERS);
    vec4 both[4];
    UNROLLED (uint u = 0; u < 4; u++) {
        const int low = dot16(w[u].low, inputs[at + u], 0);
        const int high = dot16(w[u].high, inputs[THREADS + at + u], split ? 0 : low);
        const float scale = input_scales[at + u];
        both[u] = vec4(split ? low : high, w[u].scale.x * scale, high, w[u].scale.y * scale);
        if (offset) both[u].zw = vec2(input_sums[at + u] >> 16, w[u].offset * scale);
    }
    if (split || offset) {
        UNROLLED (uint u = 0; u < 4; u++) terms[own_term(4) + u * GPU_TILE] = both[u];
    } else {
        terms[own_term(2)] = vec4(both[0].xy, both[1].xy);
        terms[own_term(2) + GPU_TILE] = vec4(both[2].xy, both[3].xy);
    }
}

// The piece's share of a super-block's two sums.
ivec2 super_sums(const Unit w[4], uint at)
{
    const bool split = (FORMS & SUPERS & SPLITS) != 0,
               split_offset = (FORMS & SUPERS & SPLITS & OFFSETS) != 0;
    ivec2 sums = ivec2(0);
    UNROLLED (uint u = 0; u < 4; u++) {
        const int low = dot16(w[u].low, inputs[at + u], 0);
        const int high = dot16(w[u].high, inputs[THREADS + at + u], split ? 0 : low);
        sums.x += w[u].sub_scale.y * high + (split ? w[u].sub_scale.x * low : 0);
    }
    if (!is_among(OFFSETS, SUPERS)) return sums;
    UNROLLED (uint u = 0; u < 4; u++) {
        const int both = input_sums[at + u], step = w[u].sub_offset.x - w[u].sub_offset.y;
        sums.y += w[u].sub_offset.y * (both >> 16) + (split_offset ? step * (both << 16 >> 16) : 0);
    }
    return sums;
}

// Two slices are a super-block, and have one quad between them.
void put_super_terms(const Unit w[4], uint at)
{
    ivec2 sums = super_sums(w, at);
    sums.x += int(across(uint(sums.x), GPU_TILE));
    if (is_among(OFFSETS, SUPERS)) sums.y += int(across(uint(sums.y), GPU_TILE));
    const float scale = input_scales[at];
    if ((thread() & GPU_TILE) == 0)
        terms[thread() / (2 * GPU_TILE) * GPU_TILE + thread() % GPU_TILE] =
            vec4(sums.x, w[0].scale.x * scale, sums.y, w[0].offset * scale);
}

// Adds at least `count` quads, `step` at a time.
float add_terms(float total, uint at, uint count, uint step)
{
    ROLLED (uint done = 0; done < count; done += step)
        UNROLLED (uint i = 0; i < step; i++) {
            const vec4 two = terms[at + (done + i) * GPU_TILE];
            total = fused(two.z, two.w, fused(two.x, two.y, total));
        }
    return total;
}

float chain_codes(const Worker w)
{
    const bool super = is_among(SUPERS, ~FLOATS);
    const uint quads = is_among(SPLITS | OFFSETS, ~FLOATS & ~SUPERS) ? 4 : 2,
               pieces = job.inputs.pieces;
    float total = 0;
    if ((HAS(TYPE_IQ4_NL) | HAS(TYPE_IQ4_XS)) != 0) prepare_type(job.type);
    ROLLED (uint first = 0; first < pieces; first += w.slices) {
        const uint piece = first + w.slice, count = min(pieces - first, w.slices);
        if ((4 * first & w.each - 1) == 0) fetch_window(w, 4 * first);
        Unit weights[4];
        load_piece(weights, w.row, 4 * min(piece, pieces - 1));
        ROLLED (uint item = 0; item < w.items; item++) {
            const uint at = item * w.each + (4 * piece & w.each - 1);
            barrier();
            if (super) put_super_terms(weights, at);
            else put_plain_terms(weights, at);
            barrier();
            if (item == w.item)
                total = super ? add_terms(total, first_term(w, w.slices / 2), count / 2, 2)
                              : add_terms(total, first_term(w, w.slices * quads), count * quads, 8);
        }
    }
    return total;
}
