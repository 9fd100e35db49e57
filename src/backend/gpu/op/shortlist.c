/* Gives the host only the best logits of each row. The kernel writes straight to its memory. */
#include "backend/gpu/backend.h"
#include "backend/gpu/records/rows.h"

enum { MAXIMA, COUNTERS };

_Static_assert(CRIA_SHORTLIST_ROWS <= (int)CRIA_LOGIT_ROWS, "the rows are on the device together");

static u32 count_groups(u32 vocabulary)
{
    return CRIA_CEIL_DIV(vocabulary, GPU_SHORTLIST_SHARES * GPU_SHORTLIST_SHARE);
}

static void launch(cria_gpu_backend *g, const cria_gpu_step *step, gpu_value logits, int rows,
                   int size, cria_candidate *best)
{
    const size_t bytes = (size_t)rows * (size_t)size * sizeof *best;
    const cria_staged staged = cria_gpu_stage(&g->gpu, bytes);
    const gpu_shortlist_arguments a = {
        logits,         step->data[MAXIMA], step->data[COUNTERS],
        staged.address, (u32)size,          count_groups(logits.width)};
    CRIA_DISPATCH(g, step->kernels[0], a, (cria_grid){a.groups, (uint64_t)rows, 1});
    cria_gpu_read_back(&g->gpu, best, staged, bytes);
}

/* The first-start check knows only ops, so this kernel is tried here, on the numbers below the
 * vocabulary's size, shuffled by a prime that is above it. */
static bool passes_trial(cria_gpu_backend *g, const cria_gpu_step *step, u32 vocabulary)
{
    const uint64_t prime = 1000003;
    const int size = (int)CRIA_MIN(vocabulary, CRIA_MAX_SHORTLIST);
    const cria_staged row = cria_gpu_stage(&g->gpu, vocabulary * sizeof(float));
    cria_candidate best[CRIA_MAX_SHORTLIST] = {0};
    for (u32 i = 0; row.data && i < vocabulary; i++)
        ((float *)row.data)[i] = (float)(i * prime % vocabulary);
    cria_gpu_copy(&g->gpu, g->logits, row.address, vocabulary * sizeof(float));
    cria_gpu_barrier(&g->gpu);
    launch(g, step, (gpu_value){g->logits, vocabulary, vocabulary}, 1, size, best);
    cria_gpu_finish(&g->gpu);
    for (u32 i = 0, want = vocabulary - 1; i < (u32)size; i++, want--)
        if (best[i].logit != (float)want || (u32)best[i].token * prime % vocabulary != want)
            return false;
    return true;
}

void cria_gpu_prepare_shortlists(cria_gpu_backend *g, u32 vocabulary)
{
    cria_gpu_step *step = &g->shortlist;
    const uint64_t rows = (uint64_t)CRIA_MIN(g->options.max_tokens, CRIA_SHORTLIST_ROWS);
    const uint64_t groups = count_groups(vocabulary);
    if (groups == 0 || groups > GPU_SHORTLIST_GROUPS) return;
    step->kernels[0] = CRIA_KERNEL(g, shortlist, 0);
    step->data[MAXIMA] = cria_gpu_take(&g->gpu, rows * groups * GPU_SHORTLIST_SHARES * sizeof(u64));
    step->data[COUNTERS] = cria_gpu_take(&g->gpu, rows * sizeof(u32));
    cria_gpu_clear(&g->gpu, step->data[COUNTERS], rows * sizeof(u32));
    if (!cria_gpu_works(&g->gpu) || passes_trial(g, step, vocabulary)) return;
    step->kernels[0] = NULL;
    cria_error_add(
        &g->backend.notice,
        "a kernel failed its check on %s, so all the logits are copied back; update its driver",
        g->gpu.info.name);
}

bool cria_gpu_shortlist(cria_gpu_backend *g, gpu_value logits, cria_shortlists *out)
{
    const cria_gpu_step *step = &g->shortlist;
    if (!step->kernels[0] || g->n_wanted > CRIA_SHORTLIST_ROWS || (u32)out->size > logits.width)
        return false;
    launch(g, step, logits, g->n_wanted, out->size, out->best);
    return true;
}
