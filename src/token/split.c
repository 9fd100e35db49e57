#include "token/split.h"

#include "base/memory.h"
#include "base/regex.h"

#include <string.h>

struct cria_splitter {
    pcre2_code *passes[CRIA_MAX_SPLIT_PASSES];
    size_t n_passes;
    pcre2_match_context *limits;
};

/* Unicode's White_Space, which is what the makers mean by \s. PCRE2's own also has U+180E. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"

static void translate(const char *pattern, cria_buffer *out)
{
    /* As written, this one is tried again from every space of a run that does not end the text. */
    if (strcmp(pattern, "\\s+$") == 0) pattern = "\\s++(*SKIP)$";

    bool in_class = false;
    for (const char *at = pattern; *at; at += *at == '\\' ? 2 : 1) {
        if (*at == '[' || *at == ']') in_class = *at == '[';
        if (*at != '\\') cria_buffer_add_byte(out, *at);
        else if (at[1] == 's') cria_buffer_add_string(out, in_class ? SPACE : "[" SPACE "]");
        else if (at[1] == 'S') cria_buffer_add_string(out, "[^" SPACE "]");
        else cria_buffer_add(out, at, 2);
    }
}

static cria_status compile(pcre2_code **out, const char *pattern, cria_error *err)
{
    cria_buffer source = {0};
    translate(pattern, &source);
    const char *remedy = "for this model's pre-tokenizer, install PCRE2 10.40 or later, with "
                         "Unicode support";
    const cria_status status = source.failed
                                   ? cria_fail_memory(err)
                                   : cria_regex_compile(out, (cria_text){source.data, source.size},
                                                        PCRE2_UTF | PCRE2_UCP, remedy, err);
    cria_buffer_free(&source);
    if (status != CRIA_OK) return status == CRIA_BAD_INPUT ? CRIA_BAD_MODEL : status;
    /* Where this fails, PCRE2 interprets the pattern instead. */
    pcre2_jit_compile(*out, PCRE2_JIT_COMPLETE);
    return CRIA_OK;
}

cria_status cria_splitter_open(cria_splitter **out, const cria_pretokenizer *row, cria_error *err)
{
    cria_splitter *splitter = *out = cria_alloc(1, sizeof *splitter);
    if (!splitter) return cria_fail_memory(err);
    /* Every pattern in the table takes linear time, so a long word needs no protecting from. */
    splitter->limits = pcre2_match_context_create(NULL);
    if (!splitter->limits) return cria_fail_memory(err);
    pcre2_set_match_limit(splitter->limits, UINT32_MAX);

    for (size_t i = 0; i < CRIA_MAX_SPLIT_PASSES && row->patterns[i]; i++)
        CRIA_TRY(compile(&splitter->passes[splitter->n_passes++], row->patterns[i], err));
    return CRIA_OK;
}

void cria_splitter_close(cria_splitter *splitter)
{
    if (!splitter) return;
    for (size_t i = 0; i < splitter->n_passes; i++) pcre2_code_free(splitter->passes[i]);
    pcre2_match_context_free(splitter->limits);
    cria_free(splitter);
}

typedef struct split_job {
    const cria_splitter *splitter;
    pcre2_match_data *match;
    cria_word_sink *sink;
    void *context;
    cria_error *err;
} split_job;

/* No pattern matches the empty string, so each turn of the loop advances. */
static cria_status split(const split_job *job, size_t pass, cria_text text)
{
    if (text.size == 0) return CRIA_OK;
    if (pass == job->splitter->n_passes) return job->sink(job->context, text);

    size_t done = 0;
    while (done < text.size) {
        const int found = pcre2_match(job->splitter->passes[pass], (PCRE2_SPTR)text.data, text.size,
                                      done, PCRE2_NO_UTF_CHECK, job->match, job->splitter->limits);
        if (found == PCRE2_ERROR_NOMATCH) break;
        if (found < 0)
            return cria_fail(job->err, CRIA_BAD_INPUT,
                             "the pre-tokenizer failed with PCRE2 error %d; try a shorter text",
                             found);
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(job->match);
        const size_t begin = ends[0], end = ends[1];
        CRIA_TRY(split(job, pass + 1, (cria_text){text.data + done, begin - done}));
        CRIA_TRY(split(job, pass + 1, (cria_text){text.data + begin, end - begin}));
        done = end;
    }
    return split(job, pass + 1, (cria_text){text.data + done, text.size - done});
}

cria_status cria_splitter_run(const cria_splitter *splitter, cria_text text, cria_word_sink *sink,
                              void *context, cria_error *err)
{
    const split_job job = {splitter, pcre2_match_data_create(1, NULL), sink, context, err};
    if (!job.match) return cria_fail_memory(err);
    const cria_status status = split(&job, 0, text);
    pcre2_match_data_free(job.match);
    return status;
}
