/* What the special tokens mean. Files record only part of it, so the rest goes by their names. */
#include "token/internal.h"

#include <string.h>

static const char *const stop_names[] = {
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|eom|>",
    "<|EOT|>",
    "<|return|>",
    "<|call|>",
    "<|role_end|>",
    "<eos>",
    "<end_of_turn>",
    "<turn|>",
    "<|tool_response>",
    "<｜end▁of▁sentence｜>",
    "[e~[",
    "[EOS]",
    "[EOT]",
    "<|END_OF_TURN_TOKEN|>",
};

static const struct {
    const char *key, *old_key, *names[7];
} fim_rows[CRIA_FIM_COUNT] = {
    {"tokenizer.ggml.fim_pre_token_id",
     "tokenizer.ggml.prefix_token_id",
     {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "<|code_prefix|>",
      " <PRE>", "[PREFIX]"}},
    {"tokenizer.ggml.fim_suf_token_id",
     "tokenizer.ggml.suffix_token_id",
     {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "<|code_suffix|>",
      " <SUF>", "[SUFFIX]"}},
    {"tokenizer.ggml.fim_mid_token_id",
     "tokenizer.ggml.middle_token_id",
     {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "<|code_middle|>",
      " <MID>", "[MIDDLE]"}},
    {"tokenizer.ggml.fim_pad_token_id", NULL, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>"}},
    {"tokenizer.ggml.fim_rep_token_id", NULL, {"<|repo_name|>", "<|fim_repo|>", "<reponame>"}},
    {"tokenizer.ggml.fim_sep_token_id", NULL, {"<|file_sep|>", "<file_sep>"}},
};

/* The elements whose tags are added tokens in Gemma, and ordinary text to it. */
static const char *const html_elements[] = {
    "a",      "b",   "bbox",  "blockquote", "body",  "caption", "code", "div",  "em",
    "footer", "h1",  "h2",    "h3",         "h4",    "h5",      "h6",   "html", "i",
    "iframe", "img", "li",    "s",          "span",  "strong",  "sub",  "sup",  "table",
    "tbody",  "td",  "tfoot", "th",         "thead", "tr",      "u",    "ul",
};

static bool is_html_tag(cria_text piece)
{
    if (piece.size < 3 || piece.data[0] != '<' || piece.data[piece.size - 1] != '>') return false;
    const size_t skip = piece.data[1] == '/' ? 2 : 1;
    const cria_text element = {piece.data + skip, piece.size - skip - 1};
    for (size_t i = 0; i < CRIA_COUNT(html_elements); i++)
        if (cria_text_is(element, html_elements[i])) return true;
    return false;
}

static bool has_brackets(cria_text piece)
{
    return piece.size > 1 && (strpbrk(piece.data, "<>[]|") || strstr(piece.data, "｜"));
}

static void set_kind(cria_tokenizer *tokenizer, int32_t id, unsigned kind)
{
    tokenizer->tokens[id].flags = kind | (tokenizer->tokens[id].flags & CRIA_TOKEN_STOP);
}

/* Many files of character-level vocabularies, Gemma 4's among them, call markers normal tokens. */
static int32_t find_marker(const cria_tokenizer *tokenizer, const char *name)
{
    const unsigned plain = tokenizer->splitter ? 0 : CRIA_TOKEN_PLAIN;
    return cria_pieces_find(tokenizer, cria_text_of(name), CRIA_TOKEN_SPECIAL | plain);
}

static int32_t checked(const cria_tokenizer *tokenizer, int64_t id)
{
    return id >= 0 && id < tokenizer->size ? (int32_t)id : -1;
}

static int32_t read_id(const cria_tokenizer *tokenizer, const cria_gguf *gguf, const char *key,
                       int32_t fallback)
{
    return checked(tokenizer, key ? cria_gguf_int(gguf, key, fallback) : fallback);
}

/* A token that frames a text is a control token, unless it is ordinary text such as a newline. */
static void make_control(cria_tokenizer *tokenizer, int32_t id)
{
    if (has_brackets(cria_tokenizer_piece(tokenizer, id)))
        set_kind(tokenizer, id, CRIA_TOKEN_CONTROL);
}

static void make_stop(cria_tokenizer *tokenizer, int32_t id)
{
    if (id < 0) return;
    make_control(tokenizer, id);
    tokenizer->tokens[id].flags |= CRIA_TOKEN_STOP;
}

static void find_fim(cria_tokenizer *tokenizer, const cria_gguf *gguf)
{
    for (size_t role = 0; role < CRIA_FIM_COUNT; role++) {
        const char *const *names = fim_rows[role].names;
        int32_t id = read_id(tokenizer, gguf, fim_rows[role].old_key, -1);
        id = read_id(tokenizer, gguf, fim_rows[role].key, id);
        for (size_t i = 0; id < 0 && i < CRIA_COUNT(fim_rows->names) && names[i]; i++)
            id = find_marker(tokenizer, names[i]);
        tokenizer->roles.fim[role] = id;
    }
}

static void flag_listed(cria_tokenizer *tokenizer, const cria_gguf *gguf, const char *key,
                        uint32_t flag)
{
    const cria_gguf_key *list = cria_gguf_find_key(gguf, key);
    for (size_t i = 0; list && i < list->count; i++) {
        const int32_t id = checked(tokenizer, cria_gguf_int_at(list, i));
        if (id >= 0) tokenizer->tokens[id].flags |= flag;
    }
}

static void find_stops(cria_tokenizer *tokenizer, const cria_gguf *gguf)
{
    make_stop(tokenizer, tokenizer->roles.eos);
    make_stop(tokenizer, read_id(tokenizer, gguf, "tokenizer.ggml.eot_token_id", -1));
    make_stop(tokenizer, read_id(tokenizer, gguf, "tokenizer.ggml.eom_token_id", -1));
    const cria_gguf_key *list = cria_gguf_find_key(gguf, "tokenizer.ggml.eos_token_ids");
    for (size_t i = 0; list && i < list->count; i++)
        make_stop(tokenizer, checked(tokenizer, cria_gguf_int_at(list, i)));

    for (size_t i = 0; i < CRIA_COUNT(stop_names); i++)
        make_stop(tokenizer, find_marker(tokenizer, stop_names[i]));
    /* A completion that moves on to another file is over. */
    for (size_t role = CRIA_FIM_PAD; role < CRIA_FIM_COUNT; role++)
        make_stop(tokenizer, tokenizer->roles.fim[role]);
    /* To Gemma and Qwen this one is only an HTML tag. */
    make_stop(tokenizer, cria_pieces_find(tokenizer, cria_text_of("</s>"), CRIA_TOKEN_CONTROL));

    /* GLM ends its turn by opening the next one. */
    if (find_marker(tokenizer, "[gMASK]") >= 0) {
        make_stop(tokenizer, find_marker(tokenizer, "<|user|>"));
        make_stop(tokenizer, find_marker(tokenizer, "<|observation|>"));
    }

    /* <|end|> ends Phi's turn, but only one of the messages in gpt-oss's. */
    const int32_t end = find_marker(tokenizer, "<|end|>");
    make_stop(tokenizer, end);
    if (end >= 0 && find_marker(tokenizer, "<|return|>") >= 0)
        tokenizer->tokens[end].flags &= ~(unsigned)CRIA_TOKEN_STOP;
}

static cria_status find_suppressed(cria_tokenizer *tokenizer, const cria_gguf *gguf,
                                   cria_error *err)
{
    cria_token_roles *roles = &tokenizer->roles;
    const cria_gguf_key *list = cria_gguf_find_key(gguf, "tokenizer.ggml.suppress_tokens");
    for (size_t i = 0; list && i < list->count; i++) {
        const int32_t id = checked(tokenizer, cria_gguf_int_at(list, i));
        if (id >= 0 && !cria_tokens_push(&roles->suppressed, id)) return cria_fail_memory(err);
    }
    return CRIA_OK;
}

cria_status cria_roles_assign(cria_tokenizer *tokenizer, const cria_gguf *gguf, cria_error *err)
{
    for (int32_t id = 0; id < tokenizer->size; id++) {
        if (tokenizer->tokens[id].flags != CRIA_TOKEN_ADDED) continue;
        const cria_text piece = cria_tokenizer_piece(tokenizer, id);
        if (has_brackets(piece) && !is_html_tag(piece)) set_kind(tokenizer, id, CRIA_TOKEN_MARKER);
    }

    cria_token_roles *roles = &tokenizer->roles;
    const bool by_scores = !tokenizer->merges; /* SentencePiece has ids by default. */
    roles->unknown =
        read_id(tokenizer, gguf, "tokenizer.ggml.unknown_token_id", by_scores ? 0 : -1);
    roles->bos = read_id(tokenizer, gguf, "tokenizer.ggml.bos_token_id", by_scores ? 1 : -1);
    roles->eos = read_id(tokenizer, gguf, "tokenizer.ggml.eos_token_id", by_scores ? 2 : -1);
    make_control(tokenizer, roles->bos);
    find_fim(tokenizer, gguf);
    find_stops(tokenizer, gguf);
    flag_listed(tokenizer, gguf, "tokenizer.ggml.lstrip_token_ids", CRIA_TOKEN_LSTRIP);
    flag_listed(tokenizer, gguf, "tokenizer.ggml.rstrip_token_ids", CRIA_TOKEN_RSTRIP);
    return find_suppressed(tokenizer, gguf, err);
}
