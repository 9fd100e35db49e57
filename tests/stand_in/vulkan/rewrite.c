/* Rewrites SPIR-V: to log its accesses, to flush denormals, or to spoil what it stores. The result
 * repeats some types and built-in variables, which Mesa allows. */
#include <fnmatch.h>

#include "shim.h"

/* From the specification. */
// clang-format off
enum {
    EXT_INST = 12, ENTRY_POINT = 15, TYPE_VOID = 19, TYPE_BOOL, TYPE_INT, TYPE_FLOAT, TYPE_VECTOR,
    TYPE_ARRAY = 28, TYPE_STRUCT = 30, TYPE_POINTER = 32, TYPE_FUNCTION, CONSTANT = 43,
    FUNCTION = 54, PARAMETER, FUNCTION_END, FUNCTION_CALL, VARIABLE = 59, LOAD = 61, STORE,
    DECORATE = 71, MEMBER_DECORATE, CONSTRUCT = 80, EXTRACT, U_CONVERT = 113, F_CONVERT = 115,
    POINTER_TO_U = 117, U_TO_POINTER = 120, BITCAST = 124, F_NEGATE = 127, I_ADD, F_ADD,
    F_SUB = 131, I_MUL, F_MUL, U_MOD = 137, VECTOR_TIMES_SCALAR = 142, SELECT = 169,
    U_LESS = 176, SHIFT_LEFT = 196, OR, AND = 199, CONTROL_BARRIER = 224, MEMORY_FENCE,
    ATOMIC_LOAD = 227, ATOMIC_STORE, ATOMIC_ADD = 234, ATOMIC_LAST = 242, LABEL = 248,
    RETURN = 253, TYPE_MATRIX = 4456, MATRIX_LOAD, MATRIX_STORE,
};
enum { INPUT = 1, PHYSICAL = 5349, DEVICE_SCOPE = 1, GROUP_SCOPE, BUFFER_MEMORY = 0x40 };
enum { ARRAY_STRIDE = 6, BUILT_IN = 11, OFFSET = 35, ALIGNED = 2, UNPACK_HALVES = 62, HEADER = 5 };
enum { GROUP_COUNT = 24, GROUP_ID = 26, THREAD_INDEX = 29 };
// clang-format on

typedef LIST(uint32_t) code;

typedef struct rewriting {
    const uint32_t *words, *end, **defined; /* The instruction that gives each id. */
    code globals, body;                     /* What is added before the functions, and those. */
    uint32_t bound, none, word, wide, note, thread, group, groups;
    bool spoils, fenced;
} rewriting;

#define OP(instruction) ((instruction)[0] & 0xffff)
#define LENGTH(instruction) ((instruction)[0] >> 16)
#define WORDS(...) (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4
#define EMIT(to, op, ...) emit(to, op, WORDS(__VA_ARGS__))
#define TYPE(op, ...) define(r, &r->globals, op, 0, WORDS(__VA_ARGS__))
#define VALUE(op, type, ...) define(r, &r->body, op, type, WORDS(__VA_ARGS__))

static void copy(code *to, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) APPEND(*to, words[i]);
}

static void emit(code *to, uint32_t op, const uint32_t *operands, size_t count)
{
    APPEND(*to, (uint32_t)(count + 1) << 16 | op);
    copy(to, operands, count);
}

static uint32_t define(rewriting *r, code *to, uint32_t op, uint32_t type, const uint32_t *operands,
                       size_t count)
{
    APPEND(*to, (uint32_t)(count + 2 + (type != 0)) << 16 | op);
    if (type) APPEND(*to, type);
    APPEND(*to, r->bound);
    copy(to, operands, count);
    return r->bound++;
}

static uint32_t word(rewriting *r, uint32_t value)
{
    return define(r, &r->globals, CONSTANT, r->word, WORDS(value));
}

static uint32_t wide(rewriting *r, uint64_t value)
{
    return define(r, &r->globals, CONSTANT, r->wide, WORDS((uint32_t)value, value >> 32));
}

static const uint32_t *type_of(const rewriting *r, uint32_t value)
{
    return r->defined[r->defined[value][1]];
}

static uint32_t literal(const rewriting *r, uint32_t constant)
{
    return r->defined[constant][3];
}

/* Of what lies in memory. */
static uint32_t size_of(const rewriting *r, uint32_t type)
{
    const uint32_t *t = r->defined[type];
    if (OP(t) == TYPE_INT || OP(t) == TYPE_FLOAT) return t[2] / 8;
    if (OP(t) == TYPE_VECTOR) return t[3] * size_of(r, t[2]);
    for (const uint32_t *i = r->words + HEADER; i < t; i += LENGTH(i)) {
        if (OP(i) == DECORATE && i[1] == type && i[2] == ARRAY_STRIDE && OP(t) == TYPE_ARRAY)
            return i[3] * literal(r, t[3]);
        if (OP(i) == MEMBER_DECORATE && i[1] == type && i[2] == LENGTH(t) - 3 && i[3] == OFFSET)
            return i[4] + size_of(r, t[LENGTH(t) - 1]);
    }
    return 8; /* A pointer. */
}

static bool is_physical(const rewriting *r, uint32_t pointer)
{
    return type_of(r, pointer)[2] == PHYSICAL;
}

static void note(rewriting *r, uint32_t address, uint32_t size, uint32_t alignment, uint32_t kind)
{
    const uint32_t what = VALUE(OR, r->word, size, word(r, alignment << 12 | kind << 19));
    VALUE(FUNCTION_CALL, r->none, r->note, address, what);
}

/* `operands` are the instruction's memory operands, or NULL. */
static void note_access(rewriting *r, uint32_t pointer, const uint32_t *operands, uint32_t kind)
{
    if (!is_physical(r, pointer)) return;
    const uint32_t size = size_of(r, type_of(r, pointer)[3]);
    note(r, VALUE(POINTER_TO_U, r->wide, pointer), word(r, size), operands ? operands[1] : size,
         kind);
}

/* Each thread speaks for one of the matrix's lines, so a subgroup must have as many. */
static void note_matrix(rewriting *r, uint32_t pointer, const uint32_t *matrix,
                        const uint32_t *layout, uint32_t kind)
{
    if (!is_physical(r, pointer)) return;
    const bool by_columns = literal(r, layout[0]);
    const uint32_t lines = matrix[4 + by_columns], length = matrix[5 - by_columns],
                   element = size_of(r, type_of(r, pointer)[3]),
                   line = VALUE(U_MOD, r->word, VALUE(LOAD, r->word, r->thread), lines),
                   stride = VALUE(I_MUL, r->word, layout[1], word(r, element)),
                   offset = VALUE(U_CONVERT, r->wide, VALUE(I_MUL, r->word, line, stride)),
                   address = VALUE(I_ADD, r->wide, VALUE(POINTER_TO_U, r->wide, pointer), offset),
                   size = VALUE(I_MUL, r->word, length, word(r, size_of(r, matrix[2])));
    note(r, address, size, 0, kind);
}

static void note_before(rewriting *r, const uint32_t *i)
{
    if (OP(i) == LOAD) note_access(r, i[3], i + 4, READ);
    else if (OP(i) == STORE) note_access(r, i[1], i + 3, WRITE);
    else if (OP(i) == ATOMIC_STORE) note_access(r, i[1], NULL, ATOMIC);
    else if (OP(i) >= ATOMIC_LOAD && OP(i) <= ATOMIC_LAST) note_access(r, i[3], NULL, ATOMIC);
    else if (OP(i) == MATRIX_LOAD) note_matrix(r, i[3], r->defined[i[1]], i + 4, READ);
    else if (OP(i) == MATRIX_STORE) note_matrix(r, i[1], type_of(r, i[2]), i + 3, WRITE);
}

/* A group's barrier orders its use of buffers if it, or a fence just before it, says so. */
static void note_after(rewriting *r, const uint32_t *i)
{
    if (OP(i) == FUNCTION) r->fenced = false;
    if (OP(i) == MEMORY_FENCE) r->fenced |= (literal(r, i[2]) & BUFFER_MEMORY) != 0;
    if (OP(i) != CONTROL_BARRIER || literal(r, i[1]) != GROUP_SCOPE) return;
    note(r, wide(r, 0), word(r, 0), 0,
         r->fenced || literal(r, i[3]) & BUFFER_MEMORY ? MEMORY_BARRIER : BARRIER);
    r->fenced = false;
}

/* void note(u64 address, u32 what) appends an access_entry to the log. */
static void define_note(rewriting *r)
{
    const uint32_t triple = TYPE(TYPE_VECTOR, r->word, 3), pair = TYPE(TYPE_VECTOR, r->wide, 2),
                   to_triple = TYPE(TYPE_POINTER, INPUT, triple);
    EMIT(&r->globals, VARIABLE, TYPE(TYPE_POINTER, INPUT, r->word), r->thread, INPUT);
    EMIT(&r->globals, VARIABLE, to_triple, r->group, INPUT);
    EMIT(&r->globals, VARIABLE, to_triple, r->groups, INPUT);
    EMIT(&r->body, FUNCTION, r->none, r->note, 0, TYPE(TYPE_FUNCTION, r->none, r->wide, r->word));
    const uint32_t address = define(r, &r->body, PARAMETER, r->wide, NULL, 0),
                   what = define(r, &r->body, PARAMETER, r->word, NULL, 0);
    define(r, &r->body, LABEL, 0, NULL, 0);
    const uint32_t id = VALUE(LOAD, triple, r->group), counts = VALUE(LOAD, triple, r->groups);
    uint32_t group = word(r, 0);
    for (uint32_t axis = 3; axis--;) {
        group = VALUE(I_MUL, r->word, group, VALUE(EXTRACT, r->word, counts, axis));
        group = VALUE(I_ADD, r->word, group, VALUE(EXTRACT, r->word, id, axis));
    }
    const uint32_t thread =
                       VALUE(SHIFT_LEFT, r->word, VALUE(LOAD, r->word, r->thread), word(r, 22)),
                   low = VALUE(U_CONVERT, r->wide, VALUE(OR, r->word, what, thread)),
                   high = VALUE(SHIFT_LEFT, r->wide, VALUE(U_CONVERT, r->wide, group), word(r, 32)),
                   entry = VALUE(CONSTRUCT, pair, address, VALUE(OR, r->wide, low, high));
    const uint32_t count = VALUE(U_TO_POINTER, TYPE(TYPE_POINTER, PHYSICAL, r->word),
                                 wide(r, (uintptr_t)&LOG->count)),
                   taken = VALUE(ATOMIC_ADD, r->word, count, word(r, DEVICE_SCOPE), word(r, 0),
                                 word(r, 1)),
                   index = VALUE(AND, r->word, taken, word(r, LOG_ENTRIES - 1)),
                   offset = VALUE(SHIFT_LEFT, r->word, index, word(r, 4)),
                   place = VALUE(I_ADD, r->wide, wide(r, (uintptr_t)LOG->at),
                                 VALUE(U_CONVERT, r->wide, offset));
    EMIT(&r->body, STORE, VALUE(U_TO_POINTER, TYPE(TYPE_POINTER, PHYSICAL, pair), place), entry,
         ALIGNED, 8);
    emit(&r->body, RETURN, NULL, 0);
    emit(&r->body, FUNCTION_END, NULL, 0);
}

/* How many floats of 32 bits it has, if it is one or a vector of them; or else 0. */
static uint32_t floats_in(const rewriting *r, const uint32_t *type)
{
    if (OP(type) == TYPE_VECTOR) return type[3] * floats_in(r, r->defined[type[2]]);
    return OP(type) == TYPE_FLOAT && type[2] == 32;
}

/* The bits of the least number that the instruction's result keeps, or 0 if it keeps all. */
static uint32_t least_kept(const rewriting *r, const uint32_t *i)
{
    const bool widens = OP(i) == F_CONVERT || (OP(i) == EXT_INST && i[4] == UNPACK_HALVES),
               rounds = OP(i) == F_ADD || OP(i) == F_SUB || OP(i) == F_MUL ||
                        OP(i) == VECTOR_TIMES_SCALAR;
    if (!(widens || rounds) || !floats_in(r, r->defined[i[1]])) return 0;
    if (widens) return number("FLUSH") == 16 ? 0x38800000 : 0;
    return number("FLUSH") == 32 ? 0x00800000 : 0;
}

/* Gives the instruction that was just copied another id, and its own to its flushed result. */
static void flush(rewriting *r, const uint32_t *i, uint32_t least)
{
    const uint32_t raw = r->body.at[r->body.count - LENGTH(i) + 2] = r->bound++;
    const uint32_t count = floats_in(r, r->defined[i[1]]),
                   one = count > 1 ? r->defined[i[1]][2] : i[1],
                   truth = define(r, &r->globals, TYPE_BOOL, 0, NULL, 0);
    uint32_t operands[6] = {i[1], i[2]};
    for (uint32_t k = 0; k < count; k++) {
        const uint32_t bits =
                           VALUE(BITCAST, r->word, count > 1 ? VALUE(EXTRACT, one, raw, k) : raw),
                       size = VALUE(AND, r->word, bits, word(r, INT32_MAX)),
                       small = VALUE(U_LESS, truth, size, word(r, least)),
                       kept = VALUE(SELECT, r->word, small, word(r, 0), bits);
        operands[2 + k] = count > 1 ? VALUE(BITCAST, one, kept) : kept;
    }
    emit(&r->body, count > 1 ? CONSTRUCT : BITCAST, operands, 2 + count);
}

static void rewrite_instruction(rewriting *r, const uint32_t *i)
{
    const bool watches = control("WATCH");
    const uint32_t *stored = OP(i) == STORE && r->spoils && is_physical(r, i[1])
                                 ? r->defined[type_of(r, i[1])[3]]
                                 : NULL;
    const uint32_t negated = stored && floats_in(r, stored) ? VALUE(F_NEGATE, stored[1], i[2]) : 0;
    if (watches) note_before(r, i);
    copy(&r->body, i, LENGTH(i));
    if (negated) r->body.at[r->body.count - LENGTH(i) + 2] = negated;
    if (least_kept(r, i)) flush(r, i, least_kept(r, i));
    if (watches) note_after(r, i);
}

/* Finds types, and whatever has one. Returns the first function. */
static const uint32_t *find_definitions(rewriting *r)
{
    const uint32_t *functions = NULL;
    for (const uint32_t *i = r->words + HEADER; i < r->end; i += LENGTH(i)) {
        const uint32_t *first = LENGTH(i) > 2 && i[1] < r->bound ? r->defined[i[1]] : NULL;
        if ((OP(i) >= TYPE_VOID && OP(i) <= TYPE_FUNCTION) || OP(i) == TYPE_MATRIX)
            r->defined[i[1]] = i;
        else if (first && first[1] == i[1]) r->defined[i[2]] = i;
        if (OP(i) == FUNCTION && !functions) functions = i;
    }
    return functions;
}

/* All that precedes the functions, with the built-in variables that the log needs. */
static void copy_preamble(const rewriting *r, code *out, const uint32_t *functions)
{
    bool decorated = !control("WATCH");
    copy(out, r->words, HEADER);
    for (const uint32_t *i = r->words + HEADER; i < functions; i += LENGTH(i)) {
        if (OP(i) == DECORATE && !decorated) {
            EMIT(out, DECORATE, r->thread, BUILT_IN, THREAD_INDEX);
            EMIT(out, DECORATE, r->group, BUILT_IN, GROUP_ID);
            EMIT(out, DECORATE, r->groups, BUILT_IN, GROUP_COUNT);
            decorated = true;
        }
        copy(out, i, LENGTH(i));
        if (OP(i) != ENTRY_POINT || decorated) continue;
        out->at[out->count - LENGTH(i)] += 3 << 16;
        copy(out, WORDS(r->thread, r->group, r->groups));
    }
}

uint32_t *rewrite(const uint32_t *words, size_t *size, const char *name)
{
    const bool spoils = control("SPOIL") && fnmatch(control("SPOIL"), name, FNM_EXTMATCH) == 0;
    if (!spoils && !control("WATCH") && !control("FLUSH")) return duplicate(words, *size);
    rewriting state = {words, words + *size / 4, calloc(words[3], sizeof *state.defined),
                       .bound = words[3], .spoils = spoils},
              *r = &state;
    if (!r->defined) abort();
    const uint32_t *functions = find_definitions(r);
    r->none = define(r, &r->globals, TYPE_VOID, 0, NULL, 0);
    r->word = TYPE(TYPE_INT, 32, 0), r->wide = TYPE(TYPE_INT, 64, 0);
    r->note = r->bound++, r->thread = r->bound++, r->group = r->bound++, r->groups = r->bound++;
    if (control("WATCH")) define_note(r);
    for (const uint32_t *i = functions; i < r->end; i += LENGTH(i)) rewrite_instruction(r, i);

    code out = {0};
    copy_preamble(r, &out, functions);
    copy(&out, r->globals.at, r->globals.count);
    copy(&out, r->body.at, r->body.count);
    out.at[3] = r->bound;
    *size = out.count * 4;
    free(r->defined);
    free(r->globals.at);
    free(r->body.at);
    return out.at;
}
