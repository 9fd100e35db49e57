/* What a translated plan takes of memory. A plug-in does not say, so its part is an estimate. */
#include "backend/openvino/layout.h"
#include "backend/openvino/openvino.h"

/* The first two fit the CPU's plug-in of 2026.5, with AVX2. */
enum {
    RUNTIME_BYTES = 80 << 20, /* OpenVINO's own, with a plug-in, */
    LAYER_BYTES = 40 << 10,   /* and for each layer of a graph's XML, with its kernels. */
    WIDEST_COPIES = 4,        /* Of the widest value, at once. */
    SCORE_COPIES = 3,
};

/* The NPU's compiler spends 16 bytes on each scale. */
static size_t held_size(const cria_ov_target *target, const ir_piece *piece)
{
    if (!piece->matrix || target->plugin != CRIA_OV_NPU) return piece->size;
    const ov_layout layout = cria_ov_layout(target, piece->matrix, piece->layer);
    return piece->size +
           (layout.group ? 16 * (size_t)layout.rows * layout.columns / layout.group : 0);
}

/* The tensors of a run's ports, once a sequence has this length. */
static uint64_t ports_size(const cria_openvino *ov, const ov_run *run, int length)
{
    uint64_t size = 0;
    for (const ov_port *port = run->ports; port < run->ports + run->n_ports; port++)
        size += cria_ir_size(port->type, cria_ov_port_sizes(ov, port, run->most, length));
    return size;
}

/* Its scores, and its keys and values as floats. */
static uint64_t attention_floats(const cria_openvino *ov, const cria_attention_op *how, int length)
{
    const ov_port port = {.shape = IR_LIST(OV_SEEN), .window = how->source->window};
    const cria_state_info *keys = &ov->plan->states[how->source->keys];
    const int64_t seen = cria_ov_port_sizes(ov, &port, ov->tile, length).at[0];
    const int64_t scores = port.window ? ov->tile * seen : cria_ov_most_scores(ov, seen);
    return (uint64_t)(SCORE_COPIES * scores * how->heads +
                      seen * keys->parts * (keys->width + how->value_size));
}

/* Each graph has its own room for the tensors within it, which its ops use in turn. */
static uint64_t inner_size(const cria_openvino *ov, const ov_run *run, int length)
{
    uint64_t most = 0;
    for (const cria_op *op = ov->plan->ops + run->first; op < ov->plan->ops + run->end; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = cria_op_matrices(op, matrices); m-- > 0;)
            most = CRIA_MAX(most, (uint64_t)WIDEST_COPIES * run->most * matrices[m]->rows);
        if (op->kind == CRIA_OP_ATTENTION)
            most = CRIA_MAX(most, attention_floats(ov, &op->attention, length));
    }
    return most * sizeof(float);
}

/* While it is prepared, a run has its constants beside the plug-in's copy. With no folder to keep
 * graphs in, they all stay. */
static uint64_t spare_copies(const cria_openvino *ov)
{
    uint64_t all = 0, most = 0;
    for (const ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++) {
        all += run->ir.size;
        most = CRIA_MAX(most, run->ir.size);
    }
    return ov->target.options.kernel_folder ? most : all;
}

/* Past the usual context only the CPU's tensors grow, since the others' have one shape. */
cria_device_needs cria_ov_needs(const cria_openvino *ov)
{
    const int longest = ov->target.options.max_context, asked = ov->target.options.usual_context;
    const int usual = asked ? CRIA_MIN(asked, longest) : longest;
    cria_device_needs needs = {.geometry = ov->backend.geometry};
    needs.ram_scratch = RUNTIME_BYTES + ov->backend.memory.scratch + spare_copies(ov);
    for (const ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++) {
        for (size_t i = 0; i < run->ir.n_pieces; i++)
            needs.weights += held_size(&ov->target, &run->ir.pieces[i]);
        const uint64_t ports = ports_size(ov, run, usual), all = ports + inner_size(ov, run, usual);
        needs.scratch += all;
        needs.growth += ports_size(ov, run, longest) + inner_size(ov, run, longest) - all;
        needs.ram_scratch += LAYER_BYTES * run->ir.n_layers;
        if (ov->target.device.kind == CRIA_DEVICE_DISCRETE) needs.ram_scratch += ports;
    }
    return needs;
}
