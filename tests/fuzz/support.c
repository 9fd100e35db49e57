#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/macros.h"
#include "sample/grammar/states.h"
#include "sample/sampler.h"

enum { LONGEST_WALK = 200, REACH = 4 };

static char folder[] = "/tmp/cria-fuzz-XXXXXX", path[sizeof folder + 64];

void fuzz_require(bool kept, const char *promise)
{
    if (kept) return;
    fprintf(stderr, "broken: %s\n", promise);
    abort();
}

bool fuzz_succeeded(cria_status status, const cria_error *err)
{
    fuzz_require(status == CRIA_OK || *err->message, "a failure has a message");
    return status == CRIA_OK;
}

static void remove_folder(void)
{
    unlink(path);
    rmdir(folder);
}

const char *fuzz_folder(void)
{
    return folder;
}

const char *fuzz_file(const char *name, const uint8_t *data, size_t size, size_t padding)
{
    if (!*path) fuzz_require(mkdtemp(folder) && atexit(remove_folder) == 0, "/tmp is writable");
    else unlink(path);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    const int file = open(path, O_WRONLY | O_CREAT, 0600);
    fuzz_require(write(file, data, size) == (ssize_t)size &&
                     ftruncate(file, (off_t)(size + padding)) == 0 && close(file) == 0,
                 "/tmp is writable");
    return path;
}

const cria_template *fuzz_template(unsigned number)
{
    static const char *const signs[] = {
        "<tool_call> </think>",
        "<tool_call> <parameter= </think>",
        "<minimax:tool_call> </think>",
        "<|channel|> <|message|>",
        "<|tool_call> <tool_call|> <channel|>",
        "｜DSML｜ tool_calls> </think>",
        "<tool_call> <arg_key> </think>",
        "<|start_header_id|>ipython \"parameters\"",
        "[TOOL_CALLS] [ARGS] [THINK]",
        "[TOOL_CALLS]",
        "<|tool_calls_section_begin|> <|tool_call_argument_begin|> </think>",
        "<｜tool▁calls▁begin｜> <｜tool▁sep｜>",
        "<｜tool▁calls▁begin｜> ```json </think>",
    };
    static cria_template *templates[CRIA_COUNT(signs)];
    number %= CRIA_COUNT(signs);
    if (!templates[number])
        cria_template_open(&templates[number], cria_text_of(signs[number]), NULL, NULL, NULL);
    return templates[number];
}

static size_t pick(uint64_t seed, size_t position, int draw, size_t count)
{
    return (size_t)(cria_uniform(seed, position, (uint64_t)draw) * (double)count);
}

static bool walk(cria_states *states, uint64_t seed, cria_buffer *out)
{
    cria_grammar_state state = cria_states_start(states);
    for (size_t at = 0; at < LONGEST_WALK && states->status == CRIA_OK; at++) {
        size_t count = 0;
        while (cria_states_expected(states, state, count)) count++;
        fuzz_require(count > 0, "a text that was begun can be finished");
        const cria_grammar_node *node =
            cria_states_expected(states, state, pick(seed, at, 0, count));
        if (node->kind == CRIA_NODE_EMPTY) return true;
        const size_t range = (size_t)(node->most - node->least) + 1;
        const int byte = node->least + (int)pick(seed, at, 1, range);
        const bool shared =
            cria_states_step(states, cria_states_coarsen(states, state), byte) != CRIA_STATE_DEAD;
        state = cria_states_step(states, state, byte);
        fuzz_require(shared || states->status != CRIA_OK, "a coarse state allows the same");
        cria_buffer_add_byte(out, (char)byte);
        cria_states_collect(states, &state);
    }
    return false;
}

bool fuzz_walk(cria_text gbnf, bool own, cria_buffer *out, cria_error *err)
{
    cria_grammar grammar = {0};
    cria_states states = {&grammar, REACH};
    int32_t root;
    const bool complete =
        fuzz_succeeded(
            cria_grammar_parse(&grammar, &(cria_grammar_source){gbnf, .own = own}, &root, err),
            err) &&
        fuzz_succeeded(cria_grammar_finish(&grammar, root, err), err) &&
        walk(&states, gbnf.size, out);
    cria_states_free(&states);
    cria_grammar_free(&grammar);
    return complete;
}
