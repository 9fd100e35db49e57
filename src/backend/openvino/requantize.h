/* Rounds weights anew, to longer groups than any type of a file has. */
#pragma once

#include <stdint.h>

/* Finds the codes, of 4 or 8 `bits`, and returns their scale, which an f16 holds exactly. `count`
 * is a multiple of 32. Every processor gives the same. */
float cria_ov_requantize(const float *x, int count, int bits, int8_t *codes);
