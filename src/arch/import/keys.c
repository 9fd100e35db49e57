/* Writes an architecture's keys. */
#include "arch/import/importer.h"

#include "base/limits.h"

#include <inttypes.h>
#include <math.h>

static void put(cria_importer *importer, cria_gguf_key key)
{
    key.name = cria_import_name(importer, "%s.%s", importer->architecture->name, key.name);
    if (importer->writer) cria_gguf_put(importer->writer, &key);
}

void cria_import_u32(cria_importer *importer, const char *key, int64_t value)
{
    if (value < 0 || value > UINT32_MAX)
        cria_import_fail(importer, "config.json makes %s %" PRId64 "; restore the model's own file",
                         key, value);
    put(importer, (cria_gguf_key){key, CRIA_GGUF_U32, false, 1, &(uint32_t){(uint32_t)value}});
}

void cria_import_f32(cria_importer *importer, const char *key, double value)
{
    put(importer, (cria_gguf_key){key, CRIA_GGUF_F32, false, 1, &(float){(float)value}});
}

void cria_import_bool(cria_importer *importer, const char *key, bool value)
{
    put(importer, (cria_gguf_key){key, CRIA_GGUF_BOOL, false, 1, &value});
}

void cria_import_string(cria_importer *importer, const char *key, const char *value)
{
    const cria_text text = cria_text_of(value);
    put(importer, (cria_gguf_key){key, CRIA_GGUF_STRING, false, 1, NULL, &text});
}

void cria_import_array(cria_importer *importer, const char *key, cria_gguf_kind kind,
                       const void *numbers, size_t count)
{
    put(importer, (cria_gguf_key){key, kind, true, count, numbers});
}

void cria_copy_size(cria_importer *importer, const char *key, const char *setting)
{
    cria_import_u32(importer, key, cria_config_int(importer, setting));
}

void cria_copy_int(cria_importer *importer, const char *key, const char *setting, int fallback)
{
    cria_import_u32(importer, key, cria_config_int_or(importer, setting, fallback));
}

void cria_copy_float(cria_importer *importer, const char *key, const char *setting, double fallback)
{
    cria_import_f32(importer, key, cria_config_float_or(importer, setting, fallback));
}

void cria_copy_bool(cria_importer *importer, const char *key, const char *setting, bool fallback)
{
    cria_import_bool(importer, key, cria_config_bool_or(importer, setting, fallback));
}

void cria_import_floats(cria_importer *importer, const char *key, cria_view *view)
{
    const int64_t count = cria_view_count(view);
    if (count < 1 || count > CRIA_MAX_ROW || view->type->type != CRIA_F32) {
        cria_import_fail(importer, "cannot make the key %s; check that the download is whole", key);
        return;
    }
    float *values = cria_import_alloc(importer, (size_t)count, sizeof *values);
    cria_view_pass pass = {.err = &importer->error};
    if (importer->status == CRIA_OK) importer->status = view->read(view, 0, count, values, &pass);
    cria_arena_free(&pass.arena);
    if (importer->status == CRIA_OK)
        cria_import_array(importer, key, CRIA_GGUF_F32, values, (size_t)count);
}

void cria_import_per_layer(cria_importer *importer, const char *key, cria_gguf_kind kind,
                           double (*item)(cria_importer *importer, int layer))
{
    void *items = cria_import_alloc(importer, (size_t)importer->blocks, sizeof(float));
    if (!items) return;
    for (int layer = 0; layer < importer->blocks; layer++) {
        const double value = item(importer, layer);
        if (kind == CRIA_GGUF_BOOL) ((bool *)items)[layer] = value != 0;
        else if (kind == CRIA_GGUF_F32) ((float *)items)[layer] = (float)value;
        else ((int32_t *)items)[layer] = (int32_t)fmax(fmin(value, INT32_MAX), INT32_MIN);
    }
    cria_import_array(importer, key, kind, items, (size_t)importer->blocks);
}

void cria_copy_list(cria_importer *importer, const char *key, const char *setting, double fallback)
{
    float *items = cria_import_alloc(importer, (size_t)importer->blocks, sizeof *items);
    for (int layer = 0; items && layer < importer->blocks; layer++)
        items[layer] = (float)cria_config_float_at(importer, setting, layer, fallback);
    if (items) cria_import_array(importer, key, CRIA_GGUF_F32, items, (size_t)importer->blocks);
}

static void import_experts(cria_importer *importer)
{
    const int experts = cria_config_int_or(
        importer, "n_routed_experts|moe_num_experts|num_experts|num_local_experts", 0);
    if (experts == 0) return;
    cria_import_u32(importer, "expert_count", experts);
    cria_copy_size(importer, "expert_used_count",
                   "num_experts_per_tok|experts_per_token|moe_top_k|top_k_experts");
    cria_copy_size(importer, "expert_feed_forward_length",
                   "moe_intermediate_size|expert_intermediate_size|intermediate_size");
}

void cria_import_epsilon(cria_importer *importer, double fallback)
{
    cria_copy_float(importer, "attention.layer_norm_rms_epsilon", "rms_norm_eps", fallback);
}

int cria_import_common(cria_importer *importer)
{
    const int width = cria_config_int(importer, "hidden_size");
    const int heads = cria_config_int(importer, "num_attention_heads");
    const int head_size = cria_config_find(importer, "head_dim")
                              ? cria_config_int(importer, "head_dim")
                              : width / heads;
    cria_copy_size(importer, "context_length", "max_position_embeddings");
    cria_import_u32(importer, "embedding_length", width);
    /* A list is one width per layer, which is the family's to write. */
    if (json_is_number(cria_config_find(importer, "intermediate_size")))
        cria_copy_size(importer, "feed_forward_length", "intermediate_size");
    cria_import_u32(importer, "attention.head_count", heads);
    cria_copy_int(importer, "attention.head_count_kv", "num_key_value_heads|num_attention_groups",
                  heads);
    cria_import_u32(importer, "attention.key_length", head_size);
    cria_import_u32(importer, "attention.value_length", head_size);
    cria_import_epsilon(importer, 1e-6);
    cria_config_expect(importer, "hidden_act", "silu|swish");
    cria_config_forbid(importer, "final_logit_softcapping", 0);
    import_experts(importer);
    if (head_size >= 1 && head_size <= CRIA_MAX_HEAD_SIZE) return head_size;
    cria_import_fail(importer, "config.json makes a head %d wide; it should be from 1 to %d",
                     head_size, CRIA_MAX_HEAD_SIZE);
    return 1;
}

int cria_import_latent(cria_importer *importer)
{
    const int64_t rank = cria_config_int(importer, "kv_lora_rank");
    const int64_t plain = cria_config_int(importer, "qk_nope_head_dim");
    const int rotary = cria_config_int(importer, "qk_rope_head_dim");
    cria_copy_int(importer, "attention.q_lora_rank", "q_lora_rank", 0);
    cria_import_u32(importer, "attention.kv_lora_rank", rank);
    cria_import_u32(importer, "attention.key_length", rank + rotary);
    cria_import_u32(importer, "attention.value_length", rank);
    cria_import_u32(importer, "attention.key_length_mla", plain + rotary);
    cria_copy_size(importer, "attention.value_length_mla", "v_head_dim");
    return rotary;
}

void cria_import_indexer(cria_importer *importer)
{
    cria_copy_size(importer, "attention.indexer.head_count", "index_n_heads");
    cria_copy_size(importer, "attention.indexer.key_length", "index_head_dim");
    cria_copy_size(importer, "attention.indexer.top_k", "index_topk");
}
