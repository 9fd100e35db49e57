/* What ffn.c shares with ram_ffn.c, which runs the op if its experts live in the machine's memory.
 */
#pragma once

#include "backend/gpu/op/product.h"

/* A step's products, data and kernels. */
enum { GATE, UP, DOWN, PRODUCTS };
enum { HIDDEN, RESULTS, ROW_GROUPS, MEMBERS, LISTS = ROW_GROUPS, INPUTS };
enum { SUM, SORT, COLLECT = SORT };

/* ffn.c. The first says how the current rows' choices are grouped, if they are. */
gpu_items cria_gpu_ffn_items(const cria_gpu_backend *g, const cria_gpu_step *step);
void cria_gpu_ffn_stage(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_items *items);
void cria_gpu_ffn_multiply(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_items *items);
gpu_value cria_gpu_ffn_results(const cria_gpu_backend *g,
                               const cria_gpu_step *step); /* Of those. */
void cria_gpu_ffn_sum(cria_gpu_backend *g, const cria_gpu_step *step);

/* ram_ffn.c */
void cria_gpu_ram_ffn_prepare(cria_gpu_backend *g, cria_gpu_step *step, uint64_t *used);
void cria_gpu_ram_ffn_record(cria_gpu_backend *g, const cria_gpu_step *step);
cria_status cria_gpu_ram_ffn_finish(cria_gpu_backend *g, const cria_gpu_step *step,
                                    cria_error *err);
