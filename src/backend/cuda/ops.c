/* The ops of op/. */
#include "backend/gpu/backend.h"

#define OPS(X) CRIA_GPU_OWN_OPS(X) X(CONVOLUTION, convolution) X(NGRAM, ngram) X(GATHER, gather)

#define DECLARE(kind, name) extern const cria_gpu_op cria_cuda_##name;
OPS(DECLARE)

#define ROW(kind, name) [CRIA_OP_##kind] = &cria_cuda_##name,
const cria_gpu_op *const cria_cuda_ops[CRIA_OP_KINDS] = {OPS(ROW)};
