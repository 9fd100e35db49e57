#version 460
// One round of the tournament for the indexer's best rows. A group finds the winners of its heat
// by counting, so that none has all of a long context. It takes the entries a chunk at a time, and
// a thread a run of them.
#include "common.glsl"
#include "machine.glsl"
#include "state/place.glsl"

const uint THREADS = 256, RUN = 8, CHUNK = THREADS * RUN, DIGIT_BITS = 11, DIGITS = CHUNK;

layout(local_size_x = THREADS) in;
ARGUMENTS(gpu_best_arguments);

// The best are those above `rank`, and the first `ties` that equal it.
struct Threshold {
    uint rank, ties;
};

shared uint tallies[DIGITS], terms[THREADS], subtotals[16];
shared Threshold found;

// The sum of the earlier threads' x, and that of all.
uvec2 scan(uint x)
{
    const uint own = thread();
    barrier();
    terms[own] = x;
    barrier();
    uvec2 sums = uvec2(0);
    UNROLLED (uint i = 0; i < 15; i++) sums.x += terms[own / 16 * 16 + i] * uint(i < own % 16);
    if (own % 16 == 15) subtotals[own / 16] = sums.x + x;
    barrier();
    UNROLLED (uint i = 0; i < 16; i++) sums += subtotals[i] * uvec2(i < own / 16, 1);
    return sums;
}

// Past the end, the last is repeated.
uint[RUN] load_run(ConstantWords words, uint first, uint size)
{
    uint run[RUN];
    UNROLLED (uint i = 0; i < RUN; i++) run[i] = words.at[min(first + i, size - 1)];
    return run;
}

// A digit at a time, from the top.
Threshold find_threshold(ConstantWords ranks, uint size)
{
    Threshold best = Threshold(0, min(a.count, size));
    const uint top = DIGITS - 1 - thread() * RUN;
    uint known = 0;
    ROLLED (int shift = int(2 * DIGIT_BITS); shift >= 0; shift -= int(DIGIT_BITS)) {
        UNROLLED (uint i = 0; i < RUN; i++) tallies[top - i] = 0;
        barrier();
        ROLLED (uint first = thread() * RUN; first < size; first += CHUNK) {
            const uint run[RUN] = load_run(ranks, first, size);
            UNROLLED (uint i = 0; i < RUN; i++)
                if (first + i < size && (run[i] & known) == best.rank)
                    atomicAdd(tallies[run[i] >> shift & DIGITS - 1], 1);
        }
        barrier();
        uint own = 0;
        UNROLLED (uint i = 0; i < RUN; i++) own += tallies[top - i];
        uint above = scan(own).x;
        if (above < best.ties && best.ties <= above + own) {
            uint digit = top;
            ROLLED (; above + tallies[digit] < best.ties; digit--) above += tallies[digit];
            found = Threshold(best.rank | digit << shift, best.ties - above);
        }
        barrier();
        best = found;
        known = ~0u << shift;
    }
    return best;
}

// Winner `number` of this heat.
void advance(uint number, uint id, uint rank)
{
    const uint at = group_x() * a.count + number;
    const uint spread = a.expand != 0 && a.next_ranks.address == 0 ? a.stride : 1;
    if (a.next_ranks.address != 0) words_of(a.next_ranks, group_y()).at[at] = rank;
    ROLLED (uint j = 0; j < spread; j++)
        words_of(a.next_ids, group_y()).at[at * spread + j] = id * spread + j;
}

// The winners stay in order. One scan counts a chunk's higher ranks and, from bit 16, its ties.
void run_heat(uint start, uint size)
{
    ConstantWords ranks = ConstantWords(address_of(a.ranks, group_y()) + 4 * start);
    ConstantWords ids = ConstantWords(address_of(a.ids, group_y()) + 4 * start);
    const Threshold best = find_threshold(ranks, size);
    uvec2 done = uvec2(0);
    ROLLED (uint chunk = 0; chunk < size; chunk += CHUNK) {
        const uint first = chunk + thread() * RUN, run[RUN] = load_run(ranks, first, size);
        uint names[RUN], own = 0;
        UNROLLED (uint i = 0; i < RUN; i++) {
            names[i] = start + first + i;
            if (first + i < size) own += uint(run[i] > best.rank) | uint(run[i] == best.rank) << 16;
        }
        if (a.ids.address != 0) names = load_run(ids, first, size);
        const uvec2 sums = scan(own);
        uvec2 before = done + uvec2(sums.x & 0xffff, sums.x >> 16);
        UNROLLED (uint i = 0; i < RUN; i++) {
            const bool higher = run[i] > best.rank, equal = run[i] == best.rank;
            if (first + i < size && (higher || equal && before.y < best.ties))
                advance(before.x + min(before.y, best.ties), names[i], run[i]);
            before += uvec2(higher, equal);
        }
        done += uvec2(sums.y & 0xffff, sums.y >> 16);
    }
}

void main()
{
    const uint positions = Rows(a.rows).at[group_y()].position + 1;
    const uint rows = divided(positions, a.stride), start = group_x() * a.heat;
    uint entries = rows > a.count ? rows : 0;
    ROLLED (uint i = 0; i < a.round; i++)
        entries = entries / a.heat * a.count + min(entries % a.heat, a.count);
    if (start < entries) run_heat(start, min(entries - start, a.heat));
    if (a.next_ranks.address != 0) return;

    // What the winners leave: all the rows if there was no contest, and the open positions.
    const uint spread = a.expand != 0 ? a.stride : 1, won = entries != 0 ? a.count * spread : 0;
    const uint from = entries != 0 ? rows * spread : 0, end = a.expand != 0 ? positions : rows;
    ROLLED (uint i = thread(); won + i < a.next_ids.width; i += THREADS)
        words_of(a.next_ids, group_y()).at[won + i] = from + i < end ? from + i : ~0u;
}
