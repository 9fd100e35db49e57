/* Describes a batch to the shaders, and moves rows between the device's order and the batch's. */
#include <string.h>

#include "backend/gpu/runner.h"

enum {
    LISTED_PAGES = 1 << 20
}; /* Per table, in all the spans of a batch, unless one needs more. */

static size_t most_rows(const cria_runner *r)
{
    return (size_t)CRIA_MAX(r->options.max_tokens, CRIA_TENTATIVE_TOKENS);
}

size_t cria_vk_tables_size(const cria_runner *r)
{
    const size_t longest = CRIA_CEIL_DIV((size_t)r->options.max_context, CRIA_PAGE_TOKENS);
    const size_t pages = CRIA_MAX(longest, CRIA_MIN(longest * most_rows(r), LISTED_PAGES));
    return most_rows(r) * (sizeof(vk_row) + sizeof(vk_span)) +
           pages * (size_t)r->backend.geometry.n_tables * sizeof(cria_address);
}

static cria_address address_of(const cria_runner *r, cria_block block)
{
    return block ? r->blocks[block].address : 0;
}

/* Lists a span's pages at `*used`, and returns where the list would start if it had all of them. */
static cria_address list_pages(cria_runner *r, const cria_span *span, int table, size_t *used)
{
    const int horizon = r->backend.geometry.horizon[table],
              end = CRIA_CEIL_DIV(span->position + span->count, CRIA_PAGE_TOKENS);
    const int first = horizon ? CRIA_MAX(span->position - horizon + 1, 0) / CRIA_PAGE_TOKENS : 0;
    const size_t at = *used;
    *used += (size_t)(end - first) * sizeof(cria_address);
    for (int i = first; i < end && *used <= r->tables_size; i++)
        ((cria_address *)(r->tables + at))[i - first] = address_of(r, span->pages[table][i]);
    return r->tables_address + at - (size_t)first * sizeof(cria_address);
}

static void describe_rows(cria_runner *r, const cria_span *span, const vk_span *placed,
                          size_t *used)
{
    vk_row row = {0};
    for (int t = 0; t < r->backend.geometry.n_tables && span->pages[t]; t++)
        row.pages[t] = list_pages(r, span, t, used);
    for (u32 t = 0; t < placed->count; t++) {
        const bool early = t < placed->split;
        row.position = (u32)span->position + t;
        row.run = (early ? placed->split : placed->count) - t;
        row.log =
            span->log ? address_of(r, span->log) + (uint64_t)t * r->log_width * sizeof(float) : 0;
        ((vk_row *)r->tables)[early ? placed->early + t : placed->late + t - placed->split] = row;
    }
}

cria_status cria_vk_lay_out_batch(cria_runner *r, const cria_batch *batch, cria_error *err)
{
    r->n_spans = batch->n_spans;
    r->n_all = r->n_wanted = r->longest_span = r->last_position = r->first_row = 0;
    r->tentative = false;
    for (const cria_span *span = batch->spans; span < batch->spans + batch->n_spans; span++) {
        r->n_all += span->count;
        r->n_wanted += span->outputs;
        r->longest_span = CRIA_MAX(r->longest_span, span->count);
        r->last_position = CRIA_MAX(r->last_position, span->position + span->count - 1);
        r->tentative |= span->log != 0;
    }

    const size_t rows_size = (size_t)r->n_all * sizeof(vk_row);
    size_t used = rows_size + (size_t)r->n_spans * sizeof(vk_span);
    vk_span *placed = (vk_span *)(r->tables + rows_size);
    u32 late = 0, early = (u32)r->n_wanted;
    for (const cria_span *span = batch->spans; span < batch->spans + batch->n_spans;
         span++, placed++) {
        *placed = (vk_span){.before = address_of(r, span->fixed),
                            .after = span->log ? 0 : address_of(r, span->fixed),
                            .snapshot = address_of(r, span->snapshot),
                            .count = (u32)span->count,
                            .snapshot_at = (u32)span->snapshot_at,
                            .split = (u32)(span->count - span->outputs),
                            .early = early,
                            .late = late};
        early += placed->split;
        late += (u32)span->outputs;
        describe_rows(r, span, placed, &used);
    }
    if (used > r->tables_size || r->last_position >= r->options.max_context)
        return cria_fail(err, CRIA_CONTEXT_FULL,
                         "the sequences of this batch are too long together; send fewer at once");
    r->rows = r->tables_address;
    r->spans = r->tables_address + rows_size;
    r->tables_used = used;
    return CRIA_OK;
}

static void move_rows(cria_runner *r, vk_value device, uint8_t *host, size_t count, bool up)
{
    const size_t size = device.width * sizeof(float), most = CRIA_MAX(CRIA_STAGING_SIZE / size, 1);
    for (size_t done = 0; done < count; done += most) {
        const size_t rows = CRIA_MIN(count - done, most);
        const cria_staged staged = cria_gpu_stage(&r->gpu, rows * size);
        if (!staged.data) return;
        const vk_value near = {staged.address, device.width, device.width},
                       far = cria_vk_from_row(device, (int)done);
        const vk_copy_arguments copy = {up ? near : far, up ? far : near, 1, device.width};
        if (up) memcpy(staged.data, host + done * size, rows * size);
        CRIA_DISPATCH(r, r->copy, copy, (cria_grid){CRIA_CEIL_DIV(device.width, 64), rows, 1});
        if (!up) cria_gpu_collect(&r->gpu, host + done * size, staged, rows * size);
    }
}

/* Each span is two runs of rows, and runs that follow each other on the device go together. */
static void move_all_rows(cria_runner *r, vk_value device, uint8_t *host, bool up)
{
    const size_t size = device.width * sizeof(float);
    const vk_span *spans = (const vk_span *)(r->tables + (r->spans - r->rows));
    u32 first = 0, count = 0;
    for (int i = 0; i <= 2 * r->n_spans; i++) {
        const vk_span *span = i < 2 * r->n_spans ? &spans[i / 2] : NULL;
        const u32 start = !span ? 0 : i % 2 ? span->late : span->early;
        const u32 length = !span ? 0 : i % 2 ? span->count - span->split : span->split;
        if (!span || (length && start != first + count)) {
            move_rows(r, cria_vk_from_row(device, (int)first), host, count, up);
            host += count * size;
            first = start;
            count = 0;
        }
        count += length;
    }
}

void cria_vk_put_rows(cria_runner *r, vk_value to, const void *from, bool all)
{
    uint8_t *host = (uint8_t *)from;
    if (all) move_all_rows(r, to, host, true);
    else
        move_rows(r, to, host + (size_t)r->first_row * to.width * sizeof(float), (size_t)r->n_rows,
                  true);
}

void cria_vk_get_rows(cria_runner *r, void *to, vk_value from, bool all)
{
    uint8_t *host = to;
    if (all) move_all_rows(r, from, host, false);
    else
        move_rows(r, from, host + (size_t)r->first_row * from.width * sizeof(float),
                  (size_t)r->n_rows, false);
}
