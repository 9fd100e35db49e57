#include "backend/openvino/compile.h"

#include <stdio.h>
#include <string.h>

#include "backend/openvino/weights.h"

static cria_status write_constants(cria_ov_program *program, const cria_ov_target *target,
                                   const cria_ir *ir, cria_error *err)
{
    uint8_t *constants = program->constants = cria_pages_alloc(program->size = ir->size + 1, false);
    if (!constants) return cria_fail_memory(err);
    for (const ir_piece *piece = ir->pieces; piece < ir->pieces + ir->n_pieces; piece++)
        if (piece->bytes) memcpy(constants + piece->offset, piece->bytes, piece->size);
        else CRIA_TRY(cria_ov_matrix_write(target, piece, constants + piece->offset, err));
    return CRIA_OK;
}

static cria_status compile(cria_ov_program *out, const cria_ov_target *target, cria_text xml,
                           cria_error *err)
{
    const cria_ov_api *api = target->api;
    ov_tensor *constants = NULL;
    ov_model *model = NULL;
    int64_t size = (int64_t)out->size;
    char threads[16];
    (void)snprintf(threads, sizeof threads, "%d", target->options.threads);
    const bool failed = api->wrap(OV_BYTES, (ov_shape){1, &size}, out->constants, &constants) ||
                        api->read(api->core, xml.data, xml.size, constants, &model) ||
                        api->compile(api->core, model, cria_ov_device_name(target),
                                     target->plugin == CRIA_OV_CPU ? 6 : 0, &out->compiled,
                                     "INFERENCE_PRECISION_HINT", "f32", "INFERENCE_NUM_THREADS",
                                     threads, "ENABLE_CPU_PINNING", "NO") ||
                        api->create_request(out->compiled, &out->request);
    const cria_status status = failed ? cria_ov_fail(api, "cannot compile", err) : CRIA_OK;
    api->free_model(model);
    api->free_tensor(constants);
    return status;
}

cria_status cria_ov_compile(cria_ov_program *out, const cria_ov_target *target, const cria_ir *ir,
                            cria_error *err)
{
    cria_buffer xml = {0};
    cria_status status = cria_ir_finish(ir, &xml) ? CRIA_OK : cria_fail_memory(err);
    if (status == CRIA_OK) status = write_constants(out, target, ir, err);
    if (status == CRIA_OK) status = compile(out, target, cria_buffer_text(&xml), err);
    cria_buffer_free(&xml);
    return status;
}

void cria_ov_program_close(cria_ov_program *program, const cria_ov_target *target)
{
    if (program->request) target->api->free_request(program->request);
    if (program->compiled) target->api->free_compiled(program->compiled);
    if (program->constants) cria_pages_free(program->constants, program->size);
}
