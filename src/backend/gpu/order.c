/* Which steps may pass each other, or run at once.
 *
 * Ops that need nothing from each other, such as a router and a shared
 * expert, first get room of their own in the frames and the scratch. That only makes chances. What
 * is safe is then read from the addresses that the steps really use. */
#include "backend/gpu/backend.h"

enum { KEPT_APART = 8 }; /* Ops that are further apart than this may share room. */

static bool reads_state(const cria_op *op, cria_state state)
{
    cria_state *sources[CRIA_OP_SOURCES];
    bool reads = op->state == state;
    for (int i = cria_op_sources((cria_op *)op, sources); i-- > 0;) reads |= *sources[i] == state;
    return state && reads;
}

/* Gathers keep their order too, which is the same all through the team. */
static bool share_state(const cria_op *a, const cria_op *b)
{
    return (a->kind == CRIA_OP_GATHER && b->kind == CRIA_OP_GATHER) || reads_state(a, b->state) ||
           reads_state(b, a->state);
}

/* Nothing passes a transfer, since the host takes its turn there. */
static bool needs(const cria_plan *plan, const cria_op *op, const cria_op *earlier)
{
    bool needed =
        op->kind == CRIA_OP_RECEIVE || earlier->kind == CRIA_OP_SEND || share_state(op, earlier);
    for (int i = 0; i < CRIA_OP_INPUTS; i++)
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
            needed |= op->in[i] && cria_whole(plan, op->in[i]) == earlier->out[o];
    return needed;
}

static bool has_one_use(const cria_plan *plan, cria_value value)
{
    int uses = (value == cria_whole(plan, plan->hidden)) + (value == plan->carried);
    for (int head = 0; head < plan->n_drafts; head++) uses += value == plan->drafts[head].carried;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        for (int i = 0; i < CRIA_OP_INPUTS; i++) uses += cria_whole(plan, op->in[i]) == value;
    return uses == 1;
}

static bool can_absorb(const cria_gpu_backend *g, int i)
{
    const cria_op *op = &g->plan->ops[i], *next = op + 1;
    const cria_gpu_op *kind = cria_gpu_kind(g, op);
    return kind && kind->absorbs && i + 1 < g->plan->n_ops && next->in[0] == op->out[0] &&
           next->draft == op->draft && kind->absorbs(g->plan, op, next) &&
           has_one_use(g->plan, op->out[0]);
}

/* Sets `beside` for step i, and lets the steps that it names last until then. */
static void find_independent(cria_gpu_backend *g, int i, cria_frame_wish *wishes)
{
    uint32_t needed = 0;
    for (int k = 0; k < CRIA_MIN(i, KEPT_APART); k++) {
        const int other = i - k - 1;
        if (needed >> k & 1 || needs(g->plan, &g->plan->ops[i], &g->plan->ops[other])) {
            needed |= ~g->steps[other].beside << (k + 1);
        } else {
            g->steps[i].beside |= 1u << k;
            wishes[other].end = i;
        }
    }
}

/* If experts live in the machine's memory, their results wait in the frames to be summed. Those are
 * large, and only there does a small batch leave room in one piece, which can keep experts. */
static int room_for_results(const cria_plan *plan, const cria_op *op)
{
    if (!op->in[2]) return 0;
    const int width = plan->values[op->out[0]].width;
    return CRIA_ROUND_UP(width, 4) - width + plan->values[op->in[1]].width * width;
}

bool cria_gpu_lay_out_frames(cria_gpu_backend *g)
{
    const cria_plan *plan = g->plan;
    cria_frame_wish *wishes = cria_arena_alloc(&g->arena, (size_t)plan->n_ops, sizeof *wishes);
    if (!wishes) return false;
    for (int i = 0; i < plan->n_ops; i++) {
        find_independent(g, i, wishes);
        g->steps[i].absorbs = can_absorb(g, i);
        if (g->steps[i].absorbs) wishes[i].end = i + 1;
        if (g->steps[i].ram) wishes[i].extra = room_for_results(plan, &plan->ops[i]);
    }
    if (cria_frames_lay_out(&g->layout, plan, wishes, &g->arena, NULL) != CRIA_OK) return false;
    /* Logits are made for a few rows at a time. */
    for (int i = 1; i < plan->n_ops; i++) {
        g->steps[i - 1].absorbs &= !g->layout.locations[plan->ops[i].out[0]].in_logits;
        g->steps[i].absorbed = g->steps[i - 1].absorbs;
    }
    return true;
}

uint64_t cria_gpu_scratch_start(const cria_gpu_backend *g, const cria_gpu_step *step)
{
    uint64_t start = 0;
    for (int k = 0; k < CRIA_MIN(step - g->steps, KEPT_APART); k++) {
        const cria_gpu_step *other = step - k - 1;
        if (step->beside >> k & 1 && other->scratch_end > other->scratch_start)
            start = CRIA_MAX(start, other->scratch_end);
    }
    return start;
}

typedef enum clash { NO_CLASH, IN_ROWS, ACROSS_ROWS } clash;

static cria_address end_of(const cria_gpu_backend *g, cria_value value)
{
    const uint64_t extra = (uint64_t)g->layout.locations[value].extra;
    return g->values[value].address + (g->values[value].width + extra) * sizeof(float);
}

static clash compare_values(const cria_gpu_backend *g, cria_value a, cria_value b)
{
    const gpu_value x = g->values[a], y = g->values[b];
    if (!a || !b || x.address >= end_of(g, b) || y.address >= end_of(g, a)) return NO_CLASH;
    return x.stride == y.stride ? IN_ROWS : ACROSS_ROWS;
}

static clash writes_over(const cria_gpu_backend *g, const cria_op *writer, const cria_op *other)
{
    clash worst = NO_CLASH;
    for (int o = 0; o < CRIA_OP_OUTPUTS && worst != ACROSS_ROWS; o++)
        for (int i = 0; i < CRIA_OP_INPUTS + CRIA_OP_OUTPUTS && writer->out[o]; i++) {
            const clash one =
                compare_values(g, writer->out[o],
                               i < CRIA_OP_INPUTS ? other->in[i] : other->out[i - CRIA_OP_INPUTS]);
            worst = CRIA_MAX(worst, one);
        }
    return worst;
}

/* All steps with experts in the machine's memory work in the same part of it. */
static clash compare_steps(const cria_gpu_backend *g, const cria_gpu_step *a,
                           const cria_gpu_step *b)
{
    if (share_state(a->op, b->op) || (a->ram && b->ram) ||
        CRIA_MAX(a->scratch_start, b->scratch_start) < CRIA_MIN(a->scratch_end, b->scratch_end))
        return ACROSS_ROWS;
    clash worst = NO_CLASH;
    for (const cria_op *x = a->op; x <= a->op + a->absorbs; x++)
        for (const cria_op *y = b->op; y <= b->op + b->absorbs; y++) {
            const clash forth = writes_over(g, x, y), back = writes_over(g, y, x);
            worst = CRIA_MAX(worst, CRIA_MAX(forth, back));
        }
    return worst;
}

void cria_gpu_order_step(const cria_gpu_backend *g, cria_gpu_step *step)
{
    for (int k = 0; k < CRIA_MIN(step - g->steps, CRIA_GPU_WINDOW); k++) {
        const clash worst = compare_steps(g, step, step - k - 1);
        step->follows |= (uint32_t)(worst != NO_CLASH) << k;
        step->crosses |= (uint32_t)(worst == ACROSS_ROWS) << k;
    }
}
