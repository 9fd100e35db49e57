/* tiles WORD...: compares Vulkan0's products of many tokens with the CPU's. Each word, in turn, is
 * a type to try, or changes what the device is taken to be: `discrete` for the wide shapes,
 * `shape=N`, `vendor=HEX`, `lanes=1` for the plain build, or `matrices=MxNxK`, which all shapes
 * follow. */
#include <stdio.h>
#include <string.h>

#include "workshop/selftest/cases.h"

/* Rows, units and items all end part of the way through a group's. Experts have from no items to
 * more than a group takes. */
static void build(cria_trial *t)
{
    enum { EXPERTS = 5 };
    static const float bias[EXPERTS] = {0, 0.8f, -2, -0.3f, 0};
    const cria_type type = t->type->type;
    const int width = CRIA_ROUND_UP(96, t->type->block),
              hidden = CRIA_ROUND_UP(160, t->type->block);
    cria_case_weights(t);
    cria_ffn_op ffn = {cria_trial_matrix(t, type, width, hidden, EXPERTS),
                       .gating = {CRIA_FN_SWISH, 1.5f, 1, 0.8f, 0.5f}};
    ffn.up = cria_trial_matrix(t, type, width, hidden, EXPERTS);
    ffn.down = cria_trial_matrix(t, type, hidden, 139, EXPERTS);
    const cria_choice choice =
        cria_route(t->b, INPUT(EXPERTS), 2, 0, (cria_route_op){CRIA_ROUTER_SIGMOID, bias});
    CHECK(cria_experts(t->b, INPUT(width), ffn, choice));
}

/* Large enough for the matrix units. The units end part of the way through a step of any shape. */
static void build_halves(cria_trial *t)
{
    cria_matrix matrix = cria_trial_matrix(t, t->type->type, 277, 259, 1);
    matrix.bias = NULL;
    CHECK(cria_linear(t->b, cria_trial_input(t, 277, 1e9f), matrix));
    CHECK(cria_linear(t->b, cria_trial_input(t, 277, 1e-9f), matrix));
}

static bool try_type(const cria_device *device, const cria_type_info *type)
{
    cria_error err;
    cria_trial t;
    cria_trial_start(&t, type->type, &err);
    t.type = type;
    t.count = device->kind == CRIA_DEVICE_SOFTWARE ? 37 : 150;
    t.options.key_type = t.options.value_type = cria_type_find(CRIA_F16);
    (type->form == CRIA_FORM_FLOAT ? build_halves : build)(&t);
    if (cria_trial_expect(&t, &err) != CRIA_OK || cria_trial_run_on(&t, device, &err) != CRIA_OK) {
        printf("%s: %s\n", type->name, err.message);
        cria_trial_free(&t);
        return false;
    }
    const cria_score score = cria_trial_score(&t, 0, t.n_checks);
    if (score.exact) printf("%s: the CPU's bits", type->name);
    else printf("%s: off by %.1e", type->name, score.error);
    puts(score.steady ? "" : ", and depends on the batch");
    cria_trial_free(&t);
    return fflush(stdout) == 0;
}

/* NOLINTBEGIN(cert-err34-c) */
static bool amend(cria_device *device, const char *word)
{
    cria_matrix_shape *s = &device->int8_matrices;
    int shape;
    if (strcmp(word, "discrete") == 0) {
        device->kind = CRIA_DEVICE_DISCRETE;
        return true;
    }
    if (sscanf(word, "shape=%d", &shape) == 1)
        return memset(device->choices.tiles, shape, sizeof device->choices.tiles);
    return sscanf(word, "vendor=%x", &device->vendor) == 1 ||
           sscanf(word, "lanes=%u", &device->lanes) == 1 ||
           sscanf(word, "matrices=%ux%ux%u", &s->m, &s->n, &s->k) == 3;
}
/* NOLINTEND(cert-err34-c) */

int main(int argc, char **argv)
{
    static cria_gpus gpus;
    if (cria_gpus_add(&gpus, cria_gpu_driver_of("Vulkan"), NULL) != CRIA_OK || !gpus.count)
        return 1;
    cria_device device = cria_as_if_small(gpus.list[0]);
    for (int i = 1; i < argc; i++) {
        const cria_type_info *type = cria_type_named(argv[i]);
        if (type ? !try_type(&device, type) : !amend(&device, argv[i])) return 1;
    }
    return 0;
}
