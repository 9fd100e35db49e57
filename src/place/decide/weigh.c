/* Measures each back end of a decision, divides the machine's memory among them, and finds the
 * context that is left. */
#include "backend/pages.h"
#include "place/cut/partition.h"
#include "place/cut/shard.h"
#include "place/decide/offload.h"
#include "place/group/member.h"
#include "place/group/threads.h"

enum { ROUND_CONTEXT = 1024 };

static cria_status measure(cria_decision *d, int member, int part, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err)
{
    const bool on_cpu = part == d->count;
    const cria_device *device = on_cpu ? &cria_cpu_device : &d->cards[part].device;
    cria_part *own = on_cpu ? &d->cards[CRIA_MAX(member, 0)].cpu : &d->cards[part].gpu;
    cria_device_needs *needs = &own->needs;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    for (int i = 0; i < plan->n_ops; i++)
        own->multiplies |= cria_op_matrices(&plan->ops[i], matrices) > 0;
    if (plan->n_ops) CRIA_TRY(device->driver->measure(needs, device, plan, options, err));
    if (on_cpu) {
        needs->ram_weights = needs->weights;
        needs->ram_scratch = needs->scratch;
    }
    return CRIA_OK;
}

static cria_status weigh_share(cria_decision *d, int member, const cria_plan *share,
                               cria_error *err)
{
    cria_assignment a;
    cria_partition cut = {0};
    cria_status status = cria_offload_ops(&a, d, member, share, err);
    if (status == CRIA_OK)
        status = a.is_mixed ? cria_partition_make(&cut, share, a.part_of, d->count + 1, 1, 1, err)
                            : measure(d, member, a.part_of[0], share, &a.options, err);
    for (int part = 0; status == CRIA_OK && part < cut.n_parts; part++)
        status = measure(d, member, part, &cut.parts[part], &a.options, err);
    d->ports += cut.ports_size * (size_t)a.options.max_tokens;
    cria_partition_free(&cut);
    cria_arena_free(&a.arena);
    return status;
}

static cria_status weigh_stages(cria_decision *d, cria_error *err)
{
    cria_partition cut;
    const int slots = cria_thread_group_slots(d->count);
    cria_status status = cria_partition_make(&cut, d->plan, d->card_of, d->count, 1, slots, err);
    for (int i = 0; status == CRIA_OK && i < d->count; i++)
        if (cut.parts[i].n_ops) status = weigh_share(d, i, &cut.parts[i], err);
    d->ports += cut.ports_size * (size_t)d->options.backend.max_tokens;
    cria_partition_free(&cut);
    return status;
}

static cria_status weigh_shards(cria_decision *d, cria_error *err)
{
    double shares[CRIA_MAX_DEVICES];
    cria_status status = CRIA_OK;
    for (int i = 0; i < d->count; i++) shares[i] = d->cards[i].share;
    for (int i = 0; status == CRIA_OK && i < d->count; i++) {
        cria_shard shard;
        status = cria_shard_make(&shard, d->plan, shares, d->count, i, NULL, err);
        if (status == CRIA_OK) status = weigh_share(d, i, &shard.plan, err);
        cria_plan_free(&shard.plan);
    }
    return status;
}

/* What the back ends ask of the machine's memory, together. */
typedef struct demand {
    cria_part *parts[2 * CRIA_MAX_DEVICES];
    int count;
    uint64_t weights, experts, tables, scratch, growth;
    uint64_t overflow, aside;     /* What integrated GPUs take beyond their set-aside, or leave. */
    cria_geometry on_cpu, shared; /* The CPU's state, and that with the integrated GPUs'. */
} demand;

static void add_blocks(cria_geometry *sum, const cria_geometry *part)
{
    for (int t = 0; t < part->n_tables; t++)
        sum->block_size[cria_table_find(sum, part->horizon[t])] += part->block_size[t];
    for (int kind = CRIA_PAGE_TABLES; kind < CRIA_BLOCK_KINDS; kind++)
        sum->block_size[kind] += part->block_size[kind];
}

static void add_part(cria_decision *d, demand *all, cria_part *part)
{
    all->parts[all->count++] = part;
    all->weights += part->needs.ram_weights;
    all->tables += part->multiplies ? 0 : part->needs.ram_weights;
    all->experts += part->needs.experts;
    all->scratch += part->needs.ram_scratch;
    all->growth += part->needs.growth;
    add_blocks(&d->geometry, &part->needs.geometry);
}

static demand add_parts(cria_decision *d)
{
    demand all = {.scratch = d->ports, .on_cpu = d->geometry, .shared = d->geometry};
    for (cria_card *card = d->cards; card < d->cards + CRIA_MAX(d->count, 1); card++) {
        add_part(d, &all, &card->cpu);
        add_part(d, &all, &card->gpu);
        add_blocks(&all.on_cpu, &card->cpu.needs.geometry);
        add_blocks(&all.shared, &card->cpu.needs.geometry);
        if (!d->count) continue;
        const bool foreign = card->device.driver->is_foreign;
        const bool discrete = card->device.kind == CRIA_DEVICE_DISCRETE;
        if (foreign) add_blocks(&all.on_cpu, &card->gpu.needs.geometry);
        if (foreign || !discrete) add_blocks(&all.shared, &card->gpu.needs.geometry);
        if (discrete) continue;
        const uint64_t own = cria_device_own(&card->device, cria_card_taken(card));
        all.overflow += cria_card_taken(card) - own;
        all.aside += card->device.set_aside - own;
    }
    return all;
}

/* The cache has one budget for all the parts. This is the room that one of them must have, if that
 * budget is to be `size`. */
static uint64_t room_in(const cria_geometry *all, const cria_geometry *part, uint64_t size)
{
    const uint64_t unit = (uint64_t)1 << 40;
    uint64_t limit = 0;
    cria_group_limit(&limit, all, part, unit);
    if (!limit || !size) return 0;
    return limit == unit ? size : (uint64_t)((double)size * ((double)unit / (double)limit)) + 2;
}

/* The same for a context, perhaps with a snapshot and a log. A rank is a part in its turn. */
static uint64_t room_for(const cria_decision *d, const cria_geometry *part, int context, bool more)
{
    const cria_geometry *all = d->options.whole ? &d->whole : &d->geometry;
    uint64_t size = context ? cria_footprint(all, d->options.backend.max_tokens, context) : 0;
    if (more) size += all->block_size[CRIA_BLOCK_FIXED] + all->block_size[CRIA_BLOCK_LOG];
    return room_in(&d->geometry, part, room_in(all, &d->geometry, size));
}

static int find_context(const cria_decision *d, uint64_t room)
{
    const cria_backend_options *options = &d->options.backend;
    const cria_geometry *all = d->options.whole ? &d->whole : &d->geometry;
    uint64_t limit = 0;
    cria_group_limit(&limit, all, &d->geometry, CRIA_MAX(room, 1));
    return cria_longest(all, options->max_tokens, options->max_context, limit ? limit : UINT64_MAX);
}

static uint64_t less(uint64_t from, uint64_t taken)
{
    return from - CRIA_MIN(from, taken);
}

/* With -c, a card reserves up to one more block of each kind, and cuts may fall otherwise. A
 * foreign one's context is in its scratch, which this cannot take apart. */
int cria_ample_context(const cria_decision *d)
{
    if (cria_has_foreign_card(d)) return 0;
    uint64_t room = d->count > 1 ? d->room / 4 * 3 : d->room;
    for (int kind = 0; kind < CRIA_BLOCK_KINDS; kind++)
        room = less(room, d->geometry.block_size[kind]);
    const int context = CRIA_MIN(find_context(d, room), d->card_context - 1);
    return context / ROUND_CONTEXT * ROUND_CONTEXT;
}

/* For weights and scratch. */
static uint64_t find_budget(const cria_decision *d, const demand *all)
{
    const int context = d->is_crowded ? 0 : d->host_context;
    const uint64_t on_cpu = room_for(d, &all->on_cpu, context, false);
    const uint64_t shared = less(room_for(d, &all->shared, context, false), all->aside);
    return CRIA_MIN(cria_weights_budget(d->memory), less(d->memory, CRIA_MAX(on_cpu, shared)));
}

static uint64_t scale(uint64_t bytes, uint64_t by, uint64_t over)
{
    return (uint64_t)((double)bytes * ((double)by / (double)over));
}

/* Where `room` is short, tables stay in the file, and then experts share what the other weights
 * leave. A back end streams them if that is enough of a cache, and otherwise pages all its weights,
 * which then take no memory. */
static void divide(cria_decision *d, const demand *all, uint64_t room)
{
    const uint64_t matrices = all->weights - all->tables, all_dense = matrices - all->experts;
    for (int i = 0; i < all->count; i++) {
        cria_part *part = all->parts[i];
        const cria_device_needs *needs = &part->needs;
        const uint64_t dense = needs->ram_weights - needs->experts;
        uint64_t given = needs->ram_weights;
        if (!part->multiplies) given = all->weights > room ? 0 : given;
        else if (matrices > room)
            given = all_dense < room ? dense + scale(room - all_dense, needs->experts, all->experts)
                                     : scale(room, needs->ram_weights, matrices);
        part->allowance = CRIA_MAX(needs->ram_scratch + given, 1);
        if (given < needs->ram_weights && part->multiplies) {
            const bool pages = d->options.backend.in_place || given < dense + needs->least_cache;
            d->host.paged |= pages;
            if (pages) continue;
            d->host.streamed += needs->experts;
            d->host.expert_cache += given - dense;
        }
        d->host.weights += given;
    }
}

static void limit_room(cria_decision *d, const cria_geometry *part, uint64_t room)
{
    cria_group_limit(&d->room, &d->geometry, part, CRIA_MAX(room, 1));
}

/* Past the usual context, blocks and growing scratch share what is left, as they would use it. */
static uint64_t room_to_grow(const cria_decision *d, const demand *all)
{
    if (!all->growth) return 0;
    const uint64_t usual = room_for(d, &all->shared, d->options.backend.usual_context, false);
    const uint64_t longest = room_for(d, &all->shared, d->options.backend.max_context, false);
    const uint64_t left = less(d->memory, d->host.weights + d->host.scratch + usual);
    return CRIA_MIN(all->growth, scale(left, all->growth, all->growth + longest - usual));
}

static void tally(cria_decision *d)
{
    const demand all = add_parts(d);
    const uint64_t budget = find_budget(d, &all), fixed = all.scratch + all.overflow;
    d->overflow = all.overflow;
    d->host = (cria_memory_report){all.overflow, all.scratch};
    divide(d, &all, less(budget, fixed));
    d->host.scratch += d->growth = room_to_grow(d, &all);
    d->host_left = less(d->memory, d->host.weights + d->host.scratch);
    d->room = 0;
    limit_room(d, &all.on_cpu, d->host_left);
    limit_room(d, &all.shared, d->host_left + all.aside);
    for (cria_card *card = d->cards; card < d->cards + d->count; card++) {
        const cria_device_needs *needs = &card->gpu.needs;
        const cria_geometry own =
            card->device.driver->is_foreign ? (cria_geometry){0} : needs->geometry;
        const uint64_t state = CRIA_MAX(needs->state, room_for(d, &own, d->card_context, true));
        limit_room(d, &own, less(card->device.free, cria_card_taken(card)));
        card->spare = (int64_t)(card->device.free - cria_card_taken(card) - state);
        if (card->device.kind != CRIA_DEVICE_DISCRETE && fixed > budget)
            card->spare = CRIA_MIN(card->spare, -(int64_t)(fixed - budget));
    }
    if (!d->room) d->room = d->host_left;
    d->context = find_context(d, d->room);
}

cria_status cria_weigh(cria_decision *d, cria_error *err)
{
    for (cria_card *card = d->cards; card < d->cards + CRIA_MAX_DEVICES; card++)
        card->gpu = card->cpu = (cria_part){0};
    d->ports = 0;
    d->geometry = (cria_geometry){0};
    CRIA_TRY(cria_group_start(&d->geometry, d->plan, err));
    if (!cria_is_group(d)) CRIA_TRY(weigh_share(d, CRIA_EVERY_CARD, d->plan, err));
    else CRIA_TRY((d->arrangement == CRIA_PIPELINE ? weigh_stages : weigh_shards)(d, err));
    tally(d);
    return CRIA_OK;
}

/* Only -ngl may cost context, or send weights to disk that the CPU would hold. */
bool cria_is_worse_than_cpu(const cria_decision *d)
{
    const bool spills = d->must_hold && !cria_holds_weights(d);
    return !d->host_left || (!d->is_crowded && (d->context < cria_promised_context(d) || spills));
}
