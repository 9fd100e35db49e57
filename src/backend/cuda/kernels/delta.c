/* The gated delta net, as the plain recurrence of cpu/vector/recurrences.c.
 *
 * A column of the matrix is one chain of FMAs per token, which nothing can shorten. So a group has
 * a single warp that walks the tokens, with a column to a lane, and a scheduler to itself. Its
 * other warps prepare the next run of tokens meanwhile, into a ring of slots. In memory, a matrix
 * is [group][row / 4][column][row % 4]. */
#include "backend/cuda/kernels/common/arrival.h"
#include "backend/cuda/kernels/delta/tokens.h"

#define FLOOR 0x1p-60f

enum { THREADS = 128, WARPS = THREADS / 32, LONGEST_RUN = (THREADS - 32) / SUM_LANES };
enum { MOST_KEYS = 512, USUAL_QUADS = GPU_DELTA_USUAL_KEYS / 4 };

/* The ring holds two runs, and the token that was last in the run before them. */
enum { RING = (2 * LONGEST_RUN + 1) * (LINES * USUAL_QUADS + GPU_DELTA_USUAL_COLUMNS / 4 + 1) };

typedef struct delta_memory {
    four_floats ring[RING];
    bool finishes; /* It is the last of its head's groups. */
} delta_memory;

typedef struct delta_any_memory {
    delta_memory common;
    four_floats matrix[MOST_KEYS / 4][GPU_DELTA_ANY_COLUMNS];
} delta_any_memory;

/* A lane's column: in registers, or spread through shared memory. */
typedef struct column {
    bool in_registers;
    four_floats *quads;
    float prediction; /* What it answers to the next token's key, once decayed. */
} column;

/* Runs the statement with `entries` set to each quad number q of the column. */
#define FOR_QUADS(c, z, statement)                                                                 \
    if ((c)->in_registers)                                                                         \
        UNROLLED (u32 q = 0; q < USUAL_QUADS; q++) {                                               \
            four_floats *entries = (c)->quads + q;                                                 \
            statement;                                                                             \
        }                                                                                          \
    else                                                                                           \
        ROLLED (u32 q = 0; 4 * q < (z).rows; q++) {                                                \
            four_floats *entries = (c)->quads + q * GPU_DELTA_ANY_COLUMNS;                         \
            statement;                                                                             \
        }

INLINE four_floats quad_of(shape z, const float *slot, u32 line, u32 q)
{
    return ((const four_floats *)(slot + line * z.line))[q];
}

INLINE void predict(column *c, shape z, u32 q, const four_floats *entries, const float *slot)
{
    const four_floats key = quad_of(z, slot, DECAYED_KEY, q);
    UNROLLED (u32 i = 0; i < 4; i++)
        if (4 * q + i < z.rows) c->prediction = fused(entries->at[i], key.at[i], c->prediction);
}

INLINE float correct(shape z, u32 q, four_floats *entries, const float *slot, float error,
                     float out)
{
    const four_floats key = quad_of(z, slot, KEY, q), decay = quad_of(z, slot, DECAY, q),
                      query = quad_of(z, slot, QUERY, q);
    UNROLLED (u32 i = 0; i < 4; i++) {
        if (4 * q + i >= z.rows) continue;
        entries->at[i] =
            fused_in_place(entries->at[i], decay.at[i], fused(key.at[i], error, FLOOR));
        out = fused(entries->at[i], query.at[i], out);
    }
    return out;
}

/* The one pass that a token takes, which also predicts for the next. Returns its output. */
INLINE float absorb(column *c, shape z, const float *slot, const float *next)
{
    const float *rest = slot + LINES * z.line;
    const float error = (rest[lane()] - c->prediction) * rest[z.columns];
    float out = c->prediction = 0;
    FOR_QUADS(c, z, out = correct(z, q, entries, slot, error, out); predict(c, z, q, entries, next))
    return out;
}

/* How many columns the group has. */
INLINE u32 width_of(const gpu_delta_arguments *a, const column *c, shape z)
{
    return c->in_registers ? z.columns : least(z.columns, a->value_size - group_x() * z.columns);
}

/* Copies the column from or to a block. */
INLINE void move(const gpu_delta_arguments *a, column *c, shape z, u64 block, bool saves)
{
    const u32 quads = (z.rows + 15) / 16 * 4; /* As gpu/blocks.c has it. */
    const u32 first = group_x() * z.columns;
    const int width = (int)width_of(a, c, z);
    four_floats *stored =
        AT(four_floats, block + a->state) + (group_y() * a->value_size + first) * quads + lane();
    FOR_QUADS(c, z, if (saves) stored[(int)q * width] = *entries;
              else *entries = stored[(int)q * width])
}

/* Takes the column through the run that starts at token `first`, but one token behind, since each
 * needs the key of the next. */
INLINE void walk(const gpu_delta_arguments *a, column *c, shape z, const gpu_span *span,
                 const float *ring, u32 run, u32 first)
{
    const u32 slots = 2 * run + 1, own = group_y() * a->value_size + group_x() * z.columns + lane();
    if (first == 0) {
        FOR_QUADS(c, z, predict(c, z, q, entries, ring))
    }
    ROLLED (u32 t = most(first, 1); t < least(first + run, span->count + 1); t++) {
        if (span->snapshot && t - 1 == span->snapshot_at) move(a, c, z, span->snapshot, true);
        floats_of(a->y, row_of(span, t - 1))[own] =
            absorb(c, z, ring + (t - 1) % slots * z.slot,
                   ring + least(t, span->count - 1) % slots * z.slot);
    }
}

INLINE void advance(const gpu_delta_arguments *a, column *c, shape z, delta_memory *s)
{
    const gpu_span span = AT(const gpu_span, a->spans)[group_z()];
    const u32 run = least((4 * RING / z.slot - 1) / 2, LONGEST_RUN);
    const u32 groups = (a->value_size - 1) / z.columns + 1;
    const bool walks = thread() < width_of(a, c, z);
    float *ring = (float *)s->ring;
    if (walks) move(a, c, z, span.before, false);
    ROLLED (u32 first = 0; first <= span.count; first += run) {
        const u32 place = thread() / SUM_LANES - 2, token = first + place;
        if (warp() > 0)
            prepare_token(a, z, place < run && token < span.count, row_of(&span, token),
                          ring + token % (2 * run + 1) * z.slot);
        barrier();
        if (walks) walk(a, c, z, &span, ring, run, first);
    }
    warp_barrier();
    if (thread() == 0)
        s->finishes = a->counters &&
                      arrives_last(AT(u32, a->counters) + group_z() * a->heads + group_y(), groups);
    memory_barrier();
    ROLLED (int ends = span.snapshot_at < span.count; walks && ends < 2; ends++) {
        const u64 block = ends ? span.after : span.snapshot;
        if (block) move(a, c, z, block, true);
    }
    if (!s->finishes) return;
    ROLLED (u32 t = WARPS - 1 - warp(); t < span.count; t += WARPS)
        finish_head(a, row_of(&span, t), group_y());
}

KERNEL(delta_usual, THREADS, 2, gpu_delta_arguments, delta_memory)
{
    four_floats quads[USUAL_QUADS];
    column c = {true, quads};
    await_inputs();
    advance(a, &c, shape_of(GPU_DELTA_USUAL_KEYS, GPU_DELTA_USUAL_COLUMNS), s);
}

KERNEL(delta_any, THREADS, 1, gpu_delta_arguments, delta_any_memory)
{
    column c = {false, s->matrix[0] + lane() % GPU_DELTA_ANY_COLUMNS};
    await_inputs();
    advance(a, &c, shape_of(a->key_size, GPU_DELTA_ANY_COLUMNS), &s->common);
}

KERNEL(delta_finish, 32 * GPU_DELTA_FINISHED_HEADS, 8, gpu_delta_arguments, no_shared)
{
    const u32 head = group_x() * GPU_DELTA_FINISHED_HEADS + warp();
    await_inputs();
    if (head < a->heads) finish_head(a, group_y(), head);
}
