/* PCRE2's regular expressions, over bytes or UTF-8. */
#pragma once

#include "base/buffer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* A pattern that does not compile gives CRIA_BAD_INPUT, with a message that ends in `remedy`. */
cria_status cria_regex_compile(pcre2_code **out, cria_text pattern, uint32_t options,
                               const char *remedy, cria_error *err);
