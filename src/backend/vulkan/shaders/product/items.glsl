// Which items and rows a group of any product's kernel has, and what becomes of their sums. The
// shader defines JOB as its gpu_product, and has included functions.glsl and types.glsl.
#ifndef ITEMS_GLSL
#define ITEMS_GLSL

// `count` items that meet matrix `index`, and a block of its tiles.
struct Share {
    uint row_group, index, count, block;
};

Share share_of(uint group)
{
    const uint n = group % JOB.n_row_groups, token = n / JOB.per_token, part = n % JOB.per_token;
    Share mine = Share(n, part, 1, group / JOB.n_row_groups);
    if (JOB.row_groups != 0) {
        mine.index = ConstantWords(JOB.row_groups).at[2 * n];
        mine.count = ConstantWords(JOB.row_groups).at[2 * n + 1];
    } else if (JOB.ids.address != 0)
        mine.index = ConstantWords(address_of(JOB.ids, token)).at[part];
    else mine.count = min(JOB.tokens - token * JOB.width, JOB.width);
    mine.index = min(mine.index, JOB.matrices[0].count - 1);
    return mine;
}

// Where an item's input starts, staged or not, and where its results go.
struct Places {
    uint64_t from, to;
};

// Past the share's last item, those of the last.
Places places_of(const Share mine, uint i)
{
    i = min(i, mine.count - 1);
    uint item = mine.row_group;
    if (JOB.row_groups != 0) item = ConstantWords(JOB.members).at[item * JOB.width + i];
    const uint whole = item / JOB.per_token, part = item % JOB.per_token;
    const uint token = JOB.ids.address != 0 ? whole : whole * JOB.width + i;
    const uint own = JOB.inputs.per_token > 1 ? part : 0;
    const uint64_t chunks = uint64_t(token * JOB.inputs.per_token + own) * JOB.inputs.pieces;
    return Places(JOB.inputs.staged != 0
                      ? JOB.inputs.staged + chunks * GPU_CHUNK_BYTES
                      : address_of(JOB.inputs.x, token) + 4 * own * JOB.inputs.columns,
                  address_of(JOB.y, token) + 4 * part * JOB.matrices[0].rows);
}

// A group's lines are the rows of its `tiles` tiles. Those of a gate and of `up` alternate.
uint row_of_line(const Share mine, uint tiles, uint line)
{
    return ((mine.block * tiles + line / GPU_TILE) >> JOB.paired) * GPU_TILE + line % GPU_TILE;
}

// Both are read, so that the loads are the same for all threads.
#define OF_LINE(line, field)                                                                       \
    mix(JOB.matrices[0].field, JOB.matrices[1].field, (line / GPU_TILE & JOB.paired) != 0)

// A tile past the matrix's end reads the last one.
Row stored_line(const Share mine, uint tiles, uint line)
{
    const uint last = (JOB.matrices[0].rows - 1) / GPU_TILE * GPU_TILE;
    gpu_matrix m = JOB.matrices[0];
    m.bands = OF_LINE(line, bands);
    Row row = matrix_row(m, mine.index, min(row_of_line(mine, tiles, line), last));
    row.line = line % GPU_TILE;
    return row;
}

// Where a matrix has neither, these change no bit.
struct Adjustment {
    float scale, bias;
};

Adjustment adjustment_of(const Share mine, uint tiles, uint line)
{
    const uint64_t scale = OF_LINE(line, scale);
    const uint64_t bias = OF_LINE(line, bias);
    const uint rows = JOB.matrices[0].rows, row = min(row_of_line(mine, tiles, line), rows - 1);
    // What is absent is loaded from elsewhere, since a branch would wait for each load in turn.
    const float factor = Vector(scale != 0 ? scale + 4 * mine.index : arguments_address).at[0];
    const float term =
        Vector(bias != 0 ? bias + 4 * (mine.index * rows + row) : arguments_address).at[0];
    return Adjustment(scale != 0 ? factor : 1, bias != 0 ? term : uintBitsToFloat(SIGN_BIT));
}

float adjusted(const Adjustment how, float sum) { return sum * how.scale + how.bias; }

// `up` matters only if the matrices are paired.
void put_result(uint64_t to, uint row, float x, float up)
{
    if (JOB.follows_up != 0) up = Floats(to).at[row];
    if ((JOB.paired | JOB.follows_up) != 0) x = gated(JOB.gating, x, up);
    Floats(to).at[row] = x;
}

#endif
