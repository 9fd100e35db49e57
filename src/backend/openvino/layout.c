#include "backend/openvino/layout.h"

#include "base/cpu.h"

enum { ALIGNMENT = 64 }; /* Bytes. */

/* The types whose codes fit in four bits. */
static const ir_type narrow[CRIA_TYPE_LIMIT] = {
    [CRIA_Q1_0] = IR_I4,         [CRIA_Q2_0] = IR_I4,         [CRIA_Q4_0] = IR_I4,
    [CRIA_Q4_1] = IR_I4,         [CRIA_Q2_K] = IR_I4,         [CRIA_Q3_K] = IR_I4,
    [CRIA_Q4_K] = IR_I4,         [CRIA_TQ1_0] = IR_I4,        [CRIA_TQ2_0] = IR_I4,
    [CRIA_Q2_0_ROCMFPX] = IR_I4, [CRIA_Q3_0_ROCMFPX] = IR_I4, [CRIA_Q4_0_ROCMI4] = IR_I4,
    [CRIA_MXFP4] = IR_F4,        [CRIA_NVFP4] = IR_F4,
};

/* The codes of a type with offsets count from 0. Centred, they fit a signed type, and the two
 * products do not cancel, which would magnify any rounding of x or of the sums. */
static const uint8_t centres[CRIA_TYPE_LIMIT] = {
    [CRIA_Q2_K] = 2, [CRIA_Q4_1] = 8, [CRIA_Q4_K] = 8, [CRIA_Q5_1] = 16, [CRIA_Q5_K] = 16};

/* The NPU's compiler spends 16 bytes on each scale. It expands most small groups to f16 instead,
 * and takes five to seven times as long over them as over f16. It refuses f4. */
static void keep_values(ov_layout *l, cria_ov_plugin plugin, const cria_type_info *type)
{
    if (type->unpack && plugin != CRIA_OV_NPU) {
        const ir_type codes = narrow[type->type];
        l->codes = codes == IR_I4 || (codes == IR_F4 && plugin == CRIA_OV_CPU) ? codes : IR_I8;
        l->group = type->group;
        l->centre = centres[type->type];
        l->has_offsets = type->has_offset;
    } else if (plugin == CRIA_OV_CPU) {
        l->codes = type->type == CRIA_F16 ? IR_F16 : type->type == CRIA_BF16 ? IR_BF16 : IR_F32;
        l->verbatim = true;
    }
}

/* Routers, and others with so few rows, are a small part of a model and the least forgiving. */
static bool can_be_rounded(const cria_matrix *matrix)
{
    return matrix->tensor->shape[1] > 512 && matrix->columns % 32 == 0;
}

/* The same values on every device. Outside the layers is the output, which gets 8 bits. */
static void round_anew(ov_layout *l, cria_ov_plugin plugin, bool in_layer)
{
    l->codes = in_layer ? IR_I4 : IR_I8;
    l->group = CRIA_MIN(l->columns & -l->columns, 128);
    l->span = in_layer ? l->group : l->columns;
    /* Only with one scale to a row is the NPU's compiler sure to keep the codes. */
    if (plugin == CRIA_OV_NPU) l->strip = l->group = l->span;
}

/* With VNNI the CPU's plug-in rounds x to 8 bits, in groups of 32, for such a matrix. */
static bool multiplies_integers(const ov_layout *l)
{
    return cria_cpu_features() & (CRIA_CPU_AVX_VNNI | CRIA_CPU_AVX512) &&
           (l->codes == IR_I4 || l->codes == IR_I8) && l->group % 32 == 0;
}

/* Its other kernels for compressed weights slow down once a few rows of x outgrow the L1 cache, and
 * the order of their sums then depends on the number of rows. On Zen 3, 6,144 columns take 2.5
 * times as long whole as in strips of 2,048, the quickest. With AVX-512, by oneDNN's source, 1,024
 * is the most that is always one sum. */
static int strip_for_cpu(const ov_layout *l)
{
    if (l->codes == IR_F32 || multiplies_integers(l)) return l->columns;
    const int widest = cria_cpu_features() & CRIA_CPU_AVX512 ? 1024 : 2048;
    const int strips = CRIA_CEIL_DIV(l->columns, widest);
    return CRIA_ROUND_UP(CRIA_CEIL_DIV(l->columns, strips), 128);
}

/* For 7 to 80 rows of x, those kernels repack a matrix a second time, unless it is large or its
 * rows are no multiple of 32. */
static int spare_rows_for_cpu(const ov_layout *l)
{
    const int last = (l->columns - 1) % l->strip + 1;
    return !multiplies_integers(l) && l->rows % 32 == 0 && (int64_t)l->rows * last < 4 << 20 ? 8
                                                                                             : 0;
}

ov_layout cria_ov_layout(const cria_ov_target *target, const cria_matrix *matrix, int layer)
{
    const ir_type floats = cria_ov_computes_in_f16(target) ? IR_F16 : IR_F32;
    ov_layout l = {floats, floats, matrix->rows, matrix->columns, .strip = matrix->columns};
    if (target->options.requantize && can_be_rounded(matrix))
        round_anew(&l, target->plugin, layer >= 0);
    else keep_values(&l, target->plugin, matrix->tensor->type);
    if (target->plugin == CRIA_OV_CPU) {
        l.strip = strip_for_cpu(&l);
        l.rows += spare_rows_for_cpu(&l);
    }

    const int64_t weights = (int64_t)l.rows * l.columns;
    l.scales_at = CRIA_ROUND_UP(ov_codes_size(&l, weights), ALIGNMENT);
    l.offsets_at = l.scales_at + CRIA_ROUND_UP(ov_scales_size(&l, weights), ALIGNMENT);
    l.size = l.offsets_at + (l.has_offsets ? ov_scales_size(&l, weights) : 0);
    return l;
}
