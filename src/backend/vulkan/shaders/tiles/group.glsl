// A group of "tiles". Before it includes this, a shader says how a TEAM of threads loads,
// multiplies and stores fragments, and how many units it takes at a STRETCH.
#include "patch.glsl"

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
    EACH_OWN_ITEM (n)
        EACH_OWN_LINE (l) totals[n][l] = sums[n][l] = filled(0);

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
