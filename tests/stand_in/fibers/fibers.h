/* A GPU's threads as fibers, which run one at a time and until they must wait. */
#pragma once

#include "launch.h"

#ifdef __x86_64__
typedef void *fiber_context;
#else
#include <ucontext.h>
typedef ucontext_t fiber_context;
#endif

/* What the lanes show to an instruction of the whole warp. It leaves its results in c. */
typedef struct fiber_registers {
    uint32_t a[32][8], b[32][8], c[32][8];
} fiber_registers;

typedef void fiber_instruction(fiber_registers *r);

typedef struct fiber_warp {
    fiber_registers registers;
    fiber_instruction *instruction;
    uint32_t ready, at_instruction, at_barrier, at_inputs; /* A bit for each of `fibers`. */
    struct fiber *fibers;
} fiber_warp;

enum { FIBER_COPIES = 256 };

typedef struct fiber {
    fiber_context context;
    fiber_warp *warp;
    uint32_t thread, bit;
    bool awaited;
    uint32_t begun, landed, batches; /* Of its copies to shared memory, which are a ring. */
    struct fiber_copy {
        void *to;
        uint32_t batch;
        char bytes[16];
    } * copies;
} fiber;

typedef struct fiber_group {
    const stand_in_launch *launch;
    uint32_t place[3];
    bool early; /* The kernel before has yet to run. */
    char *shared, *shared_end;
    fiber_warp warps[MOST_THREADS / 32];
    fiber fibers[MOST_THREADS];
} fiber_group;

#pragma GCC visibility push(hidden)

extern fiber *running;
extern fiber_group *running_group;

/* Names the kernel, group and thread, and aborts. */
_Noreturn void fiber_fault(const char *what);

/* `entry` never returns. */
void fiber_prepare(fiber_context *context, char *stack, size_t size, void (*entry)(void));
void fiber_switch(fiber_context *from, fiber_context *to);

void fiber_await_inputs(void);
void fiber_doze(void); /* Until the launch is run again. */
void fiber_store_far(uint64_t *to, uint64_t x);
uint32_t fiber_milliseconds(void);
void fiber_barrier(void);
void fiber_execute(fiber_instruction *instruction); /* Once all 32 lanes have called this. */

void fiber_warp_barrier(void);
uint32_t fiber_shuffle(uint32_t x, uint32_t from);
uint32_t fiber_lanes_where(bool x);
void fiber_load_matrices(uint32_t out[4], const void *row, bool transposed);
void fiber_copy_quad(void *to, const void *from);
void fiber_await_copies(uint32_t pending);

/* Each matrix instruction's name, layout, type, and M, N and K. */
#define FIBER_MATRICES(X)                                                                          \
    X(mma_i8_8x8x16, PTX, I8, 8, 8, 16)                                                            \
    X(mma_i8_16x8x16, PTX, I8, 16, 8, 16)                                                          \
    X(mma_i8_16x8x32, PTX, I8, 16, 8, 32)                                                          \
    X(mma_f16_16x8x8, PTX, F16, 16, 8, 8)                                                          \
    X(mma_f16_16x8x16, PTX, F16, 16, 8, 16)                                                        \
    X(mma_bf16_16x8x16, PTX, BF16, 16, 8, 16)                                                      \
    X(rdna3_i8, RDNA3, I8, 16, 16, 16)                                                             \
    X(rdna3_f16, RDNA3, F16, 16, 16, 16)                                                           \
    X(rdna3_bf16, RDNA3, BF16, 16, 16, 16)                                                         \
    X(rdna4_i8, RDNA4, I8, 16, 16, 16)                                                             \
    X(rdna4_f16, RDNA4, F16, 16, 16, 16)                                                           \
    X(rdna4_bf16, RDNA4, BF16, 16, 16, 16)
#define FIBER_DECLARE(name, ...) void fiber_##name(void *c, const uint32_t *a, const uint32_t *b);
FIBER_MATRICES(FIBER_DECLARE)

#pragma GCC visibility pop

/* The processor's own conversions, since cria's are under test. */
static inline float fiber_from_f16(uint32_t low_half)
{
#ifdef __F16C__
    float x;
    __asm__("vmovd %1, %0; vcvtph2ps %0, %0" : "=x"(x) : "r"(low_half));
    return x;
#else
    const union {
        uint16_t bits;
        _Float16 value;
    } half = {(uint16_t)low_half};
    return (float)half.value;
#endif
}

static inline uint16_t fiber_to_f16(float x)
{
#ifdef __F16C__
    uint32_t bits;
    __asm__("vcvtps2ph $0, %1, %1; vmovd %1, %0" : "=r"(bits), "+x"(x));
    return (uint16_t)bits;
#else
    const union {
        _Float16 value;
        uint16_t bits;
    } half = {(_Float16)x};
    return half.bits;
#endif
}
