/* bench_masks VOCABULARY.gguf: what a JSON schema adds to each step of a reply. It walks a document
 * through a fresh matcher, masking a row of logits before each token, as the engine does. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/os/clock.h"
#include "sample/grammar/matcher.h"
#include "sample/schema/schema.h"

#define BOOKS(text)                                                                                \
    "{\"items\": {\"required\": [\"title\", \"year\", \"summary\"], \"properties\": {"             \
    "\"title\": {" text "}, \"year\": {\"type\": \"integer\", \"minimum\": 1450}, "                \
    "\"form\": {\"enum\": [\"novel\", \"essay\"]}, \"added\": {\"format\": \"date\"}, "            \
    "\"summary\": {" text "}, \"tags\": {\"items\": {" text "}}}}}"

static const struct {
    const char *name, *schema;
} cases[] = {
    {"any JSON", "{}"},
    {"records", BOOKS("\"type\": \"string\"")},
    {"records, maxLength 50000", BOOKS("\"maxLength\": 50000")},
    {"records, maxLength 200", BOOKS("\"maxLength\": 200")},
};

static const char document[] =
    "[\n  {\n    \"title\": \"The Salt Road\",\n    \"year\": 1987,\n    \"form\": \"novel\",\n"
    "    \"added\": \"2024-02-29\",\n    \"summary\": \"A surveyor follows a dry river across the "
    "plateau, and finds that every village on her map has moved a day's walk to the east.\",\n"
    "    \"tags\": [\"travel\", \"maps\"]\n  },\n  {\n    \"title\": \"Notes on Weather\",\n"
    "    \"year\": 2003,\n    \"summary\": \"Twelve short pieces, one for each month, about what "
    "people say when they have nothing to say, and why it matters that they say it.\"\n  }\n]";

static cria_error err;

static void require(cria_status status)
{
    if (status == CRIA_OK) return;
    fprintf(stderr, "bench_masks: %s\n", err.message);
    exit(1);
}

static cria_matcher *compile(const char *text, const cria_token_trie *trie)
{
    json_t *schema;
    cria_buffer rules = {0};
    cria_grammar grammar = {0};
    cria_matcher *matcher;
    int32_t root;
    require(cria_json_parse(&schema, cria_text_of(text), "the schema", &err));
    require(cria_schema_grammar(&rules, schema, &err));
    require(cria_grammar_parse(&grammar, &(cria_grammar_source){{rules.data, rules.size}}, &root,
                               &err));
    require(cria_grammar_finish(&grammar, root, &err));
    require(cria_matcher_open(&matcher, &grammar, trie, &err));
    cria_buffer_free(&rules);
    json_decref(schema);
    return matcher;
}

static void time_case(size_t index, const cria_token_trie *trie, const cria_tokens *tokens,
                      float *logits)
{
    const double began = cria_clock();
    cria_matcher *matcher = compile(cases[index].schema, trie);
    const double compiling = cria_clock() - began;
    double total = 0, worst = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        const double before = cria_clock();
        require(cria_matcher_mask(matcher, logits, &err));
        if (!cria_matcher_advance(matcher, tokens->ids[i]))
            require(cria_fail(&err, CRIA_BAD_INPUT, "token %zu was refused", i));
        const double seconds = cria_clock() - before;
        total += seconds;
        worst = fmax(worst, seconds);
    }
    printf("| %s | %.2f | %.3f | %.2f |\n", cases[index].name, compiling * 1e3,
           total / (double)tokens->count * 1e3, worst * 1e3);
    cria_matcher_close(matcher);
}

int main(int count, char **words)
{
    if (count != 2) require(cria_fail(&err, CRIA_BAD_INPUT, "give a GGUF file with a vocabulary"));
    cria_gguf *gguf;
    cria_tokenizer *tokenizer;
    cria_token_trie *trie;
    cria_tokens tokens = {0};
    require(cria_gguf_open(&gguf, words[1], &err));
    require(cria_tokenizer_open(&tokenizer, gguf, &err));
    require(cria_tokenizer_encode(tokenizer, cria_text_of(document), &(cria_encoding){0}, &tokens,
                                  &err));
    const size_t size = (size_t)cria_tokenizer_size(tokenizer);
    float *logits = cria_alloc(size, sizeof *logits);
    const double began = cria_clock();
    require(logits ? cria_token_trie_open(&trie, tokenizer, &err) : cria_fail_memory(&err));
    printf("A vocabulary of %zu, indexed in %.0f ms; a document of %zu tokens.\n\n", size,
           (cria_clock() - began) * 1e3, tokens.count);
    puts("| Schema | Compiling, ms | Mean token, ms | Worst token, ms |\n|---|---|---|---|");
    for (size_t i = 0; i < CRIA_COUNT(cases); i++) time_case(i, trie, &tokens, logits);
    cria_free(logits);
    cria_free(tokens.ids);
    cria_token_trie_close(trie);
    cria_tokenizer_close(tokenizer);
    cria_gguf_close(gguf);
    return 0;
}
