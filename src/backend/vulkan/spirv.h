/* The shaders that the build made, and what is added to one for a device. */
#pragma once

#include "base/buffer.h"

typedef struct cria_spirv {
    const uint32_t *words;
    size_t size; /* In bytes. */
} cria_spirv;

/* One for each file in shaders/. Those that use matrices have no plain build. */
typedef struct cria_shader {
    const char *name;
    cria_spirv full, plain;
} cria_shader;

extern const cria_shader cria_shaders[];   /* Ends in one without a name. */
extern const bool cria_has_matrix_shaders; /* An old glslc cannot build them. */

typedef enum cria_fusing {
    CRIA_FUSING_GLSL,     /* A GPU fuses GLSL's fma, though Vulkan lets it round twice. */
    CRIA_FUSING_PROMISED, /* By VK_KHR_shader_fma. */
    CRIA_FUSING_EMULATED, /* In double precision. */
} cria_fusing;

/* How a device can be asked to compute. The first three are sums of the widths, of 16, 32 and 64
 * bits, for which it may keep denormals, keep signed zeros, infinities and NaN, and round to even.
 */
typedef struct cria_float_rules {
    uint32_t denormals, specials, to_even;
    cria_fusing fusing;
} cria_float_rules;

/* Fills `out` with `code`, which glslc made, asking for all that and forbidding any contraction. */
void cria_spirv_amend(cria_buffer *out, cria_spirv code, const cria_float_rules *rules);
