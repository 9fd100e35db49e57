/* Has a shader note its accesses and barriers. */
#include "spirv.h"

/* In a buffer. */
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

/* In shared memory, as if it were packed. It is a value, since constants may set the lengths. */
static uint32_t extent_of(rewriting *r, uint32_t type)
{
    const uint32_t *t = r->defined[type];
    if (OP(t) == TYPE_ARRAY) return VALUE(I_MUL, r->word, t[3], extent_of(r, t[2]));
    if (OP(t) == TYPE_VECTOR || OP(t) == TYPE_COLUMNS)
        return VALUE(I_MUL, r->word, word(r, t[3]), extent_of(r, t[2]));
    if (OP(t) != TYPE_STRUCT) return word(r, OP(t) == TYPE_BOOL ? 4 : size_of(r, type));
    uint32_t sum = word(r, 0);
    for (uint32_t k = 2; k < LENGTH(t); k++) sum = VALUE(I_ADD, r->word, sum, extent_of(r, t[k]));
    return sum;
}

static uint32_t offset_of(rewriting *r, uint32_t pointer, uint32_t *variable)
{
    const uint32_t *chain = r->defined[ *variable = pointer];
    if (OP(chain) != ACCESS_CHAIN) return word(r, 0);
    uint32_t offset = offset_of(r, chain[3], variable);
    const uint32_t *t = r->defined[type_of(r, chain[3])[3]];
    for (const uint32_t *index = chain + 4; index < chain + LENGTH(chain); index++) {
        const uint32_t member = OP(t) == TYPE_STRUCT ? literal(r, *index) : 0;
        for (uint32_t k = 0; k < member; k++)
            offset = VALUE(I_ADD, r->word, offset, extent_of(r, t[2 + k]));
        if (OP(t) != TYPE_STRUCT)
            offset =
                VALUE(I_ADD, r->word, offset, VALUE(I_MUL, r->word, *index, extent_of(r, t[2])));
        t = r->defined[t[2 + member]];
    }
    return offset;
}

/* A buffer's address, or else a place in shared memory; `beyond` bytes further on. */
static uint32_t address_of(rewriting *r, uint32_t pointer, uint32_t beyond)
{
    if (points_to(r, pointer, PHYSICAL))
        return VALUE(I_ADD, r->wide, VALUE(POINTER_TO_U, r->wide, pointer),
                     VALUE(U_CONVERT, r->wide, beyond));
    uint32_t variable, number = 0;
    const uint32_t offset = VALUE(I_ADD, r->word, offset_of(r, pointer, &variable), beyond);
    for (const uint32_t *i = r->words + HEADER; i < r->defined[variable]; i += LENGTH(i))
        number += OP(i) == VARIABLE && i[3] == SHARED;
    const uint32_t room = VALUE(U_CONVERT, r->wide, extent_of(r, type_of(r, variable)[3])),
                   low = VALUE(U_CONVERT, r->wide, VALUE(AND, r->word, offset, word(r, 0xffffff)));
    return VALUE(OR, r->wide,
                 VALUE(OR, r->wide, low, VALUE(SHIFT_LEFT, r->wide, room, word(r, 24))),
                 wide(r, (note){.variable = number}.bits | (note){.is_shared = 1}.bits));
}

/* A record is a structure of a fixed size. It counts as read, whole, once its address is taken,
 * since a note for each use of a field would make shaders several times as slow to compile. */
static bool is_record(const rewriting *r, const uint32_t *pointer_type)
{
    const uint32_t *t = r->defined[pointer_type[3]];
    return pointer_type[2] == PHYSICAL && OP(t) == TYPE_STRUCT &&
           OP(r->defined[t[LENGTH(t) - 1]]) != TYPE_OPEN_ARRAY;
}

static bool is_watched(const rewriting *r, uint32_t pointer, uint32_t kind)
{
    while (OP(r->defined[pointer]) == ACCESS_CHAIN) pointer = r->defined[pointer][3];
    if (points_to(r, pointer, SHARED)) return number("WATCH") > 1;
    return points_to(r, pointer, PHYSICAL) && (kind != READ || !is_record(r, type_of(r, pointer)));
}

static void add_note(rewriting *r, uint32_t address, uint32_t size, uint32_t alignment,
                     uint32_t kind)
{
    const note rest = {.alignment = __builtin_ctz(alignment), .kind = kind};
    const uint32_t sized = VALUE(SHIFT_LEFT, r->wide, VALUE(U_CONVERT, r->wide, size), word(r, 48));
    VALUE(FUNCTION_CALL, r->none, r->note,
          VALUE(OR, r->wide, VALUE(OR, r->wide, address, sized), wide(r, rest.bits)));
}

static void note_record(rewriting *r, uint32_t pointer)
{
    const uint32_t size = size_of(r, type_of(r, pointer)[3]);
    add_note(r, address_of(r, pointer, word(r, 0)), word(r, size < 256 ? size : 256), 8, READ);
}

/* `operands` are the instruction's memory operands, or NULL. */
static void note_access(rewriting *r, uint32_t pointer, const uint32_t *operands, uint32_t kind)
{
    if (!is_watched(r, pointer, kind)) return;
    const uint32_t type = type_of(r, pointer)[3], address = address_of(r, pointer, word(r, 0));
    if (points_to(r, pointer, SHARED)) add_note(r, address, extent_of(r, type), 1, kind);
    else
        add_note(r, address, word(r, size_of(r, type)), operands ? operands[1] : size_of(r, type),
                 kind);
}

/* Each thread speaks for one of the matrix's lines, so a subgroup must have as many. */
static void note_matrix(rewriting *r, uint32_t pointer, const uint32_t *matrix,
                        const uint32_t *layout, uint32_t kind)
{
    if (!is_watched(r, pointer, kind)) return;
    const bool by_columns = literal(r, layout[0]);
    const uint32_t lines = matrix[4 + by_columns], length = matrix[5 - by_columns],
                   line = VALUE(U_MOD, r->word, VALUE(LOAD, r->word, r->thread), lines),
                   stride = VALUE(I_MUL, r->word, layout[1], extent_of(r, type_of(r, pointer)[3]));
    add_note(r, address_of(r, pointer, VALUE(I_MUL, r->word, line, stride)),
             VALUE(I_MUL, r->word, length, extent_of(r, matrix[2])), 1, kind);
}

void note_before(rewriting *r, const uint32_t *i)
{
    if (OP(i) == LOAD) note_access(r, i[3], i + 4, READ);
    else if (OP(i) == STORE) note_access(r, i[1], i + 3, WRITE);
    else if (OP(i) == ATOMIC_STORE) note_access(r, i[1], NULL, ATOMIC);
    else if (OP(i) >= ATOMIC_LOAD && OP(i) <= ATOMIC_LAST) note_access(r, i[3], NULL, ATOMIC);
    else if (OP(i) == MATRIX_LOAD) note_matrix(r, i[3], r->defined[i[1]], i + 4, READ);
    else if (OP(i) == MATRIX_STORE) note_matrix(r, i[1], type_of(r, i[2]), i + 3, WRITE);
}

/* A group's barrier orders its use of buffers if it, or a fence just before it, says so. */
void note_after(rewriting *r, const uint32_t *i)
{
    if (OP(i) == U_TO_POINTER && is_record(r, r->defined[i[1]])) note_record(r, i[2]);
    if (OP(i) == FUNCTION) r->fenced = false;
    if (OP(i) == MEMORY_FENCE) r->fenced |= (literal(r, i[2]) & BUFFER_MEMORY) != 0;
    if (OP(i) != CONTROL_BARRIER) return;
    const bool for_buffers = r->fenced || literal(r, i[3]) & BUFFER_MEMORY;
    if (literal(r, i[1]) == GROUP_SCOPE)
        add_note(r, wide(r, 0), word(r, 0), 1, for_buffers ? MEMORY_BARRIER : BARRIER);
    else add_note(r, wide(r, 0), VALUE(LOAD, r->word, r->lanes), 1, SUBGROUP_BARRIER);
    r->fenced = false;
}

/* void note(u64 bits) appends to the thread's notes. */
void define_note(rewriting *r)
{
    const uint32_t input = TYPE(TYPE_POINTER, INPUT, r->word), zero = word(r, 0);
    EMIT(&r->globals, VARIABLE, input, r->thread, INPUT);
    EMIT(&r->globals, VARIABLE, input, r->lanes, INPUT);
    EMIT(&r->globals, VARIABLE, TYPE(TYPE_POINTER, PRIVATE, r->word), r->noted, PRIVATE, zero);
    EMIT(&r->body, FUNCTION, r->none, r->note, 0, TYPE(TYPE_FUNCTION, r->none, r->wide));
    const uint32_t bits = define(r, &r->body, PARAMETER, r->wide, NULL, 0);
    define(r, &r->body, LABEL, 0, NULL, 0);
    const uint32_t noted = VALUE(LOAD, r->word, r->noted),
                   list = VALUE(I_MUL, r->word, VALUE(LOAD, r->word, r->thread),
                                word(r, sizeof *NOTES)),
                   offset = VALUE(U_CONVERT, r->wide, VALUE(I_ADD, r->word, list, noted)),
                   place = VALUE(I_ADD, r->wide, wide(r, (uintptr_t)NOTES), offset);
    EMIT(&r->body, STORE, VALUE(U_TO_POINTER, TYPE(TYPE_POINTER, PHYSICAL, r->wide), place), bits,
         ALIGNED, sizeof(note));
    EMIT(&r->body, STORE, r->noted, VALUE(I_ADD, r->word, noted, word(r, sizeof(note))));
    emit(&r->body, RETURN, NULL, 0);
    emit(&r->body, FUNCTION_END, NULL, 0);
}
