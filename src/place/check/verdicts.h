/* What is known of one device, under one driver and one build of cria: a byte for each key.
 *
 * It is kept in the kernel folder, in a file of little-endian 64-bit words: "criachk1", then each
 * key with its low byte replaced by the verdict, then the XXH3 hash of all that. A damaged file
 * counts as empty. If the folder cannot be written, verdicts last until they are closed. */
#pragma once

#include "backend/driver.h"
#include "base/folder.h"

/* Smaller numbers are the caller's. */
enum { CRIA_UNFINISHED = 254, CRIA_UNTRIED = 255 };

typedef struct cria_verdicts {
    cria_path path; /* Empty if there is no file. */
    cria_lock lock;
    uint64_t *words;
    size_t count, capacity;
} cria_verdicts;

/* Waits for another process that has the folder's open. `folder` may be NULL. */
void cria_verdicts_open(cria_verdicts *out, const cria_device *device, const char *folder);
void cria_verdicts_close(cria_verdicts *verdicts);

int cria_verdict(const cria_verdicts *verdicts, uint64_t key);
bool cria_verdict_set(cria_verdicts *verdicts, uint64_t key, int verdict); /* False: no memory. */
void cria_verdicts_save(cria_verdicts *verdicts);

static inline bool cria_is_settled(int verdict)
{
    return verdict < CRIA_UNFINISHED;
}

/* A faulty kernel can end the process, or leave the device unusable until it ends. So what stands
 * while kernels run is what the next start should believe: after one such end, which anything may
 * have caused, only that they are UNFINISHED; after a second, `if_fatal`. */
static inline int cria_verdict_meanwhile(int verdict, int if_fatal)
{
    return verdict == CRIA_UNTRIED ? CRIA_UNFINISHED : if_fatal;
}
