/* Finds and chooses the machine's GPUs. */
#pragma once

#include "backend/driver.h"
#include "base/buffer.h"
#include "place/decide/options.h"

bool cria_offload_is_off(const cria_offload *how); /* -dev none */
bool cria_offload_overrides_to_gpu(const cria_offload *how);
bool cria_offload_names_foreign(const cria_offload *how); /* With -dev. */

/* Refuses flags that are for a foreign driver, unless -dev names it. */
cria_status cria_offload_vet(const cria_place_options *options, cria_error *err);

bool cria_names_device(cria_text name, const cria_device *device); /* In -dev or -ot. */

/* Whether a device in -ot is the CPU, which llama.cpp also knows by names such as CUDA_Host. */
bool cria_names_cpu(cria_text name);

/* Reads -ts, as in "3,1" or "3/1", and keeps the first `room` of its numbers. Returns how many it
 * has, or 0 if it is anything but a list of numbers from 0 up. */
int cria_shares_parse(const char *text, double *shares, int room);

/* Lists the GPUs of the drivers that -dev or else -ot names. If they name none, lists those of the
 * drivers that are worth it, `eagerly` or not, until no other could add a GPU worth using. A driver
 * that is not installed is a failure if -dev named it, or none has a GPU. */
cria_status cria_gpus_find(cria_gpus *found, const cria_offload *how, bool eagerly,
                           cria_error *err);

/* Holds those of the `found` devices that the options name, or else the ones worth using unasked.
 * Adds to `notice` any that it passes over. */
cria_status cria_gpus_choose(cria_gpus *out, cria_error *notice, const cria_gpus *found,
                             const cria_offload *how, cria_error *err);

void cria_gpus_let_go(cria_gpus *gpus);
