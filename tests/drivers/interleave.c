/* interleave MODEL.gguf SEED: the property that every model's state must have. Whatever is done to
 * several sequences, in whatever order, each token's logits are the bits of a fresh run.
 *
 * interleave MODEL.gguf SEED scatter: the same with the ops strewn over three back ends, while the
 * fresh run has one.
 *
 * interleave MODEL.gguf SEED layer|tensor: the same under mpirun, with the model over its ranks.
 *
 * interleave MODEL.gguf SEED 2-layer|3-tensor and so on: the same on a group of so many threads.
 *
 * interleave --architectures: lists the registry, so that no family can go without this test. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "arch/arch.h"
#include "backend/driver.h"
#include "place/context.h"
#include "place/cut/stages.h"
#include "place/group/threads.h"
#include "place/local/composite.h"
#include "place/ranks/ranks.h"
#include "support/check.h"

enum { SLOTS = 4, BATCH = 192, LONGEST_FEED = BATCH / SLOTS, CONTEXT = 400, STEPS = 1000 };

/* A sequence, beside our own record of what it should hold. */
typedef struct slot {
    cria_sequence *sequence;
    int length;
    int32_t tokens[CONTEXT];
    uint64_t logits[CONTEXT]; /* A hash of each position's, or 0 if they were not asked for. */
} slot;

typedef struct trial {
    cria_context context, plain; /* The second makes the fresh runs. */
    uint64_t seed;
    slot slots[SLOTS];
    slot saved; /* The latest snapshot, which nobody feeds. */
    float *logits;
    int compared, longest, snapshots, partial_commits, rollbacks, forks, draft_forks, imports;
} trial;

static const char *model_path, *placing = "";
static uint64_t first_seed;

#define must(call)                                                                                 \
    do {                                                                                           \
        cria_error err;                                                                            \
        if ((call) != CRIA_OK) fail_msg("%s", err.message);                                        \
    } while (0)

static int below(trial *t, int limit)
{
    return (int)(check_random(&t->seed) % (uint32_t)limit);
}

static uint64_t hash_row(const trial *t, int row)
{
    const size_t width = (size_t)t->context.model->vocabulary;
    const float *logits = t->logits + (size_t)row * width;
    assert_false(isnan(logits[0])); /* NaN everywhere would agree with itself. */
    return XXH3_64bits(logits, width * sizeof *logits) | 1;
}

/* Compares what a slot recorded with a run that shares nothing with it. */
static void verify(trial *t, slot *s)
{
    assert_int_equal(cria_sequence_length(s->sequence), s->length);
    if (s->length == 0) return;
    assert_memory_equal(cria_sequence_history(s->sequence).tokens, s->tokens,
                        s->length * sizeof(int32_t));
    int end = s->length;
    while (end > 0 && !s->logits[end - 1]) end--;

    cria_sequence *fresh;
    must(cria_sequence_new(&fresh, t->plain.cache, &err));
    for (int at = 0; at < end; at += BATCH) {
        const int count = CRIA_MIN(BATCH, end - at);
        const cria_feed feed = {fresh, s->tokens + at, count, .outputs = count};
        must(cria_cache_run(t->plain.cache, &feed, 1, &(cria_batch){.logits = t->logits}, &err));
        for (int i = 0; i < count; i++) {
            if (!s->logits[at + i]) continue;
            if (s->logits[at + i] != hash_row(t, i)) fail_msg("position %d differs", at + i);
            t->compared++;
        }
    }
    cria_sequence_free(fresh);
    memset(s->logits, 0, sizeof s->logits);
}

/* Feeds one more token, so that even a state that was never used gets compared. */
static void probe(trial *t, slot *s)
{
    if (s->length == CONTEXT) return;
    s->tokens[s->length] = below(t, t->context.model->vocabulary);
    const cria_feed feed = {s->sequence, s->tokens + s->length, 1, .outputs = 1};
    must(cria_cache_run(t->context.cache, &feed, 1, &(cria_batch){.logits = t->logits}, &err));
    s->logits[s->length++] = hash_row(t, 0);
}

/* Gives a slot `sequence`, which holds the first `length` tokens of `from`. */
static void replace(trial *t, slot *s, cria_sequence *sequence, const slot *from, int length)
{
    if (s->sequence) {
        probe(t, s);
        verify(t, s);
    }
    cria_sequence_free(s->sequence);
    memmove(s->tokens, from->tokens, sizeof s->tokens);
    s->sequence = sequence;
    s->length = length;
}

/* Often ends just before, at or just after the edge of a page. */
static int pick_count(trial *t, const slot *s, int most)
{
    const int to_edge = CRIA_PAGE_TOKENS - s->length % CRIA_PAGE_TOKENS + below(t, 3) - 1;
    int count = below(t, 3) ? most - below(t, most / 2) : 1 + below(t, 5);
    if (to_edge > 0 && to_edge <= most && below(t, 2)) count = to_edge;
    return CRIA_MIN(count, CONTEXT - s->length);
}

static cria_feed pick_feed(trial *t, slot *s)
{
    cria_feed feed = {s->sequence, s->tokens + s->length, .tentative = below(t, 3) == 0};
    feed.count = pick_count(t, s, feed.tentative ? CRIA_TENTATIVE_TOKENS : LONGEST_FEED);
    feed.outputs = below(t, 4) ? feed.count : below(t, feed.count + 1);
    for (int i = 0; i < feed.count; i++)
        s->tokens[s->length + i] = below(t, t->context.model->vocabulary);
    return feed;
}

/* Records a feed's logits, given as hashes, and keeps all of it or a part. */
static void keep_feed(trial *t, slot *s, const cria_feed *feed, const uint64_t *hashes)
{
    const int kept = feed->tentative ? below(t, feed->count + 1) : feed->count;
    const int silent = feed->count - feed->outputs;
    for (int i = 0; i < kept; i++) s->logits[s->length + i] = i < silent ? 0 : hashes[i - silent];
    if (feed->tentative && below(t, 4) == 0) { /* The commit must not reach this fork. */
        cria_sequence *fork;
        must(cria_sequence_fork(&fork, s->sequence, s->length, &err));
        replace(t, &t->saved, fork, s, s->length);
        t->draft_forks += kept > 0;
    }
    if (feed->tentative) cria_sequence_commit(s->sequence, kept);
    t->partial_commits += kept > 0 && kept < feed->count;
    s->length += kept;
    t->longest = CRIA_MAX(t->longest, s->length);
}

static void feed_some(trial *t)
{
    cria_feed feeds[SLOTS];
    slot *fed[SLOTS];
    cria_sequence *snapshots[SLOTS] = {0};
    int count = 0;
    for (int i = 0, first = below(t, SLOTS); i < SLOTS; i++) {
        slot *s = &t->slots[(first + i) % SLOTS];
        if (s->length == CONTEXT || below(t, 3) == 0) continue;
        fed[count] = s;
        feeds[count] = pick_feed(t, s);
        if (!feeds[count].tentative && below(t, 4) == 0) {
            feeds[count].snapshot = &snapshots[count];
            feeds[count].snapshot_at = below(t, feeds[count].count + 1);
        }
        count++;
    }
    must(cria_cache_run(t->context.cache, feeds, count, &(cria_batch){.logits = t->logits}, &err));
    uint64_t hashes[SLOTS][LONGEST_FEED] = {0};
    for (int i = 0, row = 0; i < count; i++)
        for (int j = 0; j < feeds[i].outputs; j++) hashes[i][j] = hash_row(t, row++);
    for (int i = 0; i < count; i++) {
        if (snapshots[i])
            replace(t, &t->saved, snapshots[i], fed[i], fed[i]->length + feeds[i].snapshot_at);
        t->snapshots += snapshots[i] != NULL;
        keep_feed(t, fed[i], &feeds[i], hashes[i]);
    }
}

/* A length that the sequence reaches, mostly a little short of its own. */
static int pick_cut(trial *t, const slot *s)
{
    int length = s->length - below(t, CRIA_MIN(s->length, below(t, 4) ? 10 : 200) + 1);
    while (!cria_sequence_reaches(s->sequence, length)) length++;
    return length;
}

static void fork_into(trial *t, slot *s, const slot *from)
{
    cria_sequence *fork;
    const int length = pick_cut(t, from);
    must(cria_sequence_fork(&fork, from->sequence, length, &err));
    replace(t, s, fork, from, length);
}

static void truncate_slot(trial *t, slot *s)
{
    verify(t, s);
    s->length = s->length == CONTEXT ? 0 : pick_cut(t, s);
    cria_sequence_truncate(s->sequence, s->length);
}

static void import_into(trial *t, slot *s, const slot *from)
{
    cria_buffer bytes = {0};
    cria_sequence *copy;
    must(cria_sequence_export(from->sequence, &bytes, &err));
    must(cria_sequence_import(&copy, t->context.cache, (cria_text){bytes.data, bytes.size},
                              (cria_salt){0}, &err));
    cria_buffer_free(&bytes);
    replace(t, s, copy, from, from->length);
}

static void step(trial *t)
{
    slot *s = &t->slots[below(t, SLOTS)];
    const slot *other = &t->slots[below(t, SLOTS)];
    const int action = s->length == CONTEXT ? 0 : below(t, 12);
    if (action == 0) {
        truncate_slot(t, s);
    } else if (action == 1) {
        fork_into(t, s, other);
        t->forks++;
    } else if (action == 2 && t->saved.sequence) {
        fork_into(t, s, &t->saved);
        t->rollbacks++;
    } else if (action == 3) {
        import_into(t, s, other);
        t->imports++;
    } else {
        feed_some(t);
    }
}

static bool covered(const trial *t)
{
    return t->longest > 2 * CRIA_PAGE_TOKENS && t->snapshots > 2 && t->partial_commits > 2 &&
           t->rollbacks > 2 && t->forks > 2 && t->draft_forks > 0 && t->imports > 2;
}

static cria_status open_part(void *options, int part, cria_backend **out, const cria_plan *plan,
                             cria_error *err)
{
    (void)part;
    return cria_device_open(out, &cria_cpu_device, plan, options, err);
}

/* Short runs of ops, each on a back end picked at random. */
static void scatter(trial *t)
{
    cria_context *context = &t->context;
    *context = (cria_context){.model = t->plain.model, .options = t->plain.options};
    const cria_plan *plan = &context->model->plan;
    int *part_of = cria_alloc((size_t)plan->n_ops, sizeof *part_of);
    assert_non_null(part_of);
    for (int i = 1; i < plan->n_ops; i++) part_of[i] = below(t, 2) ? part_of[i - 1] : below(t, 3);
    const cria_placement placement = {part_of, 3, open_part, &context->options};
    must(cria_composite_open(&context->backend, plan, &placement, &context->options, &err));
    cria_free(part_of);
    must(cria_cache_open(&context->cache, context->backend, plan, &context->options, UINT64_MAX,
                         &err));
}

static void share_among_threads(trial *t)
{
    static const double SHARES[] = {3, 2, 2};
    cria_context *context = &t->context;
    *context = (cria_context){.model = t->plain.model, .options = t->plain.options};
    const cria_plan *plan = &context->model->plan;
    int *stage_of = cria_alloc((size_t)plan->n_ops, sizeof *stage_of);
    assert_non_null(stage_of);
    const cria_split how = {strstr(placing, "layer") ? CRIA_SPLIT_LAYERS : CRIA_SPLIT_TENSORS,
                            *placing - '0',
                            stage_of,
                            SHARES,
                            open_part,
                            &context->options};
    must(cria_stages_cut(stage_of, plan, SHARES, how.members, &err));
    for (int i = 0; i < plan->n_ops; i++) stage_of[i] = CRIA_MIN(stage_of[i], how.members - 1);
    must(cria_thread_group_open(&context->backend, plan, &how, &context->options, &err));
    cria_free(stage_of);
    must(cria_cache_open(&context->cache, context->backend, plan, &context->options, UINT64_MAX,
                         &err));
}

static void interleavings_equal_a_fresh_run(void **state)
{
    (void)state;
    static trial t;
    cria_model *model;
    cria_place_options options = {{.threads = 1, .max_tokens = BATCH, .max_context = CONTEXT}};
    must(cria_model_open(&model, model_path, &err));
    options.offload.devices = cria_gpu_driver_of(placing) ? placing : "none";
    options.alone = true;
    must(cria_context_open(&t.plain, model, &options, 0, &err));
    options.alone = false;
    t.seed = first_seed;
    if (strcmp(placing, "scatter") == 0) scatter(&t);
    else if (*placing == '2' || *placing == '3') share_among_threads(&t);
    else must(cria_context_open(&t.context, model, &options, 0, &err));
    t.logits = cria_alloc((size_t)BATCH * (size_t)model->vocabulary, sizeof *t.logits);
    assert_non_null(t.logits);
    for (slot *s = t.slots; s < t.slots + SLOTS; s++)
        must(cria_sequence_new(&s->sequence, t.context.cache, &err));

    for (int i = 0; i < STEPS && !covered(&t); i++) step(&t);
    for (int i = 0; i < SLOTS; i++) feed_some(&t);
    for (slot *s = t.slots; s < t.slots + SLOTS; s++) replace(&t, s, NULL, s, 0);
    replace(&t, &t.saved, NULL, &t.saved, 0);

    assert_true(covered(&t));
    if (cria_gpu_driver_of(placing)) assert_non_null(cria_gpu_driver_of(t.context.backend->device));
    else assert_true((t.context.backend->calls == t.plain.backend->calls) == !*placing);
    assert_true(t.compared > CONTEXT);
    assert_int_equal(cria_cache_used(t.context.cache), 0);
    cria_free(t.logits);
    cria_context_close(&t.context);
    cria_context_close(&t.plain);
    cria_model_close(model);
}

static void say(const char *line)
{
    fprintf(stderr, "%s\n", line);
}

static cria_status as_the_leader(void *context, cria_follower *follower, cria_error *err)
{
    (void)context, (void)follower, (void)err;
    return CRIA_OK;
}

/* Returns whether this rank is to run the test. */
static bool join_job(cria_split_mode mode)
{
    int rank = 0;
    must(cria_ranks_join(&(cria_ranks_options){.neighbours = 4, .say = say}, &rank, &err));
    if (rank > 0) cria_ranks_follow(as_the_leader, NULL);
    else cria_ranks_configure(&(cria_ranks_split){mode}, 0);
    return rank == 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--architectures") == 0) {
        for (size_t i = 0; cria_arch_at(i); i++) puts(cria_arch_at(i)->name);
        return 0;
    }
    if (argc != 3 && argc != 4) {
        fputs("usage: interleave MODEL.gguf SEED [PLACING], or interleave --architectures\n",
              stderr);
        return 2;
    }
    model_path = argv[1];
    if (argc == 4) placing = argv[3];
    first_seed = strtoull(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(interleavings_equal_a_fresh_run)};
    if (strcmp(placing, "layer") == 0 && !join_job(CRIA_SPLIT_LAYERS)) return 0;
    if (strcmp(placing, "tensor") == 0 && !join_job(CRIA_SPLIT_TENSORS)) return 0;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    cria_ranks_leave();
    return failures;
}
