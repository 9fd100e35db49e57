#include "cli/bench/bench.h"

#include <string.h>

enum { LONGEST_LIST = 4096 };

void bench_list_add(bench_list *list, const char *flag, const char *item)
{
    if (list->count == LONGEST_LIST)
        cli_usage_error("%s has more than %d values; give fewer", flag, LONGEST_LIST);
    if (!list->items) list->items = cli_alloc(LONGEST_LIST, sizeof *list->items);
    list->items[list->count++] = item;
}

/* Cuts `item` up as it reads it. */
static void add_range(bench_list *list, const char *flag, char *item)
{
    char *dash = strchr(item + 1, '-'), *sign = strpbrk(dash, "+*");
    const bool multiplies = sign && *sign == '*';
    const int64_t step =
        sign ? cli_parse_integer(flag, sign + 1, multiplies ? 2 : 1, INT32_MAX) : 1;
    *dash = '\0';
    if (sign) *sign = '\0';
    const int64_t first = cli_parse_integer(flag, item, multiplies ? 1 : 0, INT32_MAX);
    const int64_t last = cli_parse_integer(flag, dash + 1, first, INT32_MAX);
    for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step)
        bench_list_add(list, flag, cli_format("%d", (int)value));
}

bench_list bench_read_list(const cli_args *args, const char *flag, const char *fallback,
                           bool ranges)
{
    bench_list list = {0};
    const char *given = cli_joined(args, flag);
    if (!given) {
        bench_list_add(&list, flag, fallback);
        return list;
    }
    for (char **item = cli_items(given, ","); *item; item++)
        if (ranges && **item && strchr(*item + 1, '-')) add_range(&list, flag, *item);
        else bench_list_add(&list, flag, *item);
    return list;
}
