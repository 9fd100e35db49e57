/* The HTTP server. It listens before the model is loaded, and answers 503 until then. */
#pragma once

#include "server/http/options.h"

/* Close it even after a failure. */
cria_status server_open(server **out, const server_options *options, cria_error *err);

/* Starts answering. The model and the engine must outlive the server. */
cria_status server_attach(server *s, const cria_model *model, cria_engine *engine, cria_error *err);

/* Tells clients whose replies are under way, and waits for its threads. Accepts NULL. */
void server_close(server *s);
