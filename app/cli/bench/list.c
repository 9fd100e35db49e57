#include "cli/bench/bench.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LIST = 4096 };

static void add(bench_list *list, const char *flag, char *item)
{
    if (list->count == LONGEST_LIST)
        cli_usage_error("%s has more than %d values; give fewer", flag, LONGEST_LIST);
    if (!cria_grow((void *)&list->items, &list->capacity, list->count + 1, sizeof *list->items))
        abort();
    list->items[list->count++] = item;
}

static char *copy(const char *text, size_t size)
{
    char *item = cria_strndup(text, size);
    if (!item) abort();
    return item;
}

void bench_list_add(bench_list *list, const char *flag, cria_text item)
{
    add(list, flag, copy(item.data, item.size));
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
    for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step) {
        char text[16];
        add(list, flag, copy(text, (size_t)snprintf(text, sizeof text, "%d", (int)value)));
    }
}

static void add_items(bench_list *list, const char *flag, const char *text, bool ranges)
{
    do {
        const size_t size = strcspn(text, ",");
        char *item = copy(text, size);
        if (ranges && size > 0 && strchr(item + 1, '-')) {
            add_range(list, flag, item);
            cria_free(item);
        } else {
            add(list, flag, item);
        }
        text += size;
    } while (*text++);
}

bench_list bench_read_list(const cli_args *args, const char *flag, const char *fallback,
                           bool ranges)
{
    bench_list list = {0};
    const char *text;
    for (int use = 0; (text = cli_text_at(args, flag, use)); use++)
        add_items(&list, flag, text, ranges);
    if (list.count == 0) add(&list, flag, fallback ? copy(fallback, strlen(fallback)) : NULL);
    return list;
}

void bench_list_free(bench_list *list)
{
    for (size_t i = 0; i < list->count; i++) cria_free(list->items[i]);
    cria_free((void *)list->items);
}
