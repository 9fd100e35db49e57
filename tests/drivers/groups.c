/* groups MODEL.gguf layer|tensor MEMBERS: a group of threads against one back end. Its members are
 * CPUs in a wrapper, which makes them look like cards that can be full, held up or lost. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "backend/driver.h"
#include "backend/pages.h"
#include "base/os/clock.h"
#include "base/pool.h"
#include "model/model.h"
#include "place/cut/stages.h"
#include "place/group/threads.h"
#include "support/check.h"

enum { BATCH = 128, PAGES = 4, MOST_MEMBERS = 4, LIST = 9, ROOM = 24 };

#define must(call)                                                                                 \
    do {                                                                                           \
        cria_error err;                                                                            \
        if ((call) != CRIA_OK) fail_msg("%s", err.message);                                        \
    } while (0)

typedef enum fault { NONE, IN_OPENING, IN_SUBMIT, IN_WAIT, CANCELS, SPOILS } fault;

typedef struct card {
    cria_backend backend, *cpu;
    _Atomic fault fault;
    atomic_bool held;
    atomic_int submits, room; /* The second is in blocks. */
    int waits;
} card;

static cria_model *model;
static cria_split_mode mode;
static int members;
static cria_backend_options options;
static card cards[MOST_MEMBERS];
static atomic_bool cancel;
static atomic_int open_cards, misuses;

static cria_backend *cpu_of(cria_backend *backend)
{
    return ((card *)backend)->cpu;
}

static cria_status lose(card *c, cria_error *err)
{
    c->backend.lost = true;
    return cria_fail(err, CRIA_IO, "card %d fell out", (int)(c - cards));
}

static cria_status submit(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    card *c = (card *)backend;
    while (c->held) cria_sleep(1e-3);
    misuses += c->submits - c->waits > backend->overlap;
    if (c->fault == IN_SUBMIT) return lose(c, err);
    if (c->fault == CANCELS) cancel = true;
    CRIA_TRY(cria_backend_run(c->cpu, batch, err));
    if (c->fault == SPOILS) batch->logits[0] = -INFINITY;
    c->submits++;
    return CRIA_OK;
}

static cria_status await(cria_backend *backend, cria_error *err)
{
    card *c = (card *)backend;
    misuses += ++c->waits > c->submits;
    return c->fault == IN_WAIT ? lose(c, err) : CRIA_OK;
}

static void replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    cpu_of(backend)->calls->replay(cpu_of(backend), fixed, log, count);
}

static cria_status block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    card *c = (card *)backend;
    if (c->room == 0) return cria_fail(err, CRIA_NO_MEMORY, "card %d is full", (int)(c - cards));
    c->room--;
    return c->cpu->calls->block_new(c->cpu, kind, out, err);
}

static void block_free(cria_backend *backend, cria_block block)
{
    ((card *)backend)->room++;
    cpu_of(backend)->calls->block_free(cpu_of(backend), block);
}

static void close_card(cria_backend *backend)
{
    const card *c = (card *)backend;
    misuses += c->waits != c->submits;
    c->cpu->calls->close(c->cpu);
    open_cards--;
}

static cria_status open_card(void *context, int member, cria_backend **out, const cria_plan *share,
                             cria_error *err)
{
    static const cria_backend_calls calls = {submit,    await,      replay,
                                             block_new, block_free, .close = close_card};
    static const char *const NAMES[MOST_MEMBERS] = {"A + CPU", "B + CPU", "C", "D"};
    card *c = &cards[member];
    if (c->fault == IN_OPENING) return lose(c, err);
    CRIA_TRY(cria_device_open(&c->cpu, &cria_cpu_device, share, context, err));
    c->backend = *c->cpu;
    c->backend.calls = &calls;
    c->backend.overlap = 1;
    c->backend.device = NAMES[member];
    cria_error_set(&c->backend.notice, "note %d", member);
    *out = &c->backend;
    open_cards++;
    return CRIA_OK;
}

static cria_status open_group(cria_backend **out, cria_error *err)
{
    static const double SHARES[MOST_MEMBERS] = {3, 2, 2, 4};
    const cria_plan *plan = &model->plan;
    int *stage_of = cria_alloc((size_t)plan->n_ops, sizeof *stage_of);
    assert_non_null(stage_of);
    if (mode == CRIA_SPLIT_LAYERS) must(cria_stages_cut(stage_of, plan, SHARES, members, &err));
    for (int i = 0; i < plan->n_ops; i++) stage_of[i] = CRIA_MIN(stage_of[i], members - 1);
    const cria_split how = {mode, members, stage_of, SHARES, open_card, &options};
    const cria_status status = cria_thread_group_open(out, plan, &how, &options, err);
    cria_free(stage_of);
    return status;
}

static int reset(void **state)
{
    (void)state;
    memset(cards, 0, sizeof cards);
    for (int i = 0; i < members; i++) cards[i].room = 1 << 20;
    cancel = options.profile = false;
    return open_cards || misuses;
}

static cria_backend *new_backend(bool grouped)
{
    cria_backend *backend;
    must(grouped ? open_group(&backend, &err)
                 : cria_device_open(&backend, &cria_cpu_device, &model->plan, &options, &err));
    return backend;
}

/* A sequence, and the outputs of its last batch. */
typedef struct lane {
    cria_block pages[CRIA_PAGE_TABLES][PAGES], fixed, log;
    int length, seed;
    int32_t tokens[BATCH];
    cria_span span;
    float *rows; /* Of logits, then hidden, then carried. */
    cria_shortlists lists;
} lane;

static size_t width_of(cria_value value)
{
    return (size_t)model->plan.values[value].width;
}

static size_t rows_size(void)
{
    const cria_plan *plan = &model->plan;
    return BATCH * (width_of(plan->logits) + width_of(plan->hidden) + width_of(plan->carried));
}

static void own(cria_backend *backend, int kind, cria_block *block)
{
    if (!*block && backend->geometry.block_size[kind])
        must(backend->calls->block_new(backend, kind, block, &err));
}

static cria_batch next_batch(cria_backend *backend, lane *l, int count, int outputs, bool tentative)
{
    const cria_plan *plan = &model->plan;
    l->span = (cria_span){l->tokens, l->length, count, outputs};
    for (int i = 0; i < count; i++)
        l->tokens[i] = (l->seed + 7 * (l->length + i)) % model->vocabulary;
    for (int t = 0; t < backend->geometry.n_tables; t++) {
        for (size_t p = 0; p < cria_span_pages(&l->span); p++) own(backend, t, &l->pages[t][p]);
        l->span.pages[t] = l->pages[t];
    }
    own(backend, CRIA_BLOCK_FIXED, &l->fixed);
    if (tentative) own(backend, CRIA_BLOCK_LOG, &l->log);
    l->span.fixed = l->fixed;
    l->span.log = tentative ? l->log : 0;
    l->length += tentative ? 0 : count;
    float *hidden = l->rows + BATCH * width_of(plan->logits);
    return (cria_batch){&l->span, 1, l->rows, hidden,
                        .carried = hidden + BATCH * width_of(plan->hidden)};
}

static lane *new_lanes(void)
{
    lane *lanes = cria_alloc(MOST_MEMBERS, sizeof *lanes);
    assert_non_null(lanes);
    for (int i = 0; i < MOST_MEMBERS; i++) {
        lanes[i].seed = 11 * i;
        lanes[i].rows = cria_alloc(rows_size(), sizeof(float));
        assert_non_null(lanes[i].rows);
    }
    return lanes;
}

/* The group, and the one back end that it must equal. */
typedef struct pair {
    cria_backend *group, *plain;
    lane *got, *want;
} pair;

static pair open_pair(void)
{
    return (pair){new_backend(true), new_backend(false), new_lanes(), new_lanes()};
}

static void close_pair(const pair *p)
{
    p->group->calls->close(p->group);
    p->plain->calls->close(p->plain);
    for (int i = 0; i < MOST_MEMBERS; i++) cria_free(p->got[i].rows), cria_free(p->want[i].rows);
    cria_free(p->got);
    cria_free(p->want);
    assert_int_equal(open_cards + misuses, 0);
}

static void assert_same_rows(const pair *p, int i)
{
    assert_memory_equal(p->got[i].rows, p->want[i].rows, rows_size() * sizeof(float));
}

/* Every lane that the group allows is under way at once. */
static void step(const pair *p, int count, int outputs, bool tentative)
{
    const int lanes = p->group->overlap + 1;
    for (int i = 0; i < lanes; i++) {
        cria_batch batch = next_batch(p->plain, &p->want[i], count, outputs, tentative);
        must(cria_backend_run(p->plain, &batch, &err));
        batch = next_batch(p->group, &p->got[i], count, outputs, tentative);
        must(p->group->calls->submit(p->group, &batch, &err));
        memset(p->got[i].tokens, 0, sizeof p->got[i].tokens); /* Spans are read at once. */
    }
    for (int i = 0; i < lanes; i++) {
        must(cria_backend_wait(p->group, &err));
        assert_same_rows(p, i);
        assert_true(!outputs || p->got[i].rows[0] != 0);
    }
}

static void guess(cria_backend *backend, lane *l)
{
    cria_batch batch = next_batch(backend, l, 1, 1, true);
    batch.hidden = NULL;
    batch.draft = 1;
    batch.previous = batch.carried;
    batch.carried += width_of(model->plan.carried);
    must(cria_backend_run(backend, &batch, &err));
}

static void commit(cria_backend *backend, lane *l, int count)
{
    if (l->log) backend->calls->replay(backend, l->fixed, l->log, count);
    l->length += count;
}

static void batches_under_way_together_have_the_bits_of_one_back_end(void **state)
{
    (void)state;
    const pair p = open_pair();
    assert_int_equal(p.group->overlap, mode == CRIA_SPLIT_LAYERS ? members - 1 : 0);
    assert_string_equal(p.group->device, members == 2 ? "A + B + CPU" : "A + B + C + CPU");
    assert_non_null(strstr(p.group->notice.message, "note 0; note 1"));
    step(&p, 70, 0, false);
    step(&p, 100, 90, false);
    for (int round = 0; round < 3; round++) {
        step(&p, 3, 3, true);
        commit(p.group, p.got, round + 1);
        commit(p.plain, p.want, round + 1);
        if (model->plan.n_drafts) guess(p.group, p.got), guess(p.plain, p.want);
        assert_same_rows(&p, 0);
        step(&p, 1, 1, false);
    }
    close_pair(&p);
}

static int by_rank(const void *left, const void *right)
{
    const cria_candidate *a = left, *b = right;
    return a->logit != b->logit ? (a->logit < b->logit) * 2 - 1 : a->token - b->token;
}

static void shortlists_are_the_best_of_all_members(void **state)
{
    (void)state;
    const pair p = open_pair();
    cria_batch batch = next_batch(p.plain, p.want, 5, 3, false);
    must(cria_backend_run(p.plain, &batch, &err));
    batch = next_batch(p.group, p.got, 5, 3, false);
    batch.shortlists = cria_shortlists_ask(&p.got->lists, LIST);
    must(cria_backend_run(p.group, &batch, &err));
    assert_true(p.got->lists.made);

    cria_candidate *all = cria_alloc((size_t)model->vocabulary, sizeof *all);
    assert_non_null(all);
    for (int row = 0; row < 3; row++) {
        for (int id = 0; id < model->vocabulary; id++)
            all[id] = (cria_candidate){p.want->rows[row * model->vocabulary + id], id};
        qsort(all, (size_t)model->vocabulary, sizeof *all, by_rank);
        assert_memory_equal(cria_shortlist_of(&p.got->lists, row), all, LIST * sizeof *all);
    }
    cria_free(all);

    cards[1].fault = SPOILS;
    batch = next_batch(p.group, p.got, 1, 1, false);
    batch.shortlists = cria_shortlists_ask(&p.got->lists, LIST);
    must(cria_backend_run(p.group, &batch, &err));
    assert_true(p.got->lists.best[0].logit == -INFINITY && p.got->lists.best[0].token > 0);
    close_pair(&p);
}

/* If a wait or a new page drained the pipeline, this would never end. */
static void a_prompt_flows_on_while_the_last_member_is_held_up(void **state)
{
    (void)state;
    const pair p = open_pair();
    p.got->length = p.want->length = CRIA_PAGE_TOKENS - 1; /* On pages of zeros. */
    cards[members - 1].held = true;
    for (int i = 0; i < 3; i++) {
        cria_batch batch = next_batch(p.plain, p.want, 50, 0, false);
        must(cria_backend_run(p.plain, &batch, &err));
        batch = next_batch(p.group, p.got, 50, 0, false);
        must(cria_backend_run(p.group, &batch, &err));
    }
    assert_int_equal(cards[0].submits, 3);
    assert_int_equal(cards[members - 1].submits, 0);
    cards[members - 1].held = false;
    step(&p, 1, 1, false);
    close_pair(&p);
}

/* Blocks that were ordered ahead, of whatever kind, must give way to those that are asked for. */
static void fill(cria_backend *group, const cria_geometry *full)
{
    cria_block blocks[ROOM + 1];
    cria_error why;
    for (int i = 0; i <= ROOM; i++) {
        const int kind = cria_table_find(&group->geometry, full->horizon[i % full->n_tables]);
        assert_int_equal(group->calls->block_new(group, kind, &blocks[i], &why),
                         i < ROOM ? CRIA_OK : CRIA_NO_MEMORY);
    }
    assert_non_null(strstr(why.message, "is full"));
    assert_false(group->lost);
    for (int i = 0; i < ROOM; i++) group->calls->block_free(group, blocks[i]);
}

static void a_full_member_refuses_one_block_and_the_group_goes_on(void **state)
{
    for (card *full = cards; full < cards + members; full++) {
        reset(state);
        full->room = ROOM;
        const pair p = open_pair();
        if (full->backend.geometry.n_tables) fill(p.group, &full->backend.geometry);
        step(&p, 2, 1, false);
        close_pair(&p);
    }
}

/* The refusal is heard of only when the spares have run out, and more have been ordered. */
static void a_block_that_fits_is_not_refused_with_the_spares(void **state)
{
    (void)state;
    const pair p = open_pair();
    card *full = cards;
    while (!full->backend.geometry.n_tables) full++;
    const int kind = cria_table_find(&p.group->geometry, full->backend.geometry.horizon[0]);
    cria_block block;
    step(&p, 1, 1, false);
    full->room = 0;
    must(p.group->calls->block_new(p.group, kind, &block, &err));
    const cria_batch batch = next_batch(p.group, p.got, 1, 0, false);
    must(cria_backend_run(p.group, &batch, &err));
    p.group->calls->block_free(p.group, block);
    for (int i = mode == CRIA_SPLIT_LAYERS ? cria_thread_group_slots(members) : 1; i > 0; i--)
        must(p.group->calls->block_new(p.group, kind, &block, &err));
    close_pair(&p);
}

static void assert_blames(const cria_error *why, int member)
{
    char want[32];
    (void)snprintf(want, sizeof want, "card %d fell out", member);
    assert_string_equal(why->message, want);
}

static void a_member_that_fails_to_open_is_the_cause(void **state)
{
    for (int member = 0; member < members; member++) {
        cria_backend *group;
        cria_error why;
        reset(state);
        cards[member].fault = IN_OPENING;
        assert_int_equal(open_group(&group, &why), CRIA_IO);
        assert_null(group);
        assert_blames(&why, member);
        assert_int_equal(open_cards, 0);
    }
}

static void a_lost_member_fails_the_batch_and_frees_the_others(void **state)
{
    for (int i = 0; i < 2 * members; i++) {
        cria_error why;
        reset(state);
        const pair p = open_pair();
        step(&p, 2, 1, false);
        cards[i / 2].fault = i % 2 ? IN_WAIT : IN_SUBMIT;
        const cria_batch batch = next_batch(p.group, p.got, 1, 1, false);
        for (int again = 0; again < 2; again++) {
            assert_int_equal(cria_backend_run(p.group, &batch, &why), CRIA_IO);
            assert_true(p.group->lost);
            assert_blames(&why, i / 2);
        }
        assert_int_equal(p.group->calls->block_new(p.group, 0, &(cria_block){0}, &why), CRIA_IO);
        p.group->calls->block_export(p.group, p.got->pages[0][0], p.got->rows);
        close_pair(&p);
    }
}

/* Shards stay in step, so only layers stop part way. */
static void a_batch_may_be_cancelled_at_any_stage(void **state)
{
    (void)state;
    const pair p = open_pair();
    step(&p, 2, 1, false);
    for (int member = 0; member < members; member++) {
        cria_batch batch = next_batch(p.group, p.got, 2, 1, true);
        batch.cancel = &cancel;
        cancel = false;
        cards[member].fault = CANCELS;
        assert_int_equal(cria_backend_run(p.group, &batch, NULL),
                         mode == CRIA_SPLIT_LAYERS ? CRIA_CANCELLED : CRIA_OK);
        assert_int_equal(cria_backend_run(p.group, &batch, NULL), CRIA_CANCELLED);
        cards[member].fault = NONE;
        step(&p, 1, 1, false);
    }
    close_pair(&p);
}

static void each_op_is_profiled_or_the_flag_is_refused(void **state)
{
    (void)state;
    cria_backend *group;
    options.profile = true;
    if (mode == CRIA_SPLIT_TENSORS) {
        assert_int_equal(open_group(&group, NULL), CRIA_BAD_INPUT);
        return;
    }
    const pair p = open_pair();
    step(&p, 3, 1, false);
    uint64_t got = 0, want = 0;
    for (int i = 0; i < model->plan.n_ops; i++) {
        got += (uint64_t)i * p.group->profile[i].multiplies;
        want += (uint64_t)i * p.plain->profile[i].multiplies;
    }
    assert_true(want > 0 && got == want);
    close_pair(&p);
}

int main(int argc, char **argv)
{
    if (argc != 4) return 2;
    mode = strcmp(argv[2], "layer") == 0 ? CRIA_SPLIT_LAYERS : CRIA_SPLIT_TENSORS;
    members = (int)strtol(argv[3], NULL, 10);
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    options = (cria_backend_options){2, BATCH, PAGES * CRIA_PAGE_TOKENS, f16, f16};
    must(cria_pool_open(&options.pool, options.threads, &err));
    must(cria_model_open(&model, argv[1], &err));
    cria_plan_free(&model->plan);
    must(cria_arch_build(&model->plan, model->gguf, model->gguf, &err));

#define TEST(name) cmocka_unit_test_setup(name, reset)
    const struct CMUnitTest for_layers = TEST(a_prompt_flows_on_while_the_last_member_is_held_up);
    const struct CMUnitTest for_tensors = TEST(shortlists_are_the_best_of_all_members);
    const struct CMUnitTest tests[] = {
        TEST(batches_under_way_together_have_the_bits_of_one_back_end),
        mode == CRIA_SPLIT_LAYERS ? for_layers : for_tensors,
        TEST(a_full_member_refuses_one_block_and_the_group_goes_on),
        TEST(a_block_that_fits_is_not_refused_with_the_spares),
        TEST(a_member_that_fails_to_open_is_the_cause),
        TEST(a_lost_member_fails_the_batch_and_frees_the_others),
        TEST(a_batch_may_be_cancelled_at_any_stage),
        TEST(each_op_is_profiled_or_the_flag_is_refused),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    cria_model_close(model);
    cria_pool_close(options.pool);
    return failures;
}
