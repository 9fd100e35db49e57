#include "base/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>

unsigned cria_cpu_features(void)
{
    unsigned a = 0, b = 0, c = 0, d = 0, features = 0;
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    if (__get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C)) features |= CRIA_CPU_AVX2;
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1 << 4)) features |= CRIA_CPU_AVX_VNNI;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
        features |= CRIA_CPU_AVX512;
    return features;
}
#elif defined(__aarch64__)
#include "base/os/system.h"

unsigned cria_cpu_features(void)
{
    bool dotprod, i8mm;
    cria_arm_features(&dotprod, &i8mm);
    return CRIA_CPU_NEON | (dotprod ? CRIA_CPU_DOTPROD : 0) | (i8mm ? CRIA_CPU_I8MM : 0);
}
#else
unsigned cria_cpu_features(void)
{
    return 0;
}
#endif
