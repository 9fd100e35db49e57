#version 460
// Folds a wave's pieces, if there are any, into y, and after the last wave divides y by its mass.
#include "attention.glsl"

layout(local_size_x = 64) in;

void main()
{
    const uint at = gl_GlobalInvocationID.x, token = gl_WorkGroupID.y, size = a.y.width / a.heads;
    if (at >= a.y.width) return;
    const uint head = at / size, mass = token * a.heads + head, wave = a.first / a.count;
    const bool fresh = a.pieces != 0 && wave == 0;
    vec2 total = fresh ? first_mass(head) : masses_of(a.pieces != 0 ? wave - 1 : wave).at[mass];
    const uint segments = count_segments(visible(0, token)) + count_segments(visible(1, token));
    precise float y = fresh || segments == 0 ? 0 : floats_of(a.y, token).at[at];

    if (a.pieces != 0) {
        for (uint number = a.first; number < min(a.first + a.count, segments); number++) {
            Floats piece = piece_of(token, head, number - a.first);
            const vec2 factors = fold_masses(total, vec2(piece.at[0], piece.at[1]));
            y = fold_output(factors, y, piece.at[2 + at % size]);
        }
        if (at % size == 0) masses_of(wave).at[mass] = total;
    }
    if (a.finishes != 0 && total.y != 0) y /= total.y;
    floats_of(a.y, token).at[at] = y;
}
