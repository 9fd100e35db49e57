/* Attention. Each segment of 128 rows gives its own (max, sum, output), and a query folds its
 * segments from left to right, so the result is the same whichever threads compute them.
 *
 * A query tile is some neighbouring tokens' query heads that read the same part, and so meet a
 * segment in one pass. With many query tiles, each is a task. With few, as in decoding, each
 * segment is. */
#include <math.h>
#include <string.h>

#include "backend/cpu/state.h"

enum {
    SEGMENT = CRIA_PAGE_TOKENS,
    TILE = CRIA_MAX_TILE,
    QUERIES = 48,           /* In a query tile. */
    PIECES_BYTES = 2 << 20, /* Holds segments' results until they are folded. */
    TILES_PER_THREAD = 4,   /* With fewer, segments are shared out. */
};

typedef struct range {
    int begin, end;
} range;

typedef struct query_tile {
    int row, tokens;
    int part, head, heads;
    int first[2], segments[2]; /* Per source. */
} query_tile;

typedef struct attention {
    const cria_cpu *cpu;
    const cria_op *op;
    int key_size, parts, group;
    int heads, tokens; /* The most in a query tile. */
    size_t stride;     /* Of a query's output in a piece. */
    query_tile *query_tiles;
    cria_mass *masses; /* Per token and head. */
    /* A piece is one segment's result for one query tile. A wave is as many as fit. */
    uint8_t *pieces;
    size_t piece_size, pieces_size;
    int wave_first, wave_size;
} attention;

typedef struct buffers {
    float *scores, *keys, *values, *transposed;
    void *piece;
} buffers;

static attention cut(const cria_cpu *cpu, const cria_op *op, cria_scratch *scratch, size_t rows)
{
    const cria_attention_op *how = &op->attention;
    const cria_state_info *keys = &cpu->plan->states[how->source[0].keys];
    attention job = {.cpu = cpu, .op = op, .key_size = keys->width, .parts = keys->parts};
    job.group = how->heads / job.parts;
    job.heads = CRIA_MIN(job.group, QUERIES);
    job.tokens = op->in[1] || op->in[2] ? 1 : QUERIES / job.heads;
    job.stride = cria_staged_stride(how->value_size);
    job.query_tiles = cria_cut(scratch, rows * job.parts * CRIA_CEIL_DIV(job.group, job.heads),
                               sizeof(query_tile));
    job.masses = cria_cut(scratch, rows * how->heads, sizeof(cria_mass));
    job.piece_size = QUERIES * job.stride * sizeof(float);
    job.pieces_size =
        CRIA_MAX(PIECES_BYTES, job.piece_size * TILES_PER_THREAD * cpu->backend.threads);
    job.pieces = cria_cut(scratch, job.pieces_size, 1);
    return job;
}

static buffers cut_buffers(const attention *job, cria_scratch *scratch)
{
    const size_t key_stride = cria_staged_stride(job->key_size);
    buffers b = {.scores = cria_cut(scratch, QUERIES, (SEGMENT + 16) * sizeof(float))};
    b.piece = cria_cut(scratch, QUERIES * job->stride, sizeof(float));
    b.transposed = cria_cut(scratch, TILE * key_stride, sizeof(float));
    b.keys = cria_cut(scratch, SEGMENT * key_stride, sizeof(float));
    b.values = cria_cut(scratch, SEGMENT * job->stride, sizeof(float));
    return b;
}

static void prepare(cria_cpu *cpu, cria_step *step)
{
    cria_scratch shared = {0}, local = {0};
    const attention job = cut(cpu, step->op, &shared, (size_t)cpu->options.max_tokens);
    cut_buffers(&job, &local);
    cria_reserve(cpu, shared.used, local.used);
}

/* The rows of a source that a token sees; for a selection, their ranks. */
static range visible(const attention *job, const cria_row *row, int s)
{
    const cria_source *source = &job->op->attention.source[s];
    const cria_value selection = job->op->in[1 + s];
    if (!source->keys) return (range){0, 0};
    if (selection) {
        const int32_t *list = cria_ints_of(job->cpu, row, selection);
        int end = cria_width_of(job->cpu, selection);
        while (end > 0 && list[end - 1] < 0) end--;
        return (range){0, end};
    }
    const int end = (row->position + 1) / job->cpu->plan->states[source->keys].stride;
    return (range){source->window ? CRIA_MAX(end - source->window, 0) : 0, end};
}

static range within(range rows, int first)
{
    return (range){CRIA_MAX(rows.begin - first, 0), CRIA_MIN(rows.end - first, SEGMENT)};
}

static int count_segments(const query_tile *tile)
{
    return tile->segments[0] + tile->segments[1];
}

/* A query's line of a piece ends in its mass, whose sum is 0 if it sees none of the segment. */
static cria_mass *mass_of(const attention *job, float *line)
{
    return (cria_mass *)(line + job->stride) - 1;
}

typedef struct segment_values {
    cria_rows rows;
    int first;
    const float *staged;
} segment_values;

/* Each query's output is the sum of some lines of a segment, by its weights. */
static void add_values(const attention *job, const segment_values *v, range lines,
                       float *const *weights, float *const *outputs, int queries)
{
    const float *inputs[QUERIES];
    /* NOLINTNEXTLINE(clang-analyzer-core.*): a query tile has tokens × heads queries. */
    for (int q = 0; q < queries; q++) inputs[q] = weights[q] + lines.begin;
    for (int column = 0; column < job->op->attention.value_size; column += TILE)
        job->cpu->k.dots(outputs, (size_t)column, inputs, queries,
                         cria_rows_values(v->rows, v->first, lines.begin, column, v->staged),
                         lines.end - lines.begin);
}

static void compute_piece(const attention *job, const query_tile *tile, int number,
                          const buffers *b, float *piece)
{
    const cria_cpu *cpu = job->cpu;
    const cria_attention_op *how = &job->op->attention;
    const cria_row *rows = cpu->rows + tile->row;
    const int s = number >= tile->segments[0], queries = tile->tokens * tile->heads;
    const int first = (tile->first[s] + number - s * tile->segments[0]) * SEGMENT;
    const range all = within(
        (range){visible(job, rows, s).begin, visible(job, rows + tile->tokens - 1, s).end}, first);
    const cria_rows keys = {cpu, rows->span, how->source[s].keys, tile->part};
    const cria_rows values = {cpu, rows->span, how->source[s].values, tile->part};
    const int32_t *list =
        job->op->in[1 + s] ? cria_ints_of(cpu, rows, job->op->in[1 + s]) + first : NULL;

    const float *inputs[QUERIES];
    float *scores[QUERIES], *outputs[QUERIES];
    for (int q = 0; q < queries; q++) {
        inputs[q] = cria_floats_of(cpu, rows + q / tile->heads, job->op->in[0]) +
                    (size_t)(tile->head + q % tile->heads) * job->key_size;
        scores[q] = b->scores + (size_t)q * (SEGMENT + 16);
        outputs[q] = piece + q * job->stride;
    }

    cria_rows_stage(keys, first, list, all.begin, all.end, b->keys);
    for (int line = all.begin / TILE * TILE; line < all.end; line += TILE)
        cpu->k.dots(scores, (size_t)line, inputs, queries,
                    cria_rows_keys(keys, first, line, b->keys, b->transposed), job->key_size);

    range own = {0};
    for (int q = 0; q < queries; q++) {
        if (q % tile->heads == 0) own = within(visible(job, rows + q / tile->heads, s), first);
        *mass_of(job, outputs[q]) =
            own.begin < own.end ? cpu->k.weigh(scores[q], CRIA_ROUND_UP(all.end, CRIA_SUM_LANES),
                                               own.begin, own.end, how->scale)
                                : (cria_mass){0, 0};
    }

    const float *staged = values.state == keys.state ? b->keys : b->values;
    if (values.state != keys.state)
        cria_rows_stage(values, first, list, all.begin, all.end, b->values);
    const segment_values v = {values, first, staged};
    add_values(job, &v, all, scores, outputs, queries);

    /* A masked row has weight 0, so it adds nothing unless it holds a NaN or an infinity. That
     * would show in every query, and then each token goes again over its own rows alone. */
    if (tile->tokens == 1 || isfinite(cpu->k.dot(piece, piece, how->value_size))) return;
    for (int t = 0, q = 0; t < tile->tokens; t++, q += tile->heads) {
        const range own = within(visible(job, rows + t, s), first);
        if (own.begin < own.end) add_values(job, &v, own, scores + q, outputs + q, tile->heads);
    }
}

/* Folds pieces `begin` to `end` of a query tile, which lie one after another, into its outputs. */
static void fold_pieces(const attention *job, const query_tile *tile, int begin, int end,
                        uint8_t *pieces)
{
    const cria_cpu *cpu = job->cpu;
    const cria_attention_op *how = &job->op->attention;
    for (int q = 0; q < tile->tokens * tile->heads; q++) {
        const int row = tile->row + q / tile->heads, head = tile->head + q % tile->heads;
        float *y =
            cria_floats_of(cpu, cpu->rows + row, job->op->out[0]) + (size_t)head * how->value_size;
        cria_mass *total = job->masses + (size_t)row * how->heads + head;
        if (begin == 0) {
            *total = how->sinks ? (cria_mass){how->sinks[head], 1} : (cria_mass){-INFINITY, 0};
            memset(y, 0, (size_t)how->value_size * sizeof *y);
        }
        for (int i = 0; i < end - begin; i++) {
            float *line = (float *)(pieces + i * job->piece_size) + q * job->stride;
            if (mass_of(job, line)->sum != 0)
                cpu->k.fold(y, total, line, *mass_of(job, line), how->value_size);
        }
        if (end == count_segments(tile) && total->sum != 0)
            cpu->k.scale(y, y, 1 / total->sum, how->value_size);
    }
}

static void query_tile_task(void *context, int task, int thread)
{
    const attention *job = context;
    const query_tile *tile = &job->query_tiles[task];
    cria_scratch local = cria_local_scratch(job->cpu, thread);
    const buffers b = cut_buffers(job, &local);
    if (count_segments(tile) == 0) fold_pieces(job, tile, 0, 0, NULL);
    for (int i = 0; i < count_segments(tile); i++) {
        compute_piece(job, tile, i, &b, b.piece);
        fold_pieces(job, tile, i, i + 1, b.piece);
    }
}

static void piece_task(void *context, int task, int thread)
{
    const attention *job = context;
    const query_tile *tile = &job->query_tiles[task / job->wave_size];
    const int number = job->wave_first + task % job->wave_size;
    cria_scratch local = cria_local_scratch(job->cpu, thread);
    const buffers b = cut_buffers(job, &local);
    if (number < count_segments(tile))
        compute_piece(job, tile, number, &b, (float *)(job->pieces + task * job->piece_size));
}

static void fold_task(void *context, int task, int thread)
{
    const attention *job = context;
    const query_tile *tile = &job->query_tiles[task];
    const int end = CRIA_MIN(job->wave_first + job->wave_size, count_segments(tile));
    (void)thread;
    if (job->wave_first < end || job->wave_first == 0)
        fold_pieces(job, tile, job->wave_first, end,
                    job->pieces + (size_t)task * job->wave_size * job->piece_size);
}

/* Query tiles of one part follow each other, so that a thread finds its rows still in the cache. */
static int make_query_tiles(cria_cpu *cpu, attention *job)
{
    int count = 0;
    for (int head = 0, heads; head < job->op->attention.heads; head += heads) {
        heads = CRIA_MIN(job->heads, job->group - head % job->group);
        for (int row = 0; row < cpu->n_rows; row += job->query_tiles[count++].tokens) {
            const cria_row *rows = cpu->rows + row;
            query_tile tile = {
                .row = row, .tokens = 1, .part = head / job->group, .head = head, .heads = heads};
            while (tile.tokens < job->tokens && row + tile.tokens < cpu->n_rows &&
                   rows[tile.tokens].span == rows->span)
                tile.tokens++;
            for (int s = 0; s < 2; s++) {
                const range all = {visible(job, rows, s).begin,
                                   visible(job, rows + tile.tokens - 1, s).end};
                if (all.end == 0) continue;
                const size_t values =
                    (size_t)(all.end - all.begin) * (job->key_size + job->op->attention.value_size);
                tile.first[s] = all.begin / SEGMENT;
                tile.segments[s] = CRIA_CEIL_DIV(all.end, SEGMENT) - tile.first[s];
                cpu->work.bytes +=
                    cria_type_size(cpu->places[job->op->attention.source[s].keys].type, values);
                cpu->work.multiplies += values * tile.tokens * heads;
            }
            job->query_tiles[count] = tile;
        }
    }
    return count;
}

static cria_status run(cria_cpu *cpu, const cria_step *step)
{
    cria_scratch shared = cria_shared_scratch(cpu);
    attention job = cut(cpu, step->op, &shared, (size_t)cpu->n_rows);
    const int count = make_query_tiles(cpu, &job), threads = cpu->backend.threads;
    int longest = 0;
    for (int i = 0; i < count; i++)
        longest = CRIA_MAX(longest, count_segments(&job.query_tiles[i]));
    if (threads == 1 || longest < 2 || count >= threads * TILES_PER_THREAD) {
        cria_pool_run(cpu->pool, count, query_tile_task, &job);
        return CRIA_OK;
    }
    job.piece_size = job.stride * sizeof(float) * job.heads * CRIA_MIN(job.tokens, cpu->n_rows);
    for (; job.wave_first < longest; job.wave_first += job.wave_size) {
        job.wave_size =
            CRIA_MIN(longest - job.wave_first, (int)(job.pieces_size / job.piece_size) / count);
        cria_pool_run(cpu->pool, count * job.wave_size, piece_task, &job);
        cria_pool_run(cpu->pool, count, fold_task, &job);
    }
    return CRIA_OK;
}

const cria_cpu_op cria_cpu_attention = {.prepare = prepare, .run = run};
