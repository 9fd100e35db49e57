/* The variants and shapes of the kernel "tiles". */
#include "backend/vulkan/products.h"

/* A group of the narrow shape is small, so that many wait for their weights at once. */
enum { WIDE_LINES = 128, NARROW_LINES = 64, NARROW_ITEMS = 32 };

typedef struct tiling {
    bool matrices;
    uint8_t lanes; /* If not the device's own. */
    u32 items;     /* Of its wide shape. */
} tiling;

enum { MOST_TILINGS = 4 };

/* The first is the likeliest to be fastest, and the last asks least of a driver. A software driver
 * would take many seconds to compile a wide shape. */
static int list_tilings(const cria_device *device, tiling out[MOST_TILINGS])
{
    const bool matrices = device->int8_matrices.m;
    const bool wide = device->kind != CRIA_DEVICE_SOFTWARE, amd = device->vendor == CRIA_VENDOR_AMD;
    int count = 0;
    if (matrices) out[count++] = (tiling){true, 0, wide ? GPU_WIDEST : NARROW_ITEMS};
    if (matrices && wide) out[count++] = (tiling){true, 0, GPU_WIDEST / 2};
    if (matrices && wide && amd) out[count++] = (tiling){true, 64, GPU_WIDEST};
    if (wide) out[count++] = (tiling){false, 0, GPU_WIDEST / 2};
    if (!matrices || !wide) out[count++] = (tiling){false, 0, NARROW_ITEMS};
    return count;
}

int cria_vulkan_count_tile_shapes(const cria_device *device)
{
    tiling tilings[MOST_TILINGS];
    return list_tilings(device, tilings);
}

/* A super-block's sums take as many registers as the totals. Intel's threads have half as many as
 * the others', and Radeon's need more for their operands in a subgroup of 64. */
static tiling tiling_of(const cria_device *device, const gpu_product *job)
{
    tiling tilings[MOST_TILINGS];
    const int last = list_tilings(device, tilings) - 1;
    tiling t = tilings[CRIA_MIN(device->choices.tiles[job->type], last)];
    const bool cramped = t.lanes || device->vendor == CRIA_VENDOR_INTEL;
    if (cramped && (job->inputs.form & GPU_STAGING) == GPU_FORM_SUPER) t.items /= 2;
    return t;
}

static cria_gpu_shape shape_of(cria_gpu_backend *g, const gpu_product *job, tiling t, u32 lines,
                               u32 items)
{
    const bool by_floats = g->gpu.info.vendor == CRIA_VENDOR_AMD;
    const cria_variant variant = {t.matrices ? "tiles_matrices" : "tiles",
                                  {2 * lines, lines, items, job->type, job->inputs.form, by_floats},
                                  .plain = !t.matrices && g->gpu.info.slow_dot,
                                  .lanes = t.lanes};
    return (cria_gpu_shape){cria_gpu_kernel(&g->gpu, variant), items, lines / GPU_TILE};
}

void cria_vulkan_prepare_tiles(cria_gpu_backend *g, cria_gpu_product *p)
{
    const tiling t = tiling_of(&g->gpu.info, &p->job);
    p->wide = p->narrow = shape_of(g, &p->job, t, NARROW_LINES, NARROW_ITEMS);
    if (CRIA_MIN(t.items, (u32)g->options.max_tokens) > NARROW_ITEMS)
        p->wide = shape_of(g, &p->job, t, WIDE_LINES, t.items);
}
