/* sparse_depth DEVICE: decodes with an indexer at depths of 8k and 128k. A few pages hold the rows
 * to find, and all the others are one block, which scores 0 and holds NaN for attention. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "place/check/trial.h"

enum { PAGES = 1024, NEEDLES = 3, SELECTED = 2 * CRIA_PAGE_TOKENS, HEADS = 2, SIZE = 32 };
enum { HAY = 0 }; /* A token. */

typedef struct step {
    float y[HEADS * SIZE];
    cria_op_profile attention, select;
} step;

static cria_error err = {"usage: sparse_depth DEVICE"};
static int faults;

static void expect(bool holds, const char *what)
{
    if (!holds) faults += printf("%s (%s)\n", what, err.message) > 0;
}

static cria_value positive(cria_trial *t, int width, float hay)
{
    const cria_tensor *table = cria_trial_tensor(t, CRIA_F32, width, CRIA_TRIAL_VOCABULARY);
    for (int i = 0; table && i < width * CRIA_TRIAL_VOCABULARY; i++) {
        float *x = (float *)table->file->data + i;
        *x = i / width == HAY ? hay : fabsf(*x);
    }
    return cria_embed(t->b, CRIA_VALUE_TOKEN, table, 1);
}

static void build(cria_trial *t)
{
    const cria_value queries = positive(t, HEADS * SIZE, 0);
    const cria_state index =
        cria_remember(t->b, positive(t, SIZE, 0), (cria_state_info){.format = CRIA_ROWS_INDEX});
    const cria_state rows = cria_remember(t->b, positive(t, SIZE, NAN), (cria_state_info){0});
    const cria_value picked =
        cria_select(t->b, queries, 0, (cria_select_op){index, HEADS, SELECTED});
    t->plan.hidden = cria_attention(t->b, queries,
                                    (cria_attention_op){{{rows, rows}}, HEADS, SIZE, 1}, picked, 0);
    t->options = (cria_backend_options){.threads = 1,
                                        .max_tokens = CRIA_PAGE_TOKENS,
                                        .max_context = PAGES * CRIA_PAGE_TOKENS,
                                        .key_type = cria_type_find(CRIA_F16),
                                        .value_type = cria_type_find(CRIA_F16),
                                        .profile = true,
                                        .portable = true};
}

/* Nothing depends on a row's position, so a page serves at any depth. */
static cria_status fill(cria_backend *backend, int number, cria_block *out)
{
    int32_t tokens[CRIA_PAGE_TOKENS];
    for (int i = 0; i < CRIA_PAGE_TOKENS; i++)
        tokens[i] = number ? 1 + (i + 40 * number) % (CRIA_TRIAL_VOCABULARY - 1) : HAY;
    CRIA_TRY(backend->calls->block_new(backend, 0, out, &err));
    const cria_span span = {tokens, .count = CRIA_PAGE_TOKENS, .pages = {out}};
    return cria_backend_run(backend, &(cria_batch){&span, 1}, &err);
}

static cria_status decode(const cria_plan *plan, cria_backend *backend, const cria_block *blocks,
                          int depth, step *out)
{
    cria_block pages[PAGES];
    for (int i = 0; i < depth; i++) pages[i] = blocks[0];
    for (int i = 1; i <= NEEDLES; i++) pages[depth * i / NEEDLES - 1] = blocks[i];
    const cria_span span = {&(int32_t){7}, depth * CRIA_PAGE_TOKENS - 1, 1, 1, {pages}};
    memset(backend->profile, 0, (size_t)plan->n_ops * sizeof *backend->profile);
    CRIA_TRY(cria_backend_run(backend, &(cria_batch){&span, 1, .hidden = out->y}, &err));
    for (int i = 0; i < plan->n_ops; i++) {
        if (plan->ops[i].kind == CRIA_OP_ATTENTION) out->attention = backend->profile[i];
        if (plan->ops[i].kind == CRIA_OP_SELECT) out->select = backend->profile[i];
    }
    return CRIA_OK;
}

/* A back end opens only if its device has every op. */
static void run(const cria_trial *t, const cria_device *device, step *shallow, step *deep)
{
    cria_backend *backend = NULL;
    cria_block blocks[1 + NEEDLES];
    bool ran = cria_device_open(&backend, device, &t->plan, &t->options, &err) == CRIA_OK;
    for (int i = 0; ran && i <= NEEDLES; i++) ran = fill(backend, i, &blocks[i]) == CRIA_OK;
    expect(ran && decode(&t->plan, backend, blocks, PAGES / 16, shallow) == CRIA_OK &&
               decode(&t->plan, backend, blocks, PAGES, deep) == CRIA_OK,
           device->name);
    if (backend) backend->calls->close(backend);
}

static void check(const step *got, const step *want, uint64_t depth)
{
    const uint64_t page = (uint64_t)CRIA_PAGE_TOKENS * SIZE;
    bool same = true;
    for (int i = 0; i < HEADS * SIZE; i++) same &= got->y[i] == want->y[i] && got->y[i] > 0;
    expect(same, "not the CPU's result, or a row that was not selected has counted");
    expect(got->attention.bytes == sizeof(uint16_t) * 2 * SELECTED * SIZE,
           "attention reads more than the selected keys and values");
    expect(got->select.multiplies == depth * page * HEADS, "the indexer does not score every row");
}

int main(int argc, char **argv)
{
    static cria_gpus gpus;
    static step want[2], got[2];
    expect(argc == 2 && cria_gpus_add(&gpus, cria_gpu_driver_of(argv[1]), &err) == CRIA_OK &&
               gpus.count,
           "no device");
    if (faults) return 1;
    cria_trial trial;
    cria_trial_start(&trial, 1, &err);
    build(&trial);
    cria_device_hold(&gpus.list[0]);
    run(&trial, &cria_cpu_device, &want[0], &want[1]);
    run(&trial, &gpus.list[0], &got[0], &got[1]);
    check(&got[0], &want[0], PAGES / 16);
    check(&got[1], &want[1], PAGES);
    expect(got[0].attention.barriers == got[1].attention.barriers, "attention's launches grow");
    cria_device_let_go(&gpus.list[0]);
    cria_trial_free(&trial);
    return faults != 0;
}
