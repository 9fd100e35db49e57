/* Describes a vendor's devices, and finds the code that each would run. It starts none of them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/device.h"
#include "backend/cuda/kernels/product/shapes.h"

/* The numbers of attributes: both vendors', NVIDIA's and AMD's. */
static const int INTEGRATED[] = {18, 16}, MULTIPROCESSORS[] = {16, 63};
static const int CLOCK[] = {13, 5}, MEMORY_CLOCK[] = {36, 60}, BUS_WIDTH[] = {37, 59};
enum { MAJOR = 75, MINOR = 76 };
enum { PCI_BUS = 67, PCI_DEVICE = 68, PCI_DOMAIN = 69 };

enum { OLDEST_SM = 75 };

static int attribute(const cria_cuda *cu, int device, int id)
{
    int value;
    return cu->get_attribute(&value, id, device) ? 0 : value;
}

/* As the driver chooses: machine code of the same major version, or else PTX. 0 if there is none.
 */
static int choose_sm(int sm)
{
    int machine = 0, portable = 0;
    for (const char *at = cria_cuda_images.architectures; (at = strchr(at, '_')); at++) {
        const int built = (int)strtol(at + 1, NULL, 10);
        if (built > sm) continue;
        if (at[-1] != 'm') portable = CRIA_MAX(portable, built);
        else if (built / 10 == sm / 10) machine = CRIA_MAX(machine, built);
    }
    return machine ? machine : portable;
}

static void lack(cria_device *out, const char *what, const char *remedy)
{
    out->lacks = what;
    out->remedy = remedy;
}

static void describe_nvidia(const cria_cuda *cu, int device, cria_device *out)
{
    const int sm = 10 * attribute(cu, device, MAJOR) + attribute(cu, device, MINOR);
    cu->get_uuid(out->uuid, device);
    out->architecture = choose_sm(sm);
    (void)snprintf(out->vendor_driver, sizeof out->vendor_driver, "CUDA %d.%d", cu->version / 1000,
                   cu->version % 1000 / 10);
    (void)snprintf(out->features, sizeof out->features, "sm_%d; code for sm_%d; %d multiprocessors",
                   sm, out->architecture, out->multiprocessors);
    if (sm < OLDEST_SM) lack(out, "compute capability 7.5", "use it through Vulkan");
    else if (!out->architecture)
        lack(out, "code in this build",
             "build cria with nvcc, and its architecture in CRIA_CUDA_ARCHITECTURES");
    else if (cu->version < cria_cuda_images.oldest_driver)
        lack(out, "a driver as recent as the CUDA that built cria", "update NVIDIA's driver");
}

static bool has_word(const char *words, const char *word)
{
    const size_t size = strlen(word);
    for (const char *at = words; size && (at = strstr(at, word)); at += size)
        if (at[size] == ' ' || !at[size]) return true;
    return false;
}

/* HIP's own UUID is a serial number, where those of AMD's Vulkan drivers are the PCI address. */
static void describe_amd(const cria_cuda *cu, int device, cria_device *out)
{
    const int address[4] = {attribute(cu, device, PCI_DOMAIN), attribute(cu, device, PCI_BUS),
                            attribute(cu, device, PCI_DEVICE)};
    memcpy(out->uuid, address, sizeof out->uuid);
    hip_properties properties = {0};
    char *name = properties.architecture;
    cu->get_properties(&properties, device);
    name[strcspn(name, ":")] = 0;
    const int number = (int)strtol(name + strlen("gfx"), NULL, 10);
    (void)snprintf(out->vendor_driver, sizeof out->vendor_driver, "HIP %d.%d.%d",
                   cu->version / 10000000, cu->version / 100000 % 100, cu->version % 100000);
    (void)snprintf(out->features, sizeof out->features, "%.16s; %d multiprocessors", name,
                   out->multiprocessors);
    if (has_word(cria_hip_images.architectures, name)) out->architecture = number;
    else if (number < 1100 || number > 1249) lack(out, "RDNA 3 or 4", "use it through Vulkan");
    else
        lack(out, "code in this build",
             "build cria with clang, and its architecture in CRIA_HIP_ARCHITECTURES");
}

cria_status cria_cuda_list(cria_gpus *found, cria_vendor vendor, cria_error *err)
{
    cria_cuda cu;
    CRIA_TRY(cria_cuda_open(&cu, vendor, err));
    for (int number = 0, device; number < cu.n_devices && found->count < CRIA_MAX_DEVICES;
         number++) {
        size_t total;
        if (cu.get_device(&device, number) || cu.get_total(&total, device)) continue;
        cria_device *out = &found->list[found->count++];
        *out = (cria_device){
            .vendor = vendor == CRIA_AMD ? CRIA_VENDOR_AMD : CRIA_VENDOR_NVIDIA,
            .number = number,
            .kind = attribute(&cu, device, INTEGRATED[vendor]) ? CRIA_DEVICE_INTEGRATED
                                                               : CRIA_DEVICE_DISCRETE,
            .multiprocessors = attribute(&cu, device, MULTIPROCESSORS[vendor]),
            .total = total,
            .tile_shapes = GPU_TILE_SHAPES,
        };
        out->compute = (double)out->multiprocessors * attribute(&cu, device, CLOCK[vendor]);
        out->bandwidth = (double)attribute(&cu, device, BUS_WIDTH[vendor]) *
                         attribute(&cu, device, MEMORY_CLOCK[vendor]);
        cu.get_name(out->description, sizeof out->description - 1, device);
        (vendor == CRIA_AMD ? describe_amd : describe_nvidia)(&cu, device, out);
    }
    return CRIA_OK;
}
