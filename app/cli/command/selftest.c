/* cria selftest: checks GPUs against the CPU, and prints what a bug report needs. */
#include <string.h>

#include "cli/flags/machine.h"
#include "cli/terminal/devices.h"
#include "place/local/offload.h"
#include "workshop/selftest/selftest.h"

static bool is_wanted(const cli_args *args, const char *name)
{
    for (int i = 0; i < args->n_operands; i++)
        if (strncmp(name, args->operands[i], strlen(args->operands[i])) == 0) return true;
    return args->n_operands == 0;
}

static void check_operands(const cli_args *args)
{
    for (int i = 0; i < args->n_operands; i++) {
        const cli_args one = {.operands = args->operands + i, .n_operands = 1};
        cria_verdict verdict;
        int number = 0;
        while (cria_selftest_name(number, &verdict) && !is_wanted(&one, verdict.name)) number++;
        if (!cria_selftest_name(number, &verdict))
            cli_usage_error("no case begins with \"%s\"; name none, to run them all",
                            args->operands[i]);
    }
}

/* Returns how many cases failed. */
static int test_device(const cli_args *args, const cria_device *device, const char *kernel_folder)
{
    int run = 0, failed = 0;
    cria_verdict verdict;
    cli_print_device(device);
    printf("cria %s; driver %s; %s\n", CRIA_VERSION_STRING, device->vendor_driver,
           device->features);
    for (int number = 0; cria_selftest_name(number, &verdict); number++) {
        if (!is_wanted(args, verdict.name)) continue;
        cria_error why;
        printf("  %-28s", verdict.name);
        fflush(stdout); /* A driver that crashes leaves the name of its case. */
        const bool ran =
            cria_selftest_run(number, device, kernel_folder, &verdict, &why) == CRIA_OK;
        const bool passed = ran && cria_verdict_passes(&verdict);
        if (!ran) printf("FAILED  %s\n", why.message);
        else
            printf("%-8serror %.1e of %.0e allowed%s\n", passed ? "ok" : "FAILED", verdict.error,
                   verdict.tolerance, verdict.same_bits ? "" : "; the bits depend on the batch");
        failed += !passed;
        run++;
    }
    printf("%s: %d of %d passed\n", device->name, run - failed, run);
    return failed;
}

cria_status cli_selftest(const cli_args *args, cria_error *err)
{
    static cria_gpus found, chosen;
    const cria_place_options options = cli_read_options(args).place;
    check_operands(args);
    if (cria_offload_is_off(&options.offload))
        cli_usage_error("selftest compares a GPU with the CPU; give -dev a GPU");
    CRIA_TRY(cria_gpus_find(&found, options.offload.devices, true, err));
    CRIA_TRY(cria_gpus_choose(&chosen, &found, &options, err));
    if (chosen.count == 0)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "there is no GPU; to test another device from `cria --list-devices`, name "
                         "it with -dev");
    int failed = 0;
    for (int i = 0; i < chosen.count; i++)
        failed += test_device(args, &chosen.list[i], options.backend.kernel_folder);
    if (failed)
        return cria_fail(err, CRIA_IO,
                         "the self-test failed; use -dev none, and please report the output above");
    return CRIA_OK;
}
