/* attention DEVICE [tame]: what the self-test leaves out of the ops on rows of state. That is
 * dozens of sequences in a batch, GPUs of very different sizes, and values that are not finite or
 * are tiny. A device that flushes denormals can take only the `tame` part. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backend/gpu/records/common.h"
#include "cache/sequence.h"
#include "place/check/trial.h"

enum { SEQUENCES = 37, PAST = 520, MOST_TOKENS = 128, HEADS = 6, SIZE = 32, WIDTH = HEADS * SIZE };

typedef struct results {
    float decoded[SEQUENCES][WIDTH], mixed[2 * SEQUENCES][WIDTH];
} results;

static cria_error err = {"usage: attention DEVICE [tame]"};
static int faults;

static void expect(bool holds, const char *what)
{
    if (!holds) faults += printf("%s (%s)\n", what, err.message) > 0;
}

static cria_source remember(cria_trial *t, cria_value keys, cria_value values, cria_state_info info)
{
    cria_source source = {cria_remember(t->b, keys, info), .window = info.horizon};
    info.format = CRIA_ROWS_VALUE;
    source.values = cria_remember(t->b, values, info);
    return source;
}

/* A quarter of the tokens' rows are tame, and the others tied, tiny, or anything. */
static cria_value wild(cria_trial *t, int width)
{
    static const float values[] = {0.0f,  -0.0f, 1e-40f, -1e-30f, 2,        -2,
                                   65520, 3e38f, -3e38f, NAN,     INFINITY, -INFINITY};
    const cria_tensor *table = cria_trial_tensor(t, CRIA_F32, width, CRIA_TRIAL_VOCABULARY);
    for (int i = 0; table && i < width * CRIA_TRIAL_VOCABULARY; i++) {
        float *x = (float *)table->file->data + i;
        const int kind = i / width % 4;
        if (kind == 1) *x = values[cria_trial_below(t, i / width % 8 < 4 ? 2 : 4)];
        if (kind > 1 && !cria_trial_below(t, kind == 2 ? 3 : 40))
            *x = values[cria_trial_below(t, kind == 2 ? 6 : 12)];
    }
    return cria_embed(t->b, CRIA_VALUE_TOKEN, table, 1);
}

/* With a window of one row, the output is the stored value. */
static void check_wild_values(const cria_device *device, cria_type keys, cria_type values)
{
    cria_trial trial, *t = &trial;
    cria_trial_start(t, keys, &err);
    const cria_value tame = cria_trial_input(t, 2 * SIZE, 1), x = wild(t, 2 * SIZE);
    const cria_source sources[] = {
        remember(t, tame, x, (cria_state_info){.parts = 2, .horizon = 1}),
        remember(t, x, x, (cria_state_info){.parts = 2, .horizon = 3})};
    for (size_t i = 0; i < CRIA_COUNT(sources); i++)
        cria_trial_check(
            t, cria_attention(t->b, tame, (cria_attention_op){{sources[i]}, 2, SIZE, 1}, 0, 0));
    const cria_compress_op pool = {.ratio = 3, .bias = cria_trial_floats(t, 3 * 2 * SIZE, -1, 1)};
    cria_trial_check(t, cria_compress(t->b, x, wild(t, 2 * SIZE), pool));
    t->count = 40;
    t->options = (cria_backend_options){
        .key_type = cria_type_find(keys), .value_type = cria_type_find(values), .portable = true};
    const bool ran =
        cria_trial_expect(t, &err) == CRIA_OK && cria_trial_run_on(t, device, &err) == CRIA_OK;
    expect(ran && cria_trial_score(t, 0, t->n_checks).exact &&
               cria_trial_score(t, 0, t->n_checks).steady,
           t->options.key_type->name);
    cria_trial_free(t);
}

/* Each sequence gets a token, and then up to three, of which not all want outputs. */
static cria_status feed(cria_trial *t, cria_cache *cache, cria_sequence **sequences, int together,
                        results *out)
{
    for (int round = 0; round < 2; round++) {
        float *hidden = round ? *out->mixed : *out->decoded;
        cria_feed feeds[SEQUENCES];
        for (int i = 0; i < SEQUENCES; i++)
            feeds[i] = (cria_feed){sequences[i], t->tokens + i, round ? 1 + i % 3 : 1,
                                   round ? CRIA_MIN(i % 4, 1 + i % 3) : 1};
        for (int i = 0; i < SEQUENCES; i += together) {
            CRIA_TRY(
                cria_cache_run(cache, feeds + i, together, &(cria_batch){.hidden = hidden}, &err));
            hidden += feeds[i].outputs * WIDTH;
        }
    }
    return CRIA_OK;
}

static cria_status run_forks(cria_trial *t, cria_cache *cache, cria_sequence *past, int together,
                             results *out)
{
    cria_sequence *forks[SEQUENCES] = {0};
    cria_status status = CRIA_OK;
    for (int i = 0; i < SEQUENCES && status == CRIA_OK; i++)
        status = cria_sequence_fork(&forks[i], past, i * 127 % PAST, &err);
    if (status == CRIA_OK) status = feed(t, cache, forks, together, out);
    for (int i = 0; i < SEQUENCES; i++) cria_sequence_free(forks[i]);
    return status;
}

/* Leaves the results of one batch in `out`, and expects the same of each sequence alone. */
static void run_sequences(cria_trial *t, cria_device device, int multiprocessors, bool portable,
                          results *out)
{
    static results alone;
    cria_backend *backend = NULL;
    cria_cache *cache = NULL;
    cria_sequence *past = NULL;
    device.multiprocessors = multiprocessors;
    t->options.portable = portable;
    bool ran =
        cria_device_open(&backend, &device, &t->plan, &t->options, &err) == CRIA_OK &&
        cria_cache_open(&cache, backend, &t->plan, &t->options, UINT64_MAX, &err) == CRIA_OK &&
        cria_sequence_new(&past, cache, &err) == CRIA_OK;
    for (int at = 0; ran && at < PAST; at += MOST_TOKENS)
        ran = cria_cache_run(cache,
                             &(cria_feed){past, t->tokens + at, CRIA_MIN(PAST - at, MOST_TOKENS)},
                             1, &(cria_batch){0}, &err) == CRIA_OK;
    ran = ran && run_forks(t, cache, past, SEQUENCES, out) == CRIA_OK &&
          run_forks(t, cache, past, 1, &alone) == CRIA_OK;
    expect(ran && memcmp(out, &alone, sizeof alone) == 0, "the bits depend on the batch");
    cria_sequence_free(past);
    cria_cache_close(cache);
    if (backend) backend->calls->close(backend);
}

static void check_sequences(const cria_device *device)
{
    static results want, small, large;
    static int32_t tokens[PAST];
    cria_trial trial, *t = &trial;
    cria_trial_start(t, 1, &err);
    const cria_value x = cria_trial_input(t, 2 * SIZE, 1);
    cria_attention_op op = {{remember(t, x, x, (cria_state_info){.parts = 2})},
                            HEADS,
                            SIZE,
                            1,
                            cria_trial_floats(t, HEADS, 0, 9)};
    const cria_value queries = cria_trial_input(t, WIDTH, 1),
                     first = cria_attention(t->b, queries, op, 0, 0);
    /* A second layer makes the first run for the tokens that want no outputs too. */
    op.source[0] =
        remember(t, x, cria_slice(t->b, first, SIZE, 2 * SIZE), (cria_state_info){.parts = 2});
    t->plan.hidden = cria_add(t->b, first, cria_attention(t->b, queries, op, 0, 0));
    t->options = (cria_backend_options){.threads = 1,
                                        .max_tokens = MOST_TOKENS,
                                        .max_context = PAST + 4,
                                        .key_type = cria_type_find(CRIA_Q8_0),
                                        .value_type = cria_type_find(CRIA_F16)};
    t->tokens = tokens;
    for (int i = 0; i < PAST; i++) tokens[i] = (int32_t)cria_trial_below(t, CRIA_TRIAL_VOCABULARY);

    run_sequences(t, cria_cpu_device, 0, true, &want);
    run_sequences(t, *device, 132, true, &large);
    expect(memcmp(&large, &want, sizeof want) == 0, "not the CPU's bits");
    run_sequences(t, *device, 132, false, &large);
    run_sequences(t, *device, 1, false, &small);
    expect(memcmp(&large, &small, sizeof want) == 0, "the bits depend on the GPU's size");
    const bool has_matrices = !device->driver->compiles_late || device->f16_matrices.m;
    bool near = has_matrices == (memcmp(&large, &want, sizeof want) != 0);
    for (size_t i = 0; i < sizeof want / sizeof(float); i++)
        near &= fabsf(((float *)&large)[i] - ((float *)&want)[i]) < 3e-3f;
    expect(near, "the matrix units are not used, or are far from the CPU");
    cria_trial_free(t);
}

int main(int argc, char **argv)
{
#define ID(name, ...) CRIA_##name,
    static const cria_type types[] = {GPU_CACHE_TYPES(ID)};
    static cria_gpus gpus;
    expect(argc >= 2 && cria_gpus_add(&gpus, cria_gpu_driver_of(argv[1]), &err) == CRIA_OK &&
               gpus.count,
           "no device");
    if (faults) return 1;
    cria_device_hold(&gpus.list[0]);
    for (size_t i = 0; argc == 2 && i < CRIA_COUNT(types); i++)
        check_wild_values(&gpus.list[0], types[i], types[(i + 4) % CRIA_COUNT(types)]);
    check_sequences(&gpus.list[0]);
    cria_device_let_go(&gpus.list[0]);
    return faults != 0;
}
