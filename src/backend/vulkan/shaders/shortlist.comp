// The best logits of each row, as base/shortlist.h describes them, in one launch.
//
// A row is dealt out in shares, and every sixteen threads note the best key of one. The row's last
// group to finish takes from those a bar that enough keys are sure to reach, and reads again only
// the shares that reach it.
#version 460
#include "common.glsl"
#include "machine.glsl"
#include "arrival.glsl"

const uint TEAM = 16, THREADS = GPU_SHORTLIST_SHARES * TEAM, HELD = GPU_SHORTLIST_SHARE / TEAM;
const uint MOST_SHARES = GPU_SHORTLIST_GROUPS * GPU_SHORTLIST_SHARES, ROOM = 1024;
layout(local_size_x = THREADS) in;
ARGUMENTS(gpu_shortlist_arguments);

// A larger logit has a larger key, and of equal ones, the lower token. 0 is none. No two are equal,
// so a key's place is the number of those above it.
ARRAY(Keys, uint64_t, 8);
ARRAY(Candidates, uvec2, 8);

shared uint64_t keys[ROOM], bar;
shared uint shares[MOST_SHARES], n_shares, n_keys;

uint row() { return group_y(); }
uint logit_of(uint token) { return ConstantWords(address_of(a.logits, row())).at[token]; }
Keys maxima() { return Keys(a.maxima + 8 * row() * a.groups * GPU_SHORTLIST_SHARES); }

// The thread's keys of a share. Likely tokens have neighbouring ids, so the deal is by eights, the
// fewest that memory gives at full speed. What is not finite comes first, so that it is noticed.
void load_share(uint share, out uint64_t own[HELD])
{
    const uint turn = 8 * a.groups * GPU_SHORTLIST_SHARES;
    UNROLLED (uint j = 0; j < HELD; j++) {
        const uint token = 8 * share + thread() % 8 + (2 * j + thread() / 8 % 2) * turn;
        const uint bits = logit_of(min(token, a.logits.width - 1));
        const uint rank = rank_of((~bits & EXPONENT_BITS) != 0 ? uintBitsToFloat(bits) : INFINITY);
        // With 16 lanes, lavapipe 26.2 crashes on packUint2x32.
        own[j] = token < a.logits.width ? (uint64_t(rank) << 32) + ~token : 0;
    }
}

// Among the first `count` keys.
uint place_of(uint64_t key, uint count)
{
    uint above = 0;
    ROLLED (uint at = 0; at < count; at += 8)
        UNROLLED (uint j = 0; j < 8; j++) above += uint(at + j < count) & uint(keys[at + j] > key);
    return above;
}

void note_maxima()
{
    const uint share = group_x() * GPU_SHORTLIST_SHARES + thread() / TEAM;
    uint64_t own[HELD], best = 0;
    load_share(share, own);
    UNROLLED (uint j = 0; j < HELD; j++) best = max(best, own[j]);
    keys[thread()] = best;
    barrier();
    if (thread() % TEAM != 0) return;
    UNROLLED (uint i = 1; i < TEAM; i++) best = max(best, keys[thread() + i]);
    maxima().at[share] = best;
}

// Each thread stands for the best of some shares. Lists the shares that reach the bar.
void set_bar()
{
    const uint count = a.groups * GPU_SHORTLIST_SHARES;
    uint64_t own[MOST_SHARES / THREADS], best = 0;
    UNROLLED (uint j = 0; j < own.length(); j++) {
        const uint64_t key = maxima().at[min(thread() + j * THREADS, count - 1)];
        own[j] = thread() + j * THREADS < count ? key : 0;
        best = max(best, own[j]);
    }
    keys[thread()] = best;
    if (thread() == 0) bar = 1, n_shares = 0;
    barrier();
    if (best != 0 && place_of(best, THREADS) == a.size - 1) bar = best;
    barrier();
    UNROLLED (uint j = 0; j < own.length(); j++)
        if (own[j] >= bar) shares[atomicAdd(n_shares, 1)] = thread() + j * THREADS;
}

// Gathers the keys that reach the bar, as far as there is room. Returns how many there are.
uint gather()
{
    barrier();
    if (thread() == 0) n_keys = 0;
    barrier();
    ROLLED (uint i = thread() / TEAM; i < n_shares; i += GPU_SHORTLIST_SHARES) {
        uint64_t own[HELD];
        load_share(shares[i], own);
        UNROLLED (uint j = 0; j < HELD; j++) {
            const uint at = own[j] >= bar ? atomicAdd(n_keys, 1) : ROOM;
            if (at < ROOM) keys[at] = own[j];
        }
    }
    barrier();
    return n_keys;
}

void main()
{
    note_maxima();
    if (!arrives_last(a.counters + 4 * row(), a.groups)) return;
    set_bar();
    // If there are too many, those that did fit raise the bar.
    ROLLED (bool fits = false; !fits;) {
        const uint found = gather(), kept = min(found, ROOM);
        fits = found == kept;
        ROLLED (uint i = thread(); i < kept; i += THREADS) {
            const uint place = place_of(keys[i], kept), token = ~uint(keys[i]);
            if (fits && place < a.size)
                Candidates(a.best).at[row() * a.size + place] = uvec2(logit_of(token), token);
            if (place == a.size - 1) bar = keys[i];
        }
    }
}
