/* What the ops that multiply by weights share. */
#pragma once

#include "backend/cpu/cpu.h"

/* Rows of activations, in the form that one product takes. */
typedef struct cria_input {
    const void **x;
    size_t step;
    cria_chunk *chunks; /* Room for them. */
} cria_input;

cria_input cria_input_cut(cria_scratch *scratch, const cria_weights *weights, size_t rows);

/* Whether an input made for one also serves the other. */
bool cria_same_input(const cria_weights *a, const cria_weights *b);

/* Fills `input` from `count` rows of floats. */
void cria_input_make(cria_cpu *cpu, cria_input *input, const cria_weights *weights,
                     const float *const *rows, int count);

/* A thread's room for cria_multiply_tile. */
typedef struct cria_tile_scratch {
    uint8_t *tile;
    float *partial, *ragged;
    float **ragged_rows;
} cria_tile_scratch;

cria_tile_scratch cria_tile_scratch_cut(cria_scratch *scratch, size_t tile_size);

/* Consecutive rows of an input, at most CRIA_PRODUCT_TOKENS, that meet one matrix of a stack. */
typedef struct cria_row_group {
    int index, first, count;
} cria_row_group;

/* How many tokens a row group should hold so that `tiles` tiles keep all threads busy. */
int cria_row_group_size(const cria_cpu *cpu, int tokens, int tiles);

/* One tile of scale * (W x) + bias. The row group's token t gets its results at y[t] + at. */
void cria_multiply_tile(const cria_cpu *cpu, const cria_tile_scratch *work,
                        const cria_weights *weights, int tile, const cria_input *input,
                        cria_row_group group, float *const *y, size_t at);

/* Adds a row group's work to the current op's profile. */
void cria_count_work(cria_cpu *cpu, const cria_weights *weights, cria_row_group group);
