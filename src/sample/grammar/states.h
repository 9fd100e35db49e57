/* A grammar as a deterministic automaton, built only as far as it is walked.
 *
 * A stack is what one reading of the text so far has still to match: a chain of frames. A
 * repetition is one frame that holds its count, and the chain forks below a rule that several
 * readings share. A state is a set of stacks, each with a byte or a token on top. Equal stacks and
 * equal states are stored once, so a number identifies each. */
#pragma once

#include "sample/grammar/grammar.h"
#include "sample/grammar/runs.h"

typedef uint16_t cria_grammar_state;
enum { CRIA_STATE_UNKNOWN, CRIA_STATE_DEAD };

typedef struct cria_stack_list {
    int32_t *stacks;
    size_t count, capacity;
} cria_stack_list;

/* Starts as {grammar, reach}, before cria_states_start. */
typedef struct cria_states {
    const cria_grammar *grammar;
    int reach;                                 /* Bytes in the longest token. */
    cria_grammar_state (*next)[UINT8_MAX + 1]; /* By state. Moves when states are added. */
    size_t next_capacity;
    cria_run_table frames, sets;
    struct cria_stack_note {
        uint32_t visit, resumed; /* The closures that last entered and resumed it. */
        int32_t coarse;          /* The stack that stands for it in a coarse state. */
    } * notes;
    size_t notes_capacity;
    uint32_t visit;
    cria_stack_list pending, reached, branches;
    cria_stack_list cuts;  /* The stacks below those that were reached. */
    cria_stack_list calls; /* Pairs of a rule that is yet to be entered, and the stack below it. */
    int64_t work;          /* Visits, towards CRIA_MAX_GRAMMAR_WORK. */
    cria_status status;    /* After a failure every step leads to the dead state. */
} cria_states;

cria_grammar_state cria_states_start(cria_states *states);
void cria_states_free(cria_states *states);

/* Call it for each token. One may do much work, but not each, since other requests wait for it. */
void cria_states_next_token(cria_states *states);

/* Works out an entry of `next`. */
cria_grammar_state cria_states_explore(cria_states *states, cria_grammar_state from, int byte);

static inline cria_grammar_state cria_states_step(cria_states *states, cria_grammar_state from,
                                                  int byte)
{
    const cria_grammar_state to = states->next[from][byte];
    return to != CRIA_STATE_UNKNOWN ? to : cria_states_explore(states, from, byte);
}

/* The state after `token`: that of the readings which take it whole, joined with `spelt`, where its
 * bytes lead. */
cria_grammar_state cria_states_take_token(cria_states *states, cria_grammar_state from,
                                          int32_t token, cria_grammar_state spelt);

/* A state that allows the same tokens, in which counts that are out of reach of their bounds are
 * forgotten. The many states inside a long repetition thus share one mask. */
cria_grammar_state cria_states_coarsen(cria_states *states, cria_grammar_state state);

/* The nodes that a state is waiting for, by index, and then NULL. EMPTY, which can only be
 * the first, means that the text may end. */
const cria_grammar_node *cria_states_expected(const cria_states *states, cria_grammar_state state,
                                              size_t index);

static inline bool cria_states_may_end(const cria_states *states, cria_grammar_state state)
{
    const cria_grammar_node *first = cria_states_expected(states, state, 0);
    return first && first->kind == CRIA_NODE_EMPTY;
}

/* Makes an automaton that knows only *keep, which gets a new number. Free it even if this fails. */
bool cria_states_copy(cria_states *out, const cria_states *states, cria_grammar_state *keep);

/* Whether much has piled up, in an automaton that has not failed. */
bool cria_states_full(const cria_states *states);

/* If it is full, forgets all states but *keep, which gets a new number. */
void cria_states_collect(cria_states *states, cria_grammar_state *keep);
