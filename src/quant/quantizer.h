/* Encoding weights with care: a search for the scales and codes of least weighted squared error.
 * (A type's own `encode` only rounds, which suits the KV cache.) The searches use nothing but IEEE
 * basic operations in a fixed order, so every processor gives the same bytes. */
#pragma once

#include "quant/quant.h"

/* No weight may be larger, since scales and offsets are f16. */
#define CRIA_LARGEST_WEIGHT 65504.0f

bool cria_can_quantize(const cria_type_info *type);

/* Encodes `count` finite weights, a multiple of the block. `importance` is NULL, or says how much
 * each one's squared error counts, from 2^-20 to 2^20. `cpu` is the CRIA_CPU_ features to use. */
void cria_quantize(const cria_type_info *type, const float *x, const float *importance, void *out,
                   size_t count, unsigned cpu);
