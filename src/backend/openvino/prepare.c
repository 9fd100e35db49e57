/* Makes each run ready in turn: compiled, connected to its ports, and tried. */
#include "backend/openvino/openvino.h"

/* A check's probes are made in memory, and are neither told apart nor worth keeping. */
static bool is_from_files(const cria_openvino *ov)
{
    bool found = false;
    for (const cria_op *op = ov->plan->ops; op < ov->plan->ops + ov->plan->n_ops; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = cria_op_matrices(op, matrices); m-- > 0; found = true)
            if (!matrices[m]->tensor->file->path) return false;
    }
    return found;
}

static cria_error name_of(const cria_openvino *ov, const ov_run *run, int number)
{
    int first = -1, last = -1;
    for (const cria_op *op = ov->plan->ops + run->first; op < ov->plan->ops + run->end; op++) {
        if (first < 0) first = op->layer;
        last = CRIA_MAX(last, op->layer);
    }
    cria_error name;
    if (first < 0) cria_error_set(&name, run->need == CRIA_NEED_ALL ? "the input" : "the output");
    else if (first == last) cria_error_set(&name, "layer %d", first);
    else cria_error_set(&name, "layers %d to %d", first, last);
    cria_error_set(&name, "graph %d of %d (%s)", number, ov->n_runs, name.message);
    return name;
}

static cria_status connect_ports(cria_openvino *ov, ov_run *run, cria_error *err)
{
    const cria_ov_api *api = ov->target.api;
    const int last = ov->target.options.max_context;
    size_t inputs = 0, outputs = 0;
    for (ov_port *port = run->ports; port < run->ports + run->n_ports; port++) {
        if (port->is_output ? api->get_output(run->program.request, outputs++, &port->tensor)
                            : api->get_input(run->program.request, inputs++, &port->tensor))
            return cria_ov_fail(api, "cannot reach a tensor of OpenVINO's", err);
        const ov_port past = {.shape = IR_LIST(OV_PAST), .window = port->window};
        port->n_stamps = 1;
        for (int i = 0; i < port->shape.count; i++)
            if (port->shape.at[i] == OV_PAST)
                port->n_stamps += (size_t)cria_ov_port_sizes(ov, &past, 0, last).at[0] / ov->tile;
        port->stamps = cria_arena_alloc(&ov->arena, port->n_stamps, sizeof *port->stamps);
        if (!port->stamps) return cria_fail_memory(err);
    }
    return CRIA_OK;
}

static cria_status prepare(cria_openvino *ov, ov_run *run, int number, ov_shelf *shelf,
                           cria_error *err)
{
    cria_ov_program *program = &run->program;
    const cria_error name = name_of(ov, run, number);
    CRIA_TRY(cria_ov_compile(program, &ov->target, &run->ir, name.message, shelf, err));
    cria_ir_free(&run->ir);
    CRIA_TRY(connect_ports(ov, run, err));
    CRIA_TRY(cria_ov_try_shapes(ov, run, err));
    if (program->file.data) cria_os_evict(program->file.data, program->file.size);
    return CRIA_OK;
}

/* A run's weights are in memory twice until it is ready. The last has the largest matrix, so it
 * goes first. */
cria_status cria_ov_prepare_runs(cria_openvino *ov, cria_error *err)
{
    const cria_backend_options *options = &ov->target.options;
    ov_shelf shelf = {is_from_files(ov) ? options->kernel_folder : NULL};
    cria_status status = CRIA_OK;
    for (int i = 0; status == CRIA_OK && i < ov->n_runs; i++)
        status = prepare(ov, &ov->runs[(i ? i : ov->n_runs) - 1], i + 1, &shelf, err);
    cria_progress_show(options->progress, NULL);
    if (*shelf.trouble.message)
        cria_error_add(&ov->backend.notice,
                       "%s cannot keep its graphs on disk, so it starts slowly and may hold the "
                       "weights twice: %s",
                       ov->target.device.name, shelf.trouble.message);
    return status;
}
