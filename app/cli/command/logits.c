/* cria logits: the f32 logits of every position of a list of token ids, as a NumPy file. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/writer.h"
#include "cli/flags/locate.h"
#include "cli/flags/machine.h"
#include "workshop/measure/walk.h"

#define NPY_MAGIC "\x93NUMPY"

enum { NPY_HEADER = 128, NPY_PREAMBLE = 10, QUOTED_BYTES = 20 };

static cria_status parse_ids(cria_tokens *out, const cria_buffer *text, const char *path,
                             cria_error *err)
{
    for (size_t at = 0; at < text->size; at++) {
        const char *word = text->data + at;
        if (isspace((unsigned char)*word)) continue;
        char *end;
        const long long id = strtoll(word, &end, 10);
        at = (size_t)(end - text->data);
        if (!isdigit((unsigned char)*word) || id > INT32_MAX ||
            (at < text->size && !isspace((unsigned char)*end)))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "%s: \"%.*s\" is not a token id; give whole numbers separated by "
                             "white space",
                             path, (int)CRIA_MIN(strcspn(word, " \t\r\n"), QUOTED_BYTES), word);
        if (out->count == CRIA_MAX_CONTEXT)
            return cria_fail(err, CRIA_BAD_INPUT, "%s has more than %d token ids; shorten it", path,
                             CRIA_MAX_CONTEXT);
        if (!cria_tokens_push(out, (int32_t)id)) return cria_fail_memory(err);
    }
    if (out->count > 0) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "%s holds no token ids; give at least one", path);
}

/* Leaves only the ids of a list such as [1, 2, 3], which `cria tokenize --ids` prints. */
static void blank_list(cria_buffer *text)
{
    char *open = text->data + strspn(text->data, " \t\r\n"), *close = strchr(open, ']');
    if (*open != '[' || !close) return;
    for (char *at = open; at <= close; at++)
        if (at == open || at == close || *at == ',') *at = ' ';
}

static cria_status read_ids(cria_tokens *out, const char *path, cria_error *err)
{
    cria_buffer text = {0};
    cria_status status = cria_read_text(&text, path, err);
    if (status == CRIA_OK) blank_list(&text);
    if (status == CRIA_OK) status = parse_ids(out, &text, path, err);
    cria_buffer_free(&text);
    return status;
}

/* Version 1.0 of the format: a preamble, then a Python dictionary padded with spaces. */
static cria_status write_header(cria_writer *writer, int rows, int columns, cria_error *err)
{
    char header[NPY_HEADER] = NPY_MAGIC "\x01";
    header[8] = NPY_HEADER - NPY_PREAMBLE;
    const int end = NPY_PREAMBLE + snprintf(header + NPY_PREAMBLE, NPY_HEADER - NPY_PREAMBLE,
                                            "{'descr': '<f4', 'fortran_order': False, "
                                            "'shape': (%d, %d), }",
                                            rows, columns);
    memset(header + end, ' ', (size_t)(NPY_HEADER - end));
    header[NPY_HEADER - 1] = '\n';
    return cria_writer_add(writer, header, sizeof header, err);
}

static cria_status check_numbers(const float *logits, int position, int rows, int columns,
                                 cria_error *err)
{
    for (size_t i = 0; i < (size_t)rows * (size_t)columns; i++)
        if (isnan(logits[i]))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "the logits at position %zu are NaN; the weights are probably "
                             "damaged, so download or convert the model again" CRIA_OR_OVERFLOW,
                             (size_t)position + i / (size_t)columns);
    return CRIA_OK;
}

static cria_status stream_logits(cria_walk *walk, cria_writer *writer, cria_error *err)
{
    const int count = walk->corpus->chunk_size, columns = walk->context->model->vocabulary;
    CRIA_TRY(write_header(writer, count, columns, err));
    for (int at = 0; at < count; at += walk->all_rows) {
        CRIA_TRY(cria_walk_step(walk, err));
        CRIA_TRY(check_numbers(walk->all_logits, at, walk->all_rows, columns, err));
        const size_t size = (size_t)walk->all_rows * (size_t)columns * sizeof(float);
        CRIA_TRY(cria_writer_add(writer, walk->all_logits, size, err));
    }
    return cria_writer_commit(writer, err);
}

static cria_status write_logits(const cria_context *context, const cria_tokens *tokens,
                                cria_writer *writer, cria_error *err)
{
    if (tokens->count > (size_t)context->options.max_context)
        return cria_fail(err, CRIA_CONTEXT_FULL,
                         "%zu tokens do not fit in a context of %d; shorten them or raise -c",
                         tokens->count, context->options.max_context);
    const cria_corpus corpus = {tokens->ids, (int)tokens->count, 1};
    cria_walk walk = {context, &corpus, .wanted = CRIA_LOGITS_ALL, .verbatim = true};
    const cria_status status = stream_logits(&walk, writer, err);
    cria_walk_end(&walk);
    return status;
}

cria_status cli_logits(const cli_args *args, cria_error *err)
{
    const char *ids = cli_input(args, "--tokens"), *output = cli_text(args, "-o");
    if (!ids || !output)
        cli_usage_error("usage: cria logits -m MODEL --tokens IDS.txt -o OUT.npy [options]");
    const cria_engine_options options = cli_read_options(args);
    static const cria_file_kind kind = {"a NumPy file", NPY_MAGIC};
    const char *const inputs[] = {ids, cli_text(args, "-m"), NULL};
    const cria_destination to = {output, &kind, .inputs = inputs};

    cria_tokens tokens = {0};
    cria_model *model = NULL;
    cria_context context = {0};
    cria_writer *writer;
    cria_status status = cria_writer_create(&writer, &to, err);
    if (status == CRIA_OK) status = read_ids(&tokens, ids, err);
    if (status == CRIA_OK) status = cli_open_model(&model, args, err);
    if (status == CRIA_OK) status = cli_context_open(&context, model, &options, err);
    if (status == CRIA_OK) status = write_logits(&context, &tokens, writer, err);
    cria_writer_close(writer);
    cli_context_close(&context);
    cria_model_close(model);
    cria_free(tokens.ids);
    return status;
}
