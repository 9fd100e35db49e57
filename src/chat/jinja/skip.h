/* For each message, many templates run a loop over all the messages, which takes quadratic time.
 * Nearly all of its passes do nothing, and the request alone decides which:
 *
 *     {% for m in messages %}{% for call in m.tool_calls %}
 *         {% if call.id == wanted %}...{% endif %}
 *         {% set calls.count = calls.count + 1 %}
 *
 * So each pass has one dry run, with no variable but its item. It is idle if it comes to its end
 * having only tested, compared with one outer value (the key), and counted. Whenever the loop runs,
 * it goes straight to the passes that are not idle or that match the key. */
#pragma once

#include "chat/jinja/evaluate.h"

/* What is known of one loop's passes over `count` items in a row. Slices share items with their
 * list, so an address stands for an item. */
typedef struct jinja_pass_table {
    struct jinja_pass_table *next;
    const jinja_node *loop, *key, *counter;
    uintptr_t first;
    size_t count;
    jinja_list active;  /* The positions of the passes that are not idle, in rising order. */
    jinja_dict matches; /* For each string, a list of those that compare it with the key. */
    jinja_list totals;  /* For each pass, what it and the earlier ones add to the counter. */
    bool is_unsure;     /* The test of a search failed in the dry run of some item. */
} jinja_pass_table;

/* dry_run.c */

/* Adds the pass over the next item. */
void cria_jinja_dry_run(jinja_run *run, jinja_pass_table *table, jinja_value item);

/* The value of a key or counter, such as a.b or a.get('b'); absent unless all its steps are found
 * in dicts and namespaces. It changes nothing, and cannot fail. */
jinja_value cria_jinja_peek(jinja_run *run, jinja_scope *scope, const jinja_node *path);

/* skip.c */

/* A search is a loop whose passes overwrite all that earlier ones set, so only one need run:
 *
 *     {% for m in messages %}
 *         {% if m.role == 'assistant' and loop.index0 < here %}
 *             {% set found.index = loop.index0 %}
 *
 * Returns its test, without the bound if it has one; or NULL for any other loop. */
const jinja_node *cria_jinja_search_test(const jinja_node *loop);

/* Returns the first pass from `index` on that must run, or items.count. Counts for the others. */
size_t cria_jinja_skip(jinja_run *run, jinja_scope *outer, const jinja_node *loop, jinja_list items,
                       size_t index);
