/* tile_race FOLDER: prints the tile shapes that Vulkan0 is given for q4_k and q8_0, with its
 * verdicts in that folder. Nothing is checked, so the device need not compute. */
#include <stdio.h>

#include "place/check/tiles.h"
#include "place/check/trial.h"

enum { WIDTH = 256, ROWS = 4096, TOKENS = 128 };

int main(int argc, char **argv)
{
    static cria_gpus gpus;
    if (argc != 2 || cria_gpus_add(&gpus, cria_gpu_driver_of("Vulkan"), NULL) != CRIA_OK ||
        !gpus.count)
        return 1;
    cria_device device = cria_as_if_small(gpus.list[0]);
    cria_error err;
    cria_trial t;
    cria_trial_start(&t, 0, &err);
    const cria_value x = cria_trial_input(&t, WIDTH, 1);
    t.b->layer = 0;
    cria_linear(t.b, x, cria_trial_matrix(&t, CRIA_Q4_K, WIDTH, ROWS, 1));
    cria_linear(t.b, x, cria_trial_matrix(&t, CRIA_Q8_0, WIDTH, ROWS, 1));

    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    const cria_backend_options options = {1, TOKENS, TOKENS, f16, f16};
    cria_verdicts verdicts;
    cria_verdicts_open(&verdicts, &device, argv[1]);
    const cria_status status = cria_choose_tiles(&device, &t.plan, &options, &verdicts, &err);
    if (status != CRIA_OK) puts(err.message);
    else printf("%d %d\n", device.choices.tiles[CRIA_Q4_K], device.choices.tiles[CRIA_Q8_0]);
    cria_verdicts_close(&verdicts);
    cria_trial_free(&t);
    return status != CRIA_OK;
}
