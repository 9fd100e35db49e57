/* Reading and compiling. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim.h"

int ov_tensor_get_byte_size(const void *tensor, size_t *out);
int ov_tensor_create_from_host_ptr(int type, shape sizes, void *data, void **out);

typedef struct property {
    const char *key, *value;
} property;

int ov_core_set_properties(const void *core, const char *device, size_t count,
                           const property *list);

/* What a model was read from. */
typedef struct graph {
    struct graph *next;
    const void *model;
    void *constants;
    size_t size;
    char xml[];
} graph;

enum { MOST_PROPERTIES = 32 };

/* In place of a pretended device's properties. */
static const property plain[] = {{"INFERENCE_PRECISION_HINT", "f32"},
                                 {"DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"},
                                 {"INFERENCE_NUM_THREADS", "1"}};

enum { N_PLAIN = sizeof plain / sizeof *plain };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static graph *graphs;

EXPORTED int ov_core_read_model_from_memory_buffer(const void *core, const char *xml, size_t size,
                                                   const void *constants, void **out)
{
    const int error = REAL(core_read_model_from_memory_buffer)(core, xml, size, constants, out);
    if (error) return error;
    graph *g = calloc(1, sizeof *g + size + 1);
    g->model = *out;
    memcpy(g->xml, xml, size);
    REAL(tensor_data)(constants, &g->constants);
    REAL(tensor_get_byte_size)(constants, &g->size);
    pthread_mutex_lock(&lock);
    g->next = graphs;
    graphs = g;
    pthread_mutex_unlock(&lock);
    return 0;
}

/* A model is compiled once. */
static graph *take_graph(const void *model)
{
    pthread_mutex_lock(&lock);
    graph **link = &graphs;
    while ((*link)->model != model) link = &(*link)->next;
    graph *g = *link;
    *link = g->next;
    pthread_mutex_unlock(&lock);
    return g;
}

static FILE *create(int index, const char *suffix)
{
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%03d.%s", control("GRAPHS"), index, suffix);
    FILE *file = fopen(path, "wb");
    if (!file) abort();
    return file;
}

static void save(const graph *g, int index, const char *device, const property *given, size_t count)
{
    FILE *xml = create(index, "xml"), *bin = create(index, "bin"), *txt = create(index, "txt");
    (void)fputs(g->xml, xml);
    (void)fwrite(g->constants, 1, g->size, bin);
    (void)fprintf(txt, "%s\n", device);
    for (size_t i = 0; i < count; i++) (void)fprintf(txt, "%s %s\n", given[i].key, given[i].value);
    if (fclose(xml) | fclose(bin) | fclose(txt)) abort();
}

static int rewrite(const void *core, const graph *g, void **out)
{
    FILE *file = tmpfile();
    char command[4096], *xml = NULL;
    size_t room = 0;
    if (fputs(g->xml, file) < 0 || fflush(file)) abort();
    (void)snprintf(command, sizeof command, "%s /dev/fd/%d", control("REWRITE"), fileno(file));
    FILE *pipe = popen(command, "r"); /* NOLINT(cert-env33-c) */
    const ssize_t size = getdelim(&xml, &room, 0, pipe);
    (void)pclose(pipe);
    (void)fclose(file);
    void *constants = NULL;
    REAL(tensor_create_from_host_ptr)
    (U8, (shape){1, &(int64_t){(int64_t)g->size}}, g->constants, &constants);
    const int error = size <= 0 ? fail("the graph was not rewritten")
                                : REAL(core_read_model_from_memory_buffer)(core, xml, (size_t)size,
                                                                           constants, out);
    REAL(tensor_free)(constants);
    free(xml);
    return error;
}

EXPORTED int ov_core_compile_model_props(const void *core, const void *model, const char *device,
                                         size_t count, const property *given, void **out);
void ov_model_free(void *model);

static int pretend(const void *core, const graph *g, void **out)
{
    void *rewritten = NULL;
    int error = control("REWRITE") ? rewrite(core, g, &rewritten) : 0;
    if (error) return error;
    error = REAL(core_compile_model_props)(core, rewritten ? rewritten : g->model, "CPU", N_PLAIN,
                                           plain, out);
    REAL(model_free)(rewritten);
    return error;
}

static bool has_open_size(const char *xml)
{
    for (const char *at = xml; (at = strstr(at, " shape='"));) {
        at += sizeof " shape='" - 1;
        if (at[strcspn(at, "-?.'")] != '\'') return true;
    }
    return false;
}

int ov_core_compile_model_props(const void *core, const void *model, const char *device,
                                size_t count, const property *given, void **out)
{
    static _Atomic int compiles;
    const int index = ++compiles;
    graph *g = take_graph(model);
    if (control("GRAPHS")) save(g, index, device, given, count);
    trace("compile", device);
    if (index == number("ABORT_COMPILE")) abort();
    while (index == number("STALL_COMPILE")) pause();
    int error;
    if (index == number("FAIL_COMPILE")) error = fail("the compiler was told to fail");
    else if (*device == 'N' && has_open_size(g->xml)) error = fail("an NPU needs every size");
    else if (is_pretended(device)) error = pretend(core, g, out);
    else error = REAL(core_compile_model_props)(core, model, device, count, given, out);
    free(g);
    return error;
}

EXPORTED int ov_core_compile_model(const void *core, const void *model, const char *device,
                                   size_t n_arguments, void **out, ...)
{
    property given[MOST_PROPERTIES];
    va_list arguments;
    va_start(arguments, out);
    for (size_t i = 0; i < n_arguments / 2; i++) {
        given[i].key = va_arg(arguments, const char *);
        given[i].value = va_arg(arguments, const char *);
    }
    va_end(arguments);
    return ov_core_compile_model_props(core, model, device, n_arguments / 2, given, out);
}

EXPORTED int ov_core_import_model(const void *core, const char *bytes, size_t size,
                                  const char *device, void **out)
{
    static _Atomic int imports;
    trace("import", device);
    if (++imports == number("FAIL_IMPORT")) return fail("the import was told to fail");
    if (is_pretended(device)) REAL(core_set_properties)(core, "CPU", N_PLAIN, plain);
    return REAL(core_import_model)(core, bytes, size, "CPU", out);
}
