#include "sample/grammar/states.h"

#include "base/limits.h"
#include "base/memory.h"

/* Beyond either, states are collected. A state's row of `next` takes 512 bytes. */
enum { KEPT_STATES = 4096, KEPT_VALUES = 1 << 20 };
/* A step makes a new stack. Visiting a known one takes no memory, and is 1 / NEW_STACK of a step. A
 * token may cross all of a large grammar, which therefore gets more steps. */
enum { NEW_STACK = 32, STEPS_PER_NODE = 4 };
enum { RECOVERY = 16 }; /* Tokens in which the work of the costliest one is paid off. */

/* Stack 0 is the end of the text: node 0, above nothing. A frame whose node is FORK matches
 * nothing, and leads to two stacks: `count`, which is no fork, and `below`. */
enum { FORK = -1 };
typedef struct frame {
    int32_t node, count, below;
} frame;

static frame top_of(const cria_states *s, int32_t stack)
{
    const int32_t *values = s->frames.values + 3 * (size_t)stack;
    return (frame){values[0], values[1], values[2]};
}

static int32_t first_branch(const cria_states *s, int32_t stack)
{
    return top_of(s, stack).node == FORK ? top_of(s, stack).count : stack;
}

static int32_t coarse_count(const cria_states *s, int32_t node, int32_t count)
{
    if (node == FORK) return s->notes[count].coarse;
    const cria_grammar_node *repeat = &s->grammar->nodes[node];
    if (repeat->kind != CRIA_NODE_REPEAT)
        return count - s->reach > s->grammar->max_cost ? s->grammar->max_cost + s->reach : count;
    if (!count || repeat->least - count > s->reach) return 0;
    return count > repeat->least && repeat->most - count > s->reach ? repeat->least : count;
}

static void spend(cria_states *s, size_t work)
{
    s->work += (int64_t)work;
    if (s->work > NEW_STACK * (CRIA_MAX_GRAMMAR_WORK + STEPS_PER_NODE * (int64_t)s->grammar->count))
        s->status = CRIA_BAD_INPUT;
}

void cria_states_next_token(cria_states *s)
{
    const int64_t paid =
        CRIA_MAX_GRAMMAR_WORK / RECOVERY + STEPS_PER_NODE * (int64_t)s->grammar->count;
    s->work = CRIA_MAX(s->work - NEW_STACK * paid, 0);
}

static int32_t push(cria_states *s, int32_t node, int32_t count, int32_t below)
{
    const size_t known = s->frames.count;
    if (s->status != CRIA_OK || (!node && known)) return below;
    if (node == FORK && count == first_branch(s, below)) return below;
    const int32_t stack = cria_runs_number(&s->frames, (int32_t[]){node, count, below}, 3);
    if (stack < 0 || !cria_grow(&s->notes, &s->notes_capacity, known + 1, sizeof *s->notes)) {
        s->status = CRIA_NO_MEMORY;
        return 0;
    }
    if ((size_t)stack == known) {
        spend(s, NEW_STACK);
        const int32_t coarse = push(s, node, coarse_count(s, node, count), s->notes[below].coarse);
        s->notes[stack].coarse = coarse;
    }
    return stack;
}

static void append(cria_states *s, cria_stack_list *list, int32_t stack)
{
    if (cria_grow(&list->stacks, &list->capacity, list->count + 1, sizeof stack))
        list->stacks[list->count++] = stack;
    else s->status = CRIA_NO_MEMORY;
}

/* Asks for the readings in which the top frame takes the next byte. */
static void enter(cria_states *s, int32_t stack)
{
    spend(s, 1);
    if (s->status != CRIA_OK || s->notes[stack].visit == s->visit) return;
    s->notes[stack].visit = s->visit;
    append(s, &s->pending, stack);
}

/* A frame's count is its budget, but a repetition counts its rounds. */
static int32_t push_node(cria_states *s, int32_t node, int32_t budget, int32_t below)
{
    return push(s, node, s->grammar->nodes[node].kind == CRIA_NODE_REPEAT ? 0 : budget, below);
}

static void enter_node(cria_states *s, int32_t node, int32_t budget, int32_t below)
{
    if (node && s->grammar->nodes[node].possible) enter(s, push_node(s, node, budget, below));
}

/* Also asks for those in which frames match nothing, and leave the byte to the ones below. */
static void resume(cria_states *s, int32_t stack)
{
    while (s->status == CRIA_OK && s->notes[stack].resumed != s->visit) {
        s->notes[stack].resumed = s->visit;
        enter(s, stack);
        const frame top = top_of(s, stack);
        if (top.node == FORK) return;
        const cria_grammar_node *node = &s->grammar->nodes[top.node];
        if (!node->optional && !(node->kind == CRIA_NODE_REPEAT && top.count >= node->least))
            return;
        stack = top.below;
    }
}

/* What is left of a repetition after one more round. Rounds that decide nothing are not counted. */
static int32_t after_round(cria_states *s, frame top, const cria_grammar_node *node)
{
    if (top.count + 1 == node->most) return top.below;
    const bool counts = node->most != CRIA_UNBOUNDED || top.count < node->least;
    return push(s, top.node, top.count + counts, top.below);
}

static void expand(cria_states *s, int32_t stack)
{
    const frame top = top_of(s, stack);
    if (top.node == FORK) {
        resume(s, top.count);
        resume(s, top.below);
        return;
    }
    const cria_grammar_node *node = &s->grammar->nodes[top.node];
    switch (node->kind) {
    case CRIA_NODE_SEQUENCE:
        enter_node(s, node->first, 0, push_node(s, node->second, top.count, top.below));
        if (s->grammar->nodes[node->first].optional)
            enter_node(s, node->second, top.count, top.below);
        break;
    case CRIA_NODE_CHOICE:
        enter_node(s, node->first, top.count, top.below);
        enter_node(s, node->second, top.count, top.below);
        break;
    case CRIA_NODE_REPEAT: enter_node(s, node->first, 0, after_round(s, top, node)); break;
    case CRIA_NODE_GRANT: enter_node(s, node->first, node->most, top.below); break;
    case CRIA_NODE_SPEND:
        if (top.count >= node->least) enter_node(s, node->first, top.count - 1, top.below);
        break;
    case CRIA_NODE_RULE:
        if (top.count) {
            enter_node(s, node->first, top.count, top.below);
            break;
        }
        append(s, &s->calls, top.node);
        append(s, &s->calls, top.below);
        break;
    case CRIA_NODE_CUT: append(s, &s->cuts, top.below); break;
    default: append(s, &s->reached, stack);
    }
}

/* One stack that leads to those in `count` calls. The same stacks always give the same one. */
static int32_t join_callers(cria_states *s, const int32_t *calls, size_t count)
{
    if (count == 1) return calls[1];
    cria_stack_list *branches = &s->branches;
    branches->count = 0;
    for (size_t i = 0; i < count && s->status == CRIA_OK; i++) {
        for (int32_t at = calls[2 * i + 1];; at = top_of(s, at).below) {
            append(s, branches, first_branch(s, at));
            spend(s, 1);
            if (top_of(s, at).node != FORK) break;
        }
    }
    if (s->status != CRIA_OK) return 0;
    cria_runs_sort(branches->stacks, branches->count, 1);
    int32_t joined = branches->stacks[0];
    for (size_t i = 1; i < branches->count; i++)
        joined = push(s, FORK, branches->stacks[i], joined);
    return joined;
}

/* Readings that call the same rule share one stack until it ends. Were they kept apart, their
 * number could multiply at each level of nesting. */
static void enter_rules(cria_states *s)
{
    const size_t count = s->status == CRIA_OK ? s->calls.count / 2 : 0;
    int32_t *calls = s->calls.stacks;
    cria_runs_sort(calls, count, 2);
    for (size_t i = 0, end = 0; i < count; i = end) {
        while (end < count && calls[2 * end] == calls[2 * i]) end++;
        enter_node(s, s->grammar->nodes[calls[2 * i]].first, 0,
                   join_callers(s, calls + 2 * i, end - i));
    }
    s->calls.count = 0;
}

static void keep_cut_readings(cria_states *s)
{
    if (!s->cuts.count) return;
    s->reached.count = 0;
    s->visit++;
    while (s->cuts.count) resume(s, s->cuts.stacks[--s->cuts.count]);
}

/* The state of all that was entered since the last one. */
static cria_grammar_state close_state(cria_states *s)
{
    while (s->pending.count && s->status == CRIA_OK) {
        expand(s, s->pending.stacks[--s->pending.count]);
        if (!s->pending.count) enter_rules(s);
        if (!s->pending.count) keep_cut_readings(s);
    }
    const size_t count = s->reached.count;
    s->pending.count = s->reached.count = 0;
    s->visit++;
    if (s->sets.count > UINT16_MAX) s->status = CRIA_BAD_INPUT;
    if (s->status != CRIA_OK) return CRIA_STATE_DEAD;
    cria_runs_sort(s->reached.stacks, count, 1);
    const int32_t state = cria_runs_number(&s->sets, s->reached.stacks, count);
    if (state >= 0 && cria_grow(&s->next, &s->next_capacity, (size_t)state + 1, sizeof *s->next))
        return (cria_grammar_state)state;
    s->status = CRIA_NO_MEMORY;
    return CRIA_STATE_DEAD;
}

/* Gives their numbers to stack 0 and to the two states that have names. */
static void begin(cria_states *s)
{
    push(s, 0, 0, 0);
    if (cria_runs_number(&s->sets, &(int32_t){-1}, 1) < 0) s->status = CRIA_NO_MEMORY;
    close_state(s); /* Also moves `visit` on from 0, which new notes hold. */
}

cria_grammar_state cria_states_start(cria_states *s)
{
    begin(s);
    resume(s, push(s, s->grammar->root, 0, 0));
    return close_state(s);
}

void cria_states_free(cria_states *s)
{
    cria_runs_free(&s->frames);
    cria_runs_free(&s->sets);
    void *owned[] = {s->next,         s->notes,           s->pending.stacks, s->reached.stacks,
                     s->calls.stacks, s->branches.stacks, s->cuts.stacks};
    for (size_t i = 0; i < CRIA_COUNT(owned); i++) cria_free(owned[i]);
}

cria_grammar_state cria_states_explore(cria_states *s, cria_grammar_state from, int byte)
{
    /* Bytes from `least` to `most` pass the same tests, so one closure serves them all. */
    int least = 0, most = UINT8_MAX;
    size_t count;
    const int32_t *stacks = cria_runs_at(&s->sets, from, &count);
    spend(s, count / 16);
    for (size_t i = 0; i < count && s->status == CRIA_OK; i++) {
        const frame top = top_of(s, stacks[i]);
        const cria_grammar_node *node = &s->grammar->nodes[top.node];
        if (node->kind != CRIA_NODE_BYTE) continue;
        if (byte < node->least) {
            most = CRIA_MIN(most, node->least - 1);
        } else if (byte > node->most) {
            least = CRIA_MAX(least, node->most + 1);
        } else {
            least = CRIA_MAX(least, node->least);
            most = CRIA_MIN(most, node->most);
            resume(s, top.below);
        }
    }
    const cria_grammar_state to = close_state(s);
    for (int i = least; i <= most; i++) s->next[from][i] = to;
    return to;
}

cria_grammar_state cria_states_take_token(cria_states *s, cria_grammar_state from, int32_t token,
                                          cria_grammar_state spelt)
{
    size_t count;
    const int32_t *stacks = cria_runs_at(&s->sets, from, &count);
    for (size_t i = 0; i < count; i++) {
        const frame top = top_of(s, stacks[i]);
        const cria_grammar_node *node = &s->grammar->nodes[top.node];
        if (node->kind == (node->least == token ? CRIA_NODE_TOKEN : CRIA_NODE_NOT_TOKEN))
            resume(s, top.below);
    }
    if (!s->pending.count) return spelt;
    stacks = cria_runs_at(&s->sets, spelt, &count);
    for (size_t i = 0; i < count; i++) enter(s, stacks[i]);
    return close_state(s);
}

cria_grammar_state cria_states_coarsen(cria_states *s, cria_grammar_state state)
{
    size_t count;
    const int32_t *stacks = cria_runs_at(&s->sets, state, &count);
    for (size_t i = 0; i < count; i++) enter(s, s->notes[stacks[i]].coarse);
    return close_state(s);
}

const cria_grammar_node *cria_states_expected(const cria_states *s, cria_grammar_state state,
                                              size_t index)
{
    size_t count;
    const int32_t *stacks = cria_runs_at(&s->sets, state, &count);
    return index < count ? &s->grammar->nodes[top_of(s, stacks[index]).node] : NULL;
}

bool cria_states_copy(cria_states *out, const cria_states *s, cria_grammar_state *keep)
{
    *out = (cria_states){
        .grammar = s->grammar, .reach = s->reach, .work = s->work, .status = s->status};
    int32_t *moved =
        cria_alloc(s->frames.count, sizeof *moved); /* First flags, then new numbers. */
    if (!moved) return false;
    size_t count;
    const int32_t *stacks = cria_runs_at(&s->sets, *keep, &count);
    for (size_t i = 0; i < count; i++) moved[stacks[i]] = true;
    for (int32_t at = (int32_t)s->frames.count - 1; at > 0; at--) {
        const frame top = top_of(s, at); /* It is younger than the frames below it. */
        if (moved[at]) moved[top.below] = moved[first_branch(s, at)] = true;
    }
    moved[0] = 0;

    begin(out);
    for (int32_t at = 1; (size_t)at < s->frames.count; at++) {
        const frame top = top_of(s, at);
        const int32_t kept_count = top.node == FORK ? moved[top.count] : top.count;
        if (moved[at]) moved[at] = push(out, top.node, kept_count, moved[top.below]);
    }
    for (size_t i = 0; i < count; i++) enter(out, moved[stacks[i]]);
    const cria_grammar_state kept = close_state(out);
    cria_free(moved);
    if (out->status == CRIA_OK) *keep = kept;
    return out->status == CRIA_OK;
}

bool cria_states_full(const cria_states *s)
{
    const size_t values = cria_runs_size(&s->frames) + cria_runs_size(&s->sets);
    return s->status == CRIA_OK && (s->sets.count >= KEPT_STATES || values >= KEPT_VALUES);
}

void cria_states_collect(cria_states *s, cria_grammar_state *keep)
{
    if (!cria_states_full(s)) return;
    cria_states fresh;
    const bool copied = cria_states_copy(&fresh, s, keep);
    cria_states_free(copied ? s : &fresh);
    if (copied) *s = fresh;
}
