/* hazards FAULT: runs hazards.comp, with that fault, on the first Vulkan device. A last fault is
 * for the validation layer, which sees only copies: two with no barrier between. */
#include <stdlib.h>

#include "backend/gpu/gpu.h"
#include "backend/gpu/records/common.h"
#include "backend/vulkan/device.h"

static const uint32_t words[] =
#include "hazards.inc"
    ;

/* The linker takes these in place of the library's. */
const cria_shader cria_shaders[] = {{"hazards", {words, sizeof words}}, {0}};
const bool cria_has_matrix_shaders = false;

enum { THREADS = 64, GROUPS = 2, FILLS_TWICE = 8 };

int main(int argc, char **argv)
{
    static cria_gpus found;
    static bool lost;
    if (argc != 2 || cria_gpus_add(&found, cria_gpu_driver_of("Vulkan"), NULL) != CRIA_OK ||
        !found.count)
        return 2;
    cria_gpu gpu = {found.list[0], &lost};
    cria_gpu_open(&gpu, NULL);
    if (!cria_gpu_works(&gpu)) return 2;
    const gpu_dot_arguments a = {
        .x = {gpu.api->allocate(gpu.device, sizeof(u32[THREADS]))},
        .y = {gpu.api->allocate(gpu.device, sizeof(u32[GROUPS][2 * THREADS])), 2 * THREADS}};
    const cria_variant variant = {"hazards", {(uint32_t)strtoul(argv[1], NULL, 10)}};
    cria_gpu_dispatch(&gpu, cria_gpu_kernel(&gpu, variant), &a, sizeof a,
                      (cria_grid){GROUPS, 1, 1});
    cria_gpu_clear(&gpu, a.y.address, sizeof(u32));
    if (variant.constants[0] == FILLS_TWICE) {
        const cria_vulkan_place place = cria_vulkan_locate(gpu.device, a.y.address);
        gpu.device->vk.CmdFillBuffer(gpu.device->stream.queues[CRIA_QUEUE_WORK].open.commands,
                                     place.buffer, place.offset, sizeof(u32), 1);
    }
    cria_gpu_finish(&gpu);
    cria_gpu_close(&gpu);
    return lost;
}
