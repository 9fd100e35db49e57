#version 460
// Folds a wave's pieces, with a thread for each column of each of a tile's queries.
#include "common.glsl"
#include "machine.glsl"
#include "segment.glsl"
#include "attention/tile.glsl"
#include "attention/fold.glsl"

void main()
{
    find_tile();
    if (t.split && a.first < t.segments) fold_pieces(group_z() * THREADS + thread(), 1);
}
