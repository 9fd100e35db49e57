#include "support/chat.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/utf8.h"

const char check_tools[] =
    "[{`type`:`function`,`function`:{`name`:`find`,`description`:`Finds.`,`parameters`:{"
    "`type`:`object`,`required`:[`needle`],`properties`:{"
    "`needle`:{`type`:`string`},`dir`:{`type`:`string`}}}}},"
    "{`type`:`function`,`function`:{`name`:`set`,`description`:`Sets.`,`parameters`:{"
    "`type`:`object`,`$defs`:{`Count`:{`type`:`integer`}},`properties`:{"
    "`pin`:{`type`:`string`},`word`:{`type`:`string`,`enum`:[`false`,`yes`]},`n`:{`type`:`integer`}"
    ","
    "`x`:{`type`:`number`},`on`:{`type`:`boolean`},`tags`:{`type`:`array`,`items`:{`type`:`string`}"
    "},"
    "`map`:{`type`:`object`},`maybe`:{`type`:[`string`,`null`]},"
    "`count`:{`anyOf`:[{`$ref`:`#/$defs/Count`},{`type`:`null`}]}}}}},"
    "{`type`:`function`,`function`:{`name`:`now`,`description`:`The time.`,`parameters`:{"
    "`type`:`object`,`properties`:{}}}}]";

char *check_quotes(const char *text)
{
    char *copy = cria_strndup(text, strlen(text));
    for (char *at = copy; (at = strchr(at, '`'));) *at = '"';
    return copy;
}

json_t *check_json(const char *text)
{
    char *quoted = check_quotes(text);
    json_t *json;
    cria_error err;
    if (cria_json_parse(&json, cria_text_of(quoted), quoted, &err) != CRIA_OK)
        fail_msg("%s", err.message);
    cria_free(quoted);
    return json;
}

cria_template *check_template(const char *source)
{
    cria_template *chat;
    cria_error err;
    if (cria_template_open(&chat, cria_text_of(source), NULL, NULL, &err) != CRIA_OK)
        fail_msg("%s", err.message);
    return chat;
}

cria_template *check_public_template(const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.jinja", CHECK_PUBLIC_TEMPLATES, name);
    cria_buffer source = {0};
    if (cria_read_text(&source, path, NULL) != CRIA_OK) {
        print_message("%s is absent\n", path);
        skip();
    }
    cria_template *chat = check_template(source.data);
    cria_buffer_free(&source);
    return chat;
}

static void record(void *context, cria_reply_part part, cria_text text, const char *tool)
{
    check_log *log = context;
    assert_true(cria_utf8_valid(text.data, text.size));
    assert_true(part == CRIA_REPLY_CALL ? cria_utf8_valid(tool, strlen(tool)) : !tool);
    if (tool) cria_buffer_printf(&log->text, "«F»%s«A»", tool);
    else if ((int)part != log->last) cria_buffer_printf(&log->text, "«%c»", "RC"[part]);
    log->last = (int)part;
    cria_buffer_add(&log->text, text.data, text.size);
    if (!tool) return;
    cria_buffer_add_string(&log->text, "«E»");
    json_t *arguments =
        json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_object(arguments)) fail_msg("not a JSON object: %s", log->text.data);
    json_decref(arguments);
}

cria_reply *check_continued_reply(const cria_template *chat, const char *prompt, const char *begun,
                                  bool tools, check_log *log)
{
    *log = (check_log){.last = -1};
    cria_buffer_add_string(&log->text, "");
    json_t *declared = tools ? check_json(check_tools) : NULL;
    cria_buffer text = {0};
    cria_buffer_printf(&text, "%s%s", prompt, begun);
    const cria_reply_options options = {chat, {text.data, text.size}, declared, record,
                                        log,  .begun = strlen(begun)};
    cria_reply *reply;
    assert_int_equal(cria_reply_open(&reply, &options, NULL), CRIA_OK);
    assert_int_equal(cria_reply_resume(reply, options.prompt, &(cria_text){0}, NULL), CRIA_OK);
    json_decref(declared);
    cria_buffer_free(&text);
    return reply;
}

cria_reply *check_reply(const cria_template *chat, const char *prompt, bool tools, check_log *log)
{
    return check_continued_reply(chat, prompt, "", tools, log);
}
