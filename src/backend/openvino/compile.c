#include "backend/openvino/compile.h"

#include <stdio.h>

#include "backend/openvino/constants.h"
#include "base/os/thread.h"

#define REMEDY "update OpenVINO and the device's driver, try a smaller -c, or use -dev none"

enum {
    QUICK_BYTES = 32 << 20, /* The CPU's plug-in compiles fewer constants within a second or so. */
    NPU_GROWTH = 2,         /* Its compiler may widen each weight this much. */
};

/* Keys and values in turn. All plug-ins aim at low latency unasked, with one stream. */
typedef struct properties {
    size_t count;
    const char *at[6];
} properties;

typedef struct job {
    cria_ov_program *out;
    const cria_ov_target *target;
    const cria_ir *ir;
    const char *name;
    ov_shelf *shelf;
    char threads[16];
    cria_buffer xml;
    XXH128_hash_t key;
} job;

static properties properties_of(const job *j)
{
    switch (j->target->plugin) {
    case CRIA_OV_CPU:
        /* It would take bf16 where the processor has that, and tie its threads to the first cores,
         * whatever else runs there. */
        return (properties){6,
                            {"INFERENCE_PRECISION_HINT", "f32", "INFERENCE_NUM_THREADS", j->threads,
                             "ENABLE_CPU_PINNING", "NO"}};
    case CRIA_OV_GPU:
        /* With matrix units it would round a whole row to 8 bits, which one outlier ruins. */
        return (properties){2, {"DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"}};
    default:
        /* A norm's squares overflow f16. Rows would be taken for a batch, and run one by one. The
         * driver would keep a copy of the weights in a cache of its own. */
        return (properties){
            6,
            {"NPU_COMPILATION_MODE_PARAMS",
             "compute-layers-with-higher-precision=Sqrt,Power,ReduceMean,Add_RMSNorm",
             "NPU_BATCH_MODE", "COMPILER", "NPU_BYPASS_UMD_CACHING", "YES"}};
    }
}

static cria_status make_key(job *j, cria_error *err)
{
    const cria_device *device = &j->target->device;
    const properties p = properties_of(j);
    cria_buffer facts = {0};
    cria_buffer_printf(&facts, "%s\n%s\n%s\n%s\n%s\n", device->name, device->description,
                       device->features, device->vendor_driver, j->xml.data);
    for (size_t i = 0; i < p.count; i++) cria_buffer_printf(&facts, "%s\n", p.at[i]);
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

static cria_status compile(const job *j, cria_error *err)
{
    const cria_ov_api *api = j->target->api;
    const properties p = properties_of(j);
    cria_ov_program *out = j->out;
    out->size = j->ir->size + 1; /* A tensor may not be empty. */
    if (!(out->constants = cria_pages_alloc(out->size, true))) return cria_fail_memory(err);
    CRIA_TRY(cria_ov_constants_fill(j->target, j->ir, out->constants, err));
    int64_t size = (int64_t)out->size;
    ov_tensor *constants = NULL;
    ov_model *model = NULL;
    const bool failed =
        api->wrap(OV_BYTES, (ov_shape){1, &size}, out->constants, &constants) ||
        api->read(api->core, j->xml.data, j->xml.size, constants, &model) ||
        api->compile(api->core, model, cria_ov_device_name(j->target), p.count, &out->compiled,
                     p.at[0], p.at[1], p.at[2], p.at[3], p.at[4], p.at[5]);
    const cria_status status = failed ? fail(j, "compile", err) : CRIA_OK;
    api->free_model(model);
    api->free_tensor(constants);
    return status;
}

static cria_mutex core_lock;

static void make_lock(void)
{
    cria_mutex_init(&core_lock);
}

/* An import takes no properties. The CPU's plug-in still needs them, so they are set on the core,
 * which all back ends share. */
static bool import(const job *j, ov_mapping file, ov_compiled **out)
{
    static _Atomic bool has_lock;
    const cria_ov_api *api = j->target->api;
    const char *device = cria_ov_device_name(j->target);
    const properties p = properties_of(j);
    bool ok = true;
    cria_once(&has_lock, make_lock);
    cria_mutex_lock(&core_lock);
    for (size_t i = 0; ok && j->target->plugin == CRIA_OV_CPU && i < p.count; i += 2)
        ok = !api->set_property(api->core, device, p.at[i], p.at[i + 1]);
    ok = ok && !api->import(api->core, file.data, file.size, device, out);
    cria_mutex_unlock(&core_lock);
    return ok;
}

/* Replaces what the program has by the graph in `file`, which it takes. */
static bool adopt(const job *j, ov_mapping file)
{
    ov_compiled *imported;
    if (!import(j, file, &imported)) {
        cria_ov_unmap(file);
        return false;
    }
    cria_ov_program_close(j->out, j->target);
    *j->out = (cria_ov_program){imported, .file = file};
    return true;
}

/* Only a file that has been imported once is committed. */
static void keep(const job *j)
{
    const cria_ov_api *api = j->target->api;
    const size_t size = j->ir->size * (j->target->plugin == CRIA_OV_NPU ? NPU_GROWTH : 1);
    cria_error *trouble = &j->shelf->trouble;
    cria_writer *writer;
    ov_mapping file;
    if (cria_ov_shelf_begin(j->shelf, j->key, size, &writer) != CRIA_OK) return;
    if (api->export_to(j->out->compiled, cria_writer_path(writer).text)) {
        cria_ov_fail(api, "OpenVINO cannot export one", trouble);
    } else if (cria_ov_shelf_seal(j->shelf, j->key, writer, &file) == CRIA_OK) {
        if (adopt(j, file)) cria_writer_commit(writer, trouble);
        else cria_ov_fail(api, "OpenVINO cannot import what it has exported", trouble);
    }
    cria_writer_close(writer);
}

static cria_status find_or_compile(job *j, cria_error *err)
{
    ov_mapping file;
    if (j->shelf->folder) CRIA_TRY(make_key(j, err));
    if (j->shelf->folder && cria_ov_shelf_find(j->shelf, j->key, &file)) {
        announce(j, true);
        if (adopt(j, file)) return CRIA_OK;
    }
    announce(j, false);
    CRIA_TRY(compile(j, err));
    if (j->shelf->folder) keep(j);
    return CRIA_OK;
}

cria_status cria_ov_compile(cria_ov_program *out, const cria_ov_target *target, const cria_ir *ir,
                            const char *name, ov_shelf *shelf, cria_error *err)
{
    job j = {out, target, ir, name, shelf};
    (void)snprintf(j.threads, sizeof j.threads, "%d", target->options.threads);
    cria_status status = cria_ir_finish(ir, &j.xml) ? CRIA_OK : cria_fail_memory(err);
    if (status == CRIA_OK) status = find_or_compile(&j, err);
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
