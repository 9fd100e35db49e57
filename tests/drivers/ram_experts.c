/* Experts that live in RAM, on the first GPU of a driver. The linker has this program look in
 * whenever a layer is dealt, so that it can move the experts about at random.
 *
 * ram_experts DEVICE: small plans of every weight type, and what is kept as usage and room change.
 *
 * ram_experts DEVICES MODEL.gguf [tensor]: prompts, steps and drafts give the CPU's logits. */
#include <stdio.h>
#include <string.h>

#include "arch/arch.h"
#include "backend/cpu/levels.h"
#include "backend/cuda/device.h"
#include "backend/gpu/commands.h"
#include "backend/gpu/experts/experts.h"
#include "place/check/trial.h"
#include "place/context.h"
#include "support/check.h"

static cria_error err;
static char **arguments;
static cria_device device;
static bool shuffles;  /* Or else the GPU takes only what it keeps. */
static bool as_on_arm; /* Experts are packed so, and the GPU computes them all. */
static _Thread_local uint64_t seed = 1;
static atomic_bool cancel; /* Set in the middle of every batch, though few look. */
static atomic_int kept, uploaded, ahead, on_cpu, overlapped, passed, in_frames;

static void must(cria_status status)
{
    if (status != CRIA_OK) fail_msg("%s", err.message);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern __typeof__(cria_gpu_deal) __real_cria_gpu_deal, __wrap_cria_gpu_deal;
extern __typeof__(cria_gpu_begin_sharing) __real_cria_gpu_begin_sharing,
    __wrap_cria_gpu_begin_sharing;
extern __typeof__(cria_kernels_init) __real_cria_kernels_init, __wrap_cria_kernels_init;
extern __typeof__(cria_gpu_divide) __wrap_cria_gpu_divide;
extern __typeof__(cria_ram_experts_run) __real_cria_ram_experts_run, __wrap_cria_ram_experts_run;

static void interleave_four(uint8_t *out, const uint8_t *rows, size_t row_size, int words)
{
    for (size_t i = 0; i < 4 * (size_t)words; i++)
        memcpy(out + 4 * i, rows + i % 4 * row_size + i / 4 * 4, 4);
}

cria_status __wrap_cria_kernels_init(cria_kernels *k, const char *isa, cria_error *why)
{
    CRIA_TRY(__real_cria_kernels_init(k, isa, why));
    if (!as_on_arm) return CRIA_OK;
    k->lanes = 4;
    k->tile = 8;
    k->interleave = interleave_four;
    return CRIA_OK;
}

/* Room comes and goes, as it does with state. */
void __wrap_cria_gpu_begin_sharing(cria_gpu_backend *g, const cria_batch *batch)
{
    const gpu_experts *s = g->experts;
    const uint64_t shelves = check_random(&seed) % (uint32_t)(s->most_shelves + 1);
    if (shuffles) cria_gpu_fit_experts(g, shelves * s->shelf_size);
    __real_cria_gpu_begin_sharing(g, batch);
    in_frames += s->n_in_frames;
}

static void evict_some(gpu_layer *layer)
{
    for (int e = 0; shuffles && e < layer->count; e++)
        if (layer->slots[e] >= 0 && check_random(&seed) % 2)
            layer->slots[e] = layer->tenants[layer->slots[e]] = -1;
}

void __wrap_cria_gpu_deal(gpu_experts *s, gpu_layer *layer)
{
    evict_some(layer);
    if (layer + 1 < s->layers + s->g->ram.n_layers) evict_some(layer + 1);
    cancel = true;
    ahead += s->n_filled > 0 && s->bays->layer == layer;
    __real_cria_gpu_deal(s, layer);
    kept += s->deal.n_kept;
}

int __wrap_cria_gpu_divide(gpu_experts *s, int count, int most, double busy)
{
    (void)busy;
    if (as_on_arm) return count;
    int *order = s->deal.order + s->deal.n_ordered;
    for (int i = 1; i < most; i++) {
        const int other = (int)(check_random(&seed) % (uint32_t)(i + 1)), own = order[i];
        order[i] = order[other];
        order[other] = own;
    }
    const int taken = shuffles ? (int)(check_random(&seed) % (uint32_t)(most + 1)) : 0;
    uploaded += taken;
    on_cpu += count - taken;
    return taken;
}

/* Whatever the GPU can do meanwhile has been started. */
cria_status __wrap_cria_ram_experts_run(cria_ram_experts *ram, const cria_ram_layer *layer,
                                        float *shared, int tokens, cria_round round,
                                        cria_op_profile *work, cria_error *why)
{
    const cria_gpu_backend *g = (void *)((char *)ram - offsetof(cria_gpu_backend, ram));
    if (g->gpu.run->n_commands) return cria_fail(why, CRIA_IO, "the GPU was left idle");
    overlapped += g->experts->deal.groups_done > 0;
    passed += g->gpu.run->latest->order.step > g->gpu.order.step;
    return __real_cria_ram_experts_run(ram, layer, shared, tokens, round, work, why);
}

/* The check would be slow, and would count as the model's work. */
cria_status __wrap_cria_check_device(void);
cria_status __wrap_cria_check_sharing(void);

cria_status __wrap_cria_check_device(void)
{
    return CRIA_OK;
}

cria_status __wrap_cria_check_sharing(void)
{
    return CRIA_OK;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void start_counting(bool shuffled)
{
    shuffles = shuffled;
    kept = uploaded = ahead = on_cpu = overlapped = 0;
}

static void assert_every_way_was_taken(void)
{
    assert_true(kept && uploaded && on_cpu && overlapped);
}

/* ---- Small plans ---- */

enum { EXPERTS = 4, CHOICES = 2, ROWS = 19 };

static void start_trial(cria_trial *t)
{
    cria_trial_start(t, 1, &err);
    t->options.key_type = t->options.value_type = cria_type_find(CRIA_F16);
}

/* Gate and up are halves of one tensor, or else of two types. */
static void add_halves(cria_trial *t, cria_value x, cria_choice choice, cria_type type, bool fused)
{
    cria_op up = {CRIA_OP_FFN_UP, .in = {x, choice.ids}, .ffn.gating = {CRIA_FN_SILU}};
    const cria_matrix both = cria_trial_matrix(t, type, CRIA_SUPER_BLOCK, 2 * ROWS, EXPERTS);
    up.ffn.gate = cria_matrix_rows(t->b, both, 0, ROWS);
    up.ffn.up = fused ? cria_matrix_rows(t->b, both, ROWS, ROWS)
                      : cria_trial_matrix(t, CRIA_Q4_0, CRIA_SUPER_BLOCK, ROWS, EXPERTS);
    up.out[0] = cria_new_value(t->b, CHOICES * ROWS, false);
    cria_emit(t->b, up);
    cria_trial_check(t, up.out[0]);
    if (fused) return;
    cria_op down = {CRIA_OP_FFN_DOWN, .in = {up.out[0], choice.ids, choice.weights}};
    down.ffn.down = cria_trial_matrix(t, type == CRIA_F16 ? CRIA_F32 : CRIA_BF16, ROWS, 5, EXPERTS);
    down.out[0] = cria_new_value(t->b, 5, false);
    cria_emit(t->b, down);
    cria_trial_check(t, down.out[0]);
}

static void every_type_is_converted_from_every_packing(void **state)
{
    (void)state;
    cria_trial t;
    start_trial(&t);
    const cria_value x = cria_trial_input(&t, CRIA_SUPER_BLOCK, 1);
    const cria_choice choice = cria_route(t.b, cria_trial_input(&t, EXPERTS, 1), CHOICES, 0,
                                          (cria_route_op){CRIA_ROUTER_SIGMOID});
    for (cria_type id = 0; id < CRIA_TYPE_LIMIT; id++)
        if (cria_type_find(id) && id != CRIA_I32)
            add_halves(&t, x, choice, id, id != CRIA_F16 && id != CRIA_Q6_K);
    t.count = 4;
    must(cria_trial_expect(&t, &err));
    cria_trial_keep_in_ram(&t);
    for (int level = 0; (t.options.isa = cria_kernels_level(level)); level++) {
        start_counting(true);
        must(cria_trial_run_on(&t, &device, &err));
        const cria_score score = cria_trial_score(&t, 0, t.n_checks);
        if (!score.exact || !score.steady) fail_msg("wrong with %s", t.options.isa);
        assert_every_way_was_taken();
        assert_true(ahead);
    }
    as_on_arm = true;
    must(cria_trial_run_on(&t, &device, &err));
    as_on_arm = false;
    assert_true(cria_trial_score(&t, 0, t.n_checks).exact);
    cria_trial_free(&t);
}

/* The second's choices and inputs come down where the first has its results. */
static void layers_that_need_nothing_of_each_other_keep_their_order(void **state)
{
    (void)state;
    enum { SIZE = 32 };
    cria_trial t;
    start_trial(&t);
    const cria_value x = cria_trial_input(&t, SIZE, 1);
    const cria_choice choice = cria_route(t.b, cria_trial_input(&t, EXPERTS, 1), CHOICES, 0,
                                          (cria_route_op){CRIA_ROUTER_SIGMOID});
    for (int rows = 64 * SIZE; rows >= SIZE; rows /= 8) {
        cria_op op = {CRIA_OP_FFN_UP, .in = {x, choice.ids}, .ffn.gating = {CRIA_FN_SILU}};
        op.ffn.gate = op.ffn.up = cria_trial_matrix(&t, CRIA_Q8_0, SIZE, rows, EXPERTS);
        op.out[0] = cria_new_value(t.b, CHOICES * rows, false);
        cria_emit(t.b, op);
        cria_trial_check(&t, op.out[0]);
    }
    t.count = 20;
    must(cria_trial_expect(&t, &err));
    cria_trial_keep_in_ram(&t);
    start_counting(true);
    must(cria_trial_run_on(&t, &device, &err));
    const cria_score score = cria_trial_score(&t, 0, t.n_checks);
    assert_true(score.exact && score.steady);
    cria_trial_free(&t);
}

/* With room for a third of them, experts come and go while the GPU takes those that are there. */
static void experts_stream_from_disk_or_stay_in_the_file(void **state)
{
    (void)state;
    enum { MORE = 24, SIZE = 64 };
    cria_trial t;
    cria_device_needs needs;
    cria_backend *backend;
    start_trial(&t);
    for (int layer = 0; layer < 2; layer++) {
        const cria_choice choice = cria_route(t.b, cria_trial_input(&t, MORE, 1), 3, 0,
                                              (cria_route_op){CRIA_ROUTER_SIGMOID});
        cria_ffn_op ffn = {.gating = {CRIA_FN_SILU}};
        ffn.gate = cria_trial_matrix(&t, CRIA_Q8_0, SIZE, SIZE, MORE);
        ffn.up = cria_trial_matrix(&t, CRIA_Q8_0, SIZE, SIZE, MORE);
        ffn.down = cria_trial_matrix(&t, CRIA_Q5_0, SIZE, SIZE, MORE);
        cria_trial_check(&t, cria_experts(t.b, cria_trial_input(&t, SIZE, 1), ffn, choice));
    }
    t.count = 36;
    must(cria_trial_expect(&t, &err));
    cria_trial_keep_in_ram(&t);
    must(device.driver->measure(&needs, &device, &t.plan, &t.options, &err));
    t.options.memory = needs.ram_scratch + needs.least_cache + needs.experts / 3;
    for (int in_place = 0; in_place < 2; in_place++) {
        start_counting(true);
        t.options.in_place = in_place;
        must(cria_device_open(&backend, &device, &t.plan, &t.options, &err));
        const cria_memory_report memory = backend->memory;
        must(cria_trial_run(&t, backend, &err));
        backend->calls->close(backend);
        const cria_score score = cria_trial_score(&t, 0, t.n_checks);
        assert_true(score.exact && score.steady);
        assert_int_equal(memory.paged, in_place);
        if (in_place) continue;
        assert_every_way_was_taken();
        assert_int_equal(memory.streamed, needs.experts);
        assert_int_equal(memory.weights + memory.scratch - memory.on_device, t.options.memory);
    }
    cria_trial_free(&t);
}

/* Token t chooses expert t % MANY alone. A page of the rows is a MiB. */
enum { MANY = 16, WIDTH = 32, ROW_WIDTH = 4096, STEPS = 160, SLAB = 64 << 20 };

static void make_plan(cria_trial *t)
{
    start_trial(t);
    const cria_tensor *table = cria_trial_tensor(t, CRIA_I32, 1, CRIA_TRIAL_VOCABULARY);
    for (int i = 0; i < CRIA_TRIAL_VOCABULARY; i++) ((int32_t *)table->file->data)[i] = i % MANY;
    const cria_choice choice = {cria_embed(t->b, CRIA_VALUE_TOKEN, table, 1),
                                cria_trial_input(t, 1, 1)};
    cria_ffn_op ffn = {cria_trial_matrix(t, CRIA_Q8_0, WIDTH, WIDTH, MANY),
                       .gating = {CRIA_FN_SILU}};
    ffn.up = ffn.down = ffn.gate;
    t->plan.hidden = cria_experts(t->b, cria_trial_input(t, WIDTH, 1), ffn, choice);
    cria_declare(t->b, (cria_state_info){CRIA_STATE_ROWS, 1, ROW_WIDTH, CRIA_ROWS_KEY});
    must(t->b->status);
    t->options.threads = t->options.max_tokens = t->options.max_context = 1;
    cria_trial_keep_in_ram(t);
}

static cria_backend *open_with_room(const cria_trial *t, uint64_t room)
{
    cria_device small = device;
    cria_device_needs needs;
    cria_backend *backend;
    must(device.driver->measure(&needs, &device, &t->plan, &t->options, &err));
    small.free = needs.weights + needs.scratch + room;
    must(cria_device_open(&backend, &small, &t->plan, &t->options, &err));
    const cria_memory_report *memory = &backend->memory;
    assert_int_equal(memory->state_limit, room);
    assert_int_equal(memory->weights + memory->scratch - memory->on_device,
                     needs.ram_weights + needs.ram_scratch);
    return backend;
}

static float first[MANY][WIDTH]; /* Each token's first result. */

/* Returns how many of those steps the CPU computed. */
static int step_through(cria_backend *backend, const int32_t *tokens, int count, int steps)
{
    start_counting(false);
    for (int i = 0; i < steps; i++) {
        float got[WIDTH], *want = first[tokens[i % count]];
        const cria_span span = {&tokens[i % count], 0, 1, 1};
        must(cria_backend_run(backend, &(cria_batch){&span, 1, .hidden = got}, &err));
        if (want[0] == 0) memcpy(want, got, sizeof got);
        assert_memory_equal(got, want, sizeof got);
    }
    return on_cpu;
}

static void the_gpu_keeps_the_experts_in_use(void **state)
{
    (void)state;
    static const int32_t at_first[] = {0, 1, 2, 3}, early[] = {5, 9, 14}, late[] = {6, 7, 12};
    cria_trial t;
    make_plan(&t);
    cria_backend *backend = open_with_room(&t, 20000); /* For four. */
    assert_int_equal(step_through(backend, at_first, 4, 4), 0);
    for (const int32_t *hot = early; hot; hot = hot == early ? late : NULL) {
        assert_int_equal(step_through(backend, hot, 3, 3), 3);
        step_through(backend, hot, 3, hot == early ? STEPS : 2 * STEPS);
        assert_int_equal(step_through(backend, hot, 3, 6), 0);
    }
    const uint64_t layout = backend->layout;
    backend->calls->close(backend);
    t.options.n_ram_experts = 0;
    backend = open_with_room(&t, 1);
    assert_int_equal(backend->layout, layout);
    backend->calls->close(backend);
    cria_trial_free(&t);
}

static void kept_experts_give_way_to_state_and_come_back(void **state)
{
    (void)state;
    static const int32_t token[] = {3};
    cria_trial t;
    cria_block blocks[3 * SLAB >> 20];
    make_plan(&t);
    t.options.usual_context = 1;
    cria_backend *backend = open_with_room(&t, 3 * SLAB);
    const cria_gpu_backend *g = (cria_gpu_backend *)backend;
    size_t count = 0;
    assert_int_equal(step_through(backend, token, 1, 1), 0);
    assert_int_equal(backend->best_tokens, 0);
    while (count < CRIA_COUNT(blocks) && g->experts->n_allocated)
        must(backend->calls->block_new(backend, 0, &blocks[count++], &err));
    assert_in_range(count, CRIA_COUNT(blocks) - 2, CRIA_COUNT(blocks));
    assert_int_equal(step_through(backend, token, 1, 20), 20);
    assert_int_equal(backend->best_tokens, 1);
    while (count) backend->calls->block_free(backend, blocks[--count]);
    step_through(backend, token, 1, 20);
    assert_int_equal(step_through(backend, token, 1, 1), 0);
    backend->calls->close(backend);
    cria_trial_free(&t);
}

static int allocations_left;

static cria_address allocate_a_few(cria_gpu_device *d, uint64_t size)
{
    return allocations_left-- > 0 ? device.driver->gpu->allocate(d, size) : 0;
}

static void a_card_that_another_program_has_filled_is_left_some_room(void **state)
{
    (void)state;
    cria_trial t;
    make_plan(&t);
    cria_backend *backend = open_with_room(&t, SLAB);
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    cria_gpu_calls calls = *g->gpu.api;
    calls.allocate = allocate_a_few;
    g->gpu.api = &calls;
    for (int few = 2; few <= MANY; few *= 8) {
        assert_int_equal(cria_gpu_fit_experts(g, 0), 0);
        allocations_left = few;
        assert_int_equal(cria_gpu_fit_experts(g, SLAB) > 0, few == MANY);
    }
    backend->calls->close(backend);
    cria_trial_free(&t);
}

static void frames_keep_experts_until_a_batch_needs_them(void **state)
{
    (void)state;
    enum { TOKENS = 256 };
    static float rows[TOKENS][WIDTH];
    int32_t tokens[TOKENS];
    cria_trial t;
    make_plan(&t);
    t.options.max_tokens = t.options.max_context = TOKENS;
    t.options.usual_context = 1;
    cria_backend *backend = open_with_room(&t, 1);
    for (int i = 0; i < TOKENS; i++) tokens[i] = i % MANY;
    assert_int_equal(step_through(backend, tokens, MANY, MANY), 0);
    for (int count = TOKENS / 4; count <= TOKENS; count += TOKENS / 4) {
        const cria_span span = {tokens, 0, count, count};
        start_counting(false);
        must(cria_backend_run(backend, &(cria_batch){&span, 1, .hidden = *rows}, &err));
        for (int i = 0; i < count; i++) assert_memory_equal(rows[i], first[i % MANY], sizeof *rows);
        if (count == TOKENS / 4) assert_int_equal(on_cpu, 0);
        if (count == TOKENS) assert_int_equal(kept, 0);
        step_through(backend, tokens, MANY, MANY);
    }
    step_through(backend, tokens, 1, 20);
    assert_int_equal(step_through(backend, tokens, 1, 1), 0);
    backend->calls->close(backend);
    cria_trial_free(&t);
}

/* ---- Models ---- */

enum { BATCH = 36, DRAFT = 3 };
static const int sizes[] = {BATCH, 1, 1, 1, -DRAFT, 1, 9, -DRAFT, 1}; /* Negative for a draft. */

/* After each batch come its last token's logits, and a guess of the first draft head's. */
static void run_model(const cria_model *model, cria_offload offload, float *logits)
{
    const cria_plan *plan = &model->plan;
    const cria_place_options options = {
        {.threads = 2, .max_tokens = 16 * BATCH, .max_context = 128, .portable = true}, offload};
    int32_t ids[128];
    for (int i = 0; i < 128; i++) ids[i] = i * 37 % model->vocabulary;
    float *carried = cria_alloc((size_t)plan->values[plan->carried].width, sizeof *carried);
    cria_context context;
    cria_sequence *sequence;
    must(cria_context_open(&context, model, &options, 0, &err));
    must(cria_sequence_new(&sequence, context.cache, &err));
    cancel = false;
    const cria_status status = cria_cache_run(context.cache, &(cria_feed){sequence, ids + 1, BATCH},
                                              1, &(cria_batch){.cancel = &cancel}, &err);
    if (status == CRIA_CANCELLED) puts("cancelled");
    else must(status);
    cria_sequence_free(sequence);
    must(cria_sequence_new(&sequence, context.cache, &err));
    for (size_t i = 0, at = 0; i < CRIA_COUNT(sizes);
         i++, logits += 2 * (size_t)model->vocabulary) {
        const cria_feed feed = {sequence, ids + at, sizes[i] < 0 ? DRAFT : sizes[i], 1,
                                sizes[i] < 0};
        must(cria_cache_run(context.cache, &feed, 1,
                            &(cria_batch){.logits = logits, .carried = carried}, &err));
        if (feed.tentative) cria_sequence_commit(sequence, DRAFT);
        at += (size_t)feed.count;
        const cria_feed guess = {sequence, ids + at, 1, 1, .tentative = true};
        const cria_batch head = {
            .logits = logits + model->vocabulary, .draft = 1, .previous = carried};
        if (plan->n_drafts) must(cria_cache_run(context.cache, &guess, 1, &head, &err));
    }
    cria_sequence_free(sequence);
    cria_context_close(&context);
    cria_free(carried);
}

static void a_model_gives_the_cpu_s_logits(void **state)
{
    (void)state;
    cria_model *model;
    must(cria_model_open(&model, arguments[2], &err));
    cria_plan_free(&model->plan);
    must(cria_arch_build(&model->plan, model->gguf, model->gguf, &err));
    const size_t size = 2 * CRIA_COUNT(sizes) * (size_t)model->vocabulary * sizeof(float);
    float *want = cria_alloc(size, 1), *got = cria_alloc(size, 1);
    assert_true(want && got);
    run_model(model, (cria_offload){"none"}, want);
    start_counting(true);
    run_model(model,
              (cria_offload){arguments[1], .cpu_experts = INT32_MAX, .by_tensors = arguments[3]},
              got);
    assert_memory_equal(got, want, size);
    assert_every_way_was_taken();
    assert_true(in_frames);
    printf("draft heads: %d%s\n", model->plan.n_drafts, passed ? ", later ops ran meanwhile" : "");
    cria_free(want);
    cria_free(got);
    cria_model_close(model);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest plans[] = {
        cmocka_unit_test(every_type_is_converted_from_every_packing),
        cmocka_unit_test(layers_that_need_nothing_of_each_other_keep_their_order),
        cmocka_unit_test(frames_keep_experts_until_a_batch_needs_them),
        cmocka_unit_test(a_card_that_another_program_has_filled_is_left_some_room),
        cmocka_unit_test(experts_stream_from_disk_or_stay_in_the_file),
        cmocka_unit_test(the_gpu_keeps_the_experts_in_use),
        cmocka_unit_test(kept_experts_give_way_to_state_and_come_back)};
    const struct CMUnitTest models[] = {cmocka_unit_test(a_model_gives_the_cpu_s_logits)};
    static cria_gpus gpus;
    arguments = argv;
    if (argc > 2) return cmocka_run_group_tests(models, NULL, NULL);
    if (argc < 2 || !cria_gpu_driver_of(argv[1]) ||
        cria_gpus_add(&gpus, cria_gpu_driver_of(argv[1]), NULL) != CRIA_OK)
        return 2;
    device = gpus.list[0];
    cria_device_hold(&device);
    return cmocka_run_group_tests(plans, NULL, NULL);
}
