/* Each op kind, and its definition in op/. */
#include "backend/gpu/runner.h"

#define OPS(X)                                                                                     \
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
    X(ADD, binary)                                                                                 \
    X(MULTIPLY, binary)                                                                            \
    X(MIX, mix)                                                                                    \
    X(JOIN, pieces)                                                                                \
    X(SPLIT, pieces)                                                                               \
    X(DOT, dot)                                                                                    \
    X(FFN_UP, ffn)                                                                                 \
    X(FFN_DOWN, ffn)                                                                               \
    X(SEND, transfer)                                                                              \
    X(RECEIVE, transfer)

#define DECLARE(kind, name) extern const cria_vk_op cria_vk_##name;
OPS(DECLARE)

#define ROW(kind, name) [CRIA_OP_##kind] = &cria_vk_##name,
const cria_vk_op *const cria_vk_ops[CRIA_OP_KINDS] = {OPS(ROW)};
