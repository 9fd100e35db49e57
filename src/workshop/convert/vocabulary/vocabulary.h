/* Converts a Hugging Face tokenizer to GGUF metadata. */
#pragma once

#include "format/checkpoint.h"
#include "format/gguf_writer.h"

/* Declares every tokenizer.* key, chat templates included, from the checkpoint's files. The
 * token list is padded to `size`, the number of rows in the model's embedding. */
cria_status cria_convert_vocabulary(cria_gguf_writer *writer, const cria_checkpoint *checkpoint,
                                    int64_t size, cria_error *err);
