/* The routes that show how text becomes a prompt. None of them runs the model. */
#include <stdlib.h>

#include "server/routes.h"

/* A piece that is only part of a character is given as its bytes. */
static json_t *describe_piece(const server *s, int32_t id)
{
    size_t size = 0;
    const char *bytes = cria_token_bytes(s->model, id, &size);
    json_t *piece = json_stringn(size ? bytes : "", size);
    return json_pack("{si so}", "id", id, "piece", piece ? piece : token_bytes(s, id));
}

cria_status handle_tokenize(exchange *x, cria_error *err)
{
    const json_t *content = cria_field(x->body, "content");
    if (!json_is_string(content)) return cria_fail(err, CRIA_BAD_INPUT, "`content` must be text");
    bool adds = false, parses = true, with_pieces = false;
    CRIA_TRY(cria_field_bool(x->body, "add_special", &adds, err));
    CRIA_TRY(cria_field_bool(x->body, "parse_special", &parses, err));
    CRIA_TRY(cria_field_bool(x->body, "with_pieces", &with_pieces, err));
    const unsigned flags = (adds ? CRIA_ADD_SPECIAL : 0) | (parses ? CRIA_PARSE_SPECIAL : 0);
    json_t *tokens = NULL;
    const cria_status status = tokenize(&tokens, x->server, text_of(content), flags, err);
    for (size_t i = 0; with_pieces && i < json_array_size(tokens); i++) {
        const int32_t id = (int32_t)json_integer_value(json_array_get(tokens, i));
        json_array_set_new(tokens, i, describe_piece(x->server, id));
    }
    exchange_write(x, json_pack("{so}", "tokens", tokens));
    return status;
}

cria_status handle_detokenize(exchange *x, cria_error *err)
{
    const json_t *tokens = cria_field(x->body, "tokens");
    const size_t count = json_array_size(tokens);
    int32_t *ids = calloc(count + 1, sizeof *ids);
    if (!ids) return cria_fail_memory(err);
    bool valid = json_is_array(tokens);
    for (size_t i = 0; i < count; i++) {
        const json_t *token = json_array_get(tokens, i);
        ids[i] = (int32_t)json_integer_value(token);
        valid &= json_is_integer(token) && ids[i] == json_integer_value(token);
    }
    char *text = NULL;
    size_t size = 0;
    const cria_status status =
        valid ? cria_detokenize(x->server->model, ids, count, &text, &size, err)
              : cria_fail(err, CRIA_BAD_INPUT, "`tokens` must be a list of token ids");
    if (status == CRIA_OK) exchange_write(x, json_pack("{ss%}", "content", text, size));
    cria_free(text);
    free(ids);
    return status;
}

cria_status handle_apply_template(exchange *x, cria_error *err)
{
    CRIA_TRY(generation_open(x, err));
    size_t size;
    const char *prompt = cria_request_prompt(x->generation->choices->request, &size);
    return exchange_answer(
        x, json_pack("{so}", "prompt", cria_json_string((cria_text){prompt, size})));
}

cria_status handle_count_tokens(exchange *x, cria_error *err)
{
    CRIA_TRY(generation_open(x, err));
    return exchange_answer(
        x, json_pack("{si}", "input_tokens", x->generation->choices->totals.prompt_tokens));
}
