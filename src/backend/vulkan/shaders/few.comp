#version 460
// Products for a few tokens, whose speed is that of reading the weights. It is also the plain
// kernel for any batch. Each job of the list has its own groups.
//
// A group has 1, 2 or 4 tiles, and goes along them in rounds. A thread has two parts. It loads one
// slice of a round, from one row, and does all with it that can be done in any order. Then it
// chains the FMAs of a whole round, for one row and one item.
#include "common.glsl"
#include "machine.glsl"
#include "sums.glsl"
#include "types.glsl"

// The types that the jobs may have, as a bit for each id.
layout(constant_id = 0) const uint IDS_0 = ~0u;
layout(constant_id = 1) const uint IDS_32 = ~0u;
layout(constant_id = 2) const uint IDS_64 = ~0u;
layout(constant_id = 3) const uint IDS_96 = ~0u;
#define HAS(id) ((id < 32 ? IDS_0 : id < 64 ? IDS_32 : id < 96 ? IDS_64 : IDS_96) >> id % 32 & 1)

const uint THREADS = 256;
layout(local_size_x = THREADS) in;
ARGUMENTS(gpu_few_arguments);

gpu_product job; // Copied at once, or each of its cache lines would be awaited in turn.
#define JOB job
#include "product/items.glsl"
#include "product/stage.glsl"

// A bit for each of those types' forms.
#define TYPE_FORM_BIT(name, calls, form) | HAS(TYPE_##name) << (form)
const uint HAS_FLOATS = HAS(TYPE_F32) | HAS(TYPE_F16) | HAS(TYPE_BF16);
const uint FORMS = HAS_FLOATS << GPU_FORM_FLOATS CODE_TYPES(TYPE_FORM_BIT);

// Sets of forms, which are numbers below 32.
const uint FLOATS = 1u << GPU_FORM_FLOATS, SUPERS = 0x01010101u << GPU_FORM_SUPER;
const uint SPLITS = 0x00ff00ffu << GPU_FORM_SPLIT, OFFSETS = 0x0000ffffu << GPU_FORM_OFFSET;

// Is the job's form, known to be one of `possible`, one of `forms`? This is a constant wherever the
// types allow it.
bool is_among(uint forms, uint possible)
{
    return (FORMS & possible & forms) != 0 &&
           ((FORMS & possible & ~forms) == 0 || (forms >> job.inputs.form & 1) != 0);
}

struct Worker {
    Row row;                // Of its slice.
    uint slices, slice;     // Of a tile, in a round.
    uint items, item, tile; // Of its chain. The item may be past the last.
    uint each, fetched; // So many threads fetch each item's input. This one helps with that item,
    uint64_t from;      // whose input is here.
};

// What the chains take: for each tile, a run of quads in the order of the sum, each with its 16
// rows side by side. A slice has two quads, or four in the plain forms with two terms to a unit.
const uint TERM_QUADS = (FORMS & ~SUPERS & (SPLITS | OFFSETS)) != 0 ? 4 : 2;
shared vec4 terms[TERM_QUADS * THREADS];
shared uvec4 inputs[2 * THREADS];

// Where the thread puts the first of its slice's `quads`, and finds the first of its chain.
uint own_term(uint quads) { return thread() / GPU_TILE * quads * GPU_TILE + thread() % GPU_TILE; }
uint first_term(const Worker w, uint quads)
{
    return w.tile * quads * GPU_TILE + thread() % GPU_TILE;
}

#include "product/few_codes.glsl"
#include "product/few_floats.glsl"

// Returns the group's number within its job. The first job is loaded along with the list's head.
uint find_job()
{
    job = a.jobs[0];
    uint number = 0, first = 0;
    UNROLLED (uint i = 1; i < GPU_FEW_JOBS; i++) {
        const uint start = a.ends[i - 1];
        const bool reached = all(bvec2(i < a.count, group_x() >= start));
        number = reached ? i : number;
        first = reached ? start : first;
    }
    if (number != 0) job = a.jobs[number];
    return group_x() - first;
}

uint over(uint x, uint power_of_two) { return x >> findMSB(power_of_two); }

// A round is loaded by `loaders` threads.
Worker worker_of(const Share mine, uint loaders)
{
    const uint loader = thread() & loaders - 1, slot = loader / GPU_TILE,
               chain = thread() / GPU_TILE;
    Worker w;
    w.slices = over(loaders / GPU_TILE, job.tiles);
    w.slice = slot & w.slices - 1;
    w.items = mine.count;
    w.item = over(chain, job.tiles);
    w.tile = chain & job.tiles - 1;
    w.each = loaders >> findMSB(2 * mine.count - 1);
    w.fetched = over(loader, w.each);
    w.from = places_of(mine, w.fetched).from;
    w.row = stored_line(mine, job.tiles, over(slot, w.slices) * GPU_TILE + thread() % GPU_TILE);
    return w;
}

// All that the end needs is loaded at the start, so that nothing is awaited there.
void main()
{
    const Share mine = share_of(find_job());
    if (mine.count == 0) return;
    const bool floats = is_among(FLOATS, ~0u);
    const uint line = thread() & job.tiles * GPU_TILE - 1, row = row_of_line(mine, job.tiles, line);
    const uint64_t to = places_of(mine, over(thread() / GPU_TILE, job.tiles)).to;
    const Worker w = worker_of(mine, floats ? THREADS / TEAMS : THREADS);
    const Adjustment how = adjustment_of(mine, job.tiles, line);

    const float sum = adjusted(how, floats ? chain_floats(w) : chain_codes(w));
    const float up = job.paired != 0 ? across(sum, GPU_TILE) : 0;
    if (w.item < w.items && row < job.matrices[0].rows && (w.tile & job.paired) == 0)
        put_result(to, row, sum, up);
}
