// A group multiplies LINES lines by a row group. Before it includes this, a shader says how a TEAM
// of threads loads, multiplies and stores fragments, and how many units it takes at a STRETCH.
#include "patch.glsl"

const uint TILES = LINES / GPU_TILE;

shared uint64_t outputs[ITEMS];

// They pass through shared memory, where a gate's meet up's, and each thread takes one row.
void put_results(const Share mine)
{
    const uint rows = LINES >> a.paired, own = thread() & rows - 1;
    const uint line = (own / GPU_TILE << a.paired) * GPU_TILE + own % GPU_TILE;
    const uint up = line + GPU_TILE * a.paired, row = row_of_line(mine, TILES, line);
    const Adjustment of_line = adjustment_of(mine, TILES, line),
                     of_up = adjustment_of(mine, TILES, up);
    ROLLED (uint first = 0; first < mine.count; first += RESULT_ITEMS) {
        EACH_OWN_ITEM(n)
        if (first_item(n) - first < RESULT_ITEMS) EACH_OWN_LINE(l)
        store(totals[n][l], (first_item(n) - first) * RESULT_PITCH + first_line(l));
        barrier();
        const uint count = row < a.matrices[0].rows ? min(mine.count - first, RESULT_ITEMS) : 0;
        ROLLED (uint i = (thread() << a.paired) / LINES; i < count; i += 2 << a.paired)
            put_result(outputs[first + i], row,
                       adjusted(of_line, uintBitsToFloat(memory[i * RESULT_PITCH + line])),
                       adjusted(of_up, uintBitsToFloat(memory[i * RESULT_PITCH + up])));
        barrier();
    }
}

void main()
{
    const Share mine = share_of(group_x());
    if (mine.count == 0) return;
    prepare_type(TYPE);

    const uint line = thread() % LINES, steps = ceil_div(a.matrices[0].units, 2);
    const bool has_item = ITEMS == LINES || line < ITEMS;
    const Places places = places_of(mine, line);
    Carrier c = Carrier(line, same(thread() / LINES), stored_line(mine, TILES, line), places.from,
                        uvec2(0));
    if (thread() < ITEMS) outputs[line] = places.to;
    EACH_OWN_ITEM(n)
    EACH_OWN_LINE(l) totals[n][l] = sums[n][l] = filled(0);

    Fetched next = fetch_step(c, 0);
    ROLLED (uint step = 0; step < steps; step++) {
        put_line(c, step, next.weights);
        if (has_item) put_item(c, step, next);
        barrier();
        next = fetch_step(c, min(step + 1, steps - 1));
        add_step(step, mine.count);
        barrier();
    }
    put_results(mine);
}
