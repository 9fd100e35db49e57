/* All that a kernel knows of its GPU. Kernels are C that is also C++, and need no vendor's header.
 *
 * A machine defines SM (75, 80, 86...) or RDNA (3 or 4), its vendor's matrix instructions, and what
 * is declared below. A warp is 32 threads everywhere. */
#pragma once

#include "backend/gpu/records/common.h"

typedef struct __attribute__((aligned(16))) quad {
    u32 at[4];
} quad;

typedef struct no_shared {
    char unused;
} no_shared;

#if defined CRIA_MACHINE_HEADER
#include CRIA_MACHINE_HEADER
#elif defined __AMDGCN__
#include "backend/cuda/kernels/machine/amd.h"
#else
#include "backend/cuda/kernels/machine/nvidia.h"
#endif

/* KERNEL(name, threads, resident, arguments, shared) heads a kernel's body, in which `a` points to
 * the arguments and `s` to the group's shared memory, of at most 64 KiB. Registers are limited so
 * that `resident` groups fit a multiprocessor. The name starts with that of the file, and the host
 * reads the threads and the size of `shared` from NAME_shape.
 *
 * AT(type, address) points into device memory. TABLE qualifies a constant array. */

INLINE u32 thread(void);
INLINE u32 group_x(void);
INLINE u32 group_y(void);
INLINE u32 group_z(void);

/* A kernel may start while the one before it is finishing. Until it has called this, which all its
 * threads must, it reads only weights and constants, and writes only shared memory. */
INLINE void await_inputs(void);

INLINE void warp_barrier(void);   /* Orders a warp's use of shared memory, */
INLINE void barrier(void);        /* a group's, */
INLINE void memory_barrier(void); /* and a group's use of all memory. */

/* What was written before one group's fence and atomic is seen after another's atomic and fence. */
INLINE void device_fence(void);
INLINE u32 atomic_add(u32 *to, u32 x); /* In either memory. Returns what was there. */

/* Eight bytes at once, past any cache that the host or another device would not see. They order
 * nothing. A loop that waits for them dozes in between. */
INLINE void store_far(u64 *to, u64 x);
INLINE u64 load_far(const u64 *from);
INLINE void doze(void);
INLINE u32 milliseconds(void); /* Roughly, and from any start. */

/* Every lane of the warp must call these. */
INLINE u32 shuffle(u32 x, u32 from);
INLINE u32 shuffle_xor(u32 x, u32 mask);
INLINE u32 lanes_where(bool x);

/* A thread's copies from device to shared memory go in batches, and may still be under way until
 * it awaits them. Others see them after a barrier. `pending` is a constant. */
INLINE void copy_quad(quad *to, const quad *from);
INLINE void commit_copies(void);
INLINE void await_copies(int pending);
INLINE void prefetch(u64 address);
INLINE quad constant_quad(const quad *from); /* In one load, from what no kernel writes. */

INLINE int dot4(u32 a, u32 b, int sum); /* Of signed bytes. */
/* Byte i of the result is the byte of (low, high) that nibble i of `picks` numbers, from 0 to 7. */
INLINE u32 pick_bytes(u32 low, u32 high, u32 picks);
INLINE u32 count_ones(u32 x);
INLINE u32 uniform(u32 x); /* Tells the compiler that all lanes have the same x. */
INLINE u32 settled(u32 x); /* x, which the compiler makes by here, and does not rework. */

/* Each is rounded as on a CPU, denormals included. So are the operators. */
INLINE float fused(float a, float b, float c);
INLINE float fused_in_place(float a, float b, float c); /* For a result that replaces `a`. */
INLINE float square_root(float x);
INLINE float from_f16(u32 low_half);
INLINE u32 to_f16_pair(float low, float high); /* Does not clamp. */
INLINE float bits_float(u32 x);
INLINE u32 float_bits(float x);

/* The device's own, which have no fixed bits. */
INLINE float rough_exp2(float x);
INLINE u32 fused_f16_pair(u32 a, u32 b, u32 c);

INLINE u32 lane(void)
{
    return thread() % 32;
}

INLINE u32 warp(void)
{
    return thread() / 32;
}
