/* cria run: a chat in the terminal, or one reply to a prompt. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/folder.h"
#include "base/os/signals.h"
#include "cli/flags/engine.h"
#include "cli/flags/environment.h"
#include "cli/flags/message.h"
#include "cli/terminal/editor.h"
#include "cli/terminal/reply.h"
#include "cli/terminal/show.h"

static const char CHAT_HELP[] = "Enter      send the message\n"
                                "Alt-Enter  start a new line; so does a \\ before Enter\n"
                                "\"\"\"        begin or end a message of many lines\n"
                                "Ctrl-C     stop the reply, or drop what you typed\n"
                                "/regen     answer the last message again\n"
                                "/clear     start a new chat\n"
                                "/exit      leave; so does Ctrl-D\n";

typedef struct conversation {
    cria_engine *engine;
    json_t *messages;
    json_t *replaced;         /* The reply that /regen is replacing, or NULL. */
    size_t n_system;          /* The messages that /clear keeps. */
    const char *prompt_cache; /* A file, or NULL. */
    bool raw, saves_prompt;
    cria_finish finish; /* How the last reply ended, */
    int generated;      /* and after how many tokens. */
} conversation;

static json_t *string_of(const cria_buffer *text)
{
    return json_stringn(text->size ? text->data : "", text->size);
}

/* A reply goes back with its reasoning even if that is empty, or else templates would take the
 * text before a quoted </think> for it. */
static cria_status add_message(conversation *chat, const char *role, const cria_buffer *content,
                               const cria_buffer *reasoning, cria_error *err)
{
    json_t *message = json_pack("{ss so so*}", "role", role, "content", string_of(content),
                                "reasoning_content", reasoning ? string_of(reasoning) : NULL);
    return json_array_append_new(chat->messages, message) == 0 ? CRIA_OK : cria_fail_memory(err);
}

static void keep_messages(conversation *chat, size_t count)
{
    while (json_array_size(chat->messages) > count)
        json_array_remove(chat->messages, json_array_size(chat->messages) - 1);
}

/* The prompt cache only saves time, so its failures are warnings. */
static void restore_prompt(const conversation *chat)
{
    cria_error err;
    if (chat->prompt_cache && cria_path_inspect(chat->prompt_cache).exists &&
        cria_engine_restore(chat->engine, chat->prompt_cache, &err) != CRIA_OK)
        cli_say("warning: the prompt cache is not used: %s", err.message);
}

static void save_prompt(const conversation *chat, const cria_request *request)
{
    cria_error err;
    if (chat->saves_prompt && cria_request_save(request, chat->prompt_cache, &err) != CRIA_OK)
        cli_say("warning: the prompt cache is not saved: %s", err.message);
}

static cria_status run_request(const conversation *chat, const json_t *body, cli_reply *reply,
                               cria_error *err)
{
    char *text = json_dumps(body, JSON_COMPACT);
    if (!text) return cria_fail_memory(err);
    cria_stop_allow(1); /* A second Ctrl-C before the reply has stopped ends the program. */
    cria_request *request;
    cria_status status = cria_request_open(&request, chat->engine, text, strlen(text), err);
    if (status == CRIA_OK) status = cria_request_start(request, err);
    if (status == CRIA_OK) status = cli_reply_show(request, reply, err);
    cria_stop_allow(INT_MAX);
    if (status == CRIA_OK) save_prompt(chat, request);
    cria_request_close(request);
    free(text);
    return status;
}

/* Streams the reply to the last message, and adds it. A new message that fails is taken back. A
 * replaced reply returns, if its successor fails or is stopped before its answer begins. */
static cria_status answer(conversation *chat, cria_error *err)
{
    const size_t last = json_array_size(chat->messages) - 1;
    json_t *text = json_object_get(json_array_get(chat->messages, last), "content");
    json_t *body = json_pack("{sO sb}", chat->raw ? "prompt" : "messages",
                             chat->raw ? text : chat->messages, "count_overflow", false);
    cli_reply reply = {0};
    cria_status status = run_request(chat, body, &reply, err);
    const bool stopped = reply.finish == CRIA_FINISH_CANCELLED && !reply.content.size;
    if (chat->replaced && (status != CRIA_OK || stopped))
        json_array_append(chat->messages, chat->replaced); /* Its place is still allocated. */
    else if (status != CRIA_OK) keep_messages(chat, last);
    else status = add_message(chat, "assistant", &reply.content, &reply.reasoning, err);
    json_decref(chat->replaced);
    chat->replaced = NULL;
    chat->finish = reply.finish;
    chat->generated = reply.tokens;
    cli_reply_free(&reply);
    json_decref(body);
    return status;
}

/* A lone reply that was cut short is a failure, unless the user asked for just that. */
static cria_status check_whole(const conversation *chat, const cli_args *args, cria_error *err)
{
    if (chat->finish == CRIA_FINISH_CANCELLED)
        return cria_fail(err, CRIA_CANCELLED, "the reply is incomplete");
    if (chat->finish != CRIA_FINISH_LENGTH) return CRIA_OK;
    const int64_t most = cli_integer(args, "-n", -1, -2, INT32_MAX);
    const bool schema = cli_has(args, "-j") || cli_has(args, "-jf");
    const bool grammar = cli_has(args, "--grammar") || cli_has(args, "--grammar-file");
    const bool endless = chat->raw || most == -2 || cli_has(args, "--ignore-eos");
    const bool counted = chat->generated == most;
    if (!schema && (counted || (endless && !grammar))) return CRIA_OK;
    return cria_fail(err, CRIA_CONTEXT_FULL, "the reply is incomplete; raise %s",
                     counted ? "-n" : "-c");
}

/* A lone word after a slash; a path or a sentence that begins with one is a message. */
static bool is_command(const cria_buffer *line)
{
    return line->size > 1 && line->data[0] == '/' &&
           strspn(line->data + 1, "abcdefghijklmnopqrstuvwxyz?") == line->size - 1;
}

/* Returns whether the last message is now to be answered. */
static bool run_slash_command(conversation *chat, const char *command)
{
    const size_t count = json_array_size(chat->messages);
    if (strcmp(command, "/clear") == 0) {
        keep_messages(chat, chat->n_system);
    } else if (strcmp(command, "/regen") != 0) {
        fputs(CHAT_HELP, stderr);
    } else if (count == chat->n_system) {
        fputs("There is no message to answer yet.\n", stderr);
    } else {
        chat->replaced = json_incref(json_array_get(chat->messages, count - 1));
        keep_messages(chat, count - 1);
        return true;
    }
    return false;
}

static const char *find_history_file(const cli_args *args)
{
    const char *folder = cli_has(args, "--no-history") ? NULL : cli_state_folder();
    if (!folder || cria_make_folders(folder, NULL) != CRIA_OK) return NULL;
    return cli_format("%s/history", folder);
}

/* `pending` says that the last message, from the command line, is yet to be answered. */
static cria_status run_interactively(conversation *chat, bool pending, const cli_args *args,
                                     cria_error *err)
{
    cli_editor *editor = cli_editor_open(find_history_file(args));
    if (!editor) return cria_fail_memory(err);
    fputs("Type a message. /help lists the keys and commands; Ctrl-D leaves.\n", stderr);
    cria_buffer line = {0};
    cria_status status = CRIA_OK;
    while (status == CRIA_OK) {
        if (pending) {
            status = answer(chat, err);
            if (status == CRIA_OK && cli_has(args, "-st")) status = check_whole(chat, args, err);
            if (cli_has(args, "-st")) break;
            if (status != CRIA_OK)
                cli_say("%s%s", err->message,
                        status == CRIA_CONTEXT_FULL ? ", or start afresh with /clear" : "");
            fputc('\n', stderr);
            status = CRIA_OK;
        }
        if (!cli_editor_read(editor, &line)) break;
        const cria_text text = {line.data, line.size};
        if (cria_text_is(text, "/exit") || cria_text_is(text, "/quit")) break;
        pending = !is_command(&line) || run_slash_command(chat, line.data);
        if (line.failed) status = cria_fail_memory(err);
        else if (!is_command(&line)) status = add_message(chat, "user", &line, NULL, err);
    }
    cria_buffer_free(&line);
    cli_editor_close(editor);
    return status;
}

static cria_status read_system(conversation *chat, const cli_args *args, cria_error *err)
{
    if (!cli_has(args, "-sys") && !cli_has(args, "-sysf")) return CRIA_OK;
    if (chat->raw) cli_usage_error("-no-cnv has no system message; put that text in the prompt");
    cria_buffer message = {0};
    cria_status status = cli_read_system(&message, args, err);
    if (status == CRIA_OK) status = add_message(chat, "system", &message, NULL, err);
    chat->n_system = 1;
    cria_buffer_free(&message);
    return status;
}

static cria_status run(conversation *chat, cli_engine *engine, const cli_args *args,
                       cria_buffer *prompt, cria_error *err)
{
    const bool interactive = cli_is_interactive(args);
    CRIA_TRY(read_system(chat, args, err));
    CRIA_TRY(cli_read_prompt(prompt, args, err));
    if (!interactive && !prompt->size)
        cli_usage_error("there is no prompt; give -p TEXT or -f FILE, or pipe some text in");
    if (prompt->size) CRIA_TRY(add_message(chat, "user", prompt, NULL, err));

    CRIA_TRY(cli_engine_open(engine, args, cli_has(args, "-v"), err));
    chat->engine = engine->engine;
    chat->prompt_cache = cli_text(args, "--prompt-cache");
    chat->saves_prompt = chat->prompt_cache && !cli_has(args, "--prompt-cache-ro");
    restore_prompt(chat);
    cria_stop_catch(CRIA_STOP_CHAT);
    if (interactive) return run_interactively(chat, prompt->size > 0, args, err);
    CRIA_TRY(answer(chat, err));
    return check_whole(chat, args, err);
}

cria_status cli_run(const cli_args *args, cria_error *err)
{
    conversation chat = {.messages = json_array(), .raw = cli_has(args, "-no-cnv")};
    cli_engine engine = {0};
    cria_buffer prompt = {0};
    const cria_status status = run(&chat, &engine, args, &prompt, err);
    cria_buffer_free(&prompt);
    cli_engine_close(&engine);
    json_decref(chat.messages);
    return status;
}
