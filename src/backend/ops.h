/* Each op kind, and the name of its definition in the op/ folders of cpu/ and gpu/. */
#pragma once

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
    X(RECEIVE, receive)
