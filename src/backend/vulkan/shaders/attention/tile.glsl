// Which queries a group has, and which rows those see. records/attention.h describes the grid.

ARGUMENTS(gpu_attention_arguments);

// Query q is head `head` + q % `heads` of row `row` + q / `heads`.
struct Tile {
    uint row, tokens, head, heads, queries;
    uint position;         // The first token's.
    uvec2 listed;          // By each source's selection.
    uint second, segments; // The number of the second source's first segment, and of all.
    bool split;            // Its segments leave pieces.
};

// A range of rows or of lines is its first, and the one after its last.
struct Segment {
    uint source, number, first;
    uvec2 lines;     // Those that any token sees,
    uvec2 all_agree; // and those that all do, which may be backwards.
};

Tile t;
shared uint listed[4]; // Two, and padding.

// The first row and the count of a run of tokens. Each span starts a new one.
uvec2 find_tokens(uint number)
{
    const uint size = a.tile_tokens;
    if (size == 1) return uvec2(a.first_row + number, 1);
    uvec2 found = uvec2(0);
    ROLLED (uint i = 0; found.y == 0; i++) {
        const gpu_span span = Spans(a.spans).at[i];
        const uint count = a.early != 0 ? span.split : span.count - span.split;
        if (number * size < count)
            found = uvec2((a.early != 0 ? span.early : span.late) + number * size,
                          min(count - number * size, size));
        number -= ceil_div(count, size);
    }
    return found;
}

// This thread's guess at how many come before the first -1. The largest is right.
uint count_listed(gpu_value selection)
{
    ConstantWords list = ConstantWords(address_of(selection, t.row));
    uint count = 0;
    ROLLED (uint first = thread(); first < selection.width; first += 8 * THREADS)
        UNROLLED (uint i = 0; i < 8; i++) {
            const uint at = min(first + i * THREADS, selection.width - 1);
            if (int(list.at[at]) >= 0) count = at + 1;
        }
    return count;
}

uvec2 count_selections()
{
    if ((a.sources[0].selection.address | a.sources[1].selection.address) == 0) return uvec2(0);
    if (thread() < 2) listed[thread()] = 0;
    barrier();
    ROLLED (uint i = 0; i < 2; i++) atomicMax(listed[i], count_listed(a.sources[i].selection));
    barrier();
    return uvec2(listed[0], listed[1]);
}

// The rows of a source that one of the tile's tokens sees, or a selection's ranks.
uvec2 rows_seen(uint source, uint token)
{
    const uint stride = a.sources[source].keys.rows.stride, window = a.sources[source].window;
    const uint end = stride != 0 ? divided(t.position + token + 1, max(stride, 1)) : 0;
    const uvec2 visible = uvec2(window != 0 ? end - min(window, end) : 0, end);
    return a.sources[source].selection.address != 0 ? uvec2(0, t.listed[source]) : visible;
}

uint first_segment(uint source) { return rows_seen(source, 0).x / GPU_SEGMENT; }

uint count_segments(uint source)
{
    return ceil_div(rows_seen(source, t.tokens - 1).y, GPU_SEGMENT) - first_segment(source);
}

// Late tokens have the most to do, and start first.
void find_tile()
{
    const uint shares = ceil_div(a.group, a.tile_heads), head = group_x() % shares * a.tile_heads;
    const uvec2 tokens = find_tokens(a.last_tokens - group_x() / shares);
    t.row = tokens.x;
    t.tokens = tokens.y;
    t.head = group_y() * a.group + head;
    t.heads = min(a.tile_heads, a.group - head);
    t.queries = t.tokens * t.heads;
    t.position = Rows(a.rows).at[t.row].position;
    t.listed = count_selections();
    t.second = count_segments(0);
    t.segments = t.second + count_segments(1);
    t.split = a.pieces != 0 && t.segments > 1;
}

// The number after the last of the tile's segments in this wave.
uint end_of_wave() { return min(t.segments, a.first + a.count); }

uint row_of_query(uint q) { return t.row + q / t.heads; }
uint head_of_query(uint q) { return t.head + q % t.heads; }

uint64_t query_address(uint q)
{
    return address_of(a.queries, row_of_query(q)) + 4 * KEY_SIZE * head_of_query(q);
}

uvec2 lines_seen(Segment g, uint token)
{
    return clamp(rows_seen(g.source, token), g.first, g.first + GPU_SEGMENT) - g.first;
}

Segment find_segment(uint number)
{
    const uint source = uint(number >= t.second);
    const uint first = (first_segment(source) + number - source * t.second) * GPU_SEGMENT;
    Segment g = Segment(source, number, first, uvec2(0), uvec2(0));
    const uvec2 oldest = lines_seen(g, 0), newest = lines_seen(g, t.tokens - 1);
    g.lines = uvec2(oldest.x, newest.y);
    g.all_agree = uvec2(newest.x, oldest.y);
    return g;
}

bool holds(uvec2 range, uint i) { return i - range.x < range.y - range.x; }

bool meets(uvec2 range, uint first, uint count)
{
    return max(range.x, first) < min(range.y, first + count);
}

// Whether some token does not see some of these lines.
bool is_masked(Segment g, uint first, uint count)
{
    return first < g.all_agree.x || first + count > g.all_agree.y;
}

// Of the row at this thread's line. A line that no token sees repeats one that is seen.
uint64_t own_place(Segment g, gpu_rows state)
{
    const gpu_value selection = a.sources[g.source].selection;
    uint row = g.first + clamp(thread(), g.lines.x, g.lines.y - 1);
    if (selection.address != 0) row = ConstantWords(address_of(selection, t.row)).at[row];
    return place_of(state, Rows(a.rows).at[t.row].pages[state.table], group_y(), row);
}
