/* What the commands that run a model over a text share. */
#pragma once

#include "cli/flags/options.h"
#include "workshop/measure/perplexity.h"

/* From -c, --chunks, --from-chunk and --parse-special. */
cria_chunking cli_chunking(const cli_args *args);

/* cria_evaluate, with a line on stderr for each chunk: the figures so far and the time left. */
cria_status cli_evaluate(cria_quality *out, cria_evaluation evaluation, cria_error *err);

void cli_print_perplexity(const cria_quality *quality);
