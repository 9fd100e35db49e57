/* A libopenvino_c that also has a GPU and an NPU, whose graphs the CPU's plug-in runs. It depends
 * on "real.so" beside it, so any call that it lacks is found in the real library.
 *
 * Its controls are environment variables, after "CRIA_OV_". Counts start at 1.
 *   DEVICES        The list, with commas.
 *   GPU_x, NPU_x   The device's property x. It has no others.
 *   TRACE          A file, which gains "compile DEVICE", "import DEVICE" or "infer" at each call.
 *   GRAPHS         A folder for each graph's N.xml, N.bin and N.txt: its device, then properties.
 *   REWRITE        A command that is given the file of a GPU's or NPU's graph, and prints another.
 *   FAIL_COMPILE   That compile fails.
 *   FAIL_IMPORT    That import fails.
 *   ABORT_COMPILE  That compile aborts the process.
 *   STALL_COMPILE  That compile never returns.
 *   FAIL_INFER     That inference fails.
 *   FAIL_WHILE     Inferences fail while this file exists.
 *   ERRS_BY        Outputs' last bits depend on the "row", on the number of "rows", or on "time".
 *                  With "past" it is on the rows, once attention sees an earlier tile.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* The real library's function, which must have been declared. */
#define REAL(name) ((__typeof__(&ov_##name))real_call("ov_" #name))

enum { F32 = 4, U8 = 16 };

typedef struct shape {
    int64_t rank, *dims;
} shape;

int ov_tensor_data(const void *tensor, void **out);
void ov_tensor_free(void *tensor);

void *real_call(const char *name);
const char *control(const char *name);
int number(const char *name);
void trace(const char *call, const char *device);

/* Returns an error, whose message this is. */
int fail(const char *message);

static inline bool is_pretended(const char *device)
{
    return device[0] == 'G' || device[0] == 'N';
}
