#include "backend/choices.h"

#include <math.h>
#include <string.h>

#include "base/macros.h"

void cria_choices_sort(const cria_choices *out, const int32_t *ids, int count, int experts)
{
    const uint32_t last = (uint32_t)experts - 1;
    memset(out->uses, 0, (size_t)experts * sizeof *out->uses);
    for (int i = 0; i < count; i++) out->uses[CRIA_MIN((uint32_t)ids[i], last)]++;
    for (int expert = 0, end = 0; expert < experts; expert++)
        out->starts[expert] = end += out->uses[expert];
    for (int i = count; i-- > 0;) out->sorted[--out->starts[CRIA_MIN((uint32_t)ids[i], last)]] = i;
}

float cria_usage_decay(int tokens, int half_life)
{
    return exp2f((float)-tokens / (float)half_life);
}
