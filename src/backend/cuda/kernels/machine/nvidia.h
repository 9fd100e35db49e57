/* NVIDIA's GPUs from sm_75 on, by nvcc or by clang. */
#pragma once

#define SM (__CUDA_ARCH__ / 10)
#define BOUNDS launch_bounds
#define IN_PLACE __attribute__((grid_constant))

#include "backend/cuda/kernels/machine/compiler.h"

INLINE u32 thread(void)
{
    return BUILTIN(threadIdx.x, __nvvm_read_ptx_sreg_tid_x());
}

INLINE u32 group_x(void)
{
    return BUILTIN(blockIdx.x, __nvvm_read_ptx_sreg_ctaid_x());
}

INLINE u32 group_y(void)
{
    return BUILTIN(blockIdx.y, __nvvm_read_ptx_sreg_ctaid_y());
}

INLINE u32 group_z(void)
{
    return BUILTIN(blockIdx.z, __nvvm_read_ptx_sreg_ctaid_z());
}

INLINE void await_inputs(void)
{
#if SM >= 90
    __asm__ volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

INLINE void warp_barrier(void)
{
    BUILTIN(__syncwarp, __nvvm_bar_warp_sync)(~0u);
}

INLINE void barrier(void)
{
    __syncthreads();
}

INLINE void memory_barrier(void)
{
    __syncthreads();
}

INLINE void device_fence(void)
{
    __asm__ volatile("fence.acq_rel.gpu;" ::: "memory");
}

INLINE void store_far(u64 *to, u64 x)
{
    __asm__ volatile("st.relaxed.sys.u64 [%0], %1;" ::"l"(to), "l"(x) : "memory");
}

INLINE u64 load_far(const u64 *from)
{
    u64 x;
    __asm__ volatile("ld.relaxed.sys.u64 %0, [%1];" : "=l"(x) : "l"(from) : "memory");
    return x;
}

INLINE void doze(void)
{
    __asm__ volatile("nanosleep.u32 20;");
}

INLINE u32 milliseconds(void)
{
    u64 nanoseconds;
    __asm__ volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return (u32)(nanoseconds >> 20);
}

INLINE u32 shuffle(u32 x, u32 from)
{
    return BUILTIN(__shfl_sync(~0u, x, from), __nvvm_shfl_sync_idx_i32(~0u, x, from, 31));
}

INLINE u32 shuffle_xor(u32 x, u32 mask)
{
    return BUILTIN(__shfl_xor_sync(~0u, x, mask), __nvvm_shfl_sync_bfly_i32(~0u, x, mask, 31));
}

INLINE u32 uniform(u32 x)
{
    return x;
}

INLINE u32 lanes_where(bool x)
{
    return BUILTIN(__ballot_sync, __nvvm_vote_ballot_sync)(~0u, x);
}

INLINE u32 shared_address(const void *p)
{
    return (u32)BUILTIN(__cvta_generic_to_shared(p),
                        (u64)(const __attribute__((address_space(3))) void *)p);
}

INLINE void copy_quad(quad *to, const quad *from)
{
#if SM >= 80
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
                     "l"(from)
                     : "memory");
#else
    *to = *from;
#endif
}

INLINE void commit_copies(void)
{
#if SM >= 80
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
#endif
}

INLINE void await_copies([[maybe_unused]] int pending)
{
#if SM >= 80
    if (pending == 0) __asm__ volatile("cp.async.wait_group 0;" ::: "memory");
    else if (pending == 1) __asm__ volatile("cp.async.wait_group 1;" ::: "memory");
    else __asm__ volatile("cp.async.wait_group 2;" ::: "memory");
#endif
}

INLINE void prefetch(u64 address)
{
    __asm__ volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

INLINE quad constant_quad(const quad *from)
{
    quad x;
    __asm__("ld.global.nc.v4.u32 {%0,%1,%2,%3}, [%4];"
            : "=r"(x.at[0]), "=r"(x.at[1]), "=r"(x.at[2]), "=r"(x.at[3])
            : "l"(from));
    return x;
}

INLINE int dot4(u32 a, u32 b, int sum)
{
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

INLINE u32 pick_bytes(u32 low, u32 high, u32 picks)
{
    u32 picked;
    __asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(picks));
    return picked;
}

INLINE float fused_in_place(float a, float b, float c)
{
    return fused(a, b, c);
}

INLINE u32 settled(u32 x)
{
    __asm__ volatile("" : "+r"(x));
    return x;
}

INLINE float square_root(float x)
{
    __asm__("sqrt.rn.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE float from_f16(u32 low_half)
{
    float x;
    __asm__("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((unsigned short)low_half));
    return x;
}

INLINE u32 to_f16_pair(float low, float high)
{
    u32 pair;
#if SM >= 80
    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
    __asm__("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
            : "=r"(pair)
            : "f"(low), "f"(high));
#endif
    return pair;
}

INLINE u32 fused_f16_pair(u32 a, u32 b, u32 c)
{
    __asm__("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}

INLINE float rough_exp2(float x)
{
    __asm__("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* The matrix instructions, with registers as in PTX's manual: c += a b. */

#define MMA "mma.sync.aligned."
#define FOUR(kind, x) kind((x)[0]), kind((x)[1]), kind((x)[2]), kind((x)[3])

INLINE void mma_i8_8x8x16(int c[2], u32 a, u32 b)
{
    __asm__ volatile(MMA "m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                     : "+r"(c[0]), "+r"(c[1])
                     : "r"(a), "r"(b));
}

INLINE void mma_f16_16x8x8(float c[4], const u32 a[2], u32 b)
{
    __asm__ volatile(MMA "m16n8k8.row.col.f32.f16.f16.f32 "
                         "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                     : FOUR("+f", c)
                     : "r"(a[0]), "r"(a[1]), "r"(b));
}

#if SM >= 80
#define FULL_SIZE " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"

INLINE void mma_i8_16x8x16(int c[4], const u32 a[2], u32 b)
{
    __asm__ volatile(MMA "m16n8k16.row.col.s32.s8.s8.s32 "
                         "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                     : FOUR("+r", c)
                     : "r"(a[0]), "r"(a[1]), "r"(b));
}

INLINE void mma_i8_16x8x32(int c[4], const u32 a[4], const u32 b[2])
{
    __asm__ volatile(MMA "m16n8k32.row.col.s32.s8.s8.s32" FULL_SIZE
                     : FOUR("+r", c)
                     : FOUR("r", a), "r"(b[0]), "r"(b[1]));
}

INLINE void mma_f16_16x8x16(float c[4], const u32 a[4], const u32 b[2])
{
    __asm__ volatile(MMA "m16n8k16.row.col.f32.f16.f16.f32" FULL_SIZE
                     : FOUR("+f", c)
                     : FOUR("r", a), "r"(b[0]), "r"(b[1]));
}

INLINE void mma_bf16_16x8x16(float c[4], const u32 a[4], const u32 b[2])
{
    __asm__ volatile(MMA "m16n8k16.row.col.f32.bf16.bf16.f32" FULL_SIZE
                     : FOUR("+f", c)
                     : FOUR("r", a), "r"(b[0]), "r"(b[1]));
}
#endif

/* Four matrices of 8 by 8 halves from shared memory. Lane 8 i + r names row r of matrix i. */
INLINE void load_matrices(u32 out[4], const quad *row, bool transposed)
{
    if (transposed)
        __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                         : FOUR("=r", out)
                         : "r"(shared_address(row))
                         : "memory");
    else
        __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                         : FOUR("=r", out)
                         : "r"(shared_address(row))
                         : "memory");
}
