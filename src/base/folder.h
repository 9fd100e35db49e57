/* Looking after a folder that several processes may share. */
#pragma once

#include "base/file.h"
#include "base/memory.h"

/* The names in a folder, in byte order, without those that begin with a dot. */
cria_status cria_list_folder(const char *folder, cria_arena *arena, const char ***names,
                             size_t *count, cria_error *err);

/* Of the files that are ours, keeps the latest written or touched that fit in *bytes, which then
 * says what they take. */
cria_status cria_trim_folder(const char *folder, bool (*is_ours)(const char *name), uint64_t *bytes,
                             cria_error *err);

/* True only if the system says that nothing is there. A file that cannot be inspected must not be
 * passed over as missing; opening it gives the reason. */
bool cria_path_is_absent(const char *path);

/* Creates a folder and its missing parents. */
cria_status cria_make_folders(const char *path, cria_error *err);

/* Flushes a file to the disk, then renames it over `to`, whose folders it creates. */
cria_status cria_file_move(const char *from, const char *to, cria_error *err);

/* Replaces `path` by a symbolic link to `target`, creating its folders. */
cria_status cria_file_link(const char *target, const char *path, cria_error *err);

/* Creates a folder if need be, checks that it is the user's own, and closes it to everyone else. */
cria_status cria_make_private_folder(const char *path, cria_error *err);

/* One process at a time holds a folder's lock, until it releases it or dies. Starts as {0}. */
typedef struct cria_lock {
    bool held;
    cria_handle handle;
} cria_lock;

/* Creates the folder if need be. Without `wait`, a busy lock is no failure, but is not `held`. */
cria_status cria_lock_take(cria_lock *lock, const char *folder, bool wait, cria_error *err);
void cria_lock_release(cria_lock *lock);
