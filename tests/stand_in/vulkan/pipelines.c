/* Has the real driver compile shaders and run them. */
#include <fnmatch.h>
#include <time.h>
#include <unistd.h>

#include "shim.h"

enum { MOST_FIGURES = 64, MOST_TEXTS = 8, LONGEST_TEXT = 64 << 20 };

typedef struct VkShaderModule_T {
    uint32_t *words;
    size_t size;
    pipeline named;
} module;

CALL(VkResult, CreateShaderModule)
(VkDevice handle, const VkShaderModuleCreateInfo *info, const VkAllocationCallbacks *callbacks,
 VkShaderModule *out)
{
    *out = NEW(module, duplicate(info->pCode, info->codeSize), info->codeSize, {.name = "unnamed"});
    return VK_SUCCESS;
}

CALL(void, DestroyShaderModule)
(VkDevice handle, VkShaderModule m, const VkAllocationCallbacks *callbacks)
{
    if (m) free(m->words);
    free(m);
}

CALL(VkResult, SetDebugUtilsObjectNameEXT)
(VkDevice handle, const VkDebugUtilsObjectNameInfoEXT *info)
{
    module *m = (module *)(uintptr_t)info->objectHandle;
    if (info->objectType == VK_OBJECT_TYPE_SHADER_MODULE)
        (void)snprintf(m->named.name, sizeof m->named.name, "%s", info->pObjectName);
    return VK_SUCCESS;
}

#define REAL_OF(handle, name) ((PFN_vk##name)REAL(GetDeviceProcAddr)(handle, "vk" #name))

/* Lines of "NAME: FIGURE" precede the code. */
static void write_listing(VkDevice handle, const pipeline *p, const char *path)
{
    FILE *file = fopen(path, "w");
    char *room = malloc((size_t)MOST_TEXTS * LONGEST_TEXT);
    if (!file || !room) abort();
    const VkPipelineExecutableInfoKHR info = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                              .pipeline = p->real};
    VkPipelineExecutableStatisticKHR figures[MOST_FIGURES] = {0};
    uint32_t count = MOST_FIGURES;
    REAL_OF(handle, GetPipelineExecutableStatisticsKHR)(handle, &info, &count, figures);
    for (uint32_t i = 0; i < count; i++)
        (void)fprintf(file, "%s: %lu\n", figures[i].name, figures[i].value.u64);

    VkPipelineExecutableInternalRepresentationKHR texts[MOST_TEXTS] = {0};
    for (count = 0; count < MOST_TEXTS; count++)
        texts[count].pData = room + count * (texts[count].dataSize = LONGEST_TEXT);
    REAL_OF(handle, GetPipelineExecutableInternalRepresentationsKHR)(handle, &info, &count, texts);
    (void)fprintf(file, "\n%s", (const char *)texts[count - 1].pData);
    (void)fclose(file);
    free(room);
}

static VkResult compile(VkDevice handle, VkPipelineCache cache, VkComputePipelineCreateInfo info,
                        pipeline *p)
{
    const module *m = info.stage.module;
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = m->size};
    if (control("WATCH")) info.flags |= VK_PIPELINE_CREATE_DISPATCH_BASE_BIT;
    code.pCode = rewrite(m->words, &code.codeSize, p->name);
    VkResult result = REAL(CreateShaderModule)(handle, &code, NULL, &info.stage.module);
    free((void *)code.pCode);
    if (result != VK_SUCCESS) return result;
    result = REAL(CreateComputePipelines)(handle, cache, 1, &info, NULL, &p->real);
    REAL(DestroyShaderModule)(handle, info.stage.module, NULL);
    return result;
}

/* A listing is named for its kernel and constants, and is made once. */
static VkResult create(VkDevice handle, VkPipelineCache cache, VkComputePipelineCreateInfo info,
                       VkPipeline *out)
{
    const VkSpecializationInfo *constants = info.stage.pSpecializationInfo;
    pipeline *p = *out = duplicate(&info.stage.module->named, sizeof *p);
    char title[512], path[2048];
    int length = snprintf(title, sizeof title, "%s", p->name);
    for (size_t i = 0; constants && i < constants->dataSize / 4; i++)
        length += sprintf(title + length, " %u", ((const uint32_t *)constants->pData)[i]);
    {
        LOCKED;
        trace(device_of(handle), "compile %s", title);
    }
    p->quick = control("QUICK") && fnmatch(control("QUICK"), title, FNM_EXTMATCH) == 0;
    if (control("COMPILE_TIME")) usleep((useconds_t)(number("COMPILE_TIME") * 1e6));
    if (control("IDLE")) return VK_SUCCESS;
    if (!control("LISTINGS")) return compile(handle, cache, info, p);
    (void)snprintf(path, sizeof path, "%s/%s", control("LISTINGS"), title);
    if (access(path, F_OK) == 0) return VK_SUCCESS;
    info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                  VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
    const VkResult result = compile(handle, cache, info, p);
    if (result == VK_SUCCESS) write_listing(handle, p, path);
    return result;
}

CALL(VkResult, CreateComputePipelines)
(VkDevice handle, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo *infos,
 const VkAllocationCallbacks *callbacks, VkPipeline *out)
{
    VkResult result = VK_SUCCESS;
    for (uint32_t i = 0; i < count && !result; i++)
        result = create(handle, cache, infos[i], &out[i]);
    return result;
}

CALL(void, DestroyPipeline)(VkDevice handle, VkPipeline p, const VkAllocationCallbacks *callbacks)
{
    if (!p) return;
    REAL(DestroyPipeline)(handle, p->real, callbacks);
    p->real = NULL;
}

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

void run_alone(const device *d, const launch *l)
{
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    const VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                                 .pCommandBuffers = &d->commands};
    REAL(BeginCommandBuffer)(d->commands, &begin);
    REAL(CmdBindPipeline)(d->commands, VK_PIPELINE_BIND_POINT_COMPUTE, l->pipeline->real);
    REAL(CmdPushConstants)
    (d->commands, l->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, l->pushed_size, l->pushed);
    REAL(CmdDispatchBase)
    (d->commands, l->base[0], l->base[1], l->base[2], l->grid[0], l->grid[1], l->grid[2]);
    REAL(EndCommandBuffer)(d->commands);
    REAL(QueueSubmit)(d->real_queue, 1, &submit, NULL);
    REAL(QueueWaitIdle)(d->real_queue);
}

void run_launch(const queue *q, const launch *l)
{
    device *d = q->device;
    const double start = nanoseconds(), groups = (double)l->grid[0] * l->grid[1] * l->grid[2];
    trace(d, "dispatch %s %u %u %u", l->pipeline->name, l->grid[0], l->grid[1], l->grid[2]);
    if (control("LISTINGS")) return;
    if (!control("IDLE")) {
        if (!l->pipeline->real) complain("%s was destroyed before it ran", l->pipeline->name);
        else if (control("WATCH")) watch_launch(q, l);
        else run_alone(d, l);
    }
    d->clock += control("GROUP_TIME")
                    ? groups * number("GROUP_TIME") / (l->pipeline->quick ? 10 : 1)
                    : (nanoseconds() - start) * (control("SLOWER") ? number("SLOWER") : 1);
}
