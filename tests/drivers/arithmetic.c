/* Holds the arithmetic of the first Vulkan device's shaders to the CPU's, for edge values and as
 * many random cases as the argument says. Prints the first few that differ, and how many do. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/gpu.h"
#include "backend/gpu/records/common.h"
#include "backend/vulkan/device.h"
#include "base/half.h"
#include "support/check.h"

static const uint32_t full[] =
#include "full_arithmetic.inc"
    ;
static const uint32_t plain[] =
#include "plain_arithmetic.inc"
    ;

/* The linker takes these in place of the library's. */
const cria_shader cria_shaders[] = {{"arithmetic", {full, sizeof full}, {plain, sizeof plain}},
                                    {0}};
const bool cria_has_matrix_shaders = false;

enum { CASES = 1 << 16, THREADS = 64, SHOWN = 10 };
enum {
    TWO_ROUNDINGS,
    FUSED,
    CHAINED,
    DIVIDE,
    REFINED,
    ROOT,
    LOW_HALF,
    HIGH_HALF,
    TO_HALVES,
    DOT,
    RESULTS
};

typedef union word {
    u32 bits;
    float value;
    int8_t bytes[4];
} word;

static const u32 edges[] = {0,          1,          2,          3,          0x007fffff, 0x00800000,
                            0x00800001, 0x00400000, 0x33000000, 0x33000001, 0x33c00000, 0x387fe000,
                            0x38800000, 0x3f000000, 0x3f7fffff, 0x3f800000, 0x3f800001, 0x3f801000,
                            0x3f803000, 0x3fffffff, 0x40000000, 0x40400000, 0x477fe000, 0x477fefff,
                            0x477ff000, 0x7e800001, 0x7f000000, 0x7f7fffff, 0x7f800000, 0x7fc00000};

static word cases[CASES][4], results[CASES][RESULTS];

static u32 random_bits(uint64_t *seed)
{
    return check_random(seed) << 16 ^ check_random(seed);
}

/* Of any size or near 1, and often with a long run of equal bits, which makes ties. */
static word random_float(uint64_t *seed)
{
    const u32 kind = check_random(seed), run = (1u << check_random(seed) % 24) - 1;
    u32 bits = random_bits(seed);
    if (kind & 3) bits = (bits & 0x8fffffffu) + 0x37000000u;
    if (kind & 4) bits = kind & 8 ? bits | run : bits & ~run;
    return (word){bits};
}

/* The first round has every pair of edge values, and each has every half. */
static void make_cases(u32 round, uint64_t *seed)
{
    const u32 n = 2 * CRIA_COUNT(edges);
    for (u32 i = 0; i < CASES; i++) {
        word *c = cases[i];
        for (int j = 0; j < 3; j++) c[j] = random_float(seed);
        c[3].bits = i | random_bits(seed) << 16;
        if (round == 0 && i < n * n) {
            const u32 picks[3] = {i % n, i / n, check_random(seed) % n};
            for (int j = 0; j < 3; j++) c[j].bits = edges[picks[j] / 2] | picks[j] << 31;
        } else if (i % 16 == 0) {
            /* Just short of a tie, by less than a double can tell. */
            c[0].value = 1 + 0x1p-23f;
            c[1].value = ldexpf(1 - 0x1p-23f, ilogbf(c[2].value = 1 + fabsf(c[1].value)) - 24);
        }
    }
}

static void compute(word *want, const word *c)
{
    want[TWO_ROUNDINGS].value = c[0].value * c[1].value + c[2].value;
    want[FUSED].value = fmaf(c[0].value, c[1].value, c[2].value);
    want[CHAINED].value = fmaf(want[FUSED].value, c[1].value, c[0].value);
    want[DIVIDE].value = want[REFINED].value = c[0].value / c[1].value;
    want[ROOT].value = sqrtf(c[0].value);
    want[LOW_HALF].value = cria_from_f16((uint16_t)c[3].bits);
    want[HIGH_HALF].value = cria_from_f16((uint16_t)(c[3].bits >> 16));
    want[TO_HALVES].bits = 0;
    for (int i = 0; i < 2; i++) {
        const word x = c[2 * i];
        const u32 special = (x.bits >> 16 & 0x8000) | (isnan(x.value) ? 0x7e00 : 0x7c00);
        want[TO_HALVES].bits |= (fabsf(x.value) < 65520 ? cria_to_f16(x.value) : special) << 16 * i;
    }
    want[DOT].bits = (u32)((int32_t)c[3].bits >> 1);
    for (int i = 0; i < 4; i++) want[DOT].bits += (u32)(c[0].bytes[i] * c[1].bytes[i]);
}

static bool is_tiny(float x)
{
    return x != 0 && fabsf(x) <= 0x1p-126f;
}

static int count_wrong(bool keeps_denormals, int wrong)
{
    for (int i = 0; i < CASES; i++) {
        const word *c = cases[i], *got = results[i];
        word want[RESULTS];
        compute(want, c);
        const bool tiny = is_tiny(c[0].value) || is_tiny(c[1].value) || is_tiny(c[2].value) ||
                          is_tiny(c[0].value * c[1].value) || is_tiny(want[FUSED].value);
        for (int r = 0; r < RESULTS; r++) {
            if (r <= CHAINED && !keeps_denormals && (tiny || is_tiny(want[r].value))) continue;
            if (r < TO_HALVES && isnan(want[r].value) && isnan(got[r].value)) continue;
            if (got[r].bits != want[r].bits && wrong++ < SHOWN)
                printf("result %d of %08x %08x %08x %08x is %08x, not %08x\n", r, c[0].bits,
                       c[1].bits, c[2].bits, c[3].bits, got[r].bits, want[r].bits);
        }
    }
    return wrong;
}

int main(int argc, char **argv)
{
    static cria_gpus found;
    static cria_gpu gpu;
    static bool lost;
    if (argc != 2 || cria_gpus_add(&found, cria_gpu_driver_of("Vulkan"), NULL) != CRIA_OK ||
        !found.count)
        return 2;
    gpu.info = found.list[0];
    gpu.lost = &lost;
    cria_gpu_open(&gpu, NULL);
    const gpu_dot_arguments a = {.x = {cria_gpu_take(&gpu, sizeof cases), 4},
                                 .y = {cria_gpu_take(&gpu, sizeof results), RESULTS}};
    uint64_t seed = 1;
    int wrong = 0;
    const u32 rounds = (u32)strtoul(argv[1], NULL, 10) / CASES;
    for (u32 i = 0; i < 2 * rounds && cria_gpu_works(&gpu); i++) {
        if (i % 2 == 0) make_cases(i / 2, &seed);
        cria_gpu_upload(&gpu, a.x.address, cases, sizeof cases);
        cria_gpu_clear(&gpu, a.y.address, sizeof results);
        cria_gpu_barrier(&gpu);
        cria_gpu_dispatch(&gpu, cria_gpu_kernel(&gpu, (cria_variant){"arithmetic", .plain = i % 2}),
                          &a, sizeof a, (cria_grid){CASES / THREADS, 1, 1});
        cria_gpu_barrier(&gpu);
        cria_gpu_download(&gpu, results, a.y.address, sizeof results);
        cria_gpu_finish(&gpu);
        if (cria_gpu_works(&gpu))
            wrong = count_wrong(gpu.device->traits.floats.denormals & 32, wrong);
    }
    if (cria_gpu_works(&gpu)) printf("%u cases, %d wrong\n", rounds * CASES, wrong);
    else puts(gpu.error.message);
    cria_gpu_close(&gpu);
    return wrong || lost;
}
