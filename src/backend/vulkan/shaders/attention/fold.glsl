// What becomes of segments' results. They fold from left to right: as they come, or if the tile is
// split, from pieces, which lie as [query][segment][column].

const uint PIECE_BYTES = (VALUE_SIZE + GPU_UNIT - 1) / GPU_UNIT * GPU_UNIT * 4;

// Among all the queries of the launch.
uint index_of(uint q) { return (row_of_query(q) - a.first_row) * a.heads + head_of_query(q); }

uint64_t pieces_of(uint q) { return a.pieces + uint64_t(index_of(q) * a.count) * PIECE_BYTES; }
Pairs masses_of(uint q) { return Pairs(a.masses + 8 * index_of(q) * a.count); }

uint64_t output_of(uint q)
{
    return address_of(a.y, row_of_query(q)) + 4 * VALUE_SIZE * head_of_query(q);
}

// `column` is a multiple of `count`, which is 1 or 4.
bool is_column(uint column, uint i, uint count)
{
    return i < count && (i == 0 || VALUE_SIZE % count == 0 || column + i < VALUE_SIZE);
}

vec4 load_columns(uint64_t from, uint column, uint count)
{
    vec4 y = vec4(0);
    UNROLLED (uint i = 0; i < 4; i++)
        if (is_column(column, i, count)) y[i] = Floats(from + 4 * column).at[i];
    return y;
}

void store_columns(uint64_t to, uint column, uint count, vec4 y)
{
    UNROLLED (uint i = 0; i < 4; i++)
        if (is_column(column, i, count)) Floats(to + 4 * column).at[i] = y[i];
}

vec4 apply_gate(uint q, uint column, uint count, vec4 y)
{
    if (a.gate.address == 0) return y;
    const uint64_t gate = address_of(a.gate, row_of_query(q));
    const uint head = head_of_query(q);
    if (a.gate.width == a.heads) return y * Vector(gate).at[head];
    return y * load_columns(gate + 4 * VALUE_SIZE * head, column, count);
}

Mass mass_of_sink(uint q)
{
    return a.sinks != 0 ? Mass(Vector(a.sinks).at[head_of_query(q)], 1) : Mass(-INFINITY, 0);
}

// A part whose sum is 0 was not seen. Its values are +0, and leave even a -0 as it is.
Folding fold_if_seen(inout Mass whole, Mass part)
{
    Mass merged = whole;
    const Folding how = fold_mass(merged, part);
    const bool seen = part.sum != 0;
    whole = seen ? merged : whole;
    return Folding(seen && how.rises, seen ? how.shrink : uintBitsToFloat(SIGN_BIT));
}

vec4 fold(Folding how, vec4 whole, vec4 part)
{
    return fused(how.rises ? whole : part, vec4(how.shrink), how.rises ? part : whole);
}

float final_factor(Mass whole) { return whole.sum != 0 ? divide(1, whole.sum) : 1; }

// Folds the wave's pieces for `count` columns of one query, into the output. Only fused
// multiply-adds wait for each other, so it loads 32 floats at a time; or where those are emulated,
// few enough to compile quickly.
void fold_pieces(uint task, uint count)
{
    const uint tasks = ceil_div(VALUE_SIZE, count), q = task / tasks, column = task % tasks * count;
    if (q >= t.queries) return;
    const uint pieces = end_of_wave() - a.first, wave = a.first / a.count,
               ahead = (FUSES ? 32 : 8) / count;
    Pairs masses = masses_of(q);
    Pairs carried = Pairs(a.carried + 16 * index_of(q));
    const uint64_t first = pieces_of(q) + 4 * column;
    Mass whole = mass_of_sink(q);
    vec4 y = vec4(0);
    if (wave != 0) {
        whole = Mass(carried.at[wave % 2].x, carried.at[wave % 2].y);
        y = load_columns(output_of(q), column, count);
    }
    ROLLED (uint done = 0; done < pieces; done += ahead) {
        vec2 parts[32];
        vec4 x[32];
        UNROLLED (uint i = 0; i < ahead; i++) {
            const uint at = min(done + i, pieces - 1);
            const uint64_t piece = first + at * PIECE_BYTES;
            parts[i] = masses.at[at];
            x[i] = count == 1 ? vec4(Floats(piece).at[0]) : uintBitsToFloat(Quads(piece).at[0]);
        }
        UNROLLED (uint i = 0; i < ahead; i++) {
            const bool real = done + i < pieces;
            const Folding how = fold_if_seen(whole, Mass(parts[i].x, real ? parts[i].y : 0));
            y = fold(how, y, real ? x[i] : vec4(0));
        }
    }
    if (column == 0) carried.at[(wave + 1) % 2] = vec2(whole.peak, whole.sum);
    if (end_of_wave() == t.segments) y = apply_gate(q, column, count, y * final_factor(whole));
    store_columns(output_of(q), column, count, y);
}
