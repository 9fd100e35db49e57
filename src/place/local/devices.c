#include "place/local/devices.h"

#include <string.h>

#include "place/check/check.h"
#include "place/check/speed.h"
#include "place/decide/gpus.h"
#include "place/decide/offload.h"
#include "place/decide/summary.h"
#include "place/group/threads.h"
#include "place/local/composite.h"

/* The flag, other than -dev, that asks for a GPU; or NULL. */
static const char *find_wish(const cria_offload *how)
{
    if (how->has_layers && how->layers > 0) return "-ngl";
    return cria_offload_overrides_to_gpu(how) ? "-ot" : NULL;
}

/* A draft's many small steps would cost such a device as much as the model's own. */
static void drop_foreign(cria_gpus *gpus, cria_error *notice)
{
    int count = 0;
    for (int i = 0; i < gpus->count; i++)
        if (!gpus->list[i].driver->is_foreign) gpus->list[count++] = gpus->list[i];
    if (gpus->count && !count)
        cria_error_add(notice, "it runs on the CPU, since %s takes no draft model",
                       gpus->list[0].name);
    gpus->count = count;
}

static cria_status find_gpus(cria_decision *d, const cria_place_options *options, cria_error *err)
{
    const cria_offload *how = &options->offload;
    const char *wanted = find_wish(how);
    if (cria_offload_is_off(how) || (!how->devices && how->has_layers && !wanted)) return CRIA_OK;
    cria_gpus found;
    const cria_status status = cria_gpus_find(&found, how, wanted, how->devices ? err : NULL);
    if (how->devices) CRIA_TRY(status);
    CRIA_TRY(cria_gpus_choose(&d->held, &d->notice, &found, how, err));
    if (options->guest) drop_foreign(&d->held, &d->notice);
    if (wanted && d->held.count == 0 && !*d->notice.message)
        cria_error_set(&d->notice,
                       "%s is ignored, since there is no GPU; see `cria --list-devices`", wanted);
    return CRIA_OK;
}

/* -ts often gives a GPU no share because it is full, and then it has no room for a check. */
static bool is_left_idle(const cria_offload *how, int gpu)
{
    double shares[CRIA_MAX_DEVICES] = {0};
    if (!how->shares || cria_offload_overrides_to_gpu(how)) return false;
    cria_shares_parse(how->shares, shares, CRIA_MAX_DEVICES);
    return shares[gpu] == 0;
}

/* An integrated GPU is often slower than the CPU beside it. That is no matter if the flags ask for
 * it, or if the model needs the memory that is set aside for it. */
static bool must_be_faster(const cria_decision *d, const cria_device *gpu)
{
    const cria_offload *how = &d->options.offload;
    const bool has_memory = !cria_holds_weights(d) && gpu->set_aside > d->memory / 2;
    return gpu->kind == CRIA_DEVICE_INTEGRATED && !how->devices && !find_wish(how) && !has_memory;
}

/* One that is known to be slower is not worth compiling for. */
static cria_status check_gpu(cria_decision *d, cria_device *gpu, cria_error *err)
{
    const bool recalls = d->options.trial, races = must_be_faster(d, gpu);
    cria_backend_options options = d->options.backend;
    if (d->any_batch) options.max_tokens = CRIA_DEFAULT_BATCH;
    if (races) CRIA_TRY(cria_check_speed(gpu, d->plan, &options, true, err));
    CRIA_TRY(
        (recalls ? cria_check_recall : cria_check_device)(gpu, d->plan, &options, &d->notice, err));
    options.memory = d->memory;
    return races ? cria_check_speed(gpu, d->plan, &options, recalls, err) : CRIA_OK;
}

/* Other GPUs, or the CPU, take the place of one that fails, unless it was named. */
static cria_status check_gpus(cria_decision *d, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    cria_gpus *gpus = &d->held;
    for (int i = 0; i < gpus->count;) {
        cria_device *gpu = &gpus->list[i++];
        if (!gpu->driver->hash_kernels || is_left_idle(how, i - 1)) continue;
        const cria_status status = check_gpu(d, gpu, err);
        if (status == CRIA_OK) continue;
        if (how->devices) return status;
        if (gpus->count == 1 || how->shares) return CRIA_IO;
        cria_error_add(&d->notice, "running without %s: %s", gpu->name, err->message);
        cria_device_let_go(gpu);
        memmove(gpu, gpu + 1, (size_t)(gpus->count-- - i--) * sizeof *gpu);
    }
    return CRIA_OK;
}

/* GPUs that nobody named may fail. */
static cria_status fall_back(cria_decision *d, cria_status status, const cria_error *why,
                             cria_error *err)
{
    if (d->options.offload.devices || status == CRIA_BAD_INPUT)
        return cria_fail(err, status, "%s", why->message);
    cria_error_set(&d->notice, "running on the CPU alone: %s", why->message);
    d->lack = d->bare_lack = 0;
    return cria_decide_on_cpu(d, err);
}

static cria_status check_memory(const cria_decision *d, cria_error *err)
{
    if (d->host_left) return CRIA_OK;
    return cria_fail(err, CRIA_NO_MEMORY,
                     "the model needs %.1f MiB before any context, and has %.1f MiB; allow it more "
                     "memory, or lower -ub or -c",
                     (double)(d->host.weights + d->host.scratch) / (1 << 20),
                     (double)d->memory / (1 << 20));
}

static void note_idle_flags(cria_decision *d)
{
    const cria_offload *how = &d->options.offload;
    const cria_backend_options *options = &d->options.backend;
    cria_error *notice = &d->notice;
    if ((how->by_tensors || how->shares) && !d->options.whole && d->held.count < 2)
        cria_error_add(notice, "%s has no effect without mpirun or several GPUs",
                       how->by_tensors ? "-sm tensor" : "-ts");
    if (how->openvino_folder && !how->devices && !d->options.guest)
        cria_error_add(notice,
                       "--openvino-dir has no effect without -dev, as in -dev OpenVINO.NPU");
    if (options->requantize && !cria_has_foreign_card(d))
        cria_error_add(notice, "--openvino-weights 4bit has no effect, since OpenVINO has none of "
                               "the model");
    if (!cria_has_foreign_card(d)) return;
    if (options->isa) cria_error_add(notice, "--isa has no effect on OpenVINO's kernels");
    if (options->profile)
        cria_error_add(notice, "--profile and --trace leave out OpenVINO's ops, which it fuses");
    if (options->in_place)
        cria_error_add(notice, "--no-repack has no effect on OpenVINO, which copies its weights");
}

cria_status cria_devices_decide(cria_decision *out, const cria_plan *plan,
                                const cria_place_options *options, uint64_t memory, cria_error *err)
{
    CRIA_TRY(cria_decision_start(out, plan, options, memory, err));
    CRIA_TRY(cria_offload_vet(options, err));
    CRIA_TRY(find_gpus(out, options, err));
    if (out->held.count) CRIA_TRY(cria_decision_vet(out, &out->held, err));
    cria_error why;
    cria_status status = check_gpus(out, &why);
    if (status == CRIA_OK && out->held.count) status = cria_decide_on_gpus(out, &out->held, &why);
    if (status != CRIA_OK) CRIA_TRY(fall_back(out, status, &why, err));
    note_idle_flags(out);
    return check_memory(out, err);
}

typedef struct opening {
    const cria_decision *d;
    int member;
    cria_backend_options options;
} opening;

static cria_status open_part(void *context, int part, cria_backend **out, const cria_plan *plan,
                             cria_error *err)
{
    const opening *o = context;
    const cria_card *cards = o->d->cards;
    const bool on_cpu = part == o->d->count;
    cria_backend_options options = o->options;
    options.memory = (on_cpu ? cards[CRIA_MAX(o->member, 0)].cpu : cards[part].gpu).allowance;
    return cria_device_open(out, on_cpu ? &cria_cpu_device : &cards[part].device, plan, &options,
                            err);
}

static cria_status open_share(void *context, int member, cria_backend **out, const cria_plan *share,
                              cria_error *err)
{
    const cria_decision *d = context;
    cria_assignment a;
    cria_status status = cria_offload_ops(&a, d, member, share, err);
    opening o = {d, member, a.options};
    const cria_placement parts = {a.part_of, d->count + 1, open_part, &o};
    *out = NULL;
    if (status == CRIA_OK)
        status = a.is_mixed ? cria_composite_open(out, share, &parts, &d->options.backend, err)
                            : open_part(&o, a.part_of[0], out, share, err);
    cria_arena_free(&a.arena);
    return status;
}

static cria_status open_all(cria_backend **out, cria_decision *d, cria_error *err)
{
    for (cria_card *card = d->cards; card < d->cards + d->count; card++)
        if (card->gpu.needs.ram_weights)
            CRIA_TRY(
                cria_check_sharing(&card->device, d->plan, &d->options.backend, &d->notice, err));
    if (!cria_is_group(d)) return open_share(d, CRIA_EVERY_CARD, out, d->plan, err);
    double shares[CRIA_MAX_DEVICES];
    for (int i = 0; i < d->count; i++) shares[i] = d->cards[i].share;
    const cria_split_mode mode =
        d->arrangement == CRIA_SHARDS ? CRIA_SPLIT_TENSORS : CRIA_SPLIT_LAYERS;
    const cria_split group = {mode, d->count, d->card_of, shares, open_share, d};
    return cria_thread_group_open(out, d->plan, &group, &d->options.backend, err);
}

cria_status cria_devices_open(cria_backend **out, cria_decision *d, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    cria_error why;
    if (cria_has_foreign_card(d))
        cria_progress_tell(d->options.backend.progress, cria_decision_introduce(d).message);
    const cria_status status = open_all(out, d, d->count ? &why : err);
    cria_gpus_let_go(&d->held);
    if (!d->count) CRIA_TRY(status);
    if (status != CRIA_OK) {
        CRIA_TRY(fall_back(d, status, &why, err));
        CRIA_TRY(check_memory(d, err));
        CRIA_TRY(open_all(out, d, err));
    }
    (*out)->memory.paged &= d->host.paged; /* Not if only tables are. */
    cria_error *notice = &(*out)->notice, rest = {""};
    if (d->lack && cria_part_describe(&rest, d, d->count, NULL) == CRIA_OK && *rest.message)
        cria_error_prefix(&rest, ", with these in RAM: ");
    if (!how->devices && !how->has_layers && cria_gpu_driver_of((*out)->device))
        cria_error_add(
            notice, "running on %s%s; if replies look wrong, run `cria selftest`, or use -dev none",
            (*out)->device, rest.message);
    if (d->lack && cria_has_foreign_card(d))
        cria_error_add(notice, "OpenVINO has only part of the model; lower -c, or raise --memory");
    const cria_error advice = cria_decision_advise(d);
    if (*advice.message) cria_error_add(notice, "%s", advice.message);
    if (*d->notice.message) cria_error_add(notice, "%s", d->notice.message);
    return CRIA_OK;
}

cria_status cria_devices_fit(cria_backend **out, const cria_plan *plan,
                             const cria_place_options *options, uint64_t *memory, uint64_t *room,
                             cria_error *err)
{
    *out = NULL;
    cria_decision *d = cria_alloc(1, sizeof *d);
    if (!d) return cria_fail_memory(err);
    cria_status status = cria_devices_decide(d, plan, options, *memory, err);
    if (status == CRIA_OK) status = cria_devices_open(out, d, err);
    *memory = d->host_left;
    *room = d->room;
    cria_decision_free(d);
    cria_free(d);
    return status;
}
