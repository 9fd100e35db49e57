/* Helpers for the tests of prompts and replies. JSON is written with ` in place of ". */
#pragma once

#include "chat/reply/reply.h"
#include "support/check.h"

#define CHECK_PUBLIC_TEMPLATES CRIA_SOURCE_DIR "/../shared/public/templates"

/* Both return new objects; free the text with cria_free. */
char *check_quotes(const char *text);
json_t *check_json(const char *text);

cria_template *check_template(const char *source);

/* One of the templates published beside the repository. Skips the test if they are absent. */
cria_template *check_public_template(const char *name);

/* A reply parser, with check_tools or with none. It logs its events
 * to `log`: «R»reasoning «C»content «F»name «A»arguments «E», with neighbours of a kind joined. */
typedef struct check_log {
    cria_buffer text;
    int last;
} check_log;

extern const char check_tools[];
cria_reply *check_reply(const cria_template *chat, const char *prompt, bool tools, check_log *log);
/* The same, after `prompt` and a reply's first part. */
cria_reply *check_continued_reply(const cria_template *chat, const char *prompt, const char *begun,
                                  bool tools, check_log *log);
