#include "sample/grammar/matcher.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "sample/grammar/states.h"

enum { KEPT_MASKS = 64, LONGEST_PIECE = 1024 }; /* Longer tokens are never allowed. */

/* The trie lies in preorder, so a walk reads it straight through and skips what is refused. */
typedef struct branch {
    uint16_t byte, depth;
    int32_t token; /* The one that ends here, or else the spare id, just past the vocabulary. */
} branch;

struct cria_token_trie {
    const cria_tokenizer *tokenizer;
    branch *branches;
    uint32_t *ends; /* By branch: the first one that is not below it. */
    size_t count;
    int32_t size, longest, n_stops, *stops;
};

typedef struct shared_grammar {
    cria_grammar grammar;
    atomic_int users;
} shared_grammar;

/* What a matcher and its copies have worked out. */
typedef struct automaton {
    atomic_int users;
    shared_grammar *shared;
    const cria_token_trie *trie;
    cria_states states;
    struct kept_mask {
        cria_grammar_state state;
        uint64_t last_use, *bits;
    } masks[KEPT_MASKS];
    uint64_t uses;
    size_t words;      /* In a mask. */
    uint8_t allowed[]; /* By token, while a mask is being made. */
} automaton;

struct cria_matcher {
    automaton *automaton;
    cria_grammar_state state;
};

typedef struct entry {
    cria_text piece;
    int32_t token;
} entry;

/* The bytes that a token can supply. A control token is matched only by name. */
static cria_text spelling_of(const cria_tokenizer *tokenizer, int32_t token)
{
    return cria_tokenizer_is_control(tokenizer, token) ? cria_text_of("")
                                                       : cria_tokenizer_piece(tokenizer, token);
}

static int by_bytes(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    const int order = memcmp(a->piece.data, b->piece.data, CRIA_MIN(a->piece.size, b->piece.size));
    return order ? order : (int)a->piece.size - (int)b->piece.size;
}

/* A token that repeats another's bytes gets a last branch of its own. */
static void lay_out(cria_token_trie *trie, const entry *entries, size_t count)
{
    uint32_t path[LONGEST_PIECE];
    size_t depth = 0;
    for (const entry *e = entries; e < entries + count; e++) {
        size_t shared = 0;
        while (shared < depth && shared + 1 < e->piece.size &&
               trie->branches[path[shared]].byte == (uint8_t)e->piece.data[shared])
            shared++;
        while (depth > shared) trie->ends[path[--depth]] = (uint32_t)trie->count;
        for (; depth < e->piece.size; depth++) {
            path[depth] = (uint32_t)trie->count;
            trie->branches[trie->count++] =
                (branch){(uint8_t)e->piece.data[depth], (uint16_t)depth,
                         depth + 1 == e->piece.size ? e->token : trie->size};
        }
    }
    while (depth > 0) trie->ends[path[--depth]] = (uint32_t)trie->count;
}

static bool fill_trie(cria_token_trie *trie, entry *entries)
{
    size_t count = 0, bytes = 0;
    for (int32_t token = 0; token < trie->size; token++) {
        const entry e = {spelling_of(trie->tokenizer, token), token};
        if (cria_tokenizer_is_stop(trie->tokenizer, token)) {
            trie->stops[trie->n_stops++] = token;
        } else if (e.piece.size > 0 && e.piece.size <= LONGEST_PIECE) {
            entries[count++] = e;
            bytes += e.piece.size;
            trie->longest = CRIA_MAX(trie->longest, (int32_t)e.piece.size);
        }
    }
    qsort(entries, count, sizeof *entries, by_bytes);
    trie->branches = cria_alloc(bytes, sizeof *trie->branches);
    trie->ends = cria_alloc(bytes, sizeof *trie->ends);
    if (!trie->branches || !trie->ends) return false;
    lay_out(trie, entries, count);
    return true;
}

cria_status cria_token_trie_open(cria_token_trie **out, const cria_tokenizer *tokenizer,
                                 cria_error *err)
{
    *out = NULL;
    cria_token_trie *trie = cria_alloc(1, sizeof *trie);
    if (!trie) return cria_fail_memory(err);
    trie->tokenizer = tokenizer;
    trie->size = cria_tokenizer_size(tokenizer);
    trie->stops = cria_alloc((size_t)trie->size, sizeof *trie->stops);
    entry *entries = cria_alloc((size_t)trie->size, sizeof *entries);
    if (entries && trie->stops && fill_trie(trie, entries)) *out = trie;
    else cria_token_trie_close(trie);
    cria_free(entries);
    return *out ? CRIA_OK : cria_fail_memory(err);
}

void cria_token_trie_close(cria_token_trie *trie)
{
    if (!trie) return;
    cria_free(trie->branches);
    cria_free(trie->ends);
    cria_free(trie->stops);
    cria_free(trie);
}

static cria_status report(const automaton *a, cria_error *err)
{
    if (a->states.status == CRIA_NO_MEMORY) return cria_fail_memory(err);
    if (a->states.status == CRIA_OK) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "the grammar reads one text in too many ways; make its alternatives begin "
                     "differently");
}

/* One without states, or NULL. */
static automaton *new_automaton(shared_grammar *shared, const cria_token_trie *trie)
{
    const size_t words = (size_t)trie->size / 64 + 1;
    automaton *a = cria_alloc(1, sizeof *a + 64 * words);
    if (!a) return NULL;
    *a = (automaton){.users = 1, .shared = shared, .trie = trie, .words = words};
    shared->users++;
    return a;
}

static void release(automaton *a)
{
    if (!a || --a->users) return;
    for (size_t i = 0; i < KEPT_MASKS; i++) cria_free(a->masks[i].bits);
    cria_states_free(&a->states);
    if (--a->shared->users == 0) {
        cria_grammar_free(&a->shared->grammar);
        cria_free(a->shared);
    }
    cria_free(a);
}

cria_status cria_matcher_open(cria_matcher **out, cria_grammar *grammar,
                              const cria_token_trie *trie, cria_error *err)
{
    *out = NULL;
    shared_grammar *shared = cria_alloc(1, sizeof *shared);
    automaton *a = shared ? new_automaton(shared, trie) : NULL;
    if (!a) {
        cria_free(shared);
        return cria_fail_memory(err);
    }
    shared->grammar = *grammar;
    *grammar = (cria_grammar){0};
    a->states = (cria_states){&shared->grammar, CRIA_MAX(trie->longest, 1)};
    const cria_matcher start = {a, cria_states_start(&a->states)};
    cria_status status = report(a, err);
    if (status == CRIA_OK) status = cria_matcher_copy(out, &start, err);
    release(a);
    return status;
}

cria_status cria_matcher_copy(cria_matcher **out, const cria_matcher *matcher, cria_error *err)
{
    if (!(*out = cria_alloc(1, sizeof **out))) return cria_fail_memory(err);
    **out = *matcher;
    matcher->automaton->users++;
    return CRIA_OK;
}

void cria_matcher_close(cria_matcher *matcher)
{
    if (matcher) release(matcher->automaton);
    cria_free(matcher);
}

static void allow_spelt_tokens(automaton *a, cria_grammar_state state)
{
    const branch *branches = a->trie->branches;
    const uint32_t *ends = a->trie->ends;
    uint8_t *restrict allowed = a->allowed;
    cria_grammar_state path[LONGEST_PIECE + 1] = {state};
    for (size_t at = 0, count = a->trie->count; at < count;) {
        const branch here = branches[at];
        const cria_grammar_state to = cria_states_step(&a->states, path[here.depth], here.byte);
        if (to == CRIA_STATE_DEAD) {
            at = ends[at];
            continue;
        }
        path[here.depth + 1] = to;
        allowed[here.token] = true;
        at++;
    }
}

bool cria_matcher_may_end(const cria_matcher *matcher)
{
    const cria_states *states = &matcher->automaton->states;
    return states->status == CRIA_OK && cria_states_may_end(states, matcher->state);
}

/* The tokens that the grammar names or negates, and those that end the reply. */
static void allow_whole_tokens(automaton *a, cria_grammar_state state)
{
    const cria_token_trie *trie = a->trie;
    const cria_grammar_node *node;
    int32_t excepted = -1; /* The one token that every negation so far refuses. */
    for (size_t i = 0; (node = cria_states_expected(&a->states, state, i)); i++) {
        if (node->kind != CRIA_NODE_NOT_TOKEN) continue;
        if (excepted < 0) {
            excepted = node->least;
            for (int32_t id = 0; id < trie->size; id++) a->allowed[id] |= id != excepted;
        } else if (node->least != excepted) {
            a->allowed[excepted] = true;
        }
    }
    for (int32_t i = 0; i < trie->n_stops; i++)
        a->allowed[trie->stops[i]] = cria_states_may_end(&a->states, state);
    for (size_t i = 0; (node = cria_states_expected(&a->states, state, i)); i++)
        if (node->kind == CRIA_NODE_TOKEN) a->allowed[node->least] = true;
}

static void make_mask(automaton *a, cria_grammar_state state, uint64_t *bits)
{
    memset(a->allowed, 0, a->words * 64);
    allow_spelt_tokens(a, state);
    allow_whole_tokens(a, state);
    a->allowed[a->trie->size] = false;
    memset(bits, 0, a->words * sizeof *bits);
    for (size_t i = 0; i < a->words * 8; i++) {
        uint64_t flags;
        memcpy(&flags, a->allowed + 8 * i, sizeof flags);
        /* The product gathers eight little-endian flags in its top byte. */
        bits[i / 8] |= (flags * 0x0102040810204080 >> 56) << (i % 8 * 8);
    }
}

/* The state's mask: a kept one, or one made in place of the stalest. NULL if memory ran out. */
static const uint64_t *current_mask(automaton *a, cria_grammar_state exact)
{
    const cria_grammar_state state = cria_states_coarsen(&a->states, exact);
    struct kept_mask *mask = a->masks;
    for (size_t i = 1; i < KEPT_MASKS && mask->state != state; i++) {
        struct kept_mask *other = &a->masks[i];
        if (other->state == state || other->last_use < mask->last_use) mask = other;
    }
    if (!mask->bits) mask->bits = cria_alloc(a->words, sizeof *mask->bits);
    if (!mask->bits) return NULL;
    if (mask->state != state) make_mask(a, state, mask->bits);
    mask->state = state;
    mask->last_use = ++a->uses;
    return mask->bits;
}

/* Leaves an automaton in which much has piled up, for one that knows only the matcher's state. */
static void collect(cria_matcher *matcher)
{
    automaton *old = matcher->automaton;
    if (!cria_states_full(&old->states)) return;
    automaton *fresh = new_automaton(old->shared, old->trie);
    const bool copied = fresh && cria_states_copy(&fresh->states, &old->states, &matcher->state);
    if (copied) matcher->automaton = fresh;
    release(copied ? old : fresh);
}

cria_status cria_matcher_mask(cria_matcher *matcher, float *logits, cria_error *err)
{
    collect(matcher);
    automaton *a = matcher->automaton;
    const uint64_t *bits = current_mask(a, matcher->state);
    if (!bits) return cria_fail_memory(err);
    CRIA_TRY(report(a, err));

    const size_t count = (size_t)a->trie->size, whole = count / 64;
    for (size_t word = 0; word < whole; word++) {
        float *row = logits + 64 * word;
        if (!bits[word])
            for (size_t i = 0; i < 64; i++) row[i] = -INFINITY;
        else
            for (uint64_t refused = ~bits[word]; refused; refused &= refused - 1)
                row[__builtin_ctzll(refused)] = -INFINITY;
    }
    for (size_t i = 64 * whole; i < count; i++)
        if (!(bits[whole] >> i % 64 & 1)) logits[i] = -INFINITY;
    return CRIA_OK;
}

static cria_grammar_state after_bytes(cria_matcher *matcher, cria_text bytes)
{
    cria_grammar_state state = bytes.size ? matcher->state : CRIA_STATE_DEAD;
    cria_states *states = &matcher->automaton->states;
    cria_states_next_token(states);
    for (size_t i = 0; i < bytes.size; i++)
        state = cria_states_step(states, state, (uint8_t)bytes.data[i]);
    return state;
}

static bool move_to(cria_matcher *matcher, cria_grammar_state state)
{
    if (state != CRIA_STATE_DEAD) matcher->state = state;
    return state != CRIA_STATE_DEAD;
}

bool cria_matcher_advance(cria_matcher *matcher, int32_t token)
{
    automaton *a = matcher->automaton;
    const cria_grammar_state spelt = after_bytes(matcher, spelling_of(a->trie->tokenizer, token));
    return move_to(matcher, cria_states_take_token(&a->states, matcher->state, token, spelt));
}

void cria_matcher_restart(cria_matcher *matcher)
{
    cria_states_next_token(&matcher->automaton->states);
    matcher->state = cria_states_start(&matcher->automaton->states);
}

cria_status cria_matcher_follow(cria_matcher *matcher, cria_text text, size_t *followed,
                                cria_error *err)
{
    const cria_tokenizer *tokenizer = matcher->automaton->trie->tokenizer;
    for (*followed = 0; *followed < text.size;) {
        const cria_text rest = {text.data + *followed, text.size - *followed};
        const int32_t marker = cria_marker_at(tokenizer, rest);
        collect(matcher);
        if (marker >= 0 && cria_matcher_advance(matcher, marker))
            *followed += cria_tokenizer_piece(tokenizer, marker).size;
        else if (move_to(matcher, after_bytes(matcher, (cria_text){rest.data, 1}))) ++*followed;
        else break;
    }
    return report(matcher->automaton, err);
}
