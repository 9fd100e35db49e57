/* Each op kind, and its definition in op/. */
#include "backend/cpu/cpu.h"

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
    X(ADD, add)                                                                                    \
    X(MULTIPLY, multiply)                                                                          \
    X(MIX, mix)                                                                                    \
    X(JOIN, join)                                                                                  \
    X(SPLIT, split)                                                                                \
    X(DOT, dot)                                                                                    \
    X(FFN_UP, ffn)                                                                                 \
    X(FFN_DOWN, ffn)                                                                               \
    X(SEND, send)                                                                                  \
    X(RECEIVE, receive)

#define DECLARE(kind, name) extern const cria_cpu_op cria_cpu_##name;
OPS(DECLARE)

#define ROW(kind, name) [CRIA_OP_##kind] = &cria_cpu_##name,
const cria_cpu_op *const cria_cpu_ops[CRIA_OP_KINDS] = {OPS(ROW)};
