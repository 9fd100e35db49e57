/* Puts commands into launches. Each in turn moves up past the launches that it does not depend on,
 * and joins the earliest that can take it; failing that, it becomes a launch where it stops. So it
 * never comes before a command that it depends on, and shares a launch with one only where a
 * group's barrier is enough to order the two. */
#include <string.h>

#include "backend/cuda/device.h"
#include "backend/gpu/records/jobs.h"

typedef enum dependence {
    NONE,
    BY_ROW, /* Only on what was done for the same token. */
    WHOLE,
} dependence;

/* Whether group r of a row job works for the batch's row r. */
static bool is_aligned(const cuda_command *c)
{
    return c->kernel->form == CUDA_ROWS && cria_cuda_rows_of(c) == c->order.rows;
}

static dependence depends(const cuda_command *later, const cuda_command *earlier)
{
    const uint32_t back = later->order.step - earlier->order.step - 1;
    bool crosses = true;
    if (later->order.step == earlier->order.step) {
        if (later->level == earlier->level) return NONE;
        crosses = false;
    } else if (later->order.step && earlier->order.step && back < CRIA_GPU_WINDOW) {
        if (!(later->order.follows >> back & 1)) return NONE;
        crosses = later->order.crosses >> back & 1;
    }
    if (later->kernel->form != CUDA_ROWS || earlier->kernel->form != CUDA_ROWS) return WHOLE;
    const bool one_group = cria_cuda_rows_of(later) == 1 && cria_cuda_rows_of(earlier) == 1;
    return one_group || (!crosses && is_aligned(later) && is_aligned(earlier)) ? BY_ROW : WHOLE;
}

static dependence depends_on_launch(const cuda_command *c, const cuda_launch *launch)
{
    dependence most = NONE;
    for (const cuda_member *m = launch->first; m; m = m->next) {
        const dependence one = depends(c, m->command);
        most = CRIA_MAX(most, one);
    }
    return most;
}

static bool has_room(const cuda_launch *launch, const cuda_command *c, dependence how)
{
    const cuda_command *first = launch->first->command;
    if (first->kernel->function != c->kernel->function) return false;
    if (c->kernel->form == CUDA_FEW) return launch->count < GPU_FEW_JOBS;
    const bool sliced = cria_cuda_slices_of(c) > 1; /* No barrier orders one slice with another. */
    return c->kernel->form == CUDA_ROWS && launch->count < GPU_ROW_JOBS &&
           sliced == (cria_cuda_slices_of(first) > 1) && (!sliced || how == NONE);
}

/* A job needs no barrier for those before the latest one. */
static void join(cuda_launch *launch, cuda_member *added)
{
    cuda_member **end = &launch->first;
    for (; *end; end = &(*end)->next)
        added->waits =
            (added->waits && !(*end)->waits) || depends(added->command, (*end)->command) != NONE;
    *end = added;
    launch->count++;
}

static void place(cria_gpu_device *d, cuda_member *member)
{
    cuda_launch *at = d->launches + d->n_launches, *chosen = NULL;
    for (; at > d->launches; at--) {
        const dependence how = depends_on_launch(member->command, at - 1);
        if (how != WHOLE && has_room(at - 1, member->command, how)) chosen = at - 1;
        if (how != NONE) break;
    }
    if (!chosen) {
        memmove(at + 1, at, (size_t)(d->launches + d->n_launches++ - at) * sizeof *at);
        *(chosen = at) = (cuda_launch){0};
    }
    join(chosen, member);
}

void cria_cuda_merge(cria_gpu_device *d)
{
    const uint64_t *at = d->commands;
    d->n_launches = 0;
    for (cuda_member *member = d->members; member < d->members + d->n_commands; member++) {
        *member = (cuda_member){(const cuda_command *)at};
        at += cria_cuda_command_size(member->command) / sizeof *at;
        place(d, member);
    }
}
