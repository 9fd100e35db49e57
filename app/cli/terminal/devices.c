#include "cli/terminal/devices.h"

#include "cli/terminal/show.h"

void cli_print_device(const cria_device *device)
{
    printf("%s: %s (%llu MiB, %llu MiB free)", device->name, device->description,
           (unsigned long long)(device->total >> 20), (unsigned long long)(device->free >> 20));
    if (device->set_aside)
        printf(", %llu MiB of them set aside for it",
               (unsigned long long)(device->set_aside >> 20));
    if (device->lacks) printf(", unusable without %s", device->lacks);
    else if (device->driver->is_foreign) fputs(", used only if -dev names it", stdout);
    else if (device->kind == CRIA_DEVICE_SOFTWARE)
        fputs(", software: used only if -dev names it", stdout);
    else if (device->duplicate) fputs(", a second driver: used only if -dev names it", stdout);
    if (device->remedy) printf("; %s", device->remedy);
    putchar('\n');
}

/* That a foreign driver's runtime is not installed is no news. */
void cli_list_devices(const char *openvino_folder)
{
    cria_gpus gpus = {.openvino_folder = openvino_folder};
    cria_error why;
    for (const cria_driver *const *driver = cria_gpu_drivers; *driver; driver++) {
        if (!cria_driver_is_worth_listing(*driver, true)) continue;
        const cria_status status = cria_gpus_add(&gpus, *driver, &why);
        if (status != CRIA_OK && !((*driver)->is_foreign && status == CRIA_BAD_INPUT))
            cli_say("%s", why.message);
    }
    puts("Available devices:");
    for (int i = 0; i < gpus.count; i++) {
        cria_device_hold(&gpus.list[i]);
        cria_device_let_go(&gpus.list[i]);
        fputs("  ", stdout);
        cli_print_device(&gpus.list[i]);
    }
    if (gpus.count == 0) puts("  (none)");
}
