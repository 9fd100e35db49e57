/* The ops that a GPU has, and the limits of their kernels. */
#include "backend/gpu/backend.h"
#include "backend/pages.h"

enum { LARGEST_SINKHORN = 16 };

/* clang-format off */
#define OPS(X)                                                                              \
    X(NORM, norm) X(ROUTE, route) X(STORE, store) X(COMPRESS, compress) X(SINKHORN, sinkhorn)      \
    X(CONVOLUTION, convolution) X(NGRAM, ngram) X(MAP, map) X(ADD, add) X(MULTIPLY, multiply)      \
    X(MIX, mix) X(JOIN, join) X(SPLIT, split) X(DOT, dot) X(SEND, send) X(RECEIVE, receive)      \
    X(GATHER, gather) X(EMBED, embed) X(LINEAR, linear) X(FFN, ffn) X(FFN_UP, ffn)                 \
    X(FFN_DOWN, ffn) X(ROPE, rope) X(ATTENTION, attention) X(SELECT, select) X(DELTA, delta)
/* clang-format on */

#define DECLARE(kind, name) extern const cria_gpu_op cria_gpu_##name;
OPS(DECLARE)

#define ROW(kind, name) [CRIA_OP_##kind] = &cria_gpu_##name,
const cria_gpu_op *const cria_gpu_ops[CRIA_OP_KINDS] = {OPS(ROW)};

#define REFUSE(...) (cria_error_set(why, __VA_ARGS__), false)

/* A tile goes up in one piece. */
static bool takes_weights(const cria_tensor *tensor, int columns, cria_error *why)
{
    if (!cria_gpu_has_type(tensor->type)) return REFUSE("has no kernel for %s", tensor->type->name);
    return cria_gpu_tile_size(tensor->type, columns, GPU_TILE) <= CRIA_STAGING_SIZE ||
           REFUSE("cannot load rows of %d weights", columns);
}

static bool takes_count(int count, int most, const char *things, cria_error *why)
{
    return count <= most || REFUSE("takes %d %s, and the model has %d", most, things, count);
}

/* One kernel reads both sources. */
static bool takes_sources(const cria_plan *plan, const cria_source sources[2],
                          const cria_backend_options *options, cria_error *why)
{
#define TYPE(state) cria_rows_type(options, &plan->states[state])
    return !sources[1].keys ||
           (TYPE(sources[0].keys) == TYPE(sources[1].keys) &&
            TYPE(sources[0].values) == TYPE(sources[1].values)) ||
           REFUSE("needs -ctk and -ctv to be the same for this model");
}

bool cria_gpu_supports(const cria_device *device, const cria_plan *plan, const cria_op *op,
                       const cria_backend_options *options, cria_error *why)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    (void)device;
    if (!cria_gpu_ops[op->kind]) return REFUSE("has no op named %s", cria_op_name(op->kind));
    for (int m = cria_op_matrices(op, matrices); m-- > 0;)
        if (!takes_weights(matrices[m]->tensor, matrices[m]->columns, why) ||
            (cria_is_ffn(op) && !takes_count(matrices[m]->count, GPU_EXPERTS, "experts", why)))
            return false;
    switch (op->kind) {
    case CRIA_OP_EMBED: return takes_weights(op->embed.table, (int)op->embed.table->shape[0], why);
    case CRIA_OP_ROUTE:
        return takes_count(plan->values[op->in[0]].width, GPU_EXPERTS, "experts", why);
    case CRIA_OP_SINKHORN: return takes_count(op->sinkhorn.size, LARGEST_SINKHORN, "streams", why);
    case CRIA_OP_ATTENTION: return takes_sources(plan, op->attention.source, options, why);
    default: return true;
    }
}
