/* Takes the place of base/cpu_features.c, since the emulated levels need only AVX2. */
#include "base/cpu.h"

unsigned cria_cpu_features(void)
{
    return CRIA_CPU_AVX2 | CRIA_CPU_AVX_VNNI | CRIA_CPU_AVX512;
}
