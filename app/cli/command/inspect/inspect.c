/* cria inspect: what a GGUF file holds, what it needs, and whether it is sound. */
#include "cli/command/inspect/inspect.h"

#include "base/cpu.h"
#include "cli/flags/locate.h"
#include "cli/flags/machine.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/show.h"
#include "workshop/measure/verify.h"

static cria_status put(json_t *report, const char *key, json_t *value, cria_error *err)
{
    return json_object_set_new(report, key, value) == 0 ? CRIA_OK : cria_fail_memory(err);
}

static cria_status add_model(json_t *report, const cria_model *model, const cli_args *args,
                             cria_error *err)
{
    const cria_engine_options options = cli_read_options(args);
    json_t *memory;
    CRIA_TRY(put(report, "network", inspect_network(model), err));
    CRIA_TRY(inspect_memory(&memory, model, options.place,
                            options.memory ? options.memory : cria_memory_available(), err));
    CRIA_TRY(put(report, "memory", memory, err));
    /* Only the placement shows what requantizing does. */
    const bool places = cli_has(args, "--plan") || options.place.backend.requantize;
    if (cli_has(args, "--ops") || (places && cli_has(args, "--json")))
        CRIA_TRY(put(report, "plan", inspect_plan(&model->plan), err));
    return places ? inspect_placement(report, model, args, err) : CRIA_OK;
}

/* A file that is no model for us, such as an importance matrix, still has keys and tensors. */
static cria_status add_if_model(json_t *report, const char *path, const cli_args *args,
                                cria_error *err)
{
    cria_model *model;
    cria_status status = cria_model_open(&model, path, err);
    if (status == CRIA_BAD_MODEL && !cli_has(args, "--plan") && !cli_has(args, "--ops"))
        return put(report, "cannot_run", cria_json_string(cria_text_of(err->message)), err);
    if (status == CRIA_OK) status = add_model(report, model, args, err);
    cria_model_close(model);
    return status;
}

static cria_status add_damage(json_t *report, const cria_gguf *gguf, const cli_args *args,
                              cria_error *err)
{
    CRIA_TRY(put(report, "damage", json_array(), err));
    cria_damage *found = cria_alloc(gguf->n_tensors, sizeof *found);
    if (!found) return cria_fail_memory(err);
    cli_progress progress = {.action = "checking"};
    const int threads = cli_read_options(args).place.backend.threads;
    const cria_verification how = {threads ? threads : cria_cpu_cores(), cli_progress_weights,
                                   &progress};
    cria_status status = cria_verify(gguf, &how, found, err);
    cli_progress_end(&progress);
    for (size_t i = 0; status == CRIA_OK && i < gguf->n_tensors; i++) {
        if (!found[i].not_finite && !found[i].blank) continue;
        json_t *item = json_pack(
            "{so sI sI sI}", "tensor", cria_json_string(cria_text_of(gguf->tensors[i].name)),
            "not_finite", (json_int_t)found[i].not_finite, "first_row",
            (json_int_t)found[i].first_row, "blank_bytes", (json_int_t)found[i].blank);
        if (json_array_append_new(json_object_get(report, "damage"), item) != 0)
            status = cria_fail_memory(err);
    }
    cria_free(found);
    return status;
}

static cria_status inspect(json_t *report, const cria_gguf *gguf, const cli_args *args,
                           cria_error *err)
{
    CRIA_TRY(add_if_model(report, gguf->path, args, err));
    if (cli_has(args, "--metadata")) CRIA_TRY(put(report, "metadata", inspect_metadata(gguf), err));
    if (cli_has(args, "--tensors")) CRIA_TRY(put(report, "tensors", inspect_tensors(gguf), err));
    if (cli_has(args, "--verify")) CRIA_TRY(add_damage(report, gguf, args, err));
    if (cli_has(args, "--json")) {
        cli_show_json(report, JSON_INDENT(2) | JSON_REAL_PRECISION(INSPECT_DIGITS));
        putchar('\n');
    } else {
        inspect_print(report);
    }
    fflush(stdout);
    const char *lack = json_string_value(json_object_get(report, "cannot_fit"));
    if (lack) return cria_fail(err, CRIA_NO_MEMORY, "%s", lack);
    const size_t damaged = json_array_size(json_object_get(report, "damage"));
    if (!damaged) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL, "%s has %zu damaged tensor%s; download or make it again",
                     gguf->path, damaged, damaged == 1 ? "" : "s");
}

cria_status cli_inspect(const cli_args *args, cria_error *err)
{
    if (args->n_operands && cli_has(args, "-m")) cli_usage_error("name the model only once");
    const char *name = args->n_operands ? args->operands[0] : cli_text(args, "-m"), *path;
    cria_gguf *gguf;
    CRIA_TRY(cli_locate_model(&path, name, cli_text(args, "-hf"), err));
    CRIA_TRY(cria_gguf_open(&gguf, path, err));
    json_t *report = inspect_file(gguf);
    const cria_status status = report ? inspect(report, gguf, args, err) : cria_fail_memory(err);
    json_decref(report);
    cria_gguf_close(gguf);
    return status;
}
