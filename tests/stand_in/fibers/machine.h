/* The machine of kernels/machine/machine.h, on fibers. The build defines SM or RDNA. */
#pragma once

#include "fibers/fibers.h"

#define INLINE static inline
#define TABLE static const __attribute__((unused))
#define UNROLLED for
#define ROLLED for
#define AT(type, address) ((type *)(uintptr_t)(address))

#define KERNEL(name, threads, resident, arguments, memory)                                         \
    _Static_assert(sizeof(memory) <= 64 << 10, "too much shared memory");                          \
    static void name##_body(const arguments *a, __typeof__(memory) *s);                            \
    static void name##_entry(const void *a, void *s)                                               \
    {                                                                                              \
        name##_body(a, s);                                                                         \
    }                                                                                              \
    EXPORTED const stand_in_kernel kernel_##name = {                                               \
        #name, __BASE_FILE__, name##_entry, sizeof(arguments), {threads, sizeof(memory)}};         \
    static void name##_body(const arguments *a, __attribute__((unused)) __typeof__(memory) *s)

INLINE u32 thread(void)
{
    return running->thread;
}

INLINE u32 group_x(void)
{
    return running_group->place[0];
}

INLINE u32 group_y(void)
{
    return running_group->place[1];
}

INLINE u32 group_z(void)
{
    return running_group->place[2];
}

INLINE void await_inputs(void)
{
    fiber_await_inputs();
}

INLINE void warp_barrier(void)
{
    fiber_warp_barrier();
}

INLINE void barrier(void)
{
    fiber_barrier();
}

INLINE void memory_barrier(void)
{
    fiber_barrier();
}

INLINE void device_fence(void)
{
}

INLINE u32 atomic_add(u32 *to, u32 x)
{
    return (*to += x) - x;
}

INLINE void store_far(u64 *to, u64 x)
{
    fiber_store_far(to, x);
}

INLINE u64 load_far(const u64 *from)
{
    return __atomic_load_n(from, __ATOMIC_RELAXED);
}

INLINE void doze(void)
{
    fiber_doze();
}

INLINE u32 milliseconds(void)
{
    return fiber_milliseconds();
}

INLINE u32 shuffle(u32 x, u32 from)
{
    return fiber_shuffle(x, from);
}

INLINE u32 shuffle_xor(u32 x, u32 mask)
{
    return fiber_shuffle(x, thread() ^ mask);
}

INLINE u32 uniform(u32 x)
{
    return x;
}

INLINE u32 lanes_where(bool x)
{
    return fiber_lanes_where(x);
}

INLINE void copy_quad(quad *to, const quad *from)
{
    fiber_copy_quad(to, from);
}

INLINE void commit_copies(void)
{
    running->batches++;
}

INLINE void await_copies(int pending)
{
    fiber_await_copies(pending);
}

INLINE void prefetch(u64 address)
{
    (void)address;
}

INLINE quad constant_quad(const quad *from)
{
    return *from;
}

INLINE int dot4(u32 a, u32 b, int sum)
{
#define BYTES(shift) ((int8_t)(a >> (shift)) * (int8_t)(b >> (shift)))
    return (int)((u32)sum + (u32)(BYTES(0) + BYTES(8) + BYTES(16) + BYTES(24)));
#undef BYTES
}

INLINE u32 pick_bytes(u32 low, u32 high, u32 picks)
{
    if (picks & 0x8888) fiber_fault("a pick above 7, on which the vendors differ");
#define BYTE(i) ((u32)(((u64)high << 32 | low) >> (picks >> 4 * (i)&7) * 8 & 0xff) << 8 * (i))
    return BYTE(0) | BYTE(1) | BYTE(2) | BYTE(3);
#undef BYTE
}

INLINE u32 count_ones(u32 x)
{
    return __builtin_popcount(x);
}

INLINE float fused(float a, float b, float c)
{
    return __builtin_fmaf(a, b, c);
}

INLINE float fused_in_place(float a, float b, float c)
{
    return fused(a, b, c);
}

INLINE u32 settled(u32 x)
{
    return x;
}

INLINE float square_root(float x)
{
    return __builtin_sqrtf(x);
}

INLINE float from_f16(u32 low_half)
{
    return fiber_from_f16(low_half);
}

INLINE u32 to_f16_pair(float low, float high)
{
    return fiber_to_f16(low) | (u32)fiber_to_f16(high) << 16;
}

typedef union fiber_word {
    u32 bits;
    float value;
} fiber_word;

INLINE float bits_float(u32 x)
{
    return (fiber_word){.bits = x}.value;
}

INLINE u32 float_bits(float x)
{
    return (fiber_word){.value = x}.bits;
}

INLINE u32 fused_f16_pair(u32 a, u32 b, u32 c)
{
    return to_f16_pair(fused(from_f16(a), from_f16(b), from_f16(c)),
                       fused(from_f16(a >> 16), from_f16(b >> 16), from_f16(c >> 16)));
}

INLINE float rough_exp2(float x)
{
    return x < -126 ? 0 : __builtin_exp2f(x);
}

#ifdef RDNA
#include "fibers/amd.h"
#else
#include "fibers/nvidia.h"
#endif
