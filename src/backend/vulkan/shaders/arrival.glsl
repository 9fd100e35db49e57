// Lets the last of some groups go on with what they have all written, in the same launch. None
// waits, so they may run in any order, or one at a time.
#ifndef ARRIVAL_GLSL
#define ARRIVAL_GLSL

shared bool arrived_last[4]; // One, and padding.

// What one group wrote before its release and atomic is seen after another's atomic and acquire.
#ifndef PLAIN
#define DEVICE_FENCE(semantics) memoryBarrier(gl_ScopeDevice, gl_StorageSemanticsBuffer, semantics)
#else
#define DEVICE_FENCE(semantics) memoryBarrierBuffer()
#endif

// All the threads of each group call this, once. They must write and read through an ARRAY. The
// counter starts at 0, and is left so.
bool arrives_last(uint64_t counter, uint groups)
{
    const int release = gl_SemanticsRelease | gl_SemanticsMakeAvailable;
    const int acquire = gl_SemanticsAcquire | gl_SemanticsMakeVisible;
    DEVICE_FENCE(release);
    memory_barrier();
    if (thread() == 0) {
        DEVICE_FENCE(release);
        const bool last = atomicAdd(Words(counter).at[0], 1) + 1 == groups;
        if (last) {
            DEVICE_FENCE(acquire);
            Words(counter).at[0] = 0;
        }
        arrived_last[0] = last;
    }
    memory_barrier();
    if (!arrived_last[0]) return false;
    DEVICE_FENCE(acquire);
    return true;
}

#endif
