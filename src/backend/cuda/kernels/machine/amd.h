/* AMD's RDNA3, RDNA3.5 and RDNA4, by clang. */
#pragma once

#ifdef __GFX12__
#define RDNA 4
#else
#define RDNA 3
#endif
#define BOUNDS(threads, resident) amdgpu_flat_work_group_size(threads, threads)
#define IN_PLACE

#include "backend/cuda/kernels/machine/compiler.h"

INLINE u32 thread(void)
{
    return __builtin_amdgcn_workitem_id_x();
}

INLINE u32 group_x(void)
{
    return __builtin_amdgcn_workgroup_id_x();
}

INLINE u32 group_y(void)
{
    return __builtin_amdgcn_workgroup_id_y();
}

INLINE u32 group_z(void)
{
    return __builtin_amdgcn_workgroup_id_z();
}

INLINE void await_inputs(void)
{
}

INLINE void warp_barrier(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

INLINE void barrier(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

INLINE void memory_barrier(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INLINE void device_fence(void)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
}

INLINE void store_far(u64 *to, u64 x)
{
    __scoped_atomic_store_n(to, x, __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM);
}

INLINE u64 load_far(const u64 *from)
{
    return __scoped_atomic_load_n(from, __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM);
}

INLINE void doze(void)
{
    __builtin_amdgcn_s_sleep(1);
}

INLINE u32 milliseconds(void)
{
    enum { GET_REALTIME = 131 }; /* It counts at 100 MHz. */
    return (u32)(__builtin_amdgcn_s_sendmsg_rtnl(GET_REALTIME) >> 17);
}

INLINE u32 shuffle(u32 x, u32 from)
{
    return (u32)__builtin_amdgcn_ds_bpermute((int)(from % 32 * 4), (int)x);
}

INLINE u32 shuffle_xor(u32 x, u32 mask)
{
    return shuffle(x, thread() ^ mask);
}

INLINE u32 uniform(u32 x)
{
    return (u32)__builtin_amdgcn_readfirstlane((int)x);
}

INLINE u32 lanes_where(bool x)
{
    return __builtin_amdgcn_ballot_w32(x);
}

INLINE void copy_quad(quad *to, const quad *from)
{
    *to = *from;
}

INLINE void commit_copies(void)
{
}

INLINE void await_copies(int)
{
}

INLINE void prefetch(u64)
{
}

INLINE quad constant_quad(const quad *from)
{
    return *from;
}

INLINE int dot4(u32 a, u32 b, int sum)
{
    return __builtin_amdgcn_sudot4(true, (int)a, true, (int)b, sum, false);
}

/* As pick_bytes, with a byte for each pick. */
INLINE u32 pick_by_bytes(u32 low, u32 high, u32 picks)
{
    return __builtin_amdgcn_perm(high, low, picks);
}

INLINE u32 pick_bytes(u32 low, u32 high, u32 picks)
{
    picks = (picks & 0xff) | (picks & 0xff00) << 8;
    return pick_by_bytes(low, high, (picks | picks << 4) & 0x07070707);
}

/* The compiler would overwrite `c`, and so need two registers for each value that a loop keeps. */
INLINE float fused_in_place(float a, float b, float c)
{
    __asm__("v_fma_f32 %0, %0, %1, %2" : "+v"(a) : "v"(b), "v"(c));
    return a;
}

INLINE u32 settled(u32 x)
{
    __asm__ volatile("" : "+v"(x));
    return x;
}

INLINE float square_root(float x)
{
    return __builtin_sqrtf(x);
}

INLINE float from_f16(u32 low_half)
{
    return (float)__builtin_bit_cast(_Float16, (unsigned short)low_half);
}

/* The empty statement keeps the product that made a value from being rounded straight to f16. */
INLINE u32 to_f16_pair(float low, float high)
{
    typedef _Float16 pair __attribute__((ext_vector_type(2)));
    __asm__("" : "+v"(low), "+v"(high));
    return __builtin_bit_cast(u32, (pair){(_Float16)low, (_Float16)high});
}

INLINE u32 fused_f16_pair(u32 a, u32 b, u32 c)
{
    typedef _Float16 pair __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(u32, __builtin_elementwise_fma(__builtin_bit_cast(pair, a),
                                                             __builtin_bit_cast(pair, b),
                                                             __builtin_bit_cast(pair, c)));
}

INLINE float rough_exp2(float x)
{
    return __builtin_amdgcn_exp2f(x);
}

/* The matrix instructions, of 16 by 16 by 16, with registers as in AMD's manuals: c += a b. RDNA3
 * takes 16 values of a line from each lane, and RDNA4 takes 8. */

#if RDNA == 3
#define WMMA_VALUES 16
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32
#else
#define WMMA_VALUES 8
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32_gfx12
#endif

template <typename element, int count>
using vector = element __attribute__((ext_vector_type(count)));

template <typename element, int count> INLINE vector<element, count> in_registers(const void *x)
{
    vector<element, count> registers;
    __builtin_memcpy(&registers, x, sizeof registers);
    return registers;
}

INLINE void wmma_i8(int c[8], const u32 *a, const u32 *b)
{
    const auto d = WMMA(i32_16x16x16_iu8)(true, in_registers<int, WMMA_VALUES / 4>(a), true,
                                          in_registers<int, WMMA_VALUES / 4>(b),
                                          in_registers<int, 8>(c), false);
    UNROLLED (int i = 0; i < 8; i++) c[i] = d[i];
}

INLINE void wmma_f16(float c[8], const u32 *a, const u32 *b)
{
    const auto d =
        WMMA(f32_16x16x16_f16)(in_registers<_Float16, WMMA_VALUES>(a),
                               in_registers<_Float16, WMMA_VALUES>(b), in_registers<float, 8>(c));
    UNROLLED (int i = 0; i < 8; i++) c[i] = d[i];
}

INLINE void wmma_bf16(float c[8], const u32 *a, const u32 *b)
{
    const auto d =
        WMMA(f32_16x16x16_bf16)(in_registers<short, WMMA_VALUES>(a),
                                in_registers<short, WMMA_VALUES>(b), in_registers<float, 8>(c));
    UNROLLED (int i = 0; i < 8; i++) c[i] = d[i];
}
