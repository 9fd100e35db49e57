// The kernel "few" for float matrices, where all of a sum is serial. A slice is a unit, which a
// thread only loads and widens. Four teams take turns to supply a round, so each has three rounds'
// time for its loads, and the chains do not wait for memory.

const uint TEAMS = 4;
const uint INPUT_QUADS = 32; // The most of one item in a round.

// A slice, and 16 columns of an input.
struct Fetched {
    uvec4 weights[8], x[4];
};

bool is_f32()
{
    return (HAS(TYPE_F16) | HAS(TYPE_BF16)) == 0 || HAS(TYPE_F32) != 0 && job.type == TYPE_F32;
}

// Where the thread's columns of an input start, in the round from unit `first` on.
uint own_column(const Worker w, uint first)
{
    return first * GPU_UNIT + 16 * (thread() & 2 * w.slices - 1);
}

// For the round from unit `first` on. A unit past the end is the last.
void fetch_floats(inout Fetched f, const Worker w, uint first)
{
    const uint unit = min(first + w.slice, w.row.units - 1);
    ConstantQuads weights =
        ConstantQuads(w.row.tile + 16 * (unit * (is_f32() ? 8 : 4) * GPU_TILE + w.row.line));
    UNROLLED (uint i = 0; i < 4; i++) f.weights[i] = weights.at[i * GPU_TILE];
    if (is_f32()) {
        UNROLLED (uint i = 4; i < 8; i++) f.weights[i] = weights.at[i * GPU_TILE];
    }
    const uint column = own_column(w, first);
    if (column + 16 > job.inputs.columns) return;
    UNROLLED (uint i = 0; i < 4; i++) f.x[i] = loose_quad(w.from + 4 * column, i);
}

// Padding is -0, which meets +0 and so changes no bit.
void put_floats(const Fetched f, const Worker w, uint first)
{
    const uint own = own_term(8) % (2 * THREADS);
    if (is_f32()) {
        UNROLLED (uint i = 0; i < 8; i++) terms[own + i * GPU_TILE] = uintBitsToFloat(f.weights[i]);
    } else {
        UNROLLED (uint i = 0; i < 8; i++)
            terms[own + i * GPU_TILE] =
                widen(job.type, i % 2 == 0 ? f.weights[i / 2].xy : f.weights[i / 2].zw);
    }
    if (w.fetched >= w.items || (thread() & w.each - 1) >= 2 * w.slices) return;
    const uint at = w.fetched * INPUT_QUADS + own_column(w, 0) / 4, column = own_column(w, first);
    UNROLLED (uint i = 0; i < 4; i++) inputs[at + i] = f.x[i];
    if (column + 16 <= job.inputs.columns) return;
    ROLLED (uint i = 0; i < 16; i++)
        inputs[at + i / 4][i % 4] =
            column + i < job.inputs.columns ? ConstantWords(w.from).at[column + i] : SIGN_BIT;
}

float add_floats(float total, uint weights, uint x, uint units)
{
    ROLLED (uint unit = 0; unit < units; unit++)
        UNROLLED (uint i = 0; i < 8; i++) {
            const vec4 left = uintBitsToFloat(inputs[x + 8 * unit + i]);
            const vec4 right = terms[weights + (8 * unit + i) * GPU_TILE];
            UNROLLED (uint j = 0; j < 4; j++) total = fused(left[j], right[j], total);
        }
    return total;
}

float chain_floats(const Worker w)
{
    uint own = thread() / (THREADS / TEAMS) * w.slices; // The round that the thread has fetched.
    float total = 0;
    Fetched f;
    UNROLLED (uint i = 0; i < 4; i++) f.weights[4 + i] = f.x[i] = uvec4(0);
    fetch_floats(f, w, own);
    ROLLED (uint first = 0; first < w.row.units; first += w.slices) {
        barrier();
        if (own == first) put_floats(f, w, own);
        barrier();
        if (own == first) {
            own += TEAMS * w.slices;
            fetch_floats(f, w, own);
        }
        if (w.item < w.items)
            total = add_floats(total, first_term(w, 8 * w.slices), w.item * INPUT_QUADS,
                               min(w.row.units - first, w.slices));
    }
    return total;
}
