/* The start and end of a network, and its layers. */
#include "arch/net/net.h"

#include <string.h>

bool cria_net_is(const cria_net *net, const char *architecture)
{
    return strcmp(net->architecture, architecture) == 0;
}

bool cria_enter_layer(cria_net *net, int layer)
{
    const bool inside = layer >= 0 && layer < net->layers && net->builder->status == CRIA_OK;
    net->builder->layer = inside ? layer : -1;
    return inside;
}

static bool has_head(const cria_net *net, int block)
{
    return cria_has_tensor(net, cria_name_of("blk.%d.nextn.eh_proj", block).text);
}

static bool has_block(const cria_gguf *gguf, int block)
{
    for (size_t i = 0; i < gguf->n_tensors; i++)
        if (cria_tensor_layer(gguf->tensors[i].name) == block) return true;
    return false;
}

bool cria_arch_has_trunk(const cria_gguf *gguf)
{
    return has_block(gguf, 0);
}

bool cria_arch_has_heads(const cria_gguf *gguf)
{
    for (size_t i = 0; i < gguf->n_tensors; i++)
        if (strstr(gguf->tensors[i].name, ".nextn.eh_proj")) return true;
    return false;
}

/* block_count should include the MTP blocks that nextn_predict_layers declares. Some files leave
 * those blocks out, and some declare them but count only the trunk, so the tensors decide. */
static void find_trunk(cria_net *net)
{
    const int blocks = cria_key_size(net, "block_count", CRIA_MAX_LAYERS);
    const int declared = cria_key_int(net, "nextn_predict_layers", 0, CRIA_MAX_LAYERS, 0);
    const int first = blocks - declared;
    const bool counted = first > 0 && (has_head(net, first) || !has_block(net->gguf, first));
    net->layers = counted ? first : blocks;
    for (int i = 0; i < declared; i++) cria_skip(net, cria_name_of("blk.%d", net->layers + i).text);
    cria_skip(net, "mtp");
    cria_require(net->builder, !declared || has_block(net->gguf, 0),
                 "this file holds only a draft head (MTP); give the model's main file, and this "
                 "one with -md");
}

/* The token list decides, because some conversions pad the tables. */
static int find_vocabulary(cria_net *net)
{
    const cria_gguf_key *tokens = cria_gguf_find_key(net->gguf, "tokenizer.ggml.tokens");
    const size_t count = tokens ? tokens->count : (size_t)cria_tensor_axis(net, 1, "token_embd");
    const bool sound = cria_require(net->builder, count >= 1 && count <= CRIA_MAX_VOCABULARY,
                                    "the model has %zu tokens, and cria takes 1 to %d" CRIA_REMEDY,
                                    count, CRIA_MAX_VOCABULARY);
    return sound ? (int)count : 1;
}

static const char *find_pooling(cria_net *net)
{
    enum { NONE, MEAN, FIRST, LAST, RANK };
    const int type = cria_key_int(net, "pooling_type", NONE, RANK, NONE);
    cria_require(net->builder, type != FIRST && type != RANK,
                 "the key %s.pooling_type asks for %s pooling, which cria lacks; use a model that "
                 "pools by the mean or the last token",
                 net->architecture, type == RANK ? "rank" : "cls");
    return type == MEAN ? "mean" : type == LAST ? "last" : NULL;
}

void cria_net_start(cria_net *net)
{
    cria_builder *b = net->builder;
    net->taken = cria_alloc(net->gguf->n_tensors, sizeof *net->taken);
    net->read = cria_alloc(net->gguf->n_keys, sizeof *net->read);
    if (!net->taken || !net->read) {
        b->status = cria_fail_memory(b->err);
        return;
    }
    find_trunk(net);
    net->width = cria_key_size(net, "embedding_length", CRIA_MAX_WIDTH);
    net->vocabulary = find_vocabulary(net);
    const char *epsilon = "attention.layer_norm_rms_epsilon";
    net->epsilon = (float)cria_key_positive(net, epsilon, 1e-6);
    if (cria_key(net, epsilon)) cria_key(net, "attention.layer_norm_epsilon"); /* Outranked. */
    b->plan->pooling = find_pooling(net);
    b->plan->trained_context =
        CRIA_MIN(CRIA_MAX_CONTEXT, cria_key_size(net, "context_length", INT_MAX));
}

void cria_net_start_drafts(cria_net *net, cria_net *trunk, const cria_gguf *file)
{
    cria_builder *b = trunk->builder;
    *net = *trunk;
    net->trunk = trunk;
    net->gguf = file;
    net->read = NULL;
    net->taken = cria_alloc(file->n_tensors, sizeof *net->taken);
    if (!net->taken) {
        b->status = cria_fail_memory(b->err);
        return;
    }
    while (net->layers - trunk->layers < CRIA_DRAFT_HEADS && has_head(net, net->layers))
        net->layers++;
    /* Only the heads' own tensors must all find a place. */
    for (size_t i = 0; i < file->n_tensors; i++) {
        const int layer = cria_tensor_layer(file->tensors[i].name);
        net->taken[i] = layer < trunk->layers || layer >= net->layers;
    }
}

void cria_net_finish(cria_net *net)
{
    cria_check_unread_keys(net);
    for (size_t i = 0; net->taken && i < net->gguf->n_tensors; i++)
        cria_require(net->builder, net->taken[i],
                     "the tensor %.100s has no place in a %s model as cria knows it, and ignoring "
                     "it could give wrong answers; update cria, or convert the model again",
                     net->gguf->tensors[i].name, net->architecture);
    cria_free(net->taken);
    cria_free(net->read);
    net->taken = net->read = NULL;
}
