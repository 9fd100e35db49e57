/* matcher MODEL.gguf: reads {"grammar" or "schema": ..., "texts": [[ID, ...], ...]}, and prints for
 * each text the tokens that may follow it; or null, if a mask refused one of its own. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "model/model.h"
#include "sample/grammar/matcher.h"
#include "sample/schema/schema.h"

static cria_error err;

static void require(cria_status status)
{
    if (status == CRIA_OK) return;
    fprintf(stderr, "%s\n", err.message);
    _Exit(1);
}

static json_t *follow(cria_matcher *matcher, const json_t *text, float *logits, int size)
{
    for (size_t i = 0;; i++) {
        for (int id = 0; id < size; id++) logits[id] = 0;
        require(cria_matcher_mask(matcher, logits, &err));
        if (i == json_array_size(text)) break;
        const int32_t token = (int32_t)json_integer_value(json_array_get(text, i));
        if (cria_matcher_advance(matcher, token) != isfinite(logits[token]))
            require(cria_fail(&err, CRIA_BAD_INPUT, "the mask is wrong about token %d", token));
        if (!isfinite(logits[token])) return json_null();
    }
    json_t *allowed = json_array();
    for (int id = 0; id < size; id++)
        if (isfinite(logits[id])) json_array_append_new(allowed, json_integer(id));
    return allowed;
}

int main(int count, char **words)
{
    if (count != 2) return 2;
    cria_model *model;
    cria_token_trie *trie;
    json_t *job, *text, *results = json_array();
    require(cria_model_open(&model, words[1], &err));
    require(cria_token_trie_open(&trie, model->tokenizer, &err));
    require(cria_json_load(&job, "/dev/stdin", &err));

    cria_buffer written = {0};
    cria_grammar_source source = {cria_json_text(json_object_get(job, "grammar")),
                                  model->tokenizer};
    if (!source.text.data) {
        require(cria_schema_grammar(&written, json_object_get(job, "schema"), &err));
        source.text = (cria_text){written.data, written.size};
    }
    float *logits = cria_alloc((size_t)model->vocabulary, sizeof *logits);
    size_t index;
    json_array_foreach(json_object_get(job, "texts"), index, text)
    {
        cria_grammar grammar = {0};
        cria_matcher *matcher;
        int32_t root;
        require(cria_grammar_parse(&grammar, &source, &root, &err));
        require(cria_grammar_finish(&grammar, root, &err));
        require(cria_matcher_open(&matcher, &grammar, trie, &err));
        json_array_append_new(results, follow(matcher, text, logits, model->vocabulary));
        cria_matcher_close(matcher);
    }
    json_dumpf(results, stdout, JSON_COMPACT);
    json_decref(results);
    json_decref(job);
    cria_free(logits);
    cria_buffer_free(&written);
    cria_token_trie_close(trie);
    cria_model_close(model);
    return 0;
}
