/* A network being read from a GGUF file: its keys and tensors, checked as they are taken.
 *
 * Errors are the builder's, and as sticky. After one, numbers come back positive and in range, and
 * tensors absent. A name may list older spellings after bars, as in "ssm_f_a|ssm_f". */
#pragma once

#include <limits.h>

#include "base/limits.h"
#include "plan/builder.h"

#define CRIA_REMEDY "; download or convert the model again"

typedef struct cria_name {
    char text[192]; /* Holds any key or tensor name that a family asks for. */
} cria_name;

/* For use within one statement: cria_skip(net, cria_name_of("blk.%d", block).text). */
cria_name cria_name_of(const char *format, ...) CRIA_PRINTF(1);

typedef struct cria_net {
    cria_builder *builder;
    const cria_gguf *gguf;
    const char *architecture;
    int layers; /* Of the trunk: MTP blocks are not counted, and their tensors are skipped. */
    int width, vocabulary;
    float epsilon;

    /* What draft heads take from the trunk, and in a head's own network, that trunk. */
    const cria_tensor *embeddings;
    cria_matrix output;
    cria_value carried;
    struct cria_net *trunk;

    bool *taken; /* Per tensor. One that is left at the end is an error. */
    bool *read;  /* Per key, likewise. NULL for draft heads, which cannot change a result. */
    struct cria_rotary_table *rotary_tables;
} cria_net;

/* Reads the keys that all families have. cria_arch_build calls these two around `build`. */
void cria_net_start(cria_net *net);
void cria_net_finish(cria_net *net);

/* Starts a network for the blocks of `file` that follow the trunk's, and counts them in `layers`.
 */
void cria_net_start_drafts(cria_net *net, cria_net *trunk, const cria_gguf *file);

/* For a file that builds several architectures. */
bool cria_net_is(const cria_net *net, const char *architecture);

/* Says which layer the following keys, tensors and ops belong to. Past the last layer, or after an
 * error, returns to the global names and gives false:
 *
 *     for (int layer = 0; cria_enter_layer(net, layer); layer++) */
bool cria_enter_layer(cria_net *net, int layer);

/* Keys, named without the architecture's prefix. An array gives the current layer's item, or its
 * first outside the layers. A missing key gives `fallback`, unless that is CRIA_REQUIRED.
 * Asking for a key counts as heeding it, in all its spellings. */

enum { CRIA_REQUIRED = INT_MIN };

const cria_gguf_key *cria_key(cria_net *net, const char *name); /* NULL if missing. */
int cria_key_int(cria_net *net, const char *name, int low, int high, int fallback);
int cria_key_size(cria_net *net, const char *name, int high); /* Required, and positive. */
double cria_key_float(cria_net *net, const char *name, double fallback);    /* Never NaN. */
double cria_key_positive(cria_net *net, const char *name, double fallback); /* And finite. */
bool cria_key_flag(cria_net *net, const char *name, int fallback);
const char *cria_key_string(cria_net *net, const char *name, const char *fallback);

void cria_check_unread_keys(cria_net *net); /* Part of cria_net_finish. */

/* Tensors. Inside a layer, "attn_q" means blk.N.attn_q.weight or, failing that, blk.N.attn_q. */

bool cria_has_tensor(const cria_net *net, const char *name);

/* The length of one axis of a tensor that must exist, for sizes that no key gives. */
int cria_tensor_axis(cria_net *net, int axis, const char *name);

/* Both also take the companions NAME.bias, NAME.scale and NAME.input_scale, except those that were
 * loaded before as vectors. */
cria_matrix cria_load_matrix(cria_net *net, int columns, int rows, const char *name);
cria_matrix cria_load_stack(cria_net *net, int columns, int rows, int count, const char *name);

typedef struct cria_part {
    const char *name;
    int rows;
} cria_part;

/* Matrices for one input. If `fused` is not NULL and the file has it, they are its rows. */
void cria_load_parts(cria_net *net, int columns, const cria_part *parts, int count,
                     const char *fused, cria_matrix *out);

/* A copy, as f32, of a tensor of any shape that has `size` values. The caller may change it. The
 * second gives NULL if there is no such tensor. */
float *cria_load_vector(cria_net *net, int64_t size, const char *name);
float *cria_load_optional(cria_net *net, int64_t size, const char *name);

/* A table for cria_embed, with at least `rows` rows. Only here may the type be I32. */
const cria_tensor *cria_load_table(cria_net *net, int columns, int64_t rows, const char *name);

/* A stack that is in no file. It borrows `name` and `data`. Empty after any failure. */
cria_matrix cria_make_stack(cria_builder *b, const char *name, const cria_type_info *type,
                            int columns, int rows, int count, const void *data);

/* Knowingly leaves out every tensor, if any, whose name is this one, or this and a dot and more. */
void cria_skip(cria_net *net, const char *name);
