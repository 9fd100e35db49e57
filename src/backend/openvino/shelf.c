#include "backend/openvino/shelf.h"

#include <inttypes.h>
#include <string.h>

#include "base/folder.h"

#define PREFIX "openvino-"
#define SUFFIX ".graph"

enum { VERSION = 1 };

/* The folder holds this much, or else one model. It leaves the second of its disk free. */
static const uint64_t LIMIT = (uint64_t)16 << 30, LEFT_FREE = 1 << 30;

cria_path cria_ov_shelf_path(const ov_shelf *shelf, XXH128_hash_t key)
{
    return cria_path_printf("%s/" PREFIX "%d-%016" PRIx64 "%016" PRIx64 SUFFIX, shelf->folder,
                            VERSION, key.high64, key.low64);
}

/* It begins with the key, so that a file is no good under another's name. */
static cria_status hash_file(uint64_t *hash, const cria_file *file, uint64_t size,
                             XXH128_hash_t key, cria_error *err)
{
    *hash = key.low64;
    char block[32 << 10];
    for (uint64_t at = 0; at < size; at += sizeof block) {
        const size_t count = CRIA_MIN(size - at, sizeof block);
        CRIA_TRY(cria_file_read(file, at, block, count, err));
        *hash = XXH3_64bits_withSeed(block, count, *hash);
    }
    return CRIA_OK;
}

/* A model may have hundreds of graphs, so their files are not left open. */
static cria_status map(ov_shelf *shelf, const cria_file *file, uint64_t size, ov_mapping *out)
{
    *out = (ov_mapping){cria_os_map(file->handle, size), size};
    shelf->in_use += size + sizeof(uint64_t);
    return out->data ? CRIA_OK : cria_fail_errno(&shelf->trouble, "cannot map a file");
}

void cria_ov_unmap(ov_mapping mapping)
{
    if (mapping.data) cria_os_unmap(mapping.data, mapping.size);
}

bool cria_ov_shelf_find(ov_shelf *shelf, XXH128_hash_t key, ov_mapping *out)
{
    const cria_path path = cria_ov_shelf_path(shelf, key);
    cria_file file;
    uint64_t stored, hash;
    if (cria_file_open(&file, path.text, NULL) != CRIA_OK) return false;
    const uint64_t size = file.size - sizeof stored;
    const bool found = file.size > sizeof stored && cria_os_is_ours(cria_file_inspect(&file)) &&
                       cria_file_read(&file, size, &stored, sizeof stored, NULL) == CRIA_OK &&
                       hash_file(&hash, &file, size, key, NULL) == CRIA_OK && hash == stored &&
                       map(shelf, &file, size, out) == CRIA_OK;
    cria_file_close(&file);
    if (found) cria_file_touch(path.text);
    return found;
}

/* Also those of other versions, and what a killed writer may have left. */
static bool is_graph(const char *name)
{
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 && strstr(name, SUFFIX);
}

static cria_status require_free(ov_shelf *shelf, uint64_t size)
{
    if (cria_free_space(shelf->folder) >= size) return CRIA_OK;
    return cria_fail(&shelf->trouble, CRIA_IO,
                     "the disk that holds %s is nearly full; free some space", shelf->folder);
}

static cria_status make_room(ov_shelf *shelf, uint64_t size)
{
    uint64_t kept = CRIA_MAX(LIMIT - CRIA_MIN(size, LIMIT), shelf->in_use);
    CRIA_TRY(cria_trim_folder(shelf->folder, is_graph, &kept, &shelf->trouble));
    const uint64_t wanted = size + LEFT_FREE, free = cria_free_space(shelf->folder);
    if (free < wanted && kept >= shelf->in_use + (wanted - free)) {
        kept -= wanted - free;
        CRIA_TRY(cria_trim_folder(shelf->folder, is_graph, &kept, &shelf->trouble));
    }
    return require_free(shelf, wanted);
}

cria_status cria_ov_shelf_begin(ov_shelf *shelf, XXH128_hash_t key, uint64_t size,
                                cria_writer **out)
{
    *out = NULL;
    CRIA_TRY(cria_make_folders(shelf->folder, &shelf->trouble));
    CRIA_TRY(make_room(shelf, size));
    const cria_path path = cria_ov_shelf_path(shelf, key);
    return cria_writer_create(out, &(cria_destination){path.text, .private = true},
                              &shelf->trouble);
}

/* OpenVINO does not notice that a write has failed. But then the disk is full, or else a quota or a
 * limit stops the hash from being added too. */
cria_status cria_ov_shelf_seal(ov_shelf *shelf, XXH128_hash_t key, cria_writer *writer,
                               ov_mapping *out)
{
    cria_error *err = &shelf->trouble;
    const cria_path path = cria_writer_path(writer);
    cria_file file;
    uint64_t hash;
    CRIA_TRY(cria_writer_sync(writer, err));
    CRIA_TRY(require_free(shelf, LEFT_FREE / 2));
    CRIA_TRY(cria_file_open(&file, path.text, err));
    cria_status status = hash_file(&hash, &file, file.size, key, err);
    if (status == CRIA_OK && cria_file_append(path.text, &hash, sizeof hash, NULL) != CRIA_OK)
        status = cria_fail_errno(err, "cannot write in %s", shelf->folder);
    if (status == CRIA_OK) status = map(shelf, &file, file.size, out);
    cria_file_close(&file);
    return status;
}
