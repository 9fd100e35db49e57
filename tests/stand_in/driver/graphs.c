/* The graphs that are captured from streams. */
#include <stdlib.h>

#include "driver/driver.h"

CALL(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags)
(queue **out, const queue *graph, unsigned long long flags)
{
    ENTER;
    REQUIRE(graph && !graph->executable && flags == 0, INVALID_VALUE, "this is not a graph");
    *out = allocate_zeroed(sizeof **out);
    **out = (queue){.owner = graph->owner, .executable = true};
    for (const command *c = graph->first; c; c = c->next) append(*out, c);
    if ((*out)->first) (*out)->first->overlaps = false;
    return SUCCESS;
}

CALL(cuGraphLaunch, hipGraphLaunch)(const queue *graph, stream *s)
{
    ENTER;
    TRY(check_plain_stream(s, __func__));
    REQUIRE(graph && graph->executable && graph->owner == current, INVALID_VALUE,
            "this is not an executable graph of this device's");
    trace(current, "graph");
    for (const command *c = graph->first; c; c = c->next) trace_command(c, "replay");
    start(s, graph->first);
    return SUCCESS;
}

static int destroy(queue *graph, bool executable, const char *call)
{
    if (!graph || graph->executable != executable)
        return refuse(INVALID_VALUE, call, "this is not that kind of graph");
    empty(graph);
    free(graph);
    return current->error;
}

CALL(cuGraphDestroy, hipGraphDestroy)(queue *graph)
{
    ENTER_EVEN_IF_LOST;
    return destroy(graph, false, __func__);
}

CALL(cuGraphExecDestroy, hipGraphExecDestroy)(queue *graph)
{
    ENTER_EVEN_IF_LOST;
    return destroy(graph, true, __func__);
}
