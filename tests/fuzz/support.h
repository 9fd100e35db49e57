/* What the fuzzers share. */
#pragma once

#include "chat/reply/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, naming the promise that was broken. */
void fuzz_require(bool kept, const char *promise);

/* Whether `status` is CRIA_OK. A failure must have left a message. */
bool fuzz_succeeded(cria_status status, const cria_error *err);

/* Writes a file into a folder of this process's own, with `padding` zeros after the bytes. Both
 * paths last until the next call. */
const char *fuzz_file(const char *name, const uint8_t *data, size_t size, size_t padding);
const char *fuzz_folder(void);

/* A template for each syntax of replies, by any number. They are never closed. */
const cria_template *fuzz_template(unsigned number);

/* Appends a random text that the grammar allows, and returns whether it is complete. Gives false
 * for a grammar that is refused. */
bool fuzz_walk(cria_text gbnf, bool own, cria_buffer *out, cria_error *err);
