/* Chooses the passes of a loop that must run. */
#include "chat/jinja/skip.h"

enum { FEW_PASSES = 8 }; /* They cost less than their table. */

static bool is_index(const jinja_node *node)
{
    return (jinja_is_attribute(node, "index0") || jinja_is_attribute(node, "index")) &&
           jinja_is_name(node->first, jinja_text_of("loop"));
}

/* Such a name means the same in every pass, since a search sets only attributes. */
static bool is_outer_name(const jinja_node *node, jinja_text item)
{
    return node->kind == JINJA_NODE_NAME && !jinja_text_equal(node->name, item);
}

static bool is_bound(const jinja_node *node, jinja_text item)
{
    if (node->kind != JINJA_NODE_COMPARE || node->items->next) return false;
    const jinja_operator op = node->items->op;
    return op >= JINJA_LESS && op <= JINJA_GREATER_EQUAL && is_index(node->first) &&
           is_outer_name(node->items->second, item);
}

/* Whether the statements set attributes to what no earlier pass affects, and fail in every pass or
 * in none. */
static bool only_overwrites(const jinja_node *node, jinja_text item)
{
    for (; node; node = node->next) {
        if (node->kind != JINJA_NODE_SET || node->first->kind != JINJA_NODE_ATTRIBUTE ||
            !is_outer_name(node->first->first, item))
            return false;
        const jinja_node *value = node->second;
        if (value->kind != JINJA_NODE_CONSTANT && value->kind != JINJA_NODE_NAME &&
            !is_index(value))
            return false;
    }
    return true;
}

const jinja_node *cria_jinja_search_test(const jinja_node *loop)
{
    const jinja_node *choice = loop->body;
    const jinja_text item = loop->first->name;
    if (loop->is_captured || !choice || choice->kind != JINJA_NODE_IF || choice->next ||
        choice->otherwise || !only_overwrites(choice->body, item))
        return NULL;
    const jinja_node *test = choice->condition;
    return test->kind == JINJA_NODE_AND && is_bound(test->second, item) ? test->first : test;
}

/* The loop's table, begun anew unless it reaches `item`. */
static jinja_pass_table *table_of(jinja_run *run, const jinja_node *loop, const jinja_value *item)
{
    jinja_pass_table *table = run->pass_tables;
    for (; table && table->loop != loop; table = table->next) cria_jinja_spend(run, 1);
    if (!table) {
        table = cria_jinja_alloc(run, 1, sizeof *table);
        *table = (jinja_pass_table){.next = run->pass_tables, .loop = loop};
        run->pass_tables = table;
    }
    if ((uintptr_t)item - table->first <= table->count * sizeof *item) return table;
    table->first = (uintptr_t)item;
    table->count = table->active.count = table->totals.count = 0;
    table->is_unsure = false;
    jinja_clear(&table->matches);
    return table;
}

/* How many of the rising positions are below `limit`. */
static size_t count_below(const jinja_list *positions, size_t limit)
{
    size_t low = 0;
    for (size_t high = positions->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if ((size_t)positions->items[middle].integer < limit) low = middle + 1;
        else high = middle;
    }
    return low;
}

static size_t first_from(const jinja_list *positions, size_t from)
{
    const size_t i = count_below(positions, from);
    return i < positions->count ? (size_t)positions->items[i].integer : SIZE_MAX;
}

/* The first pass from `from` on that is not known to be idle. */
static size_t first_needed(jinja_run *run, jinja_scope *outer, jinja_pass_table *table, size_t from)
{
    const size_t active = CRIA_MIN(first_from(&table->active, from), table->count);
    if (!table->key) return active;
    const jinja_value key = cria_jinja_peek(run, outer, table->key);
    if (key.kind != JINJA_STRING) return from;
    const jinja_value *matches = cria_jinja_lookup(run, &table->matches, key);
    return matches ? CRIA_MIN(active, first_from(matches->list, from)) : active;
}

/* Adds what the passes in [from, to) would. Returns false if one of them would fail. */
static bool count_for(jinja_run *run, jinja_scope *outer, const jinja_pass_table *table,
                      size_t from, size_t to)
{
    if (!table->counter || from == to) return true;
    const jinja_value *totals = table->totals.items;
    const int64_t more = totals[to - 1].integer - (from ? totals[from - 1].integer : 0);
    if (more == 0) return true;
    const jinja_value count = cria_jinja_peek(run, outer, table->counter);
    if (count.kind != JINJA_INT) return false;
    cria_jinja_assign(run, outer, table->counter,
                      cria_jinja_operate(run, JINJA_ADD, count, jinja_int(more)));
    return true;
}

/* How many passes of a search are within its upper bound; SIZE_MAX if that is not an integer. A
 * lower bound needs nothing: if the last match is below it, all are. */
static size_t within_bound(jinja_run *run, jinja_scope *outer, const jinja_node *loop, size_t count)
{
    if (loop->body->condition == loop->search) return count;
    const jinja_node *bound = loop->body->condition->second;
    const jinja_operator op = bound->items->op;
    const jinja_value limit = cria_jinja_evaluate(run, outer, bound->items->second);
    if (!jinja_is_integer(limit)) return SIZE_MAX;
    if (op >= JINJA_GREATER || limit.integer > (int64_t)count) return count;
    const int64_t shift = (op == JINJA_LESS_EQUAL) - jinja_is_attribute(bound->first, "index");
    return limit.integer < 0 ? 0 : CRIA_MIN((size_t)CRIA_MAX(limit.integer + shift, 0), count);
}

size_t cria_jinja_skip(jinja_run *run, jinja_scope *outer, const jinja_node *loop, jinja_list items,
                       size_t index)
{
    if (items.count < FEW_PASSES || index == items.count || run->changed_input ||
        !jinja_is_plain_loop(loop) || !jinja_is_input(items.items[index]))
        return index;
    const jinja_value *rest = items.items + index;
    jinja_pass_table *table = table_of(run, loop, rest);
    const size_t from = ((uintptr_t)rest - table->first) / sizeof *rest;
    const size_t end = from + items.count - index;
    /* A search looks at all; any other loop may break, so it looks no further than it must. */
    while (table->count < end &&
           (loop->search || first_needed(run, outer, table, from) == table->count))
        cria_jinja_dry_run(run, table, rest[table->count - from]);

    const size_t within =
        loop->search && !table->is_unsure ? within_bound(run, outer, loop, items.count) : SIZE_MAX;
    if (within == SIZE_MAX) {
        const size_t needed = CRIA_MIN(first_needed(run, outer, table, from), end);
        return count_for(run, outer, table, from, needed) ? index + needed - from : index;
    }
    const size_t found = within > index ? count_below(&table->active, from + within - index) : 0;
    if (found == count_below(&table->active, from) || found == 0) return items.count;
    return index + (size_t)table->active.items[found - 1].integer - from;
}
