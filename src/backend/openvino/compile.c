#include "backend/openvino/compile.h"

#include "backend/openvino/constants.h"
#include "backend/openvino/plugin.h"

#define REMEDY "update OpenVINO and the device's driver, try a smaller -c, or use -dev none"

enum {
    QUICK_BYTES = 32 << 20, /* The CPU's plug-in compiles fewer constants within a second or so. */
    NPU_GROWTH = 2,         /* Its compiler may widen each weight this much. */
};

typedef struct job {
    cria_ov_program *out;
    const cria_ov_target *target;
    const cria_ir *ir;
    const char *name;
    ov_shelf *shelf;
    cria_buffer xml;
    XXH128_hash_t key;
} job;

static cria_status make_key(job *j, cria_error *err)
{
    cria_buffer facts = {0};
    cria_buffer_add(&facts, j->xml.data, j->xml.size);
    cria_ov_plugin_describe(j->target, &facts);
    cria_status status = cria_ov_constants_describe(j->target, j->ir, &facts, err);
    if (status == CRIA_OK && facts.failed) status = cria_fail_memory(err);
    j->key = XXH3_128bits(facts.data, facts.size);
    cria_buffer_free(&facts);
    return status;
}

static void announce(const job *j, bool is_kept)
{
    const char *verb = is_kept ? "loading" : "compiling", *device = j->target->device.name;
    cria_error doing, last_words;
    cria_error_set(&doing, "%s %s for %s", verb, j->name, device);
    cria_error_set(&last_words, "OpenVINO crashed while %s", doing.message);
    if (is_kept)
        cria_error_add(&last_words, "delete %s", cria_ov_shelf_path(j->shelf, j->key).text);
    cria_error_add(&last_words, REMEDY);
    const bool is_slow =
        !is_kept && (j->target->plugin != CRIA_OV_CPU || j->ir->size > QUICK_BYTES);
    cria_progress_show(j->target->options.progress,
                       &(cria_chore){doing.message, is_slow, last_words.message});
}

/* The cause is cut short, so that the remedy always has room. */
static cria_status fail(const job *j, const char *verb, cria_error *err)
{
    cria_error what, cause;
    cria_error_set(&what, "%s cannot %s %s", j->target->device.name, verb, j->name);
    const cria_status status = cria_ov_fail(j->target->api, what.message, &cause);
    return cria_fail(err, status, "%.420s; " REMEDY, cause.message);
}

static cria_status lay_out(const job *j, cria_error *err)
{
    cria_ov_program *out = j->out;
    out->size = j->ir->size + 1; /* A tensor may not be empty. */
    if (!(out->constants = cria_pages_alloc(out->size, true))) return cria_fail_memory(err);
    return cria_ov_constants_fill(j->target, j->ir, out->constants, err);
}

static cria_status compile(const job *j, cria_error *err)
{
    cria_ov_program *out = j->out;
    const ov_mapping from = out->file.data ? out->file : (ov_mapping){out->constants, out->size};
    return cria_ov_plugin_compile(j->target, cria_buffer_text(&j->xml), from.data, from.size,
                                  &out->compiled)
               ? CRIA_OK
               : fail(j, "compile", err);
}

/* The CPU's plug-in compiles quickly, and must not hold a copy of the file. An import also loses
 * what a graph's variable is for: see weights.c. */
static bool keeps_constants(const job *j)
{
    return j->target->plugin == CRIA_OV_CPU &&
           (j->target->api->import_may_copy || j->ir->has_variable);
}

/* Replaces what the program has by `file`, which it takes. */
static bool adopt(const job *j, ov_mapping file)
{
    ov_compiled *imported = NULL;
    if (!keeps_constants(j) && !cria_ov_plugin_import(j->target, file.data, file.size, &imported)) {
        cria_ov_unmap(file);
        return false;
    }
    cria_ov_program_close(j->out, j->target);
    *j->out = (cria_ov_program){imported, .file = file};
    return true;
}

static cria_status save(const job *j, cria_writer *writer)
{
    const cria_ov_api *api = j->target->api;
    cria_error *trouble = &j->shelf->trouble;
    if (keeps_constants(j))
        return cria_writer_add(writer, j->out->constants, j->out->size, trouble);
    if (!api->export_to(j->out->compiled, cria_writer_path(writer).text)) return CRIA_OK;
    return cria_ov_fail(api, "OpenVINO cannot export one", trouble);
}

/* Only a file that has been of use is committed. After a failure, the program is as it was. */
static void keep(const job *j)
{
    const size_t size = j->ir->size * (j->target->plugin == CRIA_OV_NPU ? NPU_GROWTH : 1);
    cria_error *trouble = &j->shelf->trouble;
    cria_writer *writer;
    ov_mapping file;
    if (!j->shelf->folder || cria_ov_shelf_begin(j->shelf, j->key, size, &writer) != CRIA_OK)
        return;
    if (save(j, writer) == CRIA_OK &&
        cria_ov_shelf_seal(j->shelf, j->key, writer, &file) == CRIA_OK) {
        if (adopt(j, file)) cria_writer_commit(writer, trouble);
        else cria_ov_fail(j->target->api, "OpenVINO cannot import what it has exported", trouble);
    }
    cria_writer_close(writer);
}

static cria_status find_or_make(job *j, cria_error *err)
{
    ov_mapping file;
    if (j->shelf->folder) CRIA_TRY(make_key(j, err));
    if (j->shelf->folder && cria_ov_shelf_find(j->shelf, j->key, &file)) {
        announce(j, true);
        if (adopt(j, file)) return CRIA_OK;
    }
    announce(j, false);
    CRIA_TRY(lay_out(j, err));
    if (!keeps_constants(j)) CRIA_TRY(compile(j, err));
    keep(j);
    return CRIA_OK;
}

cria_status cria_ov_compile(cria_ov_program *out, const cria_ov_target *target, const cria_ir *ir,
                            const char *name, ov_shelf *shelf, cria_error *err)
{
    job j = {out, target, ir, name, shelf};
    cria_status status = cria_ir_finish(ir, &j.xml) ? find_or_make(&j, err) : cria_fail_memory(err);
    if (status == CRIA_OK && keeps_constants(&j)) status = compile(&j, err);
    if (status == CRIA_OK && target->api->create_request(out->compiled, &out->request))
        status = fail(&j, "load", err);
    cria_buffer_free(&j.xml);
    return status;
}

void cria_ov_program_close(cria_ov_program *program, const cria_ov_target *target)
{
    if (program->request) target->api->free_request(program->request);
    if (program->compiled) target->api->free_compiled(program->compiled);
    cria_ov_unmap(program->file);
    cria_pages_free(program->constants, program->size);
}
