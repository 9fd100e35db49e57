/* A sample of each tensor is quantized to every type that fits its rows. Its relative squared error
 * is the noise that the type would add to the tensor's output, and such noise adds to the model's
 * KL divergence in proportion, at a rate that depends on the tensor's role. Starting from the
 * smallest types, bytes then go wherever they remove the most. */
#include "workshop/quantize/budget.h"

#include <math.h>

#include "quant/quantizer.h"

static const cria_type types[] = {
    CRIA_IQ2_XXS, CRIA_IQ2_XS, CRIA_IQ2_S, CRIA_Q2_K,   CRIA_IQ3_XXS, CRIA_IQ3_S,
    CRIA_Q3_K,    CRIA_IQ4_XS, CRIA_Q4_K,  CRIA_IQ4_NL, CRIA_Q4_1,    CRIA_Q5_K,
    CRIA_Q5_0,    CRIA_Q5_1,   CRIA_Q6_K,  CRIA_Q8_0,   CRIA_F16,
};

/* Measured on SmolLM2, by quantizing one role at a time. Its embedding is its output, so the figure
 * for a separate one is a guess. These two are weighed against all the layers together. */
static double sensitivity(const cria_model_traits *model, const cria_source_tensor *tensor)
{
    switch (cria_recipe_role(model, tensor)) {
    case CRIA_ROLE_OUTPUT: return 4.0 * CRIA_MAX(model->layers, 1);
    case CRIA_ROLE_EMBEDDING: return 0.2 * CRIA_MAX(model->layers, 5);
    case CRIA_ROLE_DOWN: return cria_recipe_is_outer(model, tensor) ? 6 : 1.2;
    case CRIA_ROLE_VALUE: return 2;
    case CRIA_ROLE_QUERY:
    case CRIA_ROLE_KEY:
    case CRIA_ROLE_ATTENTION_OUTPUT: return 0.4;
    default: return 1;
    }
}

enum {
    TYPES = CRIA_COUNT(types),
    SAMPLE = 1 << 15, /* Weights, in short runs spread over the tensor. */
};

typedef struct option {
    const cria_type_info *type; /* NULL if the rows do not fit it. */
    int64_t size;
    double loss;
} option;

/* The types that one tensor may take. */
typedef struct selection {
    option options[TYPES + 1]; /* The last is to leave the tensor as it is. */
    const option *chosen, *upgrade, *before;
    double gain; /* Loss that the upgrade removes, per byte. */
} selection;

typedef struct sample {
    const cria_workers *workers;
    selection *selection;
    size_t count;
    bool weighted;
    float values[SAMPLE], importance[SAMPLE];
} sample;

static cria_status read_sample(sample *s, const cria_source_tensor *tensor, cria_view_pass *pass)
{
    float *columns =
        cria_arena_alloc(&pass->arena, (size_t)tensor->importance.columns, sizeof *columns);
    if (!columns) return cria_fail_memory(pass->err);
    const int64_t width = tensor->shape[0], matrix = width * tensor->shape[1];
    const int64_t run = CRIA_MIN(width & -width, CRIA_SUPER_BLOCK); /* Whole blocks of any fit. */
    const int64_t rows = tensor->count / width;
    const int64_t runs = CRIA_MIN(SAMPLE / CRIA_MAX(run, 32), rows * (width / run));
    bool known = false;
    s->count = 0;
    s->weighted = false;
    for (int64_t i = 0, loaded = -1; i < runs; i++, s->count += (size_t)run) {
        const int64_t column = i % (width / run) * run, first = i * rows / runs * width + column;
        float stored[CRIA_SUPER_BLOCK];
        CRIA_TRY(cria_source_read(tensor, first, run, stored, pass));
        cria_decode(tensor->read, stored, s->values + s->count, (size_t)run);
        if (first / matrix != loaded)
            CRIA_TRY(cria_source_importance(tensor, loaded = first / matrix, columns, &known,
                                            pass->err));
        s->weighted |= known;
        for (int64_t j = 0; j < run; j++)
            s->importance[s->count + (size_t)j] = known ? columns[column + j] : 1;
    }
    return cria_source_check(tensor, cria_type_find(CRIA_F16), s->values, s->count, pass->err);
}

/* The mean of the weighted and the plain error: one huge activation, which a scale can fit exactly,
 * must not hide what becomes of the other columns. */
static void measure_option(void *context, int index, int thread)
{
    (void)thread;
    const sample *s = context;
    option *o = &s->selection->options[index];
    double error = 0, energy = 0, weighted_error = 0, weighted_energy = 0;
    for (size_t first = 0, count; o->type && first < s->count; first += count) {
        float decoded[16 * CRIA_SUPER_BLOCK];
        uint8_t encoded[sizeof decoded];
        count = CRIA_MIN(CRIA_COUNT(decoded), s->count - first);
        const float *x = s->values + first, *importance = s->importance + first;
        cria_quantize(o->type, x, s->weighted ? importance : NULL, encoded, count, s->workers->cpu);
        cria_decode(o->type, encoded, decoded, count);
        for (size_t i = 0; i < count; i++) {
            const double difference = (double)x[i] - decoded[i], square = (double)x[i] * x[i];
            error += difference * difference;
            energy += square;
            weighted_error += importance[i] * difference * difference;
            weighted_energy += importance[i] * square;
        }
    }
    o->loss = energy > 0 ? (error / energy + weighted_error / weighted_energy) / 2 : 0;
}

/* Lists the options, and chooses the smallest. */
static void list_options(selection *s, const cria_source_tensor *tensor,
                         const cria_gguf_writer *writer)
{
    for (int i = TYPES; i >= 0; i--) {
        const cria_type_info *type = i < TYPES        ? cria_type_find(types[i])
                                     : tensor->pinned ? tensor->target
                                                      : tensor->type;
        if (i < TYPES && (tensor->pinned || tensor->shape[0] % type->block != 0)) continue;
        const size_t bytes = cria_type_size(type, (size_t)tensor->count);
        s->options[i] = (option){
            type, (int64_t)cria_gguf_tensor_cost(writer, tensor->name, tensor->rank, bytes)};
        if (!s->chosen || s->options[i].size < s->chosen->size) s->chosen = &s->options[i];
    }
}

static cria_status measure(const cria_model_source *source, const cria_model_traits *model,
                           selection *selections, sample *s, cria_error *err)
{
    uint64_t done = 0, total = 0;
    for (size_t i = 0; i < source->n_tensors; i++)
        total += source->tensors[i].pinned ? 0 : sizeof s->values;
    for (size_t i = 0; i < source->n_tensors; i++) {
        const cria_source_tensor *tensor = &source->tensors[i];
        if (tensor->pinned) continue;
        s->selection = &selections[i];
        cria_view_pass pass = {.err = err};
        const cria_status status = read_sample(s, tensor, &pass);
        cria_arena_free(&pass.arena);
        CRIA_TRY(status);
        cria_pool_run(s->workers->pool, TYPES, measure_option, s);
        /* Errors that importance has steered do less harm than their size suggests. */
        const double weight = sensitivity(model, tensor) * (s->weighted ? 0.6 : 1);
        for (int j = 0; j < TYPES; j++) s->selection->options[j].loss *= weight;
        done += sizeof s->values;
        CRIA_TRY(cria_workers_report(s->workers, "sampling", done, total, err));
    }
    return CRIA_OK;
}

/* The option within `spare` more bytes that removes most loss per byte. One of the same size that
 * loses less is free. */
static void find_upgrade(selection *s, int64_t spare)
{
    s->upgrade = NULL;
    s->gain = 0;
    for (const option *o = s->options + TYPES; o >= s->options; o--) {
        if (!o->type || o->size < s->chosen->size || o->size - s->chosen->size > spare) continue;
        const double gain = (s->chosen->loss - o->loss) / (double)(o->size - s->chosen->size + 1);
        if (gain <= s->gain) continue;
        s->upgrade = o;
        s->gain = gain;
    }
}

/* Takes upgrades while any fits, the best first. Returns the bytes that are left. */
static int64_t upgrade_within(selection *selections, size_t count, int64_t spare)
{
    for (selection *s = selections; s < selections + count; s++) find_upgrade(s, spare);
    for (;;) {
        selection *best = selections;
        for (selection *s = selections; s < selections + count; s++)
            if (s->gain > best->gain) best = s;
        if (!best->upgrade) return spare;
        const int64_t extra = best->upgrade->size - best->chosen->size;
        if (extra <= spare) {
            spare -= extra;
            best->chosen = best->upgrade;
        }
        find_upgrade(best, spare);
    }
}

/* Makes up for a negative `spare` with the cheapest downgrades of tensors other than `exempt`.
 * Returns the bytes that are left, which are still negative if that cannot be done. */
static int64_t downgrade_to_fit(selection *selections, size_t count, int64_t spare,
                                const selection *exempt)
{
    while (spare < 0) {
        selection *downgraded = NULL;
        const option *downgrade = NULL;
        double least = INFINITY;
        for (selection *s = selections; s < selections + count; s++)
            for (const option *o = s->options; s != exempt && o <= s->options + TYPES; o++) {
                if (!o->type || o->size >= s->chosen->size) continue;
                const int64_t freed = CRIA_MIN(s->chosen->size - o->size, -spare);
                const double cost = (o->loss - s->chosen->loss) / (double)freed;
                if (cost >= least) continue;
                least = cost;
                downgraded = s;
                downgrade = o;
            }
        if (!downgraded) break;
        spare += downgraded->chosen->size - downgrade->size;
        downgraded->chosen = downgrade;
    }
    return spare;
}

/* An upgrade can just fail to fit, and leave its bytes to far worse uses. So each tensor's next one
 * is then tried at the others' cost, and kept if the whole loses less. */
static void allocate(selection *selections, size_t count, int64_t spare)
{
    spare = upgrade_within(selections, count, spare);
    for (selection *tried = selections; tried < selections + count; tried++) {
        find_upgrade(tried, INT64_MAX);
        if (!tried->upgrade) continue;
        for (selection *s = selections; s < selections + count; s++) s->before = s->chosen;
        tried->chosen = tried->upgrade;
        int64_t left = downgrade_to_fit(selections, count,
                                        spare - (tried->chosen->size - tried->before->size), tried);
        if (left >= 0) left = upgrade_within(selections, count, left);

        double change = 0;
        for (selection *s = selections; s < selections + count; s++)
            change += s->chosen->loss - s->before->loss;
        if (left >= 0 && change < 0) spare = left;
        else
            for (selection *s = selections; s < selections + count; s++) s->chosen = s->before;
    }
}

cria_status cria_budget_choose(cria_model_source *source, const cria_model_traits *model,
                               const cria_gguf_writer *writer, uint64_t size,
                               const cria_workers *workers, cria_error *err)
{
    selection *selections = cria_arena_alloc(&source->arena, source->n_tensors, sizeof *selections);
    sample *s = cria_arena_alloc(&source->arena, 1, sizeof *s);
    if (!selections || !s) return cria_fail_memory(err);
    s->workers = workers;
    uint64_t costs = 0;
    bool stuck = false;
    for (size_t i = 0; i < source->n_tensors; i++) {
        const cria_source_tensor *tensor = &source->tensors[i];
        list_options(&selections[i], tensor, writer);
        costs += (uint64_t)selections[i].chosen->size;
        stuck |= tensor->pinned && tensor->target == tensor->type && tensor->type->block > 1;
    }
    const uint64_t least = cria_gguf_writer_size(writer, costs);
    if (least > size)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "this model needs at least %.2f MiB; raise --target-size%s",
                         ceil((double)least * 100 / (1 << 20)) / 100,
                         stuck ? ", or add --allow-requantize" : "");
    CRIA_TRY(measure(source, model, selections, s, err));
    allocate(selections, source->n_tensors, (int64_t)(size - least));
    for (size_t i = 0; i < source->n_tensors; i++)
        source->tensors[i].target = selections[i].chosen->type;
    return CRIA_OK;
}
