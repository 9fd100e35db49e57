#include "backend/cpu/vector/product.h"

void LEVEL(cria_fill_products)(cria_kernels *k)
{
    LEVEL(cria_fill_basic_types)(k);
    LEVEL(cria_fill_k_types)(k);
    LEVEL(cria_fill_ternary_types)(k);
    LEVEL(cria_fill_minifloat_types)(k);
    LEVEL(cria_fill_codebook_types)(k);
}
