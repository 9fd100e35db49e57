#include "arch/net/draft.h"

static void check_file(cria_net *net)
{
    const char *architecture = cria_gguf_string(net->gguf, "general.architecture", "none");
    cria_require(net->builder, cria_net_is(net, architecture),
                 "its architecture is %.64s, and the model's is %s; use the model's own draft head",
                 architecture, net->architecture);
    const int width = cria_key_size(net, "embedding_length", CRIA_MAX_WIDTH);
    cria_require(net->builder, width == net->width,
                 "it is %d wide, and the model %d; use the model's own draft head", width,
                 net->width);
}

void cria_draft_heads(cria_net *trunk, const cria_gguf *file, void (*build)(cria_net *net))
{
    cria_builder *b = trunk->builder;
    cria_net net;
    cria_net_start_drafts(&net, trunk, file);
    check_file(&net);
    if (net.layers > trunk->layers) {
        b->plan->carried = trunk->carried;
        b->plan->previous = cria_delay(b, trunk->carried);
    }
    for (int layer = trunk->layers; cria_enter_layer(&net, layer); layer++) {
        b->draft = ++b->plan->n_drafts;
        build(&net);
    }
    cria_net_finish(&net);
}

cria_value cria_draft_input(cria_net *net)
{
    cria_builder *b = net->builder;
    const cria_value previous = b->plan->previous;
    const int width = cria_width(b, previous), streams = CRIA_MAX(width / net->width, 1);
    const char *own = "nextn.embed_tokens";
    const cria_tensor *table = cria_has_tensor(net, own)
                                   ? cria_load_table(net, net->width, net->vocabulary, own)
                                   : net->embeddings;
    cria_value parts[2];
    parts[0] = cria_rms(net, cria_embed(b, CRIA_VALUE_TOKEN, table, 1), "nextn.enorm");
    if (streams > 1)
        parts[0] = cria_mix(b, parts[0], cria_filled(b, 1, streams),
                            (cria_mix_op){.inputs = 1, .outputs = streams});

    /* Streams are normed one by one, with the same weights or with their own. */
    const int64_t given =
        (int64_t)cria_tensor_axis(net, 0, "nextn.hnorm") * cria_tensor_axis(net, 1, "nextn.hnorm");
    cria_norm_op norm = {.group = net->width, .epsilon = net->epsilon};
    norm.weight_size = given == width ? width : net->width;
    norm.weight = cria_load_vector(net, norm.weight_size, "nextn.hnorm");
    parts[1] = cria_norm(b, previous, norm);

    const cria_matrix matrix = cria_load_matrix(net, 2 * net->width, net->width, "nextn.eh_proj");
    return cria_linear_grouped(b, cria_join(b, parts, 2, streams), matrix, streams);
}

cria_net *cria_draft_globals(cria_net *net, const char *name)
{
    cria_enter_layer(net, -1);
    return cria_has_tensor(net, name) ? net : net->trunk;
}

cria_value cria_draft_norm(cria_net *net, cria_value x)
{
    const char *own = "nextn.shared_head_norm";
    if (cria_has_tensor(net, own)) return cria_rms(net, x, own);
    const int layer = net->builder->layer;
    x = cria_rms(cria_draft_globals(net, "output_norm"), x, "output_norm");
    cria_enter_layer(net, layer);
    return x;
}

void cria_draft_output(cria_net *net, cria_value carried, cria_value hidden)
{
    cria_builder *b = net->builder;
    const char *own = "nextn.shared_head_head";
    const cria_matrix output = cria_has_tensor(net, own) ? cria_load_output(net, own) : net->output;
    b->plan->drafts[b->draft - 1] = (cria_draft_head){cria_linear(b, hidden, output), carried};
}
