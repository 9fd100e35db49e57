/* Chooses the kernels of products, and their shapes. A device's choice of shape 1 forbids the wide
 * kernels. */
#include "backend/cuda/device.h"
#include "backend/cuda/kernels/product/shapes.h"
#include "backend/gpu/op/product.h"

enum { FIRST_OF_AMD = 1000 }; /* Among architectures. */

static bool multiplies_halves(const cria_device *device, cria_type type)
{
    return type == CRIA_F16 || (type == CRIA_BF16 && device->architecture >= 80);
}

typedef struct family {
    const char *wide, *narrow;
    u32 widest, narrowest;
} family;

static family family_of(const cria_device *device, cria_type type, u32 form)
{
#define POPULAR(name, id, form, light)                                                             \
    case CRIA_##id:                                                                                \
        return (family){"tiles_" #name "_wide", "tiles_" #name "_narrow", GPU_WIDE(sm),            \
                        GPU_NARROW(sm, light)};
#define RARE(name, form) [form] = "tiles_" #name,
    static const char *const rare[] = {GPU_RARE_FORMS(RARE)};
    const int sm = device->architecture < FIRST_OF_AMD ? device->architecture : 0;
    if (form == GPU_FORM_FLOATS)
        return (family){"floats_large", "floats_small", GPU_MEDIUM, GPU_SMALL_FLOAT_ITEMS};
    switch (type) {
        GPU_POPULAR_TYPES(POPULAR)
    default: return (family){NULL, rare[form], GPU_MEDIUM, GPU_MEDIUM};
    }
}

static void prepare_few(cria_gpu_backend *g, cria_gpu_product *p)
{
    p->few = CRIA_KERNEL(g, few, 0);
}

static void prepare_many(cria_gpu_backend *g, cria_gpu_product *p)
{
    const gpu_product *job = &p->job;
    const bool floats = job->inputs.form == GPU_FORM_FLOATS;
    /* The tiles read their last piece twice, and the second time take it to be whole. */
    if (!floats && job->inputs.pieces == 1 && job->pieces.padding) return;
    const family f = family_of(&g->gpu.info, (cria_type)job->type, job->inputs.form);
    p->wide = p->narrow =
        (cria_gpu_shape){cria_gpu_kernel(&g->gpu, (cria_variant){f.narrow}), f.narrowest,
                         floats ? GPU_SMALL_FLOAT_TILES : GPU_TILES_FOR(f.narrowest)};
    if (f.widest > f.narrowest && !g->gpu.info.choices.tiles[job->type])
        p->wide =
            (cria_gpu_shape){cria_gpu_kernel(&g->gpu, (cria_variant){f.wide}), f.widest, GPU_TILES};
}

/* A group of a few job gets twice the tiles where its rows are too short for all its warps; where
 * that saves a second wave of groups; and, to share the staging of its inputs, where they would
 * still come in several. */
static bool wants_more_tiles(const gpu_product *job, uint64_t wave)
{
    const uint64_t groups = cria_gpu_product_groups(job);
    if (job->inputs.form == GPU_FORM_FLOATS ||
        2 * job->tiles * CRIA_MAX(job->width, 2) > GPU_FEW_SLOTS)
        return false;
    return 2 * job->tiles * job->inputs.pieces <= GPU_FEW_SLOTS ||
           (groups > wave && groups <= 2 * wave) || groups >= 8 * wave;
}

/* Weights are prefetched only as far as the second-level cache will surely keep them. Those of
 * sm_90 and sm_100 are large, and they need the most bytes under way. */
static void shape_few(const cria_device *device, gpu_product *job)
{
    const uint64_t processors = (uint64_t)CRIA_MAX(device->multiprocessors, 1),
                   wave = GPU_FEW_RESIDENT * processors;
    job->tiles = job->paired || job->width * GPU_FEW_SLOTS > GPU_FEW_CHUNKS ? 2 : 1;
    while (wants_more_tiles(job, wave)) job->tiles *= 2;

    const uint64_t cache =
        processors *
        (device->architecture >= 90 && device->architecture < 110 ? 128 << 10 : 32 << 10);
    const uint64_t round = (uint64_t)(job->pieces.bodies + job->pieces.rests) * GPU_FEW_SLOTS;
    const uint64_t ahead = cache / round / CRIA_MIN(cria_gpu_product_groups(job), wave);
    job->ahead = (u32)CRIA_MIN(ahead, job->inputs.form == GPU_FORM_FLOATS ? 2 : 8);
}

const cria_product_calls cria_cuda_products = {multiplies_halves, prepare_few, prepare_many,
                                               shape_few};
