/* The ops of a plan. Below, x is in[0], y is out[0], p is the token's position, and an optional
 * value, state or pointer is absent when it is 0. */
#pragma once

#include "format/gguf.h"
#include "plan/function.h"

typedef int32_t cria_value;
typedef int32_t cria_state;

/* `count` stacked matrices that stay in the model's file: y = scale * (W x) + bias. A fused tensor
 * is several of these, each naming its own rows. */
typedef struct cria_matrix {
    const cria_tensor *tensor; /* Seen as a list of rows of `columns` weights. */
    int columns, rows, count;
    int64_t first_row, step; /* Matrix i starts at row first_row + i * step. */
    const float *scale;      /* [count] */
    const float *bias;       /* [count][rows] */
    int run, pitch; /* If not 0, it is a share of a larger matrix: `run` of every `pitch` rows. */
} cria_matrix;

/* What a kernel's bits may go by, since a share must have those of the whole. */
static inline int cria_whole_rows(const cria_matrix *matrix)
{
    return matrix->run ? matrix->rows / matrix->run * matrix->pitch : matrix->rows;
}

/* Reads some rows of matrix `index` from the file. */
cria_status cria_matrix_read(const cria_matrix *matrix, int index, int first, int count, void *out,
                             cria_error *err);

/* y = the table's rows named by the i32s of x, side by side, times `scale`. An I32 table gives i32.
 * Rows are read from the file on demand. */
typedef struct cria_embed_op {
    const cria_tensor *table;
    float scale;
    bool from_file; /* Keep no copy of the table in memory, even a small one. */
} cria_embed_op;

/* Normalises each run of `group` values, then y = that * weight + bias. The optional vectors have
 * `weight_size` values, a multiple of `group`, and repeat along the row. */
typedef struct cria_norm_op {
    cria_norm_kind kind;
    int group, weight_size;
    float epsilon;
    const float *weight, *bias;
} cria_norm_op;

enum { CRIA_OP_INPUTS = 6, CRIA_OP_OUTPUTS = 4 };

/* out[i] = matrix[i] x, for each output that is present. With groups > 1, x and out[i] are that
 * many equal pieces, and piece g goes through matrix g of the stack (or the only one, if count is
 * 1). */
typedef struct cria_linear_op {
    cria_matrix matrix[CRIA_OP_OUTPUTS];
    int groups;
} cria_linear_op;

/* y = down gating(gate x, up x). With in[1] (i32 expert ids) and in[2] (their weights), y is the
 * weighted sum of that over the chosen experts, added in the order of selection.
 *
 * To split it by rows, placement cuts it in two. CRIA_OP_FFN_UP has no `down` or in[2], and gives
 * the gating's results for each choice, side by side. CRIA_OP_FFN_DOWN takes those as x. */
typedef struct cria_ffn_op {
    cria_matrix gate, up, down;
    cria_gating gating;
} cria_ffn_op;

/* From router logits x: out[0] = the chosen ids, best first, and out[1] = their weights. Ties go to
 * the lower id. If in[1] is present, it dictates the ids. */
typedef struct cria_route_op {
    cria_router function;
    const float *bias;         /* Added to the scores for ranking only. */
    int groups, groups_used;   /* If groups > 1, keep those whose two best ranks sum highest, */
    bool groups_by_best;       /* or those with the highest single rank. */
    bool normalise;            /* Divide the weights by their sum, */
    float scale;               /* then multiply them by this, */
    const float *expert_scale; /* and by this, per expert. */
} cria_route_op;

/* In each head, turns `dims` values from `offset` on: pair i by the angle position * frequency[i],
 * with cosine and sine times `magnitude`. The position is p rounded down to a multiple of `stride`.
 */
typedef struct cria_rope_op {
    int head_size, offset, dims, stride;
    bool adjacent; /* Pairs are (2i, 2i + 1) rather than (i, i + dims / 2). */
    bool inverse;  /* Turns backwards. */
    float magnitude;
    const double *frequency; /* [dims / 2] */
} cria_rope_op;

static inline bool cria_same_angles(const cria_rope_op *a, const cria_rope_op *b)
{
    return a->frequency == b->frequency && a->dims == b->dims && a->stride == b->stride &&
           a->inverse == b->inverse && a->magnitude == b->magnitude;
}

/* Rows that attention reads. A token sees the rows written at or before its own position. */
typedef struct cria_source {
    cria_state keys, values; /* If they are one state, a value is the first part of its key. */
    int window;              /* If not 0, only the last `window` of those rows. */
} cria_source;

/* Softmax attention of the query heads in x over the rows of one or two sources. Head j reads part
 * j * parts / heads. If in[1 + s] is present, it lists which rows of source s to use: i32,
 * ascending, padded at the end with -1. */
typedef struct cria_attention_op {
    cria_source source[2];
    int heads, value_size;
    float scale;
    const float *sinks; /* [heads] unscaled logits that have no value. */
} cria_attention_op;

/* Sparse attention's indexer. x holds `heads` queries, and the optional in[1] a weight for each.
 * Row r of `keys` scores the sum over heads of weight * max(query · key[r], 0). y lists the best
 * `count` of the rows that the token sees, as attention wants them; ties go to the lower row.
 *
 * With `expand`, y lists positions instead: all those of each chosen row's stride, then those up
 * to p that have no row yet. It is then count * stride + stride - 1 wide. */
typedef struct cria_select_op {
    cria_state keys;
    int heads, count;
    bool expand;
} cria_select_op;

/* Pools each group of `ratio` tokens. It has no input value: it reads f32 rows, one per token. At a
 * position that ends a group, y is, channel by channel, the group's `values` weighted by the
 * softmax of their `scores` + bias[position % ratio], or their mean if there are no scores.
 * Elsewhere y is zero.
 *
 * With `overlap` the rows are twice as wide as y, and the pool is the first halves of the previous
 * group, if there is one, and the second halves of this one. */
typedef struct cria_compress_op {
    cria_state values, scores;
    int ratio;
    bool overlap;
    const float *bias; /* [ratio][the width of a row] */
} cria_compress_op;

/* Makes the square matrix x nearly doubly stochastic. y starts as the softmax of each row, plus
 * `epsilon`. Columns are then normalised `iterations` times, and rows in between, each time
 * dividing by the sum plus `epsilon`. */
typedef struct cria_sinkhorn_op {
    int size, iterations;
    float epsilon;
} cria_sinkhorn_op;

/* The next three ops are recurrences: each keeps fixed state, whose parts are independent. */

/* A causal convolution of each channel: y = function(sum over j of weight[j] * x as it was at
 * position p - (taps - 1 - j) * dilation), with zeros before the start. A part of the state holds
 * the last (taps - 1) * dilation inputs of a run of channels. */
typedef struct cria_convolution_op {
    int taps, dilation;
    cria_function function;
    const float *weight; /* [taps][channels] */
} cria_convolution_op;

enum {
    CRIA_DELTA_QUERY,
    CRIA_DELTA_KEY,
    CRIA_DELTA_VALUE,
    CRIA_DELTA_STRENGTH, /* One logit per head. */
    CRIA_DELTA_DECAY,    /* One logit per head, or per key channel of each head. */
    CRIA_DELTA_GATE,     /* One logit per value. */
    CRIA_DELTA_INPUTS,
};

/* A gated delta net, whose inputs are listed above. Head j keeps a key_size by value_size matrix S,
 * and takes the query and key of head j % key_heads, both scaled to unit length:
 *
 *     S = S, each row times exp(decay_scale * decay_function(decay_rate * (decay + decay_bias)))
 *     S = S + key (sigmoid(strength) * (value - Sᵀ key))ᵀ
 *     y = rms(Sᵀ query / sqrt(key_size)) * norm * gate_function(gate) */
typedef struct cria_delta_op {
    int heads, key_heads, key_size, value_size;
    cria_function decay_function, gate_function;
    const float *decay_bias, *decay_rate, *decay_scale; /* Each as wide as the decay. */
    const float *norm;                                  /* [value_size] */
    float epsilon;                                      /* Of that norm. */
} cria_delta_op;

/* Hashes the latest tokens to rows of a table. With t[i] the token i places back, the hash of order
 * n is the xor of t[i] * multiplier[i] over i < n. Orders 2 to `order` each get `heads` heads, and
 * y[h] = offset[h] + hash % size[h]. Tokens before the start, or before an earlier `boundary`
 * token, count as `boundary`. */
typedef struct cria_ngram_op {
    int order, heads;
    int32_t boundary;
    const uint64_t *multiplier;    /* [order] */
    const uint64_t *size, *offset; /* [(order - 1) * heads] */
} cria_ngram_op;

/* y[i] = x[i] (+ or *) in[1][i / repeat % its width], which covers a value per head (repeat is the
 * head size) and one vector for all streams (repeat is 1). */
typedef struct cria_binary_op {
    int repeat;
} cria_binary_op;

/* Stream mixing. x is `inputs` streams of equal width, and in[1] holds coefficients c:
 * y's stream j = sum over i of c[j * inputs + i] * x's stream i, or of c[i * outputs + j] if
 * `transposed`. */
typedef struct cria_mix_op {
    int inputs, outputs;
    bool transposed;
} cria_mix_op;

/* Which tokens an op must run for. */
typedef enum cria_need {
    CRIA_NEED_NONE,
    CRIA_NEED_LOGITS, /* Those that want outputs, if logits are asked for. */
    CRIA_NEED_HIDDEN, /* Those that want outputs. */
    CRIA_NEED_ALL,    /* Some state depends on it. */
} cria_need;

/* Placement alone makes these two ops, which are all that a back end sees of other devices. A send
 * gives x to a port (backend/port.h), and a receive takes y from one, for exactly the tokens that
 * `need` names. */
typedef struct cria_transfer_op {
    struct cria_port *port;
    cria_need need;
} cria_transfer_op;

/* A value whose row is `runs` equal runs, of each of which rank r has columns bounds[r] up to
 * bounds[r + 1]. */
typedef struct cria_split_value {
    int runs;
    const int *bounds;
} cria_split_value;

/* Only a shard has this op. in[i] is its own columns of a value, and out[i] those of all its team
 * (backend/team.h), for exactly the tokens that `need` names. */
typedef struct cria_gather_op {
    struct cria_team *team; /* NULL in a plan that is only measured. */
    cria_need need;
    int rank, ranks;
    cria_split_value values[CRIA_OP_OUTPUTS];
} cria_gather_op;

typedef enum cria_op_kind {
    CRIA_OP_EMBED,
    CRIA_OP_NORM,
    CRIA_OP_LINEAR,
    CRIA_OP_FFN,
    CRIA_OP_ROUTE,
    CRIA_OP_ROPE,
    CRIA_OP_STORE, /* Writes x as the token's row of `state`, if its position ends a stride. */
    CRIA_OP_ATTENTION,
    CRIA_OP_SELECT,
    CRIA_OP_COMPRESS,
    CRIA_OP_SINKHORN,
    CRIA_OP_CONVOLUTION,
    CRIA_OP_DELTA,
    CRIA_OP_NGRAM,
    CRIA_OP_MAP,
    CRIA_OP_ADD,
    CRIA_OP_MULTIPLY,
    CRIA_OP_MIX,
    CRIA_OP_JOIN,  /* Cuts each input into `pieces`; y is piece 0 of every input, then piece 1... */
    CRIA_OP_SPLIT, /* out[0] gets the start of each of x's `pieces`, and out[1] the rest. */
    CRIA_OP_DOT,   /* y[g] = piece g of x · piece g of in[1], for as many pieces as y is wide. */
    CRIA_OP_FFN_UP,
    CRIA_OP_FFN_DOWN,
    CRIA_OP_SEND,
    CRIA_OP_RECEIVE,
    CRIA_OP_GATHER,
    CRIA_OP_KINDS,
} cria_op_kind;

/* Each kind and its name, by which the op/ folders of the back ends also define it. */
#define CRIA_OPS(X)                                                                                \
    X(EMBED, embed)                                                                                \
    X(NORM, norm)                                                                                  \
    X(LINEAR, linear)                                                                              \
    X(FFN, ffn)                                                                                    \
    X(ROUTE, route)                                                                                \
    X(ROPE, rope)                                                                                  \
    X(STORE, store)                                                                                \
    X(ATTENTION, attention)                                                                        \
    X(SELECT, select)                                                                              \
    X(COMPRESS, compress)                                                                          \
    X(SINKHORN, sinkhorn)                                                                          \
    X(CONVOLUTION, convolution)                                                                    \
    X(DELTA, delta)                                                                                \
    X(NGRAM, ngram)                                                                                \
    X(MAP, map)                                                                                    \
    X(ADD, add)                                                                                    \
    X(MULTIPLY, multiply)                                                                          \
    X(MIX, mix)                                                                                    \
    X(JOIN, join)                                                                                  \
    X(SPLIT, split)                                                                                \
    X(DOT, dot)                                                                                    \
    X(FFN_UP, ffn)                                                                                 \
    X(FFN_DOWN, ffn)                                                                               \
    X(SEND, send)                                                                                  \
    X(RECEIVE, receive)                                                                            \
    X(GATHER, gather)

typedef struct cria_op {
    cria_op_kind kind;
    int layer; /* -1 outside the layers. */
    cria_value in[CRIA_OP_INPUTS], out[CRIA_OP_OUTPUTS];
    cria_state state; /* The one state that this op writes. Such an op runs for every token. */
    int draft;        /* The draft head that the op belongs to, from 1; or 0 in the trunk. */
    union {
        cria_embed_op embed;
        cria_norm_op norm;
        cria_linear_op linear;
        cria_ffn_op ffn;
        cria_route_op route;
        cria_rope_op rope;
        cria_attention_op attention;
        cria_select_op select;
        cria_compress_op compress;
        cria_sinkhorn_op sinkhorn;
        cria_convolution_op convolution;
        cria_delta_op delta;
        cria_ngram_op ngram;
        cria_map_op map;
        cria_binary_op binary;
        cria_mix_op mix;
        cria_transfer_op transfer;
        cria_gather_op gather;
        int pieces;
    };
} cria_op;

static inline bool cria_is_ffn(const cria_op *op)
{
    return op->kind == CRIA_OP_FFN || op->kind == CRIA_OP_FFN_UP || op->kind == CRIA_OP_FFN_DOWN;
}

static inline bool cria_has_experts(const cria_op *op)
{
    return cria_is_ffn(op) && op->in[1];
}

static inline bool cria_has_matrices(const cria_op *op)
{
    return op->kind == CRIA_OP_LINEAR || cria_is_ffn(op);
}

/* The matrices that `op` multiplies by. Returns how many. */
int cria_op_matrices(const cria_op *op, const cria_matrix *matrices[CRIA_OP_OUTPUTS]);

const char *cria_op_name(cria_op_kind kind); /* In lower case, as in "attention". */

enum { CRIA_OP_SOURCES = 4 };

/* Points at the fields that name the states that `op` reads but does not write. Returns how many.
 */
int cria_op_sources(cria_op *op, cria_state *sources[CRIA_OP_SOURCES]);
