/* Times the matrix kernels on one core, per weight type, instruction set and number of tokens.
 *
 *     cmake --build build --target bench_kernels
 *     build/bench_kernels [MiB of weights] [type or instruction set]...
 *
 * The default, a quarter of a MiB, stays in the cache and so shows what unpacking costs. Give more
 * than the last-level cache holds to see what memory allows. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "backend/cpu/weights.h"
#include "base/memory.h"

enum { COLUMNS = 2048, MAX_TOKENS = 128, RUNS = 9 };

static const int token_counts[] = {1, 2, 4, 8, 16, MAX_TOKENS};

/* Thread CPU time, which a busy machine disturbs less than the wall clock. */
static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static uint32_t next_random(void)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

/* Denormals and infinities would time the processor's slow paths. */
static bool is_ordinary(const cria_type_info *type, const uint8_t *block)
{
    float values[CRIA_SUPER_BLOCK], size = 0;
    cria_decode(type, block, values, (size_t)type->block);
    for (int i = 0; i < type->block; i++) size += fabsf(values[i]);
    return size > 1e-6f && size < 1e9f;
}

static void fill_tiles(const cria_kernels *k, const cria_type_info *type, uint8_t *tiles,
                       size_t count)
{
    static uint8_t rows[CRIA_MAX_TILE * COLUMNS * 4];
    const size_t row_size = cria_type_size(type, COLUMNS), tile_size = row_size * (size_t)k->tile;
    for (uint8_t *block = rows; block < rows + tile_size; block += type->bytes) {
        do {
            for (int i = 0; i < type->bytes; i++) block[i] = (uint8_t)next_random();
        } while (!is_ordinary(type, block));
    }
    for (int i = 0; i < (int)count; i++)
        cria_pack_tile(k, type, cria_tile_at(k, type, tiles, tile_size, (int)count, i), rows,
                       k->tile, row_size);
}

/* The shortest time that one tile took, over several passes through `count` of them. */
static double time_tile(const cria_kernels *k, const cria_type_info *type, const uint8_t *tiles,
                        size_t count, int tokens)
{
    static _Alignas(64) cria_chunk chunks[COLUMNS / CRIA_CHUNK * MAX_TOKENS];
    static _Alignas(64) float x[MAX_TOKENS][COLUMNS], y[MAX_TOKENS][CRIA_MAX_TILE];
    static _Alignas(64) float partial[MAX_TOKENS * CRIA_MAX_TILE];
    const cria_product *product = &k->product[type->type];
    const void *inputs[MAX_TOKENS];
    float *outputs[MAX_TOKENS];
    for (int t = 0; t < tokens; t++) {
        for (int i = 0; i < COLUMNS; i++) x[t][i] = (float)next_random() * 0x1p-31f - 1;
        for (int c = 0; product->quantize && c < COLUMNS / CRIA_CHUNK; c++)
            product->quantize(&chunks[c * tokens + t], x[t] + c * CRIA_CHUNK, CRIA_CHUNK,
                              product->bias);
        inputs[t] = product->quantize ? (void *)&chunks[t] : x[t];
        outputs[t] = y[t];
    }
    cria_tile_job job = {.type = type,
                         .columns = COLUMNS,
                         .tokens = tokens,
                         .x = inputs,
                         .step = (size_t)tokens,
                         .y = outputs,
                         .partial = partial};
    const size_t tile_size = cria_type_size(type, COLUMNS) * (size_t)k->tile;
    const size_t calls = 8 + 400 / (size_t)tokens;
    static size_t next; /* Carries on from the last run, whose tiles may still be cached. */
    double best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        const double start = seconds();
        for (size_t call = 0; call < calls; call++) {
            const cria_tile tile =
                cria_tile_at(k, type, tiles, tile_size, (int)count, (int)(next++ % count));
            job.tile = tile.data;
            job.gap = tile.gap;
            product->multiply(&job);
        }
        best = fmin(best, (seconds() - start) / (double)calls);
    }
    return best;
}

static void print_row(const cria_kernels *k, const cria_type_info *type, uint8_t *tiles,
                      size_t size)
{
    const size_t tile_size = cria_type_size(type, COLUMNS) * (size_t)k->tile;
    fill_tiles(k, type, tiles, size / tile_size);
    printf("| %-17s | %-6s |", type->name, k->name);
    for (size_t i = 0; i < CRIA_COUNT(token_counts); i++) {
        const double time = time_tile(k, type, tiles, size / tile_size, token_counts[i]);
        if (i == 0) printf(" %5.1f |", (double)tile_size / time * 1e-9);
        printf(" %5.0f |", (double)COLUMNS * k->tile * token_counts[i] / time * 1e-9);
    }
    printf("\n");
}

static bool is_listed(const char *name, char **words)
{
    while (*words && strcasecmp(*words, name) != 0) words++;
    return *words != NULL;
}

int main(int argc, char **argv)
{
    size_t size = (size_t)CRIA_MAX_TILE * COLUMNS * sizeof(float);
    bool all_types = true, all_levels = true;
    for (int i = 1; i < argc; i++) {
        cria_kernels k;
        char *end = NULL;
        const long mebibytes = strtol(argv[i], &end, 10);
        if (cria_type_named(argv[i])) all_types = false;
        else if (cria_kernels_init(&k, argv[i], NULL) == CRIA_OK) all_levels = false;
        else if (!*end && mebibytes > 0 && mebibytes <= 65536) size = (size_t)mebibytes << 20;
        else {
            fprintf(stderr,
                    "'%s' is not a size in MiB, a weight type or an instruction set of this "
                    "processor\n",
                    argv[i]);
            return 2;
        }
    }
    uint8_t *tiles = cria_pages_alloc(size, true);
    if (!tiles) {
        fprintf(stderr, "no memory for %zu MiB of weights; ask for less\n", size >> 20);
        return 1;
    }
    printf("GB/s of weights for one token, then G multiplies/s by number of tokens\n\n");
    printf("| %-17s | %-6s | %5s |", "type", "isa", "GB/s");
    for (size_t i = 0; i < CRIA_COUNT(token_counts); i++) printf(" %5d |", token_counts[i]);
    printf("\n");
    for (int level = 0; cria_kernels_level(level); level++) {
        cria_kernels k;
        if (cria_kernels_init(&k, cria_kernels_level(level), NULL) != CRIA_OK) return 1;
        if (all_levels ? level == 0 : !is_listed(k.name, argv)) continue;
        for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++) {
            const cria_type_info *type = cria_type_find(id);
            if (type && k.product[id].multiply && (all_types || is_listed(type->name, argv)))
                print_row(&k, type, tiles, size);
        }
    }
    return 0;
}
