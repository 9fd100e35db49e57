/* A module of SPIR-V that is being rewritten. The result repeats some types and built-in variables,
 * which Mesa allows. */
#pragma once

#include "shim.h"

/* From the specification. */
// clang-format off
enum {
    EXT_INST = 12, ENTRY_POINT = 15, TYPE_VOID = 19, TYPE_BOOL, TYPE_INT, TYPE_FLOAT, TYPE_VECTOR,
    TYPE_COLUMNS, TYPE_ARRAY = 28, TYPE_OPEN_ARRAY, TYPE_STRUCT, TYPE_POINTER = 32, TYPE_FUNCTION,
    CONSTANT = 43, FUNCTION = 54, PARAMETER, FUNCTION_END, FUNCTION_CALL,
    VARIABLE = 59, LOAD = 61, STORE, ACCESS_CHAIN = 65, DECORATE = 71, MEMBER_DECORATE,
    CONSTRUCT = 80, EXTRACT, U_CONVERT = 113, F_CONVERT = 115,
    POINTER_TO_U = 117, U_TO_POINTER = 120, BITCAST = 124, F_NEGATE = 127, I_ADD, F_ADD,
    F_SUB = 131, I_MUL, F_MUL, U_MOD = 137, VECTOR_TIMES_SCALAR = 142, SELECT = 169,
    U_LESS = 176, SHIFT_LEFT = 196, OR, AND = 199, CONTROL_BARRIER = 224, MEMORY_FENCE,
    ATOMIC_LOAD = 227, ATOMIC_STORE, ATOMIC_ADD = 234, ATOMIC_LAST = 242, LABEL = 248,
    RETURN = 253, TYPE_MATRIX = 4456, MATRIX_LOAD, MATRIX_STORE,
};
enum { INPUT = 1, SHARED = 4, PRIVATE = 6, PHYSICAL = 5349 };
enum { DEVICE_SCOPE = 1, GROUP_SCOPE, SUBGROUP_SCOPE, BUFFER_MEMORY = 0x40 };
enum { ARRAY_STRIDE = 6, BUILT_IN = 11, OFFSET = 35, ALIGNED = 2, UNPACK_HALVES = 62, HEADER = 5 };
enum { THREAD_INDEX = 29, SUBGROUP_SIZE = 36 };
// clang-format on

typedef LIST(uint32_t) code;

typedef struct rewriting {
    const uint32_t *words, *end, **defined; /* The instruction that gives each id. */
    code globals, body;                     /* What is added before the functions, and those. */
    uint32_t bound, none, word, wide, note, thread, lanes, noted;
    bool spoils, fenced;
} rewriting;

#define OP(instruction) ((instruction)[0] & 0xffff)
#define LENGTH(instruction) ((instruction)[0] >> 16)
#define WORDS(...) (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4
#define EMIT(to, op, ...) emit(to, op, WORDS(__VA_ARGS__))
#define TYPE(op, ...) define(r, &r->globals, op, 0, WORDS(__VA_ARGS__))
#define VALUE(op, type, ...) define(r, &r->body, op, type, WORDS(__VA_ARGS__))

static inline void copy(code *to, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) APPEND(*to, words[i]);
}

static inline void emit(code *to, uint32_t op, const uint32_t *operands, size_t count)
{
    APPEND(*to, (uint32_t)(count + 1) << 16 | op);
    copy(to, operands, count);
}

static inline uint32_t define(rewriting *r, code *to, uint32_t op, uint32_t type,
                              const uint32_t *operands, size_t count)
{
    APPEND(*to, (uint32_t)(count + 2 + (type != 0)) << 16 | op);
    if (type) APPEND(*to, type);
    APPEND(*to, r->bound);
    copy(to, operands, count);
    return r->bound++;
}

static inline uint32_t word(rewriting *r, uint32_t value)
{
    return define(r, &r->globals, CONSTANT, r->word, WORDS(value));
}

static inline uint32_t wide(rewriting *r, uint64_t value)
{
    return define(r, &r->globals, CONSTANT, r->wide, WORDS((uint32_t)value, value >> 32));
}

static inline const uint32_t *type_of(const rewriting *r, uint32_t value)
{
    return r->defined[r->defined[value][1]];
}

static inline uint32_t literal(const rewriting *r, uint32_t constant)
{
    return r->defined[constant][3];
}

static inline bool points_to(const rewriting *r, uint32_t pointer, uint32_t storage)
{
    return type_of(r, pointer)[2] == storage;
}

/* notes.c */
void define_note(rewriting *r);
void note_before(rewriting *r, const uint32_t *instruction);
void note_after(rewriting *r, const uint32_t *instruction);
