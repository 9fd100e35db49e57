/* The select op against sorting. Keys, queries and weights are small integers, so that every score
 * is exact and many tie. */
#include <stdlib.h>
#include <string.h>

#include "backend/driver.h"
#include "cache/sequence.h"
#include "plan/builder.h"
#include "support/check.h"

/* The last batches have more scores than one wave holds. */
enum { TOKENS = 2600, BATCH = 512, HEADS = 3, WIDTH = 5, COUNT = 37 };
enum { KEY = 0, QUERIES = WIDTH, WEIGHTS = QUERIES + HEADS * WIDTH, ROW = WEIGHTS + HEADS };

/* The vocabulary may be no wider than the logits, which here are the selection. */
static float table[COUNT][ROW];
static int32_t ids[TOKENS];

typedef struct scored {
    float score;
    int row;
} scored;

static int by_score(const void *a, const void *b)
{
    const scored *x = a, *y = b;
    return x->score != y->score ? (x->score < y->score ? 1 : -1) : x->row - y->row;
}

static float score_of(const float *token, const float *key)
{
    float score = 0;
    for (int h = 0; h < HEADS; h++) {
        float dot = 0;
        for (int i = 0; i < WIDTH; i++) dot += token[QUERIES + h * WIDTH + i] * key[KEY + i];
        score += token[WEIGHTS + h] * (dot > 0 ? dot : 0);
    }
    return score;
}

static void check_list(const int32_t *list, int width, int position, int stride, bool expand)
{
    static scored rows[TOKENS];
    bool kept[TOKENS] = {false};
    const int count = (position + 1) / stride;
    for (int r = 0; r < count; r++)
        rows[r] = (scored){score_of(table[ids[position]], table[ids[(r + 1) * stride - 1]]), r};
    qsort(rows, (size_t)count, sizeof *rows, by_score);
    for (int i = 0; i < count && i < COUNT; i++) kept[rows[i].row] = true;

    int at = 0;
    for (int i = 0; i <= position; i++)
        if (expand ? kept[i / stride] || i / stride == count : kept[i])
            assert_int_equal(list[at++], i);
    while (at < width) assert_int_equal(list[at++], -1);
}

/* A plan whose logits are the selection. */
static void build(cria_plan *plan, const cria_tensor *tensor, int stride, bool expand)
{
    cria_builder b;
    cria_builder_start(&b, plan, NULL);
    const cria_value x = plan->hidden = cria_embed(&b, CRIA_VALUE_TOKEN, tensor, 1);
    const cria_state keys =
        cria_remember(&b, cria_slice(&b, x, KEY, WIDTH),
                      (cria_state_info){.format = CRIA_ROWS_INDEX, .stride = stride});
    const cria_value queries = cria_slice(&b, x, QUERIES, HEADS * WIDTH);
    plan->logits = cria_select(&b, queries, cria_slice(&b, x, WEIGHTS, HEADS),
                               (cria_select_op){keys, HEADS, COUNT, expand});
    assert_int_equal(b.status, CRIA_OK);
}

static void check_plan(const cria_plan *plan, int stride, bool expand, int threads)
{
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    const cria_backend_options options = {threads, BATCH, TOKENS, f16, f16};
    cria_backend *backend;
    cria_cache *cache;
    cria_sequence *sequence;
    assert_int_equal(cria_device_open(&backend, &cria_cpu_device, plan, &options, NULL), CRIA_OK);
    assert_int_equal(cria_cache_open(&cache, backend, plan, &options, UINT32_MAX, NULL), CRIA_OK);
    assert_int_equal(cria_sequence_new(&sequence, cache, NULL), CRIA_OK);

    const int width = plan->values[plan->logits].width;
    int32_t *lists = cria_alloc((size_t)BATCH * width, sizeof *lists);
    for (int done = 0; done < TOKENS; done += BATCH) {
        const int count = CRIA_MIN(BATCH, TOKENS - done);
        const cria_feed feed = {sequence, ids + done, count, count};
        const cria_batch outputs = {.logits = (float *)lists};
        assert_int_equal(cria_cache_run(cache, &feed, 1, &outputs, NULL), CRIA_OK);
        for (int i = 0; i < count; i += done ? 7 : 1)
            check_list(lists + (size_t)i * width, width, done + i, stride, expand);
    }
    cria_free(lists);
    cria_sequence_free(sequence);
    cria_cache_close(cache);
    backend->calls->close(backend);
}

static void check_selection(int stride, bool expand, int threads)
{
    uint64_t seed = 1;
    for (int t = 0; t < TOKENS; t++) ids[t] = (int32_t)(check_random(&seed) % COUNT);
    for (int t = 0; t < COUNT; t++)
        for (int i = 0; i < ROW; i++) table[t][i] = (float)(check_random(&seed) % 7) - 3;
    const cria_file file = {.data = (const uint8_t *)table, .size = sizeof table};
    const cria_tensor tensor = {
        "table", cria_type_find(CRIA_F32), 2, {ROW, COUNT, 1, 1}, &file, 0, sizeof table};
    cria_plan plan;
    build(&plan, &tensor, stride, expand);
    check_plan(&plan, stride, expand, threads);
    cria_plan_free(&plan);
}

static void picks_the_best_tokens_and_the_earliest_of_equals(void **state)
{
    (void)state;
    check_selection(1, false, 2);
}

static void sees_only_finished_blocks(void **state)
{
    (void)state;
    check_selection(4, false, 1);
}

static void expands_blocks_and_adds_the_open_one(void **state)
{
    (void)state;
    check_selection(4, true, 1);
    check_selection(8, true, 3); /* Too few keys in a page for tiles. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(picks_the_best_tokens_and_the_earliest_of_equals),
        cmocka_unit_test(sees_only_finished_blocks),
        cmocka_unit_test(expands_blocks_and_adds_the_open_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
