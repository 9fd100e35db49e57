/* An inspection, laid out for people. */
#include "cli/command/inspect/inspect.h"

#include <stdio.h>

#include "base/size_text.h"
#include "base/utf8.h"
#include "cli/terminal/show.h"

enum { ITEMS_SHOWN = 8, BYTES_SHOWN = 80 }; /* Of a list and of a string in the metadata. */

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static cria_size_text size_of(const json_t *object, const char *key)
{
    return cria_format_size(number(object, key));
}

static cria_size_text count_of(const json_t *object, const char *key)
{
    const double count = number(object, key);
    cria_size_text out;
    if (count < 1e6) snprintf(out.text, sizeof out.text, "%.0f", count);
    else if (count < 1e9) snprintf(out.text, sizeof out.text, "%.2f M", count / 1e6);
    else snprintf(out.text, sizeof out.text, "%.2f B", count / 1e9);
    return out;
}

static void print_field(const json_t *object, const char *key, int width)
{
    cli_show_name(cria_json_text(json_object_get(object, key)), width);
}

/* ---- The summary ---- */

static void print_line(const char *label, const json_t *object, const char *key)
{
    if (!json_string_length(json_object_get(object, key))) return;
    printf("%-12s", label);
    print_field(object, key, 0);
    putchar('\n');
}

static void print_network(const json_t *network)
{
    printf("shape       %.0f layers, %.0f wide, vocabulary of %.0f, trained on %.0f tokens\n",
           number(network, "layers"), number(network, "width"), number(network, "vocabulary"),
           number(network, "trained_context"));
    if (number(network, "experts"))
        printf("experts     %.0f, of which a token uses %.0f\n", number(network, "experts"),
               number(network, "experts_used"));
    printf("active      %s parameters, %s read for each token\n",
           count_of(network, "active_parameters").text, size_of(network, "active_bytes").text);
}

static void print_memory(const json_t *memory)
{
    printf("memory      %s at a context of %.0f: weights %s, state %s, scratch %s\n",
           size_of(memory, "total").text, number(memory, "context"),
           size_of(memory, "weights").text, size_of(memory, "state").text,
           size_of(memory, "scratch").text);
    const bool fits = json_is_true(json_object_get(memory, "fits"));
    printf("fits        %s, in the %s available", fits ? "yes" : "no",
           size_of(memory, "available").text);
    if (fits) putchar('\n');
    else if (number(memory, "longest_context"))
        printf("; a context of %.0f does\n", number(memory, "longest_context"));
    else puts("; weights would be read from disk as they are needed");
}

static void print_summary(const json_t *report)
{
    const json_t *types = json_object_get(report, "types");
    print_line("file", report, "path");
    if (number(report, "parts") > 1) printf("parts       %.0f\n", number(report, "parts"));
    print_line("name", report, "name");
    print_line("family", report, "architecture");
    printf("size        %s parameters, %s, %.2f bits each\n", count_of(report, "parameters").text,
           size_of(report, "bytes").text,
           8 * number(report, "bytes") / CRIA_MAX(number(report, "parameters"), 1));
    if (json_object_get(report, "network")) print_network(json_object_get(report, "network"));
    if (json_object_get(report, "placement")) return; /* It says more, and should be in view. */
    if (json_object_get(report, "memory")) print_memory(json_object_get(report, "memory"));
    print_line("cannot run", report, "cannot_run");

    printf("\n%-18s %7s %11s %11s %6s\n", "type", "tensors", "parameters", "size", "share");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const json_t *type = json_array_get(types, i);
        print_field(type, "type", 18);
        printf(" %7.0f %11s %11s %5.1f%%\n", number(type, "tensors"),
               count_of(type, "parameters").text, size_of(type, "bytes").text,
               100 * number(type, "bytes") / number(report, "bytes"));
    }
}

/* ---- The lists ---- */

static void print_item(const json_t *item)
{
    const size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(INSPECT_DIGITS);
    if (json_string_length(item) <= BYTES_SHOWN) {
        cli_show_json(item, flags);
        return;
    }
    const char *text = json_string_value(item);
    json_t *start = json_stringn(text, BYTES_SHOWN - cria_utf8_incomplete_tail(text, BYTES_SHOWN));
    cli_show_json(start, flags);
    json_decref(start);
    printf("... (%zu bytes)", json_string_length(item));
}

static void print_metadata(json_t *keys)
{
    const char *name;
    const json_t *value;
    json_object_foreach(keys, name, value)
    {
        const size_t count = json_array_size(value);
        cli_show_name(cria_text_of(name), 0);
        fputs(json_is_array(value) ? " = [" : " = ", stdout);
        if (!json_is_array(value)) print_item(value);
        for (size_t i = 0; i < CRIA_MIN(count, ITEMS_SHOWN); i++) {
            if (i) fputs(", ", stdout);
            print_item(json_array_get(value, i));
        }
        if (count > ITEMS_SHOWN) printf(", ... (%zu items)", count);
        puts(json_is_array(value) ? "]" : "");
    }
}

static void print_tensor(const json_t *tensor)
{
    const json_t *shape = json_object_get(tensor, "shape");
    print_field(tensor, "name", 40);
    putchar(' ');
    print_field(tensor, "type", 8);
    printf(" %11s  ", size_of(tensor, "bytes").text);
    for (size_t i = 0; i < json_array_size(shape); i++)
        printf("%s%.0f", i ? " x " : "", json_number_value(json_array_get(shape, i)));
    putchar('\n');
}

static void print_values(const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        printf(" v%.0f[%.0f]", number(value, "value"), number(value, "width"));
    }
}

static void print_op(const json_t *op)
{
    const json_t *tensors = json_object_get(op, "tensors");
    if (number(op, "layer") < 0) printf("%5s ", "");
    else printf("%5.0f ", number(op, "layer"));
    if (json_object_get(op, "device")) print_field(op, "device", 9);
    print_field(op, "op", 11);
    print_values(json_object_get(op, "in"));
    fputs(" ->", stdout);
    print_values(json_object_get(op, "out"));
    if (number(op, "state")) printf(" state%.0f", number(op, "state"));
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        fputs(i ? " " : "  ", stdout);
        cli_show_name(cria_json_text(json_array_get(tensors, i)), 0);
    }
    putchar('\n');
}

static void print_damage(const json_t *damage)
{
    print_field(damage, "tensor", 0);
    putchar(':');
    if (number(damage, "not_finite"))
        printf(" %.0f weights are not finite, the first in row %.0f.", number(damage, "not_finite"),
               number(damage, "first_row"));
    if (number(damage, "blank_bytes"))
        printf(" %s are zero bytes, as an unfinished download leaves.",
               size_of(damage, "blank_bytes").text);
    putchar('\n');
}

/* ---- The placement ---- */

static void print_device(const json_t *device)
{
    print_field(device, "name", 9);
    printf("%11s %11s %11s %11s   ", size_of(device, "weights").text,
           size_of(device, "scratch").text, size_of(device, "state").text,
           size_of(device, "available").text);
    if (!json_string_length(json_object_get(device, "holds"))) fputs("nothing", stdout);
    print_field(device, "holds", 0);
    putchar('\n');
}

static const char *describe_split(const json_t *placement)
{
    const cria_text mode = cria_json_text(json_object_get(placement, "split_mode"));
    if (cria_text_is(mode, "layer")) return "by layers, as a pipeline";
    if (cria_text_is(mode, "tensor")) return "by tensors";
    return cria_text_is(mode, "turns") ? "by layers, in turn" : NULL;
}

static void print_placement(const json_t *placement, const char *title)
{
    const json_t *devices = json_object_get(placement, "devices");
    const json_t *reasons = json_object_get(placement, "reasons");
    if (!placement) return;
    printf("\n%-9s%11s %11s %11s %11s   holds\n", title, "weights", "scratch", "state",
           "available");
    for (size_t i = 0; i < json_array_size(devices); i++) print_device(json_array_get(devices, i));
    putchar('\n');
    const json_t *host = json_array_get(devices, json_array_size(devices) - 1);
    if (number(host, "lent"))
        printf("shared      %s of the GPU's weights and scratch are in the CPU's memory\n",
               size_of(host, "lent").text);
    if (describe_split(placement)) printf("split       %s\n", describe_split(placement));
    printf("batch       %.0f tokens\n", number(placement, "batch"));
    printf("context     %.0f tokens", number(placement, "context"));
    if (number(placement, "context") < number(placement, "most_context"))
        printf(", since memory is short of %.0f", number(placement, "most_context"));
    putchar('\n');
    if (number(placement, "streamed"))
        printf("disk        %s of experts stream from it, through what RAM can keep of them\n",
               size_of(placement, "streamed").text);
    if (json_is_true(json_object_get(placement, "paged")))
        puts("disk        the CPU's weights exceed the memory, and are paged from the file");
    for (size_t i = 0; i < json_array_size(reasons); i++) {
        printf("%-12s", i ? "" : "why");
        cli_show_name(cria_json_text(json_array_get(reasons, i)), 0);
        putchar('\n');
    }
    print_line("notice", placement, "notice");
}

static void print_list(const json_t *report, const char *key, void (*print)(const json_t *))
{
    const json_t *list = json_object_get(report, key);
    if (list) putchar('\n');
    for (size_t i = 0; i < json_array_size(list); i++) print(json_array_get(list, i));
}

void inspect_print(const json_t *report)
{
    json_t *metadata = json_object_get(report, "metadata");
    const json_t *damage = json_object_get(report, "damage");
    print_summary(report);
    if (metadata) putchar('\n');
    print_metadata(metadata);
    print_list(report, "tensors", print_tensor);
    print_list(report, "plan", print_op);
    print_placement(json_object_get(report, "draft_placement"), "draft");
    print_placement(json_object_get(report, "placement"), "device");
    print_list(report, "damage", print_damage);
    if (damage && !json_array_size(damage)) puts("No damage was found.");
}
