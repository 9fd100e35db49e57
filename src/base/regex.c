#include "base/regex.h"

#include "base/macros.h"

cria_status cria_regex_compile(pcre2_code **out, cria_text pattern, uint32_t options,
                               const char *remedy, cria_error *err)
{
    int code;
    PCRE2_SIZE offset;
    *out = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options, &code, &offset, NULL);
    if (*out) return CRIA_OK;
    if (code == PCRE2_ERROR_HEAP_FAILED) return cria_fail_memory(err);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    return cria_fail(err, CRIA_BAD_INPUT,
                     "\"%.*s\" is not a regular expression that PCRE2 can compile (%s); %s",
                     (int)CRIA_MIN(pattern.size, 200), pattern.data, (const char *)reason, remedy);
}
