/* What the ARM64 levels share: all but their dot products. scalar/scalar.h, vector/product.h and
 * vector/fields.h say what the primitives mean. The sizes are chosen to fit 32 registers; they have
 * not been timed. */
#pragma once

#include <arm_neon.h>

#define LANES 4
#define STRIPS 2
#define FLOAT_ROWS 8
#define PANEL_TOKENS 4
#define NARROW_DOTS 0
VECTOR_TYPES;

INLINE vf v_fma(vf a, vf b, vf c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vf v_sqrt(vf x)
{
    return vsqrtq_f32(x);
}

/* Neither FMAX nor FMAXNM would do: they differ from the definition on NaN and on zeros. */
INLINE vf v_max(vf a, vf b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE vf v_min(vf a, vf b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE float v_total(vf x)
{
    return vpadds_f32(vadd_f32(vget_low_f32(x), vget_high_f32(x)));
}

INLINE float v_largest(vf x)
{
    return vmaxvq_f32(x);
}

INLINE vu v_load_u16(const void *from)
{
    return vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

INLINE vi v_load_i8(const void *from)
{
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u32(vdup_n_u32(four)))));
}

INLINE vf v_load_f16(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

INLINE void v_store_f16(void *to, vf x)
{
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(x)));
}

INLINE void v_transpose(vf rows[LANES])
{
    const float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    UNROLLED (int i = 0; i < 2; i++) {
        rows[2 * i] = vzip1q_f32(even.val[i], odd.val[i]);
        rows[2 * i + 1] = vzip2q_f32(even.val[i], odd.val[i]);
    }
}

INLINE vi v_max_int(vi a, vi b)
{
    return vmaxq_s32(a, b);
}

INLINE int32_t v_largest_int(vi x)
{
    return vmaxvq_s32(x);
}

INLINE void v_store_bytes(void *to, const vi x[32 / LANES])
{
    UNROLLED (int i = 0; i < 8; i += 4) {
        const int16x8_t low = vuzp1q_s16((int16x8_t)x[i], (int16x8_t)x[i + 1]);
        const int16x8_t high = vuzp1q_s16((int16x8_t)x[i + 2], (int16x8_t)x[i + 3]);
        vst1q_s8((int8_t *)to + i * LANES, vuzp1q_s8((int8x16_t)low, (int8x16_t)high));
    }
}

INLINE vf v_from_f16(vu x)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(x)));
}

INLINE vu v_lookup(const void *table, vu index)
{
    return (vu)vqtbl1q_u8(vld1q_u8(table), (vb)index);
}

INLINE vu v_shuffle(vu x, vu index)
{
    return (vu)vqtbl1q_u8((vb)x, (vb)index);
}

INLINE vu v_zip(vu a, vu b, int half)
{
    return (vu)(half ? vzip2q_u8((vb)a, (vb)b) : vzip1q_u8((vb)a, (vb)b));
}

INLINE vu v_where(vu x, vu bit, vu yes, vu no)
{
    return (vu)vbslq_u8(vtstq_u8((vb)x, (vb)bit), (vb)yes, (vb)no);
}

INLINE void v_entries(const uint16_t *table, int size, vu *x, int count)
{
    typedef uint16_t any_half __attribute__((may_alias));
    (void)size;
    ROLLED (int i = 0; i < count; i++) {
        const any_half *index = (const any_half *)&x[i];
        x[i] = (vu)(uint16x8_t){table[index[0]], table[index[1]], table[index[2]], table[index[3]],
                                table[index[4]], table[index[5]], table[index[6]], table[index[7]]};
    }
}

INLINE vi v_pairs(vi total, vi a, vi b)
{
    const int16x8_t left = (int16x8_t)a, right = (int16x8_t)b;
    return total + vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)),
                              vmull_high_s16(left, right));
}

/* An intrinsic's lane must be a literal. `lane` becomes one when its loop is unrolled. */
#define WITH_LANE(intrinsic, lane, ...)                                                            \
    ((lane) == 0   ? intrinsic(__VA_ARGS__, 0)                                                     \
     : (lane) == 1 ? intrinsic(__VA_ARGS__, 1)                                                     \
     : (lane) == 2 ? intrinsic(__VA_ARGS__, 2)                                                     \
                   : intrinsic(__VA_ARGS__, 3))
