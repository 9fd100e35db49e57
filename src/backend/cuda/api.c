#include "backend/cuda/api.h"

#include "base/os/library.h"
#include "base/os/system.h"

enum { STUB_LIBRARY = 34 }; /* The toolkit's, which is only for linking. */

static const char *const products[] = {"NVIDIA's driver", "ROCm 6 or 7"};

/* ROCm's packages do not tell the system where they are. */
static bool open_library(cria_library *library, cria_vendor vendor)
{
    if (vendor == CRIA_NVIDIA) return !cria_library_open(library, "cuda", 1, false);
    for (int i = 0; i < 4; i++)
        if (!cria_library_open_in(library, i < 2 ? "" : "/opt/rocm/lib/", "amdhip64", 7 - i % 2))
            return true;
    return false;
}

bool cria_cuda_is_installed(cria_vendor vendor)
{
    return cria_has_compute_driver(vendor == CRIA_AMD) || open_library(&(cria_library){0}, vendor);
}

static void *find(const cria_library *library, const char *symbol, const char **missing)
{
    void *found = symbol ? cria_library_find(library, symbol) : NULL;
    if (symbol && !found) *missing = symbol;
    return found;
}

cria_status cria_cuda_open(cria_cuda *cu, cria_vendor vendor, cria_error *err)
{
    cria_library library;
    const char *missing = NULL;
    *cu = (cria_cuda){vendor};
    if (!open_library(&library, vendor))
        return cria_fail(err, CRIA_BAD_INPUT, "%s is missing; install %s", library.file,
                         products[vendor]);
#define FIND(name, nvidia, amd, ...)                                                               \
    cu->name =                                                                                     \
        (int (*)(__VA_ARGS__))find(&library, (const char *[]){nvidia, amd}[vendor], &missing);
    CUDA_CALLS(FIND)
    if (missing)
        return cria_fail(err, CRIA_IO, "%s is too old to have %s; update %s", library.file, missing,
                         products[vendor]);

    int code = cu->init(0);
    if (!code) code = cu->get_version(&cu->version);
    if (!code) code = cu->count_devices(&cu->n_devices);
    /* HIP calls a machine without devices an invalid device. */
    if (!code || code == CUDA_NO_DEVICE || code == CUDA_NO_DEVICE + 1 || code == STUB_LIBRARY)
        return CRIA_OK;
    const char *words = cria_cuda_explain(cu, code).words;
    return cria_fail(err, CRIA_IO, "%s does not start (error %d: %s); reboot, or install %s again",
                     library.file, code, words ? words : "unknown", products[vendor]);
}

/* After these, a context refuses everything: it was shut down, its memory or a link is corrupt, a
 * kernel faulted or timed out, or the device is gone. */
static bool is_fatal(int code)
{
    return code == 4 || code == 214 || code == 220 || code == 226 || code == 700 || code == 702 ||
           code == 709 || code == 710 || (code >= 714 && code <= 719) || code == 999;
}

cria_fault cria_cuda_explain(const cria_cuda *cu, int code)
{
    cria_fault fault = {code == CUDA_NO_MEMORY ? CRIA_FAULT_NO_MEMORY
                        : is_fatal(code)       ? CRIA_FAULT_LOST
                                               : CRIA_FAULT_OTHER};
    if (code == CUDA_COLLECTIVE_FAILED) fault.words = "NCCL_DEBUG=WARN shows the cause";
    else if (!cu || !cu->explain || cu->explain(code, &fault.words)) fault.words = NULL;
    return fault;
}

int cria_cuda_retain(const cria_cuda *cu, cuda_context *out, int number)
{
    void *handle = NULL;
    CUDA_TRY(cu->get_device(&out->device, number));
    if (cu->retain_context) CUDA_TRY(cu->retain_context(&handle, out->device));
    out->handle = handle;
    return cria_cuda_enter(cu, out);
}

int cria_cuda_enter(const cria_cuda *cu, const cuda_context *context)
{
    return cu->set_context ? cu->set_context(context->handle) : cu->set_device(context->device);
}
