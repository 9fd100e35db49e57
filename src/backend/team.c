#include "backend/team.h"

#include <stdio.h>
#include <string.h>

#include "base/limits.h"

bool cria_team_tell(cria_team *team, void *all, size_t size)
{
    size_t offsets[CRIA_MAX_RANKS + 1];
    for (int r = 0; r <= team->ranks; r++) offsets[r] = (size_t)r * size;
    return team->gather(team, all, offsets);
}

bool cria_team_agree(cria_team *team, bool own)
{
    bool all[CRIA_MAX_RANKS], agreed = true;
    all[team->rank] = own;
    if (!cria_team_tell(team, all, sizeof *all)) return false;
    for (int r = 0; r < team->ranks; r++) agreed &= all[r];
    return agreed;
}

cria_status cria_team_failure(cria_error *err)
{
    return cria_fail(
        err, CRIA_IO,
        "another of the devices that share the model has failed, or cannot be reached");
}

/* Members that chose different experts would join pieces that do not belong together. */
static cria_status check_routing(cria_team *team, cria_error *err)
{
    uint64_t all[CRIA_MAX_RANKS];
    all[team->rank] = team->routing;
    if (!cria_team_tell(team, all, sizeof *all)) return cria_team_failure(err);
    for (int r = 1; r < team->ranks; r++)
        if (all[r] != all[0])
            return cria_fail(err, CRIA_BAD_INPUT,
                             "-sm tensor needs ranks that compute alike, and 0 and %d do not, so "
                             "they could choose different experts; use -sm layer, or give all the "
                             "same -dev and -ngl",
                             r);
    return CRIA_OK;
}

cria_status cria_team_connect(cria_team *team, cria_error *err)
{
    CRIA_TRY(check_routing(team, err));
    const cria_carrier *carrier = &team->carrier;
    char drivers[CRIA_MAX_RANKS][16] = {0};
    if (carrier->driver)
        (void)snprintf(drivers[team->rank], sizeof *drivers, "%s", carrier->driver);
    if (!cria_team_tell(team, drivers, sizeof *drivers)) return cria_team_failure(err);
    for (int r = 0; r < team->ranks; r++)
        if (!*drivers[r] || strcmp(drivers[r], drivers[0]) != 0) return CRIA_OK;
    return carrier->connect(carrier->context, err);
}

void cria_team_leave(cria_team *team)
{
    if (team->carrier.leave) team->carrier.leave(team->carrier.context);
}

/* How many of a token's floats, in the values from `first` to `end`, ranks below `rank` have. */
static size_t floats_below(const cria_op *op, int rank, int first, int end)
{
    size_t count = 0;
    for (int i = first; i < end && op->out[i]; i++)
        count += (size_t)op->gather.values[i].runs * (size_t)op->gather.values[i].bounds[rank];
    return count;
}

size_t cria_gather_width(const cria_op *op)
{
    return floats_below(op, op->gather.ranks, 0, CRIA_OP_OUTPUTS);
}

float *cria_exchange_piece(const cria_exchange *e, int rank, int value)
{
    return e->room + e->rows * (floats_below(e->op, rank + 1, 0, value) +
                                floats_below(e->op, rank, value, CRIA_OP_OUTPUTS));
}

bool cria_exchange_run(const cria_exchange *e)
{
    cria_team *team = e->op->gather.team;
    size_t offsets[CRIA_MAX_RANKS + 1];
    for (int r = 0; r <= team->ranks; r++)
        offsets[r] = e->rows * floats_below(e->op, r, 0, CRIA_OP_OUTPUTS) * sizeof(float);
    return team->gather(team, (char *)e->room, offsets);
}

void cria_exchange_assemble(const cria_exchange *e, int value, size_t row, float *to)
{
    const cria_gather_op *op = &e->op->gather;
    const int *bounds = op->values[value].bounds;
    const size_t runs = (size_t)op->values[value].runs, pitch = (size_t)bounds[op->ranks];
    for (int r = 0; r < op->ranks; r++) {
        const size_t count = (size_t)(bounds[r + 1] - bounds[r]);
        const float *from = cria_exchange_piece(e, r, value) + row * runs * count;
        for (size_t run = 0; run < runs; run++)
            memcpy(to + run * pitch + bounds[r], from + run * count, count * sizeof *to);
    }
}
