/* The prefix tree and footprints, on a back end that only hands out blocks. */
#include "support/check.h"

#include <string.h>

#include "cache/internal.h"
#include "cache/prefix.h"

enum { BATCH = 100, LONGEST = 12 };

static cria_status run(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    (void)backend, (void)batch, (void)err;
    return CRIA_OK;
}

static cria_status block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    static cria_block last;
    (void)backend, (void)kind, (void)err;
    *out = ++last;
    return CRIA_OK;
}

static void block_free(cria_backend *backend, cria_block block)
{
    (void)backend, (void)block;
}

typedef struct rig {
    cria_backend backend;
    cria_cache *cache;
    cria_prefixes *tree;
    cria_salt salt; /* Of what is kept and looked up. */
} rig;

/* Pages and fixed state cost one byte each. */
static void open_rig(rig *r, int horizon, bool recurrent)
{
    static const cria_backend_calls calls = {
        .submit = run, .block_new = block_new, .block_free = block_free};
    static cria_state_info unused;
    const cria_plan plan = {.states = &unused, .n_states = 1};
    const cria_type_info *type = cria_type_find(CRIA_F16);
    const cria_backend_options options = {
        .max_tokens = BATCH, .max_context = 4096, .key_type = type, .value_type = type};
    r->salt = (cria_salt){0};
    r->backend = (cria_backend){.calls = &calls,
                                .geometry.n_tables = 1,
                                .geometry.horizon = {horizon},
                                .geometry.block_size = {1, [CRIA_BLOCK_FIXED] = recurrent}};
    assert_int_equal(cria_cache_open(&r->cache, &r->backend, &plan, &options, 9999, NULL), CRIA_OK);
    assert_int_equal(cria_prefixes_open(&r->tree, r->cache, NULL), CRIA_OK);
}

static void close_rig(rig *r)
{
    cria_prefixes_close(r->tree);
    assert_int_equal(cria_cache_used(r->cache), 0);
    cria_cache_close(r->cache);
}

static int to_tokens(const char *text, int32_t *tokens)
{
    int count = 0;
    for (; text[count]; count++) tokens[count] = text[count];
    return count;
}

static void keep(rig *r, const char *text)
{
    int32_t tokens[LONGEST];
    cria_feed feed = {.tokens = tokens, .count = to_tokens(text, tokens)};
    assert_int_equal(cria_sequence_new(&feed.sequence, r->cache, NULL), CRIA_OK);
    feed.sequence->salt = r->salt;
    assert_int_equal(cria_cache_run(r->cache, &feed, 1, &(cria_batch){0}, NULL), CRIA_OK);
    cria_prefixes_keep(r->tree, feed.sequence);
}

static cria_prefix_hit find(rig *r, const char *text)
{
    int32_t tokens[LONGEST];
    const cria_prefix_hit hit =
        cria_prefixes_find(r->tree, (cria_history){r->salt, tokens, to_tokens(text, tokens)});
    if (hit.length) {
        assert_true(cria_sequence_reaches(hit.sequence, hit.length));
        assert_memory_equal(cria_sequence_history(hit.sequence).tokens, tokens,
                            hit.length * sizeof *tokens);
    }
    return hit;
}

static void random_text(uint64_t *seed, char *out)
{
    const size_t size = 1 + check_random(seed) % LONGEST;
    for (size_t i = 0; i < size; i++) out[i] = (char)('a' + check_random(seed) % 2);
    out[size] = '\0';
}

static void lookups_equal_a_scan_of_all_under_their_salt(void **state)
{
    (void)state;
    enum { KEPT = 300, SALTS = 3 };
    for (int recurrent = 0; recurrent < 2; recurrent++) {
        rig r;
        char kept[KEPT][LONGEST + 1], query[LONGEST + 1];
        uint64_t seed = 9;
        open_rig(&r, 0, recurrent);
        for (int n = 0; n < KEPT; n++) {
            r.salt.bytes[15] = n % SALTS;
            random_text(&seed, kept[n]);
            keep(&r, kept[n]);
            random_text(&seed, query);
            int length = 0, matched = 0;
            for (int i = n % SALTS; i <= n; i += SALTS) {
                int same = 0;
                while (query[same] && query[same] == kept[i][same]) same++;
                matched = CRIA_MAX(matched, same);
                if (!recurrent || !kept[i][same]) length = CRIA_MAX(length, same);
            }
            const cria_prefix_hit hit = find(&r, query);
            assert_int_equal(hit.length, length);
            assert_int_equal(hit.matched, matched);
        }
        close_rig(&r);
    }
}

static void a_rewinding_model_keeps_only_the_longest(void **state)
{
    (void)state;
    rig r;
    open_rig(&r, 0, false);
    keep(&r, "ab");
    keep(&r, "abcd");
    keep(&r, "abc");
    assert_int_equal(cria_prefixes_count(r.tree), 1);
    assert_true(find(&r, "abx").diverged);
    assert_false(find(&r, "abcdx").diverged);
    close_rig(&r);
}

static void the_middle_of_a_chat_goes_before_its_start(void **state)
{
    (void)state;
    rig r;
    open_rig(&r, 0, true);
    keep(&r, "s");
    keep(&r, "su");
    keep(&r, "other");
    keep(&r, "sua");
    keep(&r, "suau");
    find(&r, "other");
    find(&r, "suau");
    assert_true(cria_prefixes_evict(r.tree) && cria_prefixes_evict(r.tree));
    assert_int_equal(find(&r, "suax").length, 1);
    assert_int_equal(find(&r, "suaux").length, 4);
    cria_prefixes_discard(r.tree, (cria_history){r.salt, (const int32_t[]){'s', 'u', 'a', 'u'}, 4});
    assert_int_equal(cria_prefixes_count(r.tree), 1);
    assert_int_equal(find(&r, "other").length, 5);
    close_rig(&r);
}

static void a_full_tree_makes_room(void **state)
{
    (void)state;
    rig r;
    open_rig(&r, 0, true);
    for (int i = 0; i < 1100; i++)
        keep(&r, (const char[]){(char)(1 + i / 100), (char)(1 + i % 100), 0});
    assert_int_equal(cria_prefixes_count(r.tree), 1024);
    assert_int_equal(find(&r, "\1\1").length, 0);
    assert_int_equal(find(&r, "\13\144").length, 2);
    close_rig(&r);
}

static void a_window_stays_within_its_footprint(void **state)
{
    (void)state;
    static const int32_t tokens[BATCH];
    rig r;
    open_rig(&r, 150, true);
    const uint64_t budget = cria_cache_footprint(r.cache, 4000);
    assert_int_equal(budget, 1 + 3);
    r.cache->budget = budget;
    cria_feed feed = {.tokens = tokens, .count = BATCH};
    assert_int_equal(cria_sequence_new(&feed.sequence, r.cache, NULL), CRIA_OK);
    for (int i = 0; i < 40; i++)
        assert_int_equal(cria_cache_run(r.cache, &feed, 1, &(cria_batch){0}, NULL), CRIA_OK);
    cria_sequence_free(feed.sequence);
    close_rig(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_equal_a_scan_of_all_under_their_salt),
        cmocka_unit_test(a_rewinding_model_keeps_only_the_longest),
        cmocka_unit_test(the_middle_of_a_chat_goes_before_its_start),
        cmocka_unit_test(a_full_tree_makes_room),
        cmocka_unit_test(a_window_stays_within_its_footprint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
