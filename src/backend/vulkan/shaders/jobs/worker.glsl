// What a row job is given. The whole group calls a job together, so it may use barriers.
//
// A job is a chain of trips to memory, so a thread makes several loads before it uses one. They are
// of single words, which need no alignment. One that would pass the end repeats another instead.

const uint ROW_THREADS = 256, AT_ONCE = 8, STRETCH = ROW_THREADS * AT_ONCE;

struct Worker {
    uint row;
    uint id; // thread(), turned by some subgroups, so that small jobs run side by side.
    uint slice, slices;
    uint constant; // The job's.
};

// The compiler drops the code of whatever the plan does not use.
layout(constant_id = 0) const uint KINDS = 0;  // A bit for each kind of job,
layout(constant_id = 1) const uint STORED = 0; // and for each type that is stored.
#define USES(name) ((KINDS >> GPU_ROW_##name & 1) != 0)

// Jobs take turns with this, so each starts its use with a barrier.
shared float room[USES(route) ? 3 * GPU_EXPERTS : USES(dot) ? 2 * STRETCH : STRETCH];

// From `first` on, of the `count` at `address`. A job may work in place, so a thread that has any
// loads only its own.
float[AT_ONCE] load_spaced(uint64_t address, uint first, uint step, uint count)
{
    float x[AT_ONCE];
    UNROLLED (uint j = 0, i = first; j < AT_ONCE; j++, i += step)
        x[j] = FLOAT_AT(address, i < count ? i : min(first, count - 1));
    return x;
}

void store_spaced(uint64_t address, uint first, uint step, uint count, float x[AT_ONCE])
{
    UNROLLED (uint j = 0; j < AT_ONCE; j++)
        if (first + j * step < count) FLOAT_AT(address, first + j * step) = x[j];
}
