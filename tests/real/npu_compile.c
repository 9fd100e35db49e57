/* usage: npu_compile GRAPH.xml CONSTANTS OUT.blob [KEY VALUE]...
 * Compiles a graph for an NPU that need not be present. It is built for Windows, since only that
 * wheel has the compiler. */
#include <openvino/c/openvino.h>
#include <stdio.h>

enum { MOST_PROPERTIES = 32 };

int main(int argc, char **argv)
{
    ov_core_t *core;
    ov_model_t *model;
    ov_compiled_model_t *compiled;
    ov_property_t properties[MOST_PROPERTIES];
    size_t count = 0;
    puts("started");
    (void)fflush(stdout);
    for (int i = 4; i + 1 < argc && count < MOST_PROPERTIES; i += 2)
        properties[count++] = (ov_property_t){argv[i], argv[i + 1]};
    if (ov_core_create(&core) || ov_core_read_model(core, argv[1], argv[2], &model) ||
        ov_core_compile_model_props(core, model, "NPU", count, properties, &compiled) ||
        ov_compiled_model_export_model(compiled, argv[3])) {
        puts(ov_get_last_err_msg());
        return 1;
    }
    return 0;
}
