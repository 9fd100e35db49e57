/* NVIDIA's driver and AMD's HIP runtime, opened at run time as one table of calls. */
#pragma once

#include "backend/gpu/device.h"

typedef enum cria_vendor { CRIA_NVIDIA, CRIA_AMD } cria_vendor;

/* The codes that both vendors share. */
enum {
    CUDA_NO_MEMORY = 2,
    CUDA_NOT_INITIALIZED = 3,
    CUDA_NO_DEVICE = 100,
    CUDA_NOT_FOUND = 500,
    CUDA_NOT_READY = 600,
    CUDA_PEER_ENABLED = 704,
    CUDA_COLLECTIVE_FAILED = -1, /* This one is ours. */
};

/* CUlaunchAttribute and CUlaunchConfig. */
typedef struct cuda_attribute {
    _Alignas(8) int id;
    _Alignas(8) int value[16];
} cuda_attribute;

typedef struct cuda_configuration {
    unsigned grid[3], threads[3], shared;
    void *stream;
    cuda_attribute *attributes;
    unsigned n_attributes;
} cuda_configuration;

/* The start and the size of hipDeviceProp_tR0600, which ROCm 6 and 7 share. */
typedef struct hip_properties {
    _Alignas(8) char before[1160];
    char architecture[256]; /* Such as "gfx1151", and perhaps ":" and features. */
    char after[56];
} hip_properties;

/* Each call's name here, at NVIDIA and at AMD, and its parameters. All return 0 or an error. */
#define CUDA_CALLS(X)                                                                              \
    X(init, "cuInit", "hipInit", unsigned flags)                                                   \
    X(get_version, "cuDriverGetVersion", "hipRuntimeGetVersion", int *out)                         \
    X(explain, "cuGetErrorString", "hipDrvGetErrorString", int code, const char **out)             \
    X(count_devices, "cuDeviceGetCount", "hipGetDeviceCount", int *out)                            \
    X(get_device, "cuDeviceGet", "hipDeviceGet", int *out, int number)                             \
    X(get_name, "cuDeviceGetName", "hipDeviceGetName", char *out, int room, int device)            \
    X(get_attribute, "cuDeviceGetAttribute", "hipDeviceGetAttribute", int *out, int id,            \
      int device)                                                                                  \
    X(get_total, "cuDeviceTotalMem_v2", "hipDeviceTotalMem", size_t *out, int device)              \
    X(get_uuid, "cuDeviceGetUuid_v2", NULL, uint8_t *out, int device)                              \
    X(get_properties, NULL, "hipGetDevicePropertiesR0600", hip_properties *out, int device)        \
    X(retain_context, "cuDevicePrimaryCtxRetain", NULL, void **out, int device)                    \
    X(release_context, "cuDevicePrimaryCtxRelease_v2", NULL, int device)                           \
    X(set_context, "cuCtxSetCurrent", NULL, void *context)                                         \
    X(set_device, NULL, "hipSetDevice", int device)                                                \
    X(get_free, "cuMemGetInfo_v2", "hipMemGetInfo", size_t *free, size_t *total)                   \
    X(allocate, "cuMemAlloc_v2", "hipMalloc", cria_address *out, size_t size)                      \
    X(release, "cuMemFree_v2", "hipFree", cria_address address)                                    \
    X(allocate_host, "cuMemHostAlloc", "hipHostMalloc", void **out, size_t size, unsigned flags)   \
    X(locate_host, "cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer", cria_address *out,   \
      void *data, unsigned flags)                                                                  \
    X(release_host, "cuMemFreeHost", "hipHostFree", void *data)                                    \
    X(pin, "cuMemHostRegister_v2", "hipHostRegister", void *data, size_t size, unsigned flags)     \
    X(unpin, "cuMemHostUnregister", "hipHostUnregister", void *data)                               \
    X(can_reach, "cuDeviceCanAccessPeer", "hipDeviceCanAccessPeer", int *out, int device,          \
      int peer)                                                                                    \
    X(get_link, "cuDeviceGetP2PAttribute", NULL, int *out, int id, int device, int peer)           \
    X(reach_context, "cuCtxEnablePeerAccess", NULL, void *peer, unsigned flags)                    \
    X(reach_device, NULL, "hipDeviceEnablePeerAccess", int peer, unsigned flags)                   \
    X(copy_by_context, "cuMemcpyPeerAsync", NULL, cria_address to, void *target,                   \
      cria_address from, void *source, size_t size, void *stream)                                  \
    X(copy_by_device, NULL, "hipMemcpyPeerAsync", cria_address to, int target, cria_address from,  \
      int source, size_t size, void *stream)                                                       \
    X(copy, "cuMemcpyAsync", NULL, cria_address to, cria_address from, size_t size, void *stream)  \
    X(copy_by_kind, NULL, "hipMemcpyAsync", cria_address to, cria_address from, size_t size,       \
      int kind, void *stream)                                                                      \
    X(fill, "cuMemsetD8Async", "hipMemsetD8Async", cria_address to, unsigned char byte,            \
      size_t size, void *stream)                                                                   \
    X(create_stream, "cuStreamCreate", "hipStreamCreateWithFlags", void **out, unsigned flags)     \
    X(destroy_stream, "cuStreamDestroy_v2", "hipStreamDestroy", void *stream)                      \
    X(wait, "cuStreamSynchronize", "hipStreamSynchronize", void *stream)                           \
    X(create_event, "cuEventCreate", "hipEventCreateWithFlags", void **out, unsigned flags)        \
    X(destroy_event, "cuEventDestroy_v2", "hipEventDestroy", void *event)                          \
    X(record_event, "cuEventRecord", "hipEventRecord", void *event, void *stream)                  \
    X(follow_event, "cuStreamWaitEvent", "hipStreamWaitEvent", void *stream, void *event,          \
      unsigned flags)                                                                              \
    X(query_event, "cuEventQuery", "hipEventQuery", void *event)                                   \
    X(await_event, "cuEventSynchronize", "hipEventSynchronize", void *event)                       \
    X(time_events, "cuEventElapsedTime", "hipEventElapsedTime", float *milliseconds, void *from,   \
      void *to)                                                                                    \
    X(load_module, "cuModuleLoadData", "hipModuleLoadData", void **out, const void *image)         \
    X(unload_module, "cuModuleUnload", "hipModuleUnload", void *module)                            \
    X(find_function, "cuModuleGetFunction", "hipModuleGetFunction", void **out, void *module,      \
      const char *name)                                                                            \
    X(find_variable, "cuModuleGetGlobal_v2", "hipModuleGetGlobal", cria_address *out,              \
      size_t *size, void *module, const char *name)                                                \
    X(set_attribute, "cuFuncSetAttribute", NULL, void *function, int id, int value)                \
    X(launch, "cuLaunchKernel", "hipModuleLaunchKernel", void *function, unsigned x, unsigned y,   \
      unsigned z, unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared,     \
      void *stream, void **arguments, void **extra)                                                \
    X(launch_with, "cuLaunchKernelEx", NULL, const cuda_configuration *how, void *function,        \
      void **arguments, void **extra)                                                              \
    X(begin_capture, "cuStreamBeginCapture_v2", "hipStreamBeginCapture", void *stream, int mode)   \
    X(end_capture, "cuStreamEndCapture", "hipStreamEndCapture", void *stream, void **graph)        \
    X(destroy_graph, "cuGraphDestroy", "hipGraphDestroy", void *graph)                             \
    X(instantiate, "cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", void **replay,   \
      void *graph, unsigned long long flags)                                                       \
    X(launch_replay, "cuGraphLaunch", "hipGraphLaunch", void *replay, void *stream)                \
    X(destroy_replay, "cuGraphExecDestroy", "hipGraphExecDestroy", void *replay)

#define CUDA_CALL(name, nvidia, amd, ...) int (*name)(__VA_ARGS__);

typedef struct cria_cuda {
    cria_vendor vendor;
    int version; /* 12040 is CUDA 12.4, and 60342134 is HIP 6.3.42134. */
    int n_devices;
    CUDA_CALLS(CUDA_CALL)
} cria_cuda;

/* Whether either half of the vendor's driver is installed. */
bool cria_cuda_is_installed(cria_vendor vendor);
/* Nothing needs closing. Succeeds where there is a driver but no device. CRIA_IO means a driver
 * that is there, but out of order. */
cria_status cria_cuda_open(cria_cuda *cu, cria_vendor vendor, cria_error *err);
cria_fault cria_cuda_explain(const cria_cuda *cu, int code);

/* The state that a process has on a device. The first to retain it pays for making it. */
typedef struct cuda_context {
    int device;
    void *handle; /* NVIDIA's, once it is retained. */
} cuda_context;

int cria_cuda_retain(const cria_cuda *cu, cuda_context *out, int number); /* Also enters it. */
int cria_cuda_enter(const cria_cuda *cu, const cuda_context *context);    /* For this thread. */

/* Returns from the calling function if `call` fails. */
#define CUDA_TRY(call)                                                                             \
    do {                                                                                           \
        const int try_result = (call);                                                             \
        if (try_result) return try_result;                                                         \
    } while (0)
