/* Writes a GGUF v3 file in two phases: declare keys and tensors, then stream the tensors' bytes. */
#pragma once

#include "base/writer.h"
#include "format/gguf.h"

typedef struct cria_gguf_writer cria_gguf_writer;

/* Neither may replace the other, nor an adapter, a projector or one part of a split model. */
extern const cria_file_kind CRIA_MODEL_FILE, CRIA_IMPORTANCE_FILE;

cria_status cria_gguf_writer_create(cria_gguf_writer **out, const cria_destination *to,
                                    cria_error *err);

/* Declarations copy their arguments, and a key declared again replaces the earlier one. A failure
 * here is remembered, and reported by the next function that returns a status. */
void cria_gguf_put(cria_gguf_writer *writer, const cria_gguf_key *key);
void cria_gguf_put_scalar(cria_gguf_writer *writer, const char *name, cria_gguf_kind kind,
                          const void *value);
void cria_gguf_put_u32(cria_gguf_writer *writer, const char *name, uint32_t value);
void cria_gguf_put_f32(cria_gguf_writer *writer, const char *name, float value);
void cria_gguf_put_bool(cria_gguf_writer *writer, const char *name, bool value);
void cria_gguf_put_string(cria_gguf_writer *writer, const char *name, const char *value);
/* For bytes that may not be UTF-8, such as a file's name. */
void cria_gguf_put_repaired(cria_gguf_writer *writer, const char *name, cria_text value);
/* `items` is an array of cria_text for strings, and otherwise of the kind's C type. */
void cria_gguf_put_array(cria_gguf_writer *writer, const char *name, cria_gguf_kind kind,
                         const void *items, size_t count);
void cria_gguf_put_tensor(cria_gguf_writer *writer, const char *name, const cria_type_info *type,
                          int rank, const int64_t *shape);

/* The size of the file as declared so far, with further tensors whose costs add up to `more`; and
 * the cost of a tensor of `size` bytes. */
uint64_t cria_gguf_writer_size(const cria_gguf_writer *writer, uint64_t more);
uint64_t cria_gguf_tensor_cost(const cria_gguf_writer *writer, const char *name, int rank,
                               uint64_t size);

/* The next bytes of the tensors, in their declared order and in pieces of any size. */
cria_status cria_gguf_write(cria_gguf_writer *writer, const void *bytes, size_t size,
                            cria_error *err);

/* Both check that every tensor is whole and on the disk. A commit then gives the file its name. */
cria_status cria_gguf_writer_sync(cria_gguf_writer *writer, cria_error *err);
cria_status cria_gguf_writer_commit(cria_gguf_writer *writer, cria_error *err);
void cria_gguf_writer_close(cria_gguf_writer *writer); /* Accepts NULL. */
