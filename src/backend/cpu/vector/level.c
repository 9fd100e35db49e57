#include "backend/cpu/vector/vector.h"

void LEVEL(cria_fill_level)(cria_kernels *k)
{
    k->lanes = LANES;
    k->tile = STRIPS * LANES;
    LEVEL(cria_fill_elements)(k);
    LEVEL(cria_fill_sums)(k);
    LEVEL(cria_fill_floats)(k);
    LEVEL(cria_fill_recurrences)(k);
    LEVEL(cria_fill_products)(k);
}
