/* The table of routes, and the handlers that do not run the model. */
#pragma once

#include "server/generation/generation.h"

/* If no route has that method, one that has the path. */
const route *route_find(const char *method, const char *path);

/* Parses the body and runs the route's handler. A failure becomes the answer. */
void route_run(exchange *x);

cria_status handle_health(exchange *x, cria_error *err); /* status.c */
cria_status handle_models(exchange *x, cria_error *err);
cria_status handle_model(exchange *x, cria_error *err);
cria_status handle_props(exchange *x, cria_error *err);
cria_status handle_slots(exchange *x, cria_error *err);
cria_status handle_metrics(exchange *x, cria_error *err);

cria_status handle_tokenize(exchange *x, cria_error *err); /* tokens.c */
cria_status handle_detokenize(exchange *x, cria_error *err);
cria_status handle_apply_template(exchange *x, cria_error *err);
cria_status handle_count_tokens(exchange *x, cria_error *err);
