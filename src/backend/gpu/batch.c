/* Describes a batch to the kernels, and moves rows between the device's order and the batch's. */
#include <string.h>

#include "backend/gpu/backend.h"

/* Per table, in all the spans of a batch, unless one needs more. */
enum { LISTED_PAGES = 1 << 20 };

static size_t most_rows(const cria_gpu_backend *g)
{
    return (size_t)CRIA_MAX(g->options.max_tokens, CRIA_TENTATIVE_TOKENS);
}

size_t cria_gpu_tables_size(const cria_gpu_backend *g)
{
    const size_t longest = CRIA_CEIL_DIV((size_t)g->options.max_context, CRIA_PAGE_TOKENS);
    const size_t pages = CRIA_MAX(longest, CRIA_MIN(longest * most_rows(g), LISTED_PAGES));
    return most_rows(g) * (sizeof(gpu_row) + sizeof(gpu_span)) +
           pages * (size_t)g->backend.geometry.n_tables * sizeof(cria_address);
}

static cria_address address_of(const cria_gpu_backend *g, cria_block block)
{
    return block ? g->blocks[block].start : 0;
}

/* Lists a span's pages at `*used`, and returns where the list would start if it had all of them. */
static cria_address list_pages(cria_gpu_backend *g, const cria_span *span, int table, size_t *used)
{
    const int horizon = g->backend.geometry.horizon[table], end = (int)cria_span_pages(span);
    const int first = horizon ? CRIA_MAX(span->position - horizon + 1, 0) / CRIA_PAGE_TOKENS : 0;
    const size_t at = *used;
    *used += (size_t)(end - first) * sizeof(cria_address);
    for (int i = first; i < end && *used <= g->tables_size; i++)
        ((cria_address *)(g->tables + at))[i - first] = address_of(g, span->pages[table][i]);
    return g->tables_address + at - (size_t)first * sizeof(cria_address);
}

static void describe_rows(cria_gpu_backend *g, const cria_span *span, const gpu_span *placed,
                          size_t *used)
{
    gpu_row row = {0};
    for (int t = 0; t < g->backend.geometry.n_tables && span->pages[t]; t++)
        row.pages[t] = list_pages(g, span, t, used);
    for (u32 t = 0; t < placed->count; t++) {
        const bool early = t < placed->split;
        row.position = (u32)span->position + t;
        row.run = (early ? placed->split : placed->count) - t;
        row.log =
            span->log ? address_of(g, span->log) + (uint64_t)t * g->log_width * sizeof(float) : 0;
        ((gpu_row *)g->tables)[early ? placed->early + t : placed->late + t - placed->split] = row;
    }
}

cria_status cria_gpu_lay_out_batch(cria_gpu_backend *g, const cria_batch *batch, cria_error *err)
{
    g->n_spans = batch->n_spans;
    g->n_all = g->n_wanted = g->longest_span = g->last_position = g->first_row = 0;
    g->tentative = false;
    for (const cria_span *span = batch->spans; span < batch->spans + batch->n_spans; span++) {
        g->n_all += span->count;
        g->n_wanted += span->outputs;
        g->longest_span = CRIA_MAX(g->longest_span, span->count);
        g->last_position = CRIA_MAX(g->last_position, span->position + span->count - 1);
        g->tentative |= span->log != 0;
    }

    const size_t rows_size = (size_t)g->n_all * sizeof(gpu_row);
    size_t used = rows_size + (size_t)g->n_spans * sizeof(gpu_span);
    gpu_span *placed = g->placed = (gpu_span *)(g->tables + rows_size);
    u32 late = 0, early = (u32)g->n_wanted;
    for (const cria_span *span = batch->spans; span < batch->spans + batch->n_spans;
         span++, placed++) {
        *placed = (gpu_span){.before = address_of(g, span->fixed),
                             .after = span->log ? 0 : address_of(g, span->fixed),
                             .snapshot = address_of(g, span->snapshot),
                             .count = (u32)span->count,
                             .snapshot_at = (u32)span->snapshot_at,
                             .split = (u32)(span->count - span->outputs),
                             .early = early,
                             .late = late};
        early += placed->split;
        late += (u32)span->outputs;
        describe_rows(g, span, placed, &used);
    }
    if (used > g->tables_size || g->last_position >= g->options.max_context)
        return cria_fail(err, CRIA_CONTEXT_FULL,
                         "the sequences of this batch are too long together; send fewer at once");
    g->spans = g->tables_address + rows_size;
    g->tables_used = used;
    return CRIA_OK;
}

/* Rows in the order of the batch: in the host's memory, or else in the device's. */
typedef struct packed_rows {
    uint8_t *host;
    cria_address address;
} packed_rows;

static void copy(cria_gpu_backend *g, cria_direction way, gpu_value device, cria_address address,
                 size_t count)
{
    const bool up = way == CRIA_TO_DEVICE;
    const gpu_value packed = {address, device.width, device.width};
    const gpu_copy_arguments a = {up ? packed : device, up ? device : packed, 1, device.width};
    CRIA_DISPATCH(g, g->copy, a, (cria_grid){CRIA_CEIL_DIV(device.width, 64), count, 1});
}

static void move(cria_gpu_backend *g, cria_direction way, gpu_value device, packed_rows packed,
                 size_t first, size_t count)
{
    const size_t size = device.width * sizeof(float), most = CRIA_MAX(CRIA_STAGING_SIZE / size, 1);
    if (!packed.host) copy(g, way, device, packed.address + first * size, count);
    for (size_t done = 0; done < count && packed.host; done += most) {
        const size_t rows = CRIA_MIN(count - done, most);
        const cria_staged staged = cria_gpu_stage(&g->gpu, rows * size);
        uint8_t *host = packed.host + (first + done) * size;
        if (!staged.data) return;
        if (way == CRIA_TO_DEVICE) memcpy(staged.data, host, rows * size);
        copy(g, way, cria_gpu_from_row(device, (int)done), staged.address, rows);
        if (way == CRIA_TO_HOST) cria_gpu_read_back(&g->gpu, host, staged, rows * size);
    }
}

/* Each span is two runs of rows, and runs that follow each other on the device go together. */
static void move_all(cria_gpu_backend *g, cria_direction way, gpu_value device, packed_rows packed)
{
    u32 done = 0, first = 0, count = 0;
    for (int i = 0; i <= 2 * g->n_spans; i++) {
        const gpu_span *span = i < 2 * g->n_spans ? &g->placed[i / 2] : NULL;
        const u32 start = !span ? 0 : i % 2 ? span->late : span->early;
        const u32 length = !span ? 0 : i % 2 ? span->count - span->split : span->split;
        if (!span || (length && start != first + count)) {
            move(g, way, cria_gpu_from_row(device, (int)first), packed, done, count);
            done += count;
            first = start;
            count = 0;
        }
        count += length;
    }
}

void cria_gpu_move_rows(cria_gpu_backend *g, cria_direction way, gpu_value device, void *host)
{
    move(g, way, device, (packed_rows){host}, (size_t)g->first_row, (size_t)g->n_rows);
}

void cria_gpu_move_all_rows(cria_gpu_backend *g, cria_direction way, gpu_value device, void *host)
{
    move_all(g, way, device, (packed_rows){host});
}

void cria_gpu_move_packed(cria_gpu_backend *g, cria_direction way, gpu_value device,
                          cria_address packed, cria_need need)
{
    const packed_rows rows = {.address = packed};
    if (need == CRIA_NEED_ALL) move_all(g, way, device, rows);
    else move(g, way, device, rows, (size_t)g->first_row, (size_t)g->n_rows);
}
