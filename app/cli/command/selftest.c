/* cria selftest: checks GPUs against the CPU, and prints what a bug report needs. */
#include <string.h>

#include "cli/flags/machine.h"
#include "cli/terminal/devices.h"
#include "cli/terminal/show.h"
#include "place/check/rounding.h"
#include "place/decide/gpus.h"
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
        cria_case_name name;
        int number = 0;
        while (cria_selftest_name(number, &name) && !is_wanted(&one, name.text)) number++;
        if (!cria_selftest_name(number, &name))
            cli_usage_error("no case begins with \"%s\"; name none, to run them all",
                            args->operands[i]);
    }
}

/* If its rounding cannot be tried, it is held to the CPU's bits, and the cases will show why. */
static cria_status introduce(cria_device *device, const cria_backend_options *options,
                             cria_error *err)
{
    cli_print_device(device);
    printf("cria %s; driver %s; %s", CRIA_VERSION_STRING, device->vendor_driver, device->features);
    fflush(stdout);
    const char *words = device->differs;
    if (!words) {
        const cria_rounding rounding = cria_rounding_try(device, options->kernel_folder);
        words = cria_rounding_words(rounding);
        if (rounding != CRIA_ROUNDING_UNKNOWN) device->differs = words;
    }
    printf("; it %s\n", words ? words : "rounds as the CPU does");
    return options->portable ? cria_require_exactness(device, err) : CRIA_OK;
}

/* Returns how many cases failed. */
static int test_device(const cli_args *args, const cria_device *device,
                       const cria_backend_options *options)
{
    static const char *const words[CRIA_OUTCOMES] = {"ok", "FAILED", "skipped"};
    int counts[CRIA_OUTCOMES] = {0};
    cria_case_name name;
    for (int number = 0; cria_selftest_name(number, &name); number++) {
        if (!is_wanted(args, name.text)) continue;
        cria_error report;
        printf("  %-28s", name.text);
        fflush(stdout); /* A driver that crashes leaves the name of its case. */
        const cria_outcome outcome = cria_selftest_run(number, device, options, &report);
        printf("%-8s%s\n", words[outcome], report.message);
        counts[outcome]++;
    }
    printf("%s: %d of %d passed", device->name, counts[CRIA_PASSED],
           counts[CRIA_PASSED] + counts[CRIA_FAILED]);
    if (counts[CRIA_SKIPPED]) printf(", and %d skipped", counts[CRIA_SKIPPED]);
    putchar('\n');
    return counts[CRIA_FAILED];
}

cria_status cli_selftest(const cli_args *args, cria_error *err)
{
    static cria_gpus found, chosen;
    const cria_place_options options = cli_read_options(args).place;
    check_operands(args);
    if (cria_offload_is_off(&options.offload))
        cli_usage_error("selftest compares a GPU with the CPU; give -dev a GPU");
    CRIA_TRY(cria_offload_vet(&options, err));
    CRIA_TRY(cria_gpus_find(&found, &options.offload, true, err));
    cria_error notice = {""};
    CRIA_TRY(cria_gpus_choose(&chosen, &notice, &found, &options.offload, err));
    if (*notice.message) cli_say("%s", notice.message);
    if (chosen.count == 0)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "there is no GPU; to test another device from `cria --list-devices`, name "
                         "it with -dev");
    int failed = 0;
    for (cria_device *device = chosen.list; device < chosen.list + chosen.count; device++) {
        CRIA_TRY(introduce(device, &options.backend, err));
        failed += test_device(args, device, &options.backend);
    }
    if (failed)
        return cria_fail(err, CRIA_IO,
                         "the self-test failed; use -dev none, and please report the output above");
    return CRIA_OK;
}
