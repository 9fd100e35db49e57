/* Asks a model one question, and prints the answer as it comes.
 *
 *     cc ask.c $(pkg-config --cflags --libs cria) -o ask
 *     ./ask MODEL.gguf
 */
#include <stdio.h>
#include <string.h>

#include <cria.h>

static const char body[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"Why is the sky blue?\"}],"
    " \"seed\": 1, \"max_tokens\": 100}";

static cria_status print_reply(cria_request *request, cria_error *err)
{
    const cria_event *event;
    while ((event = cria_request_next(request, -1))->kind != CRIA_EVENT_DONE) {
        if (event->kind == CRIA_EVENT_CONTENT) fwrite(event->text, 1, event->size, stdout);
        fflush(stdout);
    }
    putchar('\n');
    snprintf(err->message, sizeof err->message, "%s", event->text);
    return event->status;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: ask MODEL.gguf\n", stderr);
        return 2;
    }
    cria_error err;
    cria_model *model = NULL;
    cria_engine *engine = NULL;
    cria_request *request = NULL;

    cria_status status = cria_model_open(&model, argv[1], &err);
    if (status == CRIA_OK) status = cria_engine_open(&engine, model, NULL, NULL, NULL, &err);
    if (status == CRIA_OK) status = cria_request_open(&request, engine, body, strlen(body), &err);
    if (status == CRIA_OK) status = cria_request_start(request, &err);
    if (status == CRIA_OK) status = print_reply(request, &err);
    if (status != CRIA_OK) fprintf(stderr, "ask: %s\n", err.message);

    cria_request_close(request);
    cria_engine_close(engine);
    cria_model_close(model);
    return status != CRIA_OK;
}
