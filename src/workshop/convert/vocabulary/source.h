/* A Hugging Face tokenizer on its way to GGUF: what the files of this folder share. */
#pragma once

#include "base/memory.h"
#include "format/folder.h"
#include "format/gguf_writer.h"

typedef struct cria_vocabulary_source {
    const char *folder;
    cria_arena arena;

    /* NULL where the folder lacks the file. */
    const json_t *config, *generation_config; /* The checkpoint's. */
    json_t *tokenizer, *tokenizer_config, *special_tokens;
    json_t *model; /* Of `tokenizer`. */

    size_t size;
    cria_text *tokens;
    int32_t *types;
    cria_buffer lstrip, rstrip; /* The ids, as int32_t, of added tokens that have those settings. */
    cria_text *merges;          /* "LEFT RIGHT" */
    size_t n_merges;
    bool add_bos;
} cria_vocabulary_source;

/* The id of a token of the BPE model, or -1. */
int32_t cria_vocabulary_id(const cria_vocabulary_source *source, cria_text token);

/* Each declares the keys of one topic. The style is the kind of tokenizer, with its normalizer,
 * its pre-tokenizer, and its merges or scores. */
cria_status cria_vocabulary_put_style(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                      cria_error *err);
cria_status cria_vocabulary_put_scores(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                       cria_error *err);
void cria_vocabulary_put_merges(const cria_vocabulary_source *source, cria_gguf_writer *writer);
cria_status cria_vocabulary_put_roles(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                      cria_error *err);
cria_status cria_vocabulary_put_templates(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                          cria_error *err);
