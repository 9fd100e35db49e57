/* The row jobs that work element by element (cpu/op/elementwise.c). */
#pragma once

#include "backend/cuda/kernels/jobs/worker.h"

enum { STRETCH = GPU_ROW_STRETCH, AT_ONCE = STRETCH / ROW_THREADS, MIXED_AT_ONCE = 4 };

/* NOLINTBEGIN(bugprone-macro-parentheses): `at` and `j` are being declared. */
#define EACH_STRETCH(at, w, width)                                                                 \
    ROLLED (u32 at = (w).slice * STRETCH + (w).id; at < (width); at += (w).slices * STRETCH)
#define EACH_ELEMENT(j, left)                                                                      \
    UNROLLED (int j = 0; j < AT_ONCE; j++)                                                         \
        if (j * ROW_THREADS < (left))
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE void map_job(const gpu_map_arguments *a, worker w)
{
    EACH_STRETCH (at, w, a->y.width) {
        float x[AT_ONCE], *y = floats_of(a->y, w.row);
        load_spaced(x, AT_ONCE, floats_from(a->x, w.row, at), ROW_THREADS, (int)(a->y.width - at));
        ROLLED (u32 i = at; i < least(at + STRETCH, a->y.width); i += ROW_THREADS) {
            y[i] = function(a->function, x[0] * a->before) * a->after + a->offset;
            UNROLLED (int j = 1; j < AT_ONCE; j++) x[j - 1] = x[j];
        }
    }
}

INLINE void binary_job(const gpu_binary_arguments *a, worker w)
{
    EACH_STRETCH (at, w, a->y.width) {
        const int left = (int)(a->y.width - at);
        float x[AT_ONCE], other[AT_ONCE], *y = floats_from(a->y, w.row, at);
        load_spaced(x, AT_ONCE, floats_from(a->x, w.row, at), ROW_THREADS, left);
        if (a->repeat == 1 && a->other.width == a->y.width)
            load_spaced(other, AT_ONCE, floats_from(a->other, w.row, at), ROW_THREADS, left);
        else if (a->other.width == 1)
            UNROLLED (u32 j = 0; j < AT_ONCE; j++) other[j] = *floats_of(a->other, w.row);
        else
            UNROLLED (u32 j = 0; j < AT_ONCE; j++)
                other[j] =
                    floats_of(a->other, w.row)[(at + j * ROW_THREADS) / a->repeat % a->other.width];
        if (a->multiplies)
            UNROLLED (int j = 0; j < AT_ONCE; j++) x[j] *= other[j];
        else
            UNROLLED (int j = 0; j < AT_ONCE; j++) x[j] += other[j];
        EACH_ELEMENT (j, left) y[j * ROW_THREADS] = x[j];
    }
}

INLINE void copy_job(const gpu_copy_arguments *a, worker w)
{
    const u32 *x = words_of(a->x, w.row), width = a->pieces * a->size;
    u32 *y = words_of(a->y, w.row);
    EACH_STRETCH (at, w, width) {
        u32 words[AT_ONCE], places[AT_ONCE];
        UNROLLED (u32 j = 0; j < AT_ONCE; j++) {
            const u32 i = least(at + j * ROW_THREADS, width - 1), piece = i / a->size;
            words[j] = x[i + piece * (a->x_step - a->size)];
            places[j] = i + piece * (a->y_step - a->size);
        }
        EACH_ELEMENT (j, (int)(width - at)) y[places[j]] = words[j];
    }
}

/* Adding -0 changes nothing, so the sums start there, and an absent input gives that. */
INLINE void mix_job(const gpu_mix_arguments *a, worker w)
{
    const u32 width = a->outputs == 1 ? a->y.width : a->x.width / a->inputs,
              along = a->transposed ? a->outputs : 1;
    ROLLED (u32 out = 0; out < a->outputs; out++)
        ROLLED (u32 at = w.id; at < width; at += MIXED_AT_ONCE * ROW_THREADS) {
            const float *factors =
                floats_of(a->factors, w.row) + out * (a->transposed ? 1 : a->inputs);
            const int left = (int)(width - at);
            float sums[MIXED_AT_ONCE], *y = floats_from(a->y, w.row, out * width + at);
            UNROLLED (int j = 0; j < MIXED_AT_ONCE; j++) sums[j] = -0.0f;
            ROLLED (u32 first = 0; first < a->inputs; first += MIXED_AT_ONCE) {
                float x[MIXED_AT_ONCE][MIXED_AT_ONCE], factor[MIXED_AT_ONCE];
                UNROLLED (u32 i = 0; i < MIXED_AT_ONCE; i++) {
                    const bool present = first + i < a->inputs;
                    factor[i] = present ? factors[(first + i) * along] : -0.0f;
                    load_spaced(x[i], MIXED_AT_ONCE,
                                floats_from(a->x, w.row, (first + i) * width + at), ROW_THREADS,
                                present ? left : 0);
                }
                UNROLLED (int i = 0; i < MIXED_AT_ONCE; i++)
                    UNROLLED (int j = 0; j < MIXED_AT_ONCE; j++)
                        sums[j] = fused(x[i][j], factor[i], sums[j]);
            }
            UNROLLED (int j = 0; j < MIXED_AT_ONCE; j++)
                if (j * ROW_THREADS < left) y[j * ROW_THREADS] = sums[j];
        }
}

/* Saves the inputs that a tentative token gives to a recurrence, or puts them back for a replay. */
INLINE void log_job(const gpu_log_arguments *a, worker w)
{
    const u64 line = AT(const gpu_row, a->rows)[w.row].log;
    ROLLED (u32 i = 0, at = a->offset; line && i < 6; at += a->inputs.of[i++].width) {
        const gpu_value own = a->inputs.of[i], logged = {line + at * sizeof(float)};
        const gpu_copy_arguments copy = {a->restores ? logged : own,
                                         a->restores ? own : logged,
                                         1,
                                         own.width,
                                         own.width,
                                         own.width};
        if (own.stride) copy_job(&copy, w);
    }
}
