/* long_loops DEVICE: work that would take one group of threads through more rounds of loops than
 * lavapipe runs, if it went in one launch. It must still have the CPU's bits. */
#include <stdio.h>
#include <string.h>

#include "place/check/trial.h"

enum { PAGES = 1024, TOKENS = 16, HEADS = 2, SIZE = 32 };

static cria_error err = {"usage: long_loops DEVICE"};
static int faults;

static void expect(bool holds, const char *what)
{
    if (!holds) faults += printf("%s (%s)\n", what, err.message) > 0;
}

/* All of the past is one page, many times over. */
static cria_status attend_deep(const cria_trial *t, cria_backend *backend, float *out)
{
    int32_t tokens[CRIA_PAGE_TOKENS];
    cria_block pages[PAGES];
    for (int i = 0; i < CRIA_PAGE_TOKENS; i++) tokens[i] = i % CRIA_TRIAL_VOCABULARY;
    CRIA_TRY(backend->calls->block_new(backend, 0, pages, &err));
    const cria_span past = {tokens, .count = CRIA_PAGE_TOKENS, .pages = {pages}};
    CRIA_TRY(cria_backend_run(backend, &(cria_batch){&past, 1}, &err));
    for (int i = 1; i < PAGES - 1; i++) pages[i] = pages[0];
    CRIA_TRY(backend->calls->block_new(backend, 0, &pages[PAGES - 1], &err));
    const cria_span span = {
        tokens, t->options.max_context - CRIA_PAGE_TOKENS, TOKENS, TOKENS, {pages}};
    return cria_backend_run(backend, &(cria_batch){&span, 1, .hidden = out}, &err);
}

static void check_deep_prompt(const cria_device *device)
{
    static float results[2][TOKENS * HEADS * SIZE];
    cria_trial trial, *t = &trial;
    cria_trial_start(t, 1, &err);
    const cria_state rows = cria_remember(t->b, cria_trial_input(t, SIZE, 1), (cria_state_info){0});
    t->plan.hidden = cria_attention(t->b, cria_trial_input(t, HEADS * SIZE, 1),
                                    (cria_attention_op){{{rows, rows}}, HEADS, SIZE, 1}, 0, 0);
    t->options = (cria_backend_options){.threads = 1,
                                        .max_tokens = CRIA_PAGE_TOKENS,
                                        .max_context = PAGES * CRIA_PAGE_TOKENS,
                                        .key_type = cria_type_find(CRIA_F16),
                                        .value_type = cria_type_find(CRIA_F16),
                                        .portable = true};
    const cria_device *devices[] = {&cria_cpu_device, device};
    for (int i = 0; i < 2; i++) {
        cria_backend *backend = NULL;
        expect(cria_device_open(&backend, devices[i], &t->plan, &t->options, &err) == CRIA_OK &&
                   attend_deep(t, backend, results[i]) == CRIA_OK,
               devices[i]->name);
        if (backend) backend->calls->close(backend);
    }
    expect(memcmp(results[0], results[1], sizeof *results) == 0, "a prompt at a great depth");
    cria_trial_free(t);
}

static void check_long_batch(const cria_device *device)
{
    enum { KEYS = 128, VALUES = 16 };
    static const int widths[CRIA_DELTA_INPUTS] = {KEYS, KEYS, VALUES, 1, 1, VALUES};
    cria_trial trial, *t = &trial;
    cria_trial_start(t, 1, &err);
    cria_value in[CRIA_DELTA_INPUTS];
    for (int i = 0; i < CRIA_DELTA_INPUTS; i++) in[i] = cria_trial_input(t, widths[i], 1);
    cria_delta_op op = {1, 1, KEYS, VALUES, CRIA_FN_SOFTPLUS, CRIA_FN_SILU, .epsilon = 1e-3f};
    op.decay_bias = cria_trial_floats(t, 1, -3, -2);
    op.decay_rate = cria_trial_floats(t, 1, 0.5f, 2);
    op.decay_scale = cria_trial_floats(t, 1, -0.2f, -0.1f);
    op.norm = cria_trial_floats(t, VALUES, 0.5f, 1.5f);
    cria_trial_check(t, cria_delta(t->b, in, op));
    t->count = 4000;
    t->options.key_type = t->options.value_type = cria_type_find(CRIA_F16);
    const bool ran =
        cria_trial_expect(t, &err) == CRIA_OK && cria_trial_run_on(t, device, &err) == CRIA_OK;
    expect(ran && cria_trial_score(t, 0, 1).exact && cria_trial_score(t, 0, 1).steady,
           "a delta net in a long batch");
    cria_trial_free(t);
}

int main(int argc, char **argv)
{
    static cria_gpus gpus;
    expect(argc == 2 && cria_gpus_add(&gpus, cria_gpu_driver_of(argv[1]), &err) == CRIA_OK &&
               gpus.count,
           "no device");
    if (faults) return 1;
    cria_device_hold(&gpus.list[0]);
    check_deep_prompt(&gpus.list[0]);
    check_long_batch(&gpus.list[0]);
    cria_device_let_go(&gpus.list[0]);
    return faults != 0;
}
