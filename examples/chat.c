/* A chat: each line of input is a message. Every request carries the whole conversation, and the
 * engine computes only what is new.
 *
 *     cc chat.c $(pkg-config --cflags --libs cria) -o chat
 *     ./chat MODEL.gguf ['{"threads": 4, "defaults": {"temperature": 0}}']
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT: for getline and open_memstream. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cria.h>

/* Writes text as the inside of a JSON string. A larger program would use its JSON library. */
static void escape(FILE *json, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = (unsigned char)text[i];
        if (byte < ' ' || byte == '"' || byte == '\\') fprintf(json, "\\u%04x", byte);
        else fputc(byte, json);
    }
}

/* Prints the answer as it comes, and writes it over the end of the body that asked for it. */
static cria_status follow(cria_request *request, FILE *json, cria_error *err)
{
    fseek(json, -(long)strlen("]}"), SEEK_CUR);
    fputs(", {\"role\": \"assistant\", \"content\": \"", json);
    const cria_event *event;
    while ((event = cria_request_next(request, -1))->kind != CRIA_EVENT_DONE) {
        if (event->kind != CRIA_EVENT_CONTENT) continue;
        escape(json, event->text, event->size);
        fwrite(event->text, 1, event->size, stdout);
        fflush(stdout);
    }
    fputs("\"}, ", json);
    putchar('\n');
    fflush(stdout);
    fprintf(stderr, "[%d of %d tokens were cached]\n", event->cached_tokens, event->prompt_tokens);
    snprintf(err->message, sizeof err->message, "%s", event->text);
    return event->status;
}

static cria_status converse(cria_engine *engine, cria_error *err)
{
    char *body = NULL, *line = NULL;
    size_t size = 0, room = 0;
    FILE *json = open_memstream(&body, &size);
    if (!json) abort();
    fputs("{\"messages\": [", json);

    cria_status status = CRIA_OK;
    while (status == CRIA_OK && getline(&line, &room, stdin) > 0) {
        fputs("{\"role\": \"user\", \"content\": \"", json);
        escape(json, line, strcspn(line, "\r\n"));
        fputs("\"}]}", json);
        if (fflush(json) != 0) abort();

        cria_request *request;
        status = cria_request_open(&request, engine, body, size, err);
        if (status == CRIA_OK) status = cria_request_start(request, err);
        if (status == CRIA_OK) status = follow(request, json, err);
        cria_request_close(request);
    }
    fclose(json);
    free(body);
    free(line);
    return status;
}

static void print_warnings(void *context, cria_log_level level, const char *line)
{
    if (level == CRIA_LOG_WARNING) fprintf(context, "chat: %s\n", line);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: chat MODEL.gguf [OPTIONS]\n", stderr);
        return 2;
    }
    cria_error err;
    cria_model *model = NULL;
    cria_engine *engine = NULL;

    cria_status status = cria_model_open(&model, argv[1], &err);
    if (status == CRIA_OK)
        status = cria_engine_open(&engine, model, argv[2], print_warnings, stderr, &err);
    if (status == CRIA_OK) status = converse(engine, &err);
    if (status != CRIA_OK) fprintf(stderr, "chat: %s\n", err.message);

    cria_engine_close(engine);
    cria_model_close(model);
    return status != CRIA_OK;
}
