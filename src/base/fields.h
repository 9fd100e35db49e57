/* Typed fields of a JSON object. A field that is missing or null leaves *out alone; a wrong one
 * gives CRIA_BAD_INPUT. */
#pragma once

#include "base/json.h"

/* NULL for a field that is missing or null. */
json_t *cria_field(const json_t *object, const char *name);

cria_status cria_field_bool(const json_t *object, const char *name, bool *out, cria_error *err);
cria_status cria_field_string(const json_t *object, const char *name, const char **out,
                              cria_error *err);
cria_status cria_field_text(const json_t *object, const char *name, cria_text *out,
                            cria_error *err);
/* An array of objects. */
cria_status cria_field_objects(const json_t *object, const char *name, json_t **out,
                               cria_error *err);
cria_status cria_field_number(const json_t *object, const char *name, double least, double most,
                              double *out, cria_error *err);

/* With a `most` of INT_MAX, larger values are clamped: clients send them to mean "no limit". */
cria_status cria_field_int(const json_t *object, const char *name, int least, int most, int *out,
                           cria_error *err);
