/* Asks a device's plug-in for a compiled graph, with the properties that it needs. After a failure,
 * cria_ov_fail gives the reason. */
#pragma once

#include "backend/openvino/target.h"
#include "base/buffer.h"

/* Either result may read the bytes that it was made from for as long as it lives. */
bool cria_ov_plugin_compile(const cria_ov_target *target, cria_text xml, const void *constants,
                            size_t size, ov_compiled **out);
bool cria_ov_plugin_import(const cria_ov_target *target, const void *bytes, size_t size,
                           ov_compiled **out);

/* Adds all that a compiled graph depends on, besides the graph. */
void cria_ov_plugin_describe(const cria_ov_target *target, cria_buffer *facts);
