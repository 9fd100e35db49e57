/* cmocka with the headers that it needs, and seeded random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

uint32_t check_random(uint64_t *seed);
float check_uniform(uint64_t *seed, float low, float high);
