/* The files in which a maker says how a model is to be used. */
#pragma once

#include "arch/import/importer.h"

/* generation_config.json becomes the model's default sampling. Its token ids are the vocabulary's.
 */
cria_status cria_convert_sampling(cria_gguf_writer *writer, const json_t *config, cria_error *err);

/* sentence-transformers' modules.json gives the pooling of embeddings. */
cria_status cria_convert_pooling(cria_importer *importer, const char *folder, cria_error *err);
