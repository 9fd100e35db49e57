/* What the command line cannot reach: literal ranges, marks, stop tokens and FIM tokens. */
#include "support/check.h"

#include "base/memory.h"
#include "format/gguf_writer.h"
#include "token/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_TOKENS = 32 };

/* Lists end in NULL. A token is a letter for its type (normal, control or user-defined), then its
 * name. The id 0 is BOS, and the last id is EOS. */
typedef struct vocabulary {
    const char *model, *pre;
    const char *tokens[MAX_TOKENS], *merges[MAX_TOKENS];
    int32_t listed_end; /* If not 0, in tokenizer.ggml.eos_token_ids. */
} vocabulary;

static cria_gguf *gguf;
static cria_tokenizer *tokenizer;

static void put_vocabulary(cria_gguf_writer *writer, const vocabulary *v)
{
    cria_text names[MAX_TOKENS], merges[MAX_TOKENS];
    int32_t types[MAX_TOKENS];
    uint32_t count = 0, n_merges = 0;
    for (; v->tokens[count]; count++) {
        const char type = v->tokens[count][0];
        names[count] = cria_text_of(v->tokens[count] + 1);
        types[count] = type == 'n'   ? CRIA_TOKEN_TYPE_NORMAL
                       : type == 'c' ? CRIA_TOKEN_TYPE_CONTROL
                                     : CRIA_TOKEN_TYPE_USER_DEFINED;
    }
    for (; v->merges[n_merges]; n_merges++) merges[n_merges] = cria_text_of(v->merges[n_merges]);

    cria_gguf_put_string(writer, "tokenizer.ggml.model", v->model);
    if (v->pre) cria_gguf_put_string(writer, "tokenizer.ggml.pre", v->pre);
    cria_gguf_put_array(writer, "tokenizer.ggml.tokens", CRIA_GGUF_STRING, names, count);
    cria_gguf_put_array(writer, "tokenizer.ggml.token_type", CRIA_GGUF_I32, types, count);
    cria_gguf_put_array(writer, "tokenizer.ggml.merges", CRIA_GGUF_STRING, merges, n_merges);
    cria_gguf_put_u32(writer, "tokenizer.ggml.bos_token_id", 0);
    cria_gguf_put_u32(writer, "tokenizer.ggml.eos_token_id", count - 1);
    cria_gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", strcmp(v->model, "llama") == 0);
    if (v->listed_end)
        cria_gguf_put_array(writer, "tokenizer.ggml.eos_token_ids", CRIA_GGUF_I32, &v->listed_end,
                            1);
}

static int unload(void **state)
{
    (void)state;
    cria_tokenizer_close(tokenizer);
    cria_gguf_close(gguf);
    tokenizer = NULL;
    gguf = NULL;
    return 0;
}

static void load(const vocabulary *v)
{
    unload(NULL);
    char path[64];
    snprintf(path, sizeof path, "/tmp/cria-vocabulary-%d.gguf", (int)getpid());
    cria_gguf_writer *writer;
    assert_int_equal(
        cria_gguf_writer_create(&writer, &(cria_destination){path, &CRIA_MODEL_FILE}, NULL),
        CRIA_OK);
    put_vocabulary(writer, v);
    assert_int_equal(cria_gguf_writer_commit(writer, NULL), CRIA_OK);
    cria_gguf_writer_close(writer);
    assert_int_equal(cria_gguf_open(&gguf, path, NULL), CRIA_OK);
    unlink(path);
    assert_int_equal(cria_tokenizer_open(&tokenizer, gguf, NULL), CRIA_OK);
}

/* `expected` has a slash after each piece. */
static void check_pieces(const char *text, cria_encoding how, const char *expected)
{
    cria_tokens tokens = {0};
    cria_buffer pieces = {0};
    assert_int_equal(cria_tokenizer_encode(tokenizer, cria_text_of(text), &how, &tokens, NULL),
                     CRIA_OK);
    for (size_t i = 0; i < tokens.count; i++)
        cria_buffer_printf(&pieces, "%s/", cria_tokenizer_piece(tokenizer, tokens.ids[i]).data);
    assert_string_equal(pieces.data, expected);
    cria_buffer_free(&pieces);
    cria_free(tokens.ids);
}

/* Marks every offset, the end too. `expected` has a digit for each. */
static void check_marks(const char *text, const char *expected)
{
    size_t marks[64];
    char digits[65] = {0};
    const size_t count = strlen(text) + 1;
    for (size_t i = 0; i < count; i++) marks[i] = i;
    const cria_encoding how = {true, true, .marks = marks, .n_marks = count};
    cria_tokens tokens = {0};
    assert_int_equal(cria_tokenizer_encode(tokenizer, cria_text_of(text), &how, &tokens, NULL),
                     CRIA_OK);
    for (size_t i = 0; i < count; i++) digits[i] = (char)('0' + marks[i]);
    assert_string_equal(digits, expected);
    cria_free(tokens.ids);
}

static void check_stops(const vocabulary *v, const char *expected)
{
    load(v);
    cria_buffer stops = {0};
    for (int32_t id = -1; id <= cria_tokenizer_size(tokenizer); id++)
        if (cria_tokenizer_is_stop(tokenizer, id))
            cria_buffer_printf(&stops, "%s ", cria_tokenizer_piece(tokenizer, id).data);
    assert_string_equal(stops.data, expected);
    cria_buffer_free(&stops);
}

static const vocabulary sentences = {
    .model = "llama",
    .tokens = {"c<s>", "n▁", "na", "nb", "n<", "n>", "n<a", "nab", "n▁a", "c<ab>", "u<aa>", "u<b>",
               "u  ", "c</s>"},
};

static void literal_ranges_hide_markers_but_not_added_text(void **state)
{
    (void)state;
    load(&sentences);
    const char *text = "<ab><aa><b>  <ab>";
    cria_range range = {0, 0};
    cria_encoding how = {.parse_special = true, .literal = &range, .n_literal = 1};
    check_pieces(text, how, "<ab>/<aa>/<b>/  /<ab>/");
    range = (cria_range){0, 13};
    check_pieces(text, how, " /<a/b/>/<a/a/>/<b>/  /<ab>/");
    range = (cria_range){4, 5}; /* One byte of overlap is enough, and touching is not. */
    check_pieces(text, how, "<ab>/ /<a/a/>/<b>/  /<ab>/");
    range = (cria_range){7, 8};
    check_pieces(text, how, "<ab>/ /<a/a/>/<b>/  /<ab>/");
    check_pieces("<aa><ab>", (cria_encoding){0}, "<aa>/ /<a/b/>/");
}

static void merging_never_makes_a_marker(void **state)
{
    (void)state;
    load(&(vocabulary){"gemma4", .tokens = {"c<bos>", "n<", "nx", "n>", "n<x", "u<x>", "n<eos>"},
                       .merges = {"< x", "<x >"}});
    const cria_range all = {0, 3};
    check_pieces("<x>", (cria_encoding){true, true, .literal = &all, .n_literal = 1},
                 "<bos>/<x/>/");
    check_pieces("<bos><x><eos>", (cria_encoding){true, true, .n_literal = 0}, "<bos>/<x>/<eos>/");
}

static void a_name_outside_the_byte_alphabet_is_never_encoded(void **state)
{
    (void)state;
    load(&(vocabulary){"gpt2", "glm4", .tokens = {"n‼", "nâĢ¼", "c<e>"}});
    cria_tokens tokens = {0};
    assert_int_equal(
        cria_tokenizer_encode(tokenizer, cria_text_of("‼"), &(cria_encoding){0}, &tokens, NULL),
        CRIA_OK);
    assert_int_equal(tokens.count, 1);
    assert_int_equal(tokens.ids[0], 1);
    assert_string_equal(cria_tokenizer_piece(tokenizer, 0).data, "‼");
    cria_free(tokens.ids);
}

static void marks_count_whole_tokens(void **state)
{
    (void)state;
    load(&sentences);
    check_marks("a<ab>b▁a", "12222355556");

    /* In GPT-2's alphabet, Ã© is é and Ġ is a space. The vocabulary lacks z. */
    load(&(vocabulary){"gpt2", "qwen2",
                       .tokens = {"c<s>", "na", "nÃ", "n©", "nÃ©", "nĠ", "nĠa", "c<e>"},
                       .merges = {"Ã ©", "Ġ a"}});
    const char *text = "ae\xcc\x81 a<e>aza";
    check_pieces(text, (cria_encoding){.parse_special = true}, "a/é/ a/<e>/a/a/");
    check_marks(text, "0111223334556");

    const cria_range range = {7, 8}; /* Counted before NFC shortens the text. */
    check_pieces("e\xcc\x81"
                 "e\xcc\x81"
                 "a<e>",
                 (cria_encoding){false, true, .literal = &range, .n_literal = 1}, "é/é/a/");
}

static void each_family_stops_on_its_own_tokens(void **state)
{
    (void)state;
    check_stops(&(vocabulary){"gpt2", "gpt-4o", .listed_end = 1,
                              .tokens = {"c<|start|>", "c<|end|>", "c<|call|>", "c<|return|>",
                                         "c<|endoftext|>"}},
                "<|call|> <|return|> <|endoftext|> ");
    check_stops(&(vocabulary){"llama", .tokens = {"c<s>", "c<|end|>", "c<|user|>", "c</s>"}},
                "<|end|> </s> ");
    check_stops(&(vocabulary){"gemma4", .tokens = {"c<bos>", "n<eos>", "n</s>", "u<|tool_response>",
                                                   "c<turn|>"}},
                "<eos> <|tool_response> <turn|> ");
    check_stops(&(vocabulary){"gpt2", "glm4",
                              .tokens = {"c[gMASK]", "c<|user|>", "c<|assistant|>",
                                         "c<|observation|>", "c<|endoftext|>"}},
                "<|user|> <|observation|> <|endoftext|> ");
    check_stops(
        &(vocabulary){"gpt2", "deepseek-v3", .listed_end = 2,
                      .tokens = {"c<s>", "c<｜end▁of▁sentence｜>", "c<x>", "n</s>", "c<|im_end|>"}},
        "<｜end▁of▁sentence｜> <x> <|im_end|> ");
}

static void fim_tokens_are_found_by_name(void **state)
{
    (void)state;
    check_stops(&(vocabulary){"gpt2", "minimax-m2",
                              .tokens = {"c]~!b[", "c<fim_middle>", "c<fim_prefix>",
                                         "u<fim_suffix>", "c<fim_pad>", "c<reponame>", "c[e~["}},
                "<fim_pad> <reponame> [e~[ ");
    const int32_t expected[CRIA_FIM_COUNT] = {2, 3, 1, 4, 5, -1};
    for (cria_fim role = 0; role < CRIA_FIM_COUNT; role++)
        assert_int_equal(cria_tokenizer_roles(tokenizer)->fim[role], expected[role]);
    assert_int_equal(cria_tokenizer_find(tokenizer, cria_text_of("<fim_suffix>")), 3);
    assert_int_equal(cria_tokenizer_find(tokenizer, cria_text_of("<fim")), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literal_ranges_hide_markers_but_not_added_text),
        cmocka_unit_test(merging_never_makes_a_marker),
        cmocka_unit_test(a_name_outside_the_byte_alphabet_is_never_encoded),
        cmocka_unit_test(marks_count_whole_tokens),
        cmocka_unit_test(each_family_stops_on_its_own_tokens),
        cmocka_unit_test(fim_tokens_are_found_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, unload);
}
