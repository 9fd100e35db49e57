/* Which device each op goes to, for GPUs that exist only as descriptions. */
#include "support/check.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backend/cuda/device.h"
#include "place/decide/gpus.h"
#include "place/decide/offload.h"
#include "place/decide/summary.h"
#include "place/group/member.h"
#include "plan/builder.h"

/* In f32, a layer has 1 MiB of dense weights and 48 of experts, and a table is 128. */
enum { LAYERS = 4, WIDTH = 512, EXPERTS = 16, VOCABULARY = 65536 };
#define MIB ((uint64_t)1 << 20)

static cria_plan plan;
static cria_error err, notice;
static int context = 128, batch = 1;
static cria_decision decision;

static cria_matrix matrix(cria_builder *b, const char *name, int rows, int count)
{
    cria_tensor *tensor = cria_builder_alloc(b, 1, sizeof *tensor);
    *tensor = (cria_tensor){cria_arena_printf(&plan.arena, "blk.%d.%s", b->layer, name),
                            cria_type_find(CRIA_F32),
                            3,
                            {WIDTH, rows, count, 1},
                            .size = (uint64_t)4 * WIDTH * rows * count};
    return (cria_matrix){tensor, WIDTH, rows, count, 0, rows};
}

static void build(bool tied)
{
    cria_builder b;
    cria_plan_free(&plan);
    cria_builder_start(&b, &plan, &err);
    const cria_matrix table = matrix(&b, "token_embd", VOCABULARY, 1);
    cria_value x = cria_embed(&b, CRIA_VALUE_TOKEN, table.tensor, 1);
    for (b.layer = 0; b.layer < LAYERS; b.layer++) {
        x = cria_linear(&b, x, matrix(&b, "attn_q", WIDTH, 1));
        const cria_choice choice = cria_route(&b, cria_slice(&b, x, 0, EXPERTS), 2, 0,
                                              (cria_route_op){CRIA_ROUTER_SIGMOID});
        const cria_ffn_op ffn = {matrix(&b, "ffn_gate_exps", WIDTH, EXPERTS),
                                 matrix(&b, "ffn_up_exps", WIDTH, EXPERTS),
                                 matrix(&b, "ffn_down_exps", WIDTH, EXPERTS)};
        x = cria_experts(&b, x, ffn, choice);
    }
    b.layer = -1;
    plan.hidden = x;
    plan.logits = cria_linear(&b, x, tied ? table : matrix(&b, "output", VOCABULARY, 1));
    assert_int_equal(b.status, CRIA_OK);
}

extern const struct cria_product_calls cria_cuda_products;
extern const struct cria_attention_calls cria_cuda_attention;
static const cria_gpu_calls no_calls = {.products = &cria_cuda_products,
                                        .attention = &cria_cuda_attention};
static const cria_driver driver = {"CUDA", .supports = cria_gpu_supports,
                                   .measure = cria_gpu_measure, .gpu = &no_calls};

static cria_status measure_sharing(cria_device_needs *out, const cria_device *device,
                                   const cria_plan *share, const cria_backend_options *options,
                                   cria_error *why)
{
    cria_backend_options plain = *options;
    plain.n_ram_experts = 0;
    CRIA_TRY(cria_gpu_measure(out, device, share, &plain, why));
    for (int i = 0; i < options->n_ram_experts; i++) out->experts += options->ram_experts[i]->size;
    out->weights -= out->ram_weights = out->experts;
    return CRIA_OK;
}

static const cria_driver sharing = {"CUDA", .supports = cria_gpu_supports,
                                    .measure = measure_sharing, .gpu = &no_calls,
                                    .shares_experts = true};

/* With no total, it has no margin either. */
static cria_device device(int number, cria_device_kind kind, uint64_t free)
{
    cria_device d = {&driver, .kind = kind, .number = number, .free = free};
    snprintf(d.name, sizeof d.name, "CUDA%d", number);
    return d;
}

/* The table's device, then each layer's dense op and its experts, then the head: c is the CPU, and
 * r is experts in RAM that are still their GPU's. A context of 0 is the default. */
static const char *place(cria_offload how, cria_gpus gpus, uint64_t memory)
{
    static char text[64];
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    const cria_place_options options = {
        {1, batch, context ? context : 1 << 20, f16, f16, .usual_context = context ? 0 : 65536},
        how};
    cria_decision_free(&decision);
    if (cria_decision_start(&decision, &plan, &options, memory ? memory : 4096 * MIB, &err) ||
        cria_decide_on_gpus(&decision, &gpus, &err))
        return err.message;
    notice = decision.notice;
    cria_assignment a;
    assert_int_equal(cria_offload_ops(&a, &decision, CRIA_EVERY_CARD, &plan, &err), CRIA_OK);
    char *at = text;
    for (int i = 0; i < plan.n_ops; i++) {
        const int part = a.part_of[i];
        if (plan.ops[i].kind == CRIA_OP_LINEAR) *at++ = ' ';
        if (plan.ops[i].kind == CRIA_OP_ROUTE) continue;
        if (part == decision.count) *at++ = 'c';
        else *at++ = (char)(a.away[i] ? 'r' : '0' + decision.cards[part].device.number);
    }
    *at = 0;
    cria_arena_free(&a.arena);
    return text;
}

static cria_gpus one(uint64_t mib)
{
    return (cria_gpus){{device(0, CRIA_DEVICE_DISCRETE, mib * MIB)}, 1};
}

static cria_gpus two(uint64_t first, uint64_t second)
{
    return (cria_gpus){{one(first).list[0], device(1, CRIA_DEVICE_DISCRETE, second * MIB)}, 2};
}

static cria_offload layers(int count)
{
    return (cria_offload){.has_layers = true, .layers = count};
}

static void experts_leave_first_and_then_layers(void **state)
{
    (void)state;
    build(false);
    assert_string_equal(place((cria_offload){0}, one(330), 0), "c 00 00 00 00 0");
    assert_string_equal(place((cria_offload){0}, one(300), 0), "c 0c 00 00 00 0");
    assert_string_equal(place((cria_offload){0}, one(190), 0), "c 0c 0c 0c 00 0");
    assert_string_equal(place((cria_offload){0}, one(140), 0), "c 0c 0c 0c 0c 0");
    assert_string_equal(place((cria_offload){0}, one(131), 0), "c cc cc 0c 0c 0");
    assert_string_equal(place((cria_offload){0}, one(100), 0), "c cc cc cc cc c");
    assert_string_equal(place((cria_offload){0}, two(160, 190), 0), "c 00 00 00 01 1");

    const cria_gpus shared = {{device(0, CRIA_DEVICE_INTEGRATED, 300 * MIB)}, 1};
    assert_string_equal(place((cria_offload){0}, shared, 1000 * MIB), "c 0c 00 00 00 0");
    assert_string_equal(place((cria_offload){0}, shared, 300 * MIB), "c 0c 0c 0c 0c 0");
    build(true);
    assert_string_equal(place((cria_offload){0}, one(330), 0), "0 00 00 00 00 0");
}

static cria_gpus sharing_experts(cria_gpus gpus)
{
    for (int i = 0; i < gpus.count; i++) gpus.list[i].driver = &sharing;
    return gpus;
}

/* An eighth of the machine's memory is left free, and the table may stay in the file. */
static void a_card_that_shares_experts_keeps_only_those_that_ram_cannot(void **state)
{
    (void)state;
    const cria_gpus card = sharing_experts(one(300));
    build(false);
    assert_string_equal(place((cria_offload){0}, sharing_experts(one(330)), 0), "c 00 00 00 00 0");
    assert_string_equal(place((cria_offload){0}, card, 0), "c 0r 0r 0r 0r 0");
    assert_string_equal(place((cria_offload){0}, card, 200 * MIB), "c 0r 0r 0r 00 0");
    assert_string_equal(place((cria_offload){0}, card, 150 * MIB), "c 0r 0r 00 00 0");
    assert_int_equal(decision.host.streamed, 0);
    assert_string_equal(place((cria_offload){0}, card, 50 * MIB), "c 0r 00 00 00 0");
    assert_int_equal(decision.host.streamed, 48 * MIB);

    const cria_offload halves = {.shares = "2,3"};
    const cria_gpus both = sharing_experts(two(60, 200));
    assert_string_equal(place(halves, both, 0), "c 0r 0r 1r 1r 1");
    assert_string_equal(place(halves, both, 150 * MIB), "c 0r 00 1r 11 1");

    cria_offload how = layers(4);
    how.cpu_experts = 2;
    how.overrides = "3.ffn_down=CPU";
    assert_string_equal(place(how, card, 0), "c cc 0r 00 0r 0");
}

static void batches_grow_for_experts_that_a_gpu_computes(void **state)
{
    (void)state;
    build(false);
    batch = 0;
    context = 100000;
    place((cria_offload){0}, sharing_experts(one(4000)), 0);
    assert_int_equal(decision.options.backend.max_tokens, 2048);
    place((cria_offload){.cpu_experts = LAYERS}, one(4000), 0);
    assert_int_equal(decision.options.backend.max_tokens, 512);
    place((cria_offload){.cpu_experts = LAYERS}, sharing_experts(one(4000)), 0);
    assert_int_equal(decision.options.backend.max_tokens, 16384);
    place((cria_offload){0}, sharing_experts(one(300)), 0);
    assert_in_range(decision.options.backend.max_tokens, 1024, 8192);
    assert_in_range(decision.cards[0].gpu.needs.scratch, 50 * MIB, 100 * MIB);
    batch = 1;
    context = 128;
}

/* The table is also the output matrix, so no weights can stay in the file. */
static void an_integrated_gpu_is_not_given_up_for_its_scratch(void **state)
{
    (void)state;
    const cria_gpus shared = {{device(0, CRIA_DEVICE_INTEGRATED, 1000 * MIB)}, 1};
    int smaller_batches = 0, heads_on_cpu = 0;
    build(true);
    batch = 0;
    for (uint64_t memory = 378 * MIB; memory < 420 * MIB; memory += MIB) {
        assert_non_null(strstr(place((cria_offload){0}, shared, memory), " 00 00 00 00 "));
        assert_true(cria_holds_weights(&decision));
        smaller_batches += decision.options.backend.max_tokens < 512;
        heads_on_cpu += decision.head_on_cpu;
    }
    assert_true(smaller_batches && heads_on_cpu && !decision.head_on_cpu);
    assert_int_equal(decision.options.backend.max_tokens, 512);
    batch = 1;
}

static void faster_cards_take_more_until_they_are_full(void **state)
{
    (void)state;
    const cria_offload both = {"CUDA0,CUDA1"}, tensors = {.by_tensors = true};
    cria_gpus gpus = two(1000, 1000);
    build(false);
    assert_string_equal(place((cria_offload){0}, gpus, 0), "c 00 00 00 00 0");
    gpus.list[0].compute = gpus.list[0].bandwidth = 3;
    gpus.list[1].compute = gpus.list[1].bandwidth = 1;
    assert_string_equal(place(both, gpus, 0), "c 00 00 00 01 1");
    place(tensors, gpus, 0);
    assert_true(fabs(decision.cards[0].share / decision.cards[1].share - 3) < 1e-9);

    gpus.list[0].free = 110 * MIB;
    assert_string_equal(place(both, gpus, 0), "c 00 00 01 11 1");
    place(tensors, gpus, 0);
    assert_true(decision.arrangement == CRIA_SHARDS && decision.cards[0].kept == CRIA_ALL_LAYERS);
    assert_in_range(decision.cards[0].gpu.needs.weights, 80 * MIB, 110 * MIB);
    strcpy(gpus.list[1].description, "Another");
    place(tensors, gpus, 0);
    assert_int_equal(decision.arrangement, CRIA_SHARDS);
    gpus.list[1].differs = "flushes denormals";
    assert_non_null(strstr(place(tensors, gpus, 0), "-sm tensor needs GPUs that compute alike"));
}

static void a_crowded_card_does_not_hold_the_others_back(void **state)
{
    (void)state;
    build(false);
    assert_string_equal(place((cria_offload){"both"}, two(400, 20), 0), "c 00 00 00 00 0");
    assert_string_equal(place((cria_offload){"both"}, two(90, 300), 0), "c 00 01 11 11 1");
}

static void more_cards_than_layers_leave_some_out(void **state)
{
    (void)state;
    cria_gpus gpus = {0};
    for (; gpus.count < CRIA_MAX_DEVICES; gpus.count++)
        gpus.list[gpus.count] = device(gpus.count, CRIA_DEVICE_DISCRETE, 1000 * MIB);
    build(false);
    place((cria_offload){"all named"}, gpus, 0);
    assert_in_range(decision.count, 2, 10);
    assert_int_equal(decision.card_of[plan.n_ops - 1], decision.count - 1);
    cria_reasons why;
    cria_decision_explain(&why, &decision);
    assert_non_null(strstr(why.list[0].message, "of the 16 GPUs"));
}

/* Each layer has 1 MiB of weights. The first two keep 16 MiB of rows, and the last two a window. */
static void every_gpu_leaves_a_budget_for_the_whole_context(void **state)
{
    (void)state;
    cria_builder b;
    cria_plan_free(&plan);
    cria_builder_start(&b, &plan, &err);
    cria_value x = cria_filled(&b, 1, WIDTH);
    for (b.layer = 0; b.layer < LAYERS; b.layer++) {
        const int window = b.layer < 2 ? 0 : 1;
        x = cria_linear(&b, x, matrix(&b, "attn_q", WIDTH, 1));
        const cria_state rows = cria_remember(&b, x, (cria_state_info){.horizon = window});
        x = cria_attention(&b, x, (cria_attention_op){{{rows, rows, window}}, 1, WIDTH, 1}, 0, 0);
    }
    b.layer = -1;
    plan.logits = cria_linear(&b, x, matrix(&b, "output", WIDTH, 1));
    assert_int_equal(b.status, CRIA_OK);
    context = 16384;
    assert_string_equal(place((cria_offload){0}, one(40), 0), " 000 000 000 000 0");
    /* Three layers would fit, but with all the windows they would cap the budget at 26 MiB. */
    assert_string_equal(place((cria_offload){0}, one(30), 0), " ccc ccc ccc 000 0");
    context = 128;
}

static void a_draft_heads_row_does_not_cap_the_budget(void **state)
{
    (void)state;
    cria_geometry member = {1, .block_size = {2 * MIB, [CRIA_BLOCK_FIXED] = 16384, MIB / 2}};
    cria_geometry group = {1, .block_size = {4 * MIB, [CRIA_BLOCK_FIXED] = 16384, MIB / 2}};
    uint64_t limit = 0;
    cria_group_limit(&limit, &group, &member, 100 * MIB);
    assert_int_equal(limit, 200 * MIB);

    member.block_size[CRIA_BLOCK_FIXED] = 40 * MIB;
    group.block_size[CRIA_BLOCK_FIXED] = 60 * MIB;
    cria_group_limit(&limit, &group, &member, 100 * MIB);
    assert_int_equal(limit, 150 * MIB);
}

static void flags_mean_what_they_do_in_llama_cpp(void **state)
{
    (void)state;
    build(false);
    assert_string_equal(place(layers(0), one(999), 0), "c cc cc cc cc c");
    assert_string_equal(place(layers(3), one(999), 0), "c cc cc 00 00 0");
    cria_offload how = layers(99);
    how.cpu_experts = 3;
    assert_string_equal(place(how, one(999), 0), "c 0c 0c 0c 00 0");
    how.overrides = "blk\\.[01]\\.ffn_up=CUDA1,attn_q|blk.0=CPU,embd=cuda0";
    how.shares = "1,0";
    assert_string_equal(place(how, two(999, 999), 0), "0 c1 c1 cc c0 0");
    how = layers(99);
    how.shares = "2,3";
    assert_string_equal(place(how, two(999, 999), 0), "c 00 00 11 11 1");
    how.shares = "0,1";
    assert_string_equal(place(how, two(999, 999), 0), "c 11 11 11 11 1");
}

static bool has_no_experts(const cria_device *device, const cria_plan *whole, const cria_op *op,
                           const cria_backend_options *options, cria_error *why)
{
    (void)device, (void)whole, (void)options;
    cria_error_set(why, "has no experts");
    return op->kind != CRIA_OP_FFN;
}

static void an_op_that_its_gpu_lacks_goes_to_the_cpu(void **state)
{
    (void)state;
    static const cria_driver lacking = {"CUDA", .supports = has_no_experts,
                                        .measure = cria_gpu_measure, .gpu = &no_calls};
    cria_gpus gpus = two(999, 999);
    gpus.list[1].driver = &lacking;
    build(false);
    cria_offload how = layers(99);
    how.shares = "2,3";
    assert_string_equal(place(how, gpus, 0), "c 00 00 1c 1c 1");
    assert_string_equal(notice.message, "the CPU runs 2 of the 14 ops, since CUDA1 has no experts");
    how.overrides = "0.ffn=CUDA1,3.ffn=CUDA0";
    assert_string_equal(place(how, gpus, 0), "c 0c 00 1c 10 1");
    how.cpu_experts = LAYERS;
    how.overrides = NULL;
    assert_string_equal(place(how, gpus, 0), "c 0c 0c 1c 1c 1");
    assert_string_equal(notice.message, "");
}

/* The rest of the model is fitted, and what the GPU refuses takes none of its memory. */
static void the_limits_of_the_kernels_move_only_the_ops_beyond_them(void **state)
{
    (void)state;
    build(false);
    cria_ffn_op *last = &plan.ops[plan.n_ops - 2].ffn;
    last->gate.count = last->up.count = last->down.count = 2049;
    assert_string_equal(place((cria_offload){0}, one(300), 0), "c 00 00 00 0c 0");
    assert_non_null(strstr(notice.message, "CUDA0 takes 2048 experts, and the model has 2049"));
    assert_string_equal(place((cria_offload){0}, one(190), 0), "c 0c 0c 00 0c 0");

    build(true);
    plan.ops[plan.n_ops - 1].linear.matrix[0].columns = (1 << 19) + 32;
    assert_string_equal(place((cria_offload){0}, one(330), 0), "c 00 00 00 00 c");
    assert_non_null(strstr(notice.message, "cannot load rows of 524320 weights"));
}

static void bad_flags_are_explained(void **state)
{
    (void)state;
    build(false);
    assert_non_null(
        strstr(place((cria_offload){.overrides = "(=CPU"}, one(1), 0), "not a regular expression"));
    assert_non_null(
        strstr(place((cria_offload){.overrides = "a=CUDA7"}, one(1), 0), "neither CPU nor a GPU"));
    assert_non_null(
        strstr(place((cria_offload){.shares = "1,1"}, one(1), 0), "each of the 1 GPUs"));
    assert_non_null(
        strstr(place((cria_offload){.shares = "0,0"}, two(1, 1), 0), "each of the 2 GPUs"));
}

static const char *choose(cria_offload how, const cria_gpus *found)
{
    static char text[CRIA_MAX_DEVICES + 1];
    cria_gpus gpus;
    notice = (cria_error){""};
    if (cria_gpus_choose(&gpus, &notice, found, &how, &err) != CRIA_OK) return err.message;
    memset(text, 0, sizeof text);
    for (int i = 0; i < gpus.count; i++) text[i] = (char)('0' + gpus.list[i].number);
    return text;
}

static void only_real_gpus_are_chosen_unasked(void **state)
{
    (void)state;
    cria_gpus found = two(1, 1);
    found.list[found.count++] = device(2, CRIA_DEVICE_INTEGRATED, MIB);
    found.list[found.count++] = device(3, CRIA_DEVICE_SOFTWARE, MIB);
    assert_string_equal(choose((cria_offload){0}, &found), "01");
    assert_string_equal(choose((cria_offload){.main_only = true, .main_gpu = 1}, &found), "1");
    assert_string_equal(choose((cria_offload){"cuda3,CUDA0"}, &found), "30");
    assert_non_null(strstr(choose((cria_offload){"CUDA4"}, &found), "no device \"CUDA4\""));
    assert_non_null(strstr(choose((cria_offload){"CUDA0,CUDA0"}, &found), "twice"));
    found.list[0].lacks = "memory";
    found.list[1].duplicate = true;
    assert_string_equal(choose((cria_offload){0}, &found), "2");
    found.list[2].lacks = "memory";
    assert_string_equal(choose((cria_offload){0}, &found), "");
}

static cria_status list_one(cria_gpus *found, cria_error *why)
{
    (void)why;
    *found = (cria_gpus){{{.uuid = {1}, .number = 0}}, 1};
    return CRIA_OK;
}

static cria_status list_three(cria_gpus *found, cria_error *why)
{
    (void)why;
    *found = (cria_gpus){{{.uuid = {3}, .number = 3, .kind = CRIA_DEVICE_INTEGRATED},
                          {.uuid = {1}, .number = 1},
                          {.uuid = {2}, .number = 2}},
                         3};
    return CRIA_OK;
}

static void a_gpu_that_two_drivers_reach_is_used_once(void **state)
{
    (void)state;
    const cria_driver first = {"First", .list = list_one}, second = {"Second", .list = list_three};
    cria_gpus found = {0};
    assert_int_equal(cria_gpus_add(&found, &first, &err), CRIA_OK);
    assert_int_equal(cria_gpus_add(&found, &second, &err), CRIA_OK);
    assert_string_equal(choose((cria_offload){0}, &found), "02");
    assert_string_equal(choose((cria_offload){"Second0,Second2,First0"}, &found), "13");
    assert_string_equal(notice.message, "First0 is left out, since it is the same GPU as Second0");
}

static cria_status list_visible(cria_gpus *found, cria_error *why)
{
    (void)why;
    *found = (cria_gpus){{{.uuid = {1}, .vendor = 7, .number = 0},
                          {.uuid = {2}, .vendor = 7, .number = 1, .lacks = "youth"}},
                         2};
    return CRIA_OK;
}

static cria_status list_all(cria_gpus *found, cria_error *why)
{
    (void)why;
    for (int i = 1; i <= 4; i++)
        found->list[found->count++] =
            (cria_device){.uuid = {(uint8_t)i}, .vendor = i < 4 ? 7 : 8, .number = 1 + i};
    return CRIA_OK;
}

static void a_gpu_hidden_from_its_own_driver_is_left_and_one_too_old_is_taken(void **state)
{
    (void)state;
    const cria_driver own = {"Own", .list = list_visible}, any = {"Any", .list = list_all};
    cria_gpus found = {0};
    assert_int_equal(cria_gpus_add(&found, &own, &err), CRIA_OK);
    assert_int_equal(cria_gpus_add(&found, &any, &err), CRIA_OK);
    assert_string_equal(choose((cria_offload){0}, &found), "035");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(experts_leave_first_and_then_layers),
        cmocka_unit_test(a_card_that_shares_experts_keeps_only_those_that_ram_cannot),
        cmocka_unit_test(batches_grow_for_experts_that_a_gpu_computes),
        cmocka_unit_test(an_integrated_gpu_is_not_given_up_for_its_scratch),
        cmocka_unit_test(faster_cards_take_more_until_they_are_full),
        cmocka_unit_test(a_crowded_card_does_not_hold_the_others_back),
        cmocka_unit_test(more_cards_than_layers_leave_some_out),
        cmocka_unit_test(every_gpu_leaves_a_budget_for_the_whole_context),
        cmocka_unit_test(a_draft_heads_row_does_not_cap_the_budget),
        cmocka_unit_test(flags_mean_what_they_do_in_llama_cpp),
        cmocka_unit_test(an_op_that_its_gpu_lacks_goes_to_the_cpu),
        cmocka_unit_test(the_limits_of_the_kernels_move_only_the_ops_beyond_them),
        cmocka_unit_test(bad_flags_are_explained),
        cmocka_unit_test(only_real_gpus_are_chosen_unasked),
        cmocka_unit_test(a_gpu_that_two_drivers_reach_is_used_once),
        cmocka_unit_test(a_gpu_hidden_from_its_own_driver_is_left_and_one_too_old_is_taken),
    };
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    cria_decision_free(&decision);
    cria_plan_free(&plan);
    return failed;
}
