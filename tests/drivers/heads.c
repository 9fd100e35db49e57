/* heads MODEL HEADS OUT DEPTH PARTS ID...: writes the draft heads' f32 logits, as raw floats. For
 * each token from the second on that has DEPTH - 1 after it, there are DEPTH rows: the guess at its
 * successor, then the next guesses, given that those before were right. With PARTS above 1, the
 * heads have a back end of their own, and the trunk's ops take turns on the others. */
#include <stdio.h>
#include <stdlib.h>

#include "arch/arch.h"
#include "backend/driver.h"
#include "place/context.h"
#include "place/local/composite.h"

static cria_error err;

static void must(cria_status status)
{
    if (status == CRIA_OK) return;
    (void)fprintf(stderr, "%s\n", err.message);
    exit(1);
}

static void write_guesses(const cria_context *context, const int32_t *ids, int count, int depth,
                          FILE *out)
{
    const cria_plan *plan = &context->model->plan;
    const size_t vocabulary = (size_t)context->model->vocabulary;
    const size_t width = (size_t)plan->values[plan->carried].width;
    float *logits = cria_alloc(vocabulary, sizeof *logits);
    float *chain = cria_alloc((size_t)depth + 1, width * sizeof *chain);
    cria_feed feed = {.outputs = 1};
    must(logits && chain ? cria_sequence_new(&feed.sequence, context->cache, &err)
                         : cria_fail_memory(&err));
    for (int read = 0; read + depth < count; read++) {
        feed = (cria_feed){feed.sequence, ids + read, .count = 1, .outputs = 1};
        must(cria_cache_run(context->cache, &feed, 1, &(cria_batch){.carried = chain}, &err));
        for (int pass = 1; pass <= depth; pass++) {
            const cria_batch batch = {.logits = logits,
                                      .draft = CRIA_MIN(pass, plan->n_drafts),
                                      .previous = chain,
                                      .carried = chain + (size_t)pass * width};
            feed =
                (cria_feed){feed.sequence, ids + read + 1, pass, .outputs = 1, .tentative = true};
            must(cria_cache_run(context->cache, &feed, 1, &batch, &err));
            (void)fwrite(logits, sizeof *logits, vocabulary, out);
        }
    }
    cria_sequence_free(feed.sequence);
    cria_free(chain);
    cria_free(logits);
}

static cria_status open_part(void *options, int part, cria_backend **out, const cria_plan *plan,
                             cria_error *why)
{
    (void)part;
    return cria_device_open(out, &cria_cpu_device, plan, options, why);
}

static void divide(cria_context *context, int parts)
{
    const cria_context whole = *context;
    const cria_plan *plan = &whole.model->plan;
    int *part_of = cria_alloc((size_t)plan->n_ops, sizeof *part_of);
    if (!part_of) exit(1);
    for (int i = 0; i < plan->n_ops; i++)
        part_of[i] = plan->ops[i].draft ? parts - 1 : i % (parts - 1);
    cria_context_close(context);
    *context = (cria_context){.model = whole.model, .options = whole.options};
    const cria_placement placement = {part_of, parts, open_part, &context->options};
    must(cria_composite_open(&context->backend, plan, &placement, &context->options, &err));
    must(cria_cache_open(&context->cache, context->backend, plan, &context->options, UINT64_MAX,
                         &err));
    cria_free(part_of);
}

int main(int argc, char **argv)
{
    enum { MOST_IDS = 512 };
    const int count = argc - 6;
    if (count < 1 || count > MOST_IDS) return 2;
    int32_t ids[MOST_IDS];
    for (int i = 0; i < count; i++) ids[i] = (int32_t)strtol(argv[6 + i], NULL, 10);

    cria_model *model;
    cria_gguf *heads;
    must(cria_model_open(&model, argv[1], &err));
    must(cria_gguf_open(&heads, argv[2], &err));
    cria_plan_free(&model->plan);
    must(cria_arch_build(&model->plan, model->gguf, heads, &err));
    if (!model->plan.n_drafts) must(cria_fail(&err, CRIA_BAD_MODEL, "there is no head"));

    const cria_type_info *f32 = cria_type_find(CRIA_F32);
    const cria_place_options options = {
        {.threads = 1, .max_tokens = 8, .key_type = f32, .value_type = f32},
        .offload.devices = "none"};
    cria_context context;
    must(cria_context_open(&context, model, &options, 0, &err));
    const int parts = (int)strtol(argv[5], NULL, 10);
    if (parts > 1) divide(&context, parts);
    FILE *out = fopen(argv[3], "wb");
    if (out) write_guesses(&context, ids, count, (int)strtol(argv[4], NULL, 10), out);
    cria_context_close(&context);
    cria_model_close(model);
    cria_gguf_close(heads);
    return !out || fclose(out) != 0;
}
