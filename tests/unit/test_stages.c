/* Cutting plans into stages, against a search of every cut. */
#include "support/check.h"

#include <math.h>
#include <string.h>

#include "place/cut/stages.h"
#include "plan/builder.h"

enum { WIDTH = 1024, VOCABULARY = 8 * WIDTH, MOST_LAYERS = 8, MOST_STAGES = 4, MOST_OPS = 128 };
static const uint64_t AMPLE = (uint64_t)1 << 50;

static cria_plan plan;
static cria_builder b;
static cria_error err;
static int stage_of[MOST_OPS];

static cria_matrix matrix(int columns, int rows, int count)
{
    cria_tensor *tensor = cria_builder_alloc(&b, 1, sizeof *tensor);
    *tensor = (cria_tensor){"weights", cria_type_find(CRIA_F32), 3, {columns, rows, count, 1}};
    return (cria_matrix){tensor, columns, rows, count, 0, rows};
}

static cria_value start(void)
{
    cria_plan_free(&plan);
    cria_builder_start(&b, &plan, &err);
    return cria_embed(&b, CRIA_VALUE_TOKEN, matrix(WIDTH, VOCABULARY, 1).tensor, 1);
}

/* With `keeps_last`, a prompt needs all that came before. */
static void finish(cria_value x, bool keeps_last)
{
    b.layer = -1;
    if (keeps_last) cria_remember(&b, x, (cria_state_info){0});
    plan.logits = cria_linear(&b, plan.hidden = x, matrix(WIDTH, VOCABULARY, 1));
    assert_int_equal(b.status, CRIA_OK);
}

static cria_ffn_op ffn(int inner, int experts)
{
    return (cria_ffn_op){matrix(WIDTH, inner, experts), matrix(WIDTH, inner, experts),
                         matrix(inner, WIDTH, experts)};
}

static cria_value attend(cria_value x, cria_state rows)
{
    const cria_attention_op attention = {{{rows, rows}}, 1, WIDTH, 1};
    return cria_attention(&b, x, attention, 0, 0);
}

static cria_status balance(const cria_stage_host *hosts, int count, bool tail)
{
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    const cria_backend_options options = {1, 512, 256, f16, f16};
    return cria_stages_balance(stage_of, &plan, &options, hosts, count, tail, &err);
}

/* The stage of each op that has weights. */
static const char *stages(void)
{
    static char text[MOST_OPS];
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    char *at = text;
    for (int i = 0; i < plan.n_ops; i++)
        if (cria_op_matrices(&plan.ops[i], matrices)) *at++ = (char)('0' + stage_of[i]);
    *at = 0;
    return text;
}

/* A chain of dense layers, whose time and size both go with their bytes. */
typedef struct chain {
    double bytes[MOST_LAYERS], all;
    cria_stage_host hosts[MOST_STAGES];
    int layers, count;
    bool tail;
} chain;

typedef struct outcome {
    double fullness, time;
} outcome;

static outcome judge(const chain *c, const int *stage_of_layer)
{
    const double head = 4.0 * WIDTH * VOCABULARY;
    outcome worst = {1, 0};
    for (int s = 0; s < c->count; s++) {
        double own = 0;
        for (int l = 0; l < c->layers; l++)
            own += stage_of_layer[l] % c->count == s ? c->bytes[l] : 0;
        const double held = own + (s == (c->tail ? 0 : c->count - 1) ? head : 0);
        const double share = fmax(own / c->all, 0.9 * held / (c->all + head));
        worst.fullness = fmax(worst.fullness, held / (double)c->hosts[s].room);
        worst.time = fmax(worst.time, share / c->hosts[s].speed);
    }
    return worst;
}

/* Bit l of a mask is a cut before layer l. The first stage may have only the embedding. */
static outcome search(const chain *c)
{
    outcome best = {INFINITY, INFINITY};
    for (int mask = 0; mask < 1 << c->layers; mask++) {
        int of_layer[MOST_LAYERS], stage = 0;
        for (int l = 0; l < c->layers; l++) of_layer[l] = stage += mask >> l & 1;
        if (stage != c->count - 1 && !(c->tail && stage == c->count)) continue;
        const outcome own = judge(c, of_layer);
        if (own.fullness < best.fullness || (own.fullness == best.fullness && own.time < best.time))
            best = own;
    }
    return best;
}

static chain random_chain(uint64_t *seed)
{
    chain c = {.count = 1 + (int)(check_random(seed) % MOST_STAGES),
               .tail = check_random(seed) % 2};
    c.layers = c.count + (int)(check_random(seed) % (MOST_LAYERS - MOST_STAGES + 1));
    cria_value x = start();
    for (b.layer = 0; b.layer < c.layers; b.layer++) {
        const int inner = 256 * (1 + (int)(check_random(seed) % 32));
        x = cria_ffn(&b, x, ffn(inner, 1));
        c.all += c.bytes[b.layer] = 3 * 4.0 * WIDTH * inner;
    }
    finish(x, true);
    for (int s = 0; s < c.count; s++)
        c.hosts[s] = (cria_stage_host){check_uniform(seed, 1, 3),
                                       (uint64_t)(c.all / c.count * check_uniform(seed, 0.7f, 3))};
    return c;
}

static void no_cut_is_better(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int overfull = 0;
    for (int trial = 0; trial < 500; trial++) {
        const chain c = random_chain(&seed);
        assert_int_equal(balance(c.hosts, c.count, c.tail), CRIA_OK);
        assert_int_equal(stage_of[0], 0);
        assert_int_equal(stage_of[plan.n_ops - 1], c.count - !c.tail);
        for (int i = 1; i < plan.n_ops; i++) assert_in_range(stage_of[i] - stage_of[i - 1], 0, 1);
        const outcome got = judge(&c, stage_of + 1), best = search(&c);
        assert_true(fabs(got.fullness / best.fullness - 1) < 1e-9);
        assert_true(fabs(got.time / best.time - 1) < 1e-9);
        overfull += best.fullness > 1;
    }
    assert_in_range(overfull, 50, 450);
}

/* The first layer has four times the weights of each other one, and does half of the work. */
static void experts_cost_what_is_chosen(void **state)
{
    (void)state;
    cria_value x = start();
    b.layer = 0;
    const cria_route_op route = {CRIA_ROUTER_SIGMOID};
    x = cria_experts(&b, x, ffn(2048, 8), cria_route(&b, cria_slice(&b, x, 0, 8), 1, 0, route));
    for (b.layer = 1; b.layer < 5; b.layer++) x = cria_ffn(&b, x, ffn(4096, 1));
    finish(x, true);
    assert_int_equal(balance((cria_stage_host[]){{1, AMPLE}, {1, AMPLE}}, 2, false), CRIA_OK);
    assert_string_equal(stages(), "000111");
    assert_int_equal(cria_stages_cut(stage_of, &plan, (double[]){1, 1}, 2, &err), CRIA_OK);
    assert_string_equal(stages(), "011112");
}

static void a_prompt_skips_what_no_state_needs(void **state)
{
    (void)state;
    cria_value x = start();
    for (b.layer = 0; b.layer < 8; b.layer++) {
        if (b.layer < 7) cria_remember(&b, x, (cria_state_info){0});
        x = cria_ffn(&b, x, ffn(8192, 1));
    }
    finish(x, false);
    assert_int_equal(balance((cria_stage_host[]){{1, AMPLE}, {1.2, AMPLE}}, 2, true), CRIA_OK);
    assert_string_equal(stages(), "000111112");
}

/* Three values cross between the two halves, and every thread waits for them. */
static void a_wider_cut_must_pay(void **state)
{
    (void)state;
    for (int trial = 0; trial < 3; trial++) {
        const int inner = trial < 2 ? 256 : 65536;
        const cria_stage_host host = {trial ? 16 : 1, AMPLE};
        const cria_value x = start();
        b.layer = 0;
        const cria_value normed = cria_scale(&b, x, 2),
                         shared = cria_ffn(&b, normed, ffn(inner, 1));
        finish(cria_add(&b, x, cria_add(&b, shared, cria_ffn(&b, normed, ffn(inner, 1)))), true);
        assert_int_equal(balance((cria_stage_host[]){host, host}, 2, true), CRIA_OK);
        assert_string_equal(stages(), trial == 1 ? "112" : "012");
    }
}

/* Layers 1 to 5 read the same rows. */
static void rows_are_kept_twice_only_for_room(void **state)
{
    (void)state;
    cria_value x = start();
    cria_state rows = 0;
    for (b.layer = 0; b.layer < 6; b.layer++) {
        if (b.layer < 2) rows = cria_remember(&b, x, (cria_state_info){0});
        x = cria_ffn(&b, attend(x, rows), ffn(8192, 1));
    }
    finish(x, true);
    assert_int_equal(balance((cria_stage_host[]){{1, AMPLE}, {1, AMPLE}}, 2, true), CRIA_OK);
    assert_string_equal(stages(), "0111122");
    assert_int_equal(balance((cria_stage_host[]){{1, 350 << 20}, {1, 350 << 20}}, 2, true),
                     CRIA_OK);
    assert_string_equal(stages(), "0001112");
}

static void too_many_stages_are_refused(void **state)
{
    (void)state;
    const cria_value x = start();
    b.layer = 0;
    finish(cria_ffn(&b, x, ffn(256, 1)), true);
    assert_int_equal(balance((cria_stage_host[]){{1, 1}, {1, 1}, {1, 1}}, 3, false),
                     CRIA_BAD_INPUT);
    assert_non_null(strstr(err.message, "at most 2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_cut_is_better),
        cmocka_unit_test(experts_cost_what_is_chosen),
        cmocka_unit_test(a_prompt_skips_what_no_state_needs),
        cmocka_unit_test(a_wider_cut_must_pay),
        cmocka_unit_test(rows_are_kept_twice_only_for_room),
        cmocka_unit_test(too_many_stages_are_refused),
    };
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    cria_plan_free(&plan);
    return failed;
}
