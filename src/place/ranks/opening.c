/* How the ranks agree to open a context:
 *
 *     the leader asks to open    each follower finds the model, and reports its memory
 *     the leader gives shares    each loads its own, and reports its sizes
 *     the leader confirms
 *
 * A failure goes in a report, and the leader's next decision calls the opening off. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "arch/arch.h"
#include "base/cpu.h"
#include "base/os/system.h"
#include "place/local/devices.h"
#include "place/ranks/internal.h"

enum { SAMPLE_BYTES = 256, NAME_SIZE = 32 };

typedef cria_rank_report report;

typedef struct open_request {
    bool ends_job;
    int threads, max_tokens, max_context, usual_context;
    cria_type key_type, value_type;
    bool drafts, portable;
    char isa[NAME_SIZE], path[PATH_MAX], heads[PATH_MAX]; /* No heads means the model's own. */
} open_request;

static uint64_t own_memory(uint64_t asked)
{
    return asked ? asked : cria_memory_available() / (uint64_t)cria_the_job.options.neighbours;
}

static int own_threads(const cria_backend_options *options)
{
    return options->threads ? options->threads : CRIA_MIN(cria_cpu_cores(), CRIA_MAX_THREADS);
}

static void broadcast(const void *bytes, size_t size)
{
    for (int to = 1; to < cria_the_job.ranks; to++) cria_mpi.send(to, bytes, size);
}

void cria_ranks_dismiss(void)
{
    broadcast(&(open_request){.ends_job = true}, sizeof(open_request));
}

/* Of the metadata's numbers, and each tensor's name, shape, type and middle bytes. Hashing all the
 * weights would have every rank read the whole model. */
static cria_status fingerprint(uint64_t *out, const cria_gguf *gguf, cria_error *err)
{
    *out = 0;
    for (const cria_gguf_key *key = gguf->keys; key < gguf->keys + gguf->n_keys; key++) {
        if (key->kind == CRIA_GGUF_STRING || strncmp(key->name, "split.", 6) == 0) continue;
        for (size_t i = 0; i < key->count; i++) {
            const double number = cria_gguf_float_at(key, i);
            *out = XXH3_64bits_withSeed(&number, sizeof number, *out);
        }
    }
    for (const cria_tensor *t = gguf->tensors; t < gguf->tensors + gguf->n_tensors; t++) {
        uint8_t sample[SAMPLE_BYTES];
        const size_t size = CRIA_MIN(t->size, sizeof sample);
        CRIA_TRY(cria_file_read(t->file, t->offset + (t->size - size) / 2, sample, size, err));
        uint64_t hash = XXH3_64bits_withSeed(t->name, strlen(t->name), t->type->type);
        hash = XXH3_64bits_withSeed(t->shape, sizeof t->shape, hash);
        *out += XXH3_64bits_withSeed(sample, size, hash); /* In any order. */
    }
    return CRIA_OK;
}

/* The first failure among all ranks' reports, of which the leader's own is there already. */
static cria_status receive_reports(report *reports, cria_error *err)
{
    const cria_job *job = &cria_the_job;
    memcpy(reports->host, job->host, sizeof reports->host);
    for (int from = 1; from < job->ranks; from++)
        cria_mpi.receive(from, &reports[from], sizeof *reports);
    for (int i = 0; i < job->ranks; i++) {
        const report *r = &reports[i];
        if (r->status != CRIA_OK)
            return cria_fail(err, r->status, "rank %d on %s: %s", i, r->host, r->err.message);
        if (r->fingerprint != reports->fingerprint)
            return cria_fail(err, CRIA_BAD_MODEL,
                             "rank %d on %s has another model than rank 0 on %s; copy the same "
                             "file to every host",
                             i, r->host, reports->host);
    }
    return CRIA_OK;
}

static void send_request(const cria_model *model, const cria_place_options *options)
{
    open_request request = {.drafts = model->plan.n_drafts > 0,
                            .portable = options->backend.portable,
                            .threads = options->backend.threads,
                            .max_tokens = options->backend.max_tokens,
                            .max_context = options->backend.max_context,
                            .usual_context = options->backend.usual_context,
                            .key_type = options->backend.key_type->type,
                            .value_type = options->backend.value_type->type};
    snprintf(request.isa, sizeof request.isa, "%s",
             options->backend.isa ? options->backend.isa : "");
    snprintf(request.path, sizeof request.path, "%s", model->gguf->path);
    if (request.drafts && model->heads != model->gguf)
        snprintf(request.heads, sizeof request.heads, "%s", model->heads->path);
    broadcast(&request, sizeof request);
}

static cria_ranks_decision decide(const report *reports, bool goes_on)
{
    const cria_job *job = &cria_the_job;
    cria_ranks_decision decided = {goes_on, job->split};
    for (int i = 0; i < job->ranks; i++) {
        decided.hosts[i] =
            (cria_stage_host){reports[i].threads, cria_weights_budget(reports[i].memory)};
        if (job->split.mode == CRIA_SPLIT_TENSORS && job->split.shares[0] == 0)
            decided.split.shares[i] = 1;
    }
    broadcast(&decided, sizeof decided);
    return decided;
}

static cria_status lead_opening(cria_rank *r, report *reports, const cria_model *model,
                                const cria_place_options *options, cria_error *err)
{
    send_request(model, options);
    reports->threads = own_threads(&options->backend);
    reports->status = fingerprint(&reports->fingerprint, model->gguf, &reports->err);
    cria_status status = receive_reports(reports, err);
    const cria_ranks_decision decided = decide(reports, status == CRIA_OK);
    CRIA_TRY(status);

    cria_rank_open(r, &model->plan, &decided, options, reports);
    status = receive_reports(reports, err);
    decide(reports, status == CRIA_OK);
    CRIA_TRY(status);

    cria_seat_report seats[CRIA_MAX_RANKS];
    for (int i = 0; i < cria_the_job.ranks; i++) {
        cria_job_say(i, reports[i].host, reports[i].line);
        seats[i] = reports[i].seat;
    }
    cria_seat_join(&r->leader.seat);
    const char *notice = r->leader.seat.link->team.notice.message;
    if (*notice) cria_the_job.options.say(notice);
    cria_leader_start(&r->leader, seats, 0);
    return CRIA_OK;
}

cria_status cria_ranks_fit(cria_backend **out, const cria_model *model,
                           const cria_place_options *options, uint64_t memory, uint64_t *room,
                           cria_error *err)
{
    cria_job *job = &cria_the_job;
    *out = NULL;
    if (options->backend.profile)
        return cria_fail(err, CRIA_BAD_INPUT, "--profile times one process; run it without mpirun");
    cria_rank *r = cria_rank_new();
    report *reports = cria_alloc((size_t)job->ranks, sizeof *reports);
    cria_status status = r && reports ? CRIA_OK : cria_fail_memory(err);
    if (status == CRIA_OK) {
        const uint64_t own = own_memory(job->memory);
        reports->memory = CRIA_MIN(memory, own);
        status = lead_opening(r, reports, model, options, err);
    }
    cria_free(reports);
    if (status != CRIA_OK) {
        cria_rank_close(r);
        return status;
    }
    job->busy = true;
    *out = &r->leader.backend;
    *room = (*out)->memory.state_limit ? (*out)->memory.state_limit : memory;
    return CRIA_OK;
}

/* Returns whether the leader goes on. */
static bool send_report(const report *ours, cria_ranks_decision *decided)
{
    cria_mpi.send(0, ours, sizeof *ours);
    cria_mpi.receive(0, decided, sizeof *decided);
    return decided->goes_on;
}

static cria_status find_model(cria_model **model, cria_gguf **heads, cria_follower *f,
                              const open_request *request, cria_follower_setup *setup,
                              void *context, cria_error *err)
{
    cria_buffer_add_string(&f->path, request->path);
    f->options = (cria_place_options){
        {.threads = request->threads, .isa = *request->isa ? request->isa : NULL}};
    CRIA_TRY(setup(context, f, err));
    if (f->path.failed) return cria_fail_memory(err);
    f->options.backend.max_tokens = request->max_tokens;
    f->options.backend.max_context = request->max_context;
    f->options.backend.usual_context = request->usual_context;
    f->options.backend.portable = request->portable;
    f->options.backend.key_type = cria_type_find(request->key_type);
    f->options.backend.value_type = cria_type_find(request->value_type);
    CRIA_TRY(cria_model_open(model, f->path.data, err));
    if (!request->drafts) return CRIA_OK;

    /* Only the leader runs draft heads, but all must cut the same plan. */
    if (*request->heads) CRIA_TRY(cria_gguf_open(heads, f->heads ? f->heads : request->heads, err));
    const cria_gguf *trunk = (*model)->gguf;
    cria_plan_free(&(*model)->plan);
    return cria_arch_build(&(*model)->plan, trunk, *heads ? *heads : trunk, err);
}

static void follow_context(const open_request *request, cria_follower_setup *setup, void *context)
{
    cria_follower f = {0};
    cria_model *model = NULL;
    cria_gguf *heads = NULL;
    cria_rank *r = cria_rank_new();
    report ours = {0};
    cria_ranks_decision decided;
    memcpy(ours.host, cria_the_job.host, sizeof ours.host);
    ours.status = r ? find_model(&model, &heads, &f, request, setup, context, &ours.err)
                    : cria_fail_memory(&ours.err);
    if (ours.status == CRIA_OK)
        ours.status = fingerprint(&ours.fingerprint, model->gguf, &ours.err);
    ours.memory = own_memory(f.memory);
    ours.threads = own_threads(&f.options.backend);
    if (send_report(&ours, &decided) && model) {
        cria_rank_open(r, &model->plan, &decided, &f.options, &ours);
        if (send_report(&ours, &decided)) cria_seat_follow(&r->leader.seat);
    }
    cria_rank_close(r);
    cria_model_close(model);
    cria_gguf_close(heads);
    cria_buffer_free(&f.path);
}

void cria_ranks_follow(cria_follower_setup *setup, void *context)
{
    for (open_request request;; follow_context(&request, setup, context)) {
        cria_mpi.receive(0, &request, sizeof request);
        if (request.ends_job) break;
    }
    cria_mpi.close();
}
