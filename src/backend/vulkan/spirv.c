/* Amends SPIR-V with what GLSL cannot say, or could say only in a build for each kind of device. */
#include "backend/vulkan/spirv.h"

#include <string.h>

/* The specification's numbers. */
enum { HEADER_WORDS = 5, BOUND_WORD = 3, GLSL_FMA = 50, NO_CONTRACTION = 42 };
enum { DENORM_PRESERVE = 4459, SPECIALS_PRESERVE = 4461, ROUND_TO_EVEN = 4462 };
enum { MAKE_AVAILABLE = 8, MAKE_VISIBLE = 16, NON_PRIVATE = 32 };
enum { MODE_TO_CAPABILITY = 5, CAPABILITY_FLOAT64 = 10, CAPABILITY_FMA = 6030 };
enum {
    OP_EXTENSION = 10,
    OP_EXT_INST = 12,
    OP_ENTRY_POINT = 15,
    OP_EXECUTION_MODE = 16,
    OP_CAPABILITY = 17,
    OP_TYPE_VOID = 19,
    OP_TYPE_BOOL = 20,
    OP_TYPE_INT = 21,
    OP_TYPE_FLOAT = 22,
    OP_CONSTANT = 43,
    OP_FUNCTION = 54,
    OP_LOAD = 61,
    OP_STORE = 62,
    OP_DECORATE = 71,
    OP_F_CONVERT = 115,
    OP_BITCAST = 124,
    OP_F_ADD = 129,
    OP_I_SUB = 130,
    OP_F_SUB = 131,
    OP_F_MUL = 133,
    OP_F_DIV = 136,
    OP_VECTOR_TIMES_SCALAR = 142,
    OP_DOT = 148,
    OP_SELECT = 169,
    OP_F_NOT_EQUAL = 182,
    OP_F_LESS = 184,
    OP_OR = 197,
    OP_FMA = 4427,
    OP_LOAD_MATRIX = 4457,
    OP_STORE_MATRIX = 4458,
};

/* A module's sections come in a fixed order, so each of these three is only appended to. */
typedef struct amender {
    cria_buffer *front; /* Up to the last decoration. */
    cria_buffer types, functions;
    const cria_float_rules *rules;
    uint32_t bound;                    /* The next new id. */
    uint32_t boolean, u64, f32, f64;   /* The ids of types, */
    uint32_t integer_one, double_zero; /* and of constants. */
} amender;

static void put(cria_buffer *to, uint32_t op, const uint32_t *operands, size_t size)
{
    const uint32_t first = (uint32_t)(1 + size / sizeof first) << 16 | op;
    cria_buffer_add(to, &first, sizeof first);
    cria_buffer_add(to, operands, size);
}

#define PUT(to, op, ...) put(to, op, (uint32_t[]){__VA_ARGS__}, sizeof(uint32_t[]){__VA_ARGS__})

/* The last few multiply vectors and matrices. */
static bool contracts(uint32_t op)
{
    return op == OP_F_ADD || op == OP_F_SUB || op == OP_F_MUL || op == OP_F_DIV ||
           (op >= OP_VECTOR_TIMES_SCALAR && op <= OP_DOT);
}

/* Adds an instruction of one to three operands, the others being 0, and returns its result. */
static uint32_t compute(amender *m, uint32_t op, uint32_t type, uint32_t x, uint32_t y, uint32_t z)
{
    const uint32_t words[] = {type, m->bound, x, y, z};
    put(&m->functions, op, words, sizeof *words * (3u + (y != 0) + (z != 0)));
    /* Or Mesa would keep a chain of these in doubles, without rounding each. */
    if (contracts(op) || op == OP_F_CONVERT) PUT(m->front, OP_DECORATE, m->bound, NO_CONTRACTION);
    return m->bound++;
}

static uint32_t wide(amender *m, uint32_t op, uint32_t x, uint32_t y)
{
    return compute(m, op, m->f64, x, y, 0);
}

static uint32_t one_if(amender *m, uint32_t condition)
{
    const uint32_t zero = compute(m, OP_BITCAST, m->u64, m->double_zero, 0, 0);
    return compute(m, OP_SELECT, m->u64, condition, m->integer_one, zero);
}

/* A product of floats is exact as a double. Knuth's two-sum then gives the error of the sum, by
 * which it is rounded to odd, so that rounding it again to a float does no harm. */
static void emulate_fma(amender *m, uint32_t result, const uint32_t operands[3])
{
    uint32_t x[3];
    for (int i = 0; i < 3; i++) x[i] = wide(m, OP_F_CONVERT, operands[i], 0);
    const uint32_t product = wide(m, OP_F_MUL, x[0], x[1]), sum = wide(m, OP_F_ADD, product, x[2]);
    const uint32_t added = wide(m, OP_F_SUB, sum, product), lost = wide(m, OP_F_SUB, x[2], added);
    const uint32_t error =
        wide(m, OP_F_ADD, wide(m, OP_F_SUB, product, wide(m, OP_F_SUB, sum, added)), lost);

    const uint32_t inexact = compute(m, OP_F_NOT_EQUAL, m->boolean, error, m->double_zero, 0);
    const uint32_t beyond =
        compute(m, OP_F_LESS, m->boolean, wide(m, OP_F_MUL, error, sum), m->double_zero, 0);
    const uint32_t bits = compute(m, OP_BITCAST, m->u64, sum, 0, 0);
    const uint32_t cut = compute(m, OP_I_SUB, m->u64, bits, one_if(m, beyond), 0);
    const uint32_t rounded =
        wide(m, OP_BITCAST, compute(m, OP_OR, m->u64, cut, one_if(m, inexact), 0), 0);
    PUT(&m->functions, OP_F_CONVERT, m->f32, result, rounded);
    PUT(m->front, OP_DECORATE, result, NO_CONTRACTION);
}

static void ask_for_capabilities(amender *m)
{
    const cria_float_rules *rules = m->rules;
    if (rules->denormals) PUT(m->front, OP_CAPABILITY, DENORM_PRESERVE + MODE_TO_CAPABILITY);
    if (rules->specials) PUT(m->front, OP_CAPABILITY, SPECIALS_PRESERVE + MODE_TO_CAPABILITY);
    if (rules->to_even) PUT(m->front, OP_CAPABILITY, ROUND_TO_EVEN + MODE_TO_CAPABILITY);
    if (rules->fusing == CRIA_FUSING_EMULATED) PUT(m->front, OP_CAPABILITY, CAPABILITY_FLOAT64);
    if (rules->fusing == CRIA_FUSING_PROMISED) {
        uint32_t name[3];
        memcpy(name, "SPV_KHR_fma", sizeof name);
        PUT(m->front, OP_CAPABILITY, CAPABILITY_FMA);
        put(m->front, OP_EXTENSION, name, sizeof name);
    }
}

static void ask_for_modes(amender *m, uint32_t entry)
{
    const cria_float_rules *rules = m->rules;
    for (uint32_t bits = 16; bits <= 64; bits *= 2) {
        if (rules->denormals & bits) PUT(m->front, OP_EXECUTION_MODE, entry, DENORM_PRESERVE, bits);
        if (rules->specials & bits)
            PUT(m->front, OP_EXECUTION_MODE, entry, SPECIALS_PRESERVE, bits);
        if (rules->to_even & bits) PUT(m->front, OP_EXECUTION_MODE, entry, ROUND_TO_EVEN, bits);
    }
}

/* Every shader has the other types, and none has doubles, which some GPUs lack. */
static void declare_doubles(amender *m)
{
    m->f64 = m->bound++;
    m->double_zero = m->bound++;
    m->integer_one = m->bound++;
    PUT(&m->types, OP_TYPE_FLOAT, m->f64, 64);
    PUT(&m->types, OP_CONSTANT, m->f64, m->double_zero, 0, 0);
    PUT(&m->types, OP_CONSTANT, m->u64, m->integer_one, 1, 0);
}

/* Under Vulkan's memory model, glslc has each access to shared memory make itself available or
 * visible, which RADV takes for a barrier. machine.glsl's barriers do that for all at once.
 * Accesses by address differ in that they have an alignment. */
static bool relax_access(cria_buffer *to, const uint32_t *w)
{
    const uint32_t op = w[0] & 0xffff;
    const uint32_t at = op == OP_STORE          ? 3
                        : op == OP_LOAD         ? 4
                        : op == OP_STORE_MATRIX ? 5
                        : op == OP_LOAD_MATRIX  ? 6
                                                : 0;
    if (!at || w[0] >> 16 != at + 2 || (w[at] & ~(MAKE_AVAILABLE | MAKE_VISIBLE)) != NON_PRIVATE)
        return false;
    uint32_t operands[6];
    memcpy(operands, w + 1, at * sizeof *w);
    operands[at - 1] = NON_PRIVATE;
    put(to, op, operands, at * sizeof *w);
    return true;
}

/* Copies an instruction, or puts another in its place. */
static void amend(amender *m, cria_buffer *to, const uint32_t *w)
{
    const uint32_t op = w[0] & 0xffff;
    const bool fma = op == OP_EXT_INST && w[4] == GLSL_FMA;
    if (op == OP_TYPE_BOOL) m->boolean = w[1];
    if (op == OP_TYPE_INT && w[2] == 64 && !w[3]) m->u64 = w[1];
    if (op == OP_TYPE_FLOAT && w[2] == 32) m->f32 = w[1];
    if (op == OP_DECORATE && w[2] == NO_CONTRACTION) return; /* It may not be there twice. */
    if (relax_access(to, w)) return;
    if (fma && w[1] == m->f32 && m->rules->fusing == CRIA_FUSING_EMULATED) {
        emulate_fma(m, w[2], w + 5);
        return;
    }
    if (fma && w[1] == m->f32 && m->rules->fusing == CRIA_FUSING_PROMISED)
        PUT(to, OP_FMA, w[1], w[2], w[5], w[6], w[7]);
    else cria_buffer_add(to, w, sizeof *w * (w[0] >> 16));
    if (fma || contracts(op)) PUT(m->front, OP_DECORATE, w[2], NO_CONTRACTION);
    if (op == OP_ENTRY_POINT) ask_for_modes(m, w[2]);
}

void cria_spirv_amend(cria_buffer *out, cria_spirv code, const cria_float_rules *rules)
{
    amender m = {out, .rules = rules, .bound = code.words[BOUND_WORD]};
    const uint32_t *w = code.words + HEADER_WORDS, *end = code.words + code.size / sizeof *w;
    cria_buffer_add(out, code.words, HEADER_WORDS * sizeof *w);
    for (; (*w & 0xffff) == OP_CAPABILITY; w += *w >> 16) amend(&m, out, w);
    ask_for_capabilities(&m);
    for (; (*w & 0xffff) != OP_TYPE_VOID; w += *w >> 16) amend(&m, out, w);
    for (; (*w & 0xffff) != OP_FUNCTION; w += *w >> 16) amend(&m, &m.types, w);
    if (rules->fusing == CRIA_FUSING_EMULATED) declare_doubles(&m);
    for (; w < end; w += *w >> 16) amend(&m, &m.functions, w);

    cria_buffer_add(out, m.types.data, m.types.size);
    cria_buffer_add(out, m.functions.data, m.functions.size);
    out->failed |= m.types.failed || m.functions.failed;
    if (!out->failed) memcpy(out->data + BOUND_WORD * sizeof *w, &m.bound, sizeof m.bound);
    cria_buffer_free(&m.types);
    cria_buffer_free(&m.functions);
}
