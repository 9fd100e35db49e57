#include "backend/cpu/levels.h"

#include <stdio.h>
#include <string.h>

#include "base/cpu.h"
#include "base/memory.h"

#if defined(__x86_64__)
#define VECTOR_LEVELS(X)                                                                           \
    X(avx2, CRIA_CPU_AVX2)                                                                         \
    X(avxvnni, CRIA_CPU_AVX2 | CRIA_CPU_AVX_VNNI) X(avx512, CRIA_CPU_AVX2 | CRIA_CPU_AVX512)
#elif defined(__aarch64__)
#define VECTOR_LEVELS(X)                                                                           \
    X(neon, CRIA_CPU_NEON) X(dotprod, CRIA_CPU_DOTPROD) X(i8mm, CRIA_CPU_DOTPROD | CRIA_CPU_I8MM)
#else
#define VECTOR_LEVELS(X)
#endif
#define LEVELS(X) X(scalar, 0) VECTOR_LEVELS(X)

#define DECLARE(name, needs) void cria_fill_level_##name(cria_kernels *k);
LEVELS(DECLARE)

#define ROW(name, needs) {#name, needs, cria_fill_level_##name},
static const struct level {
    const char *name;
    unsigned needs;
    void (*fill)(cria_kernels *k);
} levels[] = {LEVELS(ROW)};

static const struct level *usable_level(int index)
{
    const unsigned features = cria_cpu_features();
    for (size_t i = 0; i < CRIA_COUNT(levels); i++)
        if ((levels[i].needs & ~features) == 0 && index-- == 0) return &levels[i];
    return NULL;
}

const char *cria_kernels_level(int index)
{
    const struct level *level = usable_level(index);
    return level ? level->name : NULL;
}

cria_status cria_kernels_init(cria_kernels *k, const char *isa, cria_error *err)
{
    const struct level *chosen = NULL, *level;
    char names[128] = "";
    for (int i = 0; (level = usable_level(i)) != NULL; i++) {
        if (!isa || strcmp(isa, level->name) == 0) chosen = level;
        const size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", level->name);
    }
    if (!chosen)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "this processor has no instruction set named '%s'; choose one of: %s", isa,
                         names);
    *k = (cria_kernels){.name = chosen->name};
    chosen->fill(k);
    return CRIA_OK;
}
