// Where a row of state lies. gpu/layout.c describes a tile.
#ifndef STATE_PLACE_GLSL
#define STATE_PLACE_GLSL

// For a power of two, as a state's stride, height and rows in a page are.
uint divided(uint x, uint by) { return x >> findLSB(by); }

// A place is the address of a row's tile, whose low four bits are free to hold its line there.
// `pages` is a token's list for the state's table.
uint64_t place_of(gpu_rows state, uint64_t pages, uint part, uint row)
{
    const uint tile = divided(row & (state.per_page - 1), state.height);
    return Longs(pages).at[divided(row, state.per_page)] +
           (state.offset + part * state.part_size + tile * state.tile_size +
            (row & (state.height - 1)));
}

// A row's next quad is `height` quads on, and its next half `height` halves. The place has already
// gone a byte for each line.
uint64_t quad_at(gpu_rows state, uint64_t place, uint number)
{
    return place + (number * state.height * 16 + uint(place) % 16 * 15);
}

// `quads` is how many the whole row has.
uint64_t half_at(gpu_rows state, uint64_t place, uint quads, uint number)
{
    return place + ((8 * quads + number) * state.height * 2 + uint(place) % 16);
}

#endif
