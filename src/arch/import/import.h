/* How a family is imported from a Hugging Face checkpoint: a function from config.json to GGUF
 * keys, and a map from the checkpoint's tensor names to GGUF's.
 *
 * No function here returns a status. The first failure is remembered and reported afterwards; until
 * then, getters return something harmless (a required integer is 1, so it is safe to divide by). */
#pragma once

#include "arch/arch.h"
#include "format/gguf_writer.h"
#include "format/view.h"

#include <jansson.h>

typedef struct cria_importer {
    const cria_architecture *architecture;
    /* The trunk's layers (num_hidden_layers), and those plus the MTP blocks that really have
     * tensors. block_count and nextn_predict_layers are written from these before `configure`. */
    int trunk, blocks;

    /* Families leave the rest alone. */
    const json_t *config, *text_config;
    cria_gguf_writer *writer; /* NULL while only config.json is checked: there are no tensors. */
    cria_arena *arena;
    struct cria_import_source *sources; /* Sorted by name. */
    struct cria_import_target *targets;
    size_t n_sources, n_targets, capacity;
    cria_status status; /* Of the first failure. */
    cria_error error;
} cria_importer;

/* Both last as long as the import. A failure is remembered, and gives NULL or an empty name. */
void *cria_import_alloc(cria_importer *importer, size_t count, size_t size);
const char *cria_import_name(cria_importer *importer, const char *format, ...) CRIA_PRINTF(2);

/* ---- Tensors ---- */

enum {
    CRIA_RULE_F32 = 1,       /* Never narrowed. Vectors, norms, biases and routers never are. */
    CRIA_RULE_EXP = 2,       /* exp(x), after the transform, */
    CRIA_RULE_MINUS_EXP = 4, /* or -exp(x). */
    CRIA_RULE_UNSHIFTED = 8, /* Exempt from `shift_norms`. */
};

/* {"self_attn.q_proj", "attn_q"} maps that module's .weight and .bias, keeping the suffix, while
 * {"self_attn.sinks", "attn_sinks.weight"} maps a whole name to a whole name.
 *
 * A `*` in the source stands for 0, 1, 2...: those tensors are stacked along a new first axis.
 * Several rules with one source each make a tensor. A NULL target drops the source, and everything
 * whose name continues it after a dot. A table ends with {0}.
 *
 * Scales are already applied: FP8 weights arrive as floats, and MXFP4 ones (X_blocks with X_scales,
 * or bytes X.weight with X.scale) as one tensor named X or X.weight. Integer tables stay i32. */
typedef struct cria_rule {
    const char *source, *target;
    unsigned flags;
    cria_view *(*transform)(cria_importer *importer, cria_view *source);
} cria_rule;

typedef struct cria_import {
    /* Writes the keys, and any tensor that is computed from the configuration. It also runs before
     * a download, with no tensors at all, and must not refuse for that. */
    void (*configure)(cria_importer *importer);
    /* Names lose any leading "model." and "language_model.". `layers` then maps what follows
     * "layers.N." to what follows "blk.N."; "mtp.layers.N." and "mtp.N." are the N-th block after
     * the trunk. `globals` maps the rest, and its targets that start with "nextn." go to the first
     * block after the trunk. Either may be NULL.
     *
     * A name that neither matches falls to the common rules in names.c: Llama's tensors, QK
     * norms, the usual spellings of experts, and the dropping of vision and audio towers. A tensor
     * that nothing maps or takes is an error. */
    const cria_rule *globals, *layers;
    bool shift_norms; /* Adds 1 to every .weight whose GGUF name contains "norm". */
    /* Optional, for what rules cannot say. Runs after them. */
    void (*finish)(cria_importer *importer);
} cria_import;

/* These name a tensor as `globals` would see it: "layers.3.mlp.gate.weight". Taking one counts as
 * using it, and it must exist. */
bool cria_import_has(cria_importer *importer, const char *format, ...) CRIA_PRINTF(2);
cria_view *cria_import_take(cria_importer *importer, const char *format, ...) CRIA_PRINTF(2);
/* Takes a tensor of integers, such as constants that become keys, and returns their number. */
size_t cria_import_take_integers(cria_importer *importer, const char *name, int64_t *out,
                                 size_t capacity);

/* Adds a tensor under its whole GGUF name. `flags` are a rule's. */
void cria_import_add(cria_importer *importer, cria_view *view, unsigned flags, const char *format,
                     ...) CRIA_PRINTF(4);
void cria_import_add_vector(cria_importer *importer, const char *name, const float *values,
                            size_t count);

/* Transforms for latent attention's kv_b_proj: each head's key rows, transposed, and its value
 * rows. */
cria_view *cria_import_latent_keys(cria_importer *importer, cria_view *source);
cria_view *cria_import_latent_values(cria_importer *importer, cria_view *source);

/* ---- config.json ---- */

/* A key is looked up in text_config, then at the top. It may be a path, and may list spellings:
 * "num_experts|moe.num_experts". A value of the wrong type fails. Fallbacks are transformers'
 * defaults for a key that is absent. It does not apply them to null, which means "none": so null
 * fails where it would become a float other than 0, true, or a positive_or's fallback. */
const json_t *cria_config_find(const cria_importer *importer, const char *key); /* NULL for null. */
bool cria_config_is_null(const cria_importer *importer, const char *key);
int cria_config_int(cria_importer *importer, const char *key); /* Required, and positive. */
int cria_config_int_or(cria_importer *importer, const char *key, int fallback);
int cria_config_positive_or(cria_importer *importer, const char *key, int fallback);
double cria_config_float(cria_importer *importer, const char *key); /* Required. */
double cria_config_float_or(cria_importer *importer, const char *key, double fallback);
bool cria_config_bool_or(cria_importer *importer, const char *key, bool fallback);
const char *cria_config_string_or(cria_importer *importer, const char *key, const char *fallback);

/* Fails if the key, or a layer's item of it, is none of `values`, such as "silu|swish". */
void cria_config_expect(cria_importer *importer, const char *key, const char *values);

/* Fails if the key turns on a feature, which has no effect at the value `off`. */
void cria_config_forbid(cria_importer *importer, const char *key, double off);

/* Item `index` of a list, or the value itself if it is no list; `fallback` past the list's end. */
double cria_config_float_at(cria_importer *importer, const char *key, int index, double fallback);
bool cria_config_is_at(cria_importer *importer, const char *key, int index, const char *value);

typedef struct cria_rope_config {
    const char *type;       /* "default", "linear", "yarn", "llama3", "proportional"... */
    double base;            /* 0 if the configuration gives none. */
    double factor, partial; /* Both default to 1; `partial` of a head rotates. */
    bool has_partial;
    int original_context;                 /* Defaults to max_position_embeddings. */
    double low_frequency, high_frequency; /* llama3 */
    double beta_fast, beta_slow;          /* yarn: 32 and 1 by default, */
    double magnitude;                     /* as a multiple of the usual one, or 0 if unstated. */
    bool truncate;
    double mscale, mscale_all_dim; /* DeepSeek's. A family that records the second sets it to 0. */
    const json_t *json;            /* The object that held these, for the rest; or NULL. */
} cria_rope_config;

/* Reads rope_parameters (its entry for `layer_type`, if it has one; may be NULL), or else the older
 * rope_theta, rope_scaling and partial_rotary_factor. */
cria_rope_config cria_config_rope(cria_importer *importer, const char *layer_type);

/* ---- Keys: the architecture's name and a dot are put before `key`; the last value set wins ----
 */

void cria_import_u32(cria_importer *importer, const char *key, int64_t value);
void cria_import_f32(cria_importer *importer, const char *key, double value);
void cria_import_bool(cria_importer *importer, const char *key, bool value);
void cria_import_string(cria_importer *importer, const char *key, const char *value);
void cria_import_array(cria_importer *importer, const char *key, cria_gguf_kind kind,
                       const void *numbers, size_t count);

/* Copy a setting of config.json: one that is required and positive, or one with a default. */
void cria_copy_size(cria_importer *importer, const char *key, const char *setting);
void cria_copy_int(cria_importer *importer, const char *key, const char *setting, int fallback);
void cria_copy_float(cria_importer *importer, const char *key, const char *setting,
                     double fallback);
void cria_copy_bool(cria_importer *importer, const char *key, const char *setting, bool fallback);

/* A small tensor, as an array of F32. */
void cria_import_floats(cria_importer *importer, const char *key, cria_view *view);

/* An array of I32, F32 or BOOL with an item for every block, those after the trunk included. */
void cria_import_per_layer(cria_importer *importer, const char *key, cria_gguf_kind kind,
                           double (*item)(cria_importer *importer, int layer));

/* The same for the F32 items of a setting, as cria_config_float_at gives them. */
void cria_copy_list(cria_importer *importer, const char *key, const char *setting, double fallback);

/* Leaves out the blocks after the trunk. Call it before anything is written per layer. */
void cria_import_drop_drafts(cria_importer *importer);

/* Writes the context, width, FFN width, head counts, head size and RMS epsilon, and the experts'
 * number, number used and width if there are any. The activation must be SiLU. Returns the head
 * size. */
int cria_import_common(cria_importer *importer);

/* Writes the RMS epsilon again, for a family whose default is not 1e-6. */
void cria_import_epsilon(cria_importer *importer, double fallback);

/* Writes the sizes of latent attention, and returns how many of a head's values rotate. */
int cria_import_latent(cria_importer *importer);

/* Writes the head count, head size and top-k of DeepSeek's indexer. */
void cria_import_indexer(cria_importer *importer);

/* Writes rope.dimension_count, rope.freq_base (10000 if none) and the scaling: keys for linear and
 * yarn, the tensor rope_freqs for llama3. Other kinds fail. */
void cria_import_rope(cria_importer *importer, const cria_rope_config *rope, int dims);

/* The same for a family that turns whole heads, and has a default base of its own. */
void cria_import_whole_rope(cria_importer *importer, cria_rope_config rope, int head_size,
                            double base);

/* Llama 3's divisor for the frequency of one pair out of dims / 2. */
float cria_llama3_divisor(const cria_rope_config *rope, int dims, int pair);

/* Refuses the checkpoint. */
void cria_import_fail(cria_importer *importer, const char *format, ...) CRIA_PRINTF(2);
