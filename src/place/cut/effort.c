#include "place/cut/effort.h"

#include "backend/pages.h"

/* Only ratios between the layers of one model matter, so these need not be close. */
enum { PROMPT_BATCH = 512, STEP_TOKENS = 4, USUAL_DEPTH = 4096 };
/* In multiply-adds of quantized weights: one of floats, and reading a byte, on Zen 3; and reading a
 * byte, by the stated rates of a 4090. */
static const double FLOAT_COST = 2.5, BYTE_COST = 8, GPU_BYTE_COST = 64;

static int usual_context(const cria_backend_options *options)
{
    const int asked = options->usual_context;
    return asked ? CRIA_MIN(asked, options->max_context) : options->max_context;
}

static double row_size(const cria_state_info *state, const cria_backend_options *options)
{
    if (state->kind == CRIA_STATE_FIXED) return (double)state->parts * state->width * sizeof(float);
    const cria_type_info *type = cria_rows_type(options, state);
    return (double)state->parts * (double)cria_type_size(type, (size_t)state->width);
}

double cria_state_size(const cria_state_info *state, const cria_backend_options *options)
{
    if (state->kind == CRIA_STATE_FIXED) return 2 * row_size(state, options);
    int64_t reach = usual_context(options);
    if (state->horizon) reach = CRIA_MIN(reach, (int64_t)state->horizon + options->max_tokens);
    const int64_t rows =
        (CRIA_ROUND_UP(reach, CRIA_PAGE_TOKENS) + CRIA_PAGE_TOKENS) / state->stride;
    return (double)rows * row_size(state, options);
}

static bool is_in_ram(const cria_tensor *tensor, const cria_backend_options *options)
{
    for (int i = 0; i < options->n_ram_experts; i++)
        if (options->ram_experts[i] == tensor) return true;
    return false;
}

/* Each token meets `used` of the stack's matrices. */
static void add_matrix(cria_effort *effort, const cria_matrix *matrix, int used, double byte_cost,
                       const cria_backend_options *options)
{
    const cria_type_info *type = matrix->tensor->type;
    const double size = (double)cria_type_size(type, (size_t)matrix->columns) * matrix->rows;
    const double products = (double)matrix->columns * matrix->rows * used;
    effort->prompt += products * (type->block == 1 ? FLOAT_COST : 1) +
                      size * matrix->count * byte_cost / PROMPT_BATCH;
    effort->step += size * CRIA_MIN(matrix->count, used * STEP_TOKENS);
    if (!is_in_ram(matrix->tensor, options)) effort->weights += size * matrix->count;
}

/* A token does `products` with each of up to `most` rows of a state, or with all if that is 0. */
static void add_rows(cria_effort *effort, const cria_state_info *state, int most, int products,
                     const cria_backend_options *options)
{
    int rows = CRIA_MIN(USUAL_DEPTH, usual_context(options) / 2) / state->stride + 1;
    if (most) rows = CRIA_MIN(rows, most);
    effort->prompt += FLOAT_COST * rows * products;
    effort->step += row_size(state, options) * rows * STEP_TOKENS;
}

static void add_attention(cria_effort *effort, const cria_plan *plan, const cria_op *op,
                          const cria_backend_options *options)
{
    for (int s = 0; s < 2 && op->attention.source[s].keys; s++) {
        const cria_source *source = &op->attention.source[s];
        const int most = op->in[1 + s] ? plan->values[op->in[1 + s]].width : source->window;
        add_rows(effort, &plan->states[source->keys], most, plan->values[op->in[0]].width, options);
        add_rows(effort, &plan->states[source->values], most, plan->values[op->out[0]].width,
                 options);
    }
}

cria_effort cria_op_effort(const cria_plan *plan, const cria_op *op, const cria_need *needs,
                           const cria_backend_options *options, bool on_gpu)
{
    cria_effort effort = {0};
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    int used = op->kind == CRIA_OP_LINEAR ? CRIA_MAX(op->linear.groups, 1) : 1;
    if (cria_has_experts(op)) used = plan->values[op->in[1]].width;
    for (int m = cria_op_matrices(op, matrices); m-- > 0;)
        add_matrix(&effort, matrices[m], used, on_gpu ? GPU_BYTE_COST : BYTE_COST, options);
    if (op->kind == CRIA_OP_ATTENTION) add_attention(&effort, plan, op, options);
    if (op->kind == CRIA_OP_SELECT)
        add_rows(&effort, &plan->states[op->select.keys], 0, plan->values[op->in[0]].width,
                 options);
    if (op->state && plan->states[op->state].kind == CRIA_STATE_FIXED) {
        /* A recurrence decays, reads, writes and reads again each of its values. */
        const double size = row_size(&plan->states[op->state], options);
        effort.prompt += FLOAT_COST * 4 * size / sizeof(float);
        effort.step += 2 * size * STEP_TOKENS;
    }
    if (cria_op_need(op, needs) != CRIA_NEED_ALL) effort.prompt = 0;
    return effort;
}
