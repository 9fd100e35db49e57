/* An import from start to end, and its lists of sources and targets. */
#include "arch/import/importer.h"

#include "base/limits.h"
#include "base/maths.h"
#include "base/varargs.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 1024, GGUF_AXES = 4 };

void cria_import_fail(cria_importer *importer, const char *format, ...)
{
    if (importer->status != CRIA_OK) return;
    importer->status = CRIA_BAD_MODEL;
    CRIA_FORMAT(importer->error.message, format);
}

static void run_out_of_memory(cria_importer *importer)
{
    if (importer->status == CRIA_OK) importer->status = cria_fail_memory(&importer->error);
}

void *cria_import_alloc(cria_importer *importer, size_t count, size_t size)
{
    void *memory = cria_arena_alloc(importer->arena, count, size);
    if (!memory) run_out_of_memory(importer);
    return memory;
}

const char *cria_import_name(cria_importer *importer, const char *format, ...)
{
    char name[MAX_NAME];
    CRIA_FORMAT(name, format);
    const char *copy = cria_arena_strndup(importer->arena, name, strlen(name));
    if (!copy) run_out_of_memory(importer);
    return copy ? copy : "";
}

void cria_import_drop_drafts(cria_importer *importer)
{
    size_t kept = 0;
    for (size_t i = 0; i < importer->n_sources; i++) {
        const char *rest;
        if (cria_importer_block_of(importer, importer->sources[i].name, &rest) < importer->trunk)
            importer->sources[kept++] = importer->sources[i];
    }
    importer->n_sources = kept;
    importer->blocks = importer->trunk;
    cria_import_u32(importer, "block_count", importer->blocks);
    cria_import_u32(importer, "nextn_predict_layers", 0);
}

static int compare_sources(const void *a, const void *b)
{
    return strcmp(((const cria_import_source *)a)->name, ((const cria_import_source *)b)->name);
}

static cria_import_source *find_source(const cria_importer *importer, const char *name)
{
    const cria_import_source key = {.name = name};
    return bsearch(&key, importer->sources, importer->n_sources, sizeof key, compare_sources);
}

static const cria_weight *take(cria_importer *importer, const char *name)
{
    cria_import_source *source = find_source(importer, name);
    if (!source) {
        if (importer->writer)
            cria_import_fail(importer, "tensor %s is missing; download the model again", name);
        return NULL;
    }
    source->used = true;
    return source->weight;
}

bool cria_import_has(cria_importer *importer, const char *format, ...)
{
    char name[MAX_NAME];
    CRIA_FORMAT(name, format);
    return find_source(importer, name) != NULL;
}

cria_view *cria_import_take(cria_importer *importer, const char *format, ...)
{
    char name[MAX_NAME];
    CRIA_FORMAT(name, format);
    const cria_weight *weight = take(importer, name);
    return weight ? weight->view : NULL;
}

size_t cria_import_take_integers(cria_importer *importer, const char *name, int64_t *out,
                                 size_t capacity)
{
    const cria_weight *weight = take(importer, name);
    if (!weight) return 0;
    const cria_safetensor *tensor = weight->stored;
    if (tensor->dtype < CRIA_DTYPE_U8 || (size_t)tensor->count > capacity)
        cria_import_fail(importer, "tensor %s should hold at most %zu integers", name, capacity);
    if (importer->status == CRIA_OK)
        importer->status =
            cria_safetensor_read(tensor, 0, tensor->count, NULL, out, &importer->error);
    return importer->status == CRIA_OK ? (size_t)tensor->count : 0;
}

const cria_import_target *cria_importer_target(const cria_importer *importer, const char *name)
{
    for (size_t i = 0; i < importer->n_targets; i++)
        if (strcmp(importer->targets[i].name, name) == 0) return &importer->targets[i];
    return NULL;
}

static float plus_one(float x)
{
    return x + 1;
}

static float exponential(float x)
{
    return (float)cria_exp(x);
}

static float minus_exponential(float x)
{
    return -exponential(x);
}

/* Tensors that are small, and whose rounding would change which experts run or what is remembered.
 */
static bool needs_f32(const char *name, const cria_view *view)
{
    static const char *const marks[] = {"norm", ".bias", ".scale", "ffn_gate_inp", "conv1d"};
    for (size_t i = 0; i < CRIA_COUNT(marks); i++)
        if (strstr(name, marks[i])) return true;
    return view->rank == 1;
}

void cria_import_add(cria_importer *importer, cria_view *view, unsigned flags, const char *format,
                     ...)
{
    char name[MAX_NAME];
    CRIA_FORMAT(name, format);
    if (!importer->writer) return;
    if (importer->architecture->import->shift_norms && !(flags & CRIA_RULE_UNSHIFTED) &&
        strstr(name, "norm") && strstr(name, ".weight"))
        view = cria_view_map(view, plus_one);
    if (flags & CRIA_RULE_EXP) view = cria_view_map(view, exponential);
    if (flags & CRIA_RULE_MINUS_EXP) view = cria_view_map(view, minus_exponential);

    if (!view || !cria_grow(&importer->targets, &importer->capacity, importer->n_targets + 1,
                            sizeof *importer->targets))
        run_out_of_memory(importer);
    else if (view->problem || view->rank > GGUF_AXES)
        cria_import_fail(importer, "cannot make tensor %s: %s; check that the download is whole",
                         name, view->problem ? view->problem : "it has too many axes");
    else if (cria_importer_target(importer, name))
        cria_import_fail(importer, "two tensors would become %s; the folder mixes two checkpoints",
                         name);
    else
        importer->targets[importer->n_targets++] =
            (cria_import_target){cria_import_name(importer, "%s", name), view,
                                 (flags & CRIA_RULE_F32) || needs_f32(name, view)};
}

void cria_import_add_vector(cria_importer *importer, const char *name, const float *values,
                            size_t count)
{
    cria_import_add(importer, cria_view_constant(importer->arena, values, (int64_t)count), 0, "%s",
                    name);
}

static cria_status find_architecture(cria_importer *importer, cria_error *err)
{
    const char *outer = json_string_value(json_object_get(importer->config, "model_type"));
    const char *inner = json_string_value(json_object_get(importer->text_config, "model_type"));
    cria_buffer known = {0};
    for (size_t i = 0; cria_arch_at(i) && !importer->architecture; i++) {
        const cria_architecture *architecture = cria_arch_at(i);
        const char *types = architecture->model_types;
        if (cria_is_among(inner, types) || cria_is_among(outer, types))
            importer->architecture = architecture;
        cria_buffer_printf(&known, " %s", architecture->name);
    }
    if (!importer->architecture)
        cria_error_set(err,
                       "config.json has model_type \"%.64s\", which cria cannot convert; the "
                       "families that it knows are:%s",
                       outer ? outer : "", known.data ? known.data : "");
    cria_buffer_free(&known);
    return importer->architecture ? CRIA_OK : CRIA_BAD_MODEL;
}

static const char *without_wrappers(const char *name)
{
    for (;;) {
        if (strncmp(name, "model.", 6) == 0) name += 6;
        else if (strncmp(name, "language_model.", 15) == 0) name += 15;
        else return name;
    }
}

static void list_sources(cria_importer *importer, const cria_checkpoint *checkpoint)
{
    importer->sources =
        cria_import_alloc(importer, checkpoint->n_weights, sizeof(cria_import_source));
    if (!importer->sources) return;
    importer->n_sources = checkpoint->n_weights;
    for (size_t i = 0; i < importer->n_sources; i++) {
        const cria_weight *weight = &checkpoint->weights[i];
        const char *name = without_wrappers(weight->name), *rest;
        const int block = cria_importer_block_of(importer, name, &rest);
        importer->sources[i] = (cria_import_source){.name = name, .weight = weight};
        importer->blocks = CRIA_MAX(importer->blocks, block + 1);
    }
    qsort(importer->sources, importer->n_sources, sizeof *importer->sources, compare_sources);
}

static void refuse_tensor(cria_importer *importer, const char *name)
{
    cria_import_fail(importer,
                     "tensor %s has no place in a %s model; this variant of the family is not "
                     "supported",
                     name, importer->architecture->name);
}

/* Looks for what would otherwise load without complaint, and compute something else. */
static void check_completeness(cria_importer *importer)
{
    for (size_t i = 0; i < importer->n_sources; i++)
        if (!importer->sources[i].used)
            refuse_tensor(importer, importer->sources[i].weight->stored->name);
    bool drafts = false;
    for (size_t i = 0; i < importer->n_targets; i++)
        if (strstr(importer->targets[i].name, ".nextn.")) drafts = true;
    if (importer->blocks > importer->trunk && !drafts)
        cria_import_fail(importer,
                         "config.json says %d layers, but the tensors are of %d; the "
                         "folder mixes two checkpoints",
                         importer->trunk, importer->blocks);
    if (!cria_importer_target(importer, "token_embd.weight"))
        cria_import_fail(importer, "the token embeddings are missing; download the model again");
    if (json_is_false(cria_config_find(importer, "tie_word_embeddings")) &&
        !cria_importer_target(importer, "output.weight"))
        cria_import_fail(importer, "tensor lm_head.weight is missing, and config.json does not tie "
                                   "it to the embeddings; use a checkpoint that generates text");
}

/* The global tensors, then the blocks in order. */
static int compare_targets(const void *a, const void *b)
{
    const char *x = ((const cria_import_target *)a)->name;
    const char *y = ((const cria_import_target *)b)->name;
    const int order = cria_tensor_layer(x) - cria_tensor_layer(y);
    return order ? order : strcmp(x, y);
}

/* transformers ignores a key that the family lacks, and so do we, unless it is one of these, with
 * which related models change their results. */
static void refuse_features(cria_importer *importer)
{
    static const char *const off_at_zero[] = {
        "alibi",       "attention_chunk_size", "attention_multiplier", "attn_logit_softcapping",
        "clip_qkv",    "llama_4_scaling",      "no_rope_layers",       "norm_head",
        "scale_depth", "use_parallel_residual"};
    static const char *const off_at_one[] = {"embedding_multiplier", "is_causal",
                                             "logit_scale",          "logits_scaling",
                                             "residual_multiplier",  "scale_emb"};
    for (size_t i = 0; i < CRIA_COUNT(off_at_zero); i++)
        cria_config_forbid(importer, off_at_zero[i], 0);
    for (size_t i = 0; i < CRIA_COUNT(off_at_one); i++)
        cria_config_forbid(importer, off_at_one[i], 1);
    const char *key = "use_bidirectional_attention";
    if (!cria_config_is_at(importer, key, 0, "vision")) cria_config_forbid(importer, key, 0);
}

static void configure(cria_importer *importer, const cria_checkpoint *checkpoint)
{
    importer->trunk = importer->blocks = cria_config_int(importer, "num_hidden_layers");
    if (importer->trunk > CRIA_MAX_LAYERS)
        cria_import_fail(importer, "config.json says %d layers, and the limit is %d",
                         importer->trunk, CRIA_MAX_LAYERS);
    if (importer->status == CRIA_OK) list_sources(importer, checkpoint);
    if (importer->status != CRIA_OK) return;

    if (importer->writer)
        cria_gguf_put_string(importer->writer, "general.architecture",
                             importer->architecture->name);
    cria_import_u32(importer, "block_count", importer->blocks);
    if (importer->blocks > importer->trunk)
        cria_import_u32(importer, "nextn_predict_layers", importer->blocks - importer->trunk);
    importer->architecture->import->configure(importer);
    refuse_features(importer);
}

static void map_tensors(cria_importer *importer)
{
    const cria_import *family = importer->architecture->import;
    cria_importer_apply_rules(importer);
    if (family->finish && importer->status == CRIA_OK) family->finish(importer);
    check_completeness(importer);
    if (importer->status == CRIA_OK)
        qsort(importer->targets, importer->n_targets, sizeof *importer->targets, compare_targets);
}

cria_status cria_importer_run(cria_importer *out, cria_checkpoint *checkpoint,
                              cria_gguf_writer *writer, cria_error *err)
{
    *out = (cria_importer){.config = checkpoint->config,
                           .text_config = json_object_get(checkpoint->config, "text_config"),
                           .writer = writer,
                           .arena = &checkpoint->files.arena};
    CRIA_TRY(find_architecture(out, err));
    configure(out, checkpoint);
    if (writer && out->status == CRIA_OK) map_tensors(out);
    if (out->status != CRIA_OK && err) *err = out->error;
    return out->status;
}

/* Judges by a name's first word alone, since scales and the like have no rules of their own. */
static bool may_have_place(const cria_importer *importer, const char *name)
{
    static const cria_rule blocks[] = {{"layers"}, {"mtp"}, {0}};
    const cria_rule *tables[] = {blocks, cria_common_globals,
                                 importer->architecture->import->globals};
    for (size_t i = 0; i < CRIA_COUNT(tables); i++)
        for (const cria_rule *rule = tables[i]; rule && rule->source; rule++)
            if (strncmp(name, rule->source, strcspn(rule->source, ".*")) == 0) return true;
    return false;
}

cria_status cria_importer_check(json_t *config, json_t *tensors, cria_error *err)
{
    CRIA_TRY(cria_checkpoint_check(config, err));
    cria_checkpoint empty = {.config = json_incref(config)};
    cria_importer importer;
    cria_status status = cria_importer_run(&importer, &empty, NULL, err);
    for (void *at = json_object_iter(tensors); at && status == CRIA_OK;
         at = json_object_iter_next(tensors, at)) {
        if (may_have_place(&importer, without_wrappers(json_object_iter_key(at)))) continue;
        refuse_tensor(&importer, json_object_iter_key(at));
        status = cria_fail(err, importer.status, "%s", importer.error.message);
    }
    cria_importer_free(&importer);
    cria_checkpoint_close(&empty);
    return status;
}

void cria_importer_free(cria_importer *importer)
{
    cria_free(importer->targets);
    *importer = (cria_importer){0};
}
