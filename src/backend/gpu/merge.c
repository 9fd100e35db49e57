/* Puts commands into launches. Each in turn moves up past the launches that it does not depend on,
 * and joins the earliest that can take it; failing that, it becomes a launch where it stops. So it
 * never comes before a command that it depends on, and shares a launch with one only where a
 * group's barrier is enough to order the two. */
#include <string.h>

#include "backend/gpu/commands.h"

typedef enum dependence {
    NONE,
    BY_ROW, /* Only on what was done for the same token. */
    WHOLE,
} dependence;

/* Whether group r of a row job works for the batch's row r. */
static bool is_aligned(const cria_gpu_command *c)
{
    return c->kernel->form == CRIA_GPU_ROWS && c->grid[1] == c->order.rows;
}

static dependence depends(const cria_gpu_command *later, const cria_gpu_command *earlier)
{
    if (later < earlier) return depends(earlier, later); /* It has been passed. */
    const uint32_t back = later->order.step - earlier->order.step - 1;
    bool crosses = true;
    if (later->order.step == earlier->order.step) {
        if (later->level == earlier->level) return NONE;
        crosses = false;
    } else if (later->order.step && earlier->order.step && back < CRIA_GPU_WINDOW) {
        if (!(later->order.follows >> back & 1)) return NONE;
        crosses = later->order.crosses >> back & 1;
    }
    if (later->kernel->form != CRIA_GPU_ROWS || earlier->kernel->form != CRIA_GPU_ROWS)
        return WHOLE;
    const bool one_group = later->grid[1] == 1 && earlier->grid[1] == 1;
    return one_group || (!crosses && is_aligned(later) && is_aligned(earlier)) ? BY_ROW : WHOLE;
}

static dependence depends_on_launch(const cria_gpu_command *c, const cria_gpu_merged *launch)
{
    dependence most = NONE;
    for (const cria_gpu_member *m = launch->first; m; m = m->next) {
        const dependence one = depends(c, m->command);
        most = CRIA_MAX(most, one);
    }
    return most;
}

static bool has_room(const cria_gpu_run *run, const cria_gpu_merged *launch,
                     const cria_gpu_command *c, dependence how)
{
    const cria_gpu_command *first = launch->first->command;
    if (first->kernel->code != c->kernel->code) return false;
    if (c->kernel->form == CRIA_GPU_FEW) return launch->count < GPU_FEW_JOBS;
    const bool sliced =
        cria_gpu_slices_of(run, c) > 1; /* No barrier orders one slice with another. */
    return c->kernel->form == CRIA_GPU_ROWS && launch->count < GPU_ROW_JOBS &&
           sliced == (cria_gpu_slices_of(run, first) > 1) && (!sliced || how == NONE);
}

/* A job needs no barrier for those before the latest one. */
static void join(cria_gpu_merged *launch, cria_gpu_member *added)
{
    cria_gpu_member **end = &launch->first;
    for (; *end; end = &(*end)->next)
        added->waits =
            (added->waits && !(*end)->waits) || depends(added->command, (*end)->command) != NONE;
    *end = added;
    launch->count++;
}

static void place(cria_gpu_run *run, cria_gpu_member *member)
{
    cria_gpu_merged *at = run->launches + run->n_launches, *chosen = NULL;
    for (; at > run->launches; at--) {
        const dependence how = depends_on_launch(member->command, at - 1);
        if (how != WHOLE && has_room(run, at - 1, member->command, how)) chosen = at - 1;
        if (how != NONE) break;
    }
    if (!chosen) {
        memmove(at + 1, at, (size_t)(run->launches + run->n_launches++ - at) * sizeof *at);
        *(chosen = at) = (cria_gpu_merged){0};
    }
    join(chosen, member);
}

/* A launch needs no barrier for those before the latest one. */
static void find_waits(cria_gpu_run *run)
{
    const cria_gpu_merged *latest = run->launches;
    for (cria_gpu_merged *launch = run->launches; launch < run->launches + run->n_launches;
         launch++) {
        launch->waits = launch == run->launches;
        for (const cria_gpu_merged *other = launch; !launch->waits && other-- > latest;)
            for (const cria_gpu_member *m = launch->first; m; m = m->next)
                launch->waits |= depends_on_launch(m->command, other) != NONE;
        if (launch->waits) latest = launch;
    }
}

void cria_gpu_merge(cria_gpu_run *run)
{
    run->n_launches = 0;
    for (int i = 0; i < run->n_commands; i++) place(run, &run->members[i]);
    find_waits(run);
}
