/* What a tool's declaration says of its arguments. */
#pragma once

#include "sample/schema/schema.h"

/* The object with a tool's name and parameters, or a call's name and arguments. */
json_t *cria_tool_function(const json_t *tool);
const char *cria_tool_name(const json_t *function); /* NULL if it has none. */
bool cria_tool_is_strict(const json_t *function);
const json_t *cria_tool_find(const json_t *tools, cria_text name);

/* The types that `schema`, a part of the tool's `parameters`, allows; 0 if it does not say. */
unsigned cria_tool_types(const json_t *parameters, const json_t *schema);

/* Whether a `const` or an `enum` of such a part leaves `value` out. */
bool cria_tool_excludes(const json_t *parameters, const json_t *schema, const json_t *value);

bool cria_tool_declares(const json_t *function, cria_text key); /* In any of its cases. */

/* cases.c. A case is one way to satisfy a tool's parameters: a schema with no `$ref`, `allOf`,
 * `anyOf` or `oneOf` at its top. */

/* Works out the cases of each tool, and keeps them in it. False if memory ran out. */
bool cria_tools_add_cases(json_t *tools);
/* NULL after the last. Parameters that have too many are their own only case. */
const json_t *cria_tool_case(const json_t *function, size_t index);
