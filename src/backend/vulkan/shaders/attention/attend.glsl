// The course of a group, which the exact kernel and the one on matrix units share.
#include "tile.glsl"
#include "fold.glsl"

layout(constant_id = 5) const bool HEEDS_COUNTERS = false;

// How a query's latest segment folds, and what scales the whole after the last.
struct Verdict {
    Folding how;
    float factor;
};

shared uint peaks[QUERIES]; // The ranks of the segment's largest scores.
shared Verdict verdicts[QUERIES];
shared uint64_t destinations[QUERIES]; // Each one's output, or its first piece.
shared uint64_t value_places[GPU_SEGMENT];

Mass own_whole; // Thread q has that of query q.

// Each kernel has its own.
void start();
void attend(Segment g);

// Any order gives the same peak.
void raise_peak(uint q, float score) { atomicMax(peaks[q], rank_of(score)); }

float peak_of(uint q)
{
    const uint rank = peaks[q];
    return uintBitsToFloat(rank ^ (~uint(int(rank) >> 31) | SIGN_BIT));
}

// Thread q calls this for query q, once no other needs its peak. The verdict follows a barrier.
void take_mass(Segment g, Mass part)
{
    const uint q = thread();
    peaks[q] = rank_of(-INFINITY);
    if (t.split && q < t.queries) masses_of(q).at[g.number - a.first] = vec2(part.peak, part.sum);
    verdicts[q].how = fold_if_seen(own_whole, part);
    if (g.number + 1 == t.segments) verdicts[q].factor = final_factor(own_whole);
}

// Takes four columns of a segment's own result if the tile is split, and otherwise of the whole.
void deliver(Segment g, uint q, uint column, vec4 y)
{
    if (t.split) {
        Quads(destinations[q] + (g.number - a.first) * PIECE_BYTES).at[column / 4] =
            floatBitsToUint(y);
        return;
    }
    if (g.number + 1 == t.segments) y = apply_gate(q, column, 4, y * verdicts[q].factor);
    store_columns(destinations[q], column, 4, y);
}

void fold_if_last()
{
    const uint64_t counter = a.counters + 4 * (group_x() * (a.heads / a.group) + group_y());
    if (!arrives_last(counter, min(a.sharers, end_of_wave() - a.first))) return;
    ROLLED (uint task = thread(); task < t.queries * ceil_div(VALUE_SIZE, 4); task += THREADS)
        fold_pieces(task, 4);
}

void deliver_zeros()
{
    ROLLED (uint i = thread(); i < t.queries * VALUE_SIZE; i += THREADS) {
        const uint q = i / VALUE_SIZE, column = i % VALUE_SIZE;
        store_columns(output_of(q), column, 1, apply_gate(q, column, 1, vec4(0)));
    }
}

void main()
{
    find_tile();
    const uint first = a.first + group_z();
    if (first == 0 && t.segments == 0) deliver_zeros();
    if (first >= t.segments) return;

    prepare_types(KEY_TYPE, VALUE_TYPE);
    own_whole = mass_of_sink(thread());
    if (thread() < QUERIES) {
        peaks[thread()] = rank_of(-INFINITY);
        destinations[thread()] = t.split ? pieces_of(thread()) : output_of(thread());
    }
    start();
    ROLLED (uint number = first; number < end_of_wave(); number += a.sharers)
        attend(find_segment(number));
    if (HEEDS_COUNTERS && t.split && a.counters != 0) fold_if_last();
}
