/* Small sums on counts. They may evaluate an argument twice. */
#pragma once

#define CRIA_COUNT(array) (sizeof(array) / sizeof *(array))
#define CRIA_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CRIA_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CRIA_CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define CRIA_ROUND_UP(a, b) (CRIA_CEIL_DIV(a, b) * (b))
