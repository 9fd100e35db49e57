/* Rewrites a shader: to log its accesses, to flush denormals, or to spoil what it stores. */
#include <fnmatch.h>

#include "spirv.h"

/* How many floats of 32 bits it has, if it is one or a vector of them; or else 0. */
static uint32_t floats_in(const rewriting *r, const uint32_t *type)
{
    if (OP(type) == TYPE_VECTOR) return type[3] * floats_in(r, r->defined[type[2]]);
    return OP(type) == TYPE_FLOAT && type[2] == 32;
}

static bool is_double(const rewriting *r, const uint32_t *type)
{
    return OP(type) == TYPE_VECTOR ? is_double(r, r->defined[type[2]]) : type[2] == 64;
}

/* The bits of the least number that the instruction's result keeps, or 0 if it keeps all. */
static uint32_t least_kept(const rewriting *r, const uint32_t *i)
{
    const bool widens = (OP(i) == F_CONVERT && !is_double(r, type_of(r, i[3]))) ||
                        (OP(i) == EXT_INST && i[4] == UNPACK_HALVES),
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
    const uint32_t *stored = OP(i) == STORE && r->spoils && points_to(r, i[1], PHYSICAL)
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
            EMIT(out, DECORATE, r->lanes, BUILT_IN, SUBGROUP_SIZE);
            decorated = true;
        }
        copy(out, i, LENGTH(i));
        if (OP(i) != ENTRY_POINT || decorated) continue;
        out->at[out->count - LENGTH(i)] += 3 << 16;
        copy(out, WORDS(r->thread, r->lanes, r->noted));
    }
}

uint32_t *rewrite(const uint32_t *words, size_t *size, const char *name)
{
    const bool spoils = control("SPOIL") && fnmatch(control("SPOIL"), name, FNM_EXTMATCH) == 0;
    if (!spoils && !control("WATCH") && !control("FLUSH")) return duplicate(words, *size);
    rewriting state = {words, words + *size / 4, zeros(words[3], sizeof *state.defined),
                       .bound = words[3], .spoils = spoils},
              *r = &state;
    const uint32_t *functions = find_definitions(r);
    r->none = define(r, &r->globals, TYPE_VOID, 0, NULL, 0);
    r->word = TYPE(TYPE_INT, 32, 0), r->wide = TYPE(TYPE_INT, 64, 0);
    r->note = r->bound++, r->thread = r->bound++, r->lanes = r->bound++, r->noted = r->bound++;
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
